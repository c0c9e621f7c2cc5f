# Prints the service's ports, whether it is running, its settings and rules, and why a change would end the connection.
getent services -- "$service/tcp" "$service/udp"
printf '\0'
has ufw || { printf 'missing\0\0\0'; exit; }
ufw status || exit
printf '\0'
grep -h '^[A-Z]\|^### tuple' /etc/default/ufw /etc/ufw/ufw.conf /etc/ufw/user.rules /etc/ufw/user6.rules || exit
printf '\0'
[ -z "$check" ] || { said=$(keeps_connection "$@" 2>&1) || printf %s "${said:-the check failed}"; }
printf '\0'
