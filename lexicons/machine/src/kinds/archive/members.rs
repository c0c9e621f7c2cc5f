//! What an archive put in its folder.
//!
//! A plan cannot know that, so the host tracks the unpacking as one object, and the members are in the record. Later
//! plans report them, but only to keep other resources from undoing them.

use std::collections::{BTreeMap, BTreeSet};

use lectern_sdk::{Json, Problem, Result, json, try_join_all};
use serde::{Deserialize, Serialize};

use super::Archive;
use crate::bytes::escape;
use crate::context::Context;
use crate::fields::Mode;
use crate::files::{self, Detail, Node, Stat};
use crate::names::{self, Form};
use crate::objects::needed;

const DIRECTORY: &str = "directory";
/// How many paths an entry names.
const MOST_SHOWN: usize = 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct Member {
    /// Nothing was there before.
    pub made: bool,
    /// As [`describe`] gives it.
    pub is: String,
}

impl Member {
    pub fn is_directory(&self) -> bool {
        self.is.starts_with(DIRECTORY)
    }

    fn content(&self) -> String {
        files::sha256(&self.is)[..16].into()
    }

    fn form(&self) -> Form {
        match () {
            () if self.is_directory() => Form::Directory,
            () if self.is.starts_with("symlink") => Form::Link,
            () => Form::File,
        }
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

fn unpacked_name(top: &str, path: &str) -> String {
    names::unpacked(&names::node(&format!("{top}/{path}"), Form::Directory))
}

/// Whether another archive has it too.
fn is_shared(cx: &Context, top: &str, path: &str) -> bool {
    cx.objects.custody.nested.contains_key(&cx.objects.key(&unpacked_name(top, path)))
}

fn is_needed(cx: &Context, top: &str, path: &str) -> bool {
    is_others(cx, top, path) || is_shared(cx, top, path)
}

/// A line of the list that `place-archive` reads.
fn listed(word: &str, path: &str) -> String {
    format!("{word} {}\n", escape(path))
}

/// What goes unless the next archive has it too.
pub fn own<'m>(
    cx: &Context,
    top: &str,
    members: &'m Members,
) -> impl DoubleEndedIterator<Item = (&'m String, &'m Member)> {
    members.iter().filter(|(path, member)| member.made && !is_needed(cx, top, path))
}

/// The list that removes what is its [`own`].
pub fn superseded(cx: &Context, top: &str, members: &Members) -> String {
    own(cx, top, members)
        .rev()
        .map(|(path, member)| listed(if member.is_directory() { "d" } else { "-" }, path))
        .collect()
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
            cx.objects.forbid(unpacked_name(top, path));
            lines.push(listed(&found.inode.to_string(), path));
        }
        paths.push(path.as_str());
    }
    Ok((paths, lines.into_iter().rev().collect()))
}

/// What is compared of a member that was unpacked with these settings.
fn describe(settings: &Json, found: &Stat) -> String {
    let what = match &found.node {
        Node::Directory if settings["dir_mode"].is_null() => DIRECTORY.into(),
        Node::Directory => format!("{DIRECTORY} {}", Mode(found.mode)),
        Node::File => format!("file {} {}", Mode(found.mode), found.sha256.as_deref().unwrap_or_default()),
        Node::Symlink { target, .. } => format!("symlink {target}"),
        _ => found.type_name().into(),
    };
    let accounts = [("owner", &found.owner), ("group", &found.group)].into_iter();
    accounts.filter(|(field, _)| !settings[field].is_null()).fold(what, |what, (_, [id, _])| format!("{what} {id}"))
}

/// The members that are no longer as they were unpacked, apart from those that another resource changes, and whether
/// each is still there.
pub async fn altered<'m>(cx: &Context<'_>, top: &str, members: &'m Members) -> Result<BTreeMap<&'m str, bool>> {
    let settings = cx.recorded("settings");
    // After an unfinished move, the record does not say which version a member is of.
    if settings.is_null() || cx.recorded("folder") != top {
        return Ok(BTreeMap::new());
    }
    let found = stat_all(cx, top, members.keys(), true).await?;
    let is_altered = |((path, member), found): &((&String, &Member), Stat)| {
        describe(settings, found) != member.is && !(found.exists() && is_others(cx, top, path))
    };
    let altered = members.iter().zip(found).filter(is_altered);
    Ok(altered.map(|((path, _), found)| (path.as_str(), found.exists())).collect())
}

/// Tells the host of the members that stay, so that it refuses a resource that would undo one.
pub fn report(cx: &Context, top: &str, members: &Members, altered: &BTreeMap<&str, bool>) {
    for (path, member) in members.iter().filter(|(_, member)| !member.is_directory()) {
        let mut object = needed(false);
        object.sets.insert("content".into(), member.content());
        cx.objects.hold(unpacked_name(top, path), object);
    }
    for (path, _) in altered.iter().filter(|(_, exists)| !**exists) {
        // Only a missing one is named as itself, which is when it meets a `state: absent`.
        cx.objects.need(names::node(&format!("{top}/{path}"), members[*path].form()), needed(false));
    }
}

/// The same for a checkpoint, so that the host refuses a member that another archive of this run has placed.
pub fn contents(cx: &Context, top: &str, members: &Members) -> Json {
    let files = members.iter().filter(|(_, member)| !member.is_directory());
    files
        .map(|(path, member)| (cx.objects.key(&unpacked_name(top, path)), json!({"content": member.content()})))
        .collect()
}

/// Keeps the host's word to remove what another resource made, and passed on, from taking a member along.
pub fn spare(cx: &Context, top: &str, members: &Members) {
    for (path, member) in members {
        cx.objects.mark_handled(&names::node(&format!("{top}/{path}"), member.form()));
    }
}

/// Fails if what it made at `path` could not be cleared away for a member of another type.
async fn check_clearable(cx: &Context<'_>, top: &str, path: &str, old: &Members) -> Result<()> {
    let mut paths = vec![path.to_owned()];
    if old[path].is_directory() {
        let inside = files::list_directory(cx, &format!("{top}/{path}")).await?;
        paths.extend(inside.into_iter().map(|item| format!("{path}/{}", item.path)));
    }
    let stays = |path: &&String| !old.get(*path).is_some_and(|member| member.made) || is_needed(cx, top, path);
    let Some(other) = paths.iter().rev().find(stays) else { return Ok(()) };
    let message = format!("the archive's member {path} is of another type now, and {other} is in its way");
    Err(Problem::failed(message).hint("move that away, or leave the member out with `exclude`"))
}

impl Archive {
    /// The members that are waiting in `staged`. Fails if something that it did not make is in the way of one.
    pub(super) async fn survey(&self, cx: &Context<'_>, staged: &str, top: &str, old: &Members) -> Result<Members> {
        let paths: Vec<_> = files::list_directory(cx, staged).await?.into_iter().map(|item| item.path).collect();
        if paths.is_empty() {
            return Err(Problem::failed("the archive holds nothing to unpack"));
        }
        let settings = self.settings(cx, &None);
        let is_any_shared = paths.iter().any(|path| is_shared(cx, top, path));
        let (new, present) = (stat_all(cx, staged, paths.iter(), true), stat_all(cx, top, paths.iter(), is_any_shared));
        let (new, present) = lectern_sdk::join(new, present).await;
        let (mut members, mut new_directories) = (Members::new(), BTreeSet::new());
        for ((path, new), present) in paths.iter().zip(new?).zip(present?) {
            if new.node == Node::Special {
                let problem = Problem::failed(format!("the archive's member {path} is a device, pipe or socket"));
                return Err(problem.hint("leave it out with `exclude`"));
            }
            let is = describe(&settings, &new);
            // The host has compared a member that stays as it was.
            let is_changed = old.get(path).is_none_or(|old| old.is != is);
            if is_changed && is_shared(cx, top, path) && describe(&settings, &present) != is {
                let problem = Problem::failed(format!("another archive has a different {}/{path}", self.path));
                return Err(problem.hint("leave it out of one of them with `exclude`"));
            }
            let is_free =
                !present.exists() || path.rsplit_once('/').is_some_and(|(parent, _)| new_directories.contains(parent));
            let (is_directory, meets_directory) = (new.node == Node::Directory, present.node == Node::Directory);
            let is_own = old.get(path).is_some_and(|old| old.made && old.is_directory() == meets_directory);
            if !is_free && !is_own && (is_directory != meets_directory || present.node == Node::Special) {
                return Err(present.in_the_way(&format!("{}/{path}", self.path), new.type_name()));
            }
            if !is_free && is_directory != meets_directory {
                check_clearable(cx, top, path, old).await?;
            }
            if is_directory && (is_free || !meets_directory) {
                new_directories.insert(path.as_str());
            }
            members.insert(path.clone(), Member { made: is_free || is_own, is });
        }
        Ok(members)
    }
}

/// `record` with these members for the folder `top`.
pub fn with_members(mut record: Json, top: &str, members: &Members) -> Json {
    record["folders"][top] = json!(members);
    record
}
