# The owner comes first, since chown clears setuid. The extra zero lets chmod clear a directory's setgid.
set_attributes() {
  if [ -n "$owner$group" ]; then
    [ -n "$mode" ] || mode=$(stat -c %a -- "$1") || return
    chown -h -- "$owner${group:+:$group}" "$1" || return
  fi
  [ -z "$mode" ] || chmod -- "0$mode" "$1"
}
make_parent() {
  case $path in
    ?*/*) parent=${path%/*} ;;
    /*) parent=/ ;;
    *) parent=. ;;
  esac
  [ -d "$parent" ] || mkdir -p -- "$parent" || refuse "cannot create $parent"
}
