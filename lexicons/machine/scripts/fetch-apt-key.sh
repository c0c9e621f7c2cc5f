work=$(mktemp -d) && cd -- "$work" || exit
trap 'rm -rf -- "$work"' EXIT
if has curl; then
  # An address that is trusted for being https may not lead to one that is not.
  case $url in https:*) set -- --proto-redir =https ;; esac
  curl -q -fsSL --globoff --connect-timeout 30 "$@" -o fetched --url "$url"
elif [ -n "$sha256$fingerprints" ]; then wget -q -T 30 -O fetched -- "$url"; else false; fi ||
  refuse "cannot fetch $url" "$(has curl || echo 'install curl with a `package`, and depend on that')"
found=$(sha256sum <fetched) && found=${found%% *}
[ "$found" = "${sha256:-$found}" ] || refuse "the key has the SHA-256 $found, not $sha256"
# apt reads a keyring in the form that its name says.
sed -n '/-----BEGIN PGP PUBLIC KEY/,/-----END/p' fetched | tr -d '\r' >key.asc
if [ -s key.asc ]; then grep '^[A-Za-z0-9+/][A-Za-z0-9+/=]*$' key.asc | base64 -d; else cat fetched; fi >key.gpg &&
  case $(od -An -N1 -tx1 key.gpg) in ' 9'[89a] | ' c6') ;; *) false ;; esac || refuse "$url is not an OpenPGP public key"
[ -s "key.${path##*.}" ] || refuse "$url is a binary key" 'give `keyring` a name that ends in `.gpg`'
if [ -n "$fingerprints" ]; then
  has gpg || refuse 'a fingerprint cannot be checked without gpg' 'install it with a `package`, or give `sha256` instead'
  found=$(gpg -q --homedir . --batch --no-autostart --with-colons --show-keys key.gpg | grep -A1 '^pub' | grep '^fpr' | cut -d: -f10)
  for key in ${found:-none}; do
    case " $fingerprints " in *" $key "* | *" ${key#????????????????????????} "*) ;;
      *) refuse "$url holds the key $key, which \`fingerprint\` does not list" ;;
    esac
  done
fi
umask 022
mkdir -p -- "${path%/*}" && new=$(mktemp "${path%/*}/.lectern-XXXXXXXX") || refuse "cannot write $path"
cat "key.${path##*.}" >"$new" && chmod 644 "$new" && sync "$new" && mv -fT -- "$new" "$path" || { rm -f -- "$new"; exit 1; }
