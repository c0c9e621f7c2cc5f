case $from in /*) ;; *) from=$start/$from ;; esac
stage cat -- "$from"
identify "$staged"
[ "$identity" = "$LECTERN_SHA256" ] || refuse "$from changed after it was read" 'plan and apply again'
commit "$LECTERN_OLD"
