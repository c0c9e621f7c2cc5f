# Prints something if an entry under $path has another owner or group.
format=
case $owner in '') ;; *[!0-9]*) format=%U ;; *) format=%u ;; esac
case $group in '') format=$format: ;; *[!0-9]*) format=$format:%G ;; *) format=$format:%g ;; esac
CDPATH='' cd -P -- "$path" || exit
found=$(find . ! -path . -exec stat -c "$format" {} +) || exit
printf '%s\n' "$found" | sort -u | while IFS= read -r accounts; do
  [ -z "$accounts" ] || [ "$accounts" = "$owner:$group" ] || echo foreign
done
