has npm || refuse 'the machine has no npm' 'install it with a `package`, and depend on that'
[ "$1" != uninstall ] || [ -z "$path" ] || [ -d "$path" ] || exit 0
[ -z "$path" ] || run_as "$user" mkdir -p -- "$path" || exit
run_as "$user" npm --no-audit --no-fund --no-update-notifier --loglevel=error ${path:+"--prefix=$path"} "$@" >&2
