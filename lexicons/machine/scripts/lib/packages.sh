export LC_ALL=C DEBIAN_FRONTEND=noninteractive
case $manager in
  apt) has apt-get || manager= ;;
  dnf | apk) has "$manager" || manager= ;;
  *) if has apt-get; then manager=apt; elif has dnf; then manager=dnf; elif has apk; then manager=apk; else manager=; fi ;;
esac
apt_stamp=/var/lib/apt/periodic/update-success-stamp
# Whether the index was refreshed in the last $1 seconds, and since apt's sources changed.
is_fresh() {
  case $manager in
    apt) set -- "$1" "$apt_stamp" /etc/apt/sources.list /etc/apt/sources.list.d/* ;;
    dnf) set -- "$1" /var/cache/dnf/expired_repos.json ;;
    apk) set -- "$1" /var/cache/apk/APKINDEX.* ;;
  esac
  limit=$1 refreshed=$(stat -c %Y -- "$2" 2>/dev/null) || return
  shift 2
  for changed in $([ "$manager" != apt ] || stat -c %Y -- "$@" 2>/dev/null); do
    [ "$changed" -le "$refreshed" ] || return
  done
  [ $(($(date +%s) - refreshed)) -lt "$limit" ]
}
apt_get() {
  apt-get -qq -y -o DPkg::Lock::Timeout=300 -o APT::Cmd::Pattern-Only=true --allow-change-held-packages \
    -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold "$@"
}
