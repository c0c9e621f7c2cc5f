[ -e "$path/.git" ] || refuse "$path is not a git checkout"
work=$(own_work) || exit
[ -z "$work" ] || refuse "$path holds work that is not in the repository, and is left as it is"
rm -rf -- "$path"
