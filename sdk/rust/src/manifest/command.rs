//! Commands, their slots, and what they need when they are confined.

use super::{with, with_item, with_member};
use crate::{Json, json};

builder! {
    /// A command whose arguments and environment the host builds from typed slots.
    Template
}

impl Template {
    /// May be run at any time. Of `programs`, the first that is found runs.
    pub fn read(programs: &[&str]) -> Self {
        Self(json!({"access": "read", "program": programs}))
    }

    /// May only be an effect.
    pub fn write(programs: &[&str]) -> Self {
        Self(json!({"access": "write", "program": programs}))
    }

    /// Adds a literal, or an [`Argument::slot`].
    pub fn arg(self, argument: impl Into<Argument>) -> Self {
        Self(with_item(self.0, "args", argument.into()))
    }

    pub fn env(self, name: &str, value: impl Into<Argument>) -> Self {
        Self(with_member(self.0, "env", name, value.into()))
    }

    pub fn slot(self, name: &str, slot: Slot) -> Self {
        Self(with_member(self.0, "slots", name, slot))
    }

    /// What it does, in a few words.
    pub fn description(self, words: &str) -> Self {
        Self(with(self.0, "description", words))
    }

    /// A declared slot that names the program instead, when it is set.
    pub fn program_slot(self, name: &str) -> Self {
        Self(with(self.0, "program_slot", name))
    }

    /// A declared slot whose map gives further variables.
    pub fn env_slot(self, name: &str) -> Self {
        Self(with(self.0, "env_slot", name))
    }

    /// The input or declared slot that is sent as standard input.
    pub fn stdin_slot(self, name: &str) -> Self {
        Self(with(self.0, "stdin_slot", name))
    }

    /// The slot with the folder to run in.
    pub fn cwd_slot(self, name: &str) -> Self {
        Self(with(self.0, "cwd_slot", name))
    }

    /// A declared slot whose boolean overrides the machine's `sudo`.
    pub fn sudo_slot(self, name: &str) -> Self {
        Self(with(self.0, "sudo_slot", name))
    }

    /// Has `plan --export` save its output.
    pub fn export(self, extension: &str) -> Self {
        Self(with(self.0, "export", extension))
    }

    /// Runs on the resource's machine.
    pub fn on_machine(self) -> Self {
        Self(with(self.0, "on_machine", true))
    }

    /// Holds a lock on the lexicon's cache while it runs.
    pub fn locks_cache(self) -> Self {
        Self(with(self.0, "locks_cache", true))
    }

    /// Is interrupted once and awaited, however long that takes.
    pub fn never_kill(self) -> Self {
        Self(with(self.0, "never_kill", true))
    }

    /// It also needs `--allow-data-loss`.
    pub fn loses_data(self) -> Self {
        Self(with(self.0, "loses_data", true))
    }
}

builder! {
    /// One argument, or one variable's value. A `&str` is a literal one.
    Argument
}

impl From<&str> for Argument {
    fn from(literal: &str) -> Self {
        Self(literal.into())
    }
}

impl Argument {
    /// Left out when the slot is empty or a false flag, and repeated for a list.
    pub fn slot(name: &str) -> Self {
        Self(json!({"slot": name}))
    }

    /// A slot's value between two literals.
    pub fn between(prefix: &str, slot: &str, suffix: &str) -> Self {
        Self(json!({"prefix": prefix, "slot": slot, "suffix": suffix}))
    }

    /// An option that is left out when one of these variables already holds it.
    pub fn unless_in(prefix: &str, slot: &str, variables: &[&str]) -> Self {
        Self(json!({"prefix": prefix, "slot": slot, "unless_in": variables}))
    }
}

builder! {
    /// A place in a command that the lexicon or the host fills. `from` and `per` hold pointers below `/with`, `/config`
    /// or `/args`. The host refuses an option that the slot's type does not take.
    Slot
}

/// What a command learns of a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PathRead {
    Names,
    Checksum,
    Content,
}

impl Slot {
    /// A string from the lexicon.
    pub fn text() -> Self {
        Self(json!({"type": "text"}))
    }

    /// Any number of them.
    pub fn texts() -> Self {
        Self(json!({"type": "texts"}))
    }

    /// A boolean from the lexicon.
    pub fn flag() -> Self {
        Self(json!({"type": "flag"}))
    }

    /// Bytes, JSON or a project file from the lexicon.
    pub fn input() -> Self {
        Self(json!({"type": "input"}))
    }

    /// The first of the user's own fields that is set.
    pub fn declared(from: &[&str]) -> Self {
        Self(json!({"type": "declared", "from": from}))
    }

    /// The same, as a path from the project's root.
    pub fn declared_path(from: &[&str]) -> Self {
        Self(json!({"type": "declared", "from": from, "as": "path"}))
    }

    /// The path of a private file that holds it.
    pub fn declared_file(from: &[&str]) -> Self {
        Self(json!({"type": "declared", "from": from, "as": "file"}))
    }

    /// A file that a read has made, shared by slot name.
    pub fn artifact() -> Self {
        Self(json!({"type": "artifact"}))
    }

    /// The path at which a read makes one.
    pub fn new_artifact() -> Self {
        Self(json!({"type": "artifact", "creates": true}))
    }

    /// A private folder for the resource, and another for other values at `per`.
    pub fn workdir(per: &[&str]) -> Self {
        Self(json!({"type": "workdir", "per": per}))
    }

    /// A private folder for the lexicon.
    pub fn cache() -> Self {
        Self(json!({"type": "cache"}))
    }

    /// The folder of the declaring file.
    pub fn base() -> Self {
        Self(json!({"type": "base"}))
    }

    /// A path from the lexicon, which the host checks.
    pub fn path(reads: PathRead) -> Self {
        Self(json!({"type": "path", "reads": reads}))
    }

    /// Any number of them.
    pub fn paths(reads: PathRead) -> Self {
        Self(json!({"type": "paths", "reads": reads}))
    }

    /// A private JSON file with the user's map.
    pub fn variables(from: &str) -> Self {
        Self(json!({"type": "variables", "from": from}))
    }

    /// An input with the project file that the user's field names.
    pub fn project_file(from: &str) -> Self {
        Self(json!({"type": "project_file", "from": from}))
    }

    /// A flag that the host sets when the resource is being deleted.
    pub fn deletion(shown_by: &[&str], lists: &str) -> Self {
        Self(json!({"type": "deletion", "shown_by": shown_by, "lists": lists}))
    }

    /// An input with several approved effects.
    pub fn batch() -> Self {
        Self(json!({"type": "batch"}))
    }

    /// The folder to work in. Give its further fields with [`Slot::option`].
    pub fn folder(name: &str) -> Self {
        Self(json!({"type": "folder", "name": name}))
    }

    /// A regular expression that the whole of a text must match.
    pub fn pattern(self, pattern: &str) -> Self {
        Self(with(self.0, "pattern", pattern))
    }

    /// A text or an input may be left out.
    pub fn optional(self) -> Self {
        Self(with(self.0, "optional", true))
    }

    /// The end of a private file's name.
    pub fn suffix(self, suffix: &str) -> Self {
        Self(with(self.0, "suffix", suffix))
    }

    /// Globs of the paths whose content may be read although no declaration names them.
    pub fn also(self, globs: &[&str]) -> Self {
        Self(with(self.0, "also", globs))
    }

    /// Any other field that `wit/manifest.schema.json` gives the slot's type.
    pub fn option(self, name: &str, value: impl Into<Json>) -> Self {
        Self(with(self.0, name, value))
    }
}

builder! {
    /// What local commands need when they are confined.
    Need
}

impl Need {
    /// For these commands, or with none for all.
    pub fn of(commands: &[&str]) -> Self {
        Self(json!({"commands": commands}))
    }

    pub fn read(self, path: NeededPath) -> Self {
        Self(with_item(self.0, "read", path))
    }

    pub fn write(self, path: NeededPath) -> Self {
        Self(with_item(self.0, "write", path))
    }

    /// A public host, as `NAME`, `NAME:PORT` or `*.DOMAIN`.
    pub fn host(self, host: &str) -> Self {
        Self(with_item(self.0, "hosts", host))
    }

    /// The name of a large folder that the commands never use.
    pub fn unused(self, name: &str) -> Self {
        Self(with_item(self.0, "unused", name))
    }
}

builder! {
    /// Paths that confined commands may use.
    NeededPath
}

impl NeededPath {
    /// From the project's root, absolute, or starting with `~` or a `$VARIABLE`.
    pub fn fixed(path: &str) -> Self {
        Self(json!(path))
    }

    /// Those in the user's own field.
    pub fn declared(pointer: &str) -> Self {
        Self(json!({"declared": pointer}))
    }

    /// The folders that hold them.
    pub fn folder_of(pointer: &str) -> Self {
        Self(json!({"folder_of": pointer}))
    }

    /// Those that the lexicon puts in a text slot. A folder to write may hold only files that match `holding`.
    pub fn slot(name: &str, holding: &[&str]) -> Self {
        Self(json!({"slot": name, "holding": holding}))
    }

    /// Those that the pattern's first group finds in the files.
    pub fn named_in(files: &[&str], pattern: &str) -> Self {
        Self(json!({"named_in": files, "pattern": pattern}))
    }
}
