//! The fields that the server counts as Lectern's, from an object's `managedFields`.

use lectern_sdk::Json;
use serde_json::Map;

use crate::api::{MANAGER, items};

/// Lectern's entry, if it has ever applied the object.
pub fn ours(object: &Json) -> Option<&Json> {
    let mut entries = items(&object["metadata"]["managedFields"]).iter();
    entries.find(|entry| entry["manager"] == MANAGER && entry["operation"] == "Apply" && entry["subresource"].is_null())
}

/// Whether Lectern's entries differ in more than their time.
pub fn ownership_differs(one: &Json, other: &Json) -> bool {
    let held = |object| ours(object).map(|entry| (&entry["apiVersion"], &entry["fieldsV1"]));
    held(one) != held(other)
}

/// The part of `object` that Lectern manages in any of `versions`. Defaults and others' fields are left out.
pub fn managed(object: &Json, versions: &[&Json]) -> Json {
    let sets: Vec<_> = versions.iter().filter_map(|version| ours(version)?["fieldsV1"].as_object()).collect();
    let mut part = if sets.iter().all(|set| set.is_empty()) { Map::new().into() } else { select(object, &sets) };
    for field in ["apiVersion", "kind"] {
        part[field] = object[field].clone();
    }
    part["metadata"]["name"] = object["metadata"]["name"].clone();
    part
}

/// Whether a dry run's `result` may change a value that another manager holds.
pub fn overrules_others(live: &Json, result: &Json) -> bool {
    if live["metadata"]["resourceVersion"] != result["metadata"]["resourceVersion"] {
        return true;
    }
    let entries = items(&live["metadata"]["managedFields"]).iter();
    let mut others = entries.filter(|entry| Some(*entry) != ours(live) && entry["subresource"] != "status");
    // In another version the same field may have another path.
    others.any(|entry| match entry["fieldsV1"].as_object() {
        Some(set) if entry["apiVersion"] == live["apiVersion"] => select(live, &[set]) != select(result, &[set]),
        _ => true,
    })
}

pub type FieldSet = Map<String, Json>;

/// A set names a map's fields as `f:NAME`, and a list's items as `k:KEYS` or `v:VALUE`. An empty one means all.
fn select(value: &Json, sets: &[&FieldSet]) -> Json {
    let within = |part: &Json, is_meant: &dyn Fn(&str) -> bool| {
        let named = sets.iter().flat_map(|set| set.iter()).filter(|(name, _)| is_meant(name));
        let inner: Vec<_> = named.filter_map(|(_, set)| set.as_object()).collect();
        (!inner.is_empty()).then(|| select(part, &inner))
    };
    match value {
        _ if sets.iter().all(|set| set.is_empty()) => value.clone(),
        Json::Object(map) => {
            let field = |(key, part): (&String, _)| {
                Some((key.clone(), within(part, &|it| it.strip_prefix("f:") == Some(key))?))
            };
            map.iter().filter_map(field).collect::<Map<_, _>>().into()
        }
        Json::Array(list) => list.iter().filter_map(|item| within(item, &|name| names_item(name, item))).collect(),
        _ => value.clone(),
    }
}

fn names_item(name: &str, item: &Json) -> bool {
    let Some((form, json)) = name.split_once(':') else { return false };
    match (form, serde_json::from_str(json)) {
        // A key that the item leaves out has its default value.
        ("k", Ok(Json::Object(keys))) => keys.iter().all(|(key, value)| item.get(key).is_none_or(|it| it == value)),
        ("v", Ok(value)) => value == *item,
        _ => false,
    }
}
