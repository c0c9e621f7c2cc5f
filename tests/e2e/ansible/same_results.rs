//! Results that are registered twice or hidden, compared with real Ansible on this machine.

use super::project;
use super::same_files::compared;

const SITE: &str = r#"
- hosts: all
  gather_facts: no
  vars: { out: ROOT/out, wanted: true }
  tasks:
    - { include_tasks: one.yml, loop: [new, old], when: wanted }
    - { copy: "content=x dest={{ out }}/first", register: result }
    - { include_tasks: one.yml, vars: { item: older }, when: wanted }
    - { shell: "touch {{ out }}/last-changed", when: result is changed }
    - { command: "cat {{ out }}/old", register: hidden, changed_when: false, no_log: true }
    - { command: "touch {{ out }}/is-{{ item }} creates={{ out }}/is-{{ item }}", loop: [x, y], when: hidden.stdout == item }
"#;

const ONE: &str = r#"
- { copy: "content=x dest={{ out }}/{{ item }}", register: result }
- { shell: "touch {{ out }}/{{ item }}-changed", when: result is changed }
"#;

#[test]
fn a_later_result_replaces_an_earlier_one_and_a_hidden_one_decides_a_command() {
    let files = [("site.yml", SITE), ("one.yml", ONE)];
    let Some((_, left)) = compared(&files, "printf x | tee old >older") else { return };
    assert_eq!(left.matches("-changed").count(), 1, "{left}");
    assert!(left.contains("new-changed") && left.contains("is-x") && !left.contains("is-y"), "{left}");
}

#[test]
fn the_resources_of_a_marker_have_the_number_of_their_task() {
    let pair = |n| {
        format!(
            "    - {{ name: Configure the hardened options for one more mount, copy: content=a dest=/a{n}, register: r{n} }}
    - {{ copy: content=b dest=/b{n}, when: r{n}.changed }}\n"
        )
    };
    let site = format!("- hosts: all\n  gather_facts: no\n  tasks:\n{}", [1, 2, 3].map(pair).concat());
    let project = project(&[("site.yml", &site)]);
    project.ok("import ansible site.yml");
    let written = project.read("lectern.yaml");
    let marks: Vec<_> = written.lines().filter(|line| line.starts_with("  mark-changed-")).collect();
    assert!(marks.len() == 3 && marks[1].ends_with("-2:") && marks[2].ends_with("-3:"), "{marks:?}");
}
