//! A resource with its planned change, and how that change is shown.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::calls;
use super::question::{PreparedQuestion, Question};
use super::resource::Resource;
use super::sealing;
use super::value_difference::first_difference;
use crate::broker::{ResourceSession, Reviewed};
use crate::engine::workspace::Workspace;
use crate::model::{
    Action, Change, Entry, Footprint, Intent, Json, ObjectReport, Outcome, PlanChange, PlanEffect, Redactor, Value,
};

/// Before the path of a template among a change's `files`.
pub(crate) const TEMPLATE_MARK: &str = "template:";

/// A resource with the change that its lexicon planned and the broker reviewed.
pub(crate) struct Observed {
    pub prepared: PreparedQuestion,
    pub change: Change,
    pub effects: Vec<Reviewed>,
    pub objects: Option<ObjectReport>,
    pub footprint: Footprint,
    /// Finds the secrets, no longer declared, that its plan came upon.
    pub former_secrets: Redactor,
}

pub(crate) enum Observation {
    Change(Box<Observed>),
    Hole(String),
}

impl Observed {
    pub fn question(&self) -> &Question {
        &self.prepared.question
    }

    /// Whether it was planned with inputs that are not known yet. A deletion's never will be.
    pub fn is_preview(&self) -> bool {
        self.prepared.is_preview()
    }

    pub fn needs_replanning(&self) -> bool {
        self.change.conditional || self.is_preview()
    }

    /// Whether `fresh` writes to an existing object in place of one that this plan showed, as when a link is repointed.
    pub fn showed_another_object_than(&self, fresh: &Self) -> bool {
        let (Some(shown), Some(now)) = (&self.objects, &fresh.objects) else { return false };
        let (shown, now) = (&shown.objects, &now.objects);
        !fresh.change.effects.is_empty()
            && !self.is_preview()
            && shown.iter().any(|(name, object)| object.is_managed() && !now.contains_key(name))
            && now.iter().any(|(name, object)| object.is_managed() && !object.made && !shown.contains_key(name))
    }

    /// Whether neither the declaration nor the plan knew this value, so that no later plan may either.
    pub fn was_unknown_at_plan(&self, part: &Json) -> bool {
        let expected = &self.change.expected;
        let mut known = [&*self.question().desired, &*expected.outputs].into_iter().chain(&expected.recorded);
        !part.is_null() && !known.any(|value| sealing::holds(&value.json, part))
    }

    /// What its lexicon reported after applying it, with the outputs fit to pass on.
    pub fn admit(&self, outcome: Outcome, workspace: &Workspace) -> Outcome {
        let mut outputs = Arc::unwrap_or_clone(outcome.outputs);
        outcome.recorded.iter().for_each(|notes| sealing::mark_repeated(&mut outputs, notes, self));
        Outcome { outputs: calls::admit_outputs(workspace, outputs.into(), &self.prepared), ..outcome }
    }

    pub fn session(&self) -> &ResourceSession {
        &self.prepared.subject.seat
    }

    pub fn shown_action(&self) -> Action {
        match self.change.action {
            Action::Keep if self.question().resource.former_address().is_some() => Action::Move,
            Action::Keep if self.prepared.subject.intent != Intent::Converge => Action::Forget,
            action => action,
        }
    }

    /// The claim that it was applied under, if it now has only others and its kind leaves the old object as it is.
    pub fn left_behind(&self) -> Option<&String> {
        let (question, claims) = (self.question(), &self.change.claims);
        let held = &question.resource.record.as_ref()?.claims;
        let abandons = question.kind()?.schema["x-leaves-behind"] == true;
        held.first().filter(|_| abandons && !claims.is_empty() && !held.iter().any(|claim| claims.contains(claim)))
    }

    /// The one drift detector: a change to a resource whose desired-state hash is the recorded one.
    fn is_drift(&self, workspace: &Workspace) -> bool {
        let (options, change) = (&self.prepared.subject.options, &self.change);
        let as_applied =
            self.question().resource.record.as_ref().is_some_and(|record| record.fingerprint == change.fingerprint)
                && !options.declaration_changed;
        let says = |drift: bool| change.entries.iter().any(|entry| entry.details.get("drift") == Some(&drift.into()));
        let explained =
            options.interrupted || options.triggered || options.operation.is_some() || (says(false) && !says(true));
        // A conditional change may be only a precaution, unless something differs already.
        let differs_now = |entry: &Entry| match (&entry.after, &entry.before) {
            (Some(after), Some(before)) => {
                before.is_known() && first_difference(after, before, &workspace.key).is_some()
            }
            _ => false,
        };
        self.prepared.subject.intent == Intent::Converge
            && !matches!(change.action, Action::Keep | Action::Read)
            && as_applied
            && !explained
            && (!change.conditional || change.entries.iter().any(differs_now))
    }

    fn reason(&self) -> Option<String> {
        let (options, resource) = (&self.prepared.subject.options, &self.question().resource);
        Some(match (resource.intent, &options.operation) {
            (_, Some(operation)) => format!("operation `{}`", operation.name),
            (Intent::Remove, _) => "it is no longer declared".into(),
            _ if options.interrupted => "its last apply did not finish".into(),
            _ if options.triggered => "it is triggered".into(),
            _ => return None,
        })
    }

    /// The change as it is shown and approved, without its place in the plan.
    pub fn describe(&self, workspace: &Workspace) -> PlanChange {
        let redactor = workspace.events.redactor();
        let seal = |value: &Arc<Value>| share_if_same(value, workspace.seal(value));
        let entries = self.change.entries.iter().map(|entry| seal_entry(entry, workspace));
        let effects = self.effects.iter().map(|reviewed| PlanEffect {
            summary: redactor.scrub(&reviewed.effect.summary),
            call: seal(&reviewed.effect.call),
            loses_data: reviewed.effect.loses_data,
        });
        let (entries, effects): (Vec<_>, Vec<_>) = (entries.collect(), effects.collect());
        let mut files = self.prepared.files.clone();
        // The fields hold a template's result, and so say nothing about its text while that is unknown.
        if let Some(instance) = self.question().resource.instance.as_ref().filter(|_| self.is_preview()) {
            let templates = workspace.project.template_digests(instance.declaration).into_iter();
            files.extend(templates.map(|(path, digest)| (format!("{TEMPLATE_MARK}{path}"), digest)));
        }
        PlanChange {
            drift: self.is_drift(workspace),
            reason: self.reason(),
            conditional: self.change.conditional,
            preview: self.is_preview(),
            loses_data: entries.iter().any(|entry| entry.loses_data) || effects.iter().any(|effect| effect.loses_data),
            desired: seal(&self.question().desired),
            files,
            outputs: seal(&self.change.expected.outputs),
            fingerprint: self.change.fingerprint.clone(),
            entries,
            effects,
            ..bare_change(&self.question().resource, self.shown_action())
        }
    }
}

/// Most values hold no secret, so a large plan need not keep them twice.
fn share_if_same(plain: &Arc<Value>, sealed: Value) -> Arc<Value> {
    if sealed == **plain { plain.clone() } else { sealed.into() }
}

fn seal_entry(entry: &Entry, workspace: &Workspace) -> Entry {
    let redactor = workspace.events.redactor();
    let tainted = |side: &Option<Arc<Value>>| side.as_deref().map(|value| redactor.taint(value.clone()));
    let (mut before, mut after) = (tainted(&entry.before), tainted(&entry.after));
    // What a secret replaces is likely the secret before it.
    if let (Some(before), Some(after)) = (&mut before, &mut after) {
        let marks: BTreeSet<_> = before.sensitive.union(&after.sensitive).cloned().collect();
        for side in [before, after] {
            side.sensitive.extend(marks.iter().filter(|mark| side.json.pointer(mark).is_some()).cloned());
        }
    }
    let details = workspace.seal(&Json::Object(entry.details.clone()).into()).json;
    let seal = |(plain, marked): (&Arc<Value>, Value)| share_if_same(plain, marked.sealed(&workspace.key));
    Entry {
        name: redactor.scrub(&entry.name),
        before: entry.before.as_ref().zip(before).map(seal),
        after: entry.after.as_ref().zip(after).map(seal),
        replaces: entry.replaces.iter().map(|pointer| redactor.scrub(pointer)).collect(),
        details: details.as_object().cloned().unwrap_or_default(),
        action: entry.action,
        loses_data: entry.loses_data,
    }
}

pub(crate) fn bare_change(resource: &Resource, action: Action) -> PlanChange {
    PlanChange {
        address: resource.address.clone(),
        kind: resource.full_kind(),
        machine: resource.machine.name.clone(),
        action,
        drift: false,
        entries: Vec::new(),
        effects: Vec::new(),
        reason: None,
        conditional: false,
        preview: false,
        loses_data: false,
        moved_from: resource.former_address().cloned(),
        after: Vec::new(),
        rollout: None,
        desired: Arc::default(),
        files: BTreeMap::new(),
        outputs: Arc::default(),
        fingerprint: String::new(),
        serial: 0,
    }
}
