if [ -n "$virtualenv" ] && [ ! -e "$virtualenv/bin/pip" ]; then
  [ "$1" = install ] || exit 0
  run_as "$user" "${base:-python3}" -m venv ${site:+--system-site-packages} "$virtualenv" >&2 || exit
fi
[ $# -lt 2 ] || PIP_BREAK_SYSTEM_PACKAGES=${system:-0} run_as "$user" "$python" -m pip -q "$@" >&2
