//! Removing files, and what a resource leaves behind when its path changes.

use std::cell::RefCell;
use std::collections::BTreeSet;

use lectern_sdk::Result;

use super::{Detail, Node, WholeFile, stat};
use crate::context::Context;
use crate::draft::Draft;
use crate::fields::path_claim;
use crate::script::Parameter::Text;
use crate::script::{Access, Script, shell};

pub const REMOVE_FILE: Script = Script {
    name: "remove-file",
    description: "remove a file or a symlink",
    access: Access::Write,
    parameters: &[Text("path")],
    text: shell!("remove-file"),
};

thread_local!(static HELD: RefCell<BTreeSet<String>> = RefCell::default());

/// Notes what a resource of this batch claims, so that no other clears it away.
pub fn hold(claims: &[String]) {
    HELD.with_borrow_mut(|held| held.extend(claims.iter().cloned()));
}

pub fn is_held(claim: &str) -> bool {
    HELD.with_borrow(|held| held.contains(claim))
}

/// Removes a file, or a symlink but never what it points to.
pub async fn remove_file(cx: &Context<'_>, path: &str) -> Result<Draft> {
    let found = stat(cx, path, Detail::default()).await?;
    if found.node == Node::Directory {
        cx.tolerate(found.in_the_way(path, "file").hint("remove a directory with the kind `directory`"))?;
    }
    let mut draft = Draft::default();
    if draft.compare(cx, path, found.summary(), None) {
        draft.effect(REMOVE_FILE.step().text("path", path));
    }
    Ok(draft)
}

/// Converges or removes a file that a kind generates, in place of any that it made under an earlier name.
pub async fn own_file(cx: &Context<'_>, file: &WholeFile) -> Result<Draft> {
    let mut draft = if cx.absent { remove_file(cx, &file.path).await? } else { file.assess(cx).await? };
    move_file(cx, &file.path, &mut draft).await?;
    draft.remember("secret", file.secret);
    Ok(draft)
}

/// Records the file's path, and removes the one that Lectern made under an earlier path.
pub async fn move_file(cx: &Context<'_>, path: &str, draft: &mut Draft) -> Result<()> {
    draft.remember("path", path);
    if let Some(former) = cx.former("path", path) {
        let removal = remove_file(cx, former).await?;
        if !is_held(&path_claim(former)) {
            draft.supersede(removal);
        }
    }
    Ok(())
}
