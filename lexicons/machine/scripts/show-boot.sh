boot=$(cat /proc/sys/kernel/random/boot_id) || exit
required=
if [ -e /run/reboot-required ] || [ -e /run/reboot-needed ]; then
  required=yes
elif [ -n "$ask" ] && has needs-restarting; then
  # It also exits with 1 when it fails.
  said=$(LC_ALL=C needs-restarting -r 2>&1) || case $said in *'Reboot is required'*) required=yes ;; *) fail "$said" ;; esac
fi
printf '%s\0' "$boot" "$required" "$(systemctl is-system-running 2>/dev/null)" "$(cat /run/lectern-reboot 2>/dev/null)"
