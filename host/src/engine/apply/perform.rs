//! Applies one batch: plan again where needed, journal the intents, act, record the outcomes.

use std::sync::Arc;
use std::time::Instant;

use futures::StreamExt;
use futures::future::{BoxFuture, FutureExt};
use futures::stream::FuturesUnordered;
use tokio::sync::mpsc;

use super::late_holdings::LateHoldings;
use super::recording::{Links, Recorder};
use super::rollout_marks::MarkingJournal;
use crate::engine::approve::within_approval;
use crate::engine::invoke::calls;
use crate::engine::invoke::deadline::{timed_out, within_deadline};
use crate::engine::invoke::observed::{Observation, Observed};
use crate::engine::invoke::question::Question;
use crate::engine::invoke::sealing;
use crate::engine::plan::node::NodeIndex;
use crate::engine::workspace::Workspace;
use crate::model::{Action, Custody, Event, Outcome, PlanChange, Problem, ProblemKind, Result, Stored, Value};
use crate::sandbox::ApplyUpdate;
use crate::store::Step;

pub(crate) const STOPPED: &str = "the run was stopped";

/// What all batches of one approved plan share.
pub(crate) struct Performer {
    pub workspace: Arc<Workspace>,
    pub journal: MarkingJournal,
    pub run: String,
    /// The digest that was approved, unless the plan needed no approval.
    pub approval: Option<String>,
    pub endings: mpsc::UnboundedSender<(NodeIndex, Ending)>,
    /// What lexicons were refused on behalf of resources that had already ended.
    pub late_refusals: std::sync::Mutex<Vec<Problem>>,
    pub late_holdings: LateHoldings,
}

/// One resource whose upstreams have applied.
pub(crate) struct Work {
    pub node: NodeIndex,
    pub observed: Box<Observed>,
    /// Set when it must be planned again first.
    pub replan: Option<Question>,
    pub approved: PlanChange,
    pub links: Links,
    /// Its record as the journal has it, once the intent is there.
    pub record: Option<Stored>,
    pub stage: Stage,
    /// Its effects take turns with those of the rest of its batch.
    pub shares_machine: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stage {
    Unreported,
    /// Its lexicon has saved notes, so the intent cannot be taken back.
    Checkpointed,
    Finished,
}

pub(crate) enum Ending {
    Applied(Box<Applied>),
    Failed(Problem),
    /// Its fresh plan goes beyond the approval.
    Moved(String),
    Deferred(String),
    /// It had a head start, and was not sent because an upstream's effects did not succeed.
    HeldBack,
    NotAttempted(String),
}

pub(crate) struct Applied {
    pub action: Action,
    pub drift: bool,
    pub outputs: Arc<Value>,
    pub record: Option<Stored>,
    pub milliseconds: u64,
}

impl Performer {
    pub async fn perform(&self, batch: Vec<Work>) {
        let started = Instant::now();
        let mut batch = self.replan(batch).await;
        batch.retain(|work| {
            let rival = self.late_holdings.rival(&work.observed);
            let reason = rival.map(|rival| format!("{rival} turned out to need something that it would remove"));
            reason.map(|reason| self.end(work, Ending::Deferred(reason))).is_none()
        });
        let (unchanged, changing): (Vec<_>, Vec<_>) =
            batch.into_iter().partition(|work| work.observed.change.action == Action::Keep);
        let recorded: FuturesUnordered<_> = unchanged.iter().map(|work| self.record_unchanged(work, started)).collect();
        tokio::join!(recorded.collect::<()>(), self.change(changing, started));
    }

    fn end(&self, work: &Work, ending: Ending) {
        _ = self.endings.send((work.node, ending));
    }

    fn recorder<'a>(&'a self, work: &'a Work) -> Recorder<'a> {
        Recorder { workspace: &self.workspace, observed: &work.observed, links: &work.links }
    }

    /// Keeps the work that the approval still covers.
    async fn replan(&self, mut batch: Vec<Work>) -> Vec<Work> {
        let settled = |question: Question| Question {
            custody: Custody { settled: true, ..Custody::clone(&question.custody) }.into(),
            ..question
        };
        let questions: Vec<_> = batch.iter().filter_map(|work| work.replan.clone()).map(settled).collect();
        if questions.is_empty() {
            return batch;
        }
        let mut observations = calls::observe(&self.workspace, questions).await.into_iter();
        batch.retain_mut(|work| {
            let Some(observation) = work.replan.take().and_then(|_| observations.next()) else { return true };
            let ending = match observation {
                Err(problem) if problem.kind == ProblemKind::Cancelled => Ending::NotAttempted(STOPPED.into()),
                Err(problem) => Ending::Failed(problem),
                Ok(Observation::Hole(reason)) => Ending::Deferred(reason),
                Ok(Observation::Change(fresh)) => {
                    self.late_holdings.note(&work.observed, &fresh);
                    let shown = fresh.describe(&self.workspace);
                    let mut checked = PlanChange { action: fresh.change.action, ..shown };
                    within_approval::unseal_outlined(&work.approved, &mut checked, &fresh.change.entries);
                    match within_approval::check(&work.approved, &checked, &self.workspace.key) {
                        Err(difference) => Ending::Moved(difference),
                        Ok(()) if work.observed.showed_another_object_than(&fresh) => Ending::Deferred(
                            "its path now leads to something that exists, which the plan did not show".into(),
                        ),
                        Ok(()) => {
                            (work.approved.drift, work.observed) = (checked.drift, fresh);
                            return true;
                        }
                    }
                }
            };
            self.end(work, ending);
            false
        });
        batch
    }

    fn record_unchanged(&self, work: &Work, started: Instant) -> BoxFuture<'static, ()> {
        let recorder = self.recorder(work);
        let outcome = &work.observed.change.expected;
        self.succeed(
            work,
            Step::Bookkeeping,
            recorder.settled(recorder.prior(), outcome),
            outcome.outputs.clone(),
            started,
        )
    }

    async fn change(&self, batch: Vec<Work>, started: Instant) {
        let _permit = self.workspace.permits.acquire().await;
        let Some(mut batch) = self.journal_intents(batch).await else { return };
        let subjects =
            batch.iter().map(|work| (work.observed.prepared.subject.clone(), work.observed.change.clone())).collect();
        let deadline = batch.iter().map(|work| work.observed.prepared.deadline()).collect::<Vec<_>>();
        let lexicon = batch[0].observed.question().lexicon.clone();
        let (sender, mut progress) = mpsc::unbounded_channel();
        let call = within_deadline(&deadline, lexicon.lexicon.guest.apply(&lexicon.invocation, subjects, sender));
        let mut recording = FuturesUnordered::new();
        let listen = async {
            loop {
                tokio::select! {
                    Some(()) = recording.next() => {}
                    report = progress.recv() => match report {
                        Some(report) => recording.extend(self.accept(&mut batch, report, started)),
                        None => break,
                    },
                }
            }
        };
        let (answer, ()) = tokio::join!(call, listen);
        for work in batch.iter().filter(|work| work.stage != Stage::Finished) {
            let problem = match answer {
                Err(limit) if !self.workspace.store.lost().is_cancelled() => {
                    timed_out(ProblemKind::OutcomeUnknown, limit)
                }
                _ => work
                    .observed
                    .session()
                    .refusal()
                    .unwrap_or_else(|| Problem::new(ProblemKind::OutcomeUnknown, "its apply was cut short")),
            };
            recording.push(self.fail(work, problem));
        }
        self.late_refusals.lock().expect("no holder panics").extend(answer.into_iter().flatten());
        recording.collect::<()>().await;
    }

    /// None when there is nothing to go on with.
    async fn journal_intents(&self, batch: Vec<Work>) -> Option<Vec<Work>> {
        if batch.is_empty() || self.workspace.settings.stop.is_cancelled() {
            batch.iter().for_each(|work| self.end(work, Ending::NotAttempted(STOPPED.into())));
            return None;
        }
        // One for all writes of a round, so that what many of them trigger has few to remember.
        let token = format!("{}/{:.12}", self.run, self.approval.as_deref().unwrap_or_default());
        let shares_machine = batch.len() > 1 && batch[0].observed.question().on_machine();
        let begin =
            |work: Work| Work { record: self.recorder(&work).intent(&self.run, &token), shares_machine, ..work };
        let batch: Vec<_> = batch.into_iter().map(begin).collect();
        let intents = batch.iter().flat_map(|work| self.recorder(work).writes(Step::Intent, work.record.clone()));
        if let Err(problem) = self.journal.write(intents.collect()).await {
            self.end(&batch[0], Ending::Failed(problem));
            batch[1..].iter().for_each(|work| self.end(work, Ending::NotAttempted(STOPPED.into())));
            return None;
        }
        for work in &batch {
            let (session, action) = (work.observed.session(), work.observed.change.action);
            session.approve();
            session.announce_later(Event::Started { address: work.approved.address.clone(), action });
            if !shares_machine {
                session.announce_start();
            }
        }
        Some(batch)
    }

    /// Queues what a lexicon reports for the journal. The future passes it on once it is durable.
    fn accept(&self, batch: &mut [Work], report: ApplyUpdate, started: Instant) -> Option<BoxFuture<'static, ()>> {
        match report {
            ApplyUpdate::Checkpoint { position, mut recorded, saved } => {
                let work = &mut batch[position];
                if let Err(clash) = self.late_holdings.note_settings(&work.observed, &mut recorded) {
                    _ = saved.send(Err(clash));
                    return None;
                }
                if let Some(record) = &mut work.record {
                    sealing::checkpoint(&self.workspace, &work.observed, record, &recorded);
                }
                work.stage = Stage::Checkpointed;
                let written = self.journal.write(self.recorder(work).writes(Step::Checkpoint, work.record.clone()));
                Some(written.map(|result| _ = saved.send(result)).boxed())
            }
            ApplyUpdate::Finished { position, outcome } => {
                let work = &mut batch[position];
                let prepared = &work.observed.prepared;
                let session = &prepared.subject.seat;
                // The host's own account outranks the lexicon's.
                let outcome = match (session.refusal(), outcome) {
                    (Some(refusal), _) => Err(refusal),
                    // Reported once the call has ended, and no child of it runs any more.
                    _ if prepared.expired.is_cancelled() => return None,
                    (_, Ok(outcome)) => session.failure().map_or(Ok(outcome), |problem| Err(session.explain(problem))),
                    (_, Err(problem)) => Err(session.explain(problem)),
                };
                let concluded = self.conclude(work, outcome, started);
                work.stage = Stage::Finished;
                Some(concluded)
            }
        }
    }

    fn conclude(&self, work: &Work, outcome: Result<Outcome>, started: Instant) -> BoxFuture<'static, ()> {
        match outcome {
            Err(problem) => self.fail(work, problem),
            Ok(outcome) => {
                let outcome = work.observed.admit(outcome, &self.workspace);
                let record = self.recorder(work).settled(work.record.clone(), &outcome);
                self.succeed(work, Step::Applied, record, outcome.outputs, started)
            }
        }
    }

    fn succeed(
        &self,
        work: &Work,
        step: Step,
        mut record: Option<Stored>,
        outputs: Arc<Value>,
        started: Instant,
    ) -> BoxFuture<'static, ()> {
        if let Some(record) = &mut record {
            record.approval = self.approval.clone().unwrap_or_default();
        }
        let written = self.journal.write(self.recorder(work).writes(step, record.clone()));
        let (node, endings, action, drift) =
            (work.node, self.endings.clone(), work.observed.shown_action(), work.approved.drift);
        work.observed.session().announce_start();
        let own_time = work.shares_machine.then(|| work.observed.session().effect_time());
        let report = move |result: Result<()>| {
            let milliseconds = own_time.unwrap_or_else(|| started.elapsed()).as_millis() as u64;
            let applied = Applied { action, drift, outputs, record, milliseconds };
            _ = endings.send((node, result.map_or_else(Ending::Failed, |()| Ending::Applied(applied.into()))));
        };
        written.map(report).boxed()
    }

    fn fail(&self, work: &Work, mut problem: Problem) -> BoxFuture<'static, ()> {
        work.observed.former_secrets.scrub_problem(&mut problem);
        let recorder = self.recorder(work);
        let session = work.observed.session();
        session.hide_old_secrets(&mut problem.message);
        session.chain_link.fail();
        let wrote = session.wrote();
        // Only the lexicon knows that a refused effect changed nothing, but the host knows whether all were refused.
        let was_refused = problem.kind == ProblemKind::Invalid && session.all_were_refused();
        let nothing_changed = work.stage == Stage::Unreported && (!wrote || was_refused);
        let record = if nothing_changed { recorder.prior() } else { work.record.clone() };
        let step =
            if wrote && problem.kind == ProblemKind::OutcomeUnknown { Step::OutcomeUnknown } else { Step::Failed };
        let written = self.journal.write(recorder.writes(step, record));
        let (node, endings) = (work.node, self.endings.clone());
        let ending = match problem.kind {
            ProblemKind::Cancelled | ProblemKind::NotSent if !wrote && self.workspace.settings.stop.is_cancelled() => {
                Ending::NotAttempted(STOPPED.into())
            }
            _ if !wrote && session.chain_link.is_held_back() => Ending::HeldBack,
            _ => {
                session.announce_start();
                Ending::Failed(problem)
            }
        };
        // If this write fails too, the intent still says that the resource is unfinished.
        written.map(move |_| _ = endings.send((node, ending))).boxed()
    }
}
