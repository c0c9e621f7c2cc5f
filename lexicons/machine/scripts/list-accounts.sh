look_up passwd "$@" || exit
printf '\0'
# A directory service may answer for a name that it does not list.
look_up group && look_up group "$@" || exit
printf '\0'
[ "$passwords" != true ] || look_up shadow "$@" 2>/dev/null
printf '\0'
