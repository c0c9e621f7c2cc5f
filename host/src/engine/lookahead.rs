//! Observes a machine's resources in one round trip, however long the chains between them.
//!
//! A resource that only follows others, reading nothing from them, is planned ahead on the guess
//! that none of them will change. The walk uses the answer where the guess holds.

use std::collections::HashMap;
use std::sync::Arc;

use super::ask::{Ask, Resource};
use super::calls::{Observation, in_batches};
use super::planner::Planner;
use super::selection::Candidate;
use crate::model::{ProblemKind, Result, SubjectOptions};
use crate::project::Instance;

#[derive(Default)]
pub(super) struct Lookahead(HashMap<String, Result<Observation>>);

impl Lookahead {
    /// The answer for `address`, if it was planned ahead and these are the circumstances guessed.
    pub fn take(&mut self, address: &str, options: &SubjectOptions) -> Option<Result<Observation>> {
        let is_refusal = |answer: &Result<_>| answer.as_ref().is_err_and(|problem| problem.kind == ProblemKind::Denied);
        self.0.remove(address).filter(|answer| *options == SubjectOptions::default() || is_refusal(answer))
    }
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
