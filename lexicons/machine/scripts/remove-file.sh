rm -f -- "$path" || refuse "cannot remove $path"
