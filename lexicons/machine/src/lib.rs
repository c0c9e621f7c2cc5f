//! The built-in lexicon for files, packages, services and accounts on a machine.
//!
//! A kind observes through read scripts, describes the difference as a [`draft::Draft`], and names the
//! write scripts that close it. Every script is in `scripts/`, and is fixed in the manifest.

mod context;
mod draft;
mod fields;
mod files;
mod kinds;
mod resource;
mod script;

use kinds::*;
use lectern_sdk::{Json, Lexicon, json};
use resource::Managed;
use script::Script;

const SCRIPTS: &[Script] = &[
    files::PROBE,
    files::READ_FILES,
    files::LIST_DIRECTORY,
    files::WRITE_FILE,
    files::CREATE_FILE,
    files::SET_ATTRIBUTES,
    files::REMOVE_FILE,
    files::MAKE_DIRECTORY,
    files::REMOVE_DIRECTORY,
    files::DELETE_DIRECTORY,
    directory::FIND_FOREIGN,
    directory::OWN_CONTENTS,
    task::CHECK_UNLESS,
    task::CHECK_ONLYIF,
    task::RUN_TASK,
];

/// What commands on `local` inherit.
const VARIABLES: &[&str] =
    &["PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_*", "TZ", "TMPDIR", "XDG_*", "SSH_AUTH_SOCK"];

fn access() -> Json {
    let commands: Json = SCRIPTS.iter().map(|script| (script.name, script.template())).collect();
    json!({"commands": commands, "variables": VARIABLES})
}

fn lexicon() -> Lexicon {
    Lexicon::new("machine", env!("CARGO_PKG_VERSION"), "Files, packages, services and accounts on machines")
        .access(access)
        .kind::<Managed<directory::Directory>>()
        .kind::<Managed<file::File>>()
        .kind::<Managed<task::Task>>()
}

lectern_sdk::export!(lexicon);
