//! Applies an approved plan in graph order, starting each change as soon as it can go.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use futures::future::{BoxFuture, FutureExt, try_join_all};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::head_starts::{HeadStarts, can_follow, can_lead};
use super::journal::Journal;
use super::machine_queues::MachineQueues;
use super::perform::{Applied, Ending, Performer, STOPPED, Stage, Work};
use super::recording::{Links, Recorder};
use super::rollout::{Consequences, Rollouts};
use super::rollout_marks::MarkingJournal;
use crate::engine::invoke::observed::Observed;
use crate::engine::invoke::question::Question;
use crate::engine::plan::endpoints::{EndpointFault, rebind};
use crate::engine::plan::graph::PlannedGraph;
use crate::engine::plan::node::{NodeIndex, Status};
use crate::engine::plan::order::{Vertex, WaitGraph};
use crate::engine::plan::outputs::KnownOutputs;
use crate::engine::plan::proposal::Proposal;
use crate::engine::plan::rolled_changes::observed_change;
use crate::engine::plan::triggers::{is_owed, note_debts, trigger_tokens};
use crate::model::{
    Action, ApplySummary, Event, PlanChange, Problem, ProblemKind, Problems, Result, RolloutMark, Stored,
    SubjectOptions,
};
use crate::parallel;
use crate::store::{Edit, Step};

/// How much of the approved plan a round applies.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extent {
    Whole,
    /// Resources that need no change are recorded as applied too, so that later parts can tell.
    Part,
}

/// What came of applying one plan.
#[derive(Default)]
pub(crate) struct AppliedRound {
    pub summary: ApplySummary,
    pub problems: Problems,
    /// The changes whose fresh plans went beyond the approval.
    pub moved: Vec<Problem>,
    /// The addresses that another round could get further with.
    pub leftover: BTreeSet<String>,
    pub outputs: KnownOutputs,
}

/// Why a node's dependents cannot go ahead.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stopped {
    /// Until another approval.
    ForNow(String),
    ForGood(String),
}

pub(crate) struct Applier {
    graph: PlannedGraph,
    performer: Arc<Performer>,
    endings: mpsc::UnboundedReceiver<(NodeIndex, Ending)>,
    /// The changes that have not started yet.
    approved: HashMap<String, PlanChange>,
    /// The addresses that the plan names.
    shown: HashSet<String>,
    dependents: Vec<Vec<Vertex>>,
    waits_left: Vec<usize>,
    stopped: Vec<Option<Stopped>>,
    /// The ids that each declaration triggers.
    notifies: Vec<Vec<String>>,
    /// The records of triggers, as this run has left them.
    records: HashMap<NodeIndex, Option<Arc<Stored>>>,
    rollouts: Rollouts,
    /// As in the [`RolloutPlan`](crate::engine::plan::rollouts::RolloutPlan).
    abandoned: Vec<String>,
    unrolled: Vec<NodeIndex>,
    /// Writes that the journal has queued and no change waits for.
    side_writes: Vec<BoxFuture<'static, Result<()>>>,
    ready: VecDeque<Vertex>,
    queues: MachineQueues,
    head_starts: HeadStarts,
    running: JoinSet<Option<String>>,
    round: AppliedRound,
}

impl Applier {
    /// `approval` is the digest that was approved: the plan's own, or that of the plan that it is a part of.
    pub fn new(proposal: Proposal, journal: Journal, run: &str, approval: Option<String>) -> Self {
        let Proposal { graph, plan, rollouts: mut planned, .. } = proposal;
        let workspace = graph.workspace.clone();
        let (sender, endings) = mpsc::unbounded_channel();
        let declarations = &workspace.project.declarations;
        let mut notifies = vec![Vec::new(); declarations.len()];
        for declaration in declarations {
            declaration.triggers.iter().for_each(|&source| notifies[source].push(declaration.id.clone()));
        }
        let (nodes, journal) = (&graph.nodes, MarkingJournal::new(journal));
        let rollouts = Rollouts::new(planned.rollouts, &planned.marks, nodes, &workspace);
        let marked = rollouts.members().filter(|_| plan.request.operation.is_none());
        for node in marked.chain(planned.unrolled.iter().copied()) {
            journal.watch(&nodes[node].resource, planned.marks.remove(&node), &graph.state, &graph.debtors);
        }
        let edges = WaitGraph::of(nodes);
        let mut waits_left: Vec<_> = edges.waits.iter().map(Vec::len).collect();
        rollouts.held().for_each(|node| waits_left[node] += 1);
        let mut ready: Vec<_> = (0..nodes.len()).filter(|&node| waits_left[node] == 0).collect();
        ready.sort_by_key(|&node| nodes[node].rank);
        Self {
            performer: Arc::new(Performer {
                workspace,
                journal,
                run: run.into(),
                approval,
                endings: sender,
                late_refusals: Default::default(),
                late_holdings: Default::default(),
            }),
            shown: plan.changes.iter().map(|change| change.address.clone()).collect(),
            approved: plan.changes.into_iter().map(|change| (change.address.clone(), change)).collect(),
            dependents: edges.dependents(),
            stopped: vec![None; edges.waits.len()],
            records: HashMap::new(),
            ready: ready.into(),
            queues: MachineQueues::default(),
            head_starts: HeadStarts::default(),
            running: JoinSet::new(),
            round: AppliedRound::default(),
            graph,
            endings,
            waits_left,
            notifies,
            rollouts,
            side_writes: Vec::new(),
            abandoned: planned.abandoned,
            unrolled: planned.unrolled,
        }
    }

    pub async fn apply(mut self, extent: Extent) -> Result<AppliedRound> {
        let dropped = self.abandoned.drain(..).map(|address| Edit { address, step: Step::Bookkeeping, record: None });
        let mut writes: Vec<_> = dropped.collect();
        writes.extend(self.bookkeeping(extent));
        note_debts(&self.graph.debtors, &self.graph.state, &mut writes);
        self.performer.journal.write(writes).await?;
        let marks = self.unrolled.drain(..).map(|node| (node, None)).collect();
        self.follow_rollouts(Consequences { marks, ..Consequences::default() });
        loop {
            while let Some(vertex) = self.ready.pop_front() {
                match vertex < self.graph.nodes.len() {
                    true => self.start(vertex),
                    false => self.lift_waits_for(vertex, self.stopped[vertex].clone()),
                }
            }
            self.dispatch();
            let ending = tokio::select! {
                biased;
                Some(ending) = self.endings.recv() => Some(ending),
                finished = self.running.join_next() => match finished {
                    Some(machine) => {
                        let machine = machine.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
                        machine.inspect(|machine| self.queues.free(machine));
                        None
                    }
                    None => match self.rollouts.unblock() {
                        None => break,
                        Some(next) => {
                            self.follow_rollouts(next);
                            None
                        }
                    },
                },
            };
            let arrived: Vec<_> =
                ending.into_iter().chain(std::iter::from_fn(|| self.endings.try_recv().ok())).collect();
            for (node, ending) in arrived {
                self.head_starts.admit(node, ending).into_iter().for_each(|ending| self.end(node, ending));
            }
        }
        self.round.problems.0.extend(try_join_all(std::mem::take(&mut self.side_writes)).await.err());
        self.round.problems.0.append(&mut self.performer.late_refusals.lock().expect("no holder panics"));
        parallel::drop_aside((self.graph.nodes, self.graph.state));
        Ok(AppliedRound { outputs: self.graph.outputs.by_address, ..self.round })
    }

    /// Brings the records of unchanged resources up to date, and notes triggers that deletions will owe.
    fn bookkeeping(&self, extent: Extent) -> Vec<Edit> {
        let rearrange = |(address, record): (&String, &Option<Stored>)| Edit {
            address: address.clone(),
            step: Step::Bookkeeping,
            record: record.clone(),
        };
        let mut writes: Vec<_> = self.graph.rearranged.iter().map(rearrange).collect();
        let (graph, approval) = (&self.graph, &self.performer.approval);
        let observed = graph.nodes.iter().enumerate();
        let observed: Vec<_> =
            observed.filter_map(|(index, node)| Some((node, node.observed()?, self.links(index)))).collect();
        let edits = parallel::map(&observed, |(node, observed, links)| {
            let recorder = Recorder { workspace: &graph.workspace, observed, links };
            let mut record = match recorder.prior() {
                prior if !node.is_step() => recorder.settled(prior, &observed.change.expected),
                Some(mut prior) if node.loses_trigger && node.resource.moved_from.is_none() => {
                    prior.owed = true;
                    Some(prior)
                }
                prior if observed.question().transfer.inherits => prior,
                _ => return Vec::new(),
            };
            if let Some(record) =
                record.as_mut().filter(|_| extent == Extent::Part && (!node.is_step() || node.loses_trigger))
            {
                record.approval = approval.clone().unwrap_or_default();
            }
            let is_stored = record.as_ref() == graph.state.records.get(node.address()).map(Arc::as_ref);
            if is_stored { Vec::new() } else { recorder.writes(Step::Bookkeeping, record) }
        });
        writes.extend(edits.into_iter().flatten());
        writes
    }

    fn links(&self, index: NodeIndex) -> Links {
        let (graph, node) = (&self.graph, &self.graph.nodes[index]);
        let stored = graph.state.records.contains_key(node.address());
        let declarations = &graph.workspace.project.declarations;
        let Some(declaration) = node.rank.declaration() else {
            // Should its deletion fail, the next run must still find whom it triggers.
            let notifies = node.resource.record.iter().flat_map(|record| record.notifies.keys().cloned()).collect();
            return Links { stored, notifies, ..Links::default() };
        };
        let record =
            |source: &NodeIndex| self.records.get(source).unwrap_or(&graph.nodes[*source].resource.record).as_deref();
        Links {
            upstream: graph.follows[declaration].ids(declaration, &graph.workspace.project),
            notifies: self.notifies[declaration].clone(),
            seen: trigger_tokens(&node.resource, node.triggers.iter().filter_map(record)),
            stored,
            owed: node.loses_trigger,
            triggers: self.graph.trigger_memory.of(node, declarations),
        }
    }

    fn start(&mut self, index: NodeIndex) {
        if let Some(ending) = self.head_starts.catch_up(index) {
            return ending.into_iter().for_each(|ending| self.end(index, ending));
        }
        let node = &self.graph.nodes[index];
        let ending = match (&node.status, &self.stopped[index]) {
            (Status::Unplanned(_), _) if node.obstacle.is_none() => {
                self.round.summary.failed.push(node.address().into());
                return self.pass_on(index, Some(Stopped::ForGood(format!("{} could not be planned", node.address()))));
            }
            (Status::Unplanned(reason), _) => Ending::NotAttempted(reason.clone()),
            (Status::Deferred(_), Some(Stopped::ForGood(reason))) => Ending::NotAttempted(reason.clone()),
            (Status::Deferred(reason), _) => Ending::Deferred(reason.clone()),
            (_, stopped) if !node.is_step() => return self.pass_on(index, stopped.clone()),
            (_, Some(Stopped::ForGood(reason))) => Ending::NotAttempted(reason.clone()),
            (_, Some(Stopped::ForNow(reason))) => Ending::Deferred(reason.clone()),
            _ if self.graph.workspace.settings.stop.is_cancelled() => Ending::NotAttempted(STOPPED.into()),
            (Status::Forget(_), _) => return self.forget(index),
            _ => match self.prepare(index) {
                Ok(work) => return self.queue(work),
                Err(ending) => ending,
            },
        };
        self.end(index, ending);
    }

    /// Queues work, and after it whatever can follow it in the same batch.
    fn queue(&mut self, work: Work) {
        let mut works = VecDeque::from([work]);
        while let Some(work) = works.pop_front() {
            let leads = work.replan.is_none() && can_lead(&work.observed) && !self.rollouts.counts(work.node);
            for follower in if leads { self.dependents[work.node].clone() } else { Vec::new() } {
                let project = &self.graph.workspace.project;
                let follows = self.graph.nodes.get(follower).is_some_and(|it| can_follow(it, &work.observed, project));
                if !follows || self.stopped[follower].is_some() || self.rollouts.counts(follower) {
                    continue;
                }
                let leader = (work.node, work.observed.session().chain_link.as_leader());
                let Some(leaders) = self.head_starts.add_leader(follower, leader, self.waits_left[follower]) else {
                    continue;
                };
                match self.prepare(follower) {
                    Ok(next) => {
                        next.observed.session().chain_link.follow(leaders);
                        works.push_back(next);
                    }
                    Err(ending) => _ = self.head_starts.admit(follower, ending),
                }
            }
            self.queues.push(work);
        }
    }

    fn forget(&mut self, index: NodeIndex) {
        let address = self.graph.nodes[index].address().to_owned();
        let written = self.performer.journal.write(vec![Edit { address, step: Step::Applied, record: None }]);
        let endings = self.performer.endings.clone();
        self.running.spawn(async move {
            let applied = Applied {
                action: Action::Forget,
                drift: false,
                outputs: Arc::default(),
                record: None,
                milliseconds: 0,
            };
            _ = endings.send((index, written.await.map_or_else(Ending::Failed, |()| Ending::Applied(applied.into()))));
            None
        });
    }

    fn prepare(&mut self, index: NodeIndex) -> Result<Work, Ending> {
        let links = self.links(index);
        let Status::Observed(observed) = std::mem::replace(&mut self.graph.nodes[index].status, Status::Untouched)
        else {
            unreachable!("every other step was handled");
        };
        let replan = self.ask_again(index, &observed, &links)?;
        let desired = &replan.as_ref().unwrap_or(observed.question()).desired;
        if let Some(mark) = self.rollouts.starting(index, || observed_change(&observed, desired, &self.graph.workspace))
        {
            self.performer.journal.mark_next_write(self.graph.nodes[index].address(), mark);
        }
        let approved = self.approved.remove(self.graph.nodes[index].address());
        Ok(Work {
            node: index,
            approved: approved.unwrap_or_else(|| observed.describe(&self.graph.workspace)),
            observed,
            replan,
            links,
            record: None,
            stage: Stage::Unreported,
            shares_machine: false,
        })
    }

    /// The question to plan it with afresh, if what its upstreams did may have changed the answer.
    fn ask_again(&self, index: NodeIndex, observed: &Observed, links: &Links) -> Result<Option<Question>, Ending> {
        let (node, question) = (&self.graph.nodes[index], observed.question());
        if (node.waits.is_empty() && !observed.needs_replanning()) || question.options.operation.is_some() {
            return Ok(None);
        }
        let desired = match &node.resource.instance {
            None => question.desired.clone(),
            Some(instance) => match self.graph.workspace.project.resolve(instance, &self.graph.outputs.by_instance) {
                Ok(desired) if desired.is_known() => desired.into(),
                Ok(_) => return Err(Ending::Deferred("it needs an output that is still not known".into())),
                Err(mut problems) => return Err(Ending::Failed(problems.0.remove(0))),
            },
        };
        let (workspace, outputs) = (&self.graph.workspace, &self.graph.outputs.by_instance);
        let lexicon = match node.resource.instance.as_ref().map(|_| rebind(workspace, &question.lexicon, outputs)) {
            None => question.lexicon.clone(),
            Some(Ok(lexicon)) => lexicon,
            Some(Err(EndpointFault::Unknown(reason))) => return Err(Ending::Deferred(reason)),
            Some(Err(EndpointFault::Moved)) => return Err(Ending::Moved("its endpoint is another now".into())),
            Some(Err(EndpointFault::Faulty(problem))) => return Err(Ending::Failed(problem)),
        };
        let triggered =
            node.loses_trigger || (node.resource.instance.is_some() && is_owed(&node.resource, &links.seen));
        let is_stale = observed.needs_replanning()
            || !Arc::ptr_eq(&lexicon, &question.lexicon)
            || desired != question.desired
            || triggered != question.options.triggered;
        Ok(is_stale.then(|| Question {
            desired,
            lexicon,
            options: SubjectOptions {
                triggered,
                nested_claims: question.options.nested_claims.clone(),
                ..SubjectOptions::default()
            },
            ..question.clone()
        }))
    }

    fn dispatch(&mut self) {
        for (machine, batch) in self.queues.startable() {
            let performer = self.performer.clone();
            self.running.spawn(async move {
                performer.perform(batch).await;
                machine
            });
        }
    }

    fn end(&mut self, index: NodeIndex, ending: Ending) {
        let workspace = self.graph.workspace.clone();
        let resource = self.graph.nodes[index].resource.clone();
        let (address, summary) = (resource.address.clone(), &mut self.round.summary);
        // One that was only to be checked again is no part of the plan, unless that goes wrong.
        let is_shown = self.shown.contains(&address) || matches!(self.graph.nodes[index].status, Status::Unplanned(_));
        let (event, stopped) = match ending {
            Ending::Applied(applied) => {
                let Applied { action, drift, outputs, record, milliseconds } = *applied;
                if action != Action::Keep {
                    summary.applied.push(address.clone());
                    summary.repaired.extend(drift.then(|| address.clone()));
                }
                self.graph.outputs.set(&resource, outputs);
                if self.graph.nodes[index]
                    .rank
                    .declaration()
                    .is_some_and(|declaration| !self.notifies[declaration].is_empty())
                {
                    self.records.insert(index, record.map(Arc::new));
                }
                (is_shown.then_some(Event::Applied { address, action, drift, milliseconds }), None)
            }
            Ending::Failed(problem) => {
                let problem = resource.blame(&workspace.project, problem);
                summary.failed.push(address.clone());
                self.round.problems.0.push(problem.clone());
                (
                    Some(Event::Failed { address: address.clone(), problem }),
                    Some(Stopped::ForGood(format!("{address} failed"))),
                )
            }
            Ending::NotAttempted(reason) => {
                summary.not_attempted.extend(is_shown.then(|| address.clone()));
                (
                    is_shown.then(|| Event::NotAttempted { address, reason: reason.clone() }),
                    Some(Stopped::ForGood(reason)),
                )
            }
            Ending::HeldBack => {
                let ending = match self.stopped[index].clone() {
                    Some(Stopped::ForGood(reason)) => Ending::NotAttempted(reason),
                    Some(Stopped::ForNow(reason)) => Ending::Deferred(reason),
                    None => Ending::Failed(Problem::failed("its lexicon asked for its effects before its upstreams'")),
                };
                return self.end(index, ending);
            }
            Ending::Moved(difference) => {
                let problem = Problem::new(
                    ProblemKind::Moved,
                    format!("its plan moved once its upstreams had applied: {difference}"),
                );
                self.round.moved.push(problem.about(&address).hint("review a new plan and approve that"));
                return self.end(index, Ending::Deferred(format!("it goes beyond what was approved: {difference}")));
            }
            Ending::Deferred(reason) => {
                summary.deferred.push(address.clone());
                self.round.leftover.insert(address.clone());
                (
                    Some(Event::Deferred { address: address.clone(), reason }),
                    Some(Stopped::ForNow(format!("waits for {address}"))),
                )
            }
        };
        event.into_iter().for_each(|event| workspace.events.emit(event));
        // After a head start, an upstream may have failed its own check although this one was applied.
        self.pass_on(index, stopped.or_else(|| self.stopped[index].clone()));
    }

    /// Tells a node's dependents, and any rollout that counts it, how it ended.
    fn pass_on(&mut self, index: NodeIndex, stopped: Option<Stopped>) {
        if stopped.is_some() {
            self.graph.outputs.by_address.remove(self.graph.nodes[index].address());
        }
        let is_interrupted = self.graph.workspace.settings.stop.is_cancelled();
        let next = self.rollouts.ended(index, &self.graph.nodes[index], stopped.as_ref(), is_interrupted);
        self.follow_rollouts(next);
        self.lift_waits_for(index, stopped);
    }

    fn follow_rollouts(&mut self, Consequences { released, marks, problems }: Consequences) {
        if !marks.is_empty() {
            let by_address =
                |(node, mark): (NodeIndex, Option<RolloutMark>)| (self.graph.nodes[node].address().to_owned(), mark);
            let written = self.performer.journal.write_marks(marks.into_iter().map(by_address).collect());
            self.side_writes.push(written.boxed());
        }
        self.round.problems.0.extend(problems);
        released.into_iter().for_each(|(node, stopped)| self.lift_wait(node, stopped));
    }

    fn lift_waits_for(&mut self, vertex: Vertex, stopped: Option<Stopped>) {
        for dependent in std::mem::take(&mut self.dependents[vertex]) {
            self.head_starts.upstream_ended(dependent, vertex);
            self.lift_wait(dependent, stopped.clone());
        }
    }

    fn lift_wait(&mut self, node: Vertex, stopped: Option<Stopped>) {
        self.stopped[node] = self.stopped[node].take().max(stopped);
        self.waits_left[node] -= 1;
        if self.waits_left[node] == 0 {
            self.ready.push_back(node);
        }
    }
}
