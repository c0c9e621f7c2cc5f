# Each line is a letter and an escaped path, children first. A path that has since become something else stays.
while IFS= read -r line; do
  entry=${line#? }
  case $entry in *\\*) unescape "$entry" && entry=$unescaped ;; esac
  if [ -L "$entry" ]; then
    case $line in [ln]*) rm -f -- "$entry" || exit ;; esac
  elif [ -d "$entry" ]; then
    case $line in d*) rmdir -- "$entry" 2>/dev/null ;; esac
  elif [ -e "$entry" ]; then
    case $line in
      [fn]*) rm -f -- "$entry" || exit ;;
      e*) [ -s "$entry" ] || rm -f -- "$entry" || exit ;;
    esac
  fi
done
exit 0
