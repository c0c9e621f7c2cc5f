# The arguments are NAME=VERSION, and NAME- for a package that goes. Nothing else may change.
export LC_ALL=C DEBIAN_FRONTEND=noninteractive
verb=install apt_options="-o APT::Cmd::Pattern-Only=true --mark-auto ${purge:+--purge}"
steps=$(simulate_apt "$@" || { printf '%s\n' "$said" | tail -n 12 >&2; false; }) ||
  refuse 'apt can no longer make the upgrade that was planned' 'plan again'
for step in $steps; do
  case $step in *\|) step=${step%||}- ;; *) step=${step%||*}=${step##*|} ;; esac
  case " $* " in *" $step "*) ;; *) refuse "apt would also change $step, which the plan did not show" 'plan again' ;; esac
done
apt_get install $apt_options -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold -- "$@"
