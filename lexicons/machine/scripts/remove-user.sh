if has userdel; then userdel -- "$name"; else deluser -- "$name"; fi
