#!/usr/bin/env bash
# Builds the image of the disposable Debian machine that the machine lexicon is tested on.
# The machine boots without a network, so the packages that tests install are put in the image too.
set -euo pipefail

tools=${LECTERN_TOOLS:-$HOME/.cache/lectern-test-tools}
image=$tools/machine-2
[ -d "$image" ] && exit 0
if [ "$(id -u)" != 0 ] || ! command -v mmdebstrap >/dev/null || ! command -v systemd-nspawn >/dev/null; then
  echo "no test machine: it needs root, mmdebstrap and systemd-nspawn" >&2
  exit 0
fi

echo "building the test machine's image in $image" >&2
mkdir -p "$tools"
partial=$(mktemp -d "$image.XXXXXX")
trap 'rm -rf --one-file-system "$partial"' EXIT
chmod 755 "$partial"

packages=systemd,systemd-sysv,dbus,openssh-server,sudo,cron,procps,git,curl,busybox,gpg,gpg-agent,apt-utils
packages+=,dnf,rpm,createrepo-c,python3,python3-apt,python3-venv,python3-pip,unzip,xz-utils,ufw,iproute2
# Only downloaded, so that no server slows the boot.
export available="nginx-light nginx redis-server postgresql postgresql-contrib libpq-dev python3-psycopg2 mariadb-server
  locales fail2ban unattended-upgrades acl"
# shellcheck disable=SC2016 # mmdebstrap gives its hooks the image's path as $1.
mmdebstrap --quiet --variant=apt --include="$packages" \
  --customize-hook='chroot "$1" sh -ec "
    apt-get install -qq --download-only --no-install-recommends -o Dir::Cache::archives=/srv \$available
    mkdir /srv/debian && mv /srv/*.deb /srv/debian && rm -rf /srv/partial /srv/lock
    cd /srv/debian && apt-ftparchive packages . >Packages"' \
  bookworm "$partial"

rm -f "$partial"/etc/apt/sources.list.d/*
echo 'deb [trusted=yes] file:/srv/debian ./' >"$partial/etc/apt/sources.list"
echo testbox >"$partial/etc/hostname"
printf '127.0.0.1 localhost testbox\n' >"$partial/etc/hosts"
mv "$partial" "$image"
