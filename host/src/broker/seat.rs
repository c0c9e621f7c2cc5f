//! One resource's place at the broker.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::command::Artifact;
use super::ledger::Ledger;
use super::scrub::{BoundCredential, Exposure, Filter};
use super::{Authority, Broker, lock};
use crate::model::{Call, CallRecord, Event, Machine, Mode, Problem, ProblemKind, Redactor, Result, Value};

pub struct SeatSetup {
    pub address: String,
    pub machine: Arc<Machine>,
    /// The declaration, withheld parts included: `/with` for declared slots.
    pub with: Arc<Value>,
    /// The unknown parts of `with` will be known when it is planned again, unlike those of a deletion.
    pub is_preview: bool,
    /// An operation's arguments: `/args` for declared slots.
    pub args: Value,
    /// The declaring file's directory, from the project's root.
    pub base: String,
    /// The paths that the declaration names, from the project's root or absolute.
    pub readable: Vec<String>,
    /// Cancelled when the resource's time is up, or its lock is lost: calls in flight end, children
    /// are interrupted and then killed, and a write in flight becomes `OutcomeUnknown`.
    pub expired: CancellationToken,
}

/// One planning of one resource, and the apply that may follow it. Artifacts live as long as it does.
pub struct Seat {
    pub(super) authority: Arc<Authority>,
    pub(super) setup: SeatSetup,
    pub(super) id: u64,
    pub(super) ledger: Mutex<Ledger>,
    pub(super) artifacts: Mutex<BTreeMap<String, Arc<Artifact>>>,
    /// Work that goes on even if the lexicon's call is dropped.
    pub(super) work: TaskTracker,
    /// A child of `expired` that [`Seat::settle`] also cancels.
    ended: Mutex<CancellationToken>,
    refusal: OnceLock<Problem>,
    /// Why a reply was kept from the lexicon: hiding a credential would have changed it.
    pub(super) withheld_reply: Arc<OnceLock<Problem>>,
    /// That of the lexicon's latest call for this resource.
    pub(super) exposure: Mutex<Arc<Exposure>>,
    /// Joins the subject's options, whose public type cannot hold it.
    pub(crate) custody: OnceLock<crate::model::Custody>,
}

impl Authority {
    pub fn seat(self: &Arc<Self>, setup: SeatSetup) -> Arc<Seat> {
        let work = TaskTracker::new();
        // A closed tracker still takes work; closing only lets `wait` return once there is none.
        work.close();
        Arc::new(Seat {
            authority: self.clone(),
            id: self.broker.serial(),
            ledger: Mutex::default(),
            artifacts: Mutex::default(),
            ended: Mutex::new(setup.expired.child_token()),
            refusal: OnceLock::new(),
            withheld_reply: Arc::default(),
            exposure: Mutex::default(),
            custody: OnceLock::new(),
            work,
            setup,
        })
    }
}

impl Seat {
    /// The first call or reply refused to this seat, whatever the lexicon made of it.
    pub fn refusal(&self) -> Option<Problem> {
        self.refusal.get().or(self.withheld_reply.get()).cloned()
    }

    /// Waits until no child of this seat is running, interrupting those that the lexicon abandoned.
    pub async fn settle(&self) {
        std::mem::replace(&mut *lock(&self.ended), self.setup.expired.child_token()).cancel();
        self.work.wait().await;
    }

    pub async fn wait(&self, time: Duration, reason: &str) -> Result<()> {
        self.pause(&self.watch(Mode::Write), time, reason).await
    }

    pub(super) async fn pause(&self, watch: &Watch, time: Duration, reason: &str) -> Result<()> {
        watch.check()?;
        self.announce_wait(time, reason);
        watch.unless_cancelled(tokio::time::sleep(time)).await
    }

    pub(super) fn announce_wait(&self, time: Duration, reason: &str) {
        let (address, milliseconds) = (self.setup.address.clone(), time.as_millis() as u64);
        self.broker().setup.events.emit(Event::Waiting { address, reason: reason.into(), milliseconds });
    }

    pub(super) fn broker(&self) -> &Broker {
        &self.authority.broker
    }

    /// Finds every secret that the run knows of.
    pub(super) fn secrets(&self) -> &Redactor {
        self.broker().setup.events.redactor()
    }

    pub(super) fn exposure(&self) -> Arc<Exposure> {
        lock(&self.exposure).clone()
    }

    /// Hides the lexicon's credentials, and these further ones, in what a call gives back.
    pub(super) fn filter(&self, further: &[BoundCredential]) -> Filter {
        Filter::for_lexicon(self, further)
    }

    /// Fails a call that would send a placeholder or a keyed digest, and the resource with it.
    pub(super) fn check_sendable(&self, call: &Call) -> Result<()> {
        self.exposure().check_call(call).inspect_err(|problem| _ = self.refusal.set(problem.clone()))
    }

    pub(super) fn watch(&self, mode: Mode) -> Watch {
        let stop = &self.broker().setup.stop;
        // After a Ctrl-C, a resource that has written may still look at what it did.
        let exempt = mode == Mode::Read && stop.is_cancelled() && self.wrote();
        Watch { stop: if exempt { CancellationToken::new() } else { stop.clone() }, ended: lock(&self.ended).clone() }
    }

    /// Reports how a call ended, remembers a refusal, and keeps credentials out of a problem.
    pub(super) fn report<T>(
        &self,
        attempt: &Attempt,
        mut result: Result<T>,
        describe: impl FnOnce(&T) -> String,
    ) -> Result<T> {
        let mut allowed = true;
        if let Err(problem) = &mut result {
            self.authority.redactor.scrub_problem(problem);
            allowed = problem.kind != ProblemKind::Denied;
            if !allowed {
                self.refusal.get_or_init(|| problem.clone());
            }
        }
        self.broker().setup.events.emit(Event::Call(CallRecord {
            address: self.setup.address.clone(),
            lexicon: self.authority.lexicon.clone(),
            access: attempt.mode,
            call: attempt.summary.clone(),
            allowed,
            result: result.as_ref().map_or_else(|problem| problem.message.clone(), describe),
            milliseconds: attempt.began.elapsed().as_millis() as u64,
        }));
        result
    }

    /// Reports a call that went no further than its checks.
    pub(super) fn reject(&self, mode: Mode, summary: &str, problem: Problem) -> Problem {
        match self.report::<std::convert::Infallible>(
            &Attempt::new(mode, summary),
            Err(problem),
            |never| match *never {},
        ) {
            Err(problem) => problem,
        }
    }

    /// [`excerpt`](super::excerpt), scrubbed first so that the cut cannot leave half a secret.
    pub(super) fn quote(&self, text: &str) -> String {
        super::excerpt(&self.secrets().scrub(text))
    }
}

/// A call under way, for its record.
#[derive(Clone)]
pub(super) struct Attempt {
    pub mode: Mode,
    pub summary: String,
    began: Instant,
}

impl Attempt {
    pub fn new(mode: Mode, summary: impl Into<String>) -> Self {
        Self { mode, summary: summary.into(), began: Instant::now() }
    }
}

/// The two ways in which a call is cut short.
#[derive(Clone)]
pub(super) struct Watch {
    /// The user asked the run to stop: start nothing, and interrupt once.
    pub stop: CancellationToken,
    /// The time is up or the lexicon has gone: interrupt, then kill.
    pub ended: CancellationToken,
}

impl Watch {
    pub async fn cancelled(&self) {
        tokio::select! {
            () = self.stop.cancelled() => {}
            () = self.ended.cancelled() => {}
        }
    }

    pub fn check(&self) -> Result<()> {
        if self.stop.is_cancelled() || self.ended.is_cancelled() { Err(self.problem()) } else { Ok(()) }
    }

    pub async fn unless_cancelled<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.cancelled() => Err(self.problem()),
            done = work => Ok(done),
        }
    }

    pub fn problem(&self) -> Problem {
        Problem::new(ProblemKind::Cancelled, self.reason())
    }

    pub fn reason(&self) -> &'static str {
        if self.stop.is_cancelled() { "the run was interrupted" } else { "the resource timed out or was given up" }
    }
}
