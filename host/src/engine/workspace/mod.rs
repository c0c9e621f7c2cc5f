//! Everything that one run works with.

mod binding;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

pub(crate) use self::binding::{BoundLexicon, ShownGrant};
use super::execute;
use super::import::{ImportOrder, import};
use super::invoke::former_secrets::DeclaredSecrets;
use super::invoke::question::Turn;
use super::invoke::sealing::Vault;
use super::plan::operation;
use super::plan::proposal;
use super::plan::unknown_inputs;
use super::select::changed_since;
use super::{Definition, Execution, Precondition, Proposal, Report, Reviewer, Trust};
use crate::broker::{Broker, BrokerSetup};
use crate::catalog::Catalog;
use crate::model::{
    CallRecord, ChangedSince, Conversion, Event, Events, ImportSource, Key, OrFailed, Plan, PlanRequest, Problem,
    Problems, Result, Selection, Value, sha256,
};
use crate::project::{KnownEndpoints, LoadOptions, Project};
use crate::store::{Database, Store};

#[derive(Clone)]
pub struct Settings {
    /// The longest that one call waits out rate limits.
    pub max_wait: Duration,
    /// How many calls into lexicons run at once.
    pub parallelism: usize,
    /// Receives the output of commands marked `export`.
    pub export_dir: Option<PathBuf>,
    /// The `--var` values that the project was loaded with.
    pub vars: Vec<(String, String)>,
    /// Once cancelled, no new work starts.
    pub stop: CancellationToken,
}

pub struct Workspace {
    pub project: Project,
    pub store: Arc<dyn Store>,
    pub events: Events,
    /// The same store, with the records' supplements in reach.
    pub(super) database: Arc<Database>,
    pub(super) settings: Settings,
    /// Set when nobody has reviewed `project`.
    pub(super) trust: Option<Trust>,
    pub(super) broker: Arc<Broker>,
    pub(super) key: Key,
    pub(super) vault: Vault,
    pub(super) declared_secrets: DeclaredSecrets,
    pub(super) permits: Semaphore,
    /// The names of the lexicons that the project mentions.
    pub(super) declared_lexicons: Vec<String>,
    catalog: Catalog,
    bound: Mutex<BTreeMap<String, Arc<BoundLexicon>>>,
    late_bindings: Mutex<BTreeMap<String, (KnownEndpoints, Arc<BoundLexicon>)>>,
    turns: Mutex<BTreeMap<String, Arc<Semaphore>>>,
    unsaved: Arc<Mutex<UnsavedHistory>>,
    /// Holds exports that only policies read.
    _scratch: Option<tempfile::TempDir>,
}

impl Workspace {
    pub async fn open(definition: Definition, settings: Settings, events: &Events) -> Result<Arc<Self>, Problems> {
        Self::open_with(definition, None, settings, events).await
    }

    /// With a `trust`, it is only for planning.
    pub(crate) async fn open_with(
        definition: Definition,
        trust: Option<Trust>,
        mut settings: Settings,
        events: &Events,
    ) -> Result<Arc<Self>, Problems> {
        let Definition { project, catalog, lexicons } = definition;
        let trusted = trust.as_ref().map_or(&project, |trust| &trust.project);
        let unsaved = Arc::<Mutex<UnsavedHistory>>::default();
        let events = keeping_history(events, unsaved.clone());
        let mut scratch = None;
        if settings.export_dir.is_none() && !trusted.policies.is_empty() {
            let made = tempfile::tempdir().or_failed(|| "cannot make a folder for the policies' input".into())?;
            settings.export_dir = Some(scratch.insert(made).path().into());
        }
        let vault = Vault::of_project(&project.root);
        let secret_files = trust.as_ref().map_or_else(|| project.secret_files(), Trust::secret_files);
        let broker = Broker::new(BrokerSetup {
            root: project.root.clone(),
            state_dir: trust
                .as_ref()
                .map_or_else(|| work_dir(&project.root, &project.stack, &project.environment), Trust::work_dir),
            cache_dir: catalog.cache_dir(),
            secret_files: secret_files.into_iter().chain(vault.keys.file().map(PathBuf::from)).collect(),
            max_wait: settings.max_wait,
            export_dir: settings.export_dir.clone(),
            events: events.clone(),
            stop: settings.stop.clone(),
        });
        broker.use_sudo_passwords(trusted.sudo_passwords());
        trust.iter().for_each(|trust| broker.distrust(trust.for_broker()));
        let is_confined = |name, it| binding::confinement(&project, trust.as_ref(), &catalog, name, it).is_some();
        if lexicons.iter().any(|(name, lexicon)| !lexicon.grant.commands.is_empty() && is_confined(name, lexicon)) {
            broker.expect_confined_commands();
        }
        let dir = project.root.join(".lectern");
        let opening = async {
            Ok(Database::open(&dir, trusted.state_url()?.as_deref(), &project.stack, &project.environment).await?)
        };
        let database = Arc::new(or_close(opening.await, &broker).await?);
        let workspace = Self {
            key: database.key(),
            vault,
            declared_secrets: DeclaredSecrets::default(),
            permits: Semaphore::new(settings.parallelism),
            declared_lexicons: lexicons.keys().cloned().collect(),
            bound: Mutex::default(),
            late_bindings: Mutex::default(),
            turns: Mutex::default(),
            _scratch: scratch,
            project,
            trust,
            store: database.clone(),
            database,
            events,
            settings,
            broker,
            catalog,
            unsaved,
        };
        for (name, lexicon) in lexicons {
            or_close(workspace.bind(&name, lexicon), &workspace.broker).await?;
        }
        Ok(Arc::new(workspace))
    }

    /// Turns another tool's configuration into declarations. `path` is from the project's root.
    pub async fn convert(&self, lexicon: &str, path: &str) -> Result<Conversion, Problems> {
        let source = ImportSource::Path;
        let order = ImportOrder { lexicon: lexicon.into(), path: path.into(), source, ..ImportOrder::default() };
        import(self, order).await.map(Conversion::from)
    }

    /// `options` are those that this workspace's project was loaded with.
    pub async fn changed_since(
        self: &Arc<Self>,
        revision: &str,
        options: &LoadOptions,
    ) -> Result<ChangedSince, Problems> {
        changed_since::find(self, revision, options).await
    }

    /// The released name of [`Self::changed_since`].
    pub async fn cone(self: &Arc<Self>, revision: &str, options: &LoadOptions) -> Result<ChangedSince, Problems> {
        self.changed_since(revision, options).await
    }

    pub async fn execute(self: &Arc<Self>, execution: &Execution, reviewer: &dyn Reviewer) -> Report {
        self.execute_if(Precondition::None, execution, reviewer).await
    }

    pub(crate) async fn execute_if(
        self: &Arc<Self>,
        precondition: Precondition,
        execution: &Execution,
        reviewer: &dyn Reviewer,
    ) -> Report {
        execute::execute(self, execution, precondition, reviewer).await
    }

    /// `name` may be left out when the kind has one operation. Files among `args` are found from `dir`.
    pub fn operation_request(
        &self,
        address: &str,
        name: Option<&str>,
        args: &[(String, String)],
        dir: &Path,
    ) -> Result<PlanRequest, Problems> {
        operation::operation_request(self, address, name, args, dir)
    }

    /// Plans without locking or writing anything.
    pub async fn plan(self: &Arc<Self>, request: &PlanRequest) -> Result<Proposal, Problems> {
        proposal::plan(self, request).await
    }

    /// A plan of only the resources that drifted.
    pub async fn drift(self: &Arc<Self>, selection: Selection) -> Result<Proposal, Problems> {
        proposal::drift(self, selection).await
    }

    /// The project's outputs as they are now, from state; sensitive ones are read live.
    pub async fn outputs(self: &Arc<Self>) -> Result<BTreeMap<String, Value>, Problems> {
        proposal::outputs(self).await
    }

    /// Keeps a plan that was shown for review, so that a later `--approve` can say what moved.
    pub fn remember(&self, plan: &Plan) {
        proposal::remember(self, plan)
    }

    /// Plans one lexicon's resources again with each part of their fields unknown in turn.
    /// Returns what went wrong.
    pub async fn try_unknowns(&self, proposal: &Proposal, lexicon: &str) -> Vec<Problem> {
        unknown_inputs::try_unknowns(self, proposal, lexicon).await
    }

    /// Closes connections and deletes temporary files.
    pub async fn close(&self) {
        self.broker.close().await;
    }

    /// For a process that is about to end, which frees the lexicons sooner than dropping them would.
    pub fn leak_lexicons(&self) {
        let bound = self.bound.lock().unwrap_or_else(PoisonError::into_inner);
        bound.values().for_each(|bound| std::mem::forget(bound.lexicon.clone()));
    }

    /// The project that says what may run, and where credentials go.
    pub(super) fn trusted(&self) -> &Project {
        self.trust.as_ref().map_or(&self.project, |trust| &trust.project)
    }

    /// Lets one reading batch run on a machine at a time, or two large ones. More would only queue on its connection,
    /// each holding an instance.
    pub(super) async fn take_turn(&self, machine: &str, turn: Turn) -> Option<OwnedSemaphorePermit> {
        let halves = {
            let mut turns = self.turns.lock().unwrap_or_else(PoisonError::into_inner);
            turns.entry(machine.into()).or_insert_with(|| Semaphore::new(2).into()).clone()
        };
        halves.acquire_many_owned(if turn == Turn::Shared { 1 } else { 2 }).await.ok()
    }

    /// The brokered calls since this was last asked.
    pub(super) fn take_calls(&self) -> Vec<CallRecord> {
        std::mem::take(&mut self.unsaved.lock().unwrap_or_else(PoisonError::into_inner).calls)
    }

    /// Adds a line to the history of the next run.
    pub(crate) fn note_in_history(&self, note: &str) {
        self.unsaved.lock().unwrap_or_else(PoisonError::into_inner).notes.push(self.events.redactor().scrub(note));
    }

    /// The notes since this was last asked, with one for each resource that has failed.
    pub(super) fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut self.unsaved.lock().unwrap_or_else(PoisonError::into_inner).notes)
    }

    /// A value as it may be shown or saved.
    pub(super) fn seal(&self, value: &Value) -> Value {
        self.events.redactor().taint(value.clone()).sealed(&self.key)
    }

    pub(super) fn warn(&self, message: String) {
        self.events.emit(Event::Warning { address: None, message });
    }
}

/// Holds one environment's workdirs and notes on children.
pub(crate) fn work_dir(root: &Path, stack: &str, environment: &str) -> PathBuf {
    root.join(".lectern/work").join(&sha256(format!("{stack}\0{environment}").as_bytes())[..16])
}

/// For a step of opening a workspace, after whose failure no caller can close the broker.
async fn or_close<T>(step: Result<T, Problems>, broker: &Broker) -> Result<T, Problems> {
    if step.is_err() {
        broker.close().await;
    }
    step
}

#[derive(Default)]
struct UnsavedHistory {
    calls: Vec<CallRecord>,
    notes: Vec<String>,
}

fn keeping_history(events: &Events, unsaved: Arc<Mutex<UnsavedHistory>>) -> Events {
    let onward = events.clone();
    Events::new(events.redactor().clone(), move |event| {
        let unsaved = || unsaved.lock().unwrap_or_else(PoisonError::into_inner);
        match &event {
            Event::Call(call) => unsaved().calls.push(call.clone()),
            Event::Failed { address, problem } => {
                unsaved().notes.push(format!("{address} failed: {}", problem.message))
            }
            _ => {}
        }
        onward.emit(event);
    })
}
