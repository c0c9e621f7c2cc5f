//! A change while it is being worked out.

use lectern_sdk::{Action, Change, Effect, Entry, Json, json};

use crate::context::Context;
use crate::footprint::footprint;

#[derive(Default)]
pub struct Draft {
    pub entries: Vec<Entry>,
    pub effects: Vec<Effect>,
    /// The object is not there yet, so Lectern will own it.
    pub is_new: bool,
    /// It supersedes an object that Lectern made under another name.
    pub replaces: bool,
    pub outputs: serde_json::Map<String, Json>,
    pub record: serde_json::Map<String, Json>,
    pub fingerprint: String,
    /// How many turns its effects wait behind those of the rest of the batch.
    pub turns: usize,
    /// The effect after which the kind looks at the machine before it goes on.
    pub pause: Option<usize>,
}

impl Draft {
    /// Adds an entry if the two sides differ or may come to, and says whether it did.
    pub fn compare(&mut self, cx: &Context, name: &str, before: Option<Json>, after: Option<Json>) -> bool {
        let mut entry = Entry::between(name, before, after);
        if entry.action == Action::Keep {
            if !cx.uncertain {
                return false;
            }
            entry.action = if entry.after.is_some() { Action::Update } else { Action::Delete };
        }
        self.entries.push(entry);
        true
    }

    /// Adds an entry for something that is done rather than had.
    pub fn run(&mut self, name: &str, what: Json) {
        self.entries.push(Entry { after: Some(what.into()), ..Entry::new(name, Action::Run) });
    }

    /// Adds an entry for something that is looked at once the upstreams have applied.
    pub fn look(&mut self, name: &str, what: Json) {
        self.entries.push(Entry { after: Some(what.into()), ..Entry::new(name, Action::Read) });
    }

    /// Explains the last entry.
    pub fn note(&mut self, note: &str) {
        if let Some(entry) = self.entries.last_mut() {
            entry.details.insert("note".into(), note.into());
        }
    }

    pub fn effect(&mut self, effect: impl Into<Effect>) {
        self.effects.push(effect.into());
    }

    pub fn output(&mut self, name: &str, value: impl Into<Json>) {
        self.outputs.insert(name.into(), value.into());
    }

    pub fn remember(&mut self, name: &str, value: impl Into<Json>) {
        self.record.insert(name.into(), value.into());
    }

    /// Appends the entries and effects of a part that was worked out alongside.
    pub fn absorb(&mut self, part: Draft) {
        self.entries.extend(part.entries);
        self.effects.extend(part.effects);
        self.replaces |= part.replaces;
        self.turns = self.turns.max(part.turns);
    }

    /// Puts the entries and effects of a part before its own.
    pub fn prepend(&mut self, part: Draft) {
        self.pause = self.pause.map(|position| position + part.effects.len());
        self.entries.splice(..0, part.entries);
        self.effects.splice(..0, part.effects);
        self.replaces |= part.replaces;
        self.turns = self.turns.max(part.turns);
    }

    /// Appends the removal of what the resource was before it got another name.
    pub fn supersede(&mut self, removal: Draft) {
        self.replaces |= !removal.entries.is_empty();
        self.absorb(removal);
    }

    pub fn into_change(mut self, cx: &Context) -> Change {
        let action = match () {
            () if self.entries.is_empty() => Action::Keep,
            () if cx.absent => Action::Delete,
            () if self.replaces => Action::Replace,
            () if self.is_new => Action::Create,
            () if self.entries.iter().all(|entry| entry.action == Action::Run) => Action::Run,
            () if self.entries.iter().all(|entry| entry.action == Action::Read) => Action::Read,
            () => Action::Update,
        };
        cx.hard_links.explain(&mut self.entries);
        let report = cx.objects.take_report();
        self.record.insert("outputs".into(), self.outputs.clone().into());
        let mut change = Change::new(action).outputs(Json::Object(self.outputs));
        if !cx.subject.is_deleting() {
            change = change.recorded(Json::Object(self.record));
        }
        Change {
            conditional: cx.is_conditional() && action != Action::Keep,
            entries: self.entries,
            effects: self.effects,
            fingerprint: self.fingerprint,
            memo: json!({"turns": self.turns, "pause": self.pause, "footprint": footprint(cx, &report), "objects": report}),
            ..change
        }
    }
}
