# Prints a line of curl's configuration. That goes to its input, since it may hold a secret.
curl_option() {
  rest=$2 quoted=
  while case $rest in *[\"\\]*) ;; *) false ;; esac; do
    plain=${rest%%[\"\\]*}
    rest=${rest#"$plain"}
    quoted=$quoted$plain\\${rest%"${rest#?}"} rest=${rest#?}
  done
  printf '%s = "%s"\n' "$1" "$quoted$rest"
}
