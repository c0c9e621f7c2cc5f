//! A running command, as its lexicon holds it.

use std::io::Write;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use tokio::sync::OwnedSemaphorePermit;

use super::launch::Launch;
use super::local::{self, Clearance};
use super::spool::Spool;
use crate::broker::authority::MOST_CHILDREN;
use crate::broker::dispatch::{Ticket, abandon};
use crate::broker::output::{Budget, Capture, MOST_STDERR};
use crate::broker::scrub::{Filter, Scrubber};
use crate::broker::{not_sent, outcome_unknown, shell};
use crate::model::{OrFailed, Reply, Result};

/// How much a streamed read may write in all.
const LONGEST_STREAM: u64 = 4 << 30;
const POLL: Duration = Duration::from_millis(25);
/// How much of its output explains a failed write.
const EXPLANATION: usize = 4096;

/// A running command. It goes on if this is dropped, until its seat settles.
pub struct Child {
    stdout: Spool,
    scrubber: Scrubber,
    limit: u64,
    is_write: bool,
    /// Its reply, without the body, and the size of its output when it ended.
    end: Shared<BoxFuture<'static, (Result<Reply>, u64)>>,
    _handle: Option<OwnedSemaphorePermit>,
}

impl Child {
    /// The next piece of standard output; empty at its end.
    pub async fn read(&mut self) -> Result<Vec<u8>> {
        loop {
            self.scrubber.check()?;
            let ended = self.end.peek().cloned();
            let size = ended.as_ref().map_or_else(|| self.stdout.size(), |(_, size)| *size);
            // A quarter, because scrubbing can make it longer.
            let piece = self.stdout.read(size, (self.limit / 4).max(1) as usize)?;
            match (piece.is_empty(), ended) {
                (false, _) => match self.scrubber.push(&piece) {
                    held if held.is_empty() => {}
                    ready => return Ok(ready),
                },
                (true, Some((reply, _))) => {
                    let rest = self.scrubber.finish();
                    self.scrubber.check()?;
                    return if rest.is_empty() { reply.map(|_| rest) } else { Ok(rest) };
                }
                (true, None) => _ = tokio::time::timeout(POLL, self.end.clone()).await,
            }
        }
    }

    /// Waits for the end. The reply's body is the output not yet read.
    pub async fn wait(&mut self) -> Result<Reply> {
        self.collect(&Budget::new(self.limit)).await
    }

    pub(in crate::broker) async fn stream(ticket: Ticket, launch: Launch, limit: u64) -> Result<Self> {
        let Ok(handle) = ticket.seat.authority.children.clone().try_acquire_owned() else {
            return Err(abandon(ticket, not_sent(format!("a lexicon may hold at most {MOST_CHILDREN} commands open"))));
        };
        Ok(Self { _handle: Some(handle), ..Self::begin(ticket, launch, limit, LONGEST_STREAM).await? })
    }

    pub(in crate::broker) async fn run(ticket: Ticket, launch: Launch, budget: Budget) -> Result<Reply> {
        let limit = budget.left() as u64;
        Self::begin(ticket, launch, limit, limit).await?.collect(&budget).await
    }

    async fn begin(ticket: Ticket, launch: Launch, limit: u64, most: u64) -> Result<Self> {
        let ready = async {
            let clearance = if launch.needs_shell { None } else { Some(local::clearance(&ticket, &launch).await?) };
            Ok((clearance, Spool::new(&ticket.seat.broker().scratch()?)?))
        };
        let (clearance, stdout) = match ready.await {
            Ok(ready) => ready,
            Err(problem) => return Err(abandon(ticket, problem)),
        };
        // What a machine's shell sends is scrubbed as it arrives.
        let filter = if launch.needs_shell { Filter::default() } else { launch.filter.for_reply(ticket.attempt.mode) };
        let (scrubber, is_write, work) = (Scrubber::new(filter), ticket.is_write(), ticket.seat.work.clone());
        let spool = stdout.clone();
        let task = work.spawn(async move {
            let reply = match clearance {
                Some(clearance) => run_here(ticket, launch, &spool, (limit, most), clearance).await,
                None => run_in_shell(ticket, launch, &spool, limit).await,
            };
            (reply.map(|reply| Reply { body: Vec::new(), ..reply }), spool.size())
        });
        let lost = |error| (Err(outcome_unknown(format!("the command was cut short: {error}"))), 0);
        let end = task.map(move |ended| ended.unwrap_or_else(lost)).boxed().shared();
        Ok(Self { stdout, scrubber, limit, is_write, end, _handle: None })
    }

    async fn collect(&mut self, budget: &Budget) -> Result<Reply> {
        let mut reply = self.end.clone().await.0?;
        reply.stderr = budget.take_end(reply.stderr, false);
        let mut capture = Capture::new(Filter::default(), budget.left());
        loop {
            match self.read().await? {
                piece if piece.is_empty() => break,
                piece => capture.push(&piece),
            }
        }
        reply.body = budget.take_output(capture.finish(), self.is_write)?;
        Ok(reply)
    }
}

async fn run_here(
    ticket: Ticket,
    mut launch: Launch,
    stdout: &Spool,
    (limit, most): (u64, u64),
    _clearance: Clearance,
) -> Result<Reply> {
    let reply = async {
        let stderr = Spool::new(&ticket.seat.broker().scratch()?)?;
        let status = local::run(&ticket, &mut launch, [stdout, &stderr], most).await?;
        let wanted = match &ticket.turn {
            Some(turn) if turn.feeds_gap => Some(limit as usize),
            Some(_) if status != 0 => Some(EXPLANATION),
            _ => None,
        };
        let end =
            |spool: &Spool, most| spool.end(&launch.filter, most).map_err(|problem| outcome_unknown(problem.message));
        let body = wanted.map(|most| end(stdout, most)).transpose()?.unwrap_or_default().0;
        Ok(Reply { status, headers: Vec::new(), body, stderr: end(&stderr, MOST_STDERR)?.0 })
    };
    let reply = reply.await;
    ticket.close(reply)
}

/// A machine's shell sends the output when the command has ended.
async fn run_in_shell(ticket: Ticket, launch: Launch, stdout: &Spool, limit: u64) -> Result<Reply> {
    let reply = shell::run(vec![(ticket, launch)], &Budget::new(limit)).await.pop();
    let reply = reply.unwrap_or_else(|| Err(outcome_unknown("the command gave no reply")))?;
    stdout.writer()?.write_all(&reply.body).or_failed(|| "cannot keep a command's output".into())?;
    Ok(reply)
}
