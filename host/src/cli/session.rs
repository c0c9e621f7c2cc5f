//! What all commands share: global options, where events go, and how a run ends.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde::Serialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::environment::Environments;
use super::telemetry::Telemetry;
use super::{CommandResult, TopCommand, signals};
use crate::engine::{Definition, Settings, Trust, Workspace, load_untrusted};
use crate::model::{ApplySummary, Event, Events, Exit, Problems, Redactor};
use crate::project::LoadOptions;
use crate::view::{self, ProgressDisplay, ProgressStyle};

#[derive(clap::Args)]
pub struct Globals {
    /// Run as if started in this directory
    #[arg(short = 'C', global = true, value_name = "DIR", default_value = ".", hide_default_value = true)]
    pub dir: PathBuf,
    /// The environment to use; required once the project has any
    #[arg(long = "env", global = true, value_name = "NAME")]
    pub environment: Option<String>,
    /// Override a variable
    #[arg(long = "var", global = true, value_name = "K=V", value_parser = parse_assignment)]
    pub vars: Vec<(String, String)>,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Log brokered calls and what lexicons print; twice for more
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    pub verbose: u8,
    /// The longest that one call waits for a rate limit to lift
    #[arg(long, global = true, value_name = "TIME", default_value = "5m", value_parser = humantime::parse_duration)]
    pub max_wait: Duration,
    /// How many calls into lexicons run at once
    #[arg(long, global = true, value_name = "N", default_value = "32")]
    pub parallelism: std::num::NonZeroUsize,
}

pub fn parse_assignment(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

pub struct Session {
    pub globals: Globals,
    pub command: &'static str,
    pub events: Events,
    pub progress: Arc<ProgressDisplay>,
    /// Cancelled by Ctrl-C.
    pub stop: CancellationToken,
    workspaces: Mutex<Vec<Arc<Workspace>>>,
    listens_for_signals: AtomicBool,
    printed_document: AtomicBool,
    telemetry: Arc<Telemetry>,
    streams_json: bool,
    summary: std::sync::OnceLock<ApplySummary>,
}

impl Session {
    pub(super) fn new(globals: Globals, command: &TopCommand) -> Self {
        let redactor = Redactor::default();
        let streams_json = globals.json && command.streams_events();
        let progress = Arc::new(ProgressDisplay::new(match (streams_json, globals.verbose) {
            (true, _) => ProgressStyle::JsonLines,
            (false, 0) => ProgressStyle::Text,
            (false, _) => ProgressStyle::Lines,
        }));
        let telemetry = Arc::new(Telemetry::start(command.name(), globals.verbose, redactor.clone()));
        let events = Events::new(redactor, {
            let (progress, telemetry) = (progress.clone(), telemetry.clone());
            move |event| {
                telemetry.observe(&event);
                progress.show(&event);
            }
        });
        Self {
            globals,
            command: command.name(),
            events,
            progress,
            telemetry,
            streams_json,
            summary: Default::default(),
            stop: CancellationToken::new(),
            workspaces: Mutex::default(),
            listens_for_signals: AtomicBool::new(false),
            printed_document: AtomicBool::new(false),
        }
    }

    pub fn load_options(&self) -> LoadOptions {
        LoadOptions {
            dir: self.globals.dir.clone(),
            environment: self.globals.environment.clone(),
            vars: self.globals.vars.clone(),
            without_secrets: false,
            redactor: self.events.redactor().clone(),
        }
    }

    /// A path from the command line, which `-C` applies to.
    pub fn path(&self, path: impl AsRef<std::path::Path>) -> PathBuf {
        self.globals.dir.join(path)
    }

    /// Everything needed to plan. `export_dir` receives what commands marked `export` print.
    pub async fn workspace(&self, export_dir: Option<PathBuf>) -> Result<Arc<Workspace>, Problems> {
        self.workspace_with(&self.load_options(), Environments::Declared, export_dir).await
    }

    pub async fn workspace_with(
        &self,
        options: &LoadOptions,
        environments: Environments,
        export_dir: Option<PathBuf>,
    ) -> Result<Arc<Workspace>, Problems> {
        self.open(environments.load(options, &self.events).await?, None, options, export_dir).await
    }

    /// For planning a working tree that nobody has reviewed, trusting only this git revision.
    pub async fn untrusted_workspace(&self, revision: &str) -> Result<Arc<Workspace>, Problems> {
        let options = self.load_options();
        let (definition, trust) = load_untrusted(&options, revision, &self.events).await?;
        self.open(definition, Some(trust), &options, None).await
    }

    pub async fn open(
        &self,
        definition: Definition,
        trust: Option<Trust>,
        options: &LoadOptions,
        export_dir: Option<PathBuf>,
    ) -> Result<Arc<Workspace>, Problems> {
        let settings = Settings {
            max_wait: self.globals.max_wait,
            parallelism: self.globals.parallelism.get(),
            vars: options.vars.clone(),
            stop: self.stop.clone(),
            export_dir,
        };
        let workspace = Workspace::open_with(definition, trust, settings, &self.events).await?;
        if !self.listens_for_signals.swap(true, Ordering::Relaxed) {
            signals::stop_on_signal(self.stop.clone(), self.events.clone())?;
        }
        self.workspaces.lock().unwrap_or_else(PoisonError::into_inner).push(workspace.clone());
        Ok(workspace)
    }

    /// Lets go of a workspace's connections, for a command that goes on to open others.
    pub async fn release(&self, workspace: Arc<Workspace>) {
        self.workspaces.lock().unwrap_or_else(PoisonError::into_inner).retain(|open| !Arc::ptr_eq(open, &workspace));
        workspace.close().await;
    }

    pub(super) async fn close(&self) {
        let open = std::mem::take(&mut *self.workspaces.lock().unwrap_or_else(PoisonError::into_inner));
        for workspace in open {
            workspace.close().await;
            workspace.leak_lexicons();
        }
    }

    pub fn print(&self, text: &str) {
        self.progress.clear();
        view::print(text);
    }

    pub fn print_json(&self, document: &impl Serialize) {
        self.printed_document.store(true, Ordering::Relaxed);
        self.print(&format!("{}\n", serde_json::to_string_pretty(document).expect("documents have string keys")));
    }

    /// Keeps an apply's summary, to be shown after any problems.
    pub fn summarize(&self, summary: ApplySummary) {
        _ = self.summary.set(summary);
    }

    pub(super) fn conclude(&self, outcome: CommandResult) -> Exit {
        self.progress.clear();
        let exit = outcome.unwrap_or_else(|problems| self.report(problems));
        if let Some(summary) = self.summary.get().cloned().or_else(|| self.streams_json.then(ApplySummary::default)) {
            self.events.emit(Event::Summary(ApplySummary { exit_code: exit.code(), ..summary }));
        }
        let exit = if view::output_failed() { exit.max(Exit::Failed) } else { exit };
        self.telemetry.finish(exit);
        exit
    }

    pub fn scrubbed(&self, mut problems: Problems) -> Problems {
        problems.0.iter_mut().for_each(|problem| self.events.redactor().scrub_problem(problem));
        problems
    }

    fn report(&self, problems: Problems) -> Exit {
        let problems = self.scrubbed(problems);
        view::report(&problems.0);
        if self.streams_json {
            view::print(&format!("{}\n", json!({"event": "errors", "errors": problems.0})));
        } else if self.globals.json && !self.printed_document.load(Ordering::Relaxed) {
            self.print_json(&json!({"format": 1, "errors": problems.0}));
        }
        problems.exit()
    }
}
