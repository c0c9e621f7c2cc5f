//! A rule's conditions at consent, in the lock file, and through updates.

use serde_json::{Value as Json, json};

use super::fixture::*;
use super::servers::Server;

fn with_dry_runs(values: Json) -> Vec<u8> {
    release(|release| {
        let rule =
            json!({"access": "read", "methods": ["PUT"], "path": "/notes/*", "when": {"query": {"dryRun": values}}});
        release["access"]["endpoints"]["api"]["rules"].as_array_mut().unwrap().push(rule);
    })
}

#[test]
fn conditions_are_shown_and_locked_and_a_looser_one_needs_consent() {
    let server = Server::start();
    let project = project(PROJECT, &server);
    project.write("notes.wasm", with_dry_runs(json!("All")));
    project.run("lexicon install notes.wasm").exits(3).says("PUT only with the query parameter dryRun=All");
    project.ok("lexicon install notes.wasm --yes -v").says("/notes/* only with the query parameter dryRun=All");
    let rule = pin(&project, "notes")["grant"]["endpoints"]["api"]["rules"][2].take();
    assert_eq!((&rule["path"], &rule["when"]), (&json!("/notes/*"), &json!({"query": {"dryRun": "All"}})));
    let (lock, shown) = (project.read("lectern.lock"), project.ok("lexicon show notes --json").json());
    assert!(lock.contains("\"format\": 2") && shown["manifest"]["format"] == 2, "{lock}");
    project.ok("plan");

    project.write("notes.wasm", with_dry_runs(json!(["All", "None"])));
    project.run("lexicon update").exits(3).says("New or wider access").says("dryRun=All|None");
    assert_eq!(project.read("lectern.lock"), lock);
    project.ok("lexicon update --yes");
    project.write("notes.wasm", with_dry_runs(json!("All"))).ok("lexicon update").says("updated: notes");
}
