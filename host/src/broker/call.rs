//! One call, from its checks to its record.

use std::sync::Arc;
use std::time::Instant;

use super::cancellation::Cancellation;
use super::effects::EffectPermit;
use super::{ResourceSession, lock};
use crate::model::{Mode, Problem, Reply, Result};

/// A call under way, for its record.
#[derive(Clone)]
pub(super) struct CallAttempt {
    pub mode: Mode,
    pub summary: String,
    pub began: Instant,
}

impl CallAttempt {
    pub fn new(mode: Mode, summary: impl Into<String>) -> Self {
        Self { mode, summary: summary.into(), began: Instant::now() }
    }
}

/// A call that passed its checks. Closing it records how it ended.
pub(super) struct AdmittedCall {
    pub session: Arc<ResourceSession>,
    pub cancellation: Cancellation,
    pub attempt: CallAttempt,
    /// None unless it is an effect.
    pub permit: Option<EffectPermit>,
}

impl AdmittedCall {
    pub fn is_write(&self) -> bool {
        self.attempt.mode == Mode::Write
    }

    /// Fails if it is an effect, and an earlier one did not succeed.
    pub fn may_proceed(&self) -> Result<()> {
        self.permit.as_ref().map_or(Ok(()), EffectPermit::may_proceed)
    }

    /// Notes when its turn came, which may be long after it was admitted.
    pub fn begin(&mut self, at: Instant) {
        self.attempt.began = at;
        if self.is_write() && self.may_proceed().is_ok() && self.cancellation.check().is_ok() {
            self.session.announce_start();
        }
    }

    pub fn close(self, result: Result<Reply>) -> Result<Reply> {
        let withheld = self.session.withheld_reply.get().filter(|_| !self.is_write());
        let result = withheld.cloned().map_or(result, Err);
        let result = self.session.report(&self.attempt, result, |reply| reply.status.to_string());
        if let Some(permit) = self.permit {
            *lock(&self.session.effect_time) += self.attempt.began.elapsed();
            permit.conclude(&result);
        }
        result
    }

    /// Closes a call that was never made.
    pub fn abandon(self, problem: Problem) -> Problem {
        self.close(Err(problem.clone())).err().unwrap_or(problem)
    }
}
