umount -- "$path" || refuse "cannot unmount $path" 'stop whatever is using it'
