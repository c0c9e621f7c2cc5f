//! Checks what a guest sends, and turns it into the model. An error says what was wrong with it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::bindings::{reconciler, types};
use crate::model::{
    Action, Argument, Body, Call, Change, Command, Effect, Entry, Gap, Import, Inspection, Json, Outcome, Owned,
    Planned, Problem, ProblemKind, ReplyField, Request, Value, is_marked,
};

pub type Checked<T> = Result<T, String>;

/// Leaves room for the plan or record around a value, below the 128 levels that can be read back.
const MAX_DEPTH: usize = 100;

pub fn json(text: &str) -> Checked<Json> {
    let json = serde_json::from_str(text).map_err(|error| format!("invalid JSON: {error}"))?;
    if depth(&json) > MAX_DEPTH { Err(format!("JSON nested more than {MAX_DEPTH} deep")) } else { Ok(json) }
}

fn depth(json: &Json) -> usize {
    match json {
        Json::Array(list) => 1 + list.iter().map(depth).max().unwrap_or(0),
        Json::Object(map) => 1 + map.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn pointer(text: String) -> Checked<String> {
    let rooted = text.is_empty() || text.starts_with('/');
    let escaped = text.split('~').skip(1).all(|rest| rest.starts_with(['0', '1']));
    if rooted && escaped && text.matches('/').count() <= 2 * MAX_DEPTH {
        return Ok(text);
    }
    Err(format!("an invalid JSON pointer: {:?}", &text[..text.floor_char_boundary(200)]))
}

fn each<W, T>(items: Vec<W>, check: impl Fn(W) -> Checked<T>) -> Checked<Vec<T>> {
    // `collect` would leave room for four, and most lists in a large plan hold one.
    let mut checked = Vec::with_capacity(items.len());
    for item in items {
        checked.push(check(item)?);
    }
    Ok(checked)
}

pub fn value(value: types::Value) -> Checked<Value> {
    let mut json = json(&value.json)?;
    let mut unknown = BTreeSet::new();
    // Sorted, so that a part comes before the parts inside it.
    for mark in BTreeSet::from_iter(each(value.unknown, pointer)?) {
        if !is_marked(&unknown, &mark) {
            // Whatever stood there would be shown as unknown, yet used.
            *json
                .pointer_mut(&mark)
                .ok_or_else(|| format!("an unknown mark at {mark:?}, where there is no value"))? = Json::Null;
            unknown.insert(mark);
        }
    }
    let mut sensitive = BTreeSet::from_iter(each(value.sensitive, pointer)?);
    sensitive.retain(|mark| json.pointer(mark).is_some() || is_marked(&unknown, mark));
    Ok(Value { json, unknown, sensitive })
}

pub fn problem(problem: types::Problem) -> Problem {
    let kind = match problem.kind {
        types::ProblemKind::Invalid => ProblemKind::Invalid,
        types::ProblemKind::Failed => ProblemKind::Failed,
        types::ProblemKind::Denied => ProblemKind::Denied,
        types::ProblemKind::Moved => ProblemKind::Moved,
        types::ProblemKind::Locked => ProblemKind::Locked,
        types::ProblemKind::Cancelled => ProblemKind::Cancelled,
        types::ProblemKind::NotSent => ProblemKind::NotSent,
        types::ProblemKind::OutcomeUnknown => ProblemKind::OutcomeUnknown,
    };
    let mut result = Problem::new(kind, problem.message);
    result.context.hint = problem.hint;
    // The message matters more than its underline.
    result.context.field = problem.field.and_then(|field| pointer(field).ok());
    result
}

fn body(body: types::Body) -> Checked<Body> {
    Ok(match body {
        types::Body::Empty => Body::Empty,
        types::Body::Json(json) => Body::Json(value(json)?),
        types::Body::Bytes(bytes) => Body::Bytes(bytes),
    })
}

fn argument(argument: types::Argument) -> Checked<Argument> {
    Ok(match argument {
        types::Argument::Text(text) => Argument::Text(text),
        types::Argument::Texts(texts) => Argument::Texts(texts),
        types::Argument::Flag(flag) => Argument::Flag(flag),
        types::Argument::Input(input) => Argument::Input(body(input)?),
        types::Argument::ProjectPath(path) => Argument::ProjectPath(path),
    })
}

pub fn command(command: types::Command) -> Checked<Command> {
    Ok(Command { name: command.name, slots: each(command.slots, |(name, filling)| Ok((name, argument(filling)?)))? })
}

pub fn call(call: types::Call) -> Checked<Call> {
    Ok(match call {
        types::Call::Process(process) => Call::Process(command(process)?),
        types::Call::Http(types::Request { endpoint, method, path, query, headers, body: content }) => {
            Call::Http(Request { endpoint, method, path, query, headers, body: body(content)? })
        }
    })
}

fn gap(gap: types::Gap) -> Checked<Gap> {
    let source = gap.source.map(|source| ReplyField { effect: source.effect, field: source.field });
    if let Some(source) =
        source.as_ref().filter(|it| it.header().is_none_or(|name| http::HeaderName::try_from(name).is_err()))
    {
        pointer(source.field.clone())?;
    }
    Ok(Gap { at: pointer(gap.at)?, source })
}

fn effect(effect: types::Effect) -> Checked<Effect> {
    Ok(Effect {
        call: call(effect.call)?,
        gaps: each(effect.gaps, gap)?,
        sensitive: each(effect.sensitive, pointer)?,
        accept: effect.accept,
    })
}

fn action(action: types::Action) -> Action {
    match action {
        types::Action::Keep => Action::Keep,
        types::Action::Create => Action::Create,
        types::Action::Update => Action::Update,
        types::Action::Replace => Action::Replace,
        types::Action::Delete => Action::Delete,
        types::Action::Forget => Action::Forget,
        types::Action::Adopt => Action::Adopt,
        types::Action::Move => Action::Move,
        types::Action::Read => Action::Read,
        types::Action::Run => Action::Run,
    }
}

fn entry(entry: types::Entry) -> Checked<Entry> {
    let details = match if entry.details.is_empty() { Json::Null } else { json(&entry.details)? } {
        Json::Object(details) => details,
        Json::Null => Default::default(),
        _ => return Err("an entry whose details are not an object".into()),
    };
    Ok(Entry {
        name: entry.name,
        action: action(entry.action),
        before: entry.before.map(value).transpose()?.map(Arc::new),
        after: entry.after.map(value).transpose()?.map(Arc::new),
        replaces: each(entry.replaces, pointer)?,
        loses_data: entry.loses_data,
        details,
    })
}

pub fn outcome(outcome: types::Outcome) -> Checked<Outcome> {
    Ok(Outcome { recorded: outcome.recorded.map(value).transpose()?, outputs: value(outcome.outputs)?.into() })
}

pub fn planned(planned: types::Planned) -> Checked<Planned> {
    Ok(match planned {
        types::Planned::Hole(reason) => Planned::Hole(reason),
        types::Planned::Change(change) => Planned::Change(Box::new(Change {
            action: action(change.action),
            conditional: change.conditional,
            entries: each(change.entries, entry)?,
            effects: each(change.effects, effect)?,
            expected: outcome(change.expected)?,
            claims: change.claims,
            fingerprint: change.fingerprint,
            memo: change.memo,
        })),
    })
}

pub fn inspection(inspection: reconciler::Inspection) -> Checked<Inspection> {
    Ok(Inspection { claims: inspection.claims, sources: inspection.sources })
}

pub fn owned(found: Vec<reconciler::Owned>) -> Checked<Vec<Owned>> {
    each(found, |reconciler::Owned { kind, claim, declaration, recorded }| {
        Ok(Owned { kind, claim, declaration: value(declaration)?, recorded: value(recorded)? })
    })
}

pub(crate) fn conversion(text: String) -> Checked<Import> {
    serde_json::from_str(&text).map_err(|error| format!("a conversion that breaks its schema: {error}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn check(json: &str, unknown: &[&str], sensitive: &[&str]) -> Checked<Value> {
        let marks = |marks: &[&str]| marks.iter().map(|mark| mark.to_string()).collect();
        value(types::Value { json: json.into(), unknown: marks(unknown), sensitive: marks(sensitive) })
    }

    #[test]
    fn malformed_values_are_refused() {
        assert!(check("{", &[], &[]).unwrap_err().contains("invalid JSON"));
        assert!(check("{}", &["/absent"], &[]).unwrap_err().contains("no value"));
        assert!(check(r#"{"a":1}"#, &["a"], &[]).unwrap_err().contains("pointer"));
        assert!(check(r#"{"a~":1}"#, &[], &["/a~"]).unwrap_err().contains("pointer"));
    }

    #[test]
    fn a_value_too_deep_to_read_back_from_state_is_refused() {
        let nested = |levels| "[".repeat(levels) + &"]".repeat(levels);
        assert!(check(&nested(MAX_DEPTH), &[], &[]).is_ok());
        assert!(check(&nested(MAX_DEPTH + 1), &[], &[]).unwrap_err().contains("nested"));
        assert!(check(&nested(100_000), &[], &[]).is_err());
    }

    #[test]
    fn nothing_hides_behind_an_unknown_mark() {
        let value = check(r#"{"a":{"b":"hidden"}}"#, &["/a/b", "/a"], &[]).unwrap();
        assert_eq!((value.json, value.unknown), (json!({"a": null}), ["/a".to_owned()].into()));
    }

    #[test]
    fn a_sensitive_mark_on_nothing_is_dropped_unless_the_part_is_still_to_come() {
        let value = check(r#"{"later":null}"#, &["/later"], &["/absent", "/later/token"]).unwrap();
        assert_eq!(value.sensitive, ["/later/token".to_owned()].into());
    }
}
