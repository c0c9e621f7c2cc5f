//! Edits whose patterns have look-around or back-references, compared with real Ansible on this machine.

use super::project;
use super::same_files::compared;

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
    std::fs::remove_file(project.root().join("out/pam")).unwrap();
    project.run("apply --yes").exits(1).says("No such file");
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
