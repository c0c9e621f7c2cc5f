//! What a later apply does to the work of an earlier one, once a condition has turned.

use super::project;
use crate::support::Project;

fn imported(tasks: &str) -> Project {
    let site = format!("- hosts: localhost\n  gather_facts: no\n  vars: {{ first: true }}\n  tasks:{tasks}");
    let project = project(&[("site.yml", &site)]);
    project.ok("import ansible site.yml").says("(100%)");
    project
}

#[test]
fn a_task_that_is_now_skipped_takes_nothing_from_the_others() {
    let project = imported(
        "
  - { file: { path: ROOT/folder, state: directory }, when: first }
  - { file: { path: ROOT/folder, state: directory } }
  - { copy: { dest: ROOT/conf, content: conf }, when: first }
  - { file: { path: ROOT/conf, mode: '0644' } }
  - { file: { path: ROOT/link, src: ROOT/conf, state: link }, when: first }
  - { file: { path: ROOT/link, src: ROOT/conf, state: link } }
  - { copy: { dest: ROOT/seeded, content: seed, force: false }, when: first }
  - { file: { path: ROOT/touched, state: touch }, when: first }
  - { copy: { dest: ROOT/alone, content: alone }, when: first }
  - { meta: end_play, when: not first }
  - { copy: { dest: ROOT/after-the-end, content: after } }
- hosts: localhost
  gather_facts: no
  tasks: [copy: { dest: ROOT/next-play, content: next }]",
    );
    project.apply();
    project.write("seeded", "data").write("touched", "log").ok("apply --yes --var first=false");
    assert_eq!(
        ["link", "seeded", "touched", "after-the-end", "next-play"].map(|it| project.read(it)),
        ["conf", "data", "log", "after", "next"]
    );
    assert!(project.exists("folder") && !project.exists("alone"));
    project.ok("destroy --yes");
    assert!(!project.exists("next-play"));
}

#[test]
fn a_link_takes_the_place_of_a_file_only_with_force() {
    let project = imported(
        "
  - { file: { path: ROOT/forced, state: touch } }
  - { file: { path: ROOT/forced, src: ROOT/target, state: link, force: true } }
  - { file: { path: \"ROOT/it's mine\", state: touch } }
  - { file: { path: \"ROOT/it's mine\", src: ROOT/target, state: link } }",
    );
    project.write("target", "target").write("it's mine", "mine");
    project.run("apply --yes").exits(1).says("it's mine is no link");
    assert_eq!(["forced", "it's mine"].map(|it| project.read(it)), ["target", "mine"]);
}

#[test]
fn a_guard_finds_its_path_at_home_and_by_a_glob() {
    let project = imported(
        "
  - { shell: 'echo home >>ROOT/log', args: { creates: $HOME/made } }
  - { shell: 'echo tilde >>ROOT/log', args: { creates: \"~/it's made\" } }
  - { shell: 'echo glob >>ROOT/log', args: { creates: '{{ item }}' }, loop: [ROOT/log, \"ROOT/home/it's m*\"] }
  - { shell: 'echo removes >>ROOT/log', args: { removes: '${HOME}/made' } }
  - { shell: 'echo missing >>ROOT/log', args: { creates: '~/no such *' } }
  - { shell: 'echo nobody >>ROOT/log', args: { creates: ~no-such-user/etc } }",
    );
    let home = project.path("home");
    let project = project.env("HOME", home);
    project.write("home/made", "").write("home/it's made", "").write("log", "").apply();
    assert_eq!(project.read("log"), "removes\nmissing\nnobody\n");
}

#[test]
fn a_path_with_another_variable_of_the_environment_is_listed() {
    let site = "- hosts: localhost
  tasks:
  - { file: { path: ROOT/$USER, state: directory } }
  - { shell: echo, args: { creates: 'ROOT/${USER}' } }";
    project(&[("site.yml", site)])
        .ok("import ansible site.yml")
        .says("site.yml:3: not converted: a variable of the environment")
        .says("site.yml:4: not converted: a variable of the environment");
}

#[test]
fn a_later_failure_does_not_repeat_what_a_change_called_for() {
    let project = imported(
        "
  - { copy: { dest: ROOT/source, content: new }, register: source }
  - { shell: 'echo wiped >>ROOT/log', when: source is changed or not first }
  - { shell: 'echo unchanged >>ROOT/log', when: source is not changed }
  - { shell: test -e ROOT/ready }",
    );
    let home = project.path("home");
    let project = project.env("HOME", home);
    project.write("home/.keep", "").run("apply --yes").exits(1);
    assert_eq!(project.read("log"), "wiped\n");
    project.write("ready", "").apply();
    assert_eq!(project.read("log"), "wiped\nunchanged\n");
}
