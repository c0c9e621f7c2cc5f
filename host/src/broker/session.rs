//! One resource's session at the broker.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::call::CallAttempt;
use super::cancellation::Cancellation;
use super::command::Artifacts;
use super::confine::{self, Refusal};
use super::effects::{self, ChainLink, EffectQueue};
use super::scrub::{BoundCredential, Exposure, Filter};
use super::{BoundGrant, Broker, Child, Reviewed, UpstreamState, dispatch, files, http, lock};
use crate::model::{
    Call, CallRecord, Command, Effect, Event, FileInfo, Machine, Mode, OldSecrets, Problem, ProblemKind, Redactor,
    Request, Result, Value,
};

pub struct SessionSetup {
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

/// What the host's checks need to know of a resource, besides its [`SessionSetup`].
#[derive(Default)]
pub(crate) struct ResourceFacts {
    pub kind: String,
    pub is_deleting: bool,
    /// The fields that it was last applied with.
    pub earlier: Option<Value>,
    /// The paths on its machine that those fields or today's name.
    pub targets: Vec<String>,
    /// The project paths whose bytes it copies.
    pub sources: Vec<String>,
    /// Its lexicon's manifest does not keep away a Lectern that reads only the first format.
    pub has_first_format: bool,
    /// The `state_version` of its record. None for the first.
    pub recorded_version: Option<u32>,
}

/// One planning of one resource, and the apply that may follow it. Artifacts live as long as it does.
pub struct ResourceSession {
    own: Weak<Self>,
    pub(super) grant: Arc<BoundGrant>,
    pub(super) setup: SessionSetup,
    pub(super) id: u64,
    pub(super) effects: Mutex<EffectQueue>,
    pub(crate) chain_link: ChainLink,
    /// The event to emit when its first effect begins.
    start_event: Mutex<Option<Event>>,
    /// How long its effects ran, without what they waited behind others.
    pub(super) effect_time: Mutex<Duration>,
    pub(super) artifacts: Artifacts,
    /// Work that goes on even if the lexicon's call is dropped.
    pub(super) work: TaskTracker,
    /// A child of `expired` that [`ResourceSession::settle`] also cancels.
    ended: Mutex<CancellationToken>,
    refusal: OnceLock<Problem>,
    /// Why a reply was kept from the lexicon: hiding a credential would have changed it.
    pub(super) withheld_reply: Arc<OnceLock<Problem>>,
    /// Why an endpoint's credential or connection could not be set up. The lexicon is never told.
    pub(super) login_failure: OnceLock<Problem>,
    /// What confinement refused to its latest command, unless that succeeded.
    pub(super) refused_to_command: Mutex<Vec<Refusal>>,
    /// That of the lexicon's latest call for this resource.
    pub(super) exposure: Mutex<Arc<Exposure>>,
    pub(super) facts: OnceLock<ResourceFacts>,
    /// The paths of the objects that the host has found to be the declared ones.
    pub(super) declared_objects: Mutex<Vec<Vec<String>>>,
    /// Set when the plan is of a change that nobody has reviewed.
    pub(crate) distrust: OnceLock<Arc<super::Distrust>>,
    pub(super) copies: Arc<confine::Copies>,
    pub(super) earlier: super::folder::EarlierFiles,
    /// Joins the subject's options, whose public type cannot hold it.
    pub(crate) custody: OnceLock<crate::model::Custody>,
    /// Like `custody`.
    pub(crate) import: OnceLock<crate::model::ImportRequest>,
    /// Like `custody`.
    pub(crate) lexicon_changing: OnceLock<bool>,
    pub(crate) old_secrets: OnceLock<OldSecrets>,
}

impl ResourceSession {
    pub(super) fn new(grant: Arc<BoundGrant>, setup: SessionSetup) -> Arc<Self> {
        let work = TaskTracker::new();
        // A closed tracker still takes work; closing only lets `wait` return once there is none.
        work.close();
        let id = grant.broker.serial();
        Arc::new_cyclic(|own| Self {
            own: own.clone(),
            id,
            effects: Mutex::default(),
            chain_link: ChainLink::new(id),
            start_event: Mutex::default(),
            effect_time: Mutex::default(),
            artifacts: Artifacts::default(),
            ended: Mutex::new(setup.expired.child_token()),
            refusal: OnceLock::new(),
            withheld_reply: Arc::default(),
            login_failure: OnceLock::new(),
            refused_to_command: Mutex::default(),
            exposure: Mutex::default(),
            facts: OnceLock::new(),
            declared_objects: Mutex::default(),
            distrust: OnceLock::new(),
            copies: Arc::default(),
            earlier: Default::default(),
            custody: OnceLock::new(),
            import: OnceLock::new(),
            lexicon_changing: OnceLock::new(),
            old_secrets: OnceLock::new(),
            grant,
            work,
            setup,
        })
    }

    /// For the calls that the host makes itself.
    pub(super) fn shared(&self) -> Option<Arc<Self>> {
        self.own.upgrade()
    }

    /// Call this after setting `custody`.
    pub(crate) fn learn(&self, facts: ResourceFacts) {
        self.grant.named_files.add(self, &facts);
        _ = self.facts.set(facts);
    }

    pub(crate) fn recorded_version(&self) -> Option<u32> {
        self.facts.get()?.recorded_version
    }

    /// An older Lectern would install the lexicon, and then refuse `feature` with words that name no cause.
    pub(super) fn require_second_format(&self, feature: &str) -> Result<()> {
        if !self.facts.get().is_some_and(|facts| facts.has_first_format) {
            return Ok(());
        }
        let message =
            format!("lexicon `{}` uses {feature}, which needs `format: 2` in its manifest", self.grant.lexicon);
        Err(Problem::failed(message).hint("this is a bug in the lexicon; every SDK's `Lexicon` can set the format"))
    }

    pub(super) fn is_deleting(&self) -> bool {
        self.facts.get().is_some_and(|facts| facts.is_deleting)
    }

    /// `limit`, here and below, is the most bytes that the lexicon may be handed at once.
    pub async fn read_file(&self, path: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        files::read(self, path, limit).await
    }

    pub async fn walk(&self, path: &str, depth: Option<u32>, hash: bool, limit: u64) -> Result<Vec<FileInfo>> {
        files::walk(self, path, depth, hash, limit).await
    }

    /// A digest of the bytes, names and executable bits at each of these readable paths.
    pub async fn hash_paths(&self, paths: &[String]) -> Result<BTreeMap<String, String>> {
        files::hash_paths(self, paths).await
    }

    /// The request that a `wasi:http` call amounts to, when `url` lies under a granted endpoint's
    /// default or resolved base. Otherwise a recorded refusal.
    pub fn request_for_url(&self, method: &str, url: &str) -> Result<Request> {
        self.grant.http.request_for_url(method, url).ok_or_else(|| http::refuse_url(self, method, url))
    }

    /// Starts a read command, whose output is streamed.
    pub async fn spawn(self: &Arc<Self>, command: Command, limit: u64) -> Result<Child> {
        dispatch::stream_read(self, command, limit).await
    }

    /// Starts an approved effect's command, whose output is streamed.
    pub async fn start(self: &Arc<Self>, effect: u32, limit: u64) -> Result<Child> {
        dispatch::stream_effect(self, effect, limit).await
    }

    /// Checks effects against the grant and spells them out, pinning the project files that they send.
    pub async fn review(&self, effects: &[Effect]) -> Result<Vec<Reviewed>> {
        self.review_after(UpstreamState::Changing, effects).await
    }

    /// [`ResourceSession::review`], which also refuses an unknown part that no upstream will supply.
    pub(crate) async fn review_after(&self, upstream: UpstreamState, effects: &[Effect]) -> Result<Vec<Reviewed>> {
        effects::review(self, upstream, effects).await
    }

    /// Allows the effects last reviewed to be performed. Until then, none can be.
    pub fn approve(&self) {
        lock(&self.effects).approve();
    }

    /// Keeps `event` until the first effect begins, or [`ResourceSession::announce_start`] is called.
    pub(crate) fn announce_later(&self, event: Event) {
        *lock(&self.start_event) = Some(event);
    }

    pub(crate) fn announce_start(&self) {
        let event = lock(&self.start_event).take();
        event.into_iter().for_each(|event| self.broker().setup.events.emit(event));
    }

    pub(crate) fn effect_time(&self) -> Duration {
        *lock(&self.effect_time)
    }

    /// The first effect that was answered with a failure, whatever the lexicon made of it.
    /// An HTTP request that got no answer does not count, since the lexicon may look for its result.
    pub fn failure(&self) -> Option<Problem> {
        lock(&self.effects).failure()
    }

    /// Whether any effect was sent, or may have been.
    pub fn wrote(&self) -> bool {
        lock(&self.effects).any_sent()
    }

    /// Whether every effect that was sent got an answer, and none a success or a server's error.
    pub(crate) fn all_were_refused(&self) -> bool {
        lock(&self.effects).all_were_refused()
    }

    /// The first call or reply refused to this session, whatever the lexicon made of it.
    pub fn refusal(&self) -> Option<Problem> {
        self.refusal.get().or(self.withheld_reply.get()).or(self.login_failure.get()).cloned()
    }

    /// Adds to the resource's failure what confinement refused to its latest command, and how to allow that.
    pub(crate) fn explain(&self, problem: Problem) -> Problem {
        confine::explain(self, problem)
    }

    /// Waits until no child of this session is running, interrupting those that the lexicon abandoned.
    pub async fn settle(&self) {
        std::mem::replace(&mut *lock(&self.ended), self.setup.expired.child_token()).cancel();
        self.work.wait().await;
    }

    /// Afterwards its machine is tried again if it could not be reached, since it may have been rebooting.
    pub async fn wait(&self, time: Duration, reason: &str) -> Result<()> {
        self.pause(&self.cancellation(Mode::Write), time, reason).await?;
        self.broker().processes.forget_failed_login(&self.setup.machine);
        Ok(())
    }

    pub(super) async fn pause(&self, cancellation: &Cancellation, time: Duration, reason: &str) -> Result<()> {
        cancellation.check()?;
        self.announce_wait(time, reason);
        cancellation.unless_cancelled(tokio::time::sleep(time)).await
    }

    pub(super) fn announce_wait(&self, time: Duration, reason: &str) {
        let (address, milliseconds) = (self.setup.address.clone(), time.as_millis() as u64);
        self.broker().setup.events.emit(Event::Waiting { address, reason: reason.into(), milliseconds });
    }

    pub(super) fn broker(&self) -> &Broker {
        &self.grant.broker
    }

    /// Finds every secret that the run knows of.
    pub(super) fn secrets(&self) -> &Redactor {
        self.broker().setup.events.redactor()
    }

    pub(crate) fn hide_old_secrets(&self, message: &mut String) {
        self.old_secrets.get().inspect(|old| old.scrub_in_place(message));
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

    pub(super) fn cancellation(&self, mode: Mode) -> Cancellation {
        let stop = &self.broker().setup.stop;
        // After a Ctrl-C, a resource that has written may still look at what it did.
        let exempt = mode == Mode::Read && stop.is_cancelled() && self.wrote();
        Cancellation {
            stop: if exempt { CancellationToken::new() } else { stop.clone() },
            ended: lock(&self.ended).clone(),
        }
    }

    /// Reports how a call ended, remembers a refusal, and keeps credentials out of a problem.
    pub(super) fn report<T>(
        &self,
        attempt: &CallAttempt,
        mut result: Result<T>,
        describe: impl FnOnce(&T) -> String,
    ) -> Result<T> {
        let mut allowed = true;
        if let Err(problem) = &mut result {
            self.grant.redactor.scrub_problem(problem);
            self.hide_old_secrets(&mut problem.message);
            allowed = problem.kind != ProblemKind::Denied;
            if !allowed {
                self.refusal.get_or_init(|| problem.clone());
            }
        }
        let mut call = attempt.summary.clone();
        self.hide_old_secrets(&mut call);
        self.broker().setup.events.emit(Event::Call(CallRecord {
            address: self.setup.address.clone(),
            lexicon: self.grant.lexicon.clone(),
            access: attempt.mode,
            call,
            allowed,
            result: result.as_ref().map_or_else(|problem| problem.message.clone(), describe),
            milliseconds: attempt.began.elapsed().as_millis() as u64,
        }));
        result
    }

    /// Reports a call that went no further than its checks.
    pub(super) fn reject(&self, mode: Mode, summary: &str, problem: Problem) -> Problem {
        match self
            .report::<std::convert::Infallible>(&CallAttempt::new(mode, summary), Err(problem), |never| match *never {})
        {
            Err(problem) => problem,
        }
    }

    /// [`excerpt`](super::excerpt), scrubbed first so that the cut cannot leave half a secret.
    pub(super) fn quote(&self, text: &str) -> String {
        super::excerpt(&self.secrets().scrub(text))
    }

    /// Names a call that may not have passed its checks.
    pub(super) fn name(&self, call: &Call) -> String {
        match call {
            Call::Http(request) => self.quote(&format!("{} {}", request.method, request.endpoint)),
            Call::Process(command) => self.quote(&command.name),
        }
    }

    /// Marks the known secrets in a value that nobody marked.
    pub(super) fn hide(&self, value: Value) -> Value {
        self.secrets().taint(value)
    }

    /// The user's own field at this pointer, if it is set.
    pub(super) fn declared(&self, pointer: &str) -> Option<Value> {
        if pointer == "/kind" {
            return self.facts.get().map(|facts| serde_json::json!(facts.kind).into());
        }
        let setup = &self.setup;
        let roots = [("/with", &*setup.with), ("/config", self.grant.config()), ("/args", &setup.args)];
        let value = roots.into_iter().find_map(|(root, document)| document.get(pointer.strip_prefix(root)?))?;
        (!value.json.is_null() || !value.is_known()).then_some(value)
    }
}
