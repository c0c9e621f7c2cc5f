//! Which tasks and handlers run, how often, and whether while planning.

use serde_json::json;

use super::{assert_same, play, project};
use crate::support::{Project, program};

const SITE: &str = r#"
- hosts: localhost
  gather_facts: no
  vars: { log: ROOT/log, skipped: [never], texts: !unsafe ["{{ a }}", { b: "{{ c }}" }] }
  roles:
    - { role: first, when: "inventory_hostname == 'other'" }
    - second
    - third
  handlers:
    - { name: unmet, raw: "echo unmet >>{{ log }}" }
    - { name: met, raw: "echo met >>{{ log }}", tags: never }
    - { name: forced, raw: "echo forced >>{{ log }}" }
    - { name: passed, raw: "echo passed >>{{ log }}" }
    - { name: guarded, raw: "echo guarded >>{{ log }}" }
  tasks:
    - { raw: echo nothing, register: idle, changed_when: "'did' in idle.stdout", notify: unmet }
    - { raw: echo did, register: busy, changed_when: "'did' in busy.stdout", notify: met }
    - { raw: echo nothing, register: quiet, changed_when: "'did' in quiet.stdout" }
    - { raw: "echo changed >>{{ log }}", when: quiet is changed }
    - { raw: "echo unchanged >>{{ log }}", when: not quiet.changed }
    - { stat: "path={{ log }}", changed_when: true, notify: forced }
    - shell: echo did | tee ROOT/made
      args: { creates: ROOT/made }
      register: made
      changed_when: "'did' == made.stdout"
      notify: guarded
    - { raw: "echo tagged >>{{ log }}", tags: "{{ skipped }}" }
    - { raw: "echo '{{ texts[0] }} {{ texts[1].b }}' >>{{ log }}" }
    - { shell: exit 1, ignore_errors: true, notify: unmet }
    - { raw: exit 0, ignore_errors: true, notify: passed }
    - { include_role: { name: repeated }, vars: { word: "{{ item }}" }, loop: [a, b] }
    - { include_role: { name: repeated }, vars: { word: c }, when: false }
"#;

fn site() -> Project {
    const DEPENDENT: &str = "dependencies: [common]";
    project(&[
        ("site.yml", SITE),
        ("roles/first/meta/main.yml", DEPENDENT),
        ("roles/second/meta/main.yml", DEPENDENT),
        ("roles/third/meta/main.yml", DEPENDENT),
        ("roles/common/tasks/main.yml", "- { raw: 'echo common >>{{ log }}', notify: topic }"),
        ("roles/common/handlers/main.yml", "- { name: listener, raw: 'echo heard >>{{ log }}', listen: topic }"),
        ("roles/repeated/tasks/main.yml", "- { raw: 'echo {{ word }} >>{{ log }}', notify: restart }"),
        ("roles/repeated/handlers/main.yml", "- { name: restart, raw: 'echo restart >>{{ log }}' }"),
    ])
}

#[test]
fn the_same_tasks_and_handlers_run_as_under_ansible() {
    let Some(ansible) = program("ansible-playbook") else { return };
    let (theirs, ours) = (site(), site());
    play(&ansible, &theirs, "site.yml");
    ours.ok("import ansible site.yml").says("(100%)").says("site.yml:27: this has the tag `never`");
    ours.apply();
    let first = theirs.read("log");
    assert_eq!(first, "common\nunchanged\n{{ a }} {{ c }}\na\nb\nheard\nmet\nforced\npassed\nguarded\nrestart\n");
    assert_same(&first, &ours.read("log"));
    ours.write("log", "").apply();
    assert_same(&first.replace("guarded\n", ""), &ours.read("log"));
}

fn looking(commands: &[&str]) -> Project {
    let task = |(index, command)| json!({"name": format!("t{index}"), "shell": command, "register": "it", "changed_when": false});
    let tasks: Vec<_> = commands.iter().enumerate().map(task).collect();
    project(&[("site.yml", &json!([{"hosts": "localhost", "gather_facts": false, "tasks": tasks}]).to_string())])
}

#[test]
fn a_command_that_may_write_does_not_run_while_planning() {
    let project = looking(&["echo once >>ROOT/log"]);
    project.ok("import ansible site.yml").says("this may write despite `changed_when: false`");
    project.plan();
    assert!(!project.exists("log"));
    project.apply();
    assert_eq!(project.read("log"), "once\n");
}

#[test]
fn only_a_command_that_is_known_to_read_becomes_a_probe() {
    let readers = [
        "cat /etc/hostname",
        "grep -c 'a > b; rm' /etc/hosts 2>/dev/null | tr -d ' ' || true",
        "/usr/bin/id -u app >/dev/null 2>&1; echo $?",
        "systemctl is-active nginx",
        "php --version",
        "bash -c 'locale -a'",
    ];
    let writers = [
        "rake db:migrate",
        "cat a > b",
        "cat a >/dev/null.bak",
        "cat a | tee b",
        "ls && rm a",
        "ls\nrm a",
        "echo \\'; rm a; echo \\'",
        "echo \"$(rm a)\"",
        "echo `rm a`",
        "ls # it's\nrm a # it's",
        "./cat a",
        "./migrate --version",
        "systemctl restart nginx",
        "hostname web1",
        "bash -c 'rm a'",
    ];
    for (commands, probes) in [(&readers[..], readers.len()), (&writers[..], 0)] {
        let project = looking(commands);
        project.ok("import ansible site.yml").says("(100%)");
        let written = project.read("lectern.yaml");
        assert_eq!(written.matches("kind: machine.probe").count(), probes, "{written}");
    }
    let project = looking(&["rake db:version"]);
    project.edit("site.yml", "\"register\"", "\"check_mode\": false, \"register\"");
    project.ok("import ansible site.yml").says("check that it only reads before the first plan");
    assert!(project.read("lectern.yaml").contains("kind: machine.probe"));
}

#[test]
fn what_runs_differently_gets_a_note() {
    let site = "- hosts: all
  serial: 1
  tasks:
  - { command: date, run_once: true }
  - { command: 'echo {{ item.key }}', with_dict: { z: 1, a: 2 } }
  - { set_fact: a=1, changed_when: true, notify: restart }
  - { command: 'echo {{ item }}', loop: [a], register: it, changed_when: it.rc == 2 }
  - { command: date, loop: [a], with_items: [b] }
  - { command: 'ls $APP/*' }";
    project(&[("site.yml", site), ("hosts", "b\na\n[all:vars]\nansible_connection=local")])
        .ok("import ansible site.yml")
        .says("site.yml:2: a rollout takes the machines in the order of their names")
        .says("site.yml:4: this runs once, where Ansible runs it in each batch")
        .says("site.yml:5: this goes through the map in the order of its keys")
        .says("site.yml:6: this only sets variables; it notifies no handler")
        .says("site.yml:7: this counts as a change whenever it is applied")
        .says("site.yml:8: not converted: a task can have only one loop")
        .says("site.yml:9: `~` and variables of the environment are not expanded");
}
