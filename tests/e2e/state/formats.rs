//! State as released versions wrote it. Never change these fixtures; add a folder for a new format.

use std::fs;

use serde_json::Value as Json;

use super::{Backend, SECRET, on_both_stores, recorded, sqlite, unfinished};
use crate::support::{Project, repository};

on_both_stores!(a_version_1_export_imports);

fn fixture(name: &str) -> String {
    fs::read_to_string(repository().join("tests/fixtures/v1/state").join(name)).unwrap()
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
