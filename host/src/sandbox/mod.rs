//! Runs lexicons in wasmtime, with the broker as their only way out.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use crate::broker::Seat;
use crate::model::{
    Change, Conversion, Events, Inspection, Intent, Json, Key, Limits, Outcome, Owned, Planned, Result, SubjectOptions,
    Value,
};

/// A compiled lexicon. Cheap to clone; each call gets a fresh instance.
#[derive(Clone)]
pub struct Guest {}

/// What is the same for all calls into one lexicon in a run.
pub struct Invocation {
    pub stack: String,
    pub environment: String,
    pub lexicon: String,
    pub config: Json,
    pub limits: Limits,
    pub key: Key,
    pub events: Events,
}

/// One resource as its lexicon sees it.
pub struct Subject {
    pub address: String,
    /// Without the lexicon's name.
    pub kind: String,
    pub intent: Intent,
    pub desired: Value,
    pub recorded: Option<Value>,
    pub options: SubjectOptions,
    pub seat: Arc<Seat>,
}

/// What an apply reports while it runs. `position` is the subject's place in the work.
pub enum Progress {
    Checkpoint { position: usize, recorded: Value, saved: oneshot::Sender<Result<()>> },
    Finished { position: usize, outcome: Result<Outcome> },
}

// A trap, a panic or an exceeded limit fails the call's unfinished subjects and names the lexicon.
// Dropping one of these futures stops the guest.
impl Guest {
    pub async fn inspect(&self, invocation: &Arc<Invocation>, subjects: &[Arc<Subject>]) -> Vec<Result<Inspection>> {
        todo!()
    }

    pub async fn plan(&self, invocation: &Arc<Invocation>, subjects: &[Arc<Subject>]) -> Vec<Result<Planned>> {
        todo!()
    }

    /// Sends exactly one `Finished` for each subject, after which that subject can do nothing more.
    pub async fn apply(
        &self,
        invocation: &Arc<Invocation>,
        work: Vec<(Arc<Subject>, Change)>,
        progress: mpsc::UnboundedSender<Progress>,
    ) {
        todo!()
    }

    pub async fn outputs(&self, invocation: &Arc<Invocation>, subjects: &[Arc<Subject>]) -> Vec<Result<Value>> {
        todo!()
    }

    pub async fn discover(&self, invocation: &Arc<Invocation>, scope: Arc<Subject>) -> Result<Vec<Owned>> {
        todo!()
    }

    pub async fn convert(&self, invocation: &Arc<Invocation>, scope: Arc<Subject>, path: &str) -> Result<Conversion> {
        todo!()
    }
}
