//! Removing files.

use lectern_sdk::Result;

use super::{Detail, Node, WholeFile, stat};
use crate::bytes::escape;
use crate::context::Context;
use crate::draft::Draft;
use crate::names::Form;
use crate::script::Parameter::{Stdin, Text};
use crate::script::{Access, Script, Step, shell};

pub const REMOVE_FILE: Script = Script {
    name: "remove-file",
    description: "remove a file or a symlink",
    access: Access::Write,
    parameters: &[Text("path")],
    text: shell!("remove-file"),
};

pub const REMOVE_PATHS: Script = Script {
    name: "remove-paths",
    description: "remove listed files, and listed directories that are empty",
    access: Access::Write,
    parameters: &[Stdin("listed")],
    text: shell!("remove-paths"),
};

/// What a path must still be for `remove-paths` to remove it.
#[derive(Clone, Copy)]
pub enum Only {
    File,
    EmptyFile,
    Link,
    NonDirectory,
    EmptyDirectory,
}

/// Removes paths in the order given.
pub fn remove_paths<'p>(cx: &Context, paths: impl Iterator<Item = (Only, &'p str)>) -> Step {
    let letter = |only| match only {
        Only::File => 'f',
        Only::EmptyFile => 'e',
        Only::Link => 'l',
        Only::NonDirectory => 'n',
        Only::EmptyDirectory => 'd',
    };
    let listed: String = paths.map(|(only, path)| format!("{} {}\n", letter(only), escape(path))).collect();
    REMOVE_PATHS.step().bytes("listed", listed).unknown_if(cx.uncertain, &["listed"])
}

/// Why a file goes.
#[derive(Clone, Copy)]
pub enum Removal {
    /// The declaration says so, whoever made it.
    Declared,
    /// Only if the host has released it.
    Released,
    /// A released object has left it behind.
    Incidental,
}

/// Removes a file, or a symlink but never what it points to.
pub async fn remove_file(cx: &Context<'_>, path: &str, removal: Removal) -> Result<Draft> {
    let (found, mut draft) = (stat(cx, path, Detail::default()).await?, Draft::default());
    let name = if found.exists() { found.name() } else { found.name_as(Form::File) };
    match removal {
        Removal::Declared => cx.objects.remove(name),
        Removal::Released if !cx.objects.is_released(&name) => return Ok(draft),
        Removal::Released | Removal::Incidental => cx.objects.mark_handled(&name),
    }
    if found.node == Node::Directory {
        cx.tolerate(found.in_the_way(path, "file").hint("remove a directory with the kind `directory`"))?;
    }
    if draft.compare(cx, path, found.summary(), None) {
        draft.effect(REMOVE_FILE.step().text("path", path));
    }
    Ok(draft)
}

/// Converges or removes a file that a kind generates.
pub async fn own_file(cx: &Context<'_>, file: &WholeFile) -> Result<Draft> {
    let mut draft =
        if cx.absent { remove_file(cx, &file.path, Removal::Declared).await? } else { file.assess(cx).await? };
    draft.remember("secret", file.secret);
    Ok(draft)
}
