# Starts every script. `refuse` promises that nothing has changed; `fail` does not.
complain() { printf '%s\n' "$1" ${2:+"hint: $2"} >&2; }
refuse() { complain "$@"; exit 75; }
fail() { complain "$@"; exit 1; }
has() { command -v "$1" >/dev/null 2>&1; }
# Sets $unescaped from a path that starts with // because it is not UTF-8.
unescape() { unescaped=$(printf '%b.' "${1#//}") && unescaped=${unescaped%.}; }
PATH=${PATH:-/usr/bin:/bin}:/usr/sbin:/sbin
