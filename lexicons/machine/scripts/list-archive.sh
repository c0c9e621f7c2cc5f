# Prints the members' names, and then `/` if those are all. It writes nothing, so a zip archive has to be a file.
export LC_ALL=C
unset TAR_OPTIONS UNZIP UNZIPOPT ZIPINFO ZIPINFOOPT
if [ -n "$LECTERN_FROM" ]; then
  [ -f "$LECTERN_FROM" ] && [ -r "$LECTERN_FROM" ] || exit 0
  exec <"$LECTERN_FROM"
fi
magic=$(dd bs=1 count=4 2>/dev/null | od -An -b)
untar() { { for byte in $magic; do printf %b "\\0$byte"; done; cat; } | tar "-t${1}f" -; }
{
  case $magic in
    *'120 113 003 004') [ -n "$LECTERN_FROM" ] && unzip -Z1 "$(readlink -f -- "$LECTERN_FROM")" ;;
    *'037 213 010 '*) untar z ;;
    *'102 132 150 0'??) untar j ;;
    *'375 067 172 130') untar J ;;
    *) untar '' ;;
  esac 2>/dev/null && echo /
} | while IFS= read -r name; do
  for pattern do
    # shellcheck disable=SC2254
    case ./${name#./}/ in */${pattern%/}/*) [ "$name" = / ] || continue 2 ;; esac
  done
  printf '%s\n' "$name"
done
