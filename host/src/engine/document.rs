//! Turns what planning found into the plan that people review.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::json;

use super::after::AfterLists;
use super::ask::Resource;
use super::calls::Observed;
use super::cover::first_difference;
use super::graph::{Node, Status};
use super::order::Edges;
use super::planner::Planner;
use super::workspace::Workspace;
use crate::model::{
    Action, Allowance, Entry, Intent, Json, PLAN_FORMAT, Plan, PlanChange, PlanEffect, PlanLexicon, PlanRequest,
    PlanSummary, Problem, Value, WIDE_PLAN_FORMAT,
};

impl Observed {
    pub fn shown_action(&self) -> Action {
        match self.change.action {
            Action::Keep if self.ask().resource.former_address().is_some() => Action::Move,
            Action::Keep if self.prepared.subject.intent != Intent::Converge => Action::Forget,
            action => action,
        }
    }

    /// The one drift detector: a change to a resource whose desired-state hash is the recorded one.
    fn is_drift(&self, workspace: &Workspace) -> bool {
        let (options, change) = (&self.prepared.subject.options, &self.change);
        let as_applied =
            self.ask().resource.record.as_ref().is_some_and(|record| record.fingerprint == change.fingerprint)
                && !options.declaration_changed;
        let explained = options.interrupted || options.triggered || options.operation.is_some();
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
        let (options, resource) = (&self.prepared.subject.options, &self.ask().resource);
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
        PlanChange {
            drift: self.is_drift(workspace),
            reason: self.reason(),
            conditional: self.change.conditional,
            preview: self.is_preview(),
            loses_data: entries.iter().any(|entry| entry.loses_data) || effects.iter().any(|effect| effect.loses_data),
            desired: seal(&self.ask().desired),
            files: self.prepared.files.clone(),
            outputs: seal(&self.change.expected.outputs),
            fingerprint: self.change.fingerprint.clone(),
            entries,
            effects,
            ..bare_change(&self.ask().resource, self.shown_action())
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

fn bare_change(resource: &Resource, action: Action) -> PlanChange {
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

impl Planner {
    /// The plan, not yet judged by policies or digested.
    pub fn document(&mut self, request: &PlanRequest) -> Plan {
        let workspace = self.workspace.clone();
        let (project, redactor) = (&workspace.project, workspace.events.redactor());
        let edges = Edges::of(&self.nodes);
        let order = edges.sorted(&self.nodes);
        let (after, mut format) = (AfterLists::new(&self.nodes, &edges, &order), PLAN_FORMAT);
        let (mut changes, mut unplanned, mut machines) = (Vec::new(), BTreeMap::new(), BTreeMap::new());
        for &index in &order {
            let Some(node) = self.nodes.get(index) else { continue };
            if let Status::Unplanned(reason) = &node.status {
                unplanned.insert(node.address().to_owned(), redactor.scrub(reason));
            }
            let Some(mut change) = self.describe(node) else { continue };
            change.after = after.of(index);
            if after.names_sets(index) {
                format = WIDE_PLAN_FORMAT;
            }
            if node.observed().is_some() {
                let machine = &node.resource.machine;
                machines.entry(machine.name.clone()).or_insert_with(|| workspace.seal(&json!(machine).into()));
            }
            if let Some(problem) = check_protection(&node.resource, &change) {
                self.problems.0.push(node.resource.blame(project, problem));
            }
            changes.push(change);
        }
        let outputs = match project.outputs(&self.outputs) {
            _ if request.destroy => BTreeMap::new(),
            Ok(outputs) => outputs.into_iter().map(|(name, value)| (name, workspace.seal(&value))).collect(),
            Err(problems) => {
                self.problems.0.extend(problems.0);
                BTreeMap::new()
            }
        };
        let unchanged = self.nodes.iter().filter(|node| node.observed().is_some() && node.action().is_none()).count();
        let vars = workspace.settings.vars.iter().filter(|(_, value)| !redactor.finds(value.as_bytes()));
        Plan {
            format,
            digest: String::new(),
            summary: PlanSummary::of(&changes, unchanged),
            stack: project.stack.clone(),
            environment: project.environment.clone(),
            request: request.clone(),
            key_id: workspace.key.id(),
            lexicons: self.lexicons_used(),
            policy: Vec::new(),
            vars: vars.cloned().collect(),
            warnings: [std::mem::take(&mut self.warnings), self.exceeded_allowances()].concat(),
            machines,
            changes,
            outputs,
            unplanned,
        }
    }

    fn describe(&self, node: &Node) -> Option<PlanChange> {
        let (resource, action) = (&node.resource, node.action()?);
        let change = match &node.status {
            Status::Observed(observed) => observed.describe(&self.workspace),
            Status::Forget(reason) | Status::Deferred(reason) => PlanChange {
                reason: Some(self.workspace.events.redactor().scrub(reason)),
                ..bare_change(resource, action)
            },
            Status::Untouched | Status::Unplanned(_) => return None,
        };
        let rollout =
            resource.instance.as_ref().and_then(|i| self.workspace.project.declarations[i.declaration].rollout);
        let serial = std::iter::once(&resource.address)
            .chain(resource.former_address())
            .map(|address| self.state.serial(address));
        Some(PlanChange { rollout, serial: serial.sum(), ..change })
    }

    fn lexicons_used(&self) -> BTreeMap<String, PlanLexicon> {
        let workspace = &self.workspace;
        let names: BTreeSet<_> =
            self.nodes.iter().map(|node| &node.resource.lexicon).chain(&workspace.declared_lexicons).collect();
        let describe = |name: &String| {
            let bound = workspace.bound(name)?;
            let (grant, access) = bound.shown_grant().clone();
            let lexicon = PlanLexicon {
                version: bound.lexicon.manifest.version.clone(),
                sha256: bound.lexicon.sha256.clone(),
                config: workspace.seal(bound.authority.config()),
                grant,
                access,
                bindings: workspace.seal(&bound.authority.bindings()),
            };
            Some((name.clone(), lexicon))
        };
        names.into_iter().filter_map(describe).collect()
    }

    fn exceeded_allowances(&self) -> Vec<String> {
        let mut counts: BTreeMap<(&str, &Allowance), u32> = BTreeMap::new();
        for observed in self.nodes.iter().filter_map(Node::observed) {
            for allowance in observed.effects.iter().filter_map(|reviewed| reviewed.allowance.as_ref()) {
                *counts.entry((observed.ask().lexicon.name(), allowance)).or_default() += 1;
            }
        }
        let exceeded = counts.into_iter().filter(|((_, allowance), planned)| *planned > allowance.count);
        let warn = |((lexicon, Allowance { name, count, per }), planned): ((&str, &Allowance), u32)| {
            format!(
                "{lexicon}: this plan makes {planned} {name}, over the allowance of {count} per {per}; the rest wait up to --max-wait, or are left for the next run"
            )
        };
        exceeded.map(warn).collect()
    }
}

fn check_protection(resource: &Resource, change: &PlanChange) -> Option<Problem> {
    let destroys = change.loses_data || matches!(change.action, Action::Delete | Action::Replace);
    let hint = match resource.intent {
        Intent::Remove => {
            "declare it again without `prevent_destroy` and apply that first, or forget it with `lectern state rm`"
        }
        _ => "remove `prevent_destroy` if this is meant",
    };
    let message = format!("`lifecycle.prevent_destroy` forbids this {}", change.action.name());
    (destroys && resource.lifecycle.prevent_destroy).then(|| Problem::invalid(message).hint(hint))
}
