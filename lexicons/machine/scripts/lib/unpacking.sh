# An archive is unpacked in the private folder $staging inside $path, and moved into place from there.
export LC_ALL=C
unset CDPATH TAR_OPTIONS UNZIP UNZIPOPT
start=$PWD
cd -P -- "$path" || refuse "cannot enter $path"
top=${PWD%/}
discard() {
  [ ! -e "$top/$staging" ] || rm -rf -- "$top/${staging:?}" 2>/dev/null ||
    { find "$top/$staging" -type d -exec chmod u+rwx {} \; && rm -rf -- "$top/${staging:?}"; }
}
# Whoever may write to $path can swap the folder for another.
enter_staging() {
  trap 'cd / && discard' EXIT
  trap 'exit 1' HUP INT TERM PIPE
  # shellcheck disable=SC3067
  cd -P -- "$top/$staging" && [ "$PWD" = "$top/$staging" ] && [ -O . ] || refuse "another user tampered with $path"
}
exists() { [ -e "$1" ] || [ -L "$1" ]; }
is_folder() { [ -d "$1" ] && [ ! -L "$1" ]; }
