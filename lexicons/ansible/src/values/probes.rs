//! The commands behind the facts that `machine.facts` does not give.

const VERSION: &str =
    r#". /etc/os-release; if [ "$ID" = debian ]; then cat /etc/debian_version; else echo "$VERSION_ID"; fi"#;
/// As Python finds it: among the names of the host's address, the first with a dot, or else the first.
const FQDN: &str = r#"command -v getent >/dev/null || { hostname -f 2>/dev/null || uname -n; exit; }
address=$(getent ahosts "$(uname -n)" | awk '{ print $1; exit }')
names=$([ -z "$address" ] || getent hosts "$address" | awk '{ for (i = 2; i <= NF; i++) print $i; exit }')
{ echo "$names" | grep -F .; echo "$names"; uname -n; } | grep . | head -n 1"#;
/// Without the folders that the machine lexicon adds.
const PATH: &str = r#"printf '%s\n' "${PATH%:/usr/sbin:/sbin}""#;
const ACCOUNT: &str = r#"getent passwd "$(id -un)" | cut -d: -f3-"#;

/// The release files, in the order in which Ansible tries them.
const VARIETY: &str = r#"is() { if grep -qsE -- "$3" "/etc/$2"; then echo "$1"; exit; fi; }
is Altlinux altlinux-release ^; is OracleLinux oracle-release ^; is Slackware slackware-version Slackware
is CentOS centos-release 'CentOS Stream|TencentOS Server'; is RedHat redhat-release ^
if [ -e /etc/vmware-release ]; then echo VMwareESX; exit; fi
is OpenWrt openwrt_release OpenWrt; is Amazon os-release Amazon; is Amazon system-release Amazon
is Alpine alpine-release ^
if [ -e /etc/arch-release ]; then echo Archlinux; exit; fi
is Archlinux os-release 'Arch Linux'
for file in os-release SuSE-release; do is SUSE $file '[Ss][Uu][Ss][Ee]'; done
for file in os-release lsb-release; do
  is Debian $file 'Debian|Raspbian|Ubuntu|SteamOS|Kali|Parrot|Devuan|Cumulus|Mint|UOS|[Uu]os|[Dd]eepin|LMDE'
done
is Mandriva lsb-release Mandriva; is SMGL sourcemage-release ^
if [ -s /usr/lib/os-release ] && ! grep -m1 'NAME=".*"' /usr/lib/os-release | grep -qv 'Clear Linux'; then
  echo ClearLinux; exit
fi
is Coreos os-release '^ID="?coreos'; is Flatcar os-release '^ID="?flatcar'; echo NA"#;
pub const VARIETIES: &str = "Altlinux OracleLinux Slackware CentOS RedHat VMwareESX OpenWrt Amazon Alpine Archlinux SUSE \
    Debian Mandriva SMGL ClearLinux Coreos Flatcar NA";
/// In the order in which the kernel lists the interfaces, as Ansible has them.
const IPV6_ADDRESSES: &str = r#"command -v ip >/dev/null || { echo 'the program ip is missing' >&2; exit 1; }
for path in $(find /sys/class/net -mindepth 1 -maxdepth 1 -type l); do
  ip addr show primary dev "${path##*/}"; ip addr show secondary dev "${path##*/}"
done | awk '$1 == "inet6" { sub("/.*", "", $2); if ($2 != "::1") print $2 }'"#;

const DMI: &str = r#"for name in product_name sys_vendor; do
  value=$(cat /sys/devices/virtual/dmi/id/$name 2>/dev/null); echo "${value:-NA}"
done"#;

const SELINUX: &str = r#"if ! [ -e /sys/fs/selinux/enforce ] || ! [ -e /etc/selinux/config ]; then
  echo '{"status": "disabled"}'; exit
fi
setting() { sed -n "s/^[[:space:]]*$1=[[:space:]]*\([[:alnum:]_.-]*\).*/\1/p" /etc/selinux/config | head -n 1; }
if [ "$(cat /sys/fs/selinux/enforce)" = 1 ]; then mode=enforcing; else mode=permissive; fi
printf '{"status": "enabled", "mode": "%s", "config_mode": "%s", "type": "%s", "policyvers": %s}\n' \
  $mode "$(setting SELINUX)" "$(setting SELINUXTYPE)" "$(cat /sys/fs/selinux/policyvers)""#;

/// Prints the type and the role. The first sign that Ansible would meet decides.
const VIRTUALIZATION: &str = r#"PATH=$PATH:/sbin:/usr/sbin
is() { echo "$1 ${2:-guest}"; exit; }
has() { grep -qsaE -- "$1" "$2"; }
dmi() { cat "/sys/devices/virtual/dmi/id/$1" 2>/dev/null; }
if [ -e /proc/vz ] && ! [ -e /proc/lve ]; then [ -e /proc/bc ] && is openvz host; is openvz; fi
has '/docker(/|-[0-9a-f]+\.scope)' /proc/1/cgroup && is docker
has '/lxc/|/machine.slice/machine-lxc' /proc/1/cgroup && is lxc
has /system.slice/containerd.service /proc/1/cgroup && is containerd
case $( { tr '\0' '\n' </proc/1/environ; } 2>/dev/null | sed -n 's/^container=//p') in
  lxc*) is lxc ;; podman*) is podman ;; ?*) is container ;;
esac
has . /run/systemd/container && is "$(cat /run/systemd/container)"
if [ -e /.dockerenv ] || [ -e /.dockerinit ]; then is docker; fi
if [ -e /proc/xen ]; then has control_d /proc/xen/capabilities && is xen host; is xen; fi
case $(dmi product_name) in KVM | 'KVM Server' | Bochs | AHV | 'CloudStack KVM Hypervisor') is kvm ;; esac
case $(dmi sys_vendor)/$(dmi product_family)/$(dmi product_name) in
  oVirt/*) is oVirt ;; 'Red Hat/RHV/'*) is RHV ;; 'Red Hat/'*'/RHEV Hypervisor') is RHEV ;;
esac
case $(dmi product_name) in VMware*) is VMware ;; 'OpenStack Compute' | 'OpenStack Nova') is openstack ;; esac
case $(dmi bios_vendor) in
  Xen) is xen ;; 'innotek GmbH') is virtualbox ;; 'Amazon EC2' | DigitalOcean | Hetzner | Linode) is kvm ;;
esac
case $(dmi sys_vendor) in
  QEMU | 'Amazon EC2' | DigitalOcean | Google | Scaleway | Nutanix) is kvm ;; KubeVirt) is KubeVirt ;;
  'Microsoft Corporation') is VirtualPC ;; 'Parallels Software'*) is parallels ;; 'OpenStack Foundation') is openstack ;;
esac
has '^VxID:\s+0' /proc/self/status && is linux_vserver host
has '^VxID:' /proc/self/status && is linux_vserver
has '^model name.*QEMU Virtual CPU|^machine.*emulated by qemu' /proc/cpuinfo && is kvm
has '^vendor_id.*User Mode Linux|^model name.*UML' /proc/cpuinfo && is uml
if has '^vendor_id.*(PowerVM Lx86|IBM/S390)' /proc/cpuinfo || [ -d /rhev ]; then
  echo 'cannot tell what Ansible would call this virtualization' >&2; exit 1
fi
has '^kvm ' /proc/modules && is kvm host
has '^vboxdrv ' /proc/modules && is virtualbox host
has '^virtio ' /proc/modules && is kvm
case $(dmidecode -s system-product-name 2>/dev/null | grep -v '^#') in VMware*) is VMware ;; *BHYVE*) is bhyve ;; esac
[ -e /dev/kvm ] && is kvm host
is NA NA"#;

const MEMORY: &str = r#"awk '{ mb[$1] = int($2 / 1024) } END {
  total = mb["MemTotal:"]; free = mb["MemFree:"]; spare = free + mb["Cached:"] + mb["Buffers:"]
  printf "{\"real\": {\"total\": %d, \"used\": %d, \"free\": %d}, ", total, total - free, free
  printf "\"nocache\": {\"free\": %d, \"used\": %d}, ", spare, total - spare
  total = mb["SwapTotal:"]; free = mb["SwapFree:"]
  printf "\"swap\": {\"total\": %d, \"free\": %d, \"used\": %d, ", total, free, total - free
  printf "\"cached\": %d}}\n", mb["SwapCached:"]
}' /proc/meminfo"#;

/// The table spells a space as `\040`. A file system that does not answer gets no sizes, as under Ansible.
const MOUNTS: &str = r#"table=/etc/mtab; [ -e $table ] || table=/proc/mounts
[ -r $table ] || { echo "cannot read $table" >&2; exit 1; }
text() {
  printf '"%s": "%s", ' "$1" "$(printf %s "$2" |
    sed 's/"/\\"/g; s/\\040/ /g; s/\\011/\\t/g; s/\\012/\\n/g; s/\\043/#/g; s/\\054/,/g; s/\\134/\\\\/g')"
}
binds=$(findmnt --list --noheadings --notruncate 2>/dev/null | awk '$2 ~ /\]/ { print $1 }')
printf '['
awk '($1 ~ /^[\/\\]/ || $1 ~ /:\//) && $3 != "none" { if (!($2 in line)) order[++n] = $2; line[$2] = $0 }
  END { for (i = 1; i <= n; i++) print line[order[i]] }' $table | {
  comma=
  while read -r device mount fstype options dump passno; do
    path=$(printf %b "$(printf %s "$mount" | sed 's/\\/\\0/g')")
    case $options in *bind*) ;; *) printf '%s\n' "$binds" | grep -qxF -- "$path" && options=$options,bind ;; esac
    uuid=$(lsblk --nodeps --noheadings --output UUID -- "$device" 2>/dev/null)
    printf '%s{' "$comma"; comma=,
    text mount "$mount"; text device "$device"; text fstype "$fstype"; text options "$options"; text uuid "${uuid:-N/A}"
    timeout 10 stat -f -c '%S %b %a %s %c %d' -- "$path" 2>/dev/null | awk '{
      printf "\"size_total\": %.0f, \"size_available\": %.0f, \"block_size\": %s, ", $1 * $2, $1 * $3, $4
      printf "\"block_total\": %s, \"block_available\": %s, \"block_used\": %.0f, ", $2, $3, $2 - $3
      printf "\"inode_total\": %s, \"inode_available\": %s, \"inode_used\": %.0f, ", $5, $6, $5 - $6
    }'
    printf '"dump": %s, "passno": %s}' "$dump" "$passno"
  done
}
echo ']'"#;

/// One reading of the clock, in all of Ansible's spellings.
const CLOCK: &str = r#"export LC_ALL=C
set -- $(date '+%s %N')
micro=$(printf %s "$2" | tr -cd 0-9 | cut -c 1-6); micro=${micro:-000000}
utc=$(date -u -d "@$1" +%Y-%m-%dT%H:%M:%S) || exit
date -d "@$1" '+{"year": "%Y", "month": "%m", "weekday": "%A", "weekday_number": "%w", "weeknumber": "%W", "day": "%d",
"hour": "%H", "minute": "%M", "second": "%S", "epoch": "%s", "epoch_int": "%s", "date": "%Y-%m-%d", "time": "%H:%M:%S",
"iso8601": "'"$utc"'Z", "iso8601_micro": "'"$utc.$micro"'Z", "iso8601_basic": "%Y%m%dT%H%M%S'"$micro"'",
"iso8601_basic_short": "%Y%m%dT%H%M%S", "tz": "%Z", "tz_offset": "%z"}'"#;

/// Asks the first of these interpreters that the machine has. One without Python fails only where the fact is read.
macro_rules! python {
    ($interpreters:literal) => {
        concat!(
            "for python in ",
            $interpreters,
            r#"; do
  python=$(command -v $python) && exec "$python" -I -c 'import importlib.util, json, platform, sys
version = dict(zip(["major", "minor", "micro", "releaselevel", "serial"], sys.version_info))
print(json.dumps({"version": platform.python_version(), "python": {
  "version": version, "version_info": list(sys.version_info), "executable": sys.executable,
  "has_sslcontext": bool(importlib.util.find_spec("_ssl")), "type": sys.implementation.name}}))'
done
echo '{"version": null, "python": null}'"#
        )
    };
}
const DISCOVERED_PYTHON: &str =
    python!("python3.13 python3.12 python3.11 python3.10 python3.9 python3.8 /usr/bin/python3 python3");
pub const SYSTEM_PYTHON: &str = python!("/usr/bin/python3");

/// Facts that are not text, and those that the machine changes by itself.
pub const STRUCTURED: &str = "all_ipv4_addresses all_ipv6_addresses date_time dns.nameservers fips interfaces memory_mb \
    mounts python selinux";
pub const CHANGING: &str = "date_time memfree_mb memory_mb mounts swapfree_mb";

/// The name of a probe, its command, and a formula over what that prints.
pub type Probed = (&'static str, &'static str, &'static str);

pub const PROBED: &[(&str, Probed)] = &[
    ("distribution_file_variety", ("os-variety", VARIETY, "it")),
    ("all_ipv6_addresses", ("ipv6-addresses", IPV6_ADDRESSES, "it.split()")),
    ("distribution_version", ("os-version", VERSION, "it")),
    ("fqdn", ("fqdn", FQDN, "it")),
    ("domain", ("fqdn", FQDN, "it.split('.')[1:] | join('.')")),
    ("system", ("system", "uname -s", "it")),
    ("fips", ("fips", "cat /proc/sys/crypto/fips_enabled 2>/dev/null || true", "it == '1'")),
    (
        "processor_count",
        (
            "sockets",
            "n=$(grep '^physical id' /proc/cpuinfo | sort -u | grep -c .) && echo $n || nproc --all",
            "it | int",
        ),
    ),
    (
        "processor_cores",
        ("cores", "awk -F': ' '/^cpu cores/ { n = $2 } END { print n ? n : 1 }' /proc/cpuinfo", "it | int"),
    ),
    ("selinux", ("selinux", SELINUX, "it | from_json")),
    ("apparmor.status", ("apparmor", "[ -e /sys/kernel/security/apparmor ] && echo enabled || echo disabled", "it")),
    ("date_time", ("clock", CLOCK, "it | from_json")),
    ("mounts", ("mounts", MOUNTS, "it | from_json")),
    ("memory_mb", ("memory", MEMORY, "it | from_json")),
    ("memfree_mb", ("memory", MEMORY, "(it | from_json).real.free")),
    ("swapfree_mb", ("memory", MEMORY, "(it | from_json).swap.free")),
    ("product_name", ("product", DMI, "it.splitlines()[0] | trim")),
    ("system_vendor", ("product", DMI, "it.splitlines()[1] | trim")),
    ("kernel_version", ("kernel-version", "uname -v", "it")),
    ("userspace_bits", ("userspace-bits", "getconf LONG_BIT", "it")),
    ("machine_id", ("machine-id", "cat /var/lib/dbus/machine-id /etc/machine-id 2>/dev/null | head -n 1", "it")),
    ("interfaces", ("interfaces", "for path in /sys/class/net/*/; do basename \"$path\"; done", "it.split()")),
    (
        "dns.nameservers",
        ("nameservers", "sed -n 's/^nameserver//p' /etc/resolv.conf 2>/dev/null || true", "it.split()"),
    ),
];

/// The same for facts that depend on who asks.
pub const USER_PROBED: &[(&str, Probed)] = &[
    ("env.PATH", ("path", PATH, "it")),
    ("user_uid", ("account", ACCOUNT, "it.split(':')[0] | int")),
    ("user_gid", ("account", ACCOUNT, "it.split(':')[1] | int")),
    ("user_gecos", ("account", ACCOUNT, "it.split(':')[2]")),
    ("user_shell", ("account", ACCOUNT, "it.split(':')[4]")),
    ("real_user_id", ("account", ACCOUNT, "it.split(':')[0] | int")),
    ("effective_user_id", ("account", ACCOUNT, "it.split(':')[0] | int")),
    ("virtualization_type", ("virtualization", VIRTUALIZATION, "it.split()[0]")),
    ("virtualization_role", ("virtualization", VIRTUALIZATION, "it.split()[1]")),
    ("python", ("python", DISCOVERED_PYTHON, "(it | from_json).python")),
    ("python_version", ("python", DISCOVERED_PYTHON, "(it | from_json).version")),
];
