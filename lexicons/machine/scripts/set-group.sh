if is_in group "$name"; then
  [ -z "$gid" ] || groupmod -g "$gid" -- "$name"
elif has groupadd; then
  groupadd ${gid:+-g "$gid"} ${system:+-r} -- "$name"
else
  addgroup ${gid:+-g "$gid"} ${system:+-S} -- "$name"
fi
