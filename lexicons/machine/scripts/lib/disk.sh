# Sets $used and $free, in KiB.
measure() {
  blocks=$(stat -f -c '%S %b %f %a' -- "$path") || exit
  # shellcheck disable=SC2086
  set -- $blocks
  used=$((($2 - $3) * $1 / 1024)) free=$(($4 * $1 / 1024))
}
