//! What is not a usable lexicon is refused clearly, and the project stays as it was.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;

use serde_json::json;

use super::fixture::*;
use super::servers::Server;
use crate::support::Project;

fn files(project: &Project) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(project.root()).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap_or_default())).collect()
}

/// Offers `../bad.wasm` in place of an installed lexicon.
#[track_caller]
fn assert_refused(project: &Project, complaint: &str) {
    let before = files(project);
    project
        .run("lexicon install ../bad.wasm --yes --name notes")
        .exits(1)
        .says("cannot install ../bad.wasm")
        .says(complaint);
    assert!(files(project) == before, "the project changed");
}

#[track_caller]
fn assert_bytes_refused(bytes: &[u8], complaint: &str) {
    assert_refused(installed(&Server::start()).write("../bad.wasm", bytes), complaint);
}

fn renamed(from: &str, to: &str) -> Vec<u8> {
    regex::bytes::Regex::new(&regex::escape(from)).unwrap().replace_all(&original(), to.as_bytes()).into_owned()
}

#[test]
fn what_is_not_a_component() {
    assert_bytes_refused(b"", "empty");
    assert_bytes_refused(b"<html>Not found</html>", "not a WebAssembly component");
    assert_bytes_refused(b"\0asm\x01\0\0\0", "core WebAssembly module");
}

#[test]
fn a_truncated_component() {
    let whole = original();
    for length in [9, whole.len() / 2, whole.len() - 1] {
        assert_bytes_refused(&whole[..length], "truncated");
    }
}

#[test]
fn an_oversized_file() {
    let project = installed(&Server::start());
    File::create(project.path("../bad.wasm")).unwrap().set_len((100 << 20) + 1).unwrap();
    assert_refused(&project, "100 MiB");
}

#[test]
fn a_missing_file_or_a_folder() {
    let project = installed(&Server::start());
    assert_refused(&project, "cannot read");
    fs::create_dir(project.path("../bad.wasm")).unwrap();
    assert_refused(&project, "not a file");
}

#[test]
fn a_component_of_another_world() {
    assert_bytes_refused(b"\0asm\x0d\0\x01\0", "another world");
    assert_bytes_refused(&renamed("lectern:lexicon/broker", "lectern:lexicon/escape"), "lectern:lexicon/escape");
}

#[test]
fn a_newer_interface() {
    assert_bytes_refused(&renamed("@0.1.0", "@0.9.0"), "newer version of the lexicon interface: 0.9.0");
}

#[test]
fn a_manifest_whose_access_is_malformed() {
    let command = json!({"run": {"access": "read", "program": ["cat"], "args": [{"slot": "undeclared"}]}});
    assert_bytes_refused(&release(|release| release["access"]["commands"] = command), "manifest is invalid");
}

#[test]
fn a_lexicon_that_panics_shows_its_message_and_place() {
    let unfilled = fs::read(crate::support::guest("notes")).unwrap();
    let project = installed(&Server::start());
    assert_refused(project.write("../bad.wasm", unfilled), "crashed");
    let problem = project.run("lexicon show ../bad.wasm --json").exits(1).json()["errors"][0]["message"].to_string();
    assert!(problem.contains("a test has filled in the release") && problem.contains("notes/src/lib.rs:"), "{problem}");
}

#[test]
fn a_name_that_is_no_name() {
    let project = project(PROJECT, &Server::start());
    project.run("lexicon install notes.wasm --yes --name ../a.b").exits(1).says("cannot be a lexicon's name");
    assert!(!project.exists("lectern.lock"));
}
