printf '%s:%s\n' "$name" "$LECTERN_PASSWORD_HASH" | chpasswd -e
