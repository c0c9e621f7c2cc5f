# Prints what is at the declared `url`.
fetch() {
  if has curl; then
    curl_option url "$LECTERN_URL" | curl -q -fsSL --globoff --connect-timeout 30 -K -
  else
    wget -q -T 30 -O - -- "$LECTERN_URL"
  fi
}
check_fetcher() {
  has curl || { has wget && [ -z "$secret" ]; } || refuse 'the machine has no curl' 'install it with a `package`, and depend on that'
}
