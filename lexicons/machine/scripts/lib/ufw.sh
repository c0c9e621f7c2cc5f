export LC_ALL=C
# Fails if Lectern could not log in again after `ufw "$@"`, and with $enabled, $incoming and $outgoing.
keeps_connection() {
  for word do case $word in -*) fail "$word is no part of a rule" ;; esac; done
  case $1 in
    '') rules= ;;
    allow | deny | reject | limit | route | prepend | delete) rules=$(ufw --dry-run "$@") || return ;;
    *) fail "$1 does not start a rule" ;;
  esac
  printf %s "$rules" | python3 -IBc "$LECTERN_PROGRAM" "$enabled" "$incoming" "$outgoing"
}
