//! What all lexicons share during one run.

use std::collections::BTreeSet;
use std::fs::{DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::command::Processes;
use super::confine::{Launcher, Learned, TemporaryFolders};
use super::{BoundGrant, Safeguards, UntrustedTree, http, lock};
use crate::model::{Access, Events, LexiconSetting, OrFailed, Result};

pub(super) const SCRATCH_PREFIX: &str = "lectern-run-";

pub struct BrokerSetup {
    /// The project's root: absolute, with links resolved.
    pub root: PathBuf,
    /// A directory under `.lectern/` for this environment's workdirs and logs of processes.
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
pub struct Broker {
    pub(super) setup: BrokerSetup,
    pub(super) network: http::Network,
    pub(super) fence: super::ReadFence,
    pub(super) processes: Processes,
    pub(super) launcher: Launcher,
    pub(super) temporary_folders: TemporaryFolders,
    pub(super) learned: Learned,
    pub(super) untrusted: OnceLock<UntrustedTree>,
    /// The files in which endpoints' credentials were found.
    pub(super) credential_files: Mutex<BTreeSet<PathBuf>>,
    scratch: Mutex<Option<TempDir>>,
    serial: AtomicU64,
}

impl Broker {
    /// Opens nothing yet.
    pub fn new(setup: BrokerSetup) -> Arc<Self> {
        Arc::new(Self {
            network: http::Network::default(),
            fence: super::ReadFence::default(),
            processes: Processes::new(&setup.state_dir),
            launcher: Launcher::default(),
            temporary_folders: TemporaryFolders::default(),
            learned: Learned::default(),
            untrusted: OnceLock::new(),
            credential_files: Mutex::default(),
            scratch: Mutex::default(),
            serial: AtomicU64::new(0),
            setup,
        })
    }

    /// Call this before binding any grant.
    pub(crate) fn distrust(&self, tree: UntrustedTree) {
        _ = self.untrusted.set(tree);
    }

    /// The project's root, with no file in it that is unreviewed.
    pub(super) fn trusted_root(&self) -> &Path {
        self.untrusted.get().map_or(&self.setup.root, |tree| &tree.trusted_root)
    }

    /// Holds the lexicons' caches. An unreviewed change could plant a provider in one that outlives the run.
    pub(super) fn data_dir(&self) -> PathBuf {
        if self.untrusted.get().is_some() { &self.setup.state_dir } else { &self.setup.cache_dir }.join("data")
    }

    /// Binds a grant to the project's settings and the environment. `sha256` is the component's;
    /// `asked` is the manifest's request, so that a refusal can say what was not granted. A missing
    /// credential is an error only when a call needs it.
    pub fn authorize(
        self: &Arc<Self>,
        lexicon: &str,
        sha256: &str,
        asked: &Arc<Access>,
        grant: &Arc<Access>,
        setting: LexiconSetting,
    ) -> Result<Arc<BoundGrant>> {
        self.authorize_with(lexicon, sha256, asked, grant, setting, Safeguards::default())
    }

    /// [`Broker::authorize`], with what its public arguments cannot say.
    pub(crate) fn authorize_with(
        self: &Arc<Self>,
        lexicon: &str,
        sha256: &str,
        asked: &Arc<Access>,
        grant: &Arc<Access>,
        setting: LexiconSetting,
        safeguards: Safeguards,
    ) -> Result<Arc<BoundGrant>> {
        BoundGrant::new(self, lexicon, sha256, asked, grant, setting, safeguards).map(Arc::new)
    }

    /// Lets their helper load while the run prepares.
    pub(crate) fn expect_confined_commands(&self) {
        self.launcher.start_early();
    }

    /// Fails as `Locked` if a child of an earlier, killed run still works on one of these addresses.
    pub fn check_orphans(&self, addresses: &[String]) -> Result<()> {
        self.processes.check_orphans(addresses)
    }

    /// The former name of [`Broker::check_orphans`].
    pub fn check_survivors(&self, addresses: &[String]) -> Result<()> {
        self.check_orphans(addresses)
    }

    /// Closes connections and deletes artifacts and temporary files.
    pub async fn close(&self) {
        self.processes.close().await;
        let helper_ended = self.launcher.close();
        self.learned.announce(&self.setup.events);
        lock(&self.scratch).take();
        helper_ended.await;
    }

    /// A number that this run has not used yet.
    pub(super) fn serial(&self) -> u64 {
        self.serial.fetch_add(1, Ordering::Relaxed)
    }

    /// The run's private temporary directory.
    pub(super) fn scratch(&self) -> Result<PathBuf> {
        let mut scratch = lock(&self.scratch);
        if let Some(dir) = &*scratch {
            return Ok(dir.path().to_owned());
        }
        let made = tempfile::Builder::new().prefix(SCRATCH_PREFIX).permissions(Permissions::from_mode(0o700)).tempdir();
        let made = made.or_failed(|| "cannot make a temporary directory".into())?;
        Ok(scratch.insert(made).path().to_owned())
    }
}

pub(super) fn private_dir(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).or_failed(|| format!("cannot make {}", path.display()))
}
