# Removing a user takes the group of the same name with it.
is_in group "$name" || exit 0
if has groupdel; then groupdel -- "$name"; else delgroup -- "$name"; fi
