[ "$(id -u)" = 0 ] || refuse 'only root can reboot the machine' 'set `sudo: true`'
[ ! -e /proc/1/root/. ] || [ "$(stat -c %d:%i /)" = "$(stat -c %d:%i /proc/1/root/.)" ] ||
  refuse 'the machine is a chroot, so this would reboot the system around it'
has setsid || refuse 'the machine has no setsid'
rm -f /run/lectern-reboot
# It starts once this script has answered. A failure is left where the wait looks; being ended by the shutdown is none.
setsid sh -c 'sleep 3; said=$(eval "${LECTERN_COMMAND:-reboot}" 2>&1); status=$?
  [ $status = 0 ] || [ $status -gt 128 ] || echo "the command exited with $status: $said" >/run/lectern-reboot' </dev/null >/dev/null 2>&1 &
