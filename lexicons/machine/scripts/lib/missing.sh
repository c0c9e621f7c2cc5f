# Tells a path that is missing (-) from one behind a directory that may not be entered (?).
missing() {
  above=$1
  while :; do
    case $above in
      ?*/*) above=${above%/*} ;;
      /*) above=/ ;;
      *) above=. ;;
    esac
    if [ -e "$above" ] || [ "$above" = . ]; then break; fi
  done
  if [ -d "$above" ] && [ ! -x "$above" ]; then printf '?\0'; else printf '%s\0' -; fi
}
