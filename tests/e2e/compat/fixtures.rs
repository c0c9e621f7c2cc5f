//! The stack as the release left it, kept as text. Never change these fixtures; record a new folder for a new format.

use std::fs;

use lectern_host::model::Manifest;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::files::{self, Files};
use super::stack::{FIXTURES, SAVED_PLAN, Stack};
use super::{assert_keeps, provided, release};
use crate::state::{Backend, sqlite};
use crate::support::{Project, Run, program, repository};

/// What the release did outside its state.
#[derive(Serialize, Deserialize)]
struct World {
    /// Those that differ from the project's.
    files: Files,
    /// The stand-in numbers its objects, so the same writes give the same ids.
    render: Vec<Write>,
}

#[derive(Serialize, Deserialize)]
struct Write {
    method: String,
    path: String,
    body: Json,
}

fn fixture(name: &str) -> String {
    fs::read_to_string(repository().join(FIXTURES).join(name)).unwrap()
}

/// The stack with everything but its state.
fn restored(backend: &Backend) -> Option<Stack> {
    let stack = Stack::new(backend)?;
    let world: World = serde_json::from_str(&fixture("world.json")).unwrap();
    files::write(&stack.project, &world.files);
    for Write { method, path, body } in world.render {
        stack.render.dashboard(&method, &path, body);
        stack.render.settle();
    }
    stack.project.write(SAVED_PLAN, fixture("plan.json"));
    Some(stack)
}

fn assert_opens_whole(stack: &Stack) {
    let released: Json = serde_json::from_str(&fixture("export.json")).unwrap();
    let (export, run) = (stack.project.ok("state export").json(), &released["runs"][0]);
    assert_keeps(&export["environments"], &released["environments"], "the records: ");
    let history = stack.project.ok(&format!("history {} --json", run["id"].as_str().unwrap())).json();
    assert_keeps(&history["run"], run, "the run: ");
    stack.assert_nothing_to_do();
}

#[test]
fn a_version_1_file_is_destroyed_with_the_same_ownership() {
    let Some(stack) = restored(&Backend::Sqlite) else { return };
    stack.project.write(".lectern/state.db", "");
    sqlite(&stack.project).execute_batch(&fixture("sqlite.sql")).unwrap();
    assert_opens_whole(&stack);
    stack.destroy();
}

#[test]
fn a_version_1_database_takes_a_change_and_keeps_its_ownership() {
    let Some(ref backend @ Backend::Postgres(ref server, ref database)) = Backend::postgres() else { return };
    let Some(stack) = restored(backend) else { return };
    server.restore(database, &fixture("postgres.sql"));
    assert_opens_whole(&stack);
    stack.change_and_destroy();
}

#[test]
fn a_version_1_export_keeps_its_ownership_when_the_declarations_go() {
    let Some(stack) = restored(&Backend::Sqlite) else { return };
    stack.project.write("../export.json", fixture("export.json")).ok("state import ../export.json");
    assert_opens_whole(&stack);
    stack.apply_and_drop_the_declarations();
}

/// It is that of the terraform lexicon, which uses most of the format.
#[test]
fn a_version_1_manifest_opens_whole_and_fits_the_schema() {
    let released: Json = serde_json::from_str(&fixture("manifest.json")).unwrap();
    let manifest: Manifest = serde_json::from_str(&fixture("manifest.json")).unwrap();
    assert_keeps(&serde_json::to_value(manifest).unwrap(), &released, "the manifest: ");
    let schema = fs::read_to_string(repository().join("wit/manifest.schema.json")).unwrap();
    jsonschema::validate(&serde_json::from_str(&schema).unwrap(), &released).unwrap();
}

#[test]
#[ignore = "writes fixtures; run scripts/compat --record FOLDER"]
fn record() {
    let folder = provided("LECTERN_RECORD");
    let save = |name: &str, text: &str| fs::write(folder.join(name), format!("{}\n", text.trim_end())).unwrap();
    let Stack { project, render } = Stack::applied_by_the_release(&Backend::Sqlite).expect("tofu");

    let (mut files, given) = (files::read(&project), files::read(&Project::copy_of(&format!("{FIXTURES}/project"))));
    files.retain(|path, entry| given.get(path) != Some(entry) || path.starts_with("out/"));
    let writes = render.requests().into_iter().filter(|request| request.method != "GET");
    let render = writes.map(|it| Write { method: it.method, path: it.path, body: it.body }).collect();
    save("world.json", &serde_json::to_string_pretty(&World { files, render }).unwrap());
    save("plan.json", &project.read(SAVED_PLAN));
    save("manifest.json", &format!("{:#}", release(&project, "lexicon show terraform --json").json()["manifest"]));

    let mut dump = project.command_of(&program("sqlite3").expect("sqlite3"), ".lectern/state.db .dump");
    save("sqlite.sql", &format!("PRAGMA journal_mode=WAL;\n{}", Run::from(dump.output().unwrap()).exits(0).stdout));
    let export = release(&project, "state export").stdout;
    save("export.json", &export);

    let Some(Backend::Postgres(server, database)) = Backend::postgres() else { panic!("this needs PostgreSQL") };
    let project = project.env("LECTERN_STATE", server.url(&database));
    release(project.write("../export.json", export), "state import ../export.json");
    save("postgres.sql", &server.dump(&database));
}
