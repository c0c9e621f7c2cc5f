//! A running command, as its lexicon holds it.

use std::io::Write;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use tokio::sync::OwnedSemaphorePermit;

use super::launch::Launch;
use super::local::{self, ProcessPermit};
use super::shell;
use super::spool::Spool;
use crate::broker::call::AdmittedCall;
use crate::broker::outcome_unknown;
use crate::broker::output::{Budget, Capture, Captured, MOST_STDERR};
use crate::broker::scrub::{Filter, Scrubber};
use crate::model::{Mode, OrFailed, Reply, Result};

/// How much a streamed read may write in all.
const LONGEST_STREAM: u64 = 4 << 30;
const POLL: Duration = Duration::from_millis(25);
/// How much of its output explains a failed write.
const EXPLANATION: usize = 4096;

/// A running command. It goes on if this is dropped, until its session settles.
pub struct Child {
    stdout: Spool,
    scrubber: Scrubber,
    limit: u64,
    mode: Mode,
    end: Shared<BoxFuture<'static, CommandEnd>>,
    _handle: Option<OwnedSemaphorePermit>,
}

#[derive(Clone)]
struct CommandEnd {
    /// Without the body.
    reply: Result<Reply>,
    output_size: u64,
}

impl Child {
    /// The next piece of standard output; empty at its end.
    pub async fn read(&mut self) -> Result<Vec<u8>> {
        loop {
            self.scrubber.check()?;
            let ended = self.end.peek().cloned();
            let size = ended.as_ref().map_or_else(|| self.stdout.size(), |ending| ending.output_size);
            // A quarter, because scrubbing can make it longer.
            let piece = self.stdout.read(size, (self.limit / 4).max(1) as usize)?;
            match (piece.is_empty(), ended) {
                (false, _) => match self.scrubber.push(&piece) {
                    held if held.is_empty() => {}
                    ready => return Ok(ready),
                },
                (true, Some(CommandEnd { reply, .. })) => {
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

    pub(in crate::broker) async fn stream(admitted: AdmittedCall, launch: Launch, limit: u64) -> Result<Self> {
        let handle = match admitted.session.grant.commands.reserve_child() {
            Ok(handle) => handle,
            Err(problem) => return Err(admitted.abandon(problem)),
        };
        Ok(Self { _handle: Some(handle), ..Self::begin(admitted, launch, limit, LONGEST_STREAM).await? })
    }

    pub(in crate::broker) async fn run(admitted: AdmittedCall, launch: Launch, budget: Budget) -> Result<Reply> {
        let limit = budget.left() as u64;
        Self::begin(admitted, launch, limit, limit).await?.collect(&budget).await
    }

    async fn begin(admitted: AdmittedCall, launch: Launch, limit: u64, most: u64) -> Result<Self> {
        let ready = async {
            let permit = if launch.needs_shell { None } else { Some(local::permit(&admitted, &launch).await?) };
            Ok((permit, Spool::new(&admitted.session.broker().scratch()?)?))
        };
        let (permit, stdout) = match ready.await {
            Ok(ready) => ready,
            Err(problem) => return Err(admitted.abandon(problem)),
        };
        // What a machine's shell sends is scrubbed as it arrives.
        let filter =
            if launch.needs_shell { Filter::default() } else { launch.filter.for_reply(admitted.attempt.mode) };
        let (scrubber, mode, work) = (Scrubber::new(filter), admitted.attempt.mode, admitted.session.work.clone());
        let spool = stdout.clone();
        let task = work.spawn(async move {
            let reply = match permit {
                Some(permit) => run_here(admitted, launch, &spool, limit, most, permit).await,
                None => run_in_shell(admitted, launch, &spool, limit).await,
            };
            CommandEnd { reply: reply.map(|reply| Reply { body: Vec::new(), ..reply }), output_size: spool.size() }
        });
        let lost = |error| CommandEnd {
            reply: Err(outcome_unknown(format!("the command was cut short: {error}"))),
            output_size: 0,
        };
        let end = task.map(move |ended| ended.unwrap_or_else(lost)).boxed().shared();
        Ok(Self { stdout, scrubber, limit, mode, end, _handle: None })
    }

    async fn collect(&mut self, budget: &Budget) -> Result<Reply> {
        let mut reply = self.end.clone().await.reply?;
        reply.stderr = budget.take_end(Captured { bytes: reply.stderr, was_cut: false });
        let mut capture = Capture::new(Filter::default(), budget.left());
        loop {
            match self.read().await? {
                piece if piece.is_empty() => break,
                piece => capture.push(&piece),
            }
        }
        reply.body = budget.take_output(capture.finish(), self.mode)?;
        Ok(reply)
    }
}

async fn run_here(
    admitted: AdmittedCall,
    mut launch: Launch,
    stdout: &Spool,
    limit: u64,
    most: u64,
    _permit: ProcessPermit,
) -> Result<Reply> {
    let reply = async {
        let stderr = Spool::new(&admitted.session.broker().scratch()?)?;
        let status = local::run(&admitted, &mut launch, stdout, &stderr, most).await?;
        let wanted = match &admitted.permit {
            Some(effect) if effect.feeds_gap => Some(limit as usize),
            Some(_) if status != 0 => Some(EXPLANATION),
            _ => None,
        };
        let end =
            |spool: &Spool, most| spool.end(&launch.filter, most).map_err(|problem| outcome_unknown(problem.message));
        let body = wanted.map(|most| end(stdout, most)).transpose()?.unwrap_or_default();
        Ok(Reply { status, headers: Vec::new(), body, stderr: end(&stderr, MOST_STDERR)? })
    };
    let reply = reply.await;
    admitted.close(reply)
}

/// A machine's shell sends the output when the command has ended.
async fn run_in_shell(admitted: AdmittedCall, launch: Launch, stdout: &Spool, limit: u64) -> Result<Reply> {
    let reply = shell::run(vec![(admitted, launch)], &Budget::new(limit)).await.pop();
    let reply = reply.unwrap_or_else(|| Err(outcome_unknown("the command gave no reply")))?;
    stdout.writer()?.write_all(&reply.body).or_failed(|| "cannot keep a command's output".into())?;
    Ok(reply)
}
