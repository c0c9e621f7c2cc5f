//! State as released versions wrote it. Never change these fixtures; add a folder for a new format.

use std::fs;

use serde_json::Value as Json;

use super::{Backend, SECRET, on_both_stores, recorded, sqlite, unfinished};
use crate::support::{Project, guest, repository};

on_both_stores!(a_version_1_export_imports, a_version_2_export_imports, a_record_keeps_its_state_version);

fn fixture(name: &str) -> String {
    fs::read_to_string(repository().join("tests/fixtures/v1/state").join(name)).unwrap()
}

fn fixture_2(name: &str) -> String {
    fs::read_to_string(repository().join("tests/fixtures/v2/state").join(name)).unwrap()
}

/// The fixtures come from applying this project, changing `conf`, and applying with a failing `reload`.
fn project(backend: &Backend) -> Project {
    let project = backend.project(&fixture("lectern.yaml")).env("TOKEN", SECRET);
    project.write("out/conf", "two\n");
    project
}

fn assert_carries_on(project: &Project) {
    assert_eq!(recorded(project), ["conf", "reload", "seed"]);
    assert_eq!(unfinished(project), ["reload"]);
    project.ok("history").says("exit 0, 3 applied").says("exit 1, 1 applied, 1 failed");
    // `seed` has run with this very secret, and `reload` is owed.
    project.apply();
    assert!(!project.exists("seeded"));
    assert_eq!(project.read("reloads"), "two\n");
    project.assert_converged();
}

#[test]
fn a_version_1_file_opens() {
    let project = project(&Backend::Sqlite);
    project.write(".lectern/state.db", "");
    sqlite(&project).execute_batch(&fixture("state.sql")).unwrap();
    let expected: Json = serde_json::from_str(&fixture("export.json")).unwrap();
    assert_eq!(project.ok("state export").json()["runs"], expected["runs"]);
    assert_carries_on(&project);
}

fn a_version_1_export_imports(backend: &Backend) {
    let project = project(backend);
    project.write("export.json", fixture("export.json")).ok("state import export.json").never_says("another key");
    assert_carries_on(&project);
}

/// The fixtures come from applying this project, in another folder, where `found` and `hosts` were there already.
fn project_2(backend: &Backend) -> Project {
    let project = backend.project(&fixture_2("lectern.yaml")).env("FIXTURE_TOKEN", "not-a-real-token");
    project.write("out/deep/made", "not-a-real-token").write("found", "ours").write("hosts", "theirs\n10.0.0.1 db\n");
    project
}

fn assert_knows_what_it_made(project: &Project) {
    project.assert_converged();
    project.ok("destroy --yes").never_says("not-a-real-token");
    assert!(!project.exists("out"));
    assert_eq!((project.read("found"), project.read("hosts")), ("ours".into(), "theirs\n".into()));
}

#[test]
fn a_version_2_file_opens() {
    let project = project_2(&Backend::Sqlite);
    project.write(".lectern/state.db", "");
    sqlite(&project).execute_batch(&fixture_2("state.sql")).unwrap();
    assert_knows_what_it_made(&project);
}

fn a_version_2_export_imports(backend: &Backend) {
    let project = project_2(backend);
    project.write("export.json", fixture_2("export.json")).ok("state import export.json");
    assert_knows_what_it_made(&project);
}

/// The record is of state version 2, and the rogue lexicon knows only the first.
fn a_record_keeps_its_state_version(backend: &Backend) {
    let project = backend.project("stack: s\nresources:\n  it: { kind: rogue.act, with: {} }\n");
    project.write("rogue.wasm", fs::read(guest("rogue")).unwrap()).ok("lexicon install rogue.wasm --yes --no-confine");
    let fixture = fixture_2("export-with-state-version.json");
    project.write("export.json", &fixture).ok("state import export.json");
    for command in ["apply --yes", "destroy --yes"] {
        project.run(command).exits(1).says("state version 2").says("reads only up to 1");
    }
    let (kept, expected): (Json, Json) = (project.ok("state export").json(), serde_json::from_str(&fixture).unwrap());
    assert_eq!(kept["supplements"], expected["supplements"]);
    assert_eq!(kept["environments"]["default"]["it"]["record"], expected["environments"]["default"]["it"]["record"]);
}
