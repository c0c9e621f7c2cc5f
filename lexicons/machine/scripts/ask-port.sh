set -- "${LECTERN_HOST:-127.0.0.1}" "$LECTERN_PORT"
case $1 in -*) refuse 'the host starts with a dash' ;; esac
if has bash; then
  timeout 5 bash -c 'exec 3<>"/dev/tcp/$1/$2"' - "$@" 2>/dev/null
else
  nc -z -w 5 "$@" >/dev/null
fi
case $? in 0) echo open ;; 1 | 124 | 143) echo closed ;; *) fail 'a port is tried with bash and timeout, or with nc' ;; esac
