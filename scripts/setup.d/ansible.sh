#!/usr/bin/env bash
# The Ansible that Jinja templates are compared with. Its releases differ in how they render, so one is pinned.
set -euo pipefail
source "$(dirname "$0")/../env.sh"
peers=$LECTERN_TOOLS/peers
# Ansible reads the facts about network interfaces from `ip`.
[ -x /usr/sbin/ip ] || command -v ip >/dev/null || apt_install iproute2
! compgen -G "$peers/lib/python*/site-packages/ansible_core-2.19.*" >/dev/null || exit 0
echo "installing ansible-core" >&2
python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv
python3 -m venv "$peers"
"$peers/bin/pip" install -q --no-compile --disable-pip-version-check 'ansible-core==2.19.*'
