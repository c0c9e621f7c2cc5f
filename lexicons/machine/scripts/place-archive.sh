# Whether the folders above $2 are real ones in $1, so that no symlink leads elsewhere.
is_direct() { while case $2 in */*) set -- "$1" "${2%/*}" ;; *) false ;; esac; do is_folder "$1/$2" || return; done; }
is_staged() { [ -n "$places" ] && is_direct ready "$entry" && exists "ready/$entry"; }
if [ -n "$places" ]; then enter_staging; else discard || exit; fi
# Each line is d, a file's inode, or - for any, and an escaped path; children come first. What the new archive has too is
# replaced instead. A file with another inode was put there after the plan, and stays.
# remove INODES PATH... removes many files with two processes, unless one has been replaced.
remove() {
  inodes=$1
  shift
  [ $# != 0 ] || return 0
  if [ -n "$places" ] || [ "$(stat -c %i -- "$@" | tr '\n' ' ')" = "$inodes" ]; then rm -f -- "$@"; return; fi
  for file do
    [ "$(stat -c %i -- "$file")" != "${inodes%% *}" ] || rm -f -- "$file" || return
    inodes=${inodes#* }
  done
}
set --
inodes=
while IFS= read -r line; do
  entry=${line#* } inode=${line%% *}
  case $entry in *\\*) unescape "$entry" && entry=$unescaped ;; esac
  is_direct "$top" "$entry" && exists "$top/$entry" || continue
  if [ "$inode" = d ] || [ $# -ge 200 ]; then remove "$inodes" "$@" && inodes= && set -- || exit; fi
  if [ "$inode" = d ]; then
    { is_staged && is_folder "ready/$entry"; } || rmdir -- "$top/$entry" 2>/dev/null
  elif ! is_folder "$top/$entry" && { ! is_staged || is_folder "ready/$entry"; }; then
    set -- "$@" "$top/$entry" && inodes="$inodes$inode "
  fi
done
remove "$inodes" "$@" || exit
merge() (
  folder=$1
  set --
  for entry in "ready$folder"/* "ready$folder"/.[!.]* "ready$folder"/..?*; do
    if is_folder "$entry" && is_folder "$top${entry#ready}"; then
      merge "${entry#ready}" && { [ -z "$owner$group" ] || chown -h -- "$owner${group:+:$group}" "$top${entry#ready}"; } &&
        { [ -z "$dir_mode" ] || chmod -- "0$dir_mode" "$top${entry#ready}"; } || exit
    elif exists "$entry"; then
      set -- "$@" "$entry"
      [ $# -lt 200 ] || { mv -f -- "$@" "$top$folder/" && set --; } || exit
    fi
  done
  [ $# = 0 ] || mv -f -- "$@" "$top$folder/"
)
[ -z "$places" ] || { { sync -f . 2>/dev/null || sync; } && merge ''; }
