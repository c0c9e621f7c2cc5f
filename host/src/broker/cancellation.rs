//! What cuts a call short.

use tokio_util::sync::CancellationToken;

use crate::model::{Problem, ProblemKind, Result};

/// The two ways in which a call is cut short.
#[derive(Clone)]
pub(super) struct Cancellation {
    /// The user asked the run to stop: start nothing, and interrupt once.
    pub stop: CancellationToken,
    /// The time is up or the lexicon has gone: interrupt, then kill.
    pub ended: CancellationToken,
}

impl Cancellation {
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
