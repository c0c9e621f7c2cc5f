check_start
run_code "$LECTERN_COMMAND"
printf '\n%s' $?
