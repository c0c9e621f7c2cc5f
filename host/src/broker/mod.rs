//! Enforces grants: HTTP, processes, files and transports.
//!
//! A [`Broker`] serves one run, an [`Authority`] one lexicon in it, and a [`Seat`] one resource.

mod authority;
mod command;
mod dispatch;
mod files;
mod gaps;
mod grant;
mod http;
mod ledger;
mod names;
mod output;
mod parts;
mod reach;
mod review;
mod run;
mod scrub;
mod seat;
mod shell;
mod survivors;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use authority::Authority;
pub use command::Child;
pub use dispatch::{perform, query};
pub use grant::{check_access, describe_access};
pub(crate) use parts::parts;
pub use reach::normalize;
pub use review::Reviewed;
pub(crate) use review::Upstream;
pub use run::{Broker, BrokerSetup};
pub(crate) use scrub::Exposure;
pub use seat::{Seat, SeatSetup};
pub(crate) use survivors::check_survivors;

use crate::model::{OrFailed, Problem, ProblemKind, Result};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.or_failed(|| "a file operation was cut short".into())?
}

fn not_sent(message: impl Into<String>) -> Problem {
    Problem::new(ProblemKind::NotSent, message)
}

fn outcome_unknown(message: impl Into<String>) -> Problem {
    Problem::new(ProblemKind::OutcomeUnknown, message)
}

/// The start of a lexicon's text, short enough for a message and with control characters escaped.
fn excerpt(text: &str) -> String {
    const LONGEST: usize = 160;
    let mut shown = printable(text.chars().take(LONGEST));
    shown.extend(text.chars().nth(LONGEST).map(|_| '…'));
    shown
}

fn printable(text: impl Iterator<Item = char>) -> String {
    let mut shown = String::new();
    for c in text {
        let reorders = matches!(c, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || reorders { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}
