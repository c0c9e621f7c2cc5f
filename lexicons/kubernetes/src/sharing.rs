//! The fields that Lectern manages together with another manager, since both have set the same value.
//!
//! Such a field cannot be changed without a conflict, and stays when it is dropped. So Lectern takes over what it shares
//! with a tool that people deploy with, and leaves a controller its share.

use lectern_sdk::{Json, json};

use crate::api::{items, text};
use crate::fields::{self, FieldSet};
use crate::ownership::Origin;

/// In a set, this stands for the map or list item itself.
const ITSELF: &str = ".";

pub struct Takeover {
    pub managers: Vec<String>,
    /// A JSON patch of `managedFields`, which changes no value.
    pub patch: Json,
}

/// `applied` is the object as Lectern's apply leaves it.
pub fn takeover(applied: &Json, origin: Origin) -> Option<Takeover> {
    let ours = fields::ours(applied)?["fieldsV1"].as_object()?;
    let (mut managers, mut patch) = (Vec::new(), Vec::new());
    // From the end, so that a removal does not move the entries that are still to come.
    for (index, entry) in items(&applied["metadata"]["managedFields"]).iter().enumerate().rev() {
        let Some(theirs) = entry["fieldsV1"].as_object() else { continue };
        if !is_earlier_tool(entry, origin) || shared(theirs, ours, "").is_empty() {
            continue;
        }
        let at = format!("/metadata/managedFields/{index}");
        let test = |field: &str| json!({"op": "test", "path": format!("{at}/{field}"), "value": entry[field]});
        patch.extend(["manager", "fieldsV1"].map(test));
        patch.push(match remainder(theirs, ours, false) {
            rest if rest.is_empty() => json!({"op": "remove", "path": at}),
            rest => json!({"op": "replace", "path": format!("{at}/fieldsV1"), "value": rest}),
        });
        managers.push(text(&entry["manager"]).to_owned());
    }
    managers.sort();
    managers.dedup();
    (!patch.is_empty()).then(|| Takeover { managers, patch: patch.into() })
}

/// A server-side apply to an object that Lectern made is someone's standing claim, and not a past edit.
fn is_earlier_tool(entry: &Json, origin: Origin) -> bool {
    let manager = text(&entry["manager"]);
    (manager.starts_with("kubectl") || matches!(manager, "helm" | "before-first-apply"))
        && entry["subresource"].is_null()
        && (entry["operation"] == "Update" || origin == Origin::Adopted)
}

/// A sentence for each field that the declaration has dropped, and that stays for another manager.
pub fn dropped_in_vain(live: &Json, applied: &Json) -> Vec<String> {
    let held = |object| fields::ours(object).and_then(|entry| entry["fieldsV1"].as_object());
    let (Some(before), Some(after)) = (held(live), held(applied)) else { return Vec::new() };
    let (still_held, mut sentences) = (shared(before, after, ""), Vec::new());
    for entry in items(&applied["metadata"]["managedFields"]) {
        let mut paths = entry["fieldsV1"].as_object().map(|theirs| shared(before, theirs, "")).unwrap_or_default();
        paths.retain(|path| !still_held.contains(path));
        paths.dedup_by(|inner, outer| inner.starts_with(&format!("{outer}.")));
        let manager = text(&entry["manager"]);
        sentences.extend(paths.iter().map(|path| format!("`{path}` stays, since `{manager}` also sets it")));
    }
    sentences
}

fn children(set: &FieldSet) -> impl Iterator<Item = (&String, &FieldSet)> {
    set.iter().filter(|(name, _)| *name != ITSELF).filter_map(|(name, inner)| Some((name, inner.as_object()?)))
}

/// The paths that are in both sets, each before those within it.
fn shared(one: &FieldSet, other: &FieldSet, at: &str) -> Vec<String> {
    let is_member = |set: &FieldSet| set.is_empty() || set.contains_key(ITSELF);
    let mut paths = Vec::new();
    for (name, inner) in children(one) {
        let Some(counterpart) = other.get(name).and_then(Json::as_object) else { continue };
        let path = match name.split_once(':') {
            Some(("f", field)) if at.is_empty() => field.into(),
            Some(("f", field)) => format!("{at}.{field}"),
            Some((_, item)) => format!("{at}[{}]", item.trim_matches(['{', '}']).replace('"', "").replace(':', "=")),
            None => continue,
        };
        let within = shared(inner, counterpart, &path);
        paths.extend((is_member(inner) && is_member(counterpart)).then_some(path));
        paths.extend(within);
    }
    paths
}

/// What a tool keeps. It also holds the defaults that the server filled in, so within a declared list item, such as a
/// container, it keeps only the items that it added. Otherwise a dropped probe would leave its `periodSeconds` behind.
fn remainder(theirs: &FieldSet, ours: &FieldSet, is_in_item: bool) -> FieldSet {
    let kept = children(theirs).filter_map(|(name, inner)| match ours.get(name).and_then(Json::as_object) {
        Some(declared) => {
            let rest = remainder(inner, declared, is_in_item || is_item(name));
            (!rest.is_empty()).then(|| (name.clone(), rest.into()))
        }
        None => (!is_in_item || is_item(name) || holds_items(inner)).then(|| (name.clone(), inner.clone().into())),
    });
    kept.collect()
}

fn is_item(name: &str) -> bool {
    !name.starts_with("f:")
}

fn holds_items(set: &FieldSet) -> bool {
    children(set).any(|(name, inner)| is_item(name) || holds_items(inner))
}
