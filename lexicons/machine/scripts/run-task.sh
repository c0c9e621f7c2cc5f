run_code "set -e; $LECTERN_COMMAND" 2>&1 && exit
status=$?
echo "the command exited with $status"
exit 1
