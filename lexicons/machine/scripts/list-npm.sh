# Prints npm's account of all the packages, and then of those that match the arguments. It fails if any is amiss.
# With $prefix, it prints only where global packages go.
has npm || fail 'the machine has no npm'
ask() { run_as "$LECTERN_USER" npm --offline --logs-max=0 --no-update-notifier --cache=/dev/null/none "$@"; }
[ -z "$prefix" ] || { ask prefix --global; exit; }
list() {
  ask ls --json "$(if [ -n "$LECTERN_PATH" ]; then echo "--prefix=$LECTERN_PATH"; else echo --global; fi)" "$@"
  printf '\0'
}
if [ -n "$deep" ]; then list --all ${production:+--omit=dev}; else list --depth=0; fi
if [ $# = 0 ]; then printf '{}\0'; else list --depth=0 -- "$@"; fi
