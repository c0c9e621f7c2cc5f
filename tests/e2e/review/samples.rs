//! Plans that no small project would give, saved for `plan --from`.

use lectern_host::model::{Plan, PlanChange, PlanSummary};
use serde_json::{Value as Json, json};

use crate::support::Project;

pub const HOSTILE: &str =
    "</pre></script><img src=x onerror=\"document.title='owned'\">\n```\n# loose\n\u{1b}[2J\u{202e}@everyone";

pub fn digest(letter: char) -> String {
    format!("hmac:{}", letter.to_string().repeat(64))
}

/// A change with these fields, and defaults for the rest.
pub fn change(address: &str, action: &str, fields: Json) -> Json {
    let mut change = json!({
        "address": address, "kind": "demo.thing", "machine": "local", "action": action, "drift": false,
        "entries": [], "effects": [], "desired": {"value": {}}, "outputs": {"value": {}}, "fingerprint": "", "serial": 0,
    });
    change.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    change
}

/// An update of one thing between two values.
pub fn update(address: &str, before: Json, after: Json) -> Json {
    let entry = json!({"name": address, "action": "update", "before": before, "after": after});
    change(address, "update", json!({"entries": [entry]}))
}

/// A project that holds `plan.json`.
pub fn saved(changes: Vec<Json>, fields: Json) -> Project {
    let changes: Vec<PlanChange> = serde_json::from_value(changes.into()).unwrap();
    let mut plan = json!({
        "format": 1, "digest": "", "summary": PlanSummary::of(&changes, 0), "stack": "shop", "environment": "prod",
        "request": {}, "key_id": "", "lexicons": {}, "machines": {}, "changes": changes, "outputs": {},
    });
    plan.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let mut plan: Plan = serde_json::from_value(plan).unwrap();
    plan.digest = plan.compute_digest();
    let project = Project::empty();
    project.write("plan.json", serde_json::to_string(&plan).unwrap());
    project
}

/// Hostile text in every place that a lexicon, a tool or a file can reach.
pub fn hostile() -> Project {
    let value = json!({"value": {HOSTILE: HOSTILE, "line": HOSTILE.replace('\n', " ")}});
    let details = json!({"note": HOSTILE, "previous": HOSTILE});
    let fields = json!({
        "kind": HOSTILE, "reason": HOSTILE, "moved_from": HOSTILE, "loses_data": true,
        "entries": [{"name": HOSTILE, "action": "create", "before": null, "after": value, "details": details}],
        "effects": [{"summary": HOSTILE, "call": value}],
    });
    let lexicon = json!({
        "version": HOSTILE, "sha256": HOSTILE, "config": value, "grant": "", "bindings": value,
        "access": [{"access": "write", "text": HOSTILE, "dangerous": true}],
    });
    let whole = json!({
        "stack": HOSTILE, "outputs": {HOSTILE: value}, "warnings": [HOSTILE], "lexicons": {HOSTILE: lexicon},
        "policy": [{"policy": HOSTILE, "decision": "hold", "message": HOSTILE}], "unplanned": {HOSTILE: HOSTILE},
    });
    saved(vec![change(HOSTILE, "replace", fields)], whole)
}

/// Two files, the second of which follows the first.
pub fn files() -> Project {
    Project::new(
        r#"
stack: notes
secrets:
  token: { env: TOKEN }
resources:
  first:
    kind: machine.file
    with: { path: first.txt, content: "one\ntwo\nthree\n" }
  second:
    kind: machine.file
    depends_on: [first]
    with: { path: second.txt, content: "key=${{ secrets.token }}" }
"#,
    )
    .env("TOKEN", "correct-horse-battery")
}
