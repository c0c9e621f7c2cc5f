# Prints the packages that have a newer version, or all of them if the index is too old to tell.
for package do
  case $package in [!A-Za-z0-9]* | *[!A-Za-z0-9+._:@-]* | *.rpm | *.apk) fail "$package is not the name of a package" ;; esac
done
if [ -n "$max_age" ] && ! is_fresh "$max_age"; then
  printf '%s\n' "$@"
elif [ "$manager" = apt ]; then
  for package do
    policy=$(apt-cache -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= policy -- "$package") || exit
    installed=${policy#*Installed: } candidate=${policy#*Candidate: }
    [ "${installed%%[[:space:]]*}" = "${candidate%%[[:space:]]*}" ] || printf '%s\n' "$package"
  done
elif [ "$manager" = dnf ]; then
  # dnf cannot be kept from logging.
  logs=$(mktemp -d) || exit
  trap 'rm -rf -- "$logs"' EXIT
  dnf -q -C --setopt=logdir="$logs" repoquery --upgrades --qf '%{name}\n' "$@" || exit
else
  for package do
    case $(apk version --no-network -- "$package") in *' < '*) printf '%s\n' "$package" ;; esac
  done
fi
printf '\0'
