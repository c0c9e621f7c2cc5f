//! Confines a lexicon's local commands and their children.
//!
//! For each command, `places` lists the paths that it is allowed, and `view` turns those into the mounts of a file
//! system that holds nothing else. The `helper` process builds that, runs the program in it, and reports what the
//! program asked for. `refusals` then says what of that was refused. `run` takes one command through these steps.

// Elsewhere there is no helper, and so nothing that makes a report.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

mod copies;
mod descriptors;
#[cfg(target_os = "linux")]
mod helper;
mod launcher;
mod learned;
mod needs;
mod places;
mod protocol;
mod refusals;
mod run;
mod temporary;
mod view;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub(super) use copies::Copies;
pub(super) use launcher::{ConfinedProcess, Launcher};
pub(super) use learned::Learned;
pub(crate) use needs::{check_needs, describe_confinement, describe_needs};
pub(super) use places::{CommandPlaces, Rights, from_settings};
pub(super) use protocol::ProgramCall;
pub(super) use refusals::{Refusal, explain};
pub(crate) use run::CONNECTION;
pub(super) use run::ConfinedRun;
pub(super) use temporary::TemporaryFolders;

use super::not_sent;
use crate::model::{CommandTemplate, Confinement, Need, Problem};

/// Makes this program the helper.
const HELPER_ARGUMENT: &str = "--confinement-helper";

/// Whether this program would become the helper if it were started as one.
static HAS_HELPER: AtomicBool = AtomicBool::new(false);

/// How one lexicon's commands are confined.
pub(crate) struct ConfinementSetup {
    pub allowed: Confinement,
    pub needs: Arc<[Need]>,
    /// The files that say what the project is and what it trusts, which no command may change.
    pub project_files: Vec<PathBuf>,
    pub cause: ConfinementCause,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ConfinementCause {
    /// The project file or the lock file asks for it.
    Chosen,
    /// The change is unreviewed. This stays out of the digest, so that the plan can be applied once it is merged.
    Untrusted,
}

impl ConfinementSetup {
    pub(super) fn is_chosen(&self) -> bool {
        self.cause == ConfinementCause::Chosen
    }

    /// For a command that runs here. One that acts on the machine could not do so confined, unless it was made to.
    pub(super) fn covers(&self, template: &CommandTemplate) -> bool {
        self.is_chosen() || !template.on_machine
    }
}

/// Call this first in `main`, before any thread starts, and exit with the code if there is one. A confined command
/// is started through a second copy of the running program, and without this call none can be.
pub fn run_if_confinement_helper() -> Option<ExitCode> {
    #[cfg(target_os = "linux")]
    if std::env::args_os().nth(1).is_some_and(|first| first == HELPER_ARGUMENT) {
        return Some(helper::main());
    }
    HAS_HELPER.store(true, Ordering::Relaxed);
    None
}

/// Why no command can be confined here, as far as that is known without trying.
pub(crate) fn confinement_obstacle() -> Option<&'static str> {
    if !cfg!(target_os = "linux") {
        return Some("confinement needs Linux");
    }
    (!HAS_HELPER.load(Ordering::Relaxed)).then_some("this program does not call `run_if_confinement_helper`")
}

/// A command that was not run, because it could not be confined.
pub(super) fn cannot_confine(lexicon: &str, reason: &str) -> Problem {
    not_sent(format!("cannot confine a command of lexicon `{lexicon}`, so it was not run: {reason}")).hint(format!(
        "to run its commands with all of your own access instead, set `lexicons.{lexicon}.confine: false`"
    ))
}
