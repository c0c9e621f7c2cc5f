# For each directory, prints a letter and the name of each entry, and then . or, if it cannot be listed, ?.
for directory do
  case $directory in //*) unescape "$directory" && directory=$unescaped ;; esac
  if [ ! -r "$directory" ] || [ ! -x "$directory" ]; then
    printf '?\0'
    continue
  fi
  for entry in "$directory"/* "$directory"/.[!.]* "$directory"/..?*; do
    if [ -L "$entry" ]; then
      printf 'l%s\0' "${entry##*/}"
    elif [ -d "$entry" ]; then
      printf 'd%s\0' "${entry##*/}"
    elif [ -f "$entry" ]; then
      printf 'f%s\0' "${entry##*/}"
    elif [ -e "$entry" ]; then
      printf 's%s\0' "${entry##*/}"
    fi
  done
  printf '.\0'
done
