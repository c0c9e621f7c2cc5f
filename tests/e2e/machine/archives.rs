//! Archives, unpacked.

use std::process::Command;

use super::debian::{debian, output};
use super::{converge, local, mode, with_stand_in};
use crate::support::{Project, program};

/// Runs a script in the project's folder.
fn sh(project: &Project, script: &str) -> String {
    output(Command::new("sh").args(["-ec", script]).current_dir(project.root()))
}

/// Packs what `script` makes in an empty folder.
fn pack<'p>(project: &'p Project, name: &str, script: &str) -> &'p Project {
    sh(project, &format!("rm -rf ../made; mkdir ../made; (cd ../made; {script}); tar -czf {name} -C ../made ."));
    project
}

fn listing(project: &Project) -> String {
    sh(project, "cd app; find . -mindepth 1 | cut -c 3- | LC_ALL=C sort | tr '\\n' ' '").trim().into()
}

fn release(further: &str) -> Project {
    local(&format!("  it: {{ kind: machine.archive, with: {{ path: app, source: a.tgz }} }}\n{further}"))
}

#[test]
fn a_new_version_and_removal_take_away_only_what_was_unpacked() {
    let project = release("");
    project.write("app/theirs", "x").write("app/shared/found", "x");
    let odd = r#"touch -- -n "$(printf 'a\nb\351')" '*' .hidden"#;
    let first = "mkdir shared old data turns; echo 1 | tee run shared/found shared/mine old/f data/seed turns/f flips; chmod 750 run; ln -s /nowhere link";
    converge(pack(&project, "a.tgz", &format!("{first}; cd old; {odd}")));
    assert_eq!((&*project.read("app/shared/found"), mode(&project, "app/run")), ("1\n", 0o750));
    project.write("app/data/upload", "x").assert_converged();

    sh(&project, "echo x >app/run; rm app/link app/old/-n");
    project.run("drift").exits(2).says("old/-n").says("run");
    converge(&project);
    assert!(project.read("app/run") == "1\n" && project.exists("app/link") && project.exists("app/old/-n"));

    converge(pack(&project, "a.tgz", "mkdir flips link; echo 2 | tee run turns flips/f link/f"));
    let theirs = "data data/upload shared shared/found theirs";
    assert_eq!(listing(&project), "data data/upload flips flips/f link link/f run shared shared/found theirs turns");
    converge(project.edit("lectern.yaml", "  it:", "  renamed:"));
    project.ok("destroy --yes");
    assert_eq!(listing(&project), theirs);
}

#[test]
fn an_archive_moves_to_another_folder_and_shares_it() {
    let project = release(
        "  other: { kind: machine.archive, with: { path: app, source: b.tgz, strip: 1, exclude: ['*.md', junk] } }",
    );
    pack(&project, "b.tgz", "mkdir -p b-1/bin junk; touch b-1/bin/b b-1/README.md junk/x");
    converge(pack(&project, "a.tgz", "mkdir bin; touch bin/a"));
    assert_eq!(listing(&project), "bin bin/a bin/b");
    converge(project.edit("lectern.yaml", "path: app, source: a", "path: new/app, source: a"));
    assert!(listing(&project) == "bin bin/b" && project.exists("new/app/bin/a"));
    project.ok("destroy --yes");
    assert!(!project.exists("new") && !project.exists("app/bin/b"));
}

const SECOND: &str = "  other: { kind: machine.archive, depends_on: [it], with: { path: app, source: b.tgz } }\n";

#[test]
fn archives_that_differ_in_a_file_are_refused() {
    let project = release("");
    converge(pack(&project, "a.tgz", "echo a >both"));
    pack(&project, "b.tgz", "echo b | tee both b").write("lectern.yaml", project.read("lectern.yaml") + SECOND);
    project.run("apply --yes").exits(1).says("another archive has a different app/both").says("`exclude`");
    assert_eq!((listing(&project), project.read("app/both")), ("both".into(), "a\n".into()));

    // Two that come together, in order and side by side.
    project.ok("destroy --yes");
    project.run("apply --yes").exits(1).says("it and other both set the content of").says("`exclude`");
    assert_eq!((listing(&project), project.read("app/both")), ("both".into(), "a\n".into()));
    project.ok("destroy --yes");
    project.edit("lectern.yaml", "depends_on: [it],", "").run("apply --yes").exits(1).says("app/both (unpacked)");
    assert_eq!(listing(&project), if project.read("app/both") == "a\n" { "both" } else { "b both" });
    project.ok("destroy --yes");
    converge(project.edit("lectern.yaml", "b.tgz", "b.tgz, exclude: [both]"));
    assert_eq!(project.read("app/both"), "a\n");
}

#[test]
fn a_plan_says_what_a_new_version_deletes() {
    for origin in ["source: a.tgz", "from: a.tgz"] {
        let project = local(&format!("  it: {{ kind: machine.archive, with: {{ path: app, {origin}, strip: 1 }} }}"));
        converge(pack(project.write("app/found", ""), "a.tgz", "mkdir -p v1/d; cd v1; touch found stays old d/a.md"));
        pack(&project, "a.tgz", "mkdir -p v2/d; cd v2; touch stays new d/a.md");
        project.ok("plan").says("what the new archive lacks in app").says(r#"paths = ["old"]"#).never_says("any_of");
        project.edit("lectern.yaml", "strip", "exclude: ['*.md'], strip");
        project.ok("plan").says(r#"paths = ["d/a.md", "old"]"#);
        converge(&project);
        assert_eq!(listing(&project), "d found new stays");
        pack(&project, "a.tgz", "mkdir v3; cd v3; touch stays new more").ok("plan").never_says("lacks");

        project.edit("lectern.yaml", origin, "url: 'file:///not/fetched.tgz'");
        project.ok("plan").says(r#"any_of = ["new", "stays"]"#).says("is deleted unless the new archive has it");
    }
}

#[test]
fn a_file_that_two_archives_have_stays_while_one_does() {
    let project = release(SECOND);
    converge(pack(pack(&project, "a.tgz", "echo x | tee both a"), "b.tgz", "echo x | tee both b"));
    converge(project.write("app/both", "tampered"));
    let declared = project.read("lectern.yaml");
    project.write("lectern.yaml", format!("stack: test\nresources:\n{}", SECOND.replace("depends_on: [it],", "")));
    project.run("apply --yes").exits(1).says("which other keeps");
    pack(project.write("lectern.yaml", declared), "a.tgz", "touch a").apply();
    assert_eq!((listing(&project), project.read("app/both")), ("a b both".into(), "x\n".into()));
}

#[test]
fn a_member_is_not_purged_and_cannot_be_declared_absent() {
    let project =
        release("  t: { kind: machine.tree, depends_on: [it], with: { path: app, source: t, purge: true } }\n");
    let declared = project.read("lectern.yaml");
    converge(pack(project.write("t/t", ""), "a.tgz", "touch a").edit("lectern.yaml", "true", "false"));
    converge(project.write("app/stray", "").write("lectern.yaml", &declared));
    assert_eq!(listing(&project), "a t");

    let project = release("  no: { kind: machine.file, depends_on: [it], with: { path: app/a, state: absent } }\n");
    pack(&project, "a.tgz", "touch a b").apply();
    project.run("apply --yes").exits(1).says("disagree on whether `app/a` exists");
    converge(project.edit("lectern.yaml", "a.tgz", "a.tgz, exclude: [a]"));
    assert_eq!(listing(&project), "b");
}

#[test]
fn a_plan_names_the_edited_members_that_it_would_lose() {
    let project = local(
        "  stop: { kind: machine.task, with: { command: 'rm -f app/pid # 1' } }
  it: { kind: machine.archive, depends_on: [stop], with: { path: app, source: a.tgz } }",
    );
    converge(pack(&project, "a.tgz", "touch notes pid"));
    pack(&project, "a.tgz", "touch new").write("app/notes", "mine");
    for command in ["plan", "plan --destroy"] {
        project.ok(command).says(r#"altered = ["notes"]"#);
    }
    // What an upstream alters needs no second approval.
    project.edit("lectern.yaml", "# 1", "# 2").ok("plan --out ../plan");
    project.ok("apply ../plan");
    assert_eq!(listing(&project), "new");
}

#[test]
fn a_new_id_with_a_new_version_keeps_its_files() {
    let project = release("");
    converge(pack(&project, "a.tgz", "touch same old"));
    pack(&project, "b.tgz", "touch same new").edit("lectern.yaml", "  it:", "  next:").edit(
        "lectern.yaml",
        "a.tgz",
        "b.tgz",
    );
    converge(&project);
    assert_eq!(listing(&project), "new same");
}

#[test]
fn another_resource_may_edit_a_member() {
    let project = release(
        "  port: { kind: machine.line, depends_on: [it], with: { path: app/conf, match: ^port, line: port 2 } }",
    );
    converge(pack(&project, "a.tgz", "echo port 1 >conf"));
    converge(pack(&project, "a.tgz", "printf 'port 1\\nnew\\n' >conf"));
    assert_eq!(project.read("app/conf"), "port 2\nnew\n");
    project.ok("destroy --yes");
    assert!(!project.exists("app"));
}

#[test]
fn a_bad_archive_leaves_the_folder_and_all_around_it_as_they_were() {
    let project = release("");
    converge(pack(&project, "a.tgz", "mkdir d; echo 1 >d/f"));
    sh(
        &project,
        "touch app/d/upload; mkdir outside; ln -s ../outside app/door; echo x >x; ln -s $PWD/outside link; mkfifo pipe; mkdir none",
    );
    for (script, words) in [
        ("tar -cPf a.tgz --transform 's,x,../outside/x,' x", "would lie outside"),
        ("tar -cPf a.tgz --transform \"s,x,$PWD/outside/x,\" x", "would lie outside"),
        ("tar -cf a.tgz link; tar -rf a.tgz --transform s,x,link/x, x", "cannot unpack"),
        ("tar -cf a.tgz --transform s,x,door/x, x", "app/door is a symlink, not a directory"),
        ("tar -cf a.tgz --transform s,x,d, x", "d/upload is in its way"),
        ("tar -cf whole x link; head -c 1024 whole >a.tgz", "breaks off"),
        ("tar -cf a.tgz x pipe", "device, pipe or socket"),
        ("tar -cf a.tgz -C none .", "holds nothing"),
        ("echo '<html>' >a.tgz", "archive"),
        ("tar -czf whole x; head -c 50 whole >a.tgz", "not a tar or zip archive"),
    ] {
        sh(&project, script);
        project.run("apply --yes").exits(1).says(words);
        assert_eq!(
            (listing(&project), sh(&project, "ls -A outside")),
            ("d d/f d/upload door".into(), "".into()),
            "{script}"
        );
    }
    // Nor does a removal follow a link that has taken a folder's place.
    sh(&project, "mv app/d/f outside; rm -r app/d; ln -s ../outside app/d");
    project.ok("destroy --yes");
    assert!(project.exists("outside/f"));
}

#[test]
fn what_an_unfinished_move_placed_is_still_lecterns() {
    let project = with_stand_in(
        release(""),
        "mv",
        r#"case $* in *ready/*) [ ! -e "$project/../fail" ] || { "$real" "$@"; exit 1; } ;; esac"#,
    );
    converge(pack(&project, "a.tgz", "touch one"));
    pack(&project, "a.tgz", "touch two").write("../fail", "").run("apply --yes").exits(1);
    assert_eq!(listing(&project), "two");
    std::fs::remove_file(project.path("../fail")).unwrap();
    converge(pack(&project, "a.tgz", "touch three"));
    assert_eq!(listing(&project), "three");
}

#[test]
fn an_archive_that_was_unpacked_before_is_left_alone() {
    let project = local("  it: { kind: machine.archive, with: { path: app, from: a.tgz, creates: app/run } }");
    project.write("app/run", "theirs").assert_converged();
    converge(&project);
    project.ok("destroy --yes");
    assert_eq!(project.read("app/run"), "theirs");
}

#[test]
fn a_secret_address_stays_hidden_and_busybox_can_unpack() {
    let Some((curl, busybox)) = program("curl").zip(program("busybox")) else { return };
    let project = Project::new(
        "stack: s\nsecrets: { url: { env: URL } }\nresources:
  it: { kind: machine.archive, with: { path: app, url: '${{ secrets.url }}', strip: 1, exclude: ['*.md'] } }
  option: { kind: machine.ini, depends_on: [it], with: { path: app/d/conf, section: s, option: a, value: 2 } }",
    );
    let (root, bin) = (project.root(), project.path("../bin"));
    sh(&project, &format!("mkdir ../bin; {} --install -s ../bin; ln -s {} ../bin", busybox.display(), curl.display()));
    let mut project = project.env("PATH", bin);
    for version in ["one", "two"] {
        let name = format!("hunter2-{version}.tgz");
        pack(&project, &name, &format!("mkdir -p v/d; touch v/{version} v/a.md; printf '[s]\\na=1\\n' >v/d/conf"));
        project = project.env("URL", format!("file://{}/{name}", root.display()));
        project.ok("apply --yes -v --effects").never_says("hunter2");
        project.assert_converged();
        assert_eq!(
            (listing(&project), project.read("app/d/conf")),
            (format!("d d/conf {version}"), "[s]\na = 2\n".into())
        );
    }
    project.ok("state show it").never_says("hunter2");
    project.ok("destroy --yes");
    assert!(!project.exists("app"));
}

#[test]
fn an_archive_lives_on_debian() {
    let Some(debian) = debian() else { return };
    let sum = debian.sh(
        "mkdir -p /srv/packed/v1/bin; cd /srv/packed; echo 1 >v1/bin/run; chmod 755 v1/bin/run; tar -cJf 1.tar.xz v1
         mv v1 v2; mv v2/bin/run v2/bin/start; python3 -m zipfile -c 2.zip v2
         python3 -c \"import zipfile; zipfile.ZipFile('bad.zip', 'w').writestr('../escaped', '')\"
         systemd-run -q --unit=packed --service-type=forking busybox httpd -p 127.0.0.1:8019 -h /srv/packed
         sha256sum <1.tar.xz | cut -c -64",
    );
    let origin = format!("url: 'http://127.0.0.1:8019/1.tar.xz', sha256: '{sum}'");
    let project = debian.declare("archive", &format!("path: /opt/unpacked, {origin}, strip: 1, owner: guest"));
    let is_there = "[ \"$(stat -c '%U %a' /opt/unpacked/bin /opt/unpacked/bin/run | uniq)\" = 'guest 755' ]";
    debian.life_of(&project, is_there, "chown root /opt/unpacked/bin", "! test -e /opt/unpacked");

    project.apply();
    let files = || debian.sh("find /opt/unpacked /opt/escaped -type f 2>/dev/null || :");
    let wrong = format!("url: 'http://127.0.0.1:8019/2.zip', sha256: '{}'", "a".repeat(64));
    project.edit("lectern.yaml", &origin, &wrong).run("apply --yes").exits(1).says("has the SHA-256");
    project
        .edit("lectern.yaml", &wrong, "from: /srv/packed/bad.zip")
        .run("apply --yes")
        .exits(1)
        .says("would lie outside");
    assert_eq!(files(), "/opt/unpacked/bin/run");
    project.edit("lectern.yaml", "bad.zip", "2.zip").apply();
    assert_eq!(files(), "/opt/unpacked/bin/start");
    debian.sh("rm /srv/packed/2.zip; systemctl stop packed");
    project.assert_converged();
}
