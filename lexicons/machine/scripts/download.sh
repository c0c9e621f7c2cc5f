backup='' private=''
# curl reads the address from its input, since it may hold a secret.
fetch() {
  if has curl; then
    rest=$LECTERN_URL url=
    while case $rest in *[\"\\]*) ;; *) false ;; esac; do
      plain=${rest%%[\"\\]*}
      rest=${rest#"$plain"}
      url=$url$plain\\${rest%"${rest#?}"} rest=${rest#?}
    done
    printf 'url = "%s"\n' "$url$rest" | curl -q -fsSL --globoff --connect-timeout 30 -K -
  else
    wget -q -T 30 -O - -- "$LECTERN_URL"
  fi
}
has curl || { has wget && [ -z "$secret" ]; } || refuse 'the machine has no curl' 'install it with a `package`, and depend on that'
stage fetch
identify "$staged"
[ "$identity" = "${sha256:-$identity}" ] || refuse "the download has the SHA-256 $identity, not $sha256; $path is left as it was"
commit "$LECTERN_OLD"
