# With this status, a guard is an error and no answer.
die() { printf '%s\n' "$*" >&2; exit 126; }

# put FILE MODE COMMAND... replaces the file with what the command prints. Without MODE it keeps its mode.
put() (
  target=$1 mode=$2
  shift 2
  staged=$(mktemp "$target.XXXXXX") || exit
  trap 'rm -f -- "$staged"' EXIT
  "$@" >"$staged" || exit
  if [ -e "$target" ]; then
    [ "$(id -u)" != 0 ] || chown "$(stat -Lc %u:%g -- "$target")" "$staged" || exit
    mode=${mode:-$(stat -Lc %a -- "$target")}
    [ "$backup" != true ] || cp -p -- "$target" "$target.$$.$(date +%Y-%m-%d@%H:%M:%S)~" || exit
  fi
  chmod "${mode:-=rw}" "$staged" && mv -fT -- "$staged" "$target"
)

# is_unchanged FILE COMMAND... succeeds if the command prints what the file holds.
is_unchanged() {
  [ -e "$1" ] || return 1
  old=$(cat -- "$1") && shift && new=$("$@") || exit 126
  [ "$old" = "$new" ]
}

# awk_with_json PROGRAM runs awk, in which `json` quotes a text.
awk_with_json() {
  LC_ALL=C awk '
  BEGIN { for (i = 1; i < 32; i++) escape[sprintf("%c", i)] = sprintf("\\u%04x", i); escape["\\"] = "\\\\"; escape["\""] = "\\\"" }
  function json(text, all, at, c) {
    for (at = 1; at <= length(text); at++) { c = substr(text, at, 1); all = all (c in escape ? escape[c] : c) }
    return "\"" all "\""
  }'"$1"
}
