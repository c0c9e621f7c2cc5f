# Prints d, f, l or s and the relative path of each entry. With $first, stops at the first that is no directory.
list() {
  if [ ! -r "./$1" ] || [ ! -x "./$1" ]; then fail "cannot list $path/$1"; fi
  for entry in "$1"* "$1".[!.]* "$1"..?*; do
    if [ -d "./$entry" ] && [ ! -L "./$entry" ]; then
      printf 'd%s\0' "$entry"
      list "$entry/"
    elif [ -e "./$entry" ] || [ -L "./$entry" ]; then
      if [ -L "./$entry" ]; then letter=l; elif [ -f "./$entry" ]; then letter=f; else letter=s; fi
      printf '%s%s\0' "$letter" "$entry"
      [ -z "$first" ] || exit 0
    fi
  done
}
CDPATH='' cd -P -- "$path" && list ''
