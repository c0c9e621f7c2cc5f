use super::converge;
use super::debian::{Debian, debian};

const GIT: &str = "git -c user.name=Test -c user.email=test@example.com";

fn commit(debian: &Debian, repository: &str, text: &str) -> String {
    debian.sh(&format!(
        "git init -q -b main {repository}; cd {repository}; echo {text} >f; git add f; {GIT} commit -qm {text}; git rev-parse HEAD"
    ))
}

#[test]
fn a_checkout_lives_on_debian() {
    let Some(debian) = debian() else { return };
    commit(&debian, "/srv/app", "one");
    debian.sh("chown -R guest /srv/app");
    let project = debian.declare("git", "repo: 'file:///srv/app', path: /opt/app, user: guest, depth: 1, force: true");
    let is_there = "grep one /opt/app/f && [ $(stat -c %U /opt/app/f) = guest ]";
    debian.life_of(&project, is_there, "echo edited >/opt/app/f", "! test -e /opt/app");
}

#[test]
fn a_checkout_is_pinned_by_the_plan_and_keeps_local_work() {
    let Some(debian) = debian() else { return };
    let first = commit(&debian, "/srv/lib", "one");
    debian.sh(&format!("cd /srv/lib; {GIT} tag -am release v1"));
    commit(&debian, "/srv/lib", "two");
    let project = debian.declare("git", "repo: /srv/lib, path: /opt/lib, rev: v1");
    converge(&project);
    assert_eq!(debian.sh("git -C /opt/lib rev-parse HEAD"), first);

    project.edit("lectern.yaml", "rev: v1", "rev: main");
    let before = debian.snapshot();
    project.ok("plan --out ../plan").says("tracked files that the new commit lacks are deleted");
    assert!(debian.snapshot() == before, "planning fetched");
    commit(&debian, "/srv/lib", "three");
    project.run("apply ../plan").exits(4);
    converge(&project);

    debian.sh("echo mine >/opt/lib/f");
    project.run("apply --yes").exits(1).says("local changes");
    debian.sh(&format!("cd /opt/lib; {GIT} commit -qam mine"));
    project.run("apply --yes").exits(1).says("local changes");
    project.run("destroy --yes").exits(1).says("not in the repository");
    assert_eq!(debian.sh("cat /opt/lib/f"), "mine");
}

#[test]
fn a_checkout_has_its_tag_and_submodules_and_uses_the_users_ssh_command() {
    let Some(debian) = debian() else { return };
    commit(&debian, "/srv/inner", "one");
    commit(&debian, "/srv/outer", "one");
    // It stands in for ssh, and runs the server's half here.
    debian.sh(&format!(
        r#"git config --global core.sshCommand 'sh -c "shift \$((\$# - 1)); eval \"\$1\"" ssh'; git config --global ssh.variant simple
        cd /srv/outer; git submodule -q add elsewhere.invalid:/srv/inner inner; {GIT} commit -qm nest; {GIT} tag -am release v1"#
    ));
    let project =
        debian.declare("git", "repo: 'elsewhere.invalid:/srv/outer', path: /opt/outer, depth: 1, submodules: true");
    converge(&project);
    converge(project.edit("lectern.yaml", "depth: 1", "rev: v1"));
    assert_eq!(debian.sh("cd /opt/outer; git describe; cat inner/f"), "v1\none");

    commit(&debian, "/srv/inner", "two");
    debian.sh(&format!("cd /srv/outer; git -C inner pull -q; {GIT} commit -qam bump; {GIT} tag -fam again v1"));
    converge(&project);
    assert_eq!(debian.sh("cd /opt/outer; git describe; cat inner/f; echo mine >inner/new"), "v1\ntwo");
    project.run("destroy --yes").exits(1).says("not in the repository");
    debian.sh("rm /opt/outer/inner/new /root/.gitconfig");
    project.ok("destroy --yes");
    assert!(!debian.holds("test -e /opt/outer"));
}

#[test]
fn a_commit_that_only_a_local_tag_holds_is_local_work_and_a_fetched_one_is_not() {
    let Some(debian) = debian() else { return };
    let tag_aside = |dir: &str, tag: &str| {
        let aside = format!("$({GIT} commit-tree -p HEAD -m {tag} 'HEAD^{{tree}}')");
        debian.sh(&format!("cd {dir}; git tag {tag} {aside}"))
    };
    for dir in ["/srv/part", "/srv/whole"] {
        commit(&debian, dir, "one");
        tag_aside(dir, "published");
    }
    debian.sh(&format!(
        "git config --global protocol.file.allow always; cd /srv/whole; git submodule -q add /srv/part part; {GIT} commit -qm nest"
    ));
    let project = debian.declare("git", "repo: /srv/whole, path: /opt/whole, submodules: true");
    converge(&project);
    for dir in ["/opt/whole", "/opt/whole/part"] {
        tag_aside(dir, "mine");
        project.run("destroy --yes").exits(1).says("not in the repository");
        debian.sh(&format!("cd {dir}; git tag -d mine; git rev-parse published"));
    }
    debian.sh("rm /root/.gitconfig");
    project.ok("destroy --yes");
    assert!(!debian.holds("test -e /opt/whole"));
}

/// Serves `one` and `two` on the machine's own loopback, and gives the checksum of the first.
fn serve(debian: &Debian) -> String {
    debian.sh(
        "mkdir -p /srv/www; cd /srv/www; echo 1 >one; echo 2 >two
         systemctl -q is-active www || systemd-run -q --unit=www --service-type=forking busybox httpd -p 127.0.0.1:8000 -h /srv/www
         sha256sum <one | cut -c-64",
    )
}

#[test]
fn a_download_lives_on_debian() {
    let Some(debian) = debian() else { return };
    let with = format!("url: 'http://127.0.0.1:8000/one', path: /opt/tool, mode: 755, sha256: '{}'", serve(&debian));
    let project = debian.declare("download", &with);
    debian.life_of(&project, "grep 1 /opt/tool && test -x /opt/tool", "echo x >/opt/tool", "! test -e /opt/tool");

    debian.sh("echo old >/opt/tool");
    project.edit("lectern.yaml", "/one", "/two").run("apply --yes").exits(1).says("has the SHA-256");
    project.edit("lectern.yaml", "/two", "/missing").run("apply --yes").exits(1).says("404");
    assert_eq!(debian.sh("cat /opt/tool; find /opt -name '.lectern-*'"), "old");
}

#[test]
fn a_download_without_a_checksum_follows_its_address_and_its_file() {
    let Some(debian) = debian() else { return };
    serve(&debian);
    let project = debian.declare("download", "url: 'http://127.0.0.1:8000/one', path: /opt/loose");
    converge(&project);
    converge(project.edit("lectern.yaml", "/one", "/two"));
    assert_eq!(debian.sh("cat /opt/loose; echo x >/opt/loose"), "2");
    project.run("drift").exits(2);
    converge(&project);
    assert_eq!(debian.sh("cat /opt/loose"), "2");
}
