case $manager in
  apt) apt_get remove -- "$@" ;;
  dnf) dnf -q -y remove "$@" ;;
  apk) apk del -q -- "$@" ;;
esac
