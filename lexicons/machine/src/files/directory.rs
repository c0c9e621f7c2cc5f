//! Making, listing and removing directories.

use lectern_sdk::Result;

use super::{Attributes, Detail, Node, stat};
use crate::bytes::spell;
use crate::context::{Context, records};
use crate::draft::Draft;
use crate::script::Parameter::Text;
use crate::script::{Access, Script, shell};

pub const MAKE_DIRECTORY: Script = Script {
    name: "make-directory",
    description: "make a directory and set its owner and mode",
    access: Access::Write,
    parameters: &[Text("path"), Text("owner"), Text("group"), Text("mode")],
    text: shell!("lib/attributes", "make-directory"),
};

pub const LIST_DIRECTORY: Script = Script {
    name: "list-directory",
    description: "list what is under a directory",
    access: Access::Read,
    parameters: &[Text("path"), Text("first")],
    text: shell!("list-directory"),
};

pub const REMOVE_DIRECTORY: Script = Script {
    name: "remove-directory",
    description: "remove a directory that holds no files",
    access: Access::Write,
    parameters: &[Text("path")],
    text: shell!("remove-directory"),
};

pub const DELETE_DIRECTORY: Script = Script {
    name: "delete-directory",
    description: "delete a directory and everything in it",
    access: Access::LosesData,
    parameters: &[Text("path")],
    text: shell!("delete-directory"),
};

/// Something under a directory.
pub struct Item {
    /// From the directory.
    pub path: String,
    pub is_directory: bool,
}

/// Lists parents before their children, and follows no symlink.
pub async fn list_directory(cx: &Context<'_>, path: &str) -> Result<Vec<Item>> {
    let answer = cx.read(LIST_DIRECTORY.command().text("path", path)).await?;
    let item = |(letter, path): (&u8, &[u8])| Item { path: spell(path), is_directory: *letter == b'd' };
    let mut items: Vec<_> = records(&answer).filter_map(<[u8]>::split_first).map(item).collect();
    items.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(items)
}

/// Whether anything but directories is under it.
pub async fn holds_files(cx: &Context<'_>, path: &str) -> Result<bool> {
    let answer = cx.read(LIST_DIRECTORY.command().text("path", path).text("first", "yes")).await?;
    Ok(records(&answer).any(|record| !record.starts_with(b"d")))
}

/// A symlink to a directory will do, as long as nothing has to be set through it.
pub async fn make_directory(cx: &Context<'_>, path: &str, attributes: &Attributes) -> Result<Draft> {
    let found = stat(cx, path, Detail { names: attributes.has_accounts(), ..Detail::default() }).await?;
    let attributes = attributes.managed(cx, found.exists());
    let fits = found.node == Node::Directory || (found.is_directory() && attributes.is_empty());
    if found.exists() && !fits {
        cx.tolerate(found.in_the_way(path, "directory"))?;
    }
    let mut draft = Draft { is_new: !found.exists(), ..Draft::default() };
    let before = if fits { Some(attributes.found(&found)) } else { found.summary() };
    if draft.compare(cx, path, before, Some(attributes.wanted())) {
        draft.effect(attributes.fill(MAKE_DIRECTORY.step().text("path", path)));
    }
    Ok(draft)
}

/// The turns that a directory's removal waits, so that what is inside it goes first.
pub fn after_its_contents(path: &str) -> usize {
    32_usize.saturating_sub(path.matches('/').count()).max(2)
}
