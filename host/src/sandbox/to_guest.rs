//! The model in the form that a guest receives it.

use super::Invocation;
use super::bindings::{broker, reconciler, types};
use crate::model::{
    Action, Argument, Body, Call, Change, Effect, Entry, FileInfo, FileKind, Gap, Intent, Json, Problem, ProblemKind,
    Reply, Request, Value,
};

pub fn context(invocation: &Invocation) -> reconciler::Context {
    reconciler::Context {
        stack: invocation.stack.clone(),
        environment: invocation.environment.clone(),
        lexicon: invocation.lexicon.clone(),
        config: invocation.config.to_string(),
    }
}

pub fn value(value: &Value) -> types::Value {
    types::Value {
        json: value.json.to_string(),
        unknown: value.unknown.iter().cloned().collect(),
        sensitive: value.sensitive.iter().cloned().collect(),
    }
}

pub fn intent(intent: Intent) -> broker::Intent {
    match intent {
        Intent::Converge => broker::Intent::Converge,
        Intent::Destroy => broker::Intent::Destroy,
        Intent::Remove => broker::Intent::Remove,
    }
}

pub fn problem(problem: Problem) -> types::Problem {
    let kind = match problem.kind {
        ProblemKind::Invalid => types::ProblemKind::Invalid,
        ProblemKind::Failed | ProblemKind::AwaitingApproval => types::ProblemKind::Failed,
        ProblemKind::Denied => types::ProblemKind::Denied,
        ProblemKind::Moved => types::ProblemKind::Moved,
        ProblemKind::Locked => types::ProblemKind::Locked,
        ProblemKind::Cancelled => types::ProblemKind::Cancelled,
        ProblemKind::NotSent => types::ProblemKind::NotSent,
        ProblemKind::OutcomeUnknown => types::ProblemKind::OutcomeUnknown,
    };
    types::Problem { kind, message: problem.message, field: problem.context.field, hint: problem.context.hint }
}

pub fn reply(Reply { status, headers, body, stderr }: Reply) -> types::Reply {
    types::Reply { status, headers, body, stderr }
}

pub fn file(FileInfo { path, kind, mode, size, sha256, link_target }: FileInfo) -> broker::File {
    let kind = match kind {
        FileKind::File => broker::FileKind::File,
        FileKind::Directory => broker::FileKind::Directory,
        FileKind::Symlink => broker::FileKind::Symlink,
    };
    broker::File { path, kind, mode, size, sha256, link_target }
}

fn body(body: Body) -> types::Body {
    match body {
        Body::Empty => types::Body::Empty,
        Body::Json(json) => types::Body::Json(value(&json)),
        Body::Bytes(bytes) => types::Body::Bytes(bytes),
    }
}

fn argument(argument: Argument) -> types::Argument {
    match argument {
        Argument::Text(text) => types::Argument::Text(text),
        Argument::Texts(texts) => types::Argument::Texts(texts),
        Argument::Flag(flag) => types::Argument::Flag(flag),
        Argument::Input(input) => types::Argument::Input(body(input)),
        Argument::ProjectPath(path) => types::Argument::ProjectPath(path),
    }
}

fn call(call: Call) -> types::Call {
    match call {
        Call::Http(Request { endpoint, method, path, query, headers, body: content }) => {
            types::Call::Http(types::Request { endpoint, method, path, query, headers, body: body(content) })
        }
        Call::Process(command) => types::Call::Process(types::Command {
            name: command.name,
            slots: command.slots.into_iter().map(|(name, filling)| (name, argument(filling))).collect(),
        }),
    }
}

fn gap(Gap { at, source }: Gap) -> types::Gap {
    types::Gap { at, source: source.map(|source| types::ReplyField { effect: source.effect, field: source.field }) }
}

fn effect(effect: Effect) -> types::Effect {
    types::Effect {
        call: call(effect.call),
        gaps: effect.gaps.into_iter().map(gap).collect(),
        sensitive: effect.sensitive,
        accept: effect.accept,
    }
}

fn action(action: Action) -> types::Action {
    match action {
        // A hole is never applied.
        Action::Keep | Action::Deferred => types::Action::Keep,
        Action::Create => types::Action::Create,
        Action::Update => types::Action::Update,
        Action::Replace => types::Action::Replace,
        Action::Delete => types::Action::Delete,
        Action::Forget => types::Action::Forget,
        Action::Adopt => types::Action::Adopt,
        Action::Move => types::Action::Move,
        Action::Read => types::Action::Read,
        Action::Run => types::Action::Run,
    }
}

fn entry(entry: Entry) -> types::Entry {
    types::Entry {
        name: entry.name,
        action: action(entry.action),
        before: entry.before.as_deref().map(value),
        after: entry.after.as_deref().map(value),
        replaces: entry.replaces,
        loses_data: entry.loses_data,
        details: Json::Object(entry.details).to_string(),
    }
}

pub fn change(change: Change) -> types::Change {
    types::Change {
        action: action(change.action),
        conditional: change.conditional,
        entries: change.entries.into_iter().map(entry).collect(),
        effects: change.effects.into_iter().map(effect).collect(),
        expected: types::Outcome {
            recorded: change.expected.recorded.as_ref().map(value),
            outputs: value(&change.expected.outputs),
        },
        claims: change.claims,
        fingerprint: change.fingerprint,
        memo: change.memo,
    }
}
