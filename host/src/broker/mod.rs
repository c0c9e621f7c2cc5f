//! Enforces grants: HTTP, processes, files and transports.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::model::{
    Access, AccessLine, Allowance, Call, Command, Effect, Events, FileInfo, LexiconSetting, Machine, PlanEffect,
    Problem, Reply, Request, Result, Value,
};

pub struct BrokerSetup {
    /// The project's root: absolute, with links resolved.
    pub root: PathBuf,
    /// A directory under `.lectern/` for this environment's workdirs and notes on children.
    pub state_dir: PathBuf,
    /// The user's private cache directory.
    pub cache_dir: PathBuf,
    /// Files that back secrets.
    pub secret_files: Vec<PathBuf>,
    /// The longest that one call waits out rate limits.
    pub max_wait: Duration,
    /// Where the output of commands marked `export` is saved, scrubbed of secrets.
    pub export_dir: Option<PathBuf>,
    /// Receives a `Call` for every call, allowed or not, and a `Waiting` for every wait.
    pub events: Events,
    /// Once cancelled, no effect starts, waits end, and running children are interrupted once.
    pub stop: CancellationToken,
}

/// One run's connections, shared by all lexicons.
pub struct Broker {}

impl Broker {
    /// Opens nothing yet.
    pub fn new(setup: BrokerSetup) -> Arc<Self> {
        todo!()
    }

    /// Binds a grant to the project's settings and the environment. `sha256` is the component's;
    /// `asked` is the manifest's request, so that a refusal can say what was not granted. A missing
    /// credential is an error only when a call needs it.
    pub fn authorize(
        self: &Arc<Self>,
        lexicon: &str,
        sha256: &str,
        asked: &Access,
        grant: &Access,
        setting: LexiconSetting,
    ) -> Result<Arc<Authority>> {
        todo!()
    }

    /// Fails as `Locked` if a child of an earlier, killed run still works on one of these addresses.
    pub fn check_survivors(&self, addresses: &[String]) -> Result<()> {
        todo!()
    }

    /// Closes connections and deletes artifacts and temporary files.
    pub async fn close(&self) {
        todo!()
    }
}

/// What one lexicon may do in this run.
pub struct Authority {}

impl Authority {
    /// The lexicon's config, with `config_variables` filled in.
    pub fn config(&self) -> &Value {
        todo!()
    }

    /// For the plan digest: resolved endpoints, and the variables and files that the project adds.
    /// Credentials are left out, so that a plan and its apply can use different ones.
    pub fn bindings(&self) -> Value {
        todo!()
    }

    pub fn seat(self: &Arc<Self>, setup: SeatSetup) -> Arc<Seat> {
        todo!()
    }
}

pub struct SeatSetup {
    pub address: String,
    pub machine: Arc<Machine>,
    /// The declaration, withheld parts included: `/with` for declared slots.
    pub with: Value,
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
pub struct Seat {}

/// An effect that the grant allows.
pub struct Reviewed {
    /// With secrets still plain but marked sensitive, and gaps that have no source marked unknown.
    /// The summary holds no sensitive text.
    pub effect: PlanEffect,
    pub allowance: Option<Allowance>,
}

impl Seat {
    /// Checks effects against the grant and spells them out, pinning the project files that they send.
    pub async fn review(&self, effects: &[Effect]) -> Result<Vec<Reviewed>> {
        todo!()
    }

    /// Allows the effects last reviewed to be performed. Until then, none can be.
    pub fn approve(&self) {
        todo!()
    }

    /// A digest of the bytes, names and executable bits at each of these readable paths.
    pub async fn hash_paths(&self, paths: &[String]) -> Result<BTreeMap<String, String>> {
        todo!()
    }

    /// The first call refused to this seat, whatever the lexicon made of it.
    pub fn refusal(&self) -> Option<Problem> {
        todo!()
    }

    /// The first effect that was answered with a failure, whatever the lexicon made of it.
    pub fn failure(&self) -> Option<Problem> {
        todo!()
    }

    /// Whether any effect was sent, or may have been.
    pub fn wrote(&self) -> bool {
        todo!()
    }

    /// Waits until no child of this seat is running, interrupting those that the lexicon abandoned.
    pub async fn settle(&self) {
        todo!()
    }

    // `limit`, here and below, is the most bytes that the lexicon may be handed.

    pub async fn read_file(&self, path: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        todo!()
    }

    pub async fn walk(&self, path: &str, depth: Option<u32>, hash: bool, limit: u64) -> Result<Vec<FileInfo>> {
        todo!()
    }

    pub async fn spawn(self: &Arc<Self>, command: Command, limit: u64) -> Result<Child> {
        todo!()
    }

    pub async fn start(self: &Arc<Self>, effect: u32, limit: u64) -> Result<Child> {
        todo!()
    }

    pub async fn wait(&self, time: Duration, reason: &str) -> Result<()> {
        todo!()
    }

    /// The request that a `wasi:http` call amounts to, when `url` lies under a granted endpoint's
    /// default or resolved base. Otherwise a recorded refusal.
    pub fn request_for_url(&self, method: &str, url: &str) -> Result<Request> {
        todo!()
    }
}

/// A running command.
pub struct Child {}

impl Child {
    /// The next piece of standard output; empty at its end.
    pub async fn read(&mut self) -> Result<Vec<u8>> {
        todo!()
    }

    pub async fn wait(&mut self) -> Result<Reply> {
        todo!()
    }
}

/// Makes read calls, concurrently or in one round trip a machine. Answers in order.
pub async fn query(calls: Vec<(Arc<Seat>, Call)>, limit: u64) -> Vec<Result<Reply>> {
    todo!()
}

/// Carries out approved effects: each seat's in order, each machine's in order and in one round trip.
pub async fn perform(effects: Vec<(Arc<Seat>, u32)>, limit: u64) -> Vec<Result<Reply>> {
    todo!()
}

/// Checks that a manifest's request is well formed: patterns, slots and their uses.
pub fn check_access(access: &Access) -> Result<()> {
    todo!()
}

/// Access in plain words, reads first. A command that can run arbitrary code is flagged.
pub fn describe_access(access: &Access) -> Vec<AccessLine> {
    todo!()
}
