//! Plans the deletion of live objects that the stack owns but neither declares nor records.

use std::collections::HashSet;
use std::sync::Arc;

use super::endpoints::{self, Reachability};
use super::identity;
use super::identity::recorded_claims;
use super::node::{Node, Rank, Status};
use super::planner::Planner;
use super::removal;
use super::removal_order;
use crate::engine::invoke::calls;
use crate::engine::invoke::question::Question;
use crate::engine::invoke::resource::Resource;
use crate::engine::select::selector::Selector;
use crate::model::{Intent, LOCAL, Machine, Manifest, Owned, Problems, Record, Stored, Supplement};

pub(crate) async fn plan_pruning(planner: &mut Planner, selector: &Selector) -> Result<(), Problems> {
    let workspace = planner.workspace.clone();
    let first = planner.nodes.len();
    let mut names: Vec<_> =
        planner.nodes.iter().map(|node| &node.resource.lexicon).chain(&workspace.declared_lexicons).cloned().collect();
    names.sort();
    names.dedup();
    let lexicons: Vec<_> =
        names.iter().filter_map(|name| workspace.bound(name)).filter(|l| l.lexicon.manifest.discovers).collect();
    if lexicons.is_empty() {
        planner.warnings.push("nothing was pruned: no lexicon that the project names can list what it owns".into());
    }
    let mut questions = Vec::new();
    for lexicon in lexicons {
        let name = lexicon.name().to_owned();
        let Reachability::Ready(lexicon) = endpoints::reach(planner, lexicon) else {
            planner.warnings.push(format!("lexicon `{name}` was not pruned, since its endpoint is not known"));
            continue;
        };
        let known = planner.nodes.len();
        let own = |node: &&Node| node.resource.lexicon == lexicon.name();
        let hides_its_name = |node: &&Node| match &node.status {
            Status::Observed(observed) => observed.is_preview() && observed.change.claims.is_empty(),
            Status::Forget(_) => false,
            Status::Untouched => node.resource.record.is_none(),
            _ => node.resource.intent == Intent::Converge,
        };
        let unsure = planner.nodes.iter().filter(own).filter(hides_its_name).min_by_key(|node| node.rank);
        let unsure = unsure.map(|node| format!("it may belong to {}, whose name is not known yet", node.address()));
        let planned = identity::planned_claims(planner).into_keys();
        let held = planned.chain(planner.state.records.values().flat_map(|record| recorded_claims(record)));
        let held: HashSet<_> =
            held.filter(|key| key.lexicon == lexicon.name()).map(|key| key.claim.to_owned()).collect();
        let steps = planner.nodes.iter().enumerate().filter(|(_, node)| own(node) && node.is_step());
        let mut waits = steps.map(|(index, _)| index).collect();
        for owned in
            calls::discover(&workspace, &lexicon).await?.into_iter().filter(|owned| !held.contains(&owned.claim))
        {
            let (index, desired) = (planner.nodes.len(), owned.declaration.clone());
            let mut node =
                Node::new(stray(lexicon.name(), &lexicon.lexicon.manifest, owned), Rank::Removal { position: index });
            if selector.only.as_ref().is_some_and(|only| !only.contains(node.address())) {
                continue;
            }
            node.waits = std::mem::replace(&mut waits, [index].into_iter().collect());
            match &unsure {
                Some(reason) => node.status = Status::Deferred(reason.clone()),
                None => questions.push((index, Question::new(node.resource.clone(), lexicon.clone(), desired))),
            }
            planner.nodes.push(node);
        }
        // What the endpoint comes from goes last.
        let sources = lexicon.late_endpoints.as_ref().filter(|_| planner.nodes.len() > known).map(|it| &it.sources);
        for node in planner.nodes[..first].iter_mut().filter(|node| node.resource.intent != Intent::Converge) {
            if sources.is_some_and(|ids| ids.contains(&node.resource.id)) {
                node.waits.include(&waits);
            }
        }
    }
    removal::observe_removals(planner, questions).await;
    removal_order::hold_back_removals(planner, first);
    Ok(())
}

/// A resource for a discovered object, addressed as `lexicon.kind[claim]`.
fn stray(lexicon: &str, manifest: &Manifest, owned: Owned) -> Resource {
    let state_version = manifest.kinds.get(&owned.kind).and_then(|kind| kind.state_version());
    let kind = format!("{lexicon}.{}", owned.kind);
    let address = format!("{kind}[{}]", owned.claim);
    let record = Record {
        id: kind.clone(),
        kind,
        machine: LOCAL.into(),
        declaration: owned.declaration.without_secrets(),
        recorded: Some(owned.recorded.into()),
        claims: vec![owned.claim],
        created: true,
        ..Record::default()
    };
    let record = Stored { record, supplement: Supplement { state_version, ..Supplement::default() } };
    Resource::recorded(&address, &record, Arc::new(Machine::local()))
}
