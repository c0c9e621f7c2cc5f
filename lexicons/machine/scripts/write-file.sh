stage exec cat
[ "$(exec wc -c <"$staged")" -eq "$LECTERN_SIZE" ] || refuse "the content of $path arrived incomplete"
commit "$LECTERN_OLD"
