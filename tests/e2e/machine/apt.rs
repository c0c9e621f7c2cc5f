//! apt's keys, `.deb` files and upgrades of everything.

use super::converge;
use super::debian::{debian, own_debian};
use super::packages::{add_source, publish};

#[test]
fn an_apt_key_lives_on_debian_and_is_kept_only_if_it_is_the_declared_one() {
    let Some(debian) = debian() else { return };
    publish(&debian, "theta", "1.0");
    publish(&debian, "iota", "1.0");
    debian.sh("cd /srv; gpg --export -a theta@ | sed '1s/^/\u{feff}/; s/$/ \\r/' >theta.key; gpg --export theta@ iota@ >both.key");
    let fingerprint = debian.sh("gpg -k --with-colons theta@ | grep -m1 ^fpr | cut -d: -f10");
    let with =
        format!("url: 'file:///srv/theta.key', keyring: /etc/apt/keyrings/theta.gpg, fingerprint: '{fingerprint}'");
    let project = debian.declare("apt_key", &with);
    let is_there = "gpgv --keyring /etc/apt/keyrings/theta.gpg /srv/theta/InRelease";
    debian.life_of(
        &project,
        is_there,
        "gpg --export iota@ >/etc/apt/keyrings/theta.gpg",
        "! ls /etc/apt/keyrings/theta*",
    );

    // The declared key with another behind it, and a checksum that does not fit.
    project.edit("lectern.yaml", "theta.key", "both.key").run("apply --yes").exits(1).says("does not list");
    project.edit("lectern.yaml", &format!("fingerprint: '{fingerprint}'"), &format!("sha256: '{}'", "a".repeat(64)));
    project.run("apply --yes").exits(1).says("has the SHA-256");
    for (damage, cause) in [("$d", "cut short"), ("5d", "damaged")] {
        let sha256 =
            debian.sh(&format!("gpg --export -a theta@ | sed '{damage}' | tee /srv/bad.key | sha256sum | cut -c-64"));
        let with = format!("url: 'file:///srv/bad.key', keyring: /etc/apt/keyrings/theta.asc, sha256: '{sha256}'");
        debian.declare("apt_key", &with).run("apply --yes").exits(1).says(cause);
    }
    assert!(!debian.holds("ls /etc/apt/keyrings/theta*"));

    let source = "  source:
    kind: machine.apt_repository
    machine: box
    with: { name: theta, uris: 'copy:/srv/theta', suites: ./, signed_by: '${{ it.path }}' }\n";
    project.write("lectern.yaml", project.read("lectern.yaml") + source);
    converge(project.edit("lectern.yaml", &"a".repeat(64), &debian.sh("sha256sum </srv/both.key | cut -c-64")));
    assert!(debian.holds("apt-cache show theta"));
    project.ok("destroy --yes");
    debian
        .declare("apt_key", "name: a, url: 'file:///srv/theta.key'")
        .run("validate")
        .exits(1)
        .says("needs `fingerprint`");
}

#[test]
fn a_deb_file_lives_on_debian() {
    let Some(debian) = debian() else { return };
    publish(&debian, "kappa", "1.0 2.0");
    let is_there = "dpkg -s kappa | grep 'install ok installed'";
    let project = debian.declare("deb", "path: /srv/kappa/kappa_2.0_all.deb");
    debian.life_of(&project, is_there, "dpkg -r kappa", &format!("! {is_there}"));

    // Fetched and installed under one approval, and then replaced by an older one.
    let project = debian.project(
        "  file: { kind: machine.download, machine: box, with: { url: 'file:///srv/kappa/kappa_2.0_all.deb', path: /opt/k.deb } }
  it: { kind: machine.deb, machine: box, with: { path: '${{ file.path }}' } }",
    );
    for version in ["2.0", "1.0"] {
        project.edit("lectern.yaml", "kappa_2.0", &format!("kappa_{version}"));
        project.ok(&format!("apply --approve {}", project.plan()["digest"].as_str().unwrap()));
        assert_eq!(
            debian.sh("dpkg-query -W -f '${Version} ${Status}' kappa"),
            format!("{version} install ok installed")
        );
    }
    project.assert_converged();
    project.ok("destroy --yes");
    assert!(!debian.holds(is_there));
}

#[test]
fn an_upgrade_does_what_its_plan_lists_and_no_more() {
    let Some(debian) = own_debian() else { return };
    ["lambda", "mu", "nu", "xi"].into_iter().for_each(|name| add_source(&debian, name, "1.0"));
    debian.sh("apt-get -qq update; apt-get -qq install lambda mu nu xi; apt-mark auto mu; apt-mark hold nu");
    ["lambda", "mu", "nu"].into_iter().for_each(|name| drop(publish(&debian, name, "2.0")));
    let versions = || {
        debian.sh("dpkg-query -W -f '${Package} ${Version} ${db:Status-Status}\n' lambda mu nu xi | sed -n 's/ installed//p' | xargs")
    };
    let project = debian.declare("upgrade", "packages: full");
    project.assert_converged();
    debian.sh("apt-get -qq update");
    let before = debian.snapshot();
    project.ok("plan --out saved.json").says("lambda").says("mu").says("2.0").never_says("nu ").never_says("xi ");
    assert!(debian.snapshot() == before, "planning changed the machine's files");

    // The index gains an upgrade after the plan, and then between the apply's own look and its write.
    publish(&debian, "xi", "2.0");
    debian.sh("cp -a /var/lib/apt/lists /tmp/lists; apt-get -qq update");
    project.run("apply saved.json").exits(4);
    assert_eq!(versions(), "lambda 1.0 mu 1.0 nu 1.0 xi 1.0");
    debian.sh(r#"rm -r /var/lib/apt/lists; mv /tmp/lists /var/lib/apt
        printf '#!/bin/sh\ncase $* in *--mark-auto*) /usr/bin/apt-get -qq update;; esac\nexec /usr/bin/apt-get "$@"\n' >/usr/local/bin/apt-get
        chmod +x /usr/local/bin/apt-get"#);
    project.run("apply --yes").exits(1).says("xi is still not as declared");
    assert_eq!(versions(), "lambda 2.0 mu 2.0 nu 1.0 xi 1.0");
    assert_eq!(debian.sh("rm /usr/local/bin/apt-get; apt-mark showauto lambda mu"), "mu");

    // After a refresh of the index, the list needs an approval of its own.
    publish(&debian, "lambda", "3.0");
    let index = "  index: { kind: machine.package_index, machine: box }\n  it: { depends_on: [index],";
    project.edit("lectern.yaml", "  it: {", index).edit("lectern.yaml", "packages: full", "autoremove: true");
    let digest = project.run("plan --json").json()["digest"].take();
    project.run(&format!("apply --approve {}", digest.as_str().unwrap())).exits(3);
    assert_eq!(versions(), "lambda 2.0 mu 2.0 nu 1.0 xi 1.0");
    converge(&project);
    assert_eq!(versions(), "lambda 3.0 nu 1.0 xi 2.0");

    // A version that another resource sets stays.
    publish(&debian, "xi", "3.0");
    publish(&debian, "lambda", "4.0");
    debian.sh("apt-mark unhold nu");
    let pins = "  pinned: { kind: machine.package, machine: box, with: { name: lambda, version: '3.0' } }
  file: { kind: machine.deb, machine: box, with: { path: /srv/nu/nu_1.0_all.deb } }\n";
    project.write("lectern.yaml", project.read("lectern.yaml") + pins);
    project.edit("lectern.yaml", "package_index,", "package_index, with: { cache_age: 0 },");
    project.apply().says("lambda is not upgraded").says("nu is not upgraded");
    project.ok("destroy --yes");
    assert_eq!(versions(), "lambda 3.0 nu 1.0 xi 3.0");
}
