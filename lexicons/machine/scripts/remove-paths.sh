# Each line is an escaped path from $path, children first. A directory that has gained an entry stays.
while IFS= read -r entry; do
  case $entry in *\\*) unescape "$entry" && entry=$unescaped ;; esac
  entry=$path${entry:+/$entry}
  if [ -d "$entry" ] && [ ! -L "$entry" ]; then rmdir -- "$entry"; else rm -f -- "$entry" || exit; fi
done
exit 0
