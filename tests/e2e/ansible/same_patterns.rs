//! Edits whose patterns have look-around or back-references, compared with real Ansible on this machine.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;

use super::project;
use super::same_files::compared;
use crate::support::program;

const SITE: &str = r#"
- hosts: all
  gather_facts: no
  vars: { out: ROOT/out, word: "it's $HOME" }
  tasks:
    - lineinfile:
        path: "{{ out }}/link"
        backrefs: true
        regexp: "^(account.*pam_unix.so(?!.*no_pass_expiry).*)$"
        line: '\1 no_pass_expiry'
      notify: note
    - lineinfile: { path: "{{ out }}/pam", backrefs: true, regexp: "^(?=nothing)", line: never }
    - replace: { path: "{{ out }}/words", regexp: '(?<=^key=)(\w+) \1$', replace: '\1 {{ word }}', mode: "0604" }
  handlers:
    - { name: note, shell: "echo ran >>{{ out }}/handler" }
"#;

#[test]
fn look_around_and_back_references_leave_what_ansible_leaves() {
    let prepare = r"printf 'account pam_unix.so no_pass_expiry\naccount pam_unix.so\r\nlast' >pam; chmod 640 pam
        ln -s pam link; printf 'key=é é\nkey=a b\nkey=c c' >words";
    let Some((project, left)) = compared(&[("site.yml", SITE)], prepare) else { return };
    assert!(left.contains("./pam 640\n") && left.contains("\r no_pass_expiry\nlast"), "{left}");
    assert!(left.contains("./words 604\nkey=é it's $HOME\nkey=a b\n"), "{left}");
    project.assert_converged();
    assert_eq!(project.read("out/handler"), "ran\n");
    fs::remove_file(project.root().join("out/pam")).unwrap();
    project.run("apply --yes").exits(1).says("No such file");
}

#[test]
fn a_backup_is_made_once_and_has_the_mode_of_the_file() {
    let site = "- hosts: all
  gather_facts: no
  tasks: [replace: { path: ROOT/out/f, regexp: 'a(?!b)', replace: ab, backup: true }]";
    let project = project(&[("site.yml", site), ("hosts", "box ansible_connection=local"), ("out/f", "a\n")]);
    let Some(_python) = program("python3") else { return };
    fs::set_permissions(project.root().join("out/f"), Permissions::from_mode(0o640)).unwrap();
    project.ok("import ansible site.yml").says("needs `python3`");
    project.apply();
    project.assert_converged();
    let describe = |path: PathBuf| (fs::read_to_string(&path).unwrap(), path.metadata().unwrap().mode() & 0o777);
    let files = fs::read_dir(project.root().join("out")).unwrap().map(|entry| describe(entry.unwrap().path()));
    let mut files = Vec::from_iter(files);
    files.sort();
    assert_eq!(files, [("a\n".into(), 0o640), ("ab\n".into(), 0o640)]);
}

#[test]
fn only_a_pattern_that_needs_python_gets_it() {
    let site = r"- hosts: all
  gather_facts: no
  tasks:
    - replace: { path: /a, regexp: '[(?!]\(?=\\1(?P<name>a)' }";
    let project = project(&[("site.yml", site)]);
    project.ok("import ansible site.yml").says("(100%)");
    assert!(project.read("lectern.yaml").contains("kind: machine.replace"));
}
