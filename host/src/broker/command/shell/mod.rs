//! Runs commands on a machine through one long-lived POSIX shell.
//!
//! `session.sh` is the machine's half. Each batch becomes a background job there, so batches run side
//! by side and the shell stays free to stop one.

mod batch;
mod frames;
mod job;
mod pool;
mod script;
mod session;
mod sudo;
mod tail;
mod transport;

pub use batch::MOST_STEPS;
pub(in crate::broker) use batch::run;
pub use pool::ShellPool;
