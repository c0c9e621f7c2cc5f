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
LC_ALL=C sed -n '/-----BEGIN PGP PUBLIC KEY/,/-----END/{s/.*-----BEGIN/-----BEGIN/; s/^[[:space:]]*//; s/[[:space:]]*$//; p;}' fetched >key.asc
[ ! -s key.asc ] || tail -n 1 key.asc | grep -q '^-----END' || refuse "the key at $url is cut short"
if [ -s key.asc ]; then grep '^[A-Za-z0-9+/][A-Za-z0-9+/=]*$' key.asc | base64 -d; else cat fetched; fi >key.gpg &&
  case $(od -An -N1 -tx1 key.gpg) in ' 9'[89a] | ' c6') ;; *) false ;; esac || refuse "$url is not an OpenPGP public key"
[ -s "key.${path##*.}" ] || refuse "$url is a binary key" 'give `keyring` a name that ends in `.gpg`'
show() { gpg -q --homedir . --batch --no-autostart --with-colons --show-keys "$1"; }
! has gpg || show fetched >/dev/null 2>&1 || show key.asc >/dev/null 2>&1 || refuse "the key at $url is damaged"
if [ -n "$fingerprints" ]; then
  has gpg || refuse 'a fingerprint cannot be checked without gpg' 'install it with a `package`, or give `sha256` instead'
  found=$(show key.gpg | grep -A1 '^pub' | grep '^fpr' | cut -d: -f10)
  for key in ${found:-none}; do
    case " $fingerprints " in *" $key "* | *" ${key#????????????????????????} "*) ;;
      *) refuse "$url holds the key $key, which \`fingerprint\` does not list" ;;
    esac
  done
fi
umask 022
mkdir -p -- "${path%/*}" && new=$(mktemp "${path%/*}/.lectern-XXXXXXXX") || refuse "cannot write $path"
cat "key.${path##*.}" >"$new" && chmod 644 "$new" && sync "$new" && mv -fT -- "$new" "$path" || { rm -f -- "$new"; exit 1; }
