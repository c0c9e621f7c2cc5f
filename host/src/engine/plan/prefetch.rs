//! Observes a machine's resources in one round trip, however long the chains between them.
//!
//! A resource that only follows others, reading nothing from them, is planned ahead on the guess
//! that none of them will change anything that concerns it. The walk uses the answer where the guess holds.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::task::JoinSet;

use super::node::{Node, Status};
use super::planner::Planner;
use crate::engine::invoke::calls;
use crate::engine::invoke::observed::Observation;
use crate::engine::invoke::question::{Question, reading_batches};
use crate::engine::invoke::resource::Resource;
use crate::engine::select::selector::Selectable;
use crate::model::{ProblemKind, Result, SubjectOptions, Value, reports_reads};
use crate::parallel;
use crate::project::ResourceInstance;

/// Answers that are at hand before the walk asks, by address.
#[derive(Default)]
pub(crate) struct Prefetched(HashMap<String, Result<Observation>>);

impl Prefetched {
    /// The answers of an earlier walk.
    pub fn of(nodes: Vec<Node>) -> Self {
        let answer = |node: Node| match node.status {
            Status::Observed(observed) => Some((node.resource.address.clone(), Ok(Observation::Change(observed)))),
            _ => None,
        };
        Self(nodes.into_iter().filter_map(answer).collect())
    }

    /// The fields that a resource was asked about with.
    pub fn desired(&self, address: &str) -> Option<Value> {
        match self.0.get(address)? {
            Ok(Observation::Change(observed)) => Some(Value::clone(&observed.question().desired)),
            _ => None,
        }
    }

    /// The answer to `question`, if the same question was asked before.
    pub fn take(&mut self, question: &Question) -> Option<Result<Observation>> {
        let as_guessed =
            || question.options == SubjectOptions::default() && question.resource.former_address().is_none();
        let fits = match self.0.get(&question.resource.address)? {
            Ok(Observation::Change(observed)) => is_same(observed.question(), question),
            Err(problem) if problem.kind == ProblemKind::Denied => true,
            _ => as_guessed(),
        };
        if fits { self.0.remove(&question.resource.address) } else { None }
    }
}

fn is_same(one: &Question, other: &Question) -> bool {
    let record = |question: &Question| question.resource.record.as_ref().map(Arc::as_ptr);
    Arc::ptr_eq(&one.lexicon, &other.lexicon)
        && (&one.options, one.follows_own_lexicon, &one.custody, record(one), &one.desired)
            == (&other.options, other.follows_own_lexicon, &other.custody, record(other), &other.desired)
}

pub(crate) async fn prefetch(planner: &Planner) -> Prefetched {
    let declarations = &planner.workspace.project.declarations;
    let independent =
        declarations.iter().zip(&planner.declarations).filter(|(declaration, _)| declaration.reads.is_empty());
    let instances = independent.flat_map(|(_, walked)| walked.instances.iter().flatten());
    let undisturbed = likely_undisturbed(planner);
    let is_worth_asking = |instance: &&ResourceInstance| {
        (undisturbed[instance.declaration] || is_likely_unchanged(planner, instance)) && is_planned(planner, instance)
    };
    let likely: Vec<_> = instances.filter(is_worth_asking).collect();
    if likely.iter().all(|instance| !planner.workspace.project.has_upstream(instance.declaration)) {
        return Prefetched::default();
    }
    let questions = parallel::map(&likely, |instance| prefetch_question(planner, instance));
    let mut running = JoinSet::new();
    for batch in reading_batches(questions.into_iter().flatten(), |question| question) {
        let addresses: Vec<_> = batch.iter().map(|question| question.resource.address.clone()).collect();
        let workspace = planner.workspace.clone();
        running.spawn(async move { addresses.into_iter().zip(calls::observe(&workspace, batch).await) });
    }
    Prefetched(running.join_all().await.into_iter().flatten().collect())
}

fn is_likely_unchanged(planner: &Planner, instance: &ResourceInstance) -> bool {
    planner.state.records.get(&instance.address).is_some_and(|record| record.pending.is_none())
}

/// For each declaration, whether it has a footprint and all of its upstreams have one too or were applied before.
fn likely_undisturbed(planner: &Planner) -> Vec<bool> {
    let project = &planner.workspace.project;
    let (mut undisturbed, mut harmless) = (Vec::new(), Vec::new());
    for (declaration, modules) in project.declarations.iter().zip(&project.followed_modules) {
        let lexicon = planner.workspace.bound(&declaration.lexicon);
        let kind = lexicon.as_ref().and_then(|lexicon| lexicon.kind(&declaration.kind).ok()).filter(|it| it.on_machine);
        let is_clear = modules.is_empty() && declaration.upstream.iter().all(|&it| harmless.get(it) == Some(&true));
        let has_footprint = kind.is_some_and(reports_reads);
        let was_applied = kind.is_some() && planner.recorded_by_id.contains_key(&declaration.id);
        undisturbed.push(is_clear && has_footprint);
        harmless.push(is_clear && (has_footprint || was_applied));
    }
    undisturbed
}

fn is_planned(planner: &Planner, instance: &ResourceInstance) -> bool {
    let declaration = &planner.workspace.project.declarations[instance.declaration];
    let candidate = Selectable {
        address: &instance.address,
        id: &declaration.id,
        tags: &declaration.tags,
        machine: instance.member(),
    };
    planner.purpose.operation.is_none() && planner.purpose.selector.selects(candidate)
}

fn prefetch_question(planner: &Planner, instance: &ResourceInstance) -> Option<Question> {
    let project = &planner.workspace.project;
    let resource = Resource::declared(project, instance.clone(), planner.state.records.get(&instance.address));
    // The walk first decides which machine such a record goes with.
    let may_move =
        instance.runs_once() || resource.record.as_ref().is_some_and(|record| record.machine != instance.machine.name);
    if may_move || resource.record.as_ref().is_some_and(|record| record.kind != resource.full_kind()) {
        return None;
    }
    let lexicon = planner.workspace.bound(&resource.lexicon)?;
    // Elsewhere a wrong guess costs more than a round trip saves.
    lexicon.kind(&resource.kind).ok().filter(|kind| kind.on_machine && !kind.solo)?;
    Some(Question::new(Arc::new(resource), lexicon, project.resolve(instance, &planner.outputs.by_instance).ok()?))
}
