[ -z "$virtualenv" ] || [ -e "$virtualenv/bin/pip" ] || { echo null; exit; }
run_as "$LECTERN_USER" "$python" -EBc "$LECTERN_PROGRAM" "$LECTERN_REQUIREMENTS" "$@"
