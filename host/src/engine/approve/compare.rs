//! Names what moved between an approved plan and a fresh one.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use crate::model::{Json, Plan, PlanChange, Problem, ProblemKind, REDACTED};

pub(crate) const SPENT: &str = "its record was written since; an approval works only once";
const MOST_NAMED: usize = 10;
const LONGEST_VALUE: usize = 60;

/// Plans made under different keys differ in every secret, so nothing more can be said of them.
pub(crate) fn other_key(approved: &Plan, fresh: &Plan) -> Option<Problem> {
    (approved.key_id != fresh.key_id && approved.binding().to_string().contains("\"hmac:")).then(|| {
        Problem::new(ProblemKind::Moved, "the plan was made under a different key, so its secrets cannot be compared")
            .hint("set the same LECTERN_KEY wherever plans are made and applied, or share one state store")
    })
}

pub(crate) fn moved(approved: &Plan, fresh: &Plan) -> Problem {
    if let Some(problem) = other_key(approved, fresh) {
        return problem;
    }
    let mut found = setting_differences(approved, fresh);
    let (before, after) = (by_address(approved), by_address(fresh));
    for address in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        match (before.get(address), after.get(address)) {
            (Some(before), Some(after)) => found.extend(change_differences(before, after)),
            (Some(_), None) if fresh.unplanned.contains_key(*address) => {
                found.push(format!("{address}: it could not be planned this time"))
            }
            (Some(before), None) => {
                found.push(format!("{address}: the approved {} is no longer needed", before.action.name()))
            }
            (None, Some(after)) => {
                found.push(format!("{address}: {} was not in the approved plan", after.action.name()))
            }
            (None, None) => {}
        }
    }
    moved_because(found)
}

pub(crate) fn moved_because(mut found: Vec<String>) -> Problem {
    if found.len() > MOST_NAMED {
        let more = found.split_off(MOST_NAMED).len();
        found.push(format!("and {more} more"));
    }
    let lines: String = found.iter().map(|line| format!("\n  {line}")).collect();
    Problem::new(ProblemKind::Moved, format!("the plan moved since it was approved, so nothing was applied{lines}"))
        .hint("review a new plan and approve that")
}

fn by_address(plan: &Plan) -> BTreeMap<&str, &PlanChange> {
    plan.changes.iter().map(|change| (change.address.as_str(), change)).collect()
}

fn setting_differences(approved: &Plan, fresh: &Plan) -> Vec<String> {
    let settings = |plan: &Plan, other: &Plan| {
        let mut setting = plan.setting();
        // A machine comes and goes with its changes, which say more.
        setting["machines"] = json!(
            plan.machines.iter().filter(|(name, _)| other.machines.contains_key(*name)).collect::<BTreeMap<_, _>>()
        );
        setting
    };
    differences("", &settings(approved, fresh), &settings(fresh, approved))
}

pub(crate) fn change_differences(approved: &PlanChange, fresh: &PlanChange) -> Vec<String> {
    let address = &approved.address;
    let (before, after) = (json!(approved), json!(fresh));
    // The causes come first; the later parts mostly repeat them.
    let parts = [&["desired", "files"][..], &["action", "entries"], &["effects", "fingerprint", "outputs"]];
    let of = |names: &[&str]| {
        names.iter().flat_map(|name| differences(name, &before[name], &after[name])).collect::<Vec<_>>()
    };
    let mut found = parts.into_iter().map(of).find(|found| !found.is_empty()).unwrap_or_default();
    if approved.serial != fresh.serial {
        found.insert(0, SPENT.into());
    } else if found.is_empty() {
        found = differences("", &before, &after);
    }
    found.into_iter().map(|difference| format!("{address}: {difference}")).collect()
}

pub(crate) fn differences(at: &str, before: &Json, after: &Json) -> Vec<String> {
    let below = |name: &str| match (at, name) {
        (_, "value") if before.get("value").is_some() && before.as_object().is_some_and(is_wrapper) => at.to_owned(),
        ("", _) => name.to_owned(),
        _ => format!("{at}.{name}"),
    };
    match (before, after) {
        _ if before == after => Vec::new(),
        (Json::Object(one), Json::Object(other)) => {
            let names: BTreeSet<_> = one.keys().chain(other.keys()).collect();
            names.into_iter().flat_map(|name| differences(&below(name), &before[name], &after[name])).collect()
        }
        (Json::Array(one), Json::Array(other)) => {
            let label = |i: usize| before[i]["name"].as_str().map_or_else(|| i.to_string(), str::to_owned);
            (0..one.len().max(other.len()))
                .flat_map(|i| differences(&format!("{at}[{}]", label(i)), &before[i], &after[i]))
                .collect()
        }
        _ if is_digest(before) || is_digest(after) => vec![format!("{at} {REDACTED} changed")],
        _ => vec![format!("{at} was {}, now {}", brief(before), brief(after))],
    }
}

/// Whether an object is a serialised `Value`, whose `value` level means nothing to a reader.
fn is_wrapper(object: &serde_json::Map<String, Json>) -> bool {
    object.keys().all(|name| matches!(name.as_str(), "value" | "unknown" | "sensitive"))
}

fn is_digest(json: &Json) -> bool {
    json.as_str().is_some_and(|text| text.starts_with("hmac:"))
}

fn brief(json: &Json) -> String {
    let text = if json.is_null() { "unset".into() } else { json.to_string() };
    match text.char_indices().nth(LONGEST_VALUE) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}
