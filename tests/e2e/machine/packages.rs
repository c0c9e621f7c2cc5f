use super::converge;
use super::debian::{Debian, debian};

/// Makes a signed flat repository in /srv/NAME with these versions of the package NAME, and gives its key.
pub fn publish(debian: &Debian, name: &str, versions: &str) -> String {
    debian.sh(&format!(
        r"mkdir -p /srv/{name} /tmp/{name}/DEBIAN; cd /srv/{name}
        for version in {versions}; do
            printf 'Package: {name}\nVersion: %s\nArchitecture: all\nProvides: virtual-{name}\nMaintainer: Test <test@example.com>\nDescription: test\n' \
                $version >/tmp/{name}/DEBIAN/control
            mkdir -p /tmp/{name}/etc; touch /tmp/{name}/etc/{name}.conf; echo /etc/{name}.conf >/tmp/{name}/DEBIAN/conffiles
            dpkg-deb -b /tmp/{name} . >/dev/null
        done
        gpg -k {name}@example.com >/dev/null || gpg -q --batch --passphrase '' --quick-gen-key {name}@example.com ed25519
        apt-ftparchive packages . >Packages; rm -f InRelease
        apt-ftparchive release . | gpg -q --clearsign -u {name}@example.com >/tmp/InRelease; mv /tmp/InRelease .
        gpg --export -a {name}@example.com"
    ))
}

pub fn add_source(debian: &Debian, name: &str, versions: &str) {
    publish(debian, name, versions);
    debian.sh(&format!("echo 'deb [trusted=yes] copy:/srv/{name} ./' >/etc/apt/sources.list.d/{name}.list"));
}

#[test]
fn a_package_lives_on_debian() {
    let Some(debian) = debian() else { return };
    add_source(&debian, "alpha", "1.0");
    let is_there = "dpkg -s alpha | grep 'install ok installed'";
    // Removal leaves the package configured, which is not installed.
    debian.life_of(&debian.declare("package", "name: alpha"), is_there, "dpkg -r alpha", &format!("! {is_there}"));
}

#[test]
fn versions_holds_upgrades_and_virtual_names() {
    let Some(debian) = debian() else { return };
    add_source(&debian, "beta", "1:1.0 1:2.0");
    let status = || debian.sh("dpkg-query -W -f '${Version} ${Status}' beta");
    let project = debian.declare("package", "name: beta, version: '1:1.0', hold: true");
    converge(&project);
    assert_eq!(status(), "1:1.0 hold ok installed");
    debian.declare("package", "name: virtual-beta").assert_converged();

    project.edit("lectern.yaml", "version: '1:1.0', hold: true", "state: latest, hold: false");
    let before = debian.snapshot();
    assert_eq!(project.actions(), ["update it@box"]);
    assert!(debian.snapshot() == before, "planning changed the machine's files");
    converge(&project);
    assert_eq!(status(), "1:2.0 install ok installed");

    converge(project.edit("lectern.yaml", "name: beta,", "name: [beta, cron],").edit(
        "lectern.yaml",
        "state: latest,",
        "",
    ));
    project.ok("destroy --yes");
    assert!(!status().ends_with(" installed") && debian.holds("test -x /usr/sbin/cron"), "only its own are removed");
    debian.declare("package", "name: no-such-package").run("apply --yes").exits(1).says("no-such-package");
}

#[test]
fn an_apt_repository_lives_on_debian_and_serves_a_package_in_the_same_run() {
    let Some(debian) = debian() else { return };
    let key = publish(&debian, "gamma", "1.0");
    let with = "name: gamma, uris: 'copy:/srv/gamma', suites: ./, key_source: key.asc";
    let project = debian.declare("apt_repository", with);
    project.write("key.asc", &key);
    let is_there = "apt-cache show gamma && grep PGP /etc/apt/keyrings/gamma.asc";
    debian.life_of(&project, is_there, ": >/etc/apt/keyrings/gamma.asc", "! ls /etc/apt/*/gamma.*");

    let package = "  p: { kind: machine.package, machine: box, depends_on: [it], with: { name: gamma } }\n";
    project.write("lectern.yaml", project.read("lectern.yaml") + package);
    debian.sh("rm -f /var/lib/apt/lists/*gamma*");
    project.write("key.asc", publish(&debian, "other", "1.0")).run("apply --yes").exits(1).says("NO_PUBKEY");
    project.run("apply --yes").exits(1).says("NO_PUBKEY");
    converge(project.write("key.asc", &key));
    assert!(debian.holds("dpkg -s gamma"));
    project.ok("destroy --yes");
}

#[test]
fn dnf_installs_upgrades_and_removes() {
    let Some(debian) = debian() else { return };
    debian.sh(
        r"mkdir -p /srv/rpms /etc/yum.repos.d /etc/dnf/vars /etc/rpm; cd /srv/rpms
        echo '%_dbpath /var/lib/rpm' >/etc/rpm/macros; rpm --initdb
        for version in 1 2; do
            printf 'Name: delta\nVersion: %s\nRelease: 1\nSummary: s\nLicense: MIT\nBuildArch: noarch\n%%description\nd\n%%files\n' $version >/tmp/spec
            rpmbuild --quiet -bb --define '_rpmdir /srv/rpms' /tmp/spec
        done
        sed 's/^Name: delta/Name: epsilon-with-a-name-that-is-too-long-for-its-column\nRequires: delta/' /tmp/spec >/tmp/longer.spec
        rpmbuild --quiet -bb --define '_rpmdir /srv/rpms' /tmp/longer.spec
        createrepo_c -q .; echo 1 >/etc/dnf/vars/releasever
        printf '[local]\nname=local\nbaseurl=file:///srv/rpms\ngpgcheck=0\n' >/etc/yum.repos.d/local.repo",
    );
    let project = debian.declare("package", "name: delta, manager: dnf, version: '1'");
    converge(&project);
    assert_eq!(debian.sh("rpm -q delta"), "delta-1-1.noarch");
    debian.sh("dnf -q clean all");
    converge(project.edit("lectern.yaml", "version: '1'", "state: latest"));
    assert_eq!(debian.sh("rpm -q delta"), "delta-2-1.noarch");
    debian.sh("dnf -q -y install 'epsilon*'");
    project.ok("destroy --yes").says("epsilon-with-a-name-that-is-too-long-for-its-column will be deleted");
    assert!(!debian.holds("rpm -q delta"));
}

/// Answers as apk 2.14 and 3.0 do for one remote package. Debian 12 has no apk.
const APK_STAND_IN: &str = r#"#!/bin/sh
index=/var/cache/apk/APKINDEX.0.tar.gz
[ -e $index ] || echo 'WARNING: opening from cache http://repository: No such file or directory' >&2
case " $* " in
  *' --print-arch '*) echo x86_64 ;;
  *' update '*) echo 2.0-r0 >$index ;;
  *' version '*) [ ! -e $index ] || grep -q "V:$(cat $index)" /lib/apk/db/installed || echo "zeta-1.0-r0 < $(cat $index)" ;;
  *' --no-network '*) echo 'masked in: --no-network' >&2; exit 1 ;;
  *' --simulate '*) version=$(cat $index) && echo "(1/1) Upgrading zeta (1.0-r0 -> $version)" ;;
  *' add '*) sed -i "s/^V:.*/V:$(cat $index)/" /lib/apk/db/installed ;;
esac
"#;

#[test]
fn apk_upgrades_from_a_remote_repository_on_a_machine_without_an_index() {
    let Some(debian) = debian() else { return };
    debian.sh(&format!(
        "mkdir -p /var/cache/apk /lib/apk/db; printf 'P:zeta\\nV:1.0-r0\\nA:x86_64\\n\\n' >/lib/apk/db/installed
        cat >/usr/local/bin/apk <<'END'\n{APK_STAND_IN}END\nchmod +x /usr/local/bin/apk"
    ));
    converge(&debian.declare("package", "name: zeta, manager: apk, state: latest"));
    assert_eq!(debian.sh("grep ^V: /lib/apk/db/installed"), "V:2.0-r0");
    debian.sh("rm -r /usr/local/bin/apk /var/cache/apk /lib/apk");
}

#[test]
fn nginx_is_installed_configured_and_reloaded_under_one_approval() {
    let Some(debian) = debian() else { return };
    let project = debian.project(
        "  nginx: { kind: machine.package, machine: box, with: { name: nginx-light, recommends: false } }
  default:
    kind: machine.file
    machine: box
    depends_on: [nginx]
    with: { path: /etc/nginx/sites-enabled/default, state: absent }
  site:
    kind: machine.file
    machine: box
    depends_on: [nginx]
    with: { path: /etc/nginx/conf.d/site.conf, mode: 644, content: 'server { listen 80 default_server; return 200 first; }' }
  tuning:
    kind: machine.line
    machine: box
    depends_on: [nginx]
    with: { path: /etc/nginx/nginx.conf, match: ^worker_processes, line: 'worker_processes 1;' }
  service:
    kind: machine.service
    machine: box
    triggers: [default, site, tuning]
    with: { name: nginx, running: true, enabled: true, on_trigger: reload }",
    );
    let plan = project.plan();
    assert_eq!(plan["changes"].as_array().unwrap().len(), 5);
    project.ok(&format!("apply --approve {}", plan["digest"].as_str().unwrap()));
    let serves = |text: &str| crate::support::wait_until(text, || debian.sh("curl -s http://127.0.0.1/") == text);
    serves("first");
    project.assert_converged();

    let master = debian.sh("cat /run/nginx.pid");
    project.edit("lectern.yaml", "first", "second").apply();
    serves("second");
    assert_eq!(debian.sh("cat /run/nginx.pid"), master, "reloaded, not restarted");
}
