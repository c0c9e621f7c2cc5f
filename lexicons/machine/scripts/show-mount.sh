# Prints the real mount point, the names that the kernel may know the source by, and all mounts.
readlink -f -- "$path"
printf '\0'
case $source in UUID=* | LABEL=* | PARTUUID=* | PARTLABEL=*) source=$(findfs "$source" 2>/dev/null) ;; esac
if [ -b "$source" ]; then
  readlink -f -- "$source"
  numbers=$(stat -L -c %t:%T -- "$source") && printf '%d:%d\n' "0x${numbers%:*}" "0x${numbers#*:}"
elif [ -e "$source" ] && [ "$(stat -L -c %d:%i -- "$source")" = "$(stat -L -c %d:%i -- "$path" 2>/dev/null)" ]; then
  echo same
elif [ -f "$source" ]; then
  for loop in /sys/block/loop*; do
    [ "$(cat "$loop/loop/backing_file" 2>/dev/null)" != "$(readlink -f -- "$source")" ] || echo "/dev/${loop##*/}"
  done
fi
printf '\0'
cat /proc/self/mountinfo || exit
printf '\0'
