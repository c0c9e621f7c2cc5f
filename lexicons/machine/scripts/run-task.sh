[ -z "$LECTERN_ACCEPT" ] || check_start
# Its variables have these names so that none is taken from the user's `env`.
LECTERN_KEPT=
if [ -n "$LECTERN_CAPTURE" ]; then
  LECTERN_KEPT=$(mktemp -d) || refuse 'cannot make a folder for its output'
  trap 'rm -rf -- "$LECTERN_KEPT"' EXIT
  trap 'exit 1' HUP INT TERM
fi
[ -z "$LECTERN_SECRET" ] || exec 3>&1 >/dev/null
while :; do
  if [ -n "$LECTERN_KEPT" ]; then
    run_code "set -e; $LECTERN_COMMAND" >"$LECTERN_KEPT/out" 2>"$LECTERN_KEPT/err" 3>&-
  else
    run_code "set -e; $LECTERN_COMMAND" 2>&1 3>&-
  fi
  set -- $?
  case " ${LECTERN_ACCEPT:-0} " in *" $1 "* | ' any ') break ;; esac
  if [ "${LECTERN_RETRIES:-0}" = 0 ]; then
    [ -z "$LECTERN_KEPT" ] || cat -- "$LECTERN_KEPT/out" "$LECTERN_KEPT/err"
    [ -z "$LECTERN_SECRET" ] || exec >&3
    echo "the command exited with $1"
    exit 1
  fi
  LECTERN_RETRIES=$((LECTERN_RETRIES - 1))
  sleep "$LECTERN_INTERVAL" || exit
done
[ -n "$LECTERN_KEPT" ] || exit 0
[ -z "$LECTERN_SECRET" ] || exec >&3
cat -- "$LECTERN_KEPT/err" >&2 && cat -- "$LECTERN_KEPT/out" && printf '\n%s' "$1"
