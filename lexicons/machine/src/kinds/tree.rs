use std::collections::BTreeSet;

use lectern_sdk::{Change, File, FileKind, Input, Json, Result, Subject, json, try_join_all};
use schemars::JsonSchema;
use serde::Deserialize;

use super::symlink::link;
use crate::bytes::escape;
use crate::context::Context;
use crate::draft::Draft;
use crate::fields::{Account, Mode, Path, invalid, path_claim};
use crate::files::{self, Attributes, Content, Detail, Item, WholeFile};
use crate::glob::Globs;
use crate::resource::{Resource, record_and_perform};
use crate::script::Parameter::{Stdin, Text};
use crate::script::{Access, Script, shell};

pub const REMOVE_PATHS: Script = Script {
    name: "remove-paths",
    description: "remove listed files and empty directories from a tree",
    access: Access::Write,
    parameters: &[Text("path"), Stdin("listed")],
    text: shell!("remove-paths"),
};

/// The files of a larger tree are shown by their checksums.
const MOST_BYTES_SHOWN: u64 = 1 << 20;

/// A copy of a project folder, with its empty directories, symlinks and executable bits.
#[derive(Deserialize, JsonSchema)]
#[allow(dead_code)] // `sensitive` is read with the other marks.
pub struct Tree {
    /// The project folder to copy.
    source: String,
    /// The directory on the machine that receives what is in it.
    path: Path,
    /// Globs of paths to neither copy nor purge. One without a `/` matches a name at any depth.
    #[serde(default)]
    exclude: Vec<String>,
    /// Removes what is under `path` but not in `source`, except what is excluded or belongs to another resource.
    #[serde(default)]
    purge: bool,
    /// The owner of every file and directory. Left as it is when unset.
    owner: Option<Input<Account>>,
    /// The group of every file and directory. Left as it is when unset.
    group: Option<Input<Account>>,
    /// Octal permissions of files; the default is `"0644"`. An executable may also be run by whoever may read it.
    file_mode: Option<Mode>,
    /// Octal permissions of directories. Left as they are when unset.
    dir_mode: Option<Mode>,
    /// Hides the files' old and new content.
    #[serde(default)]
    sensitive: bool,
}

fn join(directory: &str, relative: &str) -> String {
    match (directory, relative) {
        (_, "") => directory.into(),
        (".", _) if !relative.starts_with('-') => relative.into(),
        _ => format!("{}/{relative}", directory.trim_end_matches('/')),
    }
}

/// The path and every directory above it, from the tree's top.
fn with_parents(path: &str) -> impl Iterator<Item = &str> {
    [""].into_iter().chain(path.match_indices('/').map(|(end, _)| &path[..end])).chain([path])
}

impl Tree {
    fn excluded(&self) -> Result<Globs> {
        Globs::new(&self.exclude).map_err(|message| invalid("exclude", message))
    }

    fn sources(&self, cx: &Context, excluded: &Globs) -> Result<Vec<File>> {
        let mut sources = cx.subject.walk(&self.source, None, !cx.absent)?;
        if !cx.absent && sources.first().is_none_or(|top| top.kind != FileKind::Directory) {
            return Err(invalid("source", format!("{} is not a folder", self.source)));
        }
        sources.retain(|source| source.path.is_empty() || !excluded.cover(&source.path));
        Ok(sources)
    }

    async fn copy(&self, cx: &Context<'_>, source: &File, shown: bool) -> Result<Draft> {
        let path = join(&self.path, &source.path);
        let attributes = |field, mode: Option<Mode>| {
            let mode = mode.filter(|_| !cx.subject.ignores(field));
            Attributes::new(&self.owner, &self.group, &mode.map(Input::Known))
        };
        match source.kind {
            FileKind::Directory => files::make_directory(cx, &path, &attributes("/dir_mode", self.dir_mode)).await,
            FileKind::Symlink => {
                link(cx, &path, Input::Known(source.link_target.clone().unwrap_or_default()), true).await
            }
            FileKind::File => {
                let Mode(bits) = self.file_mode.unwrap_or(Mode(0o644));
                let mode = Mode(if source.mode & 0o100 == 0 { bits } else { bits | (bits & 0o444) >> 2 });
                let (sha256, size) = (source.sha256.clone().unwrap_or_default(), source.size);
                let content = Content::Project { path: join(&self.source, &source.path), sha256, size, shown };
                let file = WholeFile::new(path, content, attributes("/file_mode", Some(mode)));
                WholeFile { secret: cx.secret(&[]), only_seeds: cx.subject.ignores("/source"), ..file }.assess(cx).await
            }
        }
    }

    /// Removes what `doomed` picks, but nothing that another resource holds and no directory with a survivor in it.
    async fn sweep(&self, cx: &Context<'_>, top: &str, doomed: impl Fn(&str) -> bool) -> Result<Draft> {
        let found = files::stat(cx, top, Detail::default()).await?;
        let mut items = Vec::new();
        if found.is_directory() {
            items.push(Item { path: String::new(), is_directory: true });
            items.extend(files::list_directory(cx, top).await?);
        }
        let others = cx.subject.options().nested_claims.iter();
        let others: BTreeSet<_> = others.map(|claim| claim.split("//").next().unwrap_or(claim)).collect();
        let is_others = |path: &str| {
            let claim = path_claim(&join(top, path));
            !path.is_empty() && (others.contains(claim.as_str()) || files::is_held(&claim))
        };
        let survives = |item: &&Item| {
            let is_link_to_top = item.path.is_empty() && found.node != files::Node::Directory;
            is_link_to_top || !doomed(&item.path) || with_parents(&item.path).any(is_others)
        };
        let kept: BTreeSet<_> = items.iter().filter(survives).flat_map(|item| with_parents(&item.path)).collect();
        let gone: Vec<_> = items.iter().filter(|item| !kept.contains(&item.path[..])).collect();

        let name = |item: &&Item| join(top, &item.path) + if item.is_directory { "/" } else { "" };
        let before = (!gone.is_empty()).then(|| json!({"paths": gone.iter().map(name).collect::<Vec<_>>()}));
        let mut draft = Draft::default();
        if draft.compare(cx, &format!("under {top}"), before, None) {
            let listed: String = gone.iter().rev().map(|item| escape(&item.path) + "\n").collect();
            draft.effect(
                REMOVE_PATHS.step().text("path", top).bytes("listed", listed).unknown_if(cx.uncertain, &["listed"]),
            );
        }
        Ok(draft)
    }
}

impl Resource for Tree {
    const NAME: &'static str = "tree";

    fn manifest() -> Json {
        json!({"sweeps": true, "paths": {"/path": "target", "/source": "content"}, "outputs": {"path": "The directory's path."}})
    }

    fn claims(&self, _: &Context) -> Result<Vec<String>> {
        self.excluded()?;
        if self.purge && self.path.split('/').all(|part| matches!(part, "" | "." | "..")) {
            return Err(invalid("purge", format!("{} cannot be purged", self.path)));
        }
        Ok(vec![self.path.claim()])
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let excluded = self.excluded()?;
        let is_excluded = |path: &str| !path.is_empty() && excluded.cover(path);
        let recorded: BTreeSet<_> = cx.recorded_list("made").collect();
        let mut made: BTreeSet<_> = cx.recorded_list("made").filter(|_| cx.recorded("path") == &*self.path).collect();
        if cx.subject.is_deleting() && cx.subject.options().created {
            return self.sweep(cx, &self.path, |path| recorded.contains(path)).await;
        }
        let sources = self.sources(cx, &excluded)?;
        let copied: BTreeSet<_> = sources.iter().map(|source| source.path.as_str()).collect();

        let mut draft = Draft::default();
        if cx.absent {
            let doomed =
                |path: &str| (self.purge && !is_excluded(path)) || copied.contains(path) || recorded.contains(path);
            draft = self.sweep(cx, &self.path, doomed).await?;
            made.clear();
        } else {
            let shown =
                sources.iter().filter(|source| source.kind == FileKind::File).map(|file| file.size).sum::<u64>()
                    <= MOST_BYTES_SHOWN;
            let parts = try_join_all(sources.iter().map(|source| self.copy(cx, source, shown))).await?;
            for (source, part) in sources.iter().zip(parts) {
                if part.is_new {
                    draft.is_new |= source.path.is_empty() || !cx.has_record();
                    made.insert(&source.path);
                }
                draft.absorb(part);
            }
            if self.purge {
                draft.absorb(self.sweep(cx, &self.path, |path| !copied.contains(path) && !is_excluded(path)).await?);
            }
        }
        if let Some(former) = cx.former("path", &self.path) {
            // Whatever the new tree holds stays, wherever the two overlap.
            let current: BTreeSet<_> = sources.iter().map(|source| join(&self.path, &source.path)).collect();
            let doomed = |path: &str| recorded.contains(path) && !current.contains(&join(former, path));
            draft.supersede(self.sweep(cx, former, doomed).await?);
        }
        draft.remember("made", Vec::from_iter(made));
        draft.remember("secret", cx.secret(&[]));
        draft.remember("path", &*self.path);
        draft.output("path", &*self.path);
        Ok(draft)
    }

    async fn perform(&self, subject: &Subject, change: &Change) -> Result<()> {
        record_and_perform(subject, change).await
    }
}
