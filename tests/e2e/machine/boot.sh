#!/bin/sh
# Boots the image in $1, and ends the machine when standard input closes, however the tests end.
# It runs in namespaces of its own, so its files live in memory and its mounts and network never reach the host.
set -eu

if [ "${2:-}" != inside ]; then
  # Two machines in one control group would take each other's services for their own.
  for groups in /sys/fs/cgroup/systemd /sys/fs/cgroup; do
    [ ! -f "$groups/cgroup.procs" ] || break
  done
  group=$groups/lectern-test-$$
  [ ! -f "$groups/cgroup.procs" ] || mkdir "$group"
  trap '' INT TERM HUP
  trap '[ ! -d "$group" ] || find "$group" -depth -type d -delete' EXIT
  (
    [ ! -d "$group" ] || echo 0 >"$group/cgroup.procs"
    exec env --default-signal unshare --mount --pid --fork --kill-child --mount-proc sh "$0" "$1" inside
  )
  exit
fi

mount -t tmpfs tmpfs /run
mkdir /run/upper /run/work /run/machine
mount -t overlay -o "lowerdir=$1,upperdir=/run/upper,workdir=/run/work" overlay /run/machine
[ -f /sys/fs/cgroup/cgroup.controllers ] || export SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=0
# It exits with 133 when the machine reboots, and leaves the restart to its caller.
while systemd-nspawn --quiet --directory=/run/machine --machine=testbox --private-network --register=no --keep-unit \
  --console=passive --link-journal=no --resolv-conf=off --timezone=off --boot </dev/null
  [ $? = 133 ]; do :; done &
cat >/dev/null
