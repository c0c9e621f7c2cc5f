//! What happens during a run, for views, history and tracing.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Action, Mode, Problem, Redactor};

/// `apply --json` prints these, one a line.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// Something slow that concerns no resource, such as compiling a lexicon.
    Status {
        message: String,
    },
    Planning {
        address: String,
    },
    Planned {
        address: String,
    },
    Started {
        address: String,
        action: Action,
    },
    Note {
        address: String,
        message: String,
    },
    Warning {
        address: Option<String>,
        message: String,
    },
    Waiting {
        address: String,
        reason: String,
        milliseconds: u64,
    },
    Call(CallRecord),
    /// The action is `keep` when a conditional change proved needless.
    Applied {
        address: String,
        action: Action,
        drift: bool,
        milliseconds: u64,
    },
    Failed {
        address: String,
        problem: Problem,
    },
    NotAttempted {
        address: String,
        reason: String,
    },
    Deferred {
        address: String,
        reason: String,
    },
    /// The last event of an apply.
    Summary(ApplySummary),
}

/// One brokered call and what came of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallRecord {
    pub address: String,
    pub lexicon: String,
    pub access: Mode,
    /// The call in one line.
    pub call: String,
    pub allowed: bool,
    /// The status, the exit code, or why there was none.
    pub result: String,
    pub milliseconds: u64,
}

/// Addresses by what became of them, each list sorted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ApplySummary {
    pub applied: Vec<String>,
    /// Those of `applied` that had drifted.
    pub repaired: Vec<String>,
    pub failed: Vec<String>,
    pub not_attempted: Vec<String>,
    pub deferred: Vec<String>,
    pub exit_code: u8,
}

/// Where events go. Their text is scrubbed of secrets on the way.
#[derive(Clone)]
pub struct Events {
    redactor: Redactor,
    sink: Arc<dyn Fn(Event) + Send + Sync>,
}

impl Events {
    pub fn new(redactor: Redactor, sink: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self { redactor, sink: Arc::new(sink) }
    }

    pub fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    pub fn emit(&self, mut event: Event) {
        let scrub = |text: &mut String| self.redactor.scrub_in_place(text);
        match &mut event {
            Event::Status { message } | Event::Note { message, .. } | Event::Warning { message, .. } => scrub(message),
            Event::Waiting { reason, .. } | Event::NotAttempted { reason, .. } | Event::Deferred { reason, .. } => {
                scrub(reason)
            }
            Event::Call(call) => {
                scrub(&mut call.call);
                scrub(&mut call.result);
            }
            Event::Failed { problem, .. } => self.redactor.scrub_problem(problem),
            Event::Planning { .. }
            | Event::Planned { .. }
            | Event::Started { .. }
            | Event::Applied { .. }
            | Event::Summary(_) => {}
        }
        (self.sink)(event);
    }
}
