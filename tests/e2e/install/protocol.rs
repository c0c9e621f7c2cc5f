//! An installed lexicon's answers are not taken on trust.

use serde_json::json;

use super::servers::Server;
use crate::support::{Project, guest};

/// Each id names the rule that its resource breaks.
fn project(ids: &[&str], server: &Server) -> Project {
    let resources: String = ids.iter().map(|id| format!("  {id}: {{kind: unruly.thing}}\n")).collect();
    let project = Project::new(&format!("stack: s\nresources:\n{resources}")).env("UNRULY_URL", server.url());
    project.write("unruly.wasm", std::fs::read(guest("unruly")).unwrap()).ok("lexicon install unruly.wasm --yes");
    project
}

#[test]
fn a_malformed_answer_fails_only_its_own_resource() {
    let server = Server::start();
    let project = project(&["bad_json", "bad_pointer", "stray_mark"], &server);
    project.run("apply --yes").exits(1).says("`unruly` gave invalid JSON").says("invalid JSON pointer");
    assert_eq!(server.requests(), ["PUT /stray_mark -"]);
}

#[test]
fn too_few_answers_are_not_matched_to_the_wrong_resources() {
    let server = Server::start();
    project(&["no_answer", "plain"], &server).run("apply --yes").exits(1).says("1 answers for 2 resources");
    assert_eq!(server.requests(), Vec::<String>::new());
}

#[test]
fn a_plan_can_neither_save_a_checkpoint_nor_finish() {
    for id in ["early_checkpoint", "early_finish"] {
        let server = Server::start();
        let project = project(&[id], &server);
        project.run("apply --yes").exits(6).says("outside an apply");
        project.ok("state list").never_says(id);
        assert_eq!(server.requests(), Vec::<String>::new());
    }
}

#[test]
fn a_finished_resource_can_write_nothing_more() {
    let server = Server::start();
    project(&["late_write"], &server).run("apply --yes").exits(6).says("after finishing");
    assert_eq!(server.requests(), Vec::<String>::new());
}

#[test]
fn only_the_first_outcome_counts() {
    let server = Server::start();
    let project = project(&["two_finishes"], &server);
    project.run("apply --yes").exits(6).says("after finishing");
    project.ok("state show two_finishes").says("first").never_says("second");
}

#[test]
fn a_missing_or_malformed_outcome_or_a_trap_fails_only_the_unfinished() {
    let server = Server::start();
    let project = project(&["bad_outcome", "no_finish", "plain"], &server);
    let summary = project.run("apply --yes --json").exits(1).says("did not finish").says("invalid JSON").summary();
    assert_eq!((&summary["applied"], &summary["failed"]), (&json!(["plain"]), &json!(["bad_outcome", "no_finish"])));

    let project = self::project(&["plain", "trap"], &server);
    let summary = project.run("apply --yes --json").exits(1).says("`unruly` crashed").summary();
    assert_eq!((&summary["applied"], &summary["failed"]), (&json!(["plain"]), &json!(["trap"])));
}

#[test]
fn a_flood_of_warnings_is_cut_off() {
    let run = project(&["chatty"], &Server::start()).ok("plan");
    assert!(run.all().contains("more than 200 warnings") && run.all().len() < 2_000_000);
}
