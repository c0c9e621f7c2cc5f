#!/bin/sh
# Makes the keys and packages that the playbooks use, under /srv.
set -eu
mkdir -p /srv/www/pks /srv/work
cd /srv/www
for key in ppa server file data old rpm other; do
  gpg -q --batch --passphrase '' --quick-gen-key "$key <$key@test.invalid>" rsa2048 sign never 2>/dev/null
  gpg --export -a "$key@" >"$key.asc"
  print=$(gpg -k --with-colons "$key@" 2>/dev/null | grep -m1 ^fpr | cut -d: -f10)
  echo "${key}_key: '$print'" >>/srv/keys.yml
  cp "$key.asc" "pks/$print"
done
{ echo 'data_text: |' && sed 's/^/  /' data.asc; } >>/srv/keys.yml
mkdir -p '1.0/~team/+archive'
printf '{"name": "tools", "signing_key_fingerprint": "%s"}' "$(sed -n "s/^ppa_key: '\(.*\)'/\1/p" /srv/keys.yml)" >'1.0/~team/+archive/tools'
openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=stand-in -keyout /srv/tls.key -out /srv/tls.crt \
  -addext subjectAltName=DNS:api.launchpad.net,DNS:ppa.launchpadcontent.net 2>/dev/null

# suite FOLDER SUITE NAME=VERSION...
suite() (
  mkdir -p "$1/pool/$2" "$1/dists/$2/main/binary-$(dpkg --print-architecture)"
  cd "$1" && name=$2 && shift 2
  for package; do
    root=$(mktemp -d) && chmod 755 "$root" && mkdir "$root/DEBIAN" "$root/etc"
    printf 'Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: a <a@test.invalid>\nDescription: a\n' \
      "${package%=*}" "${package#*=}" >"$root/DEBIAN/control"
    echo setting >"$root/etc/t-${package%=*}" && echo "/etc/t-${package%=*}" >"$root/DEBIAN/conffiles"
    # shellcheck disable=SC2016 # It runs on installation.
    printf '#!/bin/sh\n/usr/sbin/policy-rc.d; echo "%s $?" >>/opt/installs\n' "$package" >"$root/DEBIAN/postinst"
    chmod 755 "$root/DEBIAN/postinst" && dpkg-deb -b "$root" "pool/$name" >/dev/null
  done
  apt-ftparchive packages "pool/$name" >"dists/$name/main/binary-$(dpkg --print-architecture)/Packages"
  [ "$name" = backports ] && automatic='NotAutomatic: yes\n' || automatic=
  { printf "Suite: %s\nCodename: %s\nComponents: main\n%b" "$name" "$name" "$automatic" && apt-ftparchive release "dists/$name"; } >/srv/work/Release
  gpg -q -u ppa@ --clearsign </srv/work/Release >"dists/$name/InRelease"
)
suite team/tools/ubuntu bookworm t-web=2.0
suite plain stable t-web=1.0 t-quiet=1.0 t-new=1.0 t-a=1.0 t-a=2.0 t-b=1.0 t-b=2.0 t-c=1.0 t-c=2.0 t-glob-1=1.0 t-glob-2=1.0 \
  t-purged=1.0 t-up=1.0 t-up=2.0 t-never=1.0 t-least=1.0 t-least=2.0 t-plain=1.0
suite plain backports t-new=3.0
suite extra stable t-extra=1.0

# repository FOLDER NAME=VERSION...
repository() {
  folder=$PWD/$1 && shift
  for package; do
    case $package in r-a=*) more='Recommends: r-weak' ;; *) more= ;; esac
    printf 'Name: %s\nVersion: %s\nRelease: 1\nSummary: a\nLicense: none\nBuildArch: noarch\n%s\n%%description\n%%files\n' \
      "${package%=*}" "${package#*=}" "$more" >/srv/work/spec
    rpmbuild --quiet -bb --define "_rpmdir $folder" /srv/work/spec >/dev/null
  done
  createrepo_c -q "$folder"
  gpg -q -u rpm@ -a --detach-sign "$folder/repodata/repomd.xml" && cp rpm.asc "$folder/repodata/repomd.xml.key"
}
repository rpms r-a=1.0 r-weak=1.0 r-b=1.0 r-b=2.0 r-c=1.0 r-c=2.0 r-up=1.0 r-up=2.0 r-kept=1.0 r-kept=2.0 r-gone=1.0 r-late=1.0
repository more r-more=1.0
repository third r-third=1.0
printf '[from-file]\nname=From a file\nbaseurl=http://127.0.0.1/third\nenabled=1\ngpgcheck=0\n' >third.repo

mkdir -p gems/gems
for gem in g-a=1.0 g-a=2.0 g-b=1.0 g-b=2.0 g-c=1.0 g-gone=1.0; do
  echo "Gem::Specification.new { |s| s.name = '${gem%=*}'; s.version = '${gem#*=}'; s.summary = 'a'; s.authors = ['a'] }" >/srv/work/a.gemspec
  (cd gems/gems && gem build -q /srv/work/a.gemspec >/dev/null 2>&1)
done
gem generate_index -q -d gems >/dev/null

mkdir -p /srv/library /srv/wheels /srv/work/tool-1.0.dist-info
echo '{"name": "test/library", "version": "1.0.0"}' >/srv/library/composer.json
cd /srv/work
printf 'Metadata-Version: 2.1\nName: tool\nVersion: 1.0\n' >tool-1.0.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >tool-1.0.dist-info/WHEEL
touch tool.py tool-1.0.dist-info/RECORD
python3 -m zipfile -c /srv/wheels/tool-1.0-py3-none-any.whl tool.py tool-1.0.dist-info
echo ./tool-1.0-py3-none-any.whl >/srv/wheels/requirements.txt
gpgconf --kill all
