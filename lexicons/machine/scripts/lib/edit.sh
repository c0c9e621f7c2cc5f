# Lengths are in bytes, and a final dot keeps the line feeds that $(...) would drop.
LC_ALL=C
nl='
'
if [ -L "$path" ]; then
  [ -z "$nofollow" ] || refuse "$path is a symlink"
  path=$(readlink -f -- "$path" && echo .) || refuse 'the file is a broken symlink'
  path=${path%?.}
fi
old=$(cat -- "$old" && echo .) || refuse 'the edit arrived incomplete'
old=${old%.}
identify "$path"
seen=$identity
