# Prints npm's account of all the packages, and then of those that match the arguments. It fails if any is amiss.
has npm || fail 'the machine has no npm'
list() {
  run_as "$LECTERN_USER" npm ls --json --offline --logs-max=0 --no-update-notifier --cache=/dev/null/none \
    "$(if [ -n "$LECTERN_PATH" ]; then echo "--prefix=$LECTERN_PATH"; else echo --global; fi)" "$@"
  printf '\0'
}
if [ $# = 0 ]; then list --all ${production:+--omit=dev}; printf '{}\0'; else list --depth=0; list --depth=0 -- "$@"; fi
