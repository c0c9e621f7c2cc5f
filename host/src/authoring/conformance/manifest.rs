//! Faults in a manifest that are no reason to refuse loading it, but mislead its users.

use crate::model::{Action, Kind, Manifest, Plan, walk_json};

pub fn faults(manifest: &Manifest, plan: Option<&Plan>) -> Vec<String> {
    let mut faults = Vec::new();
    if manifest.kinds.is_empty() {
        faults.push("it has no kinds".into());
    }
    for (name, kind) in &manifest.kinds {
        let stray = kind.paths.keys().chain(&kind.withheld).filter(|pointer| !has_field(kind, pointer));
        faults.extend(stray.map(|pointer| format!("kind `{name}` marks {pointer}, which its schema lacks")));
    }
    let creations = plan.iter().flat_map(|plan| &plan.changes).filter(|change| change.action == Action::Create);
    for change in creations {
        let kind = change.kind.split_once('.').filter(|(lexicon, _)| *lexicon == manifest.name);
        let declared = kind.and_then(|(_, kind)| manifest.kinds.get(kind)?.outputs.as_ref());
        let (Some(declared), Some(given)) = (declared, change.outputs.json.as_object()) else { continue };
        let undeclared = given.keys().filter(|name| !declared.contains_key(*name));
        faults.extend(undeclared.map(|name| format!("{} has an output `{name}` that its kind lacks", change.address)));
        let absent = declared.keys().filter(|name| !given.contains_key(*name));
        faults.extend(absent.map(|name| format!("{} lacks its kind's output `{name}`", change.address)));
    }
    faults
}

/// Whether any part of the schema describes the pointer's first field.
fn has_field(kind: &Kind, pointer: &str) -> bool {
    let (field, mut found) = (pointer.split('/').nth(1).unwrap_or_default(), false);
    walk_json(&kind.schema, "", &mut |at, _| {
        found |= at.ends_with(&format!("/properties/{field}"));
        !found
    });
    found || field == "*"
}
