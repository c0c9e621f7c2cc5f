has curl || refuse 'the machine has no curl; install it with a `package`, and depend on that'
answer=$({
  curl_option url "$LECTERN_URL"
  printf '%s\n' "$LECTERN_HEADERS" | tr -d '\r' | while IFS= read -r header; do [ -z "$header" ] || curl_option header "$header"; done
} | curl -q -sSL ${LECTERN_INSECURE+-k} --proto =http,https --globoff --max-time 30 -w '\n%{http_code}' -K -)
# An answer that broke off has a status, but is none. The lowest codes are for an address that curl cannot use.
case $? in 0) printf %s "$answer" ;; [123]) exit 1 ;; *) printf '\n0' ;; esac
