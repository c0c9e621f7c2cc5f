//! Makes computing guests take turns, and counts the processor time that they use.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Poll;
use std::thread::{self, Thread};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use wasmtime::Engine;

use super::fault::Exceeded;

/// The longest that a guest keeps one of tokio's threads.
const TICK: Duration = Duration::from_millis(10);

/// Advances the engine's epoch while any guest is computing, and sleeps while none is.
pub struct Ticker {
    computing: Arc<AtomicUsize>,
    thread: Thread,
}

impl Ticker {
    pub fn start(engine: Engine) -> std::io::Result<Self> {
        let computing = Arc::new(AtomicUsize::new(0));
        let watched = computing.clone();
        let ticker = thread::Builder::new().name("epoch".into()).spawn(move || {
            loop {
                if watched.load(Ordering::SeqCst) == 0 {
                    thread::park();
                }
                thread::sleep(TICK);
                engine.increment_epoch();
            }
        })?;
        Ok(Self { computing, thread: ticker.thread().clone() })
    }

    /// Drives a call into a guest until it has computed for longer than `limit`. Only time inside
    /// a poll counts, which each tick ends; waiting, for the broker or for a core, does not.
    pub async fn meter<T>(
        &self,
        limit: Duration,
        call: impl Future<Output = wasmtime::Result<T>>,
    ) -> wasmtime::Result<T> {
        let mut call = pin!(call);
        let mut spent = Duration::ZERO;
        poll_fn(|context| {
            let started = thread_time();
            self.computing.fetch_add(1, Ordering::SeqCst);
            self.thread.unpark();
            let poll = call.as_mut().poll(context);
            self.computing.fetch_sub(1, Ordering::SeqCst);
            spent += thread_time().saturating_sub(started);
            if poll.is_pending() && spent > limit { Poll::Ready(Err(Exceeded::Time.into())) } else { poll }
        })
        .await
    }
}

fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
