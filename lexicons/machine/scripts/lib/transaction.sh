# What is common to a transaction and its simulation. $verb is install or remove.
case $version in *[!A-Za-z0-9+._:~^-]*) fail "$version is not a version" ;; esac
if [ -n "$version" ]; then
  for package do
    shift
    if [ "$manager" = dnf ]; then set -- "$@" "$package-$version"; else set -- "$@" "$package=$version"; fi
  done
fi
apt_options="-o APT::Cmd::Pattern-Only=true ${minimal:+--no-install-recommends} ${version:+--allow-downgrades} ${sha256:+--allow-downgrades}"
dnf_options="--setopt=clean_requirements_on_remove=False ${minimal:+--setopt=install_weak_deps=False}"
simulate_dnf() {
  # It fails when told not to go ahead, but has then printed its table.
  said=$(dnf_read --assumeno $dnf_options "$@" 2>&1) || case $said in *'Transaction Summary'*) ;; *) return 1 ;; esac
  printf '%s\n' "$said" | while IFS= read -r line; do
    case $line in
      'Installing'*: | 'Upgrading'*: | 'Downgrading'*: | 'Reinstalling'*:) table=come row= ;;
      'Removing'*:) table=go row= ;;
      ' '*[!\ ]*)
        set -f
        # A long row takes several lines.
        set -- $row $line
        row=
        if [ "$1" = replacing ]; then
          # dnf 4 joins the architecture to the name. dnf 5 also lists the old version of an upgrade.
          [ $# -ge 5 ] || set -- "$1" "${2%.*}" "${2##*.}"
          [ "$2" = "$last" ] || printf '%s|%s|\n' "$2" "$3"
        elif [ $# -lt 5 ]; then
          row=$*
        else
          last=$1
          case $table in come) printf '%s|%s|%s\n' "$1" "$2" "$3" ;; go) printf '%s|%s|\n' "$1" "$2" ;; esac
        fi
        ;;
      *) table='' row= ;;
    esac
  done
}
simulate_apk() {
  # A simulation refreshes no index, and --no-network would mask every remote package.
  said=$(apk --simulate "$@" 2>&1) || return
  # The counter in front is padded with spaces.
  printf '%s\n' "$said" | while IFS= read -r line; do
    set -f
    set -- ${line#*) }
    to=${line##*[( ]}
    case $1 in
      Installing | Upgrading | Downgrading | Replacing) printf '%s||%s\n' "${2%@*}" "${to%)}" ;;
      Purging) printf '%s||\n' "${2%@*}" ;;
    esac
  done
}
# Prints name|architecture|version for each package that would come or change, and no version for one that would go.
simulate() {
  case $manager.$verb in
    apt.*) simulate_apt "$@" ;;
    dnf.remove) simulate_dnf --disablerepo='*' remove "$@" ;;
    dnf.install)
      present=
      for package do ! rpm -q -- "$package" >/dev/null 2>&1 || present="$present $package"; done
      simulate_dnf install "$@" && { [ -n "$version" ] || [ -z "$present" ] || simulate_dnf upgrade $present; }
      ;;
    apk.remove) simulate_apk del -- "$@" ;;
    apk.install) simulate_apk add --upgrade -- "$@" ;;
  esac && return
  printf '%s\n' "$said" | grep -v '\.\.\.$' | tail -n 12 >&2
  return 1
}
# Stops if the transaction would now remove a package that is neither named nor in $removes.
keep_to_the_plan() {
  steps=$(simulate "$@") || exit
  allowed=" $removes "
  [ "$verb" != remove ] || allowed="$allowed$* "
  set -f
  for step in $steps; do
    name=${step%%|*} architecture=${step#*|}
    case $step in *[!\|]) continue ;; esac
    case $allowed in *" $name "* | *" $name.${architecture%|} "*) continue ;; esac
    refuse "$manager would also remove $name, which the plan did not show" 'plan again to see what goes'
  done
  set +f
}
