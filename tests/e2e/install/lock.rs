//! `lectern.lock` decides what runs.

use std::fs;

use lectern_host::model::sha256;

use super::fixture::*;
use super::servers::Server;
use crate::support::repository;

#[test]
fn a_source_that_is_not_pinned_names_the_install_command() {
    let server = Server::start();
    let url = server.put("/notes.wasm", original());
    let project = project(&format!("{PROJECT}lexicons:\n  notes: {{source: '{url}'}}\n"), &server);
    for command in ["validate", "plan", "apply --yes", "lexicon verify"] {
        project.run(command).exits(1).says("lectern lexicon install");
    }
    project.ok("lexicon list").says("not installed");
    assert_eq!(server.requests(), Vec::<String>::new());
    project.ok("lexicon install --yes").says("installed: notes 1.0");
    project.ok("validate");

    project.edit("lectern.yaml", &url, &server.put("/next.wasm", patched()));
    project.run("plan").exits(1).says("lectern lexicon install");
    project.run("lexicon install").exits(3);
    project.ok("lexicon install --yes").says("notes 1.1");
}

#[test]
fn a_changed_file_is_refused_until_it_is_reviewed() {
    let server = Server::start();
    let project = installed(&server);
    project.write("notes.wasm", patched());
    for command in ["apply --yes", "lexicon verify", "lexicon install --yes"] {
        project.run(command).exits(1).says("has changed").says("lectern lexicon update notes");
    }
    assert_eq!(server.requests(), Vec::<String>::new());
    project.ok("lexicon update");
    project.apply();
}

#[test]
fn a_path_is_pinned_from_the_root_wherever_it_was_typed() {
    let project = project(PROJECT, &Server::start());
    project.write("deep/notes.wasm", original());
    project.ok("-C deep lexicon install ./notes.wasm --yes").never_says("outside the project");
    assert_eq!(pin(&project, "notes")["source"], "deep/notes.wasm");
}

#[test]
fn a_file_that_is_gone_still_runs_from_the_cache() {
    let project = project(PROJECT, &Server::start());
    project.write("../elsewhere.wasm", original());
    project.ok("lexicon install ../elsewhere.wasm --yes").says("outside the project");
    fs::remove_file(project.path("../elsewhere.wasm")).unwrap();
    project.ok("validate");
    project.ok("lexicon verify").says("only the cached copy");
}

#[test]
fn a_project_with_environments_installs_without_choosing_one() {
    let project = project(&format!("{PROJECT}environments: {{prod: {{}}, staging: {{}}}}\n"), &Server::start());
    project.ok("lexicon install notes.wasm --yes");
    project.ok("validate --env prod");
}

#[test]
fn a_damaged_widened_or_newer_lock_file_is_refused_and_kept() {
    let project = installed(&Server::start());
    let good = project.read("lectern.lock");
    let cases = [
        (good.replace("\"format\": 1", "\"format\": 3, \"novelty\": true"), "newer format"),
        (format!("<<<<<<< HEAD\n{good}"), "line 1"),
        (good.replace(&sha256(&original()), "../../elsewhere"), "64 hex digits"),
        (good.replace("/notes/*", "/**"), "more than it asks for"),
    ];
    for (text, complaint) in cases {
        project.write("lectern.lock", &text);
        project.run("plan").exits(1).says(complaint);
        project.run("lexicon install --yes").exits(1).says(complaint);
        assert_eq!(project.read("lectern.lock"), text);
    }
}

#[test]
fn installs_at_the_same_time_all_reach_the_lock_file() {
    let project = installed(&Server::start());
    let names = ["a", "b", "c", "d"];
    let runs =
        names.map(|name| project.command(&format!("lexicon install notes.wasm --yes --name {name}")).spawn().unwrap());
    for run in runs {
        assert!(run.wait_with_output().unwrap().status.success());
    }
    assert!(names.iter().chain(&["notes"]).all(|name| pin(&project, name).is_object()));
}

#[test]
fn a_lock_file_of_format_1_still_opens() {
    let server = Server::start();
    let project = project(PROJECT, &server);
    // The component's bytes depend on the compiler, so the fixture cannot hold their digest.
    let fixture = fs::read_to_string(repository().join("tests/fixtures/v1/lectern.lock")).unwrap();
    project.write("lectern.lock", fixture.replace(&"0".repeat(64), &sha256(&original())));
    let listed = project.ok("lexicon list --json").json();
    let signers = listed["lexicons"].as_array().unwrap().iter().filter_map(|lexicon| lexicon["signer"].as_str());
    assert_eq!(signers.filter(|signer| signer.starts_with("RW")).count(), 1);
    project.apply();
    project.run("destroy --yes").exits(6);
    assert_eq!(server.text("/notes/motd").as_deref(), Some("hello"));
}
