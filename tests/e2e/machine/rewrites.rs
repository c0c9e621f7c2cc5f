//! `replace`, `ini` and `copy`.

use super::debian::debian;
use super::{chmod, converge, local, mode};
use crate::support::Project;

/// Resources `r0`, `r1`… of the file `f`, each given as its kind and its further fields.
fn edits(edits: &[(&str, &str)]) -> Project {
    let resource = |(n, (kind, with)): (usize, &(&str, &str))| {
        format!("  r{n}: {{ kind: machine.{kind}, with: {{ path: f, {with} }} }}\n")
    };
    local(&edits.iter().enumerate().map(resource).collect::<String>())
}

fn drop_resource(project: &Project, id: &str) {
    let yaml = project.read("lectern.yaml");
    let kept: Vec<_> = yaml.lines().filter(|line| !line.starts_with(&format!("  {id}:"))).collect();
    converge(project.write("lectern.yaml", kept.join("\n")));
}

#[test]
fn edits_of_every_kind_compose_and_keep_what_else_the_file_has() {
    let project = edits(&[
        ("replace", r"match: '^(host\d) = old\.(?P<domain>\w+)$', replacement: '\1 = new.\g<domain> $1 \\'"),
        ("replace", r"match: '^drop\n  more\n'"),
        ("ini", "section: a, option: on, value: 1"),
        ("ini", "section: b, option: 'on', value: 2, separator: '='"),
        ("ini", "section: a, option: new, value: [x, y]"),
        ("ini", "section: b, option: shy, value: '$(no) \\n'"),
        ("ini", "option: top"),
        ("line", "match: ^other, line: other = 2"),
        ("block", "content: mine, before: '^\\[c'"),
    ]);
    let before = b"\xef\xbb\xbf[a]\r\non=0\r\nhost1 = old.x\r\n\r\n; about b\r\n[ b ]\r\non=0\r\n;shy = 1\r\ndrop\r\n  more\r\non=0\r\n\
        [c]\r\non=0\r\nother = 1\r\ncaf\xe9\r\nhost2 = old.y";
    converge(project.write("f", before));
    let after = b"\xef\xbb\xbftop\r\n[a]\r\non = 1\r\nhost1 = new.x $1 \\\r\nnew = x\r\nnew = y\r\n\r\n; about b\r\n[ b ]\r\non=2\r\n\
        shy = $(no) \\n\r\n# BEGIN r8\r\nmine\r\n# END r8\r\n[c]\r\non=0\r\nother = 2\r\ncaf\xe9\r\nhost2 = new.y $1 \\";
    assert_eq!(std::fs::read(project.path("f")).unwrap().escape_ascii().to_string(), after.escape_ascii().to_string());
}

#[test]
fn a_replacement_keeps_between_its_bounds_and_to_bytes_that_it_matches() {
    let project = edits(&[("replace", r"match: 'x(.*)', replacement: 'y\1', after: ^from$, before: ^to$")]);
    converge(project.write("f", b"x\nfrom\nx\nx\xe9\nto\nx\nto\n"));
    assert_eq!(std::fs::read(project.path("f")).unwrap(), b"x\nfrom\ny\ny\xe9\nto\nx\nto\n");
    project.ok("destroy --yes");
    assert_eq!(std::fs::read(project.path("f")).unwrap(), b"x\nfrom\ny\ny\xe9\nto\nx\nto\n");
}

#[test]
fn an_edit_that_would_never_settle_is_refused() {
    let cases: [(&[_], _); 9] = [
        (&[("replace", "match: a, replacement: aa")], "again on every apply"),
        (&[("replace", r"match: a, replacement: '\2'")], "a group that `match` does not have"),
        (&[("replace", "match: a, replacement: b"), ("line", "line: a = 1")], "undo each other"),
        (&[("replace", "match: a, replacement: b"), ("file", "content: \"[s]\\na = 1\\n\"")], "undo each other"),
        (&[("ini", "section: s, option: a, value: 2"), ("line", "line: a = 1")], "undo each other"),
        (&[("ini", "section: s, option: a, value: 1"), ("replace", "match: '1', replacement: '2'")], "undo each other"),
        (&[("ini", "section: s, option: a, value: 1"), ("line", "match: ^a, line: a = 2")], "undo each other"),
        (&[("ini", "section: s, option: b, value: 2"), ("ini", "section: s, state: absent")], "r0"),
        (&[("ini", "section: s, option: a, value: \"1\\n[t]\"")], "single line"),
    ];
    for (resources, words) in cases {
        let project = edits(resources);
        project.write("f", "[s]\na = 1\n").run("apply --yes").exits(1).says(words);
        assert_eq!(project.read("f"), "[s]\na = 1\n");
    }
    let missing = edits(&[("replace", "match: a")]);
    missing.run("apply --yes").exits(1).says("f does not exist");
    assert!(!missing.exists("f"));
}

#[test]
fn an_option_that_cannot_be_edited_whole_is_refused() {
    for with in ["value: 2", "state: absent"] {
        let project = edits(&[("ini", &format!("section: s, option: a, {with}"))]);
        for (text, words) in [
            ("[s]\na = 1\n  more\n", "goes on in the next line, at line 2 of f"),
            ("[s]\na =\n  b>=1\n", "goes on in the next line"),
            ("[s]\na=run \\\n  --b=1\n", "goes on in the next line"),
            ("[s]\na: 1\n", "is set with `:`"),
            ("[s]\ra = 1\r", "carriage return alone"),
        ] {
            project.write("f", text).run("apply --yes").exits(1).says(words);
            assert_eq!(project.read("f"), text);
        }
    }
}

#[test]
fn an_option_keeps_its_indentation_and_stays_out_of_a_block() {
    let project = edits(&[
        ("block", "content: c = 3"),
        ("ini", "section: s, option: a, value: 2"),
        ("ini", "section: s, option: new, value: 4"),
    ]);
    converge(project.write("f", "[s]\n\ta = 1\n\tb = 1\n# BEGIN r0\nc = 3\n# END r0\n"));
    assert_eq!(project.read("f"), "[s]\n\ta = 2\n\tb = 1\n# BEGIN r0\nc = 3\n# END r0\nnew = 4\n");
}

#[test]
fn replacements_in_one_line_need_an_order() {
    let project = edits(&[("replace", "match: a, replacement: x"), ("replace", "match: b, replacement: y")]);
    project.write("f", "a b\n").run("apply --yes").exits(1).says("`depends_on`");
    converge(project.write("f", "a b\n").edit("lectern.yaml", "r1: {", "r1: { depends_on: [r0],"));
    assert_eq!(project.read("f"), "x y\n");
}

#[test]
fn edits_follow_a_file_that_an_upstream_makes_with_one_approval() {
    let project = local(
        "  t: { kind: machine.task, with: { command: 'printf \"[s]\\na = 1\\nb = 1\\n\" >f; echo 7', capture: true } }
  r: { kind: machine.replace, depends_on: [t], with: { path: f, match: 'a = 1', replacement: 'a = 2' } }
  i: { kind: machine.ini, with: { path: f, section: s, option: b, value: '${{ t.stdout }}' } }",
    );
    project.ok("plan --out ../plan");
    project.ok("apply ../plan");
    assert_eq!(project.read("f"), "[s]\na = 2\nb = 7\n");
    project.assert_converged();
}

#[test]
fn an_ini_option_takes_away_only_what_lectern_added() {
    let options = [
        ("ini", "section: new, option: a, value: 1"),
        ("ini", "section: new, option: b, value: 2"),
        ("ini", "section: old, option: found, value: 3"),
        ("ini", "section: old, option: a, value: 1"),
    ];
    let project = edits(&options);
    converge(project.write("f", "[old]\nfound = 0"));
    assert_eq!(project.read("f"), "[old]\nfound = 3\na = 1\n[new]\na = 1\nb = 2\n");
    drop_resource(&project, "r0");
    converge(project.edit("lectern.yaml", "section: new, option: b", "section: newer, option: b"));
    assert_eq!(project.read("f"), "[old]\nfound = 3\na = 1\n[newer]\nb = 2\n");
    project.ok("destroy --yes");
    assert_eq!(project.read("f"), "[old]\nfound = 3\n");

    let made = edits(&options);
    converge(&made);
    made.ok("destroy --yes");
    assert!(!made.exists("f"));
    converge(&made);
    made.edit("f", "b = 2\n", "b = 2\ntheirs = 1\n").ok("destroy --yes");
    assert_eq!(made.read("f"), "[new]\ntheirs = 1\n");

    let gone = edits(&[("ini", "section: a, state: absent"), ("ini", "section: b, option: x, state: absent")]);
    converge(gone.write("f", "x = 1\n[a]\nx = 1\n; note\n[b]\nx = 1\nxy = 1\n"));
    assert_eq!(gone.read("f"), "x = 1\n[b]\nxy = 1\n");
}

#[test]
fn a_secret_value_is_hidden_and_a_rejected_edit_changes_nothing() {
    let project = Project::new(
        "stack: s\nsecrets: { p: { env: P } }\nresources:
  i: { kind: machine.ini, with: { path: f, section: s, option: password, value: '${{ secrets.p }}', validate: '! grep -q bad %s' } }
  r: { kind: machine.replace, with: { path: g, match: 'pass .*', replacement: 'pass ${{ secrets.p }}' } }",
    );
    let project = project.env("P", "hunter2-first");
    project.write("g", "pass none\n").ok("apply --yes -v --effects").never_says("hunter2");
    assert_eq!(mode(&project, "f"), 0o600);
    let project = project.env("P", "hunter2-bad");
    project.run("apply --yes -v --effects").exits(1).says("`validate` rejected").never_says("hunter2");
    assert_eq!(project.read("f") + &project.read("g"), "[s]\npassword = hunter2-first\npass hunter2-bad\n");
}

#[test]
fn a_copy_follows_its_original_and_stays_as_private() {
    let project = local(
        "  f: { kind: machine.file, with: { path: a, content: one, mode: '0600' } }
  c: { kind: machine.copy, depends_on: [f], with: { from: a, path: d/b } }",
    );
    project.ok("plan --out ../plan");
    project.ok("apply ../plan");
    assert_eq!((&*project.read("d/b"), mode(&project, "d/b")), ("one", 0o600));
    chmod(&project, "d/b", 0o640);
    converge(project.edit("lectern.yaml", "one", "two"));
    assert_eq!((&*project.read("d/b"), mode(&project, "d/b")), ("two", 0o640));
    project.edit("lectern.yaml", "from: a, path: d/b", "from: d/b, path: c");
    project.run("apply --yes").exits(1).says("its own earlier copy");
    assert!(project.exists("d/b") && !project.exists("c"));
    project
        .edit("lectern.yaml", "from: d/b, path: c", "from: none, path: d/b")
        .run("apply --yes")
        .exits(1)
        .says("none does not exist");
    project.ok("destroy --yes");
    assert!(!project.exists("d"));
}

#[test]
fn options_copies_and_replacements_live_on_debian() {
    let Some(debian) = debian() else { return };
    let ini = debian.declare("ini", "path: /etc/life.ini, section: s, option: a, value: 1");
    let tamper = "sed -i s/1/2/ /etc/life.ini";
    debian.life_of(&ini, "grep -x 'a = 1' /etc/life.ini", tamper, "! test -e /etc/life.ini");
    let copy = debian.declare("copy", "from: /etc/hostname, path: /etc/life.copy, owner: guest");
    let is_there = "cmp /etc/hostname /etc/life.copy && [ $(stat -c %U /etc/life.copy) = guest ]";
    debian.life_of(&copy, is_there, "echo x >/etc/life.copy", "! test -e /etc/life.copy");

    let replace = debian.declare("replace", "path: /etc/life.conf, match: 'port \\d+', replacement: port 1");
    for _ in 0..2 {
        debian.sh("echo port 0 >/etc/life.conf; chown guest /etc/life.conf");
        replace.apply();
        assert_eq!(debian.sh("cat /etc/life.conf; stat -c %U /etc/life.conf"), "port 1\nguest");
    }
    replace.assert_converged();
}
