backup='' private=''
check_fetcher
stage fetch
identify "$staged"
[ "$identity" = "${sha256:-$identity}" ] || refuse "the download has the SHA-256 $identity, not $sha256; $path is left as it was"
commit "$LECTERN_OLD"
