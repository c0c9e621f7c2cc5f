[ -n "$manager" ] || refuse 'the machine has no package manager: apt, dnf or apk is needed'
for package do
  shift
  case " $skip " in *" $package "*) ;; *) set -- "$@" "$package" ;; esac
done
