if [ -d /run/systemd/system ] && has systemctl; then
  printf 'running\0'
  systemctl show --property=LoadState,ActiveState,UnitFileState -- "$@" || exit
else
  printf 'missing\0'
fi
printf '\0'
