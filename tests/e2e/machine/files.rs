use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use super::debian::debian;
use super::{chmod, converge, local, mode, names_in};
use crate::support::Project;

#[test]
fn the_hello_example_writes_only_its_own_output() {
    let project = Project::copy_of("examples/hello");
    _ = fs::remove_dir_all(project.path("out"));
    let mut expected = names_in(&project, ".");
    converge(&project);
    assert!(project.read("out/hello.txt").starts_with("Hello, world!"));
    expected.extend([".lectern".into(), "out".into()]);
    expected.sort();
    assert_eq!(names_in(&project, "."), expected);
    project.ok("apply --yes --var name=you");
    assert!(project.read("out/hello.txt").starts_with("Hello, you!"));
    project.ok("destroy --yes");
    assert!(!project.exists("out"));
}

#[test]
fn a_file_lives_on_debian() {
    let Some(debian) = debian() else { return };
    let project = debian.declare("file", r#"path: /opt/f/a.conf, content: "a\n", owner: guest, group: 4, mode: 2750"#);
    let is_there = r#"[ "$(stat -c '%U %G %a' /opt/f/a.conf; cat /opt/f/a.conf)" = "$(printf 'guest adm 2750\na')" ]"#;
    debian.life_of(&project, is_there, "echo b >/opt/f/a.conf; chown root /opt/f/a.conf", "! test -e /opt/f/a.conf");
}

#[test]
fn a_directory_lives_on_debian() {
    let Some(debian) = debian() else { return };
    let project = debian.declare("directory", "path: /opt/d/e, owner: guest, mode: '0750'");
    let is_there = "[ \"$(stat -c '%U %a' /opt/d/e)\" = 'guest 750' ]";
    debian.life_of(&project, is_there, "chmod 2777 /opt/d/e", "! test -e /opt/d/e");
}

#[test]
fn a_symlink_lives_on_debian() {
    let Some(debian) = debian() else { return };
    let project = debian.declare("symlink", "path: /opt/link, target: ../nowhere");
    let is_there = "[ $(readlink /opt/link) = ../nowhere ] && ! test -L /srv/nowhere";
    debian.life_of(&project, is_there, "ln -sfn /srv /opt/link", "! test -L /opt/link");
}

#[test]
fn recursive_ownership_does_not_follow_links() {
    let Some(debian) = debian() else { return };
    debian.sh("mkdir -p /opt/own/sub; touch /opt/own/sub/f /opt/outside; ln -s /opt/outside /opt/own/link");
    let project = debian.declare("directory", "path: /opt/own, owner: guest, recursive: true");
    converge(&project);
    assert_eq!(debian.sh("stat -c %U /opt/own/sub/f /opt/outside"), "guest\nroot");
    debian.sh("chown root /opt/own/sub/f");
    project.run("drift").exits(2);
}

#[test]
fn undeclared_attributes_survive_and_a_bind_mounted_file_is_written_in_place() {
    let Some(debian) = debian() else { return };
    debian
        .sh("cd /opt; echo old | tee kept real >bound; chown guest:adm kept; chmod 4710 kept; mount --bind real bound");
    converge(&debian.project(
        "  kept: { kind: machine.file, machine: box, with: { path: /opt/kept, content: new } }
  bound: { kind: machine.file, machine: box, with: { path: /opt/bound, content: new } }",
    ));
    assert_eq!(debian.sh("stat -c '%U %G %a' /opt/kept; cat /opt/real; umount /opt/bound"), "guest adm 4710\nnew");
}

#[test]
fn content_comes_from_a_source_or_a_template_and_the_plan_shows_a_diff() {
    let project = local(
        "  binary: { kind: machine.file, with: { path: out/binary, source: binary } }
  text: { kind: machine.file, with: { path: out/text, template: text.in } }",
    );
    let bytes: Vec<u8> = (0..=255).cycle().take(600_000).collect();
    project.write("binary", &bytes).write("text.in", "same\n${{ stack }} line\n").write("out/text", "same\nold line\n");
    let inode = project.path("out/text").metadata().unwrap().ino();
    let plan = project.ok("plan").stdout;
    let has_line = |sign, text| plan.lines().any(|line| line.trim_start().starts_with(sign) && line.ends_with(text));
    assert!(has_line('-', "old line") && has_line('+', "test line"), "{plan}");
    converge(&project);
    assert_eq!(fs::read(project.path("out/binary")).unwrap(), bytes);
    assert_eq!(project.read("out/text"), "same\ntest line\n");
    assert_ne!(project.path("out/text").metadata().unwrap().ino(), inode, "replaced by a rename");
    assert_eq!(names_in(&project, "out"), ["binary", "text"]);
}

#[test]
fn a_mode_is_never_decimal() {
    let spellings =
        [("644", 0o644), ("0644", 0o644), ("'0644'", 0o644), ("0o644", 0o644), ("2775", 0o2775), ("420", 0o420)];
    let declare =
        |(i, (typed, _))| format!("  f{i}: {{ kind: machine.file, with: {{ path: f{i}, mode: {typed} }} }}\n");
    let project = local(&spellings.into_iter().enumerate().map(declare).collect::<String>());
    converge(&project);
    for (i, (typed, bits)) in spellings.into_iter().enumerate() {
        assert_eq!(mode(&project, &format!("f{i}")), bits, "{typed}");
    }
    for typed in ["493", "0x1a4", "u+x", "17777"] {
        let project = local(&declare((0, (typed, 0))));
        project.run("apply --yes").exits(1).says("is not a mode");
        assert!(!project.exists("f0"));
    }
}

#[test]
fn rejected_content_keeps_the_original_and_triggers_nothing() {
    let project = local(
        "  conf: { kind: machine.file, with: { path: 'etc/a b', content: good one, validate: 'grep -q good %s', backup: true } }
  reload: { kind: machine.task, triggers: [conf], with: { command: echo >>reloads } }",
    );
    project.apply();
    project.edit("lectern.yaml", "good one", "bad one").run("apply --yes").exits(1).says("`validate` rejected");
    assert_eq!((project.read("etc/a b"), names_in(&project, "etc").len()), ("good one".into(), 1));
    project.edit("lectern.yaml", "bad one", "good one").assert_converged();
    project.edit("lectern.yaml", "good one", "good two").apply();
    assert_eq!(project.read("reloads"), "\n\n");
    assert_eq!(project.read(&format!("etc/{}", names_in(&project, "etc")[1])), "good one");
}

#[test]
fn secret_content_is_private_and_stays_hidden_after_the_secret_is_gone() {
    let yaml = "stack: test\nsecrets: { token: { env: TOKEN } }\nresources:
  f: { kind: machine.file, with: { path: f, content: '${{ secrets.token }}' } }";
    let project = Project::new(yaml).env("TOKEN", "hunter2-hunter2");
    let checksum = lectern_host::model::sha256(b"hunter2-hunter2");
    project.ok("plan --json").never_says("hunter2").never_says(&checksum);
    project.apply().never_says("hunter2");
    assert_eq!((project.read("f"), mode(&project, "f")), ("hunter2-hunter2".into(), 0o600));
    project.ok("state export").never_says("hunter2").never_says(&checksum);
    project.write(
        "lectern.yaml",
        "stack: test\nresources:\n  f: { kind: machine.file, with: { path: f, content: open } }",
    );
    project.ok("plan --json").never_says("hunter2").never_says(&checksum);
}

#[test]
fn only_what_lectern_made_is_removed_when_a_path_or_a_declaration_goes() {
    let project = local(
        "  made: { kind: machine.file, with: { path: made-1, content: x } }
  found: { kind: machine.file, with: { path: found-1, content: x } }",
    );
    project.write("found-1", "theirs").apply();
    converge(project.edit("lectern.yaml", "made-1", "made-2").edit("lectern.yaml", "found-1", "found-2"));
    assert!(!project.exists("made-1") && project.exists("made-2") && project.exists("found-1"));
}

#[test]
fn ignored_fields_are_left_alone_once_the_file_exists() {
    let project = local(
        "  f: { kind: machine.file, lifecycle: { ignore: [content] }, with: { path: f, content: seed, mode: 640 } }",
    );
    project.apply();
    assert_eq!(project.read("f"), "seed");
    chmod(project.write("f", "edited"), "f", 0o666);
    converge(&project);
    assert_eq!((project.read("f"), mode(&project, "f")), ("edited".into(), 0o640));
}

#[test]
fn deleting_a_directory_with_files_needs_force_and_consent() {
    let project = local("  d: { kind: machine.directory, with: { path: d, state: absent } }");
    project.write("d/data", "precious").run("apply --yes").exits(1).says("not empty");
    project.edit("lectern.yaml", "path: d", "path: d, force: true").run("apply --yes").exits(3);
    assert!(project.exists("d/data"));
    project.ok("apply --yes --allow-data-loss d");
    assert!(!project.exists("d"));
}

#[test]
fn a_directory_goes_with_the_files_that_were_declared_in_it() {
    let project = local(
        "  d: { kind: machine.directory, with: { path: d } }
  f: { kind: machine.file, with: { path: d/e/f, content: x } }",
    );
    project.apply();
    project.ok("destroy --yes");
    assert!(!project.exists("d"));
}

#[test]
fn what_is_in_the_way_is_not_replaced_unasked() {
    let project = local(
        "  a: { kind: machine.symlink, with: { path: dir, target: x, force: true } }
  b: { kind: machine.symlink, with: { path: file, target: x } }
  c: { kind: machine.file, with: { path: dir/sub, content: x } }
  d: { kind: machine.file, with: { path: link, content: x } }",
    );
    project.write("dir/sub/keep", "").write("file", "mine");
    symlink("dir", project.path("link")).unwrap();
    let run = project.run("apply --yes").exits(1);
    run.says("dir is a directory, not a symlink").says("file is a file, not a symlink").says("sub is a directory");
    assert_eq!((names_in(&project, "dir"), project.read("file")), (vec!["sub".to_owned()], "mine".into()));
    assert_eq!(project.read("link"), "x");
}

#[test]
fn two_owners_of_one_path_are_refused() {
    let project = local(
        "  a: { kind: machine.file, with: { path: x/y } }\n  b: { kind: machine.directory, with: { path: ./x//y/ } }",
    );
    project.run("apply --yes").exits(1).says("x/y");
    assert!(!project.exists("x"));
}
