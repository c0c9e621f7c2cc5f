//! Whether an approval of a previewed or conditional change covers the change as planned again.

use std::collections::HashMap;
use std::sync::Arc;

use super::{effect_calls, entry_values};
use crate::engine::invoke::observed::TEMPLATE_MARK;
use crate::engine::invoke::value_difference::first_difference;
use crate::model::{Action, Entry, Key, PlanChange, PlanEffect};

/// Fails with the first thing that `fresh` does beyond `approved`.
pub(crate) fn check(approved: &PlanChange, fresh: &PlanChange, key: &Key) -> Result<(), String> {
    if fresh.action == Action::Keep {
        return Ok(());
    }
    if !action_within(approved.action, fresh.action) || approved.action == Action::Keep {
        return Err(format!("it was approved as {}, and is now {}", approved.action.name(), fresh.action.name()));
    }
    if fresh.loses_data && !approved.loses_data {
        return Err("it now loses data".into());
    }
    if let Some(at) = first_difference(&approved.desired, &fresh.desired, key) {
        return Err(format!("its field {} is not as approved", leaf(&at)));
    }
    // Templates are read once for a run, and listed only while their result is unknown.
    let mut files = approved.files.iter().filter(|(path, _)| !path.starts_with(TEMPLATE_MARK));
    if let Some((path, _)) = files.find(|(path, digest)| fresh.files.get(*path) != Some(digest)) {
        return Err(format!("{path} changed"));
    }
    if !approved.fingerprint.is_empty() && approved.fingerprint != fresh.fingerprint {
        return Err("its fingerprint changed: a file or setting that decides it is not as approved".into());
    }
    check_entries(approved, fresh, key)?;
    let (mut unused, mut places) = (approved.effects.iter().enumerate(), Vec::new());
    for effect in &fresh.effects {
        let difference = |other: &PlanEffect| effect_calls::difference(&other.call, &effect.call, &places, key);
        let nearest = unused.clone().find(|(_, other)| other.summary == effect.summary);
        let Some((place, _)) = unused.find(|(_, other)| difference(other).is_none()) else {
            return Err(match nearest.and_then(|(_, other)| difference(other)) {
                Some(at) => format!("the effect `{}` differs at {}", effect.summary, leaf(&at)),
                None => format!("it adds the effect `{}`", effect.summary),
            });
        };
        places.push(place);
    }
    Ok(())
}

/// A string that turned out to hold a secret is a digest in `fresh`, and only its text can be held to an outline.
/// `plain` has the same entries unsealed. Afterwards `fresh` is fit only for [`check`].
pub(crate) fn unseal_outlined(approved: &PlanChange, fresh: &mut PlanChange, plain: &[Entry]) {
    let shown: HashMap<_, _> = approved.entries.iter().map(|entry| (&entry.name, entry)).collect();
    for (entry, plain) in fresh.entries.iter_mut().zip(plain) {
        let (Some(shown), Some(sealed), Some(plain)) = (shown.get(&entry.name), &mut entry.after, &plain.after) else {
            continue;
        };
        for (at, _) in shown.outlines() {
            if let Some((part, text)) = Arc::make_mut(sealed).json.pointer_mut(&at).zip(plain.json.pointer(&at)) {
                *part = text.clone();
            }
        }
    }
}

fn check_entries(approved: &PlanChange, fresh: &PlanChange, key: &Key) -> Result<(), String> {
    let shown: HashMap<_, _> = approved.entries.iter().map(|entry| (&entry.name, entry)).collect();
    for entry in fresh.entries.iter().filter(|entry| entry.action != Action::Keep) {
        let (name, action) = (&entry.name, entry.action.name());
        let Some(other) = shown.get(name).filter(|other| other.action != Action::Keep) else {
            return Err(format!("it adds an entry: {action} {name}"));
        };
        if !action_within(other.action, entry.action) || (entry.loses_data && !other.loses_data) {
            return Err(format!("{name} was approved as {}, and is now {action}", other.action.name()));
        }
        let difference = match (&other.after, &entry.after) {
            (Some(shown), Some(fresh)) => entry_values::difference(other, shown, fresh, key),
            (None, None) => None,
            _ => Some(String::new()),
        };
        if let Some(at) = difference {
            return Err(format!("{name} differs at {}", leaf(&at)));
        }
    }
    Ok(())
}

fn action_within(approved: Action, fresh: Action) -> bool {
    approved == fresh || !matches!(fresh, Action::Replace | Action::Delete | Action::Forget | Action::Adopt)
}

fn leaf(pointer: &str) -> String {
    if pointer.is_empty() { "its whole value".into() } else { format!("`{}`", pointer[1..].replace('/', ".")) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::{Json, Value};

    fn change(edit: impl FnOnce(&mut Json)) -> PlanChange {
        let value =
            json!({"value": {"id": null, "tags": {"team": "web", "zone": null}}, "unknown": ["/id", "/tags/zone"]});
        let mut change = json!({
            "address": "api", "kind": "x.y", "machine": "local", "action": "update", "drift": false,
            "entries": [{"name": "api", "action": "update", "before": null, "after": value}],
            "effects": [{"summary": "PUT", "call": value}, {"summary": "POST", "call": {"value": "deploy"}}],
            "desired": value, "outputs": {"value": {}}, "fingerprint": "f", "serial": 1,
        });
        edit(&mut change);
        serde_json::from_value(change).unwrap()
    }

    fn verdict(edit: impl FnOnce(&mut Json)) -> Result<(), String> {
        let fresh = change(|fresh| {
            let known = json!({"value": {"id": 7, "tags": {"team": "web", "zone": "a"}}});
            for place in ["/desired", "/entries/0/after", "/effects/0/call"] {
                *fresh.pointer_mut(place).unwrap() = known.clone();
            }
            edit(fresh);
        });
        check(&change(|_| {}), &fresh, &Key::new(b"key"))
    }

    #[test]
    fn filling_unknowns_and_shrinking_are_covered() {
        assert_eq!(verdict(|_| {}), Ok(()));
        assert_eq!(verdict(|c| _ = c["effects"].as_array_mut().unwrap().remove(0)), Ok(()));
        assert_eq!(verdict(|c| c["entries"] = json!([])), Ok(()));
    }

    #[test]
    fn anything_beyond_the_approval_is_named() {
        let refusal = |place: &str, value: Json| verdict(|c| *c.pointer_mut(place).unwrap() = value).unwrap_err();
        assert_eq!(refusal("/desired/value/tags/team", json!("db")), "its field `tags.team` is not as approved");
        assert_eq!(
            refusal("/entries/0/after/value/tags", json!({"team": "web", "new": 1})),
            "api differs at `tags.new`"
        );
        assert_eq!(refusal("/effects/0/call/value/tags/team", json!("db")), "the effect `PUT` differs at `tags.team`");
        assert_eq!(refusal("/entries/0/action", json!("replace")), "api was approved as update, and is now replace");
        assert_eq!(refusal("/entries/0/name", json!("db")), "it adds an entry: update db");
        assert_eq!(refusal("/action", json!("delete")), "it was approved as update, and is now delete");
        assert!(refusal("/fingerprint", json!("g")).contains("fingerprint"));
    }

    #[test]
    fn a_digest_covers_its_value_and_not_its_own_text() {
        let key = Key::new(b"key");
        let approved = Value::secret(json!("token")).sealed(&key);
        assert_eq!(first_difference(&approved, &approved, &key), None);
        assert_eq!(first_difference(&approved, &json!("token").into(), &key), None);
        assert_eq!(first_difference(&approved, &approved.json.clone().into(), &key), Some(String::new()));
    }

    fn covers(approved: &[Json], fresh: &[Json]) -> bool {
        let with = |calls: &[Json]| {
            change(|it| {
                it["effects"] = calls.iter().map(|call| json!({"summary": "", "call": {"value": call}})).collect()
            })
        };
        check(&with(approved), &with(fresh), &Key::new(b"key")).is_ok()
    }

    #[test]
    fn a_gap_keeps_its_source_when_effects_are_left_out() {
        let reader = |effect: u32| json!({"gaps": {"/headers/If-Match": {"effect": effect, "header": "etag"}}});
        assert!(covers(&[json!("a"), json!("b"), reader(1)], &[json!("b"), reader(0)]));
        assert!(!covers(&[json!("a"), json!("b"), reader(0)], &[json!("b"), reader(0)]));
    }

    #[test]
    fn a_shape_covers_the_paths_that_fit_it() {
        let fits = |shape: Json, path: Json| {
            covers(&[json!({"path": shape, "gaps": {"/path/1-2": null}})], &[json!({"path": path})])
        };
        assert!(fits(json!(["v1", "vms", "*:stop"]), json!(["v1", "vms", "a:stop"])));
        assert!(!fits(json!(["v1", "vms", "*:stop"]), json!(["v1", "vms", "a:delete"])));
        assert!(fits(json!(["v1", "keys", "**"]), json!(["v1", "keys", "a", "b"])));
        assert!(!fits(json!(["v1", "keys", "**"]), json!(["v1", "users", "a", "b"])));
        assert!(!fits(json!(["v1", "keys", "**"]), json!(["v1", "keys"])));
        assert!(!fits(json!(["v1", "keys", "*"]), json!(["v1", "keys", "a", "b"])));
    }

    #[test]
    fn an_effect_is_covered_once_and_in_order() {
        let repeated = verdict(|c| c["effects"][0] = c["effects"][1].clone());
        assert_eq!(repeated, Err("it adds the effect `POST`".into()));
        assert!(verdict(|c| c["effects"].as_array_mut().unwrap().reverse()).is_err());
    }
}
