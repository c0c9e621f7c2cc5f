//! Keeps the placeholders of scrubbed replies from coming back in a lexicon's answers as if they were values.

use std::sync::Arc;

use serde_json::json;

use super::instance::Instance;
use super::{ApplyUpdate, Invocation, Subject};
use crate::broker::Exposure;
use crate::model::{Entry, Event, Import, Inspection, Json, Outcome, Owned, Planned, Result, Value};

/// Tells the broker what a call for these subjects is given.
pub fn exposure(invocation: &Invocation, subjects: &[Arc<Subject>]) -> Arc<Exposure> {
    let addresses: Vec<_> = subjects.iter().map(|subject| &subject.address).collect();
    let operations = subjects.iter().filter_map(|subject| subject.options.operation.as_ref());
    let arguments: Vec<_> = operations.map(|operation| &operation.args).collect();
    let context = json!([invocation.stack, invocation.environment, invocation.config, addresses, arguments]);
    let values = subjects.iter().flat_map(|subject| subject.recorded.iter().chain([&subject.desired]));
    let sessions: Vec<_> = subjects.iter().map(|subject| &*subject.seat).collect();
    Exposure::begin(&sessions, values.cloned().chain([Arc::new(context.into())]).collect())
}

/// Checks the answers for one subject.
pub struct Vetting<'a> {
    instance: &'a Instance,
    exposure: &'a Exposure,
    position: usize,
}

impl<'a> Vetting<'a> {
    pub fn of(instance: &'a Instance, position: usize) -> Self {
        Self { instance, exposure: &instance.exposure, position }
    }

    /// The answer to a call that only reads. Even a problem may come from comparing a placeholder.
    pub fn answer<T: Vet>(&self, answer: Result<T>) -> Result<T> {
        self.exposure.check_comparisons()?;
        let mut answer = answer?;
        if self.exposure.may_refuse() {
            answer.vet(self)?;
        }
        Ok(answer)
    }

    pub fn checkpoint(&self, recorded: Value) -> Result<Value> {
        self.record(&recorded).inspect_err(|_| self.salvage(recorded.clone()))?;
        Ok(recorded)
    }

    pub fn finish(&self, mut outcome: Outcome) -> Result<Outcome> {
        let vetted = self.exposure.check_comparisons().and_then(|()| self.outcome(&mut outcome));
        vetted.inspect_err(|_| outcome.recorded.iter().for_each(|recorded| self.salvage(recorded.clone())))?;
        Ok(outcome)
    }

    /// Saves the rest of a refused record, which may hold the only id of what was just made.
    fn salvage(&self, mut recorded: Value) {
        for part in self.exposure.scrubbed_parts(&recorded) {
            forget(&mut recorded, part);
        }
        if let Some(progress) = self.instance.progress.as_ref().filter(|_| !recorded.json.is_null()) {
            let (saved, _) = tokio::sync::oneshot::channel();
            _ = progress.send(ApplyUpdate::Checkpoint { position: self.position, recorded, saved });
        }
    }

    fn record(&self, recorded: &Value) -> Result<()> {
        self.exposure.check_json(&recorded.json, "the resource's record")
    }

    fn names(&self, names: &[String]) -> Result<()> {
        self.exposure.check_json(&json!(names), "the name of an object")
    }

    fn outcome(&self, outcome: &mut Outcome) -> Result<()> {
        outcome.recorded.iter().try_for_each(|recorded| self.record(recorded))?;
        self.outputs(Arc::make_mut(&mut outcome.outputs))
    }

    /// A scrubbed output becomes unknown, which holds back its readers and nothing else.
    fn outputs(&self, outputs: &mut Value) -> Result<()> {
        for part in self.exposure.scrubbed_parts(outputs) {
            let place = format!("the output `{}`", part.trim_start_matches('/').replace('/', "."));
            let name = self.exposure.scrubbed_credential(&place)?;
            self.instance.invocation.events.emit(Event::Warning {
                address: Some(self.instance.subjects[self.position].subject.address.clone()),
                message: format!(
                    "{place} holds a credential, that in `{name}`, so it cannot be read; \
                     if the lexicon may see it, also give it in one of the resource's fields"
                ),
            });
            forget(outputs, part);
        }
        Ok(())
    }

    fn entry(&self, entry: &mut Entry) -> Result<()> {
        if !self.exposure.scrubbed_parts(&json!(entry.name).into()).is_empty() {
            self.exposure.scrubbed_credential("the plan")?;
        }
        for side in [&mut entry.before, &mut entry.after].into_iter().flatten() {
            let parts = self.exposure.scrubbed_parts(side);
            if !parts.is_empty() {
                self.exposure.scrubbed_credential("the plan")?;
                Arc::make_mut(side).sensitive.extend(parts);
            }
        }
        Ok(())
    }
}

fn forget(value: &mut Value, part: String) {
    let inside = format!("{part}/");
    value.json.pointer_mut(&part).map(Json::take);
    value.unknown.retain(|mark| !mark.starts_with(&inside));
    value.sensitive.retain(|mark| !mark.starts_with(&inside));
    value.unknown.insert(part);
}

/// What a call that only reads gives for one subject.
pub trait Vet {
    fn vet(&mut self, vetting: &Vetting) -> Result<()>;
}

impl Vet for Planned {
    fn vet(&mut self, vetting: &Vetting) -> Result<()> {
        let Self::Change(change) = self else { return Ok(()) };
        change.effects.iter().try_for_each(|effect| vetting.exposure.check_call(&effect.call))?;
        change.entries.iter_mut().try_for_each(|entry| vetting.entry(entry))?;
        vetting.names(&change.claims)?;
        vetting.outcome(&mut change.expected)
    }
}

/// Outputs.
impl Vet for Value {
    fn vet(&mut self, vetting: &Vetting) -> Result<()> {
        vetting.outputs(self)
    }
}

impl Vet for Inspection {
    fn vet(&mut self, vetting: &Vetting) -> Result<()> {
        vetting.names(&self.claims).and(vetting.names(&self.sources))
    }
}

impl Vet for Vec<Owned> {
    fn vet(&mut self, vetting: &Vetting) -> Result<()> {
        self.iter().try_for_each(|owned| {
            let parts = json!([owned.claim, owned.declaration.json, owned.recorded.json]);
            vetting.exposure.check_json(&parts, "the list of this stack's objects")
        })
    }
}

impl Vet for Import {
    fn vet(&mut self, vetting: &Vetting) -> Result<()> {
        let parts = json!([self.vars, self.environments, self.secrets, self.resources]);
        let parts = json!([parts, self.locals, self.machines, self.modules, self.origins]);
        vetting.exposure.check_json(&parts, "the imported declarations")
    }
}
