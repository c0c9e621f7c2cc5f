//! `-v` logging, and OpenTelemetry spans.

use crate::model::{Event, Exit, Redactor};

pub struct Telemetry {}

impl Telemetry {
    /// Sends `tracing` output to standard error, scrubbed and escaped, and starts the run's span
    /// when the standard OpenTelemetry variables are set. Called outside the async runtime.
    pub fn start(command: &str, verbosity: u8, redactor: Redactor) -> Self {
        Self {}
    }

    pub fn observe(&self, event: &Event) {}

    /// Ends the run's span and flushes. Called outside the async runtime.
    pub fn finish(&self, exit: Exit) {}
}
