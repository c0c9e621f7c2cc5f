# Prints d or f and the relative path of each entry. With $first, stops at the first that is no directory.
list() {
  if [ ! -r "./$1" ] || [ ! -x "./$1" ]; then fail "cannot list $path/$1"; fi
  for entry in "$1"* "$1".[!.]* "$1"..?*; do
    if [ -d "./$entry" ] && [ ! -L "./$entry" ]; then
      printf 'd%s\0' "$entry"
      list "$entry/"
    elif [ -e "./$entry" ] || [ -L "./$entry" ]; then
      printf 'f%s\0' "$entry"
      [ -z "$first" ] || exit 0
    fi
  done
}
CDPATH='' cd -P -- "$path" && list ''
