//! Runs lexicons in wasmtime, with the broker as their only way out.

mod bindings;
mod clock;
mod fault;
mod from_guest;
mod guest;
mod http;
mod imports;
mod instance;
mod output;
mod runtime;
mod to_guest;
mod vet;

use std::sync::Arc;

use tokio::sync::oneshot;

pub use self::guest::Guest;
pub use self::runtime::{WIT_VERSION, check_header, compatibility};
use crate::broker::ResourceSession;
use crate::model::{Events, Intent, Json, Key, Limits, Outcome, Result, SubjectOptions, Value};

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
    pub desired: Arc<Value>,
    pub recorded: Option<Arc<Value>>,
    pub options: SubjectOptions,
    /// The resource's session at the broker, under the field's released name.
    pub seat: Arc<ResourceSession>,
}

// Its former name, which users of the crate rely on.
pub use ApplyUpdate as Progress;

/// What an apply reports while it runs. `position` is the subject's place in the work.
pub enum ApplyUpdate {
    Checkpoint { position: usize, recorded: Value, saved: oneshot::Sender<Result<()>> },
    Finished { position: usize, outcome: Result<Outcome> },
}
