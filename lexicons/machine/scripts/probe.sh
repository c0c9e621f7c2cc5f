# Prints a letter for each path, then one `stat` of all, then one `sha256sum` of the files before /dev/null,
# then the working directory.
export LC_ALL=C
if ! has stat || ! has sha256sum; then fail 'stat and sha256sum are needed; install coreutils or BusyBox'; fi
case $* in *//*)
  for path do
    shift
    case $path in //*) unescape "$path" && path=$unescaped ;; esac
    set -- "$@" "$path"
  done
esac
position=0 hashing=yes files= recent=
for path do
  position=$((position + 1))
  [ "$path" != /dev/null ] || hashing=
  if [ -L "$path" ]; then
    if [ -d "$path" ]; then printf L; else printf l; fi
    readlink -- "$path"
    printf '\0'
  elif [ -f "$path" ]; then
    printf 'f\0'
    [ -z "$hashing" ] || recent="$recent \"\${$position}\""
    # Each append copies the whole list, so the long one is appended to rarely.
    case $position in *0) files=$files$recent recent= ;; esac
  elif [ -d "$path" ]; then
    printf 'd\0'
  elif [ -e "$path" ]; then
    printf 's\0'
  else
    missing "$path"
  fi
done
files=$files$recent
if [ "$names" = true ]; then names=%U:%G; else names=:; fi
stat -c "%a:%s:%h:%u:%g:$names:%i:%n//" -- "$@" 2>/dev/null &
# $files holds only references to parameters, such as "${3}", and none of their text.
hashes=$([ -z "$files" ] || eval "sha256sum -- $files" 2>/dev/null; printf .)
wait
printf '\0%s\0' "${hashes%.}"
pwd -P 2>/dev/null
printf '\0'
