//! Reaches the objects that a plan removes, where their endpoints came from outputs.
//!
//! The project's setting is used while it has one that can be evaluated. Once that is gone, as it has to be when the
//! upstream's declaration is deleted, the one in the record is. An object is never looked for at another URL than its own.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::endpoints::{Reachability, reach, recorded_urls};
use super::node::Status;
use super::planner::{Planner, recorded_outputs};
use super::removal::{Departure, deletion_question};
use crate::engine::invoke::calls;
use crate::engine::invoke::resource::Resource;
use crate::engine::select::selector::Selector;
use crate::engine::workspace::BoundLexicon;
use crate::model::{OnRemove, Problem, Problems, RecordedEndpoints, Snapshot, Stored, Value, split_address};
use crate::project::{DeclarationIndex, MaybeKnown, Project};

/// A plan binds each endpoint to one URL.
const ELSEWHERE: &str = "it is at another URL than others that this plan removes";

/// The declarations whose outputs it takes to reach the selected records, should they be removed.
pub(crate) fn reads(project: &Project, state: &Snapshot, selector: &Selector) -> Vec<DeclarationIndex> {
    let (mut lexicons, mut sources) = (BTreeSet::new(), BTreeSet::new());
    for record in state.records.values() {
        let lexicon = record.kind.split('.').next().unwrap_or_default();
        let is_late = record.supplement.endpoints.is_some() || !project.late_endpoints(lexicon).names.is_empty();
        if is_late && selector.may_select(&record.id, &record.tags) {
            lexicons.insert(lexicon);
            sources.extend(record.supplement.endpoints.iter().flat_map(|recorded| &recorded.sources));
        }
    }
    let declared = project.declarations.iter().enumerate().filter(|(_, it)| sources.contains(&it.id));
    let read = lexicons.into_iter().flat_map(|name| project.late_endpoints(name).reads.iter().copied());
    read.chain(declared.map(|(index, _)| index)).collect()
}

/// Binds the endpoints for the deletions, and holds back or forgets what cannot be reached through them.
pub(crate) async fn reach_departures(planner: &mut Planner, departures: &mut [Departure]) {
    for departure in departures.iter_mut().filter(|departure| matches!(departure.status, Status::Untouched)) {
        let record = departure.resource.record.clone().expect("only a record departs");
        let name = &departure.resource.lexicon;
        if record.supplement.endpoints.is_none() && planner.workspace.trusted().late_endpoints(name).names.is_empty() {
            continue;
        }
        match reach_record(planner, name, &record, &mut Vec::new()).await {
            Reachability::Ready(bound) if !bound.has_other_url_than(&record) => {}
            Reachability::Ready(_) if planner.restored_endpoints.contains(name) => {
                departure.status = Status::Deferred(ELSEWHERE.into());
            }
            Reachability::Ready(_) if record.lifecycle.on_remove == Some(OnRemove::Delete) => {}
            Reachability::Ready(_) => {
                departure.status = Status::Forget(format!(
                    "its endpoint is no longer {}; `lifecycle.on_remove: delete` would delete it at the new URL",
                    recorded_urls(&record)
                ));
            }
            Reachability::Awaited(reason) => departure.status = Status::Deferred(reason),
            Reachability::Faulty(problems) => departure.problems = problems,
        }
    }
    for Departure { resource, status, .. } in departures {
        let has_own = resource.record.as_ref().is_some_and(|record| record.supplement.endpoints.is_some());
        if matches!(status, Status::Untouched) && !has_own && planner.restored_endpoints.contains(&resource.lexicon) {
            *status = Status::Deferred(ELSEWHERE.into());
        }
    }
}

/// `open` holds the lexicons that wait for this one, since records from different times can form a cycle.
async fn reach_record(planner: &mut Planner, name: &str, record: &Stored, open: &mut Vec<String>) -> Reachability {
    let workspace = planner.workspace.clone();
    let bound = match workspace.load_lexicon(name).await {
        Ok(bound) => bound,
        Err(problems) => return Reachability::Faulty(problems),
    };
    let current = reach(planner, bound.clone());
    let Some(recorded) = record.supplement.endpoints.as_ref().filter(|_| !planner.restored_endpoints.contains(name))
    else {
        return current;
    };
    let is_set = recorded.urls.keys().any(|endpoint| workspace.project.sets_endpoint(name, endpoint));
    let mut declarations = workspace.project.declarations.iter().zip(&planner.declarations);
    let is_in_use = declarations
        .any(|(it, walked)| it.lexicon == name && walked.instances.as_ref().is_none_or(|all| !all.is_empty()));
    if is_in_use || (is_set && !matches!(current, Reachability::Faulty(_))) {
        return current;
    }
    if let Some(trust) = &workspace.trust {
        return Reachability::Awaited(format!("its endpoint is not as it is in `{}`", trust.revision()));
    }
    if open.iter().any(|waiting| waiting == name) {
        return Reachability::Faulty(lost_credential(name).into());
    }
    open.push(name.into());
    let restored = restore(planner, &bound, recorded, open).await;
    open.pop();
    if restored.is_ok() {
        let urls = recorded_urls(record);
        planner
            .warnings
            .push(format!("the project no longer leads to {urls}, so lexicon `{name}` goes there as it did before"));
    }
    let found = restored.map_or_else(Reachability::Faulty, Reachability::Ready);
    planner.restored_endpoints.insert(name.into());
    planner.endpoints.insert(name.into(), found.clone());
    found
}

async fn restore(
    planner: &mut Planner,
    bound: &BoundLexicon,
    recorded: &RecordedEndpoints,
    open: &mut Vec<String>,
) -> Result<Arc<BoundLexicon>, Problems> {
    let (workspace, mut outputs) = (planner.workspace.clone(), planner.outputs.by_instance.clone());
    // Only the sensitive parts have to be computed again.
    let sources = recorded.sources.iter().filter(|_| !recorded.derivation.is_null());
    for address in sources.flat_map(|id| planner.recorded_by_id.get(id)).flatten().cloned().collect::<Vec<_>>() {
        let source = planner.state.records[&address].clone();
        if planner.moves.is_undeclared(&address, &source) {
            let key =
                split_address(&address).0[source.id.len()..].strip_prefix('[').and_then(|key| key.strip_suffix(']'));
            let found = Box::pin(undeclared_outputs(planner, &address, &source, open)).await?;
            outputs.set_undeclared(&source.id, key, source.member(), found);
        }
    }
    let known = workspace.project.restore_endpoints(recorded, &bound.lexicon.manifest.access, &outputs);
    workspace.bind_endpoints(bound, known.ok_or_else(|| lost_credential(bound.name()))?)
}

/// Read live if any is sensitive.
async fn undeclared_outputs(
    planner: &mut Planner,
    address: &str,
    record: &Stored,
    open: &mut Vec<String>,
) -> Result<Arc<Value>, Problems> {
    let workspace = planner.workspace.clone();
    let machine = match workspace.project.machine(&record.machine, &planner.outputs.by_instance)? {
        MaybeKnown::Known(Some(machine)) if !record.outputs.sensitive.is_empty() => machine,
        _ => return Ok(recorded_outputs(record).into()),
    };
    let resource = Resource::recorded(address, record, machine);
    match reach_record(planner, &resource.lexicon, record, open).await {
        Reachability::Ready(bound) if !bound.has_other_url_than(record) => {}
        Reachability::Faulty(problems) => return Err(problems),
        _ => return Ok(recorded_outputs(record).into()),
    }
    let question = deletion_question(planner, resource.into()).await?;
    Ok(calls::read_outputs(&workspace, vec![question]).await.remove(0)?)
}

fn lost_credential(lexicon: &str) -> Problem {
    Problem::failed("cannot plan its deletion: the credential for its endpoint can no longer be found").hint(format!(
        "set `lexicons.{lexicon}.endpoints` and what that uses again, or forget it with `lectern state rm`"
    ))
}
