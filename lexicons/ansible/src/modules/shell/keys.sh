# Sets `found` to the type of the key and its size or curve. A key that cannot be read is never replaced.
read_private_key() {
  text=$(openssl pkey -in "$path" -passin pass: -noout -text_pub) ||
    die "cannot read the key $path; remove it if it should be replaced"
  found=$(printf '%s\n' "$text" | awk '
    NR == 1 { first = $1; size = $0; gsub(/.*\(| bit.*/, "", size) }
    /^Modulus/ { found = "RSA " size }
    /^ASN1 OID/ { found = "ECC " $3 }
    END { print (found ? found : first) }')
  case $found in 'RSA '[1-9]* | 'ECC '?* | ED25519 | ED448 | X25519 | X448) ;; *) die "cannot tell the type of the key $path" ;; esac
}

# Sets `wanted` to the same for the task.
choose_private_key() {
  case $curve in secp256r1) curve=prime256v1 ;; secp192r1) curve=prime192v1 ;; esac
  case ${type:=RSA} in
    RSA) wanted="RSA ${size:=4096}" ;;
    ECC) wanted="ECC ${curve:?an ECC key needs a curve}" ;;
    Ed25519 | Ed448 | X25519 | X448) wanted=$(printf %s "$type" | tr d D) ;;
    *) die "no key of the type $type can be made" ;;
  esac
}

# Whether the key that was `found` stays.
is_kept() {
  [ "$found" != "$wanted" ] && [ "$regenerate" != never ] || return 0
  [ "$regenerate" != fail ] || die "the key $path is $found, not $wanted"
  return 1
}

has_private_key() {
  [ -e "$path" ] || return 1
  choose_private_key; read_private_key; is_kept
}

print_private_key() {
  case $type in
    RSA) key=$(openssl genpkey -algorithm RSA -pkeyopt "rsa_keygen_bits:$size" 2>/dev/null) ;;
    ECC) key=$(openssl genpkey -algorithm EC -pkeyopt "ec_paramgen_curve:$curve") ;;
    *) openssl genpkey -algorithm "$wanted"; return ;;
  esac || die "openssl cannot make the key $wanted"
  printf '%s\n' "$key" | openssl pkey -traditional
}

make_private_key() { choose_private_key; put "$path" 600 print_private_key; }

public_key_of() { openssl pkey -in "$1" -passin pass: -pubout; }

# extension NAME IS_CRITICAL WORDS prints a line of openssl's configuration.
extension() {
  [ -n "$3" ] || return 0
  line=$1=$([ "$2" != true ] || echo critical,)
  eval "set -- $3"
  for item; do
    case $item in *[,\$\#\"\'\\]* | *[[:cntrl:]]* | @*) die "openssl cannot take $item in an extension" ;; esac
    line=$line$item,
  done
  printf '%s\n' "${line%,}"
}

print_request() {
  name=''
  eval "set -- $subject"
  for pair in "C=$country_name" "ST=$state_or_province_name" "L=$locality_name" "O=$organization_name" \
    "OU=$organizational_unit_name" "CN=$common_name" "emailAddress=$email_address" "$@"; do
    [ -n "${pair#*=}" ] || continue
    name=$name/$(printf %s "$pair" | sed 's,[/+\\],\\&,g')
    case $use_common_name_for_san,$subject_alt_name,$pair in
      ,,CN=* | true,,CN=* | ,,commonName=* | true,,commonName=*) first_name=DNS:${pair#*=} subject_alt_name='"$first_name"' ;;
    esac
  done
  extensions=$(extension subjectAltName "$subject_alt_name_critical" "$subject_alt_name" &&
    extension keyUsage "$key_usage_critical" "$key_usage" &&
    extension extendedKeyUsage "$extended_key_usage_critical" "$extended_key_usage" &&
    extension basicConstraints "$basic_constraints_critical" "$basic_constraints") || exit
  openssl req -new -utf8 -key "$privatekey_path" -passin pass: "-${digest:-sha256}" -subj "${name:-/}" -config /dev/stdin <<END
[req]
distinguished_name=name
string_mask=utf8only
${extensions:+req_extensions=extensions}
[name]
[extensions]
$extensions
END
}

# Takes the text of a request or a certificate, and prints its subject and extensions in an order of its own.
summary() {
  awk '/^ *Signature Algorithm/ { part = "" }
  /^ *Subject:/ { part = "subject"; next }
  /^ *Subject Public Key Info/ { part = "" }
  part == "subject" { $1 = $1; print }
  /^ *(Requested Extensions|X509v3 extensions):/ { part = "extensions"; depth = 0; next }
  part == "extensions" && NF {
    indent = match($0, /[^ ]/); $1 = $1
    if (!depth || indent <= depth) { depth = indent; title = $0 }
    else if (title !~ /Key Identifier/) for (n = split($0, items, ", "); n; n--) print title, items[n]
  }' | sort -u
}

# describe req|x509 prints the public key and the summary of what is on its input.
describe() {
  text=$(openssl "$1" -noout -pubkey -text -nameopt sep_multiline,utf8,esc_ctrl) || return
  printf '%s\n' "$text" | sed -n '/^-----BEGIN/,/^-----END/p'
  printf '%s\n' "$text" | summary
}

has_request() {
  [ -e "$path" ] || return 1
  [ -r "$path" ] || die "cannot read $path"
  wanted=$(print_request) && wanted=$(printf '%s\n' "$wanted" | describe req) || exit 126
  [ "$(describe req <"$path")" = "$wanted" ]
}

make_request() { put "$path" '' print_request; }

has_certificate() {
  [ -e "$path" ] || return 1
  [ -r "$path" ] || die "cannot read $path"
  wanted=$(describe req <"$csr_path") && key=$(public_key_of "$privatekey_path") || exit 126
  [ "$(describe x509 <"$path")" = "$wanted" ] && [ "$(openssl x509 -in "$path" -noout -pubkey)" = "$key" ] &&
    [ "$(openssl x509 -in "$path" -noout -issuer_hash)" = "$(openssl x509 -in "$path" -noout -subject_hash)" ]
}

print_certificate() {
  printf 'subjectKeyIdentifier=hash\nauthorityKeyIdentifier=none\n' |
    openssl x509 -req -in "$csr_path" -signkey "$privatekey_path" -passin pass: -days "${days:-3650}" \
      "-${selfsigned_digest:-sha256}" -copy_extensions copy -extfile /dev/stdin
}

make_certificate() { put "$path" '' print_certificate; }

has_parameters() {
  [ -e "$path" ] || return 1
  [ -r "$path" ] && command -v openssl >/dev/null || die "cannot read $path with openssl"
  openssl dhparam -in "$path" -noout -text | grep -qF "(${size:-4096} bit)"
}

make_parameters() { put "$path" '' openssl dhparam "${size:-4096}"; }

show_private_key() {
  key=$(public_key_of "$path") || return
  printf '{"public_key": "%s"}\n' "$(printf '%s\n' "$key" | awk '{ printf "%s\\n", $0 }')"
}

show_certificate() {
  text=$(openssl x509 -in "$path" -noout -startdate -enddate -pubkey) || return
  if openssl x509 -in "$path" -noout -checkend 0 >/dev/null; then expired=false; else expired=true; fi
  printf '%s\n' "$text" | awk -F '[= :]+' -v expired=$expired '
  /^not(Before|After)=/ {
    month = (index("JanFebMarAprMayJunJulAugSepOctNovDec", $2) + 2) / 3
    time[$1] = sprintf("%04d%02d%02d%s%s%sZ", $7, month, $3, $4, $5, $6); next
  }
  { key = key $0 "\\n" }
  END {
    printf "{\"expired\": %s, \"public_key\": \"%s\", ", expired, key
    printf "\"not_before\": \"%s\", \"not_after\": \"%s\"}\n", time["notBefore"], time["notAfter"]
  }'
}

choose_ssh_key() {
  case ${type:=rsa} in
    rsa) : "${size:=4096}" ;;
    ecdsa) : "${size:=256}" ;;
    ed25519) size=256 ;;
    dsa) size=1024 ;;
    *) die "no key of the type $type can be made" ;;
  esac
  wanted="$type $size"
}

# Sets `public` and `found`. A key that cannot be read is never replaced.
read_ssh_key() {
  public=$(ssh-keygen -y -P '' -f "$path") && found=$(printf '%s\n' "$public" | ssh-keygen -lf -) ||
    die "cannot read the key $path; remove it if it should be replaced"
  public=$(printf '%s\n' "$public" | cut -d ' ' -f 1,2)
  found=$(printf '%s\n' "$found" | awk '{ gsub(/[()]/, "", $NF); print tolower($NF), $1 }')
}

has_ssh_key() { choose_ssh_key; [ -e "$path" ] && read_ssh_key && is_kept; }

has_public_key() {
  [ -e "$path.pub" ] || return 1
  line=$(cat -- "$path.pub") || exit 126
  case $comment,$line in ",$public" | ",$public "* | "$comment,$public $comment") ;; *) return 1 ;; esac
}

has_key_pair() { has_ssh_key && has_public_key; }

print_ssh_key() (
  folder=$(mktemp -d "$path.XXXXXX") || exit
  trap 'rm -rf -- "$folder"' EXIT
  ssh-keygen -q -t "$type" -b "$size" -N '' -C "$comment" -f "$folder/key" >&2 && cat -- "$folder/key"
)

make_key_pair() {
  choose_ssh_key
  if [ "$regenerate" = always ] || ! has_ssh_key; then put "$path" 600 print_ssh_key; fi
  read_ssh_key
  has_public_key || put "$path.pub" '' printf '%s\n' "$public${comment:+ $comment}"
}
