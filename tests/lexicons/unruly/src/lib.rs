//! Written on the raw bindings. Each resource plans one PUT, and breaks the rule that its id names.

#![cfg(target_arch = "wasm32")]

use lectern_sdk::wit::exports::lectern::lexicon::reconciler::{Context, Guest, Inspection, Owned};
use lectern_sdk::wit::lectern::lexicon::broker::{self, Subject};
use lectern_sdk::wit::lectern::lexicon::types::{Action, Change, Outcome, Planned, Value};
use lectern_sdk::{Effect, Request, Result};
use serde_json::json;

struct Unruly;

fn value(json: &str) -> Value {
    Value { json: json.into(), unknown: Vec::new(), sensitive: Vec::new() }
}

fn outcome(outputs: Value) -> Outcome {
    Outcome { recorded: Some(value("{}")), outputs }
}

fn plan(subject: &Subject) -> Planned {
    let (id, mut outputs) = (subject.address(), value("{}"));
    match id.as_str() {
        "bad_json" => outputs = value("{"),
        "bad_pointer" => outputs.unknown.push("no-slash".into()),
        "stray_mark" => outputs.sensitive.push("/absent".into()),
        "early_checkpoint" => _ = subject.checkpoint(&outputs),
        "early_finish" => subject.finish(Ok(&outcome(value("{}")))),
        "chatty" => (0..1000).for_each(|_| subject.warn(&"x".repeat(20_000))),
        _ => {}
    }
    let exists = subject.recorded().is_some();
    Planned::Change(Change {
        action: if exists { Action::Keep } else { Action::Create },
        conditional: false,
        entries: Vec::new(),
        effects: Vec::from_iter((!exists).then(|| Effect::new(Request::new("api", "PUT", &[&id])))),
        expected: outcome(outputs),
        claims: Vec::new(),
        fingerprint: String::new(),
        memo: "null".into(),
    })
}

fn apply(subject: &Subject) {
    let perform = || _ = broker::perform(&[(subject, 0)]);
    let finish = |outputs| subject.finish(Ok(&outcome(value(outputs))));
    let id = subject.address();
    if id == "late_write" {
        finish("{}");
        return perform();
    }
    perform();
    match id.as_str() {
        "no_finish" => {}
        "trap" => panic!("on purpose"),
        "bad_outcome" => finish("{"),
        "two_finishes" => [r#"{"which": "first"}"#, r#"{"which": "second"}"#].into_iter().for_each(finish),
        _ => finish("{}"),
    }
}

impl Guest for Unruly {
    fn describe() -> String {
        let rules = json!([{"access": "write", "methods": ["PUT"], "path": "/*"}]);
        let api = json!({"url": "http://127.0.0.1:1", "url_variable": "UNRULY_URL", "rules": rules});
        let (kinds, access) = (json!({"thing": {"schema": {}}}), json!({"endpoints": {"api": api}}));
        json!({"format": 1, "name": "unruly", "version": "1", "kinds": kinds, "access": access}).to_string()
    }

    fn inspect(_: Context, subjects: Vec<Subject>) -> Vec<Result<Inspection>> {
        subjects.iter().map(|_| Ok(Inspection { claims: Vec::new(), sources: Vec::new() })).collect()
    }

    fn plan(_: Context, subjects: Vec<Subject>) -> Vec<Result<Planned>> {
        subjects.iter().filter(|subject| subject.address() != "no_answer").map(|subject| Ok(plan(subject))).collect()
    }

    fn apply(_: Context, work: Vec<(Subject, Change)>) {
        work.iter().for_each(|(subject, _)| apply(subject));
    }

    fn outputs(_: Context, subjects: Vec<Subject>) -> Vec<Result<Value>> {
        subjects.iter().map(|_| Ok(value("{}"))).collect()
    }

    fn discover(_: Context, _: Subject) -> Result<Vec<Owned>> {
        Ok(Vec::new())
    }

    fn convert(_: Context, _: Subject, _: String) -> Result<String> {
        Ok("{}".into())
    }
}

lectern_sdk::wit::export_bindings!(Unruly);
