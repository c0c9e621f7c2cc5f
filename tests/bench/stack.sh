#!/usr/bin/env bash
# Times a web stack (packages, accounts, templates and services) beside Ansible with Mitogen.
# Each tool gets a fresh disposable machine, reached over SSH, so this needs root and the image of scripts/setup.
set -euo pipefail

sites=10 runs=3
if [ -n "${QUICK:-}" ]; then sites=2 runs=1; fi
boot=$PWD/tests/e2e/machine/boot.sh image=$LECTERN_TOOLS/machine-2
[ "$(id -u)" = 0 ] && [ -d "$image" ] || { echo 'SKIPPED: this needs root, and the image that scripts/setup builds'; exit; }
source tests/bench/common.sh

inside() { nsenter --all --target "$init" sh -ec "$1"; }

systemd_below() {
  local child
  if [ "$(cat "/proc/$1/comm")" = systemd ]; then echo "$1"; return; fi
  for child in $(pgrep -P "$1"); do systemd_below "$child"; done
}

# The machine ends when the descriptor in $alive closes.
boot_machine() {
  exec {alive}> >(exec sh "$boot" "$image" >/dev/null 2>&1)
  local booting=$!
  for _ in {1..600}; do
    init=$(systemd_below "$booting" 2>/dev/null) || true
    if [ -n "$init" ] && [ -S "/proc/$init/root/run/dbus/system_bus_socket" ]; then break; fi
    sleep 0.1
  done
  inside 'systemctl is-system-running --wait >/dev/null || true; mkdir -p /root/.ssh; cat >/root/.ssh/authorized_keys' <"$work/key.pub"
  # Ansible's apt module needs these, and the machine has no network.
  tar -C "$work/debs" -c . | inside 'cd /tmp; tar -x; dpkg -i ./*.deb >/dev/null; rm ./*.deb; chmod 1777 .; apt-get update -qq'
  echo "box $(inside 'cat /etc/ssh/ssh_host_ed25519_key.pub')" >known_hosts
  printf '%s\n' 'Host box' 'User root' "IdentityFile $work/key" "UserKnownHostsFile $PWD/known_hosts" \
    "ProxyCommand nsenter --all --target $init busybox nc 127.0.0.1 22" >ssh_config
}

# Prints a site's configuration, given the spellings of its number and of the greeting.
site() { printf 'server {\n  listen 80%s;\n  root /srv/www/%s;\n  add_header Greeting %s;\n}\n' "$1" "$1" "$2"; }
unit() { printf '[Service]\nUser=app\nExecStart=/bin/sleep %s\n[Install]\nWantedBy=multi-user.target\n' "$1"; }
numbers=$(seq -s, 10 $((9 + sites)))

# shellcheck disable=SC2016
lectern_stack() {
  site '${{ each.value }}' '${{ vars.greeting }}' >site.conf
  unit '${{ vars.pause }}' >app.service
  cat <<YAML
stack: web
machines: { box: { ssh: box, ssh_config: ssh_config } }
vars: { greeting: $1, pause: 9999 }
resources:
  packages: { kind: machine.package, machine: box, with: { name: nginx-light } }
  group: { kind: machine.group, machine: box, with: { name: web } }
  users: { kind: machine.user, machine: box, for_each: [app, alice, bob], depends_on: [group], with: { name: '\${{ each.value }}', groups: [web] } }
  roots: { kind: machine.directory, machine: box, for_each: [$numbers], depends_on: [users], with: { path: '/srv/www/\${{ each.value }}', owner: app, mode: '0755' } }
  pages: { kind: machine.file, machine: box, for_each: [$numbers], depends_on: [roots], with: { path: '/srv/www/\${{ each.value }}/index.html', content: 'site \${{ each.value }}', mode: '0644' } }
  sites: { kind: machine.file, machine: box, for_each: [$numbers], depends_on: [packages], with: { path: '/etc/nginx/conf.d/\${{ each.value }}.conf', template: site.conf, mode: '0644' } }
  unit: { kind: machine.file, machine: box, with: { path: /etc/systemd/system/app.service, template: app.service, mode: '0644' } }
  app: { kind: machine.service, machine: box, depends_on: [users], triggers: [unit], with: { name: app, running: true, enabled: true } }
  nginx: { kind: machine.service, machine: box, triggers: [sites], with: { name: nginx, running: true, enabled: true, on_trigger: reload } }
YAML
}

ansible_stack() {
  site '{{ item }}' '{{ greeting }}' >site.conf
  unit '{{ pause }}' >app.service
  cat <<YAML
- hosts: all
  gather_facts: false
  vars: { greeting: $1, pause: 9999, sites: [$numbers] }
  tasks:
    - apt: { name: nginx-light }
    - group: { name: web }
    - { user: { name: '{{ item }}', groups: [web], append: true }, loop: [app, alice, bob] }
    - { file: { path: '/srv/www/{{ item }}', state: directory, owner: app, mode: '0755' }, loop: '{{ sites }}' }
    - { copy: { dest: '/srv/www/{{ item }}/index.html', content: 'site {{ item }}', mode: '0644' }, loop: '{{ sites }}' }
    - { template: { dest: '/etc/nginx/conf.d/{{ item }}.conf', src: site.conf, mode: '0644' }, loop: '{{ sites }}', notify: reload }
    - template: { dest: /etc/systemd/system/app.service, src: app.service, mode: '0644' }
    - systemd: { name: app, state: started, enabled: true }
    - systemd: { name: nginx, state: started, enabled: true }
  handlers:
    - { name: reload, systemd: { name: nginx, state: reloaded } }
YAML
}

serves() {
  inside "systemctl is-active --quiet app; for _ in \$(seq 50); do curl -si 127.0.0.1:8010 | grep -q 'Greeting: $1' && exit; sleep 0.1; done; false" ||
    { echo "the stack does not serve the greeting $1" >&2; exit 1; }
}

# compare LABEL WRITER FILE COMMAND...
compare() {
  local label=$1 writer=$2 file=$3 first again
  shift 3
  boot_machine
  "$writer" hello >"$file"
  measure "$@"
  first=$seconds
  serves hello
  again=$(median "$*")
  "$writer" welcome >"$file"
  measure "$@"
  serves welcome
  row "$label" "$first" "$again" "$seconds" ''
  exec {alive}>&-
}

ssh-keygen -q -t ed25519 -N '' -f key
mkdir debs
(cd debs && apt-get download -qq python3-apt python-apt-common distro-info-data 2>/dev/null)
row '' 'first (s)' 'no-op (s)' 'edit (s)' ''
enter lectern
# Compiles the lexicon, which happens once for an installed binary.
lectern_stack hello >lectern.yaml
measure "$LECTERN" validate
compare "Lectern, a web stack of $sites sites" lectern_stack lectern.yaml "$LECTERN" apply --yes
enter ansible
find_mitogen
compare 'Ansible with Mitogen' ansible_stack play.yaml env "${mitogen[@]}" "ANSIBLE_SSH_ARGS=-F$PWD/ssh_config" \
  ansible-playbook -i box, -e ansible_python_interpreter=/usr/bin/python3 play.yaml
