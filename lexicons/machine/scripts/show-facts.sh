printf '%s\0' "$(uname -s)" "$(uname -n)" "$(uname -r)" "$(uname -m)"
cat /etc/os-release 2>/dev/null || cat /usr/lib/os-release 2>/dev/null
printf '\0'
