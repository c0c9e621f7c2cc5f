# Prints whether the index is fresh, or the declared .deb's name and version; and then what apt would do.
[ -n "$manager" ] || fail 'the machine has no apt'
apt_options=${minimal:+--no-install-recommends}
if [ "$what" = name ]; then
  dpkg-deb -W --showformat '${Package}|${Architecture}|${Version}' -- "$LECTERN_PATH" || exit
elif is_fresh "${max_age:-3600}"; then printf fresh; else printf stale; fi
printf '\0'
# The arguments are the NAME=VERSION of packages that an upgrade is to leave as they are.
for kept do case $kept in *[!A-Za-z0-9+.:~=-]* | [!a-z0-9]*) fail "$kept is not a package" ;; esac; done
case $what in
  deb) verb=install apt_options="$apt_options --allow-downgrades"; set -- "$LECTERN_PATH" ;;
  safe) verb=upgrade apt_options=--with-new-pkgs ;;
  full) verb=dist-upgrade ;;
  *) verb=${autoremove:+autoremove}; set -- ;;
esac
apt_options="$apt_options ${autoremove:+--auto-remove}"
[ -z "$verb" ] || simulate_apt "$@" || fail "$(printf '%s\n' "$said" | tail -n 12)"
printf '\0'
