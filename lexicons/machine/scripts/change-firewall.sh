has ufw || refuse 'the machine has no ufw' 'install it with a `package`, and depend on that'
# Two changes may each be safe, and not both.
exec 9</etc/ufw && flock 9 || exit
[ -z "$check" ] || keeps_connection "$@" || exit 75
[ $# = 0 ] || exec ufw "$@"
[ "$enabled" != no ] || ufw disable || exit
for policy in ${incoming:+"$incoming incoming"} ${outgoing:+"$outgoing outgoing"} ${routed:+"$routed routed"}; do
  ufw default "${policy% *}" "${policy#* }" || exit
done
[ -z "$logging" ] || ufw logging "$logging" || exit
[ "$enabled" != yes ] || ufw --force enable
