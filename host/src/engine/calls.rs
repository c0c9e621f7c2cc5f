//! Calls into a lexicon that only read: one batch each, under a deadline.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::ask::{Ask, Prepared, batches, machine_options};
use super::former::FormerSecrets;
use super::originals::Originals;
use super::vault;
use super::workspace::{Bound, Workspace};
use crate::broker::{Reviewed, Seat, SeatSetup, Upstream};
use crate::model::{
    Action, Change, Conversion, Event, Inspection, Intent, Json, Machine, Outcome, Owned, Planned, Problem,
    ProblemKind, Problems, Result, SubjectOptions, Value,
};
use crate::sandbox::Subject;

/// How long a lexicon may go on after its calls were cancelled, to report what it knows.
const GRACE: Duration = Duration::from_secs(2);
/// For calls that concern no one resource.
const SCOPE_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const PREPARED_AT_ONCE: usize = 8;

/// A resource with the change that its lexicon planned and the broker reviewed.
pub(super) struct Observed {
    pub prepared: Prepared,
    pub change: Change,
    pub effects: Vec<Reviewed>,
    pub objects: Option<crate::model::ObjectReport>,
    pub originals: Originals,
}

/// A resource as one call into its lexicon met it.
struct Asked {
    prepared: Prepared,
    originals: Originals,
}

pub(super) enum Observation {
    Change(Box<Observed>),
    Hole(String),
}

impl Observed {
    pub fn ask(&self) -> &Ask {
        &self.prepared.ask
    }

    /// Whether it was planned with inputs that are not known yet. A deletion's never will be.
    pub fn is_preview(&self) -> bool {
        is_preview(&self.prepared)
    }

    pub fn needs_replanning(&self) -> bool {
        self.change.conditional || self.is_preview()
    }

    /// Whether neither the declaration nor the plan knew this value, so that no later plan may either.
    pub fn came_to_light(&self, part: &Json) -> bool {
        let expected = &self.change.expected;
        let mut known = [&*self.ask().desired, &*expected.outputs].into_iter().chain(&expected.recorded);
        !part.is_null() && !known.any(|value| vault::holds(&value.json, part))
    }

    /// What its lexicon reported after applying it, with the outputs fit to pass on.
    pub fn admit(&self, outcome: Outcome, workspace: &Workspace) -> Outcome {
        let mut outputs = Arc::unwrap_or_clone(outcome.outputs);
        outcome.recorded.iter().for_each(|notes| vault::mark_repeated(&mut outputs, notes, self));
        Outcome { outputs: workspace.admit_outputs(outputs.into(), &self.prepared, &self.originals), ..outcome }
    }
}

impl Workspace {
    /// Plans one batch.
    pub(super) async fn observe(&self, asks: Vec<Ask>) -> Vec<Result<Observation>> {
        let addresses: Vec<_> = asks.iter().map(|ask| ask.resource.address.clone()).collect();
        addresses.iter().for_each(|address| self.events.emit(Event::Planning { address: address.clone() }));
        let plan = |bound: Arc<Bound>, subjects: Vec<_>| async move {
            bound.lexicon.guest.plan(&bound.invocation, &subjects).await
        };
        let mut observations = Vec::new();
        for answer in self.call(asks, plan).await {
            observations.push(match answer {
                Ok((asked, Planned::Change(change))) => self.review(asked, *change).await,
                Ok((_, Planned::Hole(reason))) => Ok(Observation::Hole(self.events.redactor().scrub(&reason))),
                Err(problem) => Err(problem),
            });
        }
        addresses.into_iter().for_each(|address| self.events.emit(Event::Planned { address }));
        observations
    }

    async fn review(&self, Asked { prepared, originals }: Asked, mut change: Change) -> Result<Observation> {
        let resource = &prepared.ask.resource;
        if change.action == Action::Keep && !change.effects.is_empty() {
            let message =
                format!("lexicon `{}` planned writes for a resource that it calls unchanged", resource.lexicon);
            return Err(Problem::denied(message));
        }
        let exists = resource.record.as_ref().is_some_and(|record| record.pending.is_none());
        if exists && resource.lifecycle.ignore.contains(&String::new()) && change.action == Action::Update {
            let outputs =
                resource.record.as_ref().map(|record| &record.outputs).filter(|kept| kept.sensitive.is_empty());
            change.expected.outputs = outputs.cloned().map_or(change.expected.outputs, Arc::new);
            change.expected.recorded = None;
            change =
                Change { action: Action::Keep, conditional: false, entries: Vec::new(), effects: Vec::new(), ..change };
        }
        let (upstream, former) = (upstream(&prepared), FormerSecrets::of(&prepared, self));
        former.hide_in_change(&mut change);
        let mut effects = prepared.subject.seat.review_after(upstream, &change.effects).await?;
        former.hide_in_effects(&mut effects);
        // Whether it is planned again is the host's to say. Its dependents take that for a changing upstream.
        let is_open = effects.iter().zip(&change.effects).any(|(reviewed, effect)| !reviewed.is_complete(effect));
        change.conditional =
            upstream == Upstream::Changing && (change.conditional || (is_open && !is_preview(&prepared)));
        change.expected.outputs = self.admit_outputs(change.expected.outputs, &prepared, &originals);
        change.claims.iter_mut().for_each(|claim| self.seal_claim(claim));
        if !change.fingerprint.is_empty() && !prepared.ask.desired.sensitive.is_empty() {
            // It may be a bare hash of a secret.
            change.fingerprint = self.key.digest(change.fingerprint.as_bytes());
        }
        let objects = super::ownership::read_report(&prepared.ask, &change)?;
        let observed = Observed { prepared, change, effects, objects, originals };
        vault::check_key(self, &observed)?;
        Ok(Observation::Change(observed.into()))
    }

    /// Puts values back for digests, learns the sensitive outputs, and marks the secrets that were echoed unmarked.
    fn admit_outputs(&self, outputs: Arc<Value>, prepared: &Prepared, originals: &Originals) -> Arc<Value> {
        let mut outputs = originals.restore(Arc::unwrap_or_clone(outputs), prepared, self);
        self.events.redactor().add_value(&outputs);
        FormerSecrets::of(prepared, self).hide_in_outputs(&mut outputs);
        self.events.redactor().taint(outputs).into()
    }

    fn seal_claim(&self, claim: &mut String) {
        if self.events.redactor().finds(claim.as_bytes()) {
            *claim = self.key.digest(claim.as_bytes());
        }
    }

    /// Reads one batch's current outputs.
    pub(super) async fn read_outputs(&self, asks: Vec<Ask>) -> Vec<Result<Arc<Value>>> {
        let read = |bound: Arc<Bound>, subjects: Vec<_>| async move {
            bound.lexicon.guest.outputs(&bound.invocation, &subjects).await
        };
        let admit =
            |(asked, outputs): (Asked, Value)| self.admit_outputs(outputs.into(), &asked.prepared, &asked.originals);
        self.call(asks, read).await.into_iter().map(|answer| answer.map(admit)).collect()
    }

    /// Inspects one batch.
    pub(super) async fn inspect(&self, asks: Vec<Ask>) -> Vec<Result<Inspection>> {
        let inspect = |bound: Arc<Bound>, subjects: Vec<_>| async move {
            bound.lexicon.guest.inspect(&bound.invocation, &subjects).await
        };
        let sealed = |(_, mut inspection): (_, Inspection)| {
            inspection.claims.iter_mut().for_each(|claim| self.seal_claim(claim));
            inspection
        };
        self.call(asks, inspect).await.into_iter().map(|answer| answer.map(sealed)).collect()
    }

    async fn call<T, F: Future<Output = Vec<Result<T>>>>(
        &self,
        asks: Vec<Ask>,
        call: impl FnOnce(Arc<Bound>, Vec<Arc<Subject>>) -> F,
    ) -> Vec<Result<(Asked, T)>> {
        let _turn = match asks.first().filter(|ask| ask.on_machine() && !ask.is_solo()) {
            Some(ask) => Some(self.turn_on(&ask.resource.machine.name).await),
            None => None,
        };
        let _permit = self.permits.acquire().await;
        if self.settings.stop.is_cancelled() {
            return asks.iter().map(|_| Err(interrupted())).collect();
        }
        let preparing: Vec<_> = asks.into_iter().map(|ask| ask.prepare(self)).collect();
        let prepared: Vec<_> = stream::iter(preparing).buffered(PREPARED_AT_ONCE).collect().await;
        let recover = |mut prepared| Ok(Asked { originals: Originals::recover(&mut prepared, self)?, prepared });
        let asked: Vec<_> = prepared.into_iter().map(|prepared| prepared.and_then(recover)).collect();
        let ready: Vec<_> = asked.iter().flatten().map(|asked| &asked.prepared).collect();
        let answers = match ready.first() {
            None => Ok(Vec::new()),
            Some(first) => {
                let subjects = ready.iter().map(|prepared| prepared.subject.clone()).collect();
                let deadlines: Vec<_> = ready.iter().map(|prepared| prepared.deadline()).collect();
                within_deadline(&deadlines, call(first.ask.lexicon.clone(), subjects)).await
            }
        };
        let mut answers = answers.map(Vec::into_iter);
        let pair = |asked: Result<Asked>| {
            let asked = asked?;
            let answer = match &mut answers {
                Ok(answers) => answers.next().expect("the sandbox answers for every subject"),
                Err(limit) => Err(timed_out(ProblemKind::Failed, *limit)),
            };
            match asked.prepared.subject.seat.refusal() {
                Some(refusal) => Err(refusal),
                None => Ok((asked, answer?)),
            }
        };
        asked.into_iter().map(pair).collect()
    }

    /// Turns another tool's configuration into declarations. `path` is from the project's root.
    pub async fn convert(&self, lexicon: &str, path: &str) -> Result<Conversion, Problems> {
        let bound = self.load_lexicon(lexicon).await?;
        if bound.lexicon.manifest.converts.is_none() {
            return Err(Problem::invalid(format!("lexicon `{lexicon}` has nothing to import")).into());
        }
        let scope = self.scope(&bound, vec![path.into()]);
        Ok(for_scope(&scope, bound.lexicon.guest.convert(&bound.invocation, scope.clone(), path)).await?)
    }

    pub(super) async fn discover(&self, bound: &Bound) -> Result<Vec<Owned>> {
        let scope = self.scope(bound, Vec::new());
        let mut owned = for_scope(&scope, bound.lexicon.guest.discover(&bound.invocation, scope.clone())).await?;
        owned.iter_mut().for_each(|object| self.seal_claim(&mut object.claim));
        Ok(owned)
    }

    /// The subject of a call that concerns no one resource.
    fn scope(&self, bound: &Bound, readable: Vec<String>) -> Arc<Subject> {
        let (address, empty, machine) =
            (format!("({})", bound.name()), Value::from(json!({})), Arc::new(Machine::local()));
        let options = SubjectOptions { machine: machine_options(&machine), ..SubjectOptions::default() };
        let seat = bound.authority.seat(SeatSetup {
            is_preview: false,
            address: address.clone(),
            machine,
            with: empty.clone().into(),
            args: empty.clone(),
            base: ".".into(),
            readable,
            expired: self.settings.stop.child_token(),
        });
        Arc::new(Subject {
            address,
            kind: String::new(),
            intent: Intent::Converge,
            desired: empty.into(),
            recorded: None,
            options,
            seat,
        })
    }
}

fn is_preview(prepared: &Prepared) -> bool {
    prepared.subject.intent == Intent::Converge && !prepared.ask.desired.is_known()
}

fn upstream(prepared: &Prepared) -> Upstream {
    let options = &prepared.subject.options;
    match options.upstream_changing || options.machine_changing || is_preview(prepared) {
        true => Upstream::Changing,
        false => Upstream::Settled,
    }
}

async fn for_scope<T>(scope: &Subject, call: impl Future<Output = Result<T>>) -> Result<T> {
    let answer = tokio::time::timeout(SCOPE_TIMEOUT, call).await;
    scope.seat.settle().await;
    match scope.seat.refusal() {
        Some(refusal) => Err(refusal),
        None => answer.map_err(|_| timed_out(ProblemKind::Failed, SCOPE_TIMEOUT))?,
    }
}

/// Groups asks into batches, makes the calls at once, and answers in the asks' order.
pub(super) async fn in_batches<T, F: Future<Output = Vec<T>>>(asks: Vec<Ask>, call: impl Fn(Vec<Ask>) -> F) -> Vec<T> {
    let calls = batches(asks.into_iter().enumerate(), |(_, ask)| ask).into_iter().map(|batch| {
        let (positions, asks): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        let answers = call(asks);
        async move { positions.into_iter().zip(answers.await) }
    });
    let mut answers: Vec<_> = join_all(calls).await.into_iter().flatten().collect();
    answers.sort_by_key(|(position, _)| *position);
    answers.into_iter().map(|(_, answer)| answer).collect()
}

/// How long one resource's call may take, and how to end its work.
pub(super) struct Deadline {
    limit: Duration,
    expired: CancellationToken,
    seat: Arc<Seat>,
}

impl Prepared {
    pub fn deadline(&self) -> Deadline {
        Deadline { limit: self.ask.timeout(), expired: self.expired.clone(), seat: self.subject.seat.clone() }
    }
}

/// Runs a call, and leaves none of its children running. Fails with the time limit once that has passed.
pub(super) async fn within_deadline<T>(batch: &[Deadline], call: impl Future<Output = T>) -> Result<T, Duration> {
    let limit = batch.iter().map(|deadline| deadline.limit).max().unwrap_or_default();
    let settle = || async {
        for deadline in batch {
            deadline.seat.settle().await;
        }
    };
    let mut call = Box::pin(call);
    let answer = tokio::time::timeout(limit, &mut call).await;
    if answer.is_err() {
        batch.iter().for_each(|deadline| deadline.expired.cancel());
        let patience = async {
            tokio::time::sleep(GRACE).await;
            settle().await;
            tokio::time::sleep(GRACE).await;
        };
        tokio::select! { _ = &mut call => {}, () = patience => {} }
    }
    drop(call);
    settle().await;
    answer.map_err(|_| limit)
}

pub(super) fn timed_out(kind: ProblemKind, limit: Duration) -> Problem {
    Problem::new(kind, format!("timed out after {}", humantime::format_duration(limit)))
        .hint("raise the resource's `timeout` if it needs longer")
}

pub(super) fn interrupted() -> Problem {
    Problem::new(ProblemKind::Cancelled, "interrupted")
}
