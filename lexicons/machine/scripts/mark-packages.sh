apt-mark "$mark" -- "$@"
