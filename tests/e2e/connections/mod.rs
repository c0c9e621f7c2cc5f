//! Credential schemes and connections, against servers of the tests' own and a real MinIO.

mod aws;
mod consent;
mod kubeconfig;
mod minio;
mod oauth;
mod schemes;
mod server;
mod tokens;
mod transports;

use std::process::Command;

use serde_json::{Value as Json, json};

pub use crate::sandbox::rogue::saw;
use crate::support::{Project, Run, guest, program};

/// A project in which the lexicon `caller` is installed.
fn caller() -> Project {
    let project = Project::new("stack: s\n");
    project.write("caller.wasm", std::fs::read(guest("caller")).unwrap()).ok("lexicon install caller.wasm --yes");
    project
}

/// Sets up one endpoint, and declares calls to it. Each file in `secrets/` is the secret of its name.
fn declare<'a>(project: &'a Project, endpoint: &str, setting: Json, mut with: Json) -> &'a Project {
    with["endpoint"] = endpoint.into();
    let names = project.path("secrets").read_dir().into_iter().flatten();
    let names = names.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let secrets =
        serde_json::Map::from_iter(names.map(|name| (name.clone(), json!({"file": format!("secrets/{name}")}))));
    let file = json!({
        "stack": "s",
        "secrets": secrets,
        "lexicons": {"caller": {"endpoints": {endpoint: setting}}},
        "resources": {"it": {"kind": "caller.calls", "with": with}},
    });
    project.write("lectern.yaml", format!("{file:#}"))
}

/// Plans a resource that reads once.
fn read(project: &Project, endpoint: &str, setting: Json) -> Run {
    declare(project, endpoint, setting, json!({"reads": [1]})).run("plan -v")
}

/// Applies a resource that reads and then writes.
fn read_and_write(project: &Project, endpoint: &str, setting: Json) -> Run {
    declare(project, endpoint, setting, json!({"reads": [1], "post": "a=b"})).run("apply --yes -vv")
}

/// Checks the terminal, the lexicon, and all that the run stored.
#[track_caller]
fn assert_hidden(project: &Project, run: &Run, secrets: &[&str]) {
    let files = walkdir::WalkDir::new(project.path(".lectern")).into_iter().flatten();
    let stored = files.filter_map(|file| std::fs::read(file.path()).ok());
    let stored: String = stored.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).collect();
    for (place, text) in [("the terminal", run.all()), ("the lexicon", saw(run)), ("the state", stored)] {
        secrets.iter().for_each(|secret| assert!(!text.contains(secret), "{secret} reached {place}"));
    }
}

/// Runs a shell script in the project. None without `needs`.
fn shell(project: &Project, needs: &str, script: &str) -> Option<Run> {
    program(needs)?;
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(project.root()).env_clear().env("PATH", std::env::var_os("PATH")?);
    Some(Run::from(shell.output().unwrap()).exits(0))
}

/// Commits the project as the revision `base`. None without git.
#[cfg(target_os = "linux")]
fn commit_base(project: &Project) -> Option<Run> {
    shell(
        project,
        "git",
        "git init -q; git add .; git -c user.name=t -c user.email=t@example.com commit -qm base; git tag base",
    )
}
