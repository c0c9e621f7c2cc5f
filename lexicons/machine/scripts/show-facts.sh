export LC_ALL=C
first() { for name do has "$name" && echo "$name" && break; done; }
ip() { if [ -n "$real_ip" ]; then command ip "$@"; else busybox ip "$@"; fi; }
real_ip=$(unset -f ip && first ip)
printf '%s\0' "$(uname -s)" "$(uname -n)" "$(uname -r)" "$(uname -m)"
cat /etc/os-release 2>/dev/null || cat /usr/lib/os-release 2>/dev/null
if [ -d /run/systemd/system ]; then init=systemctl; else init=$(first openrc service); fi
# `route get` only asks the kernel. The addresses are reserved for documentation, so a default route covers them.
printf '\0%s' "$(ip -o addr show || echo '?')" "$(ip -4 route get 198.51.100.1)" "$(ip -6 route get 2001:db8:ffff::1)" \
  "$(getconf _NPROCESSORS_ONLN || nproc)" "$(cat /proc/meminfo)" "$(first apt-get dnf yum apk zypper pacman)" "$init" \
  "$(id -un)" "$HOME"
printf '\0'
