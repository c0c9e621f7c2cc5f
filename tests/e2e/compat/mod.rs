//! Today's binary carries on from what the release left.
//!
//! `fixtures` does so from text, in every test run. The ignored tests run the release itself, for `scripts/compat`.

mod components;
mod files;
mod fixtures;
mod live;
mod names;
mod stack;

use std::path::PathBuf;

use serde_json::Value as Json;

use crate::support::{Project, Run};

/// A path that `scripts/compat` provides.
fn provided(variable: &str) -> PathBuf {
    std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set; run scripts/compat")).into()
}

/// Runs the released binary, and expects exit code 0.
#[track_caller]
fn release(project: &Project, args: &str) -> Run {
    Run::from(project.command_of(&provided("LECTERN_RELEASE"), args).output().unwrap()).exits(0)
}

/// Today's JSON may have more fields than the release's, and differs in nothing else.
#[track_caller]
fn assert_keeps(today: &Json, released: &Json, place: &str) {
    match (today, released) {
        (Json::Object(_), Json::Object(fields)) => {
            fields.iter().for_each(|(name, value)| assert_keeps(&today[name], value, &format!("{place}/{name}")));
        }
        (Json::Array(new), Json::Array(old)) if new.len() == old.len() => {
            (0..old.len()).for_each(|at| assert_keeps(&new[at], &old[at], &format!("{place}/{at}")));
        }
        _ => assert_eq!(today, released, "{place} is not as in the release"),
    }
}

/// Both binaries give the same answer to a command that only reads.
#[track_caller]
fn assert_same_answer(project: &Project, args: &str) {
    let args = format!("{args} --json");
    let released = release(project, &args).json();
    assert_keeps(&project.ok(&args).json(), &released, &format!("`{args}`: "));
}
