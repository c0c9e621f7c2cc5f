run_code "$LECTERN_COMMAND" 2>&1
