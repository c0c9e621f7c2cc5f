//! What a plan says about one resource.

use crate::wit::lectern::lexicon::types as wit;
use crate::{Action, Effect, Json, Value, json};

/// The answer of [`Kind::plan`](crate::Kind::plan).
#[derive(Clone, Debug, PartialEq)]
pub enum Plan {
    Change(Box<Change>),
    /// Cannot be planned until an upstream applies, and why.
    Hole(String),
}

impl From<Change> for Plan {
    fn from(change: Change) -> Self {
        Self::Change(Box::new(change))
    }
}

/// What an apply leaves behind.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    /// Handed back as [`Subject::recorded`](crate::Subject::recorded), with sensitive parts digested.
    pub recorded: Option<Value>,
    pub outputs: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub action: Action,
    /// Depends on what a changing upstream leaves behind, so it may shrink or vanish.
    pub conditional: bool,
    pub entries: Vec<Entry>,
    pub effects: Vec<Effect>,
    pub expected: Outcome,
    /// Real-world names held. Those from [`Kind::claims`](crate::Kind::claims) when left empty.
    pub claims: Vec<String>,
    /// A digest of what else decides the desired state, never of live observations.
    pub fingerprint: String,
    /// Carried from `plan` to `apply` within one run; never shown, digested or stored.
    pub memo: Json,
}

impl Change {
    pub fn new(action: Action) -> Self {
        let expected = Outcome { recorded: None, outputs: json!({}).into() };
        Self {
            action,
            conditional: false,
            entries: Vec::new(),
            effects: Vec::new(),
            expected,
            claims: Vec::new(),
            fingerprint: String::new(),
            memo: Json::Null,
        }
    }

    pub fn keep() -> Self {
        Self::new(Action::Keep)
    }

    /// A change of one thing, whose action follows from what is there and what is wanted.
    pub fn between(name: impl Into<String>, before: Option<Json>, after: Option<Json>) -> Self {
        let entry = Entry::between(name, before, after);
        match entry.action {
            Action::Keep => Self::keep(),
            action => Self::new(action).entry(entry),
        }
    }

    pub fn is_keep(&self) -> bool {
        self.action == Action::Keep
    }

    pub fn entry(mut self, entry: Entry) -> Self {
        self.entries.push(entry);
        self
    }

    pub fn effect(mut self, effect: impl Into<Effect>) -> Self {
        self.effects.push(effect.into());
        self
    }

    pub fn outputs(mut self, outputs: impl Into<Value>) -> Self {
        self.expected.outputs = outputs.into();
        self
    }

    pub fn recorded(mut self, recorded: impl Into<Value>) -> Self {
        self.expected.recorded = Some(recorded.into());
        self
    }
}

/// One changed thing. The host draws the difference between `before` and `after`.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub name: String,
    pub action: Action,
    pub before: Option<Value>,
    pub after: Option<Value>,
    /// Pointers to the parts of `after` that force a replacement.
    pub replaces: Vec<String>,
    pub loses_data: bool,
    /// Kind-specific facts. The host draws `group`, `previous`, `drift` and `note`.
    pub details: serde_json::Map<String, Json>,
}

impl Entry {
    pub fn new(name: impl Into<String>, action: Action) -> Self {
        Self {
            name: name.into(),
            action,
            before: None,
            after: None,
            replaces: Vec::new(),
            loses_data: false,
            details: Default::default(),
        }
    }

    /// A create, update, delete or keep, as the two sides imply. They may hold markers.
    pub fn between(name: impl Into<String>, before: Option<Json>, after: Option<Json>) -> Self {
        let (before, after) = (before.map(Value::from), after.map(Value::from));
        let action = match (&before, &after) {
            (None, None) => Action::Keep,
            (None, Some(_)) => Action::Create,
            (Some(_), None) => Action::Delete,
            (Some(before), Some(after)) if before.json == after.json && after.unknown.is_empty() => Action::Keep,
            (Some(_), Some(_)) => Action::Update,
        };
        Self { before, after, ..Self::new(name, action) }
    }

    pub fn detail(mut self, name: &str, value: impl Into<Json>) -> Self {
        self.details.insert(name.into(), value.into());
        self
    }
}

fn parse<T: serde::de::DeserializeOwned>(text: &str) -> T {
    serde_json::from_str(text).expect("the host returns the JSON that it was given")
}

impl From<Outcome> for wit::Outcome {
    fn from(outcome: Outcome) -> Self {
        Self { recorded: outcome.recorded.map(Into::into), outputs: outcome.outputs.into() }
    }
}

impl From<Plan> for wit::Planned {
    fn from(plan: Plan) -> Self {
        let change = match plan {
            Plan::Hole(reason) => return Self::Hole(reason),
            Plan::Change(change) => *change,
        };
        let entries = change.entries.into_iter().map(|entry| wit::Entry {
            name: entry.name,
            action: entry.action,
            before: entry.before.map(Into::into),
            after: entry.after.map(Into::into),
            replaces: entry.replaces,
            loses_data: entry.loses_data,
            details: Json::Object(entry.details).to_string(),
        });
        Self::Change(wit::Change {
            action: change.action,
            conditional: change.conditional,
            entries: entries.collect(),
            effects: change.effects,
            expected: change.expected.into(),
            claims: change.claims,
            fingerprint: change.fingerprint,
            memo: change.memo.to_string(),
        })
    }
}

impl From<wit::Change> for Change {
    fn from(change: wit::Change) -> Self {
        let entries = change.entries.into_iter().map(|entry| Entry {
            name: entry.name,
            action: entry.action,
            before: entry.before.map(Into::into),
            after: entry.after.map(Into::into),
            replaces: entry.replaces,
            loses_data: entry.loses_data,
            details: parse(&entry.details),
        });
        Self {
            action: change.action,
            conditional: change.conditional,
            entries: entries.collect(),
            effects: change.effects,
            expected: Outcome {
                recorded: change.expected.recorded.map(Into::into),
                outputs: change.expected.outputs.into(),
            },
            claims: change.claims,
            fingerprint: change.fingerprint,
            memo: parse(&change.memo),
        }
    }
}
