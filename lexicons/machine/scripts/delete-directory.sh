# Only coreutils can be told to stay out of mounted filesystems.
if rm --one-file-system -f 2>/dev/null; then exec rm --one-file-system -rf -- "$path"; fi
rm -rf -- "$path"
