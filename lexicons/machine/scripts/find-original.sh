readlink -f -- "$LECTERN_FROM" || printf "%s\n" "$LECTERN_FROM"
