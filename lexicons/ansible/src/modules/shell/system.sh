show_unit() {
  properties=$(systemctl show -- "$name") || return
  printf '%s\n' "$properties" | awk_with_json '
  match($0, /^[A-Za-z0-9]+=/) && !/^(Environment|SetCredential[A-Za-z]*)=/ {
    printf "%s%s: %s", (n++ ? ", " : "{"), json(substr($0, 1, RLENGTH - 1)), json(substr($0, RLENGTH + 1))
  }
  END { print (n ? "}" : "{}") }'
}

# A parameter that the kernel lacks counts as set.
has_parameter() {
  known=$(sysctl -eN -- "$name") && current=$(sysctl -en -- "$name") || exit 126
  [ -z "$known" ] || [ "$(printf '%s\n' "$current" | awk '{ $1 = $1 } 1')" = "$(printf '%s\n' "$value" | awk '{ $1 = $1 } 1')" ]
}

set_parameter() { sysctl -ew -- "$name=$value"; }

# Swap areas all have the path `none`, so their source tells them apart.
print_fstab() {
  [ -e "${fstab:=/etc/fstab}" ] || fstab=/dev/null
  awk -v wanted="$1" '
  function field(name, usual, text, all, at, c) {
    text = ENVIRON[name] == "" ? usual : ENVIRON[name]
    for (at = 1; at <= length(text); at++) {
      c = substr(text, at, 1); all = all (c == " " ? "\\040" : c == "\\" ? "\\134" : c == "&" ? "\\046" : c)
    }
    return all
  }
  BEGIN {
    path = field("path"); src = field("src")
    entry = src " " path " " field("fstype") " " field("opts", "defaults") " " field("dump", "0") " " field("passno", "0")
    if (wanted && (split(entry, parts, " ") != 6 || entry ~ /\n/)) { print "a mount needs src and fstype" >"/dev/stderr"; exit 1 }
  }
  { line = $0; sub(/(^|[ \t])#.*/, "") }
  NF < 4 || NF > 6 || $2 != path || (path == "none" && $3 == "swap" && src != "" && $1 != src) { print line; next }
  wanted { found = 1; print ($1 " " $2 " " $3 " " $4 " " (NF > 4 ? $5 : 0) " " (NF > 5 ? $6 : 0) == entry ? line : entry) }
  END { if (wanted && !found) print entry }' <"$fstab"
}

# is_fstab_done 1|0, for an entry that should be there or not.
is_fstab_done() {
  if [ -e "${fstab:=/etc/fstab}" ]; then is_unchanged "$fstab" print_fstab "$1"; else [ "$1" = 0 ]; fi
}

set_fstab() { put "$(readlink -f -- "${fstab:=/etc/fstab}")" '' print_fstab "$1"; }

is_mounted() {
  command -v mountpoint >/dev/null || die 'the machine has no mountpoint'
  mountpoint -q -- "$path"
}

print_limits() {
  case $limit_item,$value in
    nice,-[0-9] | nice,-[12][0-9] | priority,-[0-9] | priority,-[12][0-9] | *,unlimited | *,infinity | *,-1) ;;
    *,*[!0-9]* | *,) die "$value is not a value for the limit $limit_item" ;;
  esac
  case $domain$limit_type$limit_item in *[[:space:]#]*) die 'the domain, type and item of a limit must be one word each' ;; esac
  [ "$(printf %s "$comment" | awk 'END { print NR }')" -le 1 ] || die 'the comment of a limit must be one line'
  [ -e "$dest" ] || dest=/dev/null
  awk 'function size(text) { return text ~ /^(unlimited|infinity|-1)$/ ? 2 ^ 64 : text + 0 }
  function entry(comment) {
    if (ENVIRON["comment"] != "") comment = ENVIRON["comment"]
    return domain "\t" type "\t" item "\t" value (comment == "" ? "" : "\t#" comment)
  }
  BEGIN { domain = ENVIRON["domain"] ""; type = ENVIRON["limit_type"]; item = ENVIRON["limit_item"]; value = ENVIRON["value"] "" }
  { line = $0; mark = index(line, "#"); sub(/#.*/, "") }
  NF != 4 || $1 != domain || $2 != type || $3 != item { print line; next }
  {
    found = 1
    stays = $4 == value || (ENVIRON["use_max"] == "true" && size($4) >= size(value)) || (ENVIRON["use_min"] == "true" && size($4) <= size(value))
    print (stays ? line : entry(mark ? substr(line, mark + 1) : ""))
  }
  END { if (!found) print entry("") }' <"$dest"
}

has_limit() { is_unchanged "${dest:=/etc/security/limits.conf}" print_limits; }

set_limit() { put "${dest:=/etc/security/limits.conf}" '' print_limits; }

is_loaded() {
  loaded=$(cat /proc/modules) || exit 126
  printf '%s\n' "$loaded" | cut -d ' ' -f 1 | grep -qxF -e "$(printf %s "$name" | tr - _)" ||
    grep -sqF -e "/$name.ko" "/lib/modules/$(uname -r)/modules.builtin"
}

load_module() { printf '%s\n' "$params" | xargs modprobe -- "$name"; }

# module_lines show|hide FILE prints the lines that load the module or give it an option, or the file without them.
module_lines() {
  awk -v verb="$1" '{ line = $0; sub(/[#;].*/, "") }
  NF == 1 && $1 == ENVIRON["name"] || NF == 3 && $1 == "options" && $2 == ENVIRON["name"] && $3 ~ /=/ {
    print (verb == "show" ? $NF : "#" line); next
  }
  verb == "hide" { print line }' <"$2"
}

# Sets `settings` to those in the files of a folder.
read_settings() {
  settings=$(for file in "$1"/*; do [ ! -f "$file" ] || module_lines show "$file" || exit; done) || exit 126
}

hide_settings() {
  for file in "$1"/*; do
    [ ! -f "$file" ] || is_unchanged "$file" module_lines hide "$file" || put "$(readlink -f -- "$file")" '' module_lines hide "$file"
  done
}

is_loaded_at_boot() { read_settings /etc/modules-load.d; [ -n "$settings" ]; }

# has_options OPTIONS
has_options() {
  read_settings /etc/modprobe.d
  [ "$(printf '%s\n' "$settings" | sort -u)" = "$(printf '%s\n' "$1" | awk '{ for (n = 1; n <= NF; n++) print $n }' | sort -u)" ]
}

print_options() { printf '%s\n' "$params" | awk '{ for (n = 1; n <= NF; n++) print "options", ENVIRON["name"], $n }'; }

persist_module() {
  is_loaded_at_boot || put "/etc/modules-load.d/$name.conf" '' printf '%s\n' "$name"
  has_options "$params" || { hide_settings /etc/modprobe.d; put "/etc/modprobe.d/$name.conf" '' print_options; }
}

forget_module() { hide_settings /etc/modules-load.d; hide_settings /etc/modprobe.d; }

print_selinux() {
  case $state in
    enforcing | permissive) [ -n "$policy" ] || die "the state $state of SELinux needs a policy" ;;
    disabled) ;;
    *) die "$state is not a state of SELinux" ;;
  esac
  [ -f "$configfile" ] || die "there is no $configfile; install a policy for SELinux"
  [ -z "$policy" ] || grep -qxF -e "SELINUXTYPE=$policy" "$configfile" || [ -e "/etc/selinux/$policy/policy" ] ||
    die "there is no policy $policy in /etc/selinux"
  awk 'BEGIN { state = ENVIRON["state"]; policy = ENVIRON["policy"] }
  /^SELINUX=/ { $0 = "SELINUX=" state; has_state = 1 }
  /^SELINUXTYPE=/ && policy != "" { $0 = "SELINUXTYPE=" policy; has_policy = 1 }
  { print }
  END { if (!has_policy && policy != "") print "SELINUXTYPE=" policy; if (!has_state) print "SELINUX=" state }' <"$configfile"
}

is_selinux_on() { [ -e /sys/fs/selinux/enforce ]; }

enforcement() { if [ "$state" = enforcing ]; then echo 1; else echo 0; fi; }

is_selinux_done() {
  : "${configfile:=/etc/selinux/config}"
  is_unchanged "$configfile" print_selinux && { ! is_selinux_on || [ "$(cat /sys/fs/selinux/enforce)" = "$(enforcement)" ]; }
}

set_selinux() {
  : "${configfile:=/etc/selinux/config}"
  is_unchanged "$configfile" print_selinux || put "$configfile" '' print_selinux
  ! is_selinux_on || setenforce "$(enforcement)"
}

show_reboot_required() {
  if is_selinux_on; then [ "$state" = disabled ]; else [ "$state" != disabled ]; fi && echo true || echo false
}

# Sets `labels` to lines of TYPE PORT for the protocol.
read_ports() {
  [ "$ignore_selinux_state" = true ] || is_selinux_on || die 'SELinux is disabled on this machine'
  labels=$(semanage port --list --noheading "$@") || exit 126
  labels=$(printf '%s\n' "$labels" | tr -d , | awk '$2 == ENVIRON["proto"] { for (n = 3; n <= NF; n++) print $1, $n }')
}

# Sets `pending` to the ports that are not as `state` says.
find_pending_ports() {
  if [ "$local" = true ]; then read_ports --locallist; else read_ports; fi
  pending=''
  eval "set -- $ports"
  for port; do
    case $port in '' | *[!0-9-]* | -*) die "$port is not a port or a range" ;; esac
    if printf '%s\n' "$labels" | grep -qxF -e "$setype $port"; then now=present; else now=absent; fi
    [ "$now" = "${state:-present}" ] || pending="$pending $port"
  done
}

are_ports_done() { find_pending_ports; [ -z "$pending" ]; }

set_ports() {
  find_pending_ports
  read_ports
  for port in $pending; do
    if [ "$state" = absent ]; then set -- --delete
    elif printf '%s\n' "$labels" | grep -q " $port\$"; then set -- --modify "--type=$setype" --range=s0
    else set -- --add "--type=$setype" --range=s0
    fi
    [ "$reload" != false ] || set -- "$@" --noreload
    semanage port "$@" "--proto=$proto" "$port"
  done
}

# A rule is its type, its control, which may be several words in brackets, and its module.
print_pam_rules() {
  awk 'function tidy(text) { gsub(/ = /, "=", text); gsub(/[ \t]+/, " ", text); sub(/^ /, "", text); return text " " }
  index(tidy($0), tidy(ENVIRON["type"] " " ENVIRON["control"] " " ENVIRON["module_path"])) != 1' <"${path:-/etc/pam.d}/$name"
}

lacks_pam_rule() {
  [ -f "${path:-/etc/pam.d}/$name" ] || die "PAM has no service $name"
  is_unchanged "${path:-/etc/pam.d}/$name" print_pam_rules
}

remove_pam_rule() { put "$(readlink -f -- "${path:-/etc/pam.d}/$name")" '' print_pam_rules; }

# has_field DATABASE POSITION VALUE. A locked password counts as the same, and -1 is an empty field.
has_field() {
  [ -n "$3" ] || return 0
  entry=$(getent -- "$1" "$name") || die "cannot read the entry of $name in $1"
  entry=$(printf '%s\n' "$entry" | cut -d : -f "$2")
  [ "${entry#!}" = "${3#!}" ] || [ "$entry,$3" = ,-1 ]
}

is_account_done() {
  id -- "$name" >/dev/null 2>&1 && has_field passwd 7 "$shell" && has_field shadow 2 "$password" &&
    has_field shadow 4 "$password_expire_min" && has_field shadow 5 "$password_expire_max" &&
    has_field shadow 6 "$password_expire_warn"
}

set_account() {
  id -- "$name" >/dev/null 2>&1 || useradd "$([ "$create_home" = false ] && echo -M || echo -m)" -- "$name"
  case $password in *[:[:cntrl:]]*) die 'the password must be a hash' ;; esac
  has_field passwd 7 "$shell" || usermod -s "$shell" -- "$name"
  has_field shadow 2 "$password" || printf '%s:%s\n' "$name" "$password" | chpasswd -e
  set -- ${password_expire_min:+-m "$password_expire_min"} ${password_expire_max:+-M "$password_expire_max"} \
    ${password_expire_warn:+-W "$password_expire_warn"}
  [ $# = 0 ] || chage "$@" -- "$name"
}
