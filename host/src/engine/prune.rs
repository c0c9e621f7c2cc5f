//! Plans the deletion of live objects that the stack owns but neither declares nor records.

use std::collections::HashSet;
use std::sync::Arc;

use super::ask::{Ask, Resource};
use super::graph::{Node, Status};
use super::identity::recorded_claims;
use super::planner::Planner;
use super::selection::Selector;
use crate::model::{Intent, LOCAL, Machine, Owned, Problems, Record};

impl Planner {
    pub async fn plan_pruning(&mut self, selector: &Selector) -> Result<(), Problems> {
        let workspace = self.workspace.clone();
        let first = self.nodes.len();
        let mut names: Vec<_> =
            self.nodes.iter().map(|node| &node.resource.lexicon).chain(&workspace.declared_lexicons).cloned().collect();
        names.sort();
        names.dedup();
        let lexicons: Vec<_> =
            names.iter().filter_map(|name| workspace.bound(name)).filter(|l| l.lexicon.manifest.discovers).collect();
        if lexicons.is_empty() {
            self.warnings.push("nothing was pruned: no lexicon that the project names can list what it owns".into());
        }
        let mut asks = Vec::new();
        for lexicon in lexicons {
            let own = |node: &&Node| node.resource.lexicon == lexicon.name();
            let hides_its_name = |node: &&Node| match &node.status {
                Status::Observed(observed) => observed.is_preview() && observed.change.claims.is_empty(),
                Status::Forget(_) => false,
                Status::Untouched => node.resource.record.is_none(),
                _ => node.resource.intent == Intent::Converge,
            };
            let unsure = self.nodes.iter().filter(own).filter(hides_its_name).min_by_key(|node| node.rank);
            let unsure = unsure.map(|node| format!("it may belong to {}, whose name is not known yet", node.address()));
            let planned = self.planned_claims().into_keys();
            let held = planned.chain(self.state.records.values().flat_map(|record| recorded_claims(record)));
            let held: HashSet<_> = held.filter(|key| key.0 == lexicon.name()).map(|key| key.2.to_owned()).collect();
            let steps = self.nodes.iter().enumerate().filter(|(_, node)| own(node) && node.is_step());
            let mut waits = steps.map(|(index, _)| index).collect();
            for owned in workspace.discover(&lexicon).await?.into_iter().filter(|owned| !held.contains(&owned.claim)) {
                let (index, desired) = (self.nodes.len(), owned.declaration.clone());
                let mut node = Node::new(stray(lexicon.name(), owned), (usize::MAX, index));
                if selector.only.as_ref().is_some_and(|only| !only.contains(node.address())) {
                    continue;
                }
                node.waits = std::mem::replace(&mut waits, [index].into_iter().collect());
                match &unsure {
                    Some(reason) => node.status = Status::Deferred(reason.clone()),
                    None => asks.push((index, Ask::new(node.resource.clone(), lexicon.clone(), desired))),
                }
                self.nodes.push(node);
            }
        }
        self.observe_removals(asks).await;
        self.hold_back_removals(first);
        Ok(())
    }
}

/// A resource for a discovered object, addressed as `lexicon.kind[claim]`.
fn stray(lexicon: &str, owned: Owned) -> Resource {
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
    Resource::recorded(&address, &record.into(), Arc::new(Machine::local()))
}
