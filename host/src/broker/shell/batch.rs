//! Runs a batch of commands on one machine, in order and in as few round trips as their size allows.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use tokio::sync::mpsc;

use super::frames::Frame;
use super::script::{self, Job, LONGEST_INLINE};
use super::session::{PATIENCE, Session};
use crate::broker::command::{Content, GRACE, Launch, interrupted};
use crate::broker::dispatch::Ticket;
use crate::broker::files::Pin;
use crate::broker::ledger::{Turn, after_failure};
use crate::broker::output::{Budget, Capture, MOST_STDERR, complaint};
use crate::broker::seat::Watch;
use crate::broker::{Seat, blocking, not_sent, outcome_unknown};
use crate::model::{Problem, Reply, Result};

/// A shell holds a whole job in memory and forks for each step, so a long job would slow every step.
pub const MOST_STEPS: usize = 500;
const LONGEST_JOB: usize = 4 << 20;
const UPLOAD_PIECE: usize = 4 << 20;

struct Step {
    index: usize,
    ticket: Ticket,
    launch: Launch,
}

/// Closes every ticket. All are for one machine.
pub async fn run(steps: Vec<(Ticket, Launch)>, budget: &Budget) -> Vec<Result<Reply>> {
    let mut waiting: VecDeque<_> =
        steps.into_iter().enumerate().map(|(index, (ticket, launch))| Step { index, ticket, launch }).collect();
    let mut answers = BTreeMap::new();
    while let Some(seat) = waiting.front().map(|step| step.ticket.seat.clone()) {
        let watches: Vec<Watch> = waiting.iter().map(|step| step.ticket.watch.clone()).collect();
        let broker = seat.broker();
        let session = tokio::select! {
            biased;
            () = async { for watch in &watches { watch.cancelled().await } } => Err(watches[0].problem()),
            session = broker.shells.session(&seat.setup.machine, &broker.setup) => session,
            // For the reads that may follow a Ctrl-C.
            () = async { broker.setup.stop.cancelled().await; tokio::time::sleep(PATIENCE).await } => {
                Err(not_sent(format!("cannot reach machine `{}`: the run was interrupted", seat.setup.machine.name)))
            }
        };
        match session {
            Ok(session) => {
                let steps = waiting.len().min(MOST_STEPS);
                let watchdog = async {
                    let mut cancelled: FuturesUnordered<_> = watches[..steps].iter().map(Watch::cancelled).collect();
                    broker.setup.stop.run_until_cancelled(cancelled.next()).await;
                    session.give_up_when_silent().await;
                    std::future::pending().await
                };
                let round = Round::new(seat.clone(), session.clone(), budget, &mut answers);
                tokio::select! {
                    () = round.run(&mut waiting, steps) => {}
                    () = watchdog => {}
                }
            }
            Err(problem) => {
                answers.extend(waiting.drain(..).map(|step| (step.index, step.ticket.close(Err(problem.clone())))))
            }
        }
    }
    answers.into_values().collect()
}

/// One job, from its text to its last reply.
struct Round<'a> {
    /// Any seat on the machine.
    seat: Arc<Seat>,
    session: Arc<Session>,
    job: Job,
    frames: mpsc::Receiver<Frame>,
    sent: VecDeque<Step>,
    budget: &'a Budget,
    answers: &'a mut BTreeMap<usize, Result<Reply>>,
}

impl<'a> Round<'a> {
    fn new(
        seat: Arc<Seat>,
        session: Arc<Session>,
        budget: &'a Budget,
        answers: &'a mut BTreeMap<usize, Result<Reply>>,
    ) -> Self {
        // Job 0 is the greeting.
        let job = Job::new(seat.broker().serial() + 1);
        Self { frames: session.listen(job.id), seat, session, job, sent: VecDeque::new(), budget, answers }
    }

    async fn run(mut self, waiting: &mut VecDeque<Step>, most_steps: usize) {
        for _ in 0..most_steps {
            let Some(mut step) = waiting.pop_front() else { break };
            match self.add(&mut step).await {
                Ok(()) => self.sent.push_back(step),
                Err(problem) => self.close(step, Err(problem)),
            }
            if self.job.size() >= LONGEST_JOB {
                break;
            }
        }
        // Uploads take time, in which the steps may have been cancelled.
        if self.sent.iter().all(|step| step.ticket.watch.check().is_err()) {
            return self.fail_sent(|ticket| ticket.watch.problem());
        }
        let (seat, session, id) = (self.seat.clone(), self.session.clone(), self.job.id);
        let writes = self.sent.iter().filter(|step| step.ticket.is_write());
        let addresses: Vec<_> = writes.map(|step| step.ticket.seat.setup.address.clone()).collect();
        // The transport's process lives for as long as the machine's shell has a job.
        let noted =
            session.pid.filter(|_| !addresses.is_empty()).map(|pid| seat.broker().notes.running(id, addresses, pid));
        if let Some(Err(problem)) = noted {
            return self.fail_sent(|_| problem.clone());
        }

        let mut seats = BTreeMap::<u64, (Watch, bool)>::new();
        for Step { ticket, launch, .. } in &self.sent {
            seats.entry(ticket.seat.id).or_insert_with(|| (ticket.watch.clone(), false)).1 |= launch.never_kill;
        }
        session.send(self.job.text().as_bytes()).await;
        let halting = join_all(
            seats.into_iter().map(|(seat, (watch, never_kill))| halt(&session, (id, seat), watch, never_kill)),
        );
        let cause = tokio::select! {
            cause = self.collect() => cause,
            _ = async { (halting.await, tokio::time::sleep(PATIENCE).await) } => {
                Some(format!("machine `{}` did not report its end, even once it was killed", seat.setup.machine.name))
            }
        };
        if let Some(cause) = cause {
            self.fail_sent(|ticket| unanswered(ticket, &cause));
        }
        if noted.is_some() {
            seat.broker().notes.ended(id);
        }
    }

    async fn add(&mut self, step: &mut Step) -> Result<()> {
        let Step { index, ticket, launch } = step;
        ticket.watch.check()?;
        ticket.turn.as_ref().map_or(Ok(()), Turn::may_proceed)?;
        for input in 0..launch.inputs.len() {
            let file = self.job.input_file(*index, launch, input);
            match &launch.inputs[input].content {
                Content::File(pin) if pin.size as usize <= LONGEST_INLINE => {
                    let pin = pin.clone();
                    let read = blocking(move || {
                        let mut bytes = Vec::new();
                        pin.copy_to(&mut bytes).map(|()| bytes)
                    });
                    launch.inputs[input].content = Content::Bytes(read.await?);
                }
                Content::File(pin) => self.upload_file(&ticket.watch, &file, pin.clone()).await?,
                Content::Bytes(bytes) if bytes.len() > LONGEST_INLINE => {
                    for piece in bytes.chunks(UPLOAD_PIECE) {
                        self.upload(&ticket.watch, &file, piece).await?;
                    }
                }
                Content::Bytes(_) => {}
            }
        }
        let successes = ticket.turn.as_ref().map(|turn| [&[0], &turn.held.effect.accept[..]].concat());
        self.job.add(*index, ticket.seat.id, launch, &successes.unwrap_or_default())
    }

    /// The step is added only once all of the file is there and has proved to be the pinned bytes.
    async fn upload_file(&mut self, watch: &Watch, file: &str, pin: Pin) -> Result<()> {
        let (sender, mut pieces) = mpsc::channel(1);
        let reading = blocking(move || pin.copy_to(BufWriter::with_capacity(UPLOAD_PIECE, Pieces(sender))));
        let sending = async move {
            while let Some(piece) = pieces.recv().await {
                self.upload(watch, file, &piece).await?;
            }
            Ok(())
        };
        let (read, sent) = tokio::join!(reading, sending);
        sent.and(read)
    }

    async fn upload(&mut self, watch: &Watch, file: &str, bytes: &[u8]) -> Result<()> {
        watch.check()?;
        match self.session.upload(self.job.id, &mut self.frames, file, bytes).await {
            Some(()) => Ok(()),
            None => Err(not_sent(self.lost().await)),
        }
    }

    /// Answers the steps that were sent. If some remain, returns why.
    async fn collect(&mut self) -> Option<String> {
        loop {
            let Step { ticket, launch, .. } = self.sent.front()?;
            let mut stdout = Capture::new(launch.filter.for_reply(ticket.attempt.mode), self.budget.left());
            let mut stderr = Capture::new(launch.filter.clone(), MOST_STDERR);
            let status = loop {
                match self.frames.recv().await {
                    Some(Frame::Stdout(piece)) => stdout.push(&piece),
                    Some(Frame::Stderr(piece)) => stderr.push(&piece),
                    Some(Frame::End(status)) => break status,
                    Some(Frame::Said(word)) if word != "done" => {}
                    Some(Frame::Said(_)) => return Some("its shell was killed".into()),
                    None => return Some(self.lost().await),
                }
            };
            let step = self.sent.pop_front()?;
            let reply = self.reply(&step, &status, stdout, stderr);
            self.close(step, reply);
        }
    }

    fn fail_sent(&mut self, problem: impl Fn(&Ticket) -> Problem) {
        for step in std::mem::take(&mut self.sent) {
            let problem = problem(&step.ticket);
            self.close(step, Err(problem));
        }
    }

    fn reply(
        &self,
        Step { ticket, launch, .. }: &Step,
        status: &str,
        stdout: Capture,
        stderr: Capture,
    ) -> Result<Reply> {
        let (machine, (stderr, was_cut)) = (&self.seat.setup.machine.name, stderr.finish());
        let status = match (status.parse(), status) {
            (Ok(code), _) if ticket.watch.check().is_err() => interrupted(ticket, code),
            (Ok(code), _) => Ok(code),
            (_, "skipped") => Err(after_failure()),
            (_, "stopped") => Err(ticket.watch.problem()),
            (_, "nosudo") => {
                Err(not_sent(format!("cannot use sudo on machine `{machine}`: {}", complaint(&stderr, &[])))
                    .hint("Lectern never asks for a password: allow NOPASSWD for this user, or log in as root"))
            }
            (_, "nodir") => {
                let dir = launch.cwd.as_deref().unwrap_or_default();
                Err(not_sent(format!(
                    "cannot run a command in {dir} on machine `{machine}`: cannot enter that directory"
                )))
            }
            (_, "unstaged") => Err(not_sent(format!("cannot write a temporary file on machine `{machine}`"))),
            _ => Err(unanswered(ticket, "its output cannot be read")),
        }?;
        let stderr = self.budget.take_end(stderr, was_cut);
        Ok(Reply {
            status,
            headers: Vec::new(),
            body: self.budget.take_output(stdout.finish(), ticket.is_write())?,
            stderr,
        })
    }

    async fn lost(&self) -> String {
        let cause = self.session.cause_of_loss(self.seat.secrets()).await;
        let cause = cause.map(|cause| format!(" ({cause})")).unwrap_or_default();
        format!("the connection to machine `{}` was lost{cause}", self.seat.setup.machine.name)
    }

    fn close(&mut self, step: Step, reply: Result<Reply>) {
        self.answers.insert(step.index, step.ticket.close(reply));
    }
}

fn unanswered(ticket: &Ticket, cause: &str) -> Problem {
    let summary = &ticket.attempt.summary;
    match ticket.is_write() {
        true => outcome_unknown(format!("`{summary}` may or may not have been carried out: {cause}")),
        false => Problem::failed(format!("`{summary}` got no reply: {cause}")),
    }
}

/// Stops a seat's steps when it is cancelled, and returns once it has killed them.
/// SIGTERM, because a shell's background jobs may ignore SIGINT.
async fn halt(session: &Arc<Session>, (job, seat): (u64, u64), watch: Watch, never_kill: bool) {
    watch.cancelled().await;
    session.post(script::halt(job, seat, "TERM"));
    if never_kill {
        return std::future::pending().await;
    }
    watch.ended.cancelled().await;
    tokio::time::sleep(GRACE).await;
    session.post(script::halt(job, seat, "KILL"));
}

struct Pieces(mpsc::Sender<Vec<u8>>);

impl Write for Pieces {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(bytes.to_vec()).map(|()| bytes.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
