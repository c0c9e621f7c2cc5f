if [ -n "$version" ]; then
  for package do
    shift
    if [ "$manager" = dnf ]; then set -- "$@" "$package-$version"; else set -- "$@" "$package=$version"; fi
  done
fi
apt_refresh() { apt_get update && mkdir -p "${apt_stamp%/*}" && touch "$apt_stamp"; }
apt_install() { apt_get install ${minimal:+--no-install-recommends} ${version:+--allow-downgrades} -- "$@"; }
dnf_do() { dnf -q -y --setopt=metadata_expire="${max_age:-3600}" ${minimal:+--setopt=install_weak_deps=False} "$@"; }
case $manager in
  apt)
    if is_fresh "${max_age:-3600}"; then
      # A mirror may have dropped what even a recent index lists.
      apt_install "$@" 2>/dev/null && exit
    fi
    # One broken source should not keep packages from the others out.
    apt_refresh
    apt_install "$@"
    ;;
  dnf) dnf_do install "$@" && { [ -n "$version" ] || dnf_do upgrade "$@"; } ;;
  apk) { is_fresh "${max_age:-3600}" || apk update -q; } && apk add -q --upgrade -- "$@" ;;
esac
