# Runs the user's own code, which travels in a variable since it may hold secrets.
run_code() (
  [ -z "$LECTERN_CWD" ] || CDPATH='' cd -- "$LECTERN_CWD" || exit 126
  export LECTERN_CODE="$1"
  unset LECTERN_COMMAND LECTERN_UNLESS LECTERN_ONLYIF
  as_user "$LECTERN_USER" 'eval "unset LECTERN_CODE; $LECTERN_CODE"' </dev/null
)
check() {
  # What keeps the guard from starting must not pass for its answer.
  [ -z "$LECTERN_USER" ] || (as_user "$LECTERN_USER" :) || exit
  run_code "$1" >&2
  echo $?
}
