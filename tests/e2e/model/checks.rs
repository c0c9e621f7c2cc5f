//! What must hold after a run. Each check lists its faults.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::declarations::{LINK_TO_TOP, TOP, Wanted};
use super::disk::{Disk, Node, Object, is_below, is_within};
use super::ownership::{Origin, Ownership};

pub fn as_declared(wanted: &Wanted, disk: &Disk) -> Vec<String> {
    let (objects, mut faults) = (disk.objects(), Vec::new());
    for (object, value) in wanted.objects.iter().filter(|(object, value)| objects.get(object) != Some(value)) {
        faults.push(format!("not as declared: {object:?} should be {value:?}, and is {:?}", objects.get(object)));
    }
    for (path, node) in &disk.nodes {
        if let Some(content) = wanted.content(path).filter(|content| *node != Node::File((*content).into())) {
            faults.push(format!("not as declared: {path} should hold {content:?}"));
        }
    }
    for line in objects.keys().filter(|object| wanted.replacement(object).is_some()) {
        faults.push(format!("not as declared: {line:?} should have been replaced"));
    }
    faults
}

pub fn nothing_foreign_went(wanted: &Wanted, before: &Ownership, after: &Disk) -> Vec<String> {
    let now = after.objects();
    let lost = before.disk.objects().into_iter().filter(|(object, value)| {
        let intact = now.get(object).is_some_and(|now| now == value || wanted.objects.get(object) == Some(now));
        let is_owned_whole = object.is_part_of_file()
            && wanted.files.contains_key(object.path())
            && before.origins[&Object::File(object.path().into())] != Origin::Foreign;
        before.origins[object] == Origin::Foreign && !intact && !wanted.displaces(object) && !is_owned_whole
    });
    lost.map(|(object, _)| format!("something foreign went: {object:?}")).collect()
}

/// What is declared and already there is not deleted, even to be made again.
pub fn nothing_declared_went(wanted: &Wanted, before: &Disk, after: &Disk) -> Vec<String> {
    let (then, now) = (before.objects(), after.objects());
    let went = |object: &&Object| {
        let path = object.path();
        let remade = matches!(object, Object::File(_) | Object::Link(_))
            && before.nodes.get(path) == after.nodes.get(path)
            && before.stamps.get(path) != after.stamps.get(path);
        then.contains_key(object) && (remade || !now.contains_key(object))
    };
    // No declaration names a note, so nothing excuses its loss from a file that only has to exist.
    let notes = then.keys().filter(|object| {
        object.line_key().is_some_and(|(path, key)| key.starts_with("note") && wanted.files.get(path) == Some(&None))
    });
    let lost = wanted.objects.keys().chain(notes).filter(went);
    lost.map(|object| format!("something declared went or was made again: {object:?}")).collect()
}

pub fn nothing_left_behind(wanted: &Wanted, after: &Ownership) -> Vec<String> {
    let left = after.origins.iter().filter(|(object, origin)| {
        let path = object.path();
        // A purge spares what lies in another resource's folder.
        let is_spared = |top| wanted.named.iter().any(|named| is_below(named, top) && is_below(path, named));
        let must_be_purged = wanted.purged_by(path).is_some_and(|top| !is_spared(top));
        let may_linger = !object.is_part_of_file() && after.trees_keeping(path, wanted).next().is_some();
        must_be_purged || (**origin == Origin::Made && !wanted.objects.contains_key(object) && !may_linger)
    });
    left.map(|(object, _)| format!("left behind: {object:?}")).collect()
}

/// The plan has an entry that changes or removes each deleted object's path, or a folder above it.
pub fn deletions_were_planned(plan: &Json, before: &Disk, after: &Disk) -> Vec<String> {
    let list = |json: &Json| json.as_array().cloned().unwrap_or_default();
    let entries = list(&plan["changes"]).into_iter().flat_map(|change| list(&change["entries"]));
    let mut named = BTreeSet::new();
    for entry in entries.filter(|entry| matches!(entry["action"].as_str(), Some("delete" | "replace" | "update"))) {
        let text = format!("{} {} {}", entry["name"], entry["before"], entry["details"]);
        named.extend(text.split(|c: char| c.is_whitespace() || "\"`,\\".contains(c)).filter_map(managed_path));
    }
    let now = after.objects();
    let unplanned = before.objects().into_keys().filter(|object| {
        let is_staging_file = object.path().contains(".lectern");
        !now.contains_key(object) && !is_staging_file && !named.iter().any(|path| is_within(object.path(), path))
    });
    unplanned.map(|object| format!("a deletion was not in the plan: {object:?}")).collect()
}

/// The path from the managed folder, however the word spells it.
fn managed_path(word: &str) -> Option<String> {
    let mut names = word.split('/').filter(|name| !name.is_empty());
    names.find(|name| [TOP, LINK_TO_TOP].contains(name))?;
    Some(names.collect::<Vec<_>>().join("/"))
}
