if [ -n "$virtualenv" ] && [ ! -e "$virtualenv/bin/pip" ]; then
  [ "$1" = install ] || exit 0
  run_as "$user" "${base:-python3}" -m venv ${site:+--system-site-packages} "$virtualenv" >&2 || exit
fi
[ -z "$system" ] || export PIP_BREAK_SYSTEM_PACKAGES=1
[ $# -lt 2 ] || run_as "$user" "$python" -m pip -q "$@" >&2
