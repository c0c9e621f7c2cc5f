# Directories that were made as parents of files go with it.
prune() {
  for entry in "$1"/* "$1"/.[!.]* "$1"/..?*; do
    if [ -d "$entry" ] && [ ! -L "$entry" ]; then
      prune "$entry" "$2"
    elif [ -e "$entry" ] || [ -L "$entry" ]; then
      refuse "$path is not empty: it holds $entry" "empty it, or set \`force: true\` to delete it with everything in it"
    fi
  done
  [ "$2" = look ] || rmdir -- "$1" || exit 1
}
[ ! -L "$path" ] || refuse "$path is a symlink"
[ -e "$path" ] || exit 0
prune "$path" look
prune "$path" remove
