//! Turns what planning found into the plan that people review.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::after::AfterLists;
use super::endpoints;
use super::node::{Node, Status};
use super::order::WaitGraph;
use super::planner::Planner;
use crate::engine::invoke::observed::bare_change;
use crate::engine::workspace::ShownGrant;
use crate::model::{
    Action, Allowance, Intent, PLAN_FORMAT, Plan, PlanChange, PlanLexicon, PlanRequest, PlanSummary, Problem,
    WIDE_PLAN_FORMAT,
};

/// The plan, not yet judged by policies or digested.
pub(crate) fn document(planner: &mut Planner, request: &PlanRequest) -> Plan {
    let workspace = planner.workspace.clone();
    let (project, redactor) = (&workspace.project, workspace.events.redactor());
    let edges = WaitGraph::of(&planner.nodes);
    let order = edges.sorted(&planner.nodes);
    let (after, mut format) = (AfterLists::new(&planner.nodes, &edges, &order), PLAN_FORMAT);
    let (mut changes, mut unplanned, mut machines) = (Vec::new(), BTreeMap::new(), BTreeMap::new());
    for &index in &order {
        let Some(node) = planner.nodes.get(index) else { continue };
        if let Status::Unplanned(reason) = &node.status {
            unplanned.insert(node.address().to_owned(), redactor.scrub(reason));
        }
        let Some(mut change) = describe(planner, node) else { continue };
        change.after = after.of(index);
        if after.names_sets(index) {
            format = WIDE_PLAN_FORMAT;
        }
        if node.observed().is_some() {
            let machine = &node.resource.machine;
            machines.entry(machine.name.clone()).or_insert_with(|| workspace.seal(&json!(machine).into()));
        }
        if let Some(problem) = check_protection(node, &change) {
            planner.problems.0.push(node.resource.blame(project, problem));
        }
        changes.push(change);
    }
    let outputs = match project.outputs(&planner.outputs.by_instance) {
        _ if request.destroy => BTreeMap::new(),
        Ok(outputs) => outputs.into_iter().map(|(name, value)| (name, workspace.seal(&value))).collect(),
        Err(problems) => {
            planner.problems.0.extend(problems.0);
            BTreeMap::new()
        }
    };
    let unchanged = planner.nodes.iter().filter(|node| node.observed().is_some() && node.action().is_none()).count();
    let vars = workspace.settings.vars.iter().filter(|(_, value)| !redactor.finds(value.as_bytes()));
    Plan {
        format,
        digest: String::new(),
        summary: PlanSummary::of(&changes, unchanged),
        stack: project.stack.clone(),
        environment: project.environment.clone(),
        request: request.clone(),
        key_id: workspace.key.id(),
        lexicons: lexicons_used(planner),
        policy: Vec::new(),
        vars: vars.cloned().collect(),
        warnings: [std::mem::take(&mut planner.warnings), exceeded_allowances(planner)].concat(),
        machines,
        changes,
        outputs,
        unplanned,
    }
}

fn describe(planner: &Planner, node: &Node) -> Option<PlanChange> {
    let (resource, action) = (&node.resource, node.action()?);
    let change = match &node.status {
        Status::Observed(observed) => observed.describe(&planner.workspace),
        Status::Forget(reason) | Status::Deferred(reason) => PlanChange {
            reason: Some(planner.workspace.events.redactor().scrub(reason)),
            ..bare_change(resource, action)
        },
        Status::Untouched | Status::Unplanned(_) => return None,
    };
    let rollout =
        resource.instance.as_ref().and_then(|i| planner.workspace.project.declarations[i.declaration].rollout);
    let serial = std::iter::once(&resource.address)
        .chain(resource.former_address())
        .map(|address| planner.state.serial(address));
    Some(PlanChange { rollout, serial: serial.sum(), ..change })
}

fn lexicons_used(planner: &Planner) -> BTreeMap<String, PlanLexicon> {
    let workspace = &planner.workspace;
    let names: BTreeSet<_> =
        planner.nodes.iter().map(|node| &node.resource.lexicon).chain(&workspace.declared_lexicons).collect();
    let describe = |name: &String| {
        let bound = workspace.bound(name)?;
        let ShownGrant { digest: grant, lines: access } = bound.shown_grant().clone();
        let lexicon = PlanLexicon {
            version: bound.lexicon.manifest.version.clone(),
            sha256: bound.lexicon.sha256.clone(),
            config: workspace.seal(bound.bound_grant.config()),
            grant,
            access,
            bindings: workspace.seal(&endpoints::bindings(planner, name)?),
        };
        Some((name.clone(), lexicon))
    };
    names.into_iter().filter_map(describe).collect()
}

fn exceeded_allowances(planner: &Planner) -> Vec<String> {
    let mut counts: BTreeMap<(&str, &Allowance), u32> = BTreeMap::new();
    for observed in planner.nodes.iter().filter_map(Node::observed) {
        for allowance in observed.effects.iter().filter_map(|reviewed| reviewed.allowance.as_ref()) {
            *counts.entry((observed.question().lexicon.name(), allowance)).or_default() += 1;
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

fn check_protection(node: &Node, change: &PlanChange) -> Option<Problem> {
    let (resource, removes) = (&node.resource, |action| matches!(action, Action::Delete | Action::Replace));
    // Away from machines, each entry of a kind that tracks objects is a whole object.
    let is_set_of_objects = node.observed().is_some_and(|it| it.objects.is_some() && !it.question().on_machine());
    let removes_object = is_set_of_objects && change.entries.iter().any(|entry| removes(entry.action));
    let destroys = change.loses_data || removes(change.action) || removes_object;
    let hint = match resource.intent {
        Intent::Remove => {
            "declare it again without `prevent_destroy` and apply that first, or forget it with `lectern state rm`"
        }
        _ => "remove `prevent_destroy` if this is meant",
    };
    let message = format!("`lifecycle.prevent_destroy` forbids this {}", change.action.name());
    (destroys && resource.lifecycle.prevent_destroy).then(|| Problem::invalid(message).hint(hint))
}
