if [ "$remount" = yes ]; then options=remount,rw,$options; fi
[ -e "$path" ] || mkdir -p -- "$path" || refuse "cannot create $path"
mount -t "$fstype" -o "$options" -- "$source" "$path"
