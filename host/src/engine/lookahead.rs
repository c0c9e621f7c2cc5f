//! Observes a machine's resources in one round trip, however long the chains between them.
//!
//! A resource that only follows others, reading nothing from them, is planned ahead on the guess
//! that none of them will change. The walk uses the answer where the guess holds.

use std::collections::HashMap;
use std::sync::Arc;

use super::ask::{Ask, Resource};
use super::calls::{Observation, in_batches};
use super::graph::{Node, Status};
use super::planner::Planner;
use super::selection::Candidate;
use crate::model::{ProblemKind, Result, SubjectOptions};
use crate::project::Instance;

/// Answers that are at hand before the walk asks, by address.
#[derive(Default)]
pub(super) struct Lookahead(HashMap<String, Result<Observation>>);

impl Lookahead {
    /// The answers of an earlier walk.
    pub fn of(nodes: Vec<Node>) -> Self {
        let answer = |node: Node| match node.status {
            Status::Observed(observed) => Some((node.resource.address.clone(), Ok(Observation::Change(observed)))),
            _ => None,
        };
        Self(nodes.into_iter().filter_map(answer).collect())
    }

    /// The answer to `ask`, if the same question was asked before.
    pub fn take(&mut self, ask: &Ask) -> Option<Result<Observation>> {
        let as_guessed = || ask.options == SubjectOptions::default() && ask.resource.former_address().is_none();
        self.0.remove(&ask.resource.address).filter(|answer| match answer {
            Ok(Observation::Change(observed)) => is_same(observed.ask(), ask),
            Err(problem) if problem.kind == ProblemKind::Denied => true,
            _ => as_guessed(),
        })
    }
}

fn is_same(one: &Ask, other: &Ask) -> bool {
    let record = |ask: &Ask| ask.resource.record.as_ref().map(Arc::as_ptr);
    (&one.options, &one.custody, record(one), &one.desired)
        == (&other.options, &other.custody, record(other), &other.desired)
}

impl Planner {
    pub async fn look_ahead(&self) -> Lookahead {
        let declarations = &self.workspace.project.declarations;
        let independent =
            declarations.iter().zip(&self.declarations).filter(|(declaration, _)| declaration.reads.is_empty());
        let instances = independent.flat_map(|(_, walked)| walked.instances.iter().flatten());
        let likely: Vec<_> = instances.filter(|instance| self.is_likely_unchanged(instance)).collect();
        if likely.iter().all(|instance| declarations[instance.declaration].upstream.is_empty()) {
            return Lookahead::default();
        }
        let asks: Vec<_> = likely.into_iter().filter_map(|instance| self.ask_ahead(instance)).collect();
        let addresses: Vec<_> = asks.iter().map(|ask| ask.resource.address.clone()).collect();
        Lookahead(addresses.into_iter().zip(in_batches(asks, |batch| self.workspace.observe(batch)).await).collect())
    }

    fn is_likely_unchanged(&self, instance: &Instance) -> bool {
        let declaration = &self.workspace.project.declarations[instance.declaration];
        let candidate = Candidate {
            address: &instance.address,
            id: &declaration.id,
            tags: &declaration.tags,
            machine: &instance.machine,
        };
        self.purpose.operation.is_none()
            && self.state.records.get(&instance.address).is_some_and(|record| record.pending.is_none())
            && self.purpose.selector.selects(candidate)
    }

    fn ask_ahead(&self, instance: &Instance) -> Option<Ask> {
        let project = &self.workspace.project;
        let resource = Resource::declared(project, instance.clone(), self.state.records.get(&instance.address));
        resource.record.as_ref().filter(|record| record.kind == resource.full_kind())?;
        let lexicon = self.workspace.bound(&resource.lexicon)?;
        // Elsewhere a wrong guess costs more than a round trip saves.
        lexicon.kind(&resource.kind).ok().filter(|kind| kind.on_machine && !kind.solo)?;
        Some(Ask::new(Arc::new(resource), lexicon, project.resolve(instance, &self.outputs).ok()?))
    }
}
