# Runs the user's own code, which travels in a variable since it may hold secrets.
run_code() (
  [ -z "$LECTERN_CWD" ] || CDPATH='' cd -- "$LECTERN_CWD" || exit 126
  export LECTERN_CODE="$1"
  unset LECTERN_COMMAND LECTERN_UNLESS LECTERN_ONLYIF LECTERN_ACCEPT LECTERN_CAPTURE LECTERN_SECRET LECTERN_RETRIES LECTERN_INTERVAL
  # The login directory is often closed to another user, who then starts at home.
  enter=
  [ -z "$LECTERN_USER" ] || [ -n "$LECTERN_CWD" ] || enter='[ -x "$PWD" ] && [ -x . ] || cd 2>/dev/null || cd /; '
  as_user "$LECTERN_USER" "$enter"'eval "unset LECTERN_CODE; $LECTERN_CODE"' </dev/null
)
check() {
  # What keeps the guard from starting must not pass for its answer.
  [ -z "$LECTERN_USER" ] || (as_user "$LECTERN_USER" :) || exit
  run_code "$1" >&2
  echo $?
}
# For a command whose every status is an answer.
check_start() {
  [ -z "$LECTERN_USER" ] || (as_user "$LECTERN_USER" :) || exit
  [ -z "$LECTERN_CWD" ] || (CDPATH='' cd -- "$LECTERN_CWD") || exit
}
