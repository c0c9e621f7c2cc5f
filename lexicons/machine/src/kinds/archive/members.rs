//! What an archive put in its folder.
//!
//! A plan cannot know that, so the host tracks the unpacking as one object, and the members are in the record.

use std::collections::{BTreeMap, BTreeSet};

use lectern_sdk::{Json, Problem, Result, json, try_join_all};
use serde::{Deserialize, Serialize};

use super::Archive;
use crate::bytes::escape;
use crate::context::Context;
use crate::fields::Mode;
use crate::files::{self, Detail, Node, Stat};
use crate::names::{self, Form};

const DIRECTORY: &str = "directory";
/// How many paths an entry names.
const MOST_SHOWN: usize = 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct Member {
    /// Nothing was there before.
    pub made: bool,
    /// As [`Archive::describe`] gives it.
    pub is: String,
}

impl Member {
    fn is_directory(&self) -> bool {
        self.is.starts_with(DIRECTORY)
    }
}

/// By path from the folder.
pub type Members = BTreeMap<String, Member>;

/// By folder. It has several while a change of `path` is unfinished.
pub type Folders = BTreeMap<String, Members>;

pub fn folders_in(record: &Json) -> Result<Folders> {
    let folders = Option::deserialize(record).map_err(|_| Problem::failed("its record of what it unpacked is damaged"));
    folders.map(Option::unwrap_or_default)
}

/// The first few, and how many more there are.
pub fn abridged(paths: &[&str]) -> Json {
    let more = paths.len().checked_sub(MOST_SHOWN + 1).map(|more| format!("and {} more", more + 1));
    paths.iter().take(MOST_SHOWN).map(|path| path.to_string()).chain(more).collect()
}

async fn stat_all(
    cx: &Context<'_>,
    top: &str,
    paths: impl Iterator<Item = &String>,
    sha256: bool,
) -> Result<Vec<Stat>> {
    let stat = async |path| files::stat(cx, &format!("{top}/{path}"), Detail { sha256, names: false }).await;
    try_join_all(paths.map(stat)).await
}

/// Whether another resource has a say in it, or in something within it.
fn is_others(cx: &Context, top: &str, path: &str) -> bool {
    let (nested, path) = (&cx.objects.custody.nested, format!("{top}/{path}"));
    [Form::Directory, Form::File, Form::Link].into_iter().any(|form| {
        let key = cx.objects.key(&names::node(&path, form));
        let inside = format!("{key}/");
        nested.contains_key(&key)
            || nested.range(inside.clone()..).next().is_some_and(|(other, _)| other.starts_with(&inside))
    })
}

/// A line of the list that `place-archive` reads.
fn listed(word: &str, path: &str) -> String {
    format!("{word} {}\n", escape(path))
}

/// What goes unless the next archive has it too.
pub fn superseded(cx: &Context, top: &str, members: &Members) -> String {
    let own = members.iter().rev().filter(|(path, member)| member.made && !is_others(cx, top, path));
    own.map(|(path, member)| listed(if member.is_directory() { "d" } else { "-" }, path)).collect()
}

/// The paths that it made and that are still there, and the list that removes them.
pub async fn remains<'m>(cx: &Context<'_>, top: &str, members: &'m Members) -> Result<(Vec<&'m str>, String)> {
    let made: Vec<_> = members.iter().filter(|(_, member)| member.made).collect();
    let found = stat_all(cx, top, made.iter().map(|(path, _)| *path), false).await?;
    let (mut paths, mut lines) = (Vec::new(), Vec::new());
    for ((path, member), found) in made.into_iter().zip(found) {
        let is_direct = found.path == format!("{top}/{path}");
        if !found.exists() || !is_direct || member.is_directory() != (found.node == Node::Directory) {
            continue;
        }
        cx.objects.mark_handled(&found.name());
        if member.is_directory() {
            lines.push(listed("d", path));
        } else {
            cx.objects.forbid(found.name());
            lines.push(listed(&found.inode.to_string(), path));
        }
        paths.push(path.as_str());
    }
    Ok((paths, lines.into_iter().rev().collect()))
}

impl Archive {
    /// What is compared of a member.
    fn describe(&self, found: &Stat) -> String {
        let what = match &found.node {
            Node::Directory if self.dir_mode.is_none() => DIRECTORY.into(),
            Node::Directory => format!("{DIRECTORY} {}", Mode(found.mode)),
            Node::File => format!("file {} {}", Mode(found.mode), found.sha256.as_deref().unwrap_or_default()),
            Node::Symlink { target, .. } => format!("symlink {target}"),
            _ => found.type_name().into(),
        };
        let accounts = [(&self.owner, &found.owner), (&self.group, &found.group)].into_iter();
        accounts.filter(|(declared, _)| declared.is_some()).fold(what, |what, (_, [id, _])| format!("{what} {id}"))
    }

    /// The members that are no longer as they were unpacked, apart from those that another resource changes.
    pub(super) async fn altered<'m>(&self, cx: &Context<'_>, top: &str, members: &'m Members) -> Result<Vec<&'m str>> {
        let found = stat_all(cx, top, members.keys(), true).await?;
        let is_altered = |((path, member), found): &((&String, &Member), Stat)| {
            self.describe(found) != member.is && !(found.exists() && is_others(cx, top, path))
        };
        Ok(members.iter().zip(found).filter(is_altered).map(|((path, _), _)| path.as_str()).collect())
    }

    /// The members that are waiting in `staged`. Fails if something that it did not make is in the way of one.
    pub(super) async fn survey(&self, cx: &Context<'_>, staged: &str, top: &str, old: &Members) -> Result<Members> {
        let paths: Vec<_> = files::list_directory(cx, staged).await?.into_iter().map(|item| item.path).collect();
        if paths.is_empty() {
            return Err(Problem::failed("the archive holds nothing to unpack"));
        }
        let (new, present) = (stat_all(cx, staged, paths.iter(), true), stat_all(cx, top, paths.iter(), false));
        let (new, present) = lectern_sdk::join(new, present).await;
        let (mut members, mut new_directories) = (Members::new(), BTreeSet::new());
        for ((path, new), present) in paths.iter().zip(new?).zip(present?) {
            if new.node == Node::Special {
                let problem = Problem::failed(format!("the archive's member {path} is a device, pipe or socket"));
                return Err(problem.hint("leave it out with `exclude`"));
            }
            let is_free =
                !present.exists() || path.rsplit_once('/').is_some_and(|(parent, _)| new_directories.contains(parent));
            let (is_directory, meets_directory) = (new.node == Node::Directory, present.node == Node::Directory);
            let is_own = old.get(path).is_some_and(|old| old.made && old.is_directory() == meets_directory);
            if !is_free && !is_own && (is_directory != meets_directory || present.node == Node::Special) {
                return Err(present.in_the_way(&format!("{}/{path}", self.path), new.type_name()));
            }
            if is_directory && (is_free || !meets_directory) {
                new_directories.insert(path.as_str());
            }
            members.insert(path.clone(), Member { made: is_free || is_own, is: self.describe(&new) });
        }
        Ok(members)
    }
}

/// `record` with these members for the folder `top`.
pub fn with_members(mut record: Json, top: &str, members: &Members) -> Json {
    record["folders"][top] = json!(members);
    record
}
