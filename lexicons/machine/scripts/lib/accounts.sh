# look_up DATABASE [NAME...] prints those rows, and perhaps others. Finding none is no error.
look_up() {
  if has getent; then getent -- "$@" || [ $? = 2 ]; else cat "/etc/$1"; fi
}
is_in() {
  look_up "$1" "$2" | {
    while IFS=: read -r row _; do [ "$row" != "$2" ] || exit 0; done
    exit 1
  }
}
