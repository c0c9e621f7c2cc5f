//! Deleting a resource fires what it triggered, once and afterwards.

use std::fs;

use super::{break_journal, mend_journal};
use crate::state::{Background, await_children, held_task};
use crate::support::Project;

const CONF: &str = "  conf: { kind: machine.file, with: { path: conf, content: x } }\n";

/// `reload` logs whether `conf` is there.
fn yaml(others: &str, edges: &str) -> String {
    let command = "if [ -e conf ]; then echo with; else echo without; fi >> log";
    format!(
        "stack: shop\nresources:\n{others}  reload: {{ kind: machine.task, {edges} with: {{ command: '{command}' }} }}\n"
    )
}

/// Applied with `conf` as a trigger, and then declared with these instead.
fn project(others: &str, edges: &str) -> Project {
    let project = Project::new(&yaml(CONF, "triggers: [conf],"));
    project.apply();
    project.write("lectern.yaml", yaml(others, edges));
    project
}

#[track_caller]
fn assert_log(project: &Project, expected: &str) {
    for _ in 0..2 {
        project.apply();
        assert_eq!(project.read("log"), expected);
    }
    project.assert_converged();
}

#[test]
fn the_plan_shows_it_and_what_follows_from_it() {
    let next = "  next: { kind: machine.task, triggers: [reload], with: { command: echo next >> log } }\n";
    let project = Project::new(&yaml(&format!("{CONF}{next}"), "triggers: [conf],"));
    project.apply();
    project.write("lectern.yaml", yaml(next, ""));
    assert_eq!(project.actions(), ["delete conf", "run next", "run reload"]);
    assert_log(&project, "with\nnext\nwithout\nnext\n");
}

#[test]
fn a_rename_or_a_forgotten_record_fires_nothing() {
    let renamed = CONF.replace("conf: {", "config: {");
    assert_log(&project(&renamed, "triggers: [config],"), "with\n");
    assert_log(&project(&renamed, ""), "with\n");
    let spared = project(&CONF.replace("with:", "lifecycle: { on_remove: forget }, with:"), "triggers: [conf],");
    spared.apply();
    assert_log(spared.write("lectern.yaml", yaml("", "")), "with\n");
}

#[test]
fn only_what_was_a_trigger_at_the_last_apply_counts() {
    let dropped = project(CONF, "depends_on: [conf],");
    dropped.apply();
    assert_log(dropped.write("lectern.yaml", yaml("", "")), "with\n");

    let added = Project::new(&yaml(CONF, "depends_on: [conf],"));
    added.apply();
    added.write("lectern.yaml", yaml(CONF, "triggers: [conf],")).apply();
    added.ok("state mv conf config");
    assert_log(added.write("lectern.yaml", yaml("", "")), "with\nwithout\n");
}

#[test]
fn it_survives_a_killed_run_and_a_rename_of_its_target() {
    let project = project(&held_task("gate"), "depends_on: [gate], moved_from: reload,");
    project.edit("lectern.yaml", "  reload:", "  restart:");
    Background::held_at(&project, "apply --yes", "gate").once(|| !project.exists("conf")).kill();
    await_children(&project);
    assert_log(&project, "with\nwithout\n");
}

#[test]
fn it_survives_a_failure_after_the_deletion() {
    let project = project("", "");
    break_journal(&project, "NEW.address = 'conf' AND NEW.step = 'applied'");
    project.run("apply --yes").exits(1);
    mend_journal(&project);
    assert!(!project.exists("conf"));
    assert_log(&project, "with\nwithout\n");
}

#[test]
fn it_still_waits_for_a_deletion_that_did_not_start() {
    let project = project("", "");
    break_journal(&project, "NEW.address = 'conf' AND NEW.step = 'intent'");
    project.run("apply --yes").exits(1);
    mend_journal(&project);
    assert_log(&project, "with\nwithout\n");
}

#[test]
fn it_survives_a_selection_of_either_end() {
    for selection in ["conf", "reload"] {
        let project = project("", "");
        project.ok(&format!("apply --yes -r {selection}"));
        assert_eq!(project.read("log"), "with\n");
        assert_log(&project, "with\nwithout\n");
    }
}

#[test]
fn it_survives_a_plan_applied_in_parts() {
    let other = CONF.replace("conf", "other");
    let project = Project::new(&yaml(&format!("{CONF}{other}"), "triggers: [conf, other],"));
    project.apply();
    project.write("lectern.yaml", yaml("", "")).ok("plan --out plan.json");
    project.ok("apply plan.json --part 1.1");
    assert!(!project.exists("conf") && !project.exists("other"));
    project.ok("apply plan.json --part 2.1");
    assert_eq!(project.read("log"), "with\nwithout\n");
    project.run("apply plan.json --part 2.1").exits(4);
    project.assert_converged();
}

#[test]
fn each_machine_fires_for_its_own_deletion() {
    let project = Project::empty();
    let here = format!("{}/${{{{ machine.name }}}}", project.root().display());
    let conf = format!("  conf: {{ kind: machine.file, machine: m, with: {{ path: '{here}.conf', content: x }} }}\n");
    let reload =
        format!("kind: machine.task, machine: m, triggers: [conf], with: {{ command: 'echo >> \"{here}.log\"' }}");
    let machines = "machines: { m: { count: 2, container: { command: [env] } } }";
    project
        .write("lectern.yaml", format!("stack: shop\n{machines}\nresources:\n{conf}  reload: {{ {reload} }}\n"))
        .apply();
    project.edit("lectern.yaml", &conf, "").edit("lectern.yaml", "triggers: [conf], ", "");
    let firings = || [0, 1].map(|n| fs::read(project.path(format!("m[{n}].log"))).unwrap().len());
    project.ok("apply --yes -r conf@m[0] -r reload");
    assert_eq!(firings(), [2, 1]);
    project.apply();
    assert_eq!(firings(), [2, 2]);
}
