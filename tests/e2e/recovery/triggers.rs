use std::fs;

use super::{break_journal, mend_journal};
use crate::state::{Background, await_children, held_task};
use crate::support::Project;

/// Applied once, with a change to `conf` ahead. `gate` stands between `conf` and what it triggers.
fn project() -> Project {
    let project = Project::new(&format!(
        "stack: shop\nresources:\n{}    triggers: [conf]
  conf: {{ kind: machine.file, with: {{ path: conf, content: \"one\\n\" }} }}
  reload: {{ kind: machine.task, triggers: [conf], depends_on: [gate], with: {{ command: 'cat conf >> reloads' }} }}",
        held_task("gate").replace("touch", "test ! -e broken; touch")
    ));
    project.apply();
    fs::remove_file(project.path("gate.started")).unwrap();
    project.edit("lectern.yaml", "\"one", "\"two");
    project
}

fn fail_at_the_gate(project: &Project) {
    project.write("broken", "").run("apply --yes").exits(1);
    fs::remove_file(project.path("broken")).unwrap();
}

#[track_caller]
fn assert_fires_once(project: &Project) {
    assert_eq!(project.read("conf") + &project.read("reloads"), "two\none\n");
    for _ in 0..2 {
        project.apply();
        assert_eq!(project.read("reloads"), "one\ntwo\n");
    }
}

#[test]
fn a_trigger_survives_failed_runs() {
    let project = project();
    fail_at_the_gate(&project);
    fail_at_the_gate(&project);
    assert_fires_once(&project);
}

#[test]
fn a_trigger_survives_a_killed_run() {
    let project = project();
    Background::held_at(&project, "apply --yes", "gate").kill();
    await_children(&project);
    assert_fires_once(&project);
}

#[test]
fn a_trigger_survives_when_the_change_was_never_recorded() {
    let project = project();
    break_journal(&project, "NEW.address = 'conf' AND NEW.step = 'applied'");
    project.run("apply --yes").exits(1);
    mend_journal(&project);
    assert_fires_once(&project);
}

#[test]
fn a_trigger_survives_a_selection_that_leaves_its_target_out() {
    let project = project();
    project.ok("apply --yes -r conf");
    assert_fires_once(&project);
}

#[test]
fn a_trigger_survives_state_mv() {
    let project = project();
    fail_at_the_gate(&project);
    project.ok("state mv reload restart");
    project.edit("lectern.yaml", "reload:", "restart:");
    assert_fires_once(&project);
}

#[test]
fn a_trigger_survives_state_rm() {
    let project = project();
    fail_at_the_gate(&project);
    project.ok("state rm conf");
    assert_fires_once(&project);
}
