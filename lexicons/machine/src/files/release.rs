//! Removing the files, directories and lines that the host has released, and nothing else.

use std::collections::{BTreeMap, BTreeSet};

use lectern_sdk::objects::{Duty, Release};
use lectern_sdk::{Input, Problem, Result, json, try_join_all};

use super::{Detail, Document, Only, Place, REMOVE_FILE, Stat, list_directory, list_entries, remove_paths, stat};
use crate::context::{Context, hidden_if};
use crate::draft::Draft;
use crate::names::{self, Form, Part};
use crate::script::Step;

/// More paths than this are shown in one entry.
const MOST_SHOWN_SINGLY: usize = 4;

/// The removals of one resource.
#[derive(Default)]
pub struct Removals {
    /// What is in the way of its writes.
    pub first: Draft,
    pub last: Draft,
}

/// A file, link or directory that is released, or has parts that are.
struct Node {
    path: String,
    form: Form,
    release: Option<Release>,
    parts: Vec<(Part, Release)>,
    /// The marks of the lines that a `file` wrote before it passed to the resources that edit it.
    written: BTreeSet<String>,
    /// None if it is no longer there, or was not looked at.
    found: Option<Stat>,
    document: Option<Document>,
    /// The entries of a directory, by absolute name and path. None if it cannot be listed.
    entries: Option<Vec<(String, String)>>,
}

impl Node {
    fn new(path: String, form: Form) -> Self {
        Self {
            path,
            form,
            release: None,
            parts: Vec::new(),
            written: BTreeSet::new(),
            found: None,
            document: None,
            entries: None,
        }
    }

    fn has_duty(&self, duty: Duty) -> bool {
        self.release.is_some_and(|release| release.duty == duty)
    }

    /// Whether it goes with whatever is in it.
    fn goes_whole(&self) -> bool {
        self.release.is_some_and(|release| self.form == Form::Link || (self.form == Form::File && release.managed))
    }

    fn is_removed_whole(&self) -> bool {
        self.goes_whole() && self.has_duty(Duty::Remove)
    }

    fn own_parts(&self) -> impl Iterator<Item = &(Part, Release)> {
        self.parts.iter().filter(|(_, release)| release.duty == Duty::Remove)
    }

    async fn observe(&mut self, cx: &Context<'_>, key: &str) -> Result<()> {
        let found = stat(cx, &self.path, Detail::default()).await?;
        if !found.exists() || found.node.form() != self.form {
            return Ok(());
        }
        if cx.objects.key(&found.name()) != key {
            // It may well be an object that is still declared.
            cx.subject.warn(&format!("{} now leads through a symlink, so it stays where it is", shown(&self.path)));
            return Ok(());
        }
        if self.form == Form::Directory {
            let entry = |(name, form): (String, Form)| {
                (format!("{key}{}", names::node(&format!("/{name}"), form)), format!("{}/{name}", self.path))
            };
            self.entries = list_entries(cx, &self.path).await?.map(|all| all.into_iter().map(entry).collect());
        } else if (!self.parts.is_empty() || !self.written.is_empty()) && !self.is_removed_whole() {
            let document = self.document.insert(Document::open(cx, shown(&self.path)).await?);
            document.pass_over(cx, key, &cx.objects.custody.kept_parts)?;
        }
        self.found = Some(found);
        Ok(())
    }

    /// What keeps it from going once the `gone` have, if anything does.
    fn obstruction(&self, cx: &Context, gone: &BTreeSet<&str>) -> Result<Option<String>> {
        let Some(found) = self.found.as_ref().filter(|_| !self.goes_whole()) else { return Ok(None) };
        if self.form == Form::Directory {
            let Some(entries) = &self.entries else { return Ok(Some("what cannot be listed".into())) };
            let stays = |key: &str| cx.verifying || !(gone.contains(key) || cx.objects.is_handled(key));
            return Ok(entries.iter().find(|(key, _)| stays(key)).map(|(_, path)| shown(path).into()));
        }
        let is_drained = found.size == 0 || (!cx.verifying && self.leftover_lines(cx)?.is_some());
        Ok((!is_drained).then(|| "other lines".into()))
    }

    /// The lines that are in no released part. None unless Lectern wrote every one of them.
    fn leftover_lines(&self, cx: &Context) -> Result<Option<Vec<usize>>> {
        let Some(document) = &self.document else { return Ok(None) };
        let mut left = BTreeSet::from_iter(document.find(|_| true));
        for (part, _) in &self.parts {
            document.lines_of(cx, part)?.iter().for_each(|line| _ = left.remove(line));
        }
        // The resource's own edit removes these.
        let file = cx.objects.key(&names::node(&self.path, self.form));
        left.retain(|line| !cx.objects.is_handled(&names::part(&file, &Part::Line(document.line(*line)))));
        let marks = if self.written.is_empty() { Vec::new() } else { document.marks(cx) };
        let is_own = |line: &usize| marks.get(*line).is_some_and(|mark| self.written.contains(mark));
        Ok(left.iter().all(is_own).then(|| left.into_iter().collect()))
    }

    /// Takes out what would keep a file that is going from ending up empty.
    fn remove_leftovers(&mut self, cx: &Context, draft: &mut Draft) -> Result<()> {
        let lines = self.leftover_lines(cx)?.unwrap_or_default();
        let Some(document) = self.document.as_mut().filter(|_| !lines.is_empty()) else { return Ok(()) };
        document.secret = self.release.is_some_and(|release| release.secret);
        let text: String = lines.iter().map(|line| document.line(*line) + "\n").collect();
        let before = json!({"content": hidden_if(document.secret, text)});
        draft.compare(cx, &format!("the rest of {}", document.path), Some(before), None);
        draft.effect(document.remove(cx, &lines));
        Ok(())
    }

    fn remove_parts(&mut self, cx: &Context, is_still_edited: bool, draft: &mut Draft) -> Result<()> {
        let secret = self.own_parts().any(|(_, release)| release.secret) || cx.was_secret();
        let Some(document) = &mut self.document else { return Ok(()) };
        document.secret = secret;
        let (document, backup) = (&*document, cx.subject.desired().json["backup"] == true);
        let name = if is_still_edited { format!("earlier lines of {}", document.path) } else { document.path.clone() };
        for (part, _) in self.parts.iter().filter(|(_, release)| release.duty == Duty::Remove) {
            let lines = document.lines_of(cx, part)?;
            let Some((&start, &end)) = lines.first().zip(lines.last()) else { continue };
            let text = lines.iter().map(|line| document.line(*line)).collect::<Vec<_>>().join("\n");
            let (before, step) = match part {
                Part::Block(_) => (
                    json!({"content": hidden_if(secret, text + "\n")}),
                    document.edit(cx, &Place::Instead(start..end + 1), Input::Known(String::new())),
                ),
                // The removal of its last option takes a section along.
                Part::Section(section) if !document.section(section).is_blank() => continue,
                Part::Section(section) => {
                    (json!({"line": text}), document.section(section).replace(cx, &[], Vec::new()).flag("tidy", true))
                }
                Part::Option { section, .. } => {
                    let tidy = self.parts.iter().any(|(other, _)| *other == Part::Section(section.clone()));
                    let step = document.section(section).replace(cx, &lines, Vec::new());
                    (json!({"line": hidden_if(secret, text)}), step.flag("tidy", tidy))
                }
                _ => (json!({"line": hidden_if(secret, text)}), document.remove(cx, &lines)),
            };
            draft.compare(cx, &name, Some(before), None);
            draft.effect(step.flag("backup", backup));
            // After insertions, while the lines that they are placed by are still there.
            (draft.turns, draft.replaces) = (1, draft.replaces || !is_still_edited);
        }
        Ok(())
    }

    fn condition(&self, is_obstacle: bool) -> Only {
        match self.form {
            Form::Directory => Only::EmptyDirectory,
            Form::Link => Only::Link,
            _ if is_obstacle || self.is_removed_whole() => Only::File,
            _ => Only::EmptyFile,
        }
    }
}

fn shown(path: &str) -> &str {
    path.strip_prefix("./").filter(|rest| !rest.starts_with('-')).unwrap_or(path)
}

/// The released directories that were declared as such, as paths.
pub fn released_directories(cx: &Context) -> Vec<(String, String)> {
    let held = cx.objects.held();
    let is_unused = |key: &str| !held.iter().any(|name| names::is_within(name, key));
    let own = cx.objects.released().iter().filter(|(_, (_, release))| release.managed && release.duty == Duty::Remove);
    let directory = |(key, (name, _)): (&String, &(&str, Release))| match names::parse(name)? {
        (path, Form::Directory, _) if is_unused(key) => Some((key.clone(), shown(&path).to_owned())),
        _ => None,
    };
    own.filter_map(directory).collect()
}

/// A step that removes what other resources are about to remove from a directory, for one that cannot wait for them.
pub fn remove_expected_in(cx: &Context, directory: &str) -> Option<Step> {
    let inside =
        cx.objects.released().iter().rev().filter(|(key, _)| *key != directory && names::is_within(key, directory));
    let node = |(_, (name, release)): (_, &(&str, Release))| match names::parse(name)? {
        (path, form, None) => Some(Node { release: Some(*release), ..Node::new(path, form) }),
        _ => None,
    };
    let nodes: Vec<_> = inside.filter_map(node).collect();
    let paths = nodes.iter().map(|node| (node.condition(node.goes_whole()), shown(&node.path)));
    (!nodes.is_empty()).then(|| remove_paths(cx, paths))
}

/// Plans the removal of all that is released and that the kind has not dealt with.
pub async fn release(cx: &Context<'_>) -> Result<Removals> {
    let mut removals = Removals::default();
    if cx.objects.custody.release.is_empty() {
        return Ok(removals);
    }
    let (held, obstacles) = (cx.objects.held(), cx.objects.obstacles());
    let mut nodes = collect(cx, &held).await?;
    let own: BTreeSet<_> =
        nodes.iter().filter(|(_, node)| node.has_duty(Duty::Remove)).map(|(key, _)| key.clone()).collect();
    // Another's container matters only where it may keep one of this resource's from going.
    let matters = |(key, node): &(&String, &mut Node)| {
        let is_in_own = || key.match_indices('/').any(|(end, _)| own.contains(&key[..end]));
        own.contains(*key) || node.own_parts().next().is_some() || (!node.goes_whole() && is_in_own())
    };
    try_join_all(nodes.iter_mut().filter(matters).map(|(key, node)| node.observe(cx, key))).await?;
    let is_obstacle = |key: &str| obstacles.iter().any(|obstacle| names::is_within(key, obstacle));

    let mut gone = BTreeSet::new();
    for (key, node) in nodes.iter().rev().filter(|(_, node)| node.release.is_some()) {
        let (path, is_named) = (shown(&node.path), node.release.is_some_and(|release| release.managed));
        match node.obstruction(cx, &gone)? {
            // An heir may lack the rights of the resource that made it, and could then never be removed itself.
            None if cx.verifying && !is_named && node.found.is_some() && node.has_duty(Duty::Remove) => {
                cx.subject.warn(&format!("{path} is empty, but could not be removed"));
            }
            None => _ = gone.insert(key.as_str()),
            Some(other) if is_obstacle(key) => {
                let problem =
                    Problem::failed(format!("{path} is in the way, and holds {other}, which Lectern did not make"));
                cx.tolerate(problem.hint("move it away, or declare another path"))?;
            }
            Some(other) if is_named && node.has_duty(Duty::Remove) && !cx.verifying => {
                cx.subject.warn(&format!("{path} holds {other}, so it stays where it is"));
            }
            Some(_) => {}
        }
    }
    let gone: BTreeSet<_> = gone.into_iter().map(String::from).collect();

    for (key, node) in nodes.iter_mut().filter(|(key, _)| !is_obstacle(key)) {
        node.remove_parts(cx, holds_within(&held, key), &mut removals.last)?;
        if gone.contains(key) && node.has_duty(Duty::Remove) {
            node.remove_leftovers(cx, &mut removals.last)?;
        }
    }
    let (first, last): (Vec<_>, Vec<_>) = nodes.iter().partition(|(key, _)| is_obstacle(key));
    remove_nodes(cx, &first, &gone, true, &mut removals.first);
    remove_nodes(cx, &last, &gone, false, &mut removals.last);
    Ok(removals)
}

fn holds_within(held: &BTreeSet<String>, key: &str) -> bool {
    let inside = format!("{key}/");
    held.contains(key) || held.range(inside.clone()..).next().is_some_and(|name| name.starts_with(&inside))
}

/// The nodes by absolute name. What the resource turns out to hold after all is left out.
async fn collect(cx: &Context<'_>, held: &BTreeSet<String>) -> Result<BTreeMap<String, Node>> {
    let mut nodes = BTreeMap::new();
    for (key, (name, release)) in cx.objects.released() {
        let Some((path, form, part)) = names::parse(name) else { continue };
        if cx.objects.is_handled(key) || holds_within(held, key) {
            continue;
        }
        let node = nodes.entry(cx.objects.key(&names::node(&path, form))).or_insert_with(|| Node::new(path, form));
        match part {
            Some(part) => node.parts.push((part, *release)),
            None => {
                node.release = Some(*release);
                node.written = cx.objects.custody.written.get(*name).cloned().unwrap_or_default();
            }
        }
    }
    // Nothing is known of the parents that were made in it before it was tracked, so empty ones count as such.
    let untracked = cx.subject.kind() == "directory" && cx.predates_tracking();
    for (key, path) in if untracked { released_directories(cx) } else { Vec::new() } {
        let Some(mut release) = nodes.get(&key).and_then(|node: &Node| node.release) else { continue };
        release.managed = false;
        if stat(cx, &path, Detail::default()).await?.node == super::Node::Directory {
            for item in list_directory(cx, &path).await?.into_iter().filter(|item| item.form == Form::Directory) {
                let inner = format!("{key}{}", names::node(&format!("/{}", item.path), Form::Directory));
                let node = Node::new(format!("{path}/{}", item.path), Form::Directory);
                nodes.entry(inner).or_insert(Node { release: Some(release), ..node });
            }
        }
    }
    Ok(nodes)
}

fn remove_nodes(cx: &Context, nodes: &[(&String, &Node)], gone: &BTreeSet<String>, first: bool, draft: &mut Draft) {
    let own: Vec<_> = nodes.iter().filter(|(_, node)| node.has_duty(Duty::Remove)).collect();
    let goes = |key: &str, node: &Node| node.has_duty(Duty::Remove) && node.found.is_some() && gone.contains(key);
    let going: Vec<_> = own.iter().filter(|(key, node)| goes(key, node)).map(|(_, node)| *node).collect();
    draft.replaces |= going.iter().any(|node| node.release.is_some_and(|release| release.managed));
    // The choice of form does not depend on what is found, so that a conditional plan keeps it.
    if own.len() > MOST_SHOWN_SINGLY && !going.is_empty() {
        let name =
            |node: &&Node| format!("{}{}", shown(&node.path), if node.form == Form::Directory { "/" } else { "" });
        let top = common_directory(own.iter().map(|(_, node)| node.path.as_str()));
        draft.compare(
            cx,
            &format!("under {top}"),
            Some(json!({"paths": Vec::from_iter(going.iter().map(name))})),
            None,
        );
    } else {
        for node in going.iter().rev() {
            draft.compare(cx, shown(&node.path), node.found.as_ref().and_then(Stat::summary), None);
        }
    }
    let listed = nodes.iter().rev().filter(|(key, node)| goes(key, node) || node.has_duty(Duty::Assist));
    let listed: Vec<_> = listed.map(|(_, node)| (node.condition(first), shown(&node.path))).collect();
    let is_alone = !first && nodes.iter().filter(|(_, node)| node.release.is_some()).count() == 1;
    match listed[..] {
        _ if listed.is_empty() || draft.entries.is_empty() => {}
        [(Only::File | Only::Link, path)] if is_alone => draft.effect(REMOVE_FILE.step().text("path", path)),
        _ => draft.effect(remove_paths(cx, listed.into_iter())),
    }
}

fn common_directory<'p>(mut paths: impl Iterator<Item = &'p str>) -> &'p str {
    let mut top = paths.next().unwrap_or_default();
    for path in paths {
        while !top.is_empty() && !names::is_within(path, top) {
            top = &top[..top.rfind('/').unwrap_or(0)];
        }
    }
    if top.is_empty() { "/" } else { shown(top) }
}
