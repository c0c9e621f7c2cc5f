has npm || refuse 'the machine has no npm' 'install it with a `package`, and depend on that'
[ "$1" != uninstall ] || [ -z "$path" ] || [ -d "$path" ] || exit 0
if [ -n "$path" ]; then
  run_as "$user" mkdir -p -- "$path" || exit
  # Another prefix would also have npm look elsewhere for the machine's settings.
  settings=$(run_as "$user" npm --no-update-notifier config get globalconfig) || exit
  set -- "--prefix=$path" "--globalconfig=$settings" "$@"
fi
run_as "$user" npm --no-audit --no-fund --no-update-notifier --loglevel=error "$@" >&2
