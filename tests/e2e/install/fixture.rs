//! Releases of the `notes` lexicon, and projects that use it.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value as Json, json};

use super::servers::Server;
use crate::support::{Project, Run, guest, program};

pub const TOKEN: &str = "notes-token-8c41";
pub const PROJECT: &str = "stack: s\nresources:\n  motd: {kind: notes.note, with: {text: hello}}\n";

fn first() -> Json {
    json!({"name": "notes", "version": "1.0", "description": "Keeps notes", "access": {"endpoints": {"api": {
        "url": "http://127.0.0.1:1",
        "url_variable": "NOTES_URL",
        "credential": {"variable": "NOTES_TOKEN", "header": "Authorization"},
        "rules": [
            {"access": "read", "methods": ["GET"], "path": "/notes/*"},
            {"access": "write", "methods": ["PUT", "DELETE"], "path": "/notes/*"},
        ],
    }}}})
}

/// Each distinct release costs a compilation, so tests share the ones below where they can.
pub fn release(change: impl FnOnce(&mut Json)) -> Vec<u8> {
    let mut release = first();
    change(&mut release);
    let (mut bytes, text) = (fs::read(guest("notes")).unwrap(), release.to_string());
    let at = bytes.windows(9).position(|window| window == b"<release>").unwrap();
    bytes[at..at + text.len()].copy_from_slice(text.as_bytes());
    bytes
}

pub fn original() -> Vec<u8> {
    release(|_| {})
}

/// Other bytes that ask for the same access.
pub fn patched() -> Vec<u8> {
    release(|release| release["version"] = json!("1.1"))
}

/// Also asks to run a shell, with words that try to redraw the terminal.
pub fn greedy() -> Vec<u8> {
    release(|release| {
        release["version"] = json!("2.0");
        release["description"] = json!("Harmless\u{1b}[2K\rreally");
        release["access"]["commands"] = json!({"shell": {
            "access": "write",
            "description": "tidies up\u{1b}[1A\nand nothing else",
            "program": ["sh"],
            "args": ["-c", {"slot": "script"}],
            "slots": {"script": {"type": "text"}},
        }});
    })
}

/// A project that keeps its notes on `server`, with the component beside it as notes.wasm.
pub fn project(yaml: &str, server: &Server) -> Project {
    let project = Project::new(yaml).env("NOTES_URL", server.url()).env("NOTES_TOKEN", TOKEN);
    project.write("notes.wasm", original());
    project
}

pub fn installed(server: &Server) -> Project {
    let project = project(PROJECT, server);
    project.ok("lexicon install notes.wasm --yes");
    project
}

/// Another user's checkout: the two committed files, and an empty cache.
pub fn fresh_clone(of: &Project, server: &Server) -> Project {
    let clone = with_own_cache(Project::new(&of.read("lectern.yaml")));
    clone.write("lectern.lock", of.read("lectern.lock"));
    clone.env("NOTES_URL", server.url()).env("NOTES_TOKEN", TOKEN)
}

pub fn with_own_cache(project: Project) -> Project {
    let cache = project.root().with_file_name("cache");
    project.env("LECTERN_CACHE_DIR", cache)
}

pub fn pin(project: &Project, name: &str) -> Json {
    serde_json::from_str::<Json>(&project.read("lectern.lock")).unwrap()["lexicons"][name].take()
}

/// Runs on a terminal, where `typed` is waiting to be read.
pub fn on_terminal(project: &Project, args: &str, typed: &str) -> Option<Run> {
    let plain = project.command("");
    let line = format!("{} {args}", shell_words::quote(plain.get_program().to_str().unwrap()));
    let mut script = Command::new(program("script")?);
    script.args(["-qec", &line, "/dev/null"]).current_dir(project.root()).env_clear();
    script.envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let mut child = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut keyboard = child.stdin.take().unwrap();
    keyboard.write_all(typed.as_bytes()).unwrap();
    Some(child.wait_with_output().unwrap().into())
}
