verb=install
# With a checksum, the one argument is a .deb file.
[ -z "$sha256" ] || [ "$(sha256sum <"$1")" = "$sha256  -" ] || refuse "$1 changed after it was read" 'plan and apply again'
# Another resource may just have installed the version that it pins.
[ -n "$version$latest$sha256" ] || apt_options="$apt_options --no-upgrade"
apt_install() {
  apt_get install $apt_options ${held:+--allow-change-held-packages} \
    -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold "$@"
}
case $manager in
  apt)
    # A mirror may have dropped what even a recent index lists.
    if { [ -z "$sha256" ] && ! is_fresh "${max_age:-3600}"; } || ! apt_install --download-only -- "$@" 2>/dev/null; then
      apt_update || refuse 'cannot refresh the package index' 'repair or remove the source that apt names'
      mkdir -p "${apt_stamp%/*}" && touch "$apt_stamp" || exit
    fi
    keep_to_the_plan "$@"
    apt_install -- "$@"
    ;;
  dnf)
    is_fresh "${max_age:-3600}" && simulate "$@" >/dev/null 2>&1 || dnf -q -y --refresh makecache >&2 ||
      refuse 'cannot refresh the package index' 'repair or remove the repository that dnf names'
    keep_to_the_plan "$@"
    dnf -q -y $dnf_options install "$@" >&2 && { [ -n "$version" ] || dnf -q -y $dnf_options upgrade "$@" >&2; }
    ;;
  apk)
    is_fresh "${max_age:-3600}" || apk update >&2 ||
      refuse 'cannot refresh the package index' 'repair or remove the repository that apk names'
    keep_to_the_plan "$@"
    apk add -q --upgrade -- "$@" >&2
    ;;
esac
