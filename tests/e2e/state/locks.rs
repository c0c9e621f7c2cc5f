use serde_json::json;

use super::{Backend, Background, await_children, held_task, last_run, on_both_stores, unfinished};
use crate::support::Project;

on_both_stores!(
    a_second_apply_exits_5_and_names_the_holder,
    racing_applies_run_a_task_once,
    a_dead_runs_locks_are_taken_over_by_name,
    a_killed_runs_calls_are_in_history,
    unlock_frees_a_dead_run,
    a_run_that_is_unlocked_by_force_stops_writing,
);

/// `slow` is held, `after` follows it, and `apart` has nothing to do with either.
fn project(backend: &Backend) -> Project {
    backend.project(&format!(
        "stack: shop\nresources:\n{}  after: {{ kind: machine.file, depends_on: [slow], with: {{ path: after, content: x }} }}
  apart: {{ kind: machine.file, with: {{ path: apart, content: x }} }}",
        held_task("slow")
    ))
}

fn a_second_apply_exits_5_and_names_the_holder(backend: &Backend) {
    let project = project(backend);
    project.ok("state export --out empty.json");
    let first = Background::held_at(&project, "apply --yes --exclude apart", "slow");
    for command in
        ["apply --yes", "state rm slow", "state mv slow quick", "state import empty.json --force", "state unlock"]
    {
        project.run(command).exits(5).says(&first.holder());
    }
    assert!(!project.exists("apart"));
    project.ok("plan");
    project.ok("history").says("running");
    project.ok("apply --yes -r apart");

    std::fs::remove_file(project.path("hold")).unwrap();
    first.wait().exits(0);
    assert_eq!(project.read("slow.log"), "ran\n");
    project.assert_converged();
}

fn racing_applies_run_a_task_once(backend: &Backend) {
    let project = project(backend);
    let runs: Vec<_> = (0..4).map(|_| Background::start(&project, "apply --yes")).collect();
    for run in runs.into_iter().map(Background::wait) {
        assert!(matches!(run.code, Some(0 | 5)), "{}", run.all());
    }
    assert_eq!(project.read("slow.log"), "ran\n");
    project.assert_converged();
}

/// Returns how messages name the run.
fn kill_a_run(backend: &Backend, project: &Project) -> String {
    let run = Background::held_at(project, "apply --yes --exclude apart", "slow");
    let holder = run.holder();
    run.kill();
    await_children(project);
    backend.await_disconnection();
    holder
}

fn a_dead_runs_locks_are_taken_over_by_name(backend: &Backend) {
    let project = project(backend);
    let holder = kill_a_run(backend, &project);
    assert_eq!(last_run(&project)["status"], "interrupted");
    project.ok("state list").says("unfinished");

    project.apply().says("took over the locks").says(&holder);
    project.ok("history last").says(&holder);
    assert_eq!(project.ok("history --json").json()["runs"][1]["status"], "interrupted");
    project.apply().never_says("took over");
}

fn a_killed_runs_calls_are_in_history(backend: &Backend) {
    let project = project(backend);
    let has_write =
        || project.ok("history last").stdout.lines().any(|line| line.contains("apart") && line.contains("write"));
    Background::held_at(&project, "apply --yes", "slow").once(has_write).kill();
    await_children(&project);
    assert!(has_write());
}

fn unlock_frees_a_dead_run(backend: &Backend) {
    let project = project(backend);
    project.ok("state unlock").says("No locks to free");
    let holder = kill_a_run(backend, &project);
    project.ok("state unlock").says("Freed the locks").says(&holder);
    assert_eq!(project.ok("state unlock --json").json()["freed"], json!([]));
    project.apply().never_says("took over");
}

fn a_run_that_is_unlocked_by_force_stops_writing(backend: &Backend) {
    let project = project(backend);
    let stuck = Background::held_at(&project, "apply --yes --exclude apart", "slow");
    let id = last_run(&project)["id"].as_str().unwrap().to_owned();
    project.ok(&format!("state unlock --force {id}")).says(&stuck.holder());
    stuck.wait().exits(1).says("lock");
    await_children(&project);
    assert!(!project.exists("slow.log") && !project.exists("after"));
    assert_eq!(unfinished(&project), ["slow"]);
    project.apply();
    project.assert_converged();
}
