# Starts every script. `refuse` promises that nothing has changed; `fail` does not.
complain() { printf '%s\n' "$1" ${2:+"hint: $2"} >&2; }
refuse() { complain "$@"; exit 75; }
fail() { complain "$@"; exit 1; }
has() { command -v "$1" >/dev/null 2>&1; }
PATH=${PATH:-/usr/bin:/bin}:/usr/sbin:/sbin
