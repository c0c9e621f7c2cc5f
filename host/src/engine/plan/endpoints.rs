//! Binds the endpoints that use outputs, once the walk has those.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::node::Node;
use super::planner::Planner;
use crate::engine::workspace::{BoundLexicon, Workspace};
use crate::model::{Action, Problem, Problems, Stored, Value, name_some};
use crate::project::{MaybeKnown, Outputs};

/// Where a plan's `bindings` name the endpoints that use outputs.
pub(crate) const FROM_OUTPUTS: &str = "from_outputs";
const MOST_NAMED: usize = 3;

/// Whether a lexicon's resources can be asked about in this walk.
#[derive(Clone)]
pub(crate) enum Reachability {
    Ready(Arc<BoundLexicon>),
    /// With the reason.
    Awaited(String),
    Faulty(Problems),
}

impl Planner {
    /// With the endpoints that this walk has bound.
    pub fn lexicon(&self, name: &str) -> Option<Arc<BoundLexicon>> {
        match self.endpoints.get(name) {
            Some(Reachability::Ready(bound)) => Some(bound.clone()),
            _ => self.workspace.bound(name),
        }
    }
}

/// Only once all that the lexicon's endpoints read is planned, since the answer is kept.
pub(crate) fn reach(planner: &mut Planner, bound: Arc<BoundLexicon>) -> Reachability {
    let name = bound.name();
    if let Some(known) = planner.endpoints.get(name) {
        return known.clone();
    }
    if planner.workspace.trusted().late_endpoints(name).names.is_empty() {
        return Reachability::Ready(bound);
    }
    let reads = planner.workspace.project.late_endpoints(name).reads.iter();
    let sources = reads.flat_map(|&read| &planner.declarations[read].nodes.all).map(|&node| &planner.nodes[node]);
    let found = match sources.filter(|node| is_made_anew(node)).min_by_key(|node| node.rank) {
        // Its URL may be known, but what answers there now is not what the resources will be on.
        Some(source) => {
            Reachability::Awaited(format!("its endpoint comes from {}, which has yet to be applied", source.address()))
        }
        None => evaluate(&planner.workspace, &bound, &planner.outputs.by_instance),
    };
    planner.endpoints.insert(name.into(), found.clone());
    found
}

fn is_made_anew(node: &Node) -> bool {
    node.observed().filter(|_| node.writes()).is_some_and(|observed| {
        matches!(observed.change.action, Action::Create | Action::Replace)
            || observed.change.entries.iter().any(|entry| entry.action == Action::Replace)
    })
}

fn evaluate(workspace: &Workspace, bound: &BoundLexicon, outputs: &Outputs) -> Reachability {
    let name = bound.name();
    let is_set = !workspace.project.late_endpoints(name).names.is_empty();
    let mut known = match is_set.then(|| workspace.project.evaluate_endpoints(name, outputs)) {
        Some(Ok(MaybeKnown::Known(known))) => Some(known),
        Some(Ok(MaybeKnown::Unknown(reason))) => {
            return Reachability::Awaited(format!("its endpoint is not known yet: {reason}"));
        }
        Some(Err(problems)) => return Reachability::Faulty(problems),
        None => None,
    };
    if let Some(trust) = &workspace.trust {
        known = trust.endpoints(name).filter(|trusted| known.is_some_and(|known| known.settings == trusted.settings));
    }
    let Some(known) = known else {
        let revision = workspace.trust.as_ref().map(|trust| trust.revision()).unwrap_or_default();
        return Reachability::Awaited(format!("its endpoint is not as it is in `{revision}`"));
    };
    workspace.bind_endpoints(bound, known).map_or_else(Reachability::Faulty, Reachability::Ready)
}

/// Why a change cannot be applied through the endpoints that it was planned with.
pub(crate) enum EndpointFault {
    Unknown(String),
    Moved,
    Faulty(Problem),
}

/// The binding to apply with, now that the upstreams have applied. Only its credentials may differ from `planned`.
pub(crate) fn rebind(
    workspace: &Workspace,
    planned: &Arc<BoundLexicon>,
    outputs: &Outputs,
) -> Result<Arc<BoundLexicon>, EndpointFault> {
    if planned.late_endpoints.is_none() {
        return Ok(planned.clone());
    }
    match evaluate(workspace, planned, outputs) {
        Reachability::Ready(now) if now.bound_grant.bindings() == planned.bound_grant.bindings() => Ok(now),
        Reachability::Ready(_) => Err(EndpointFault::Moved),
        Reachability::Awaited(reason) => Err(EndpointFault::Unknown(reason)),
        Reachability::Faulty(mut problems) => Err(EndpointFault::Faulty(problems.0.remove(0))),
    }
}

/// What an approval binds of a lexicon's settings. Endpoints that use outputs count only if the plan may write through
/// them, so that a part of a plan need not find them.
pub(crate) fn bindings(planner: &Planner, name: &str) -> Option<Value> {
    let is_used = || {
        planner.nodes.iter().any(|node| node.resource.lexicon == name && node.is_step() && node.observed().is_some())
    };
    let bound = planner.lexicon(name)?;
    if let Some(late) = bound.late_endpoints.as_ref().filter(|_| is_used()) {
        let mut bindings = bound.bound_grant.bindings();
        bindings.json[FROM_OUTPUTS] = late.urls.keys().cloned().collect();
        return Some(bindings);
    }
    let mut bindings = planner.workspace.bound(name)?.bound_grant.bindings();
    let late = &planner.workspace.trusted().late_endpoints(name).names;
    if !late.is_empty() {
        bindings.json[FROM_OUTPUTS] = late.clone().into();
    }
    Some(bindings)
}

/// Tells of the declared resources that were applied at another URL.
pub(crate) fn warnings(nodes: &[Node]) -> Vec<String> {
    let mut moved = BTreeMap::<_, Vec<_>>::new();
    for node in nodes.iter().filter(|node| node.resource.instance.is_some()) {
        let Some((observed, record)) = node.observed().zip(node.resource.record.as_ref()) else { continue };
        if observed.question().lexicon.has_other_url_than(record) {
            moved.entry(recorded_urls(record)).or_default().push(node.address());
        }
    }
    let warn = |(urls, mut addresses): (String, Vec<_>)| {
        addresses.sort_unstable();
        let named = name_some(&addresses, addresses.len(), MOST_NAMED);
        format!("the endpoint of {named} is no longer {urls}; what is there stays, and this plan is for the new URL")
    };
    moved.into_iter().map(warn).collect()
}

pub(super) fn recorded_urls(record: &Stored) -> String {
    let urls = record.supplement.endpoints.iter().flat_map(|recorded| recorded.urls.values());
    Vec::from_iter(urls.filter_map(|url| url.as_str())).join(" and ")
}
