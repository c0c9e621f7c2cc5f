# Prints name|architecture|version|status|provided names.
printf '%s\0' "$manager"
case $manager in
  apt) dpkg-query -W -f '${Package}|${Architecture}|${Version}|${Status}|${Provides}\n' ;;
  dnf) rpm -qa --qf '%{NAME}|%{ARCH}|%{EVR}|installed|[%{PROVIDENAME},]\n' ;;
  apk)
    while IFS= read -r line; do
      case $line in
        P:*) name=${line#P:} provided= ;;
        A:*) architecture=${line#A:} ;;
        V:*) version=${line#V:} ;;
        p:*) provided=${line#p:} ;;
        '') printf '%s|%s|%s|installed|%s\n' "$name" "$architecture" "$version" "$provided" ;;
      esac
    done </lib/apk/db/installed
    ;;
esac || exit
printf '\0'
