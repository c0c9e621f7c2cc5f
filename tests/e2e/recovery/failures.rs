use std::fs;
use std::time::Duration;

use render_standin::{Fault, Standin};
use serde_json::json;

use super::{break_journal, mend_journal, with_render};
use crate::state::{Background, await_children, held_task, last_run, recorded, steps, unfinished};
use crate::support::Project;

const CHAIN: &str = "stack: shop\nresources:
  first: { kind: machine.task, with: { command: 'echo first >> log' } }
  second: { kind: machine.task, depends_on: [first], with: { command: 'test ! -e broken; echo second >> log' } }
  third: { kind: machine.task, depends_on: [second], with: { command: 'echo third >> log' } }
";

const SERVICE: &str = "stack: shop\nresources:
  api:
    kind: render.web_service
    with: { name: api, image: nginx, plan: starter }
";

#[test]
fn a_failure_stops_its_dependents_only_and_the_next_run_does_the_remainder() {
    let apart =
        "  apart: { kind: machine.task, depends_on: [first], with: { command: 'sleep 0.3; echo ran >> apart' } }";
    let project = Project::new(&format!("{CHAIN}{apart}"));
    let summary = project.write("broken", "").run("apply --yes --json").exits(1).summary();
    assert_eq!(summary["applied"], json!(["apart", "first"]));
    assert_eq!((&summary["failed"], &summary["not_attempted"]), (&json!(["second"]), &json!(["third"])));

    fs::remove_file(project.path("broken")).unwrap();
    assert_eq!(project.ok("apply --yes --json").summary()["applied"], json!(["second", "third"]));
    assert_eq!(project.read("log") + &project.read("apart"), "first\nsecond\nthird\nran\n");
}

#[test]
fn nothing_is_written_unless_its_intent_is_journalled() {
    let project = Project::new(CHAIN);
    break_journal(&project, "NEW.address = 'second' AND NEW.step = 'intent'");
    project.run("apply --yes").exits(1).says("the disk is full");
    assert_eq!(project.read("log"), "first\n");
    mend_journal(&project);
    project.apply();
    assert!(project.read("log").ends_with("first\nsecond\nthird\n"));
}

#[test]
fn an_outcome_that_cannot_be_journalled_is_not_called_applied() {
    let project = Project::new(CHAIN);
    break_journal(&project, "NEW.address = 'second' AND NEW.step = 'applied'");
    assert_eq!(project.run("apply --yes --json").exits(1).summary()["applied"], json!(["first"]));
    assert_eq!((project.read("log").as_str(), unfinished(&project)), ("first\nsecond\n", vec!["second".into()]));
}

#[test]
fn a_checkpoint_keeps_the_id_of_a_half_made_resource() {
    let render = Standin::start();
    let project = with_render(Project::new(SERVICE), &render);
    render.switch(|switches| switches.deploy_time = Duration::MAX);
    let has_id = || {
        render
            .services()
            .first()
            .is_some_and(|api| project.run("state show api").all().contains(api["id"].as_str().unwrap()))
    };
    Background::start(&project, "apply --yes").once(has_id).kill();
    assert_eq!(steps(&last_run(&project), "api")[..2], ["intent", "checkpoint"]);

    // Only the id can lead to it now.
    render.switch(|switches| switches.deploy_time = Duration::ZERO);
    render.dashboard("PATCH", &format!("/services/{}", render.id("services", "api")), json!({"name": "renamed"}));
    project.write("lectern.yaml", "stack: shop\nresources: {}").apply();
    assert!(render.services().is_empty() && recorded(&project).is_empty());
}

#[test]
fn a_timeout_cancels_the_work_and_records_an_unknown_outcome() {
    let project = Project::new(&format!("stack: shop\nresources:\n{}    timeout: 5s\n", held_task("slow")));
    project.write("hold", "").run("apply --yes").exits(1).says("5s");
    await_children(&project);
    assert!(project.exists("slow.started") && !project.exists("slow.log"));
    assert_eq!(steps(&last_run(&project), "slow"), ["intent", "outcome_unknown"]);
    project.edit("lectern.yaml", "5s", "5m").apply();
    assert_eq!(project.read("slow.log"), "ran\n");
}

#[test]
fn a_write_that_timed_out_is_observed_before_any_retry() {
    let render = Standin::start();
    let project = with_render(Project::new(&format!("{SERVICE}    timeout: 5s\n")), &render);
    render.inject(Fault::hold_reply("POST", "/services"));
    project.run("apply --yes").exits(1);
    assert_eq!(steps(&last_run(&project), "api").last(), Some(&"outcome_unknown"));
    render.clear_faults();

    project.edit("lectern.yaml", "5s", "5m").apply();
    assert_eq!(render.writes().iter().filter(|write| *write == "POST /services").count(), 1);
    project.ok("destroy --yes");
    assert!(render.services().is_empty());
}

#[test]
fn a_failed_delete_stays_in_state_with_what_it_needs() {
    let render = Standin::start();
    let conf = "  conf: { kind: machine.file, with: { path: conf, content: x } }\n";
    let project = with_render(Project::new(&format!("{SERVICE}    depends_on: [conf]\n{conf}")), &render);
    project.apply();
    render.inject(Fault::status("DELETE", &format!("/services/{}", render.id("services", "api")), 403));
    project.write("lectern.yaml", "stack: shop\nresources: {}");
    let summary = project.run("apply --yes --json").exits(1).summary();
    assert_eq!((&summary["failed"], &summary["not_attempted"]), (&json!(["api"]), &json!(["conf"])));
    assert_eq!(recorded(&project), ["api", "conf"]);

    project.apply();
    assert!(render.services().is_empty() && !project.exists("conf") && recorded(&project).is_empty());
}
