//! Runs a batch of commands on one machine, in order and in as few round trips as their size allows.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::time::Instant;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use tokio::sync::mpsc;

use super::frames::Frame;
use super::job::{LONGEST_INLINE, ShellJob, StepOwner};
use super::script;
use super::session::{PATIENCE, ShellSession};
use crate::broker::call::AdmittedCall;
use crate::broker::cancellation::Cancellation;
use crate::broker::command::Launch;
use crate::broker::command::bind::Content;
use crate::broker::command::local::{GRACE, interrupted};
use crate::broker::effects::after_failure;
use crate::broker::files::PinnedFile;
use crate::broker::output::{Budget, Capture, MOST_STDERR, complaint};
use crate::broker::scrub::Filter;
use crate::broker::{ResourceSession, blocking, not_sent, outcome_unknown};
use crate::model::{Problem, Reply, Result};

/// A shell holds a whole job in memory and forks for each step, so a long job would slow every step.
pub const MOST_STEPS: usize = 500;
const LONGEST_JOB: usize = 4 << 20;
const UPLOAD_PIECE: usize = 4 << 20;

struct BatchStep {
    index: usize,
    admitted: AdmittedCall,
    launch: Launch,
}

/// Closes every call. All are for one machine.
pub(in crate::broker) async fn run(steps: Vec<(AdmittedCall, Launch)>, budget: &Budget) -> Vec<Result<Reply>> {
    let mut waiting: VecDeque<_> = steps
        .into_iter()
        .enumerate()
        .map(|(index, (admitted, launch))| BatchStep { index, admitted, launch })
        .collect();
    let mut answers = BTreeMap::new();
    while let Some(session) = waiting.front().map(|step| step.admitted.session.clone()) {
        let cancellations: Vec<Cancellation> = waiting.iter().map(|step| step.admitted.cancellation.clone()).collect();
        let broker = session.broker();
        let shell = tokio::select! {
            biased;
            () = async { for cancellation in &cancellations { cancellation.cancelled().await } } => Err(cancellations[0].problem()),
            shell = broker.processes.shells.session(&session.setup.machine, broker) => shell,
            // For the reads that may follow a Ctrl-C.
            () = async { broker.setup.stop.cancelled().await; tokio::time::sleep(PATIENCE).await } => {
                Err(not_sent(format!("cannot reach machine `{}`: the run was interrupted", session.setup.machine.name)))
            }
        };
        match shell {
            Ok(shell) => {
                let steps = waiting.len().min(MOST_STEPS);
                let watchdog = async {
                    let mut cancelled: FuturesUnordered<_> =
                        cancellations[..steps].iter().map(Cancellation::cancelled).collect();
                    broker.setup.stop.run_until_cancelled(cancelled.next()).await;
                    shell.give_up_when_silent().await;
                    std::future::pending().await
                };
                let round = RoundTrip::new(session.clone(), shell.clone(), budget, &mut answers);
                tokio::select! {
                    () = round.run(&mut waiting, steps) => {}
                    () = watchdog => {}
                }
            }
            Err(problem) => {
                answers.extend(waiting.drain(..).map(|step| (step.index, step.admitted.close(Err(problem.clone())))))
            }
        }
    }
    answers.into_values().collect()
}

/// One job, from its text to its last reply.
struct RoundTrip<'a> {
    /// That of any resource on the machine.
    session: Arc<ResourceSession>,
    shell: Arc<ShellSession>,
    job: ShellJob,
    frames: mpsc::Receiver<Frame>,
    sent: VecDeque<BatchStep>,
    budget: &'a Budget,
    answers: &'a mut BTreeMap<usize, Result<Reply>>,
}

impl<'a> RoundTrip<'a> {
    fn new(
        session: Arc<ResourceSession>,
        shell: Arc<ShellSession>,
        budget: &'a Budget,
        answers: &'a mut BTreeMap<usize, Result<Reply>>,
    ) -> Self {
        // Job 0 is the greeting.
        let job = ShellJob::new(session.broker().serial() + 1);
        Self { frames: shell.listen(job.id), session, shell, job, sent: VecDeque::new(), budget, answers }
    }

    async fn run(mut self, waiting: &mut VecDeque<BatchStep>, most_steps: usize) {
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
        if self.sent.iter().all(|step| step.admitted.cancellation.check().is_err()) {
            return self.fail_sent(|admitted| admitted.cancellation.problem());
        }
        let (session, shell, id) = (self.session.clone(), self.shell.clone(), self.job.id);
        let writes = self.sent.iter().filter(|step| step.admitted.is_write());
        let addresses: Vec<_> = writes.map(|step| step.admitted.session.setup.address.clone()).collect();
        // The transport's process lives for as long as the machine's shell has a job.
        let noted = shell
            .pid
            .filter(|_| !addresses.is_empty())
            .map(|pid| session.broker().processes.log.running(id, addresses, pid));
        if let Some(Err(problem)) = noted {
            return self.fail_sent(|_| problem.clone());
        }

        let mut halts = BTreeMap::new();
        for BatchStep { admitted, launch, .. } in &self.sent {
            let (resource, cancellation) = (admitted.session.id, admitted.cancellation.clone());
            let halt = halts.entry(resource).or_insert(Halt { job: id, resource, cancellation, never_kill: false });
            halt.never_kill |= launch.never_kill;
        }
        let password = session.broker().sudo_password(&session.setup.machine);
        shell.send(self.job.text(password.as_deref()).as_bytes()).await;
        let halting = join_all(halts.into_values().map(|what| halt(&shell, what)));
        let cause = tokio::select! {
            cause = self.collect() => cause,
            _ = async { (halting.await, tokio::time::sleep(PATIENCE).await) } => {
                Some(format!("machine `{}` did not report its end, even once it was killed", session.setup.machine.name))
            }
        };
        if let Some(cause) = cause {
            self.fail_sent(|admitted| unanswered(admitted, &cause));
        }
        if noted.is_some() {
            session.broker().processes.log.ended(id);
        }
    }

    async fn add(&mut self, step: &mut BatchStep) -> Result<()> {
        let BatchStep { index, admitted, launch } = step;
        admitted.cancellation.check()?;
        admitted.may_proceed()?;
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
                Content::File(pin) => self.upload_file(&admitted.cancellation, &file, pin.clone()).await?,
                Content::Bytes(bytes) if bytes.len() > LONGEST_INLINE => {
                    for piece in bytes.chunks(UPLOAD_PIECE) {
                        self.upload(&admitted.cancellation, &file, piece).await?;
                    }
                }
                Content::Bytes(_) => {}
            }
        }
        let successes = admitted.permit.as_ref().map(|permit| [&[0], &permit.checked.effect.accept[..]].concat());
        let leaders = admitted.permit.as_ref().map(|_| admitted.session.chain_link.leader_ids()).unwrap_or_default();
        if admitted.permit.as_ref().is_some_and(|permit| permit.feeds_gap) {
            launch.batch_form = None;
        }
        self.job.add(
            StepOwner { key: *index, resource: admitted.session.id, leaders: &leaders },
            launch,
            successes.as_deref(),
        )
    }

    /// The step is added only once all of the file is there and has proved to be the pinned bytes.
    async fn upload_file(&mut self, cancellation: &Cancellation, file: &str, pin: PinnedFile) -> Result<()> {
        let (sender, mut pieces) = mpsc::channel(1);
        let reading = blocking(move || pin.copy_to(BufWriter::with_capacity(UPLOAD_PIECE, Pieces(sender))));
        let sending = async move {
            while let Some(piece) = pieces.recv().await {
                self.upload(cancellation, file, &piece).await?;
            }
            Ok(())
        };
        let (read, sent) = tokio::join!(reading, sending);
        sent.and(read)
    }

    async fn upload(&mut self, cancellation: &Cancellation, file: &str, bytes: &[u8]) -> Result<()> {
        cancellation.check()?;
        match self.shell.upload(self.job.id, &mut self.frames, file, bytes).await {
            Some(()) => Ok(()),
            None => Err(not_sent(self.lost().await)),
        }
    }

    /// Answers the steps that were sent. If some remain, returns why.
    async fn collect(&mut self) -> Option<String> {
        'steps: loop {
            let BatchStep { admitted, launch, .. } = self.sent.front_mut()?;
            admitted.begin(Instant::now());
            let mut stdout = Capture::new(launch.filter.for_reply(admitted.attempt.mode), self.budget.left());
            let mut stderr = Capture::new(launch.filter.clone(), MOST_STDERR);
            let status = loop {
                match self.frames.recv().await {
                    Some(Frame::Stdout(piece)) => stdout.push(&piece),
                    Some(Frame::Stderr(piece)) => stderr.push(&piece),
                    Some(Frame::End(status)) => break status,
                    Some(Frame::Said(word)) if word == "done" => return Some("its shell was killed".into()),
                    Some(Frame::Said(word)) if word == "outdated" => self.shell.mark_outdated(),
                    Some(Frame::Said(word)) => {
                        if let Some(Ok(count)) = word.strip_prefix("made=").map(str::parse) {
                            self.close_made(count);
                            continue 'steps;
                        }
                    }
                    None => return Some(self.lost().await),
                }
            };
            let step = self.sent.pop_front()?;
            let reply = self.reply(&step, &status, stdout, stderr);
            self.close(step, reply);
        }
    }

    /// Closes the next steps, which one command made. Each gets an equal share of its time.
    fn close_made(&mut self, count: usize) {
        let made: Vec<_> = self.sent.drain(..count.min(self.sent.len())).collect();
        let Some(share) = made.first().map(|step| step.admitted.attempt.began.elapsed() / made.len() as u32) else {
            return;
        };
        for mut step in made {
            step.admitted.begin(Instant::now() - share);
            let nothing = || Capture::new(Filter::default(), 0);
            let reply = self.reply(&step, "0", nothing(), nothing());
            self.close(step, reply);
        }
    }

    fn fail_sent(&mut self, problem: impl Fn(&AdmittedCall) -> Problem) {
        for step in std::mem::take(&mut self.sent) {
            let problem = problem(&step.admitted);
            self.close(step, Err(problem));
        }
    }

    fn reply(
        &self,
        BatchStep { admitted, launch, .. }: &BatchStep,
        status: &str,
        stdout: Capture,
        stderr: Capture,
    ) -> Result<Reply> {
        let (machine, stderr) = (&self.session.setup.machine.name, stderr.finish());
        let status = match (status.parse(), status) {
            (Ok(code), _) if admitted.cancellation.check().is_err() => interrupted(admitted, code),
            (Ok(code), _) => Ok(code),
            (_, "skipped") => Err(after_failure()),
            (_, "doubted") => Err(unanswered(
                admitted,
                format!("its batch broke off: {}", complaint(&stderr.bytes, &[])).trim_end_matches([':', ' ']),
            )),
            (_, "stopped") => Err(admitted.cancellation.problem()),
            (_, "nosudo") => Err(super::sudo::refusal(
                self.session.broker(),
                &self.session.setup.machine,
                &complaint(&stderr.bytes, &[]),
            )),
            (_, "nodir") => {
                let dir = launch.cwd.as_deref().unwrap_or_default();
                Err(not_sent(format!(
                    "cannot run a command in {dir} on machine `{machine}`: cannot enter that directory"
                )))
            }
            (_, "unstaged") => Err(not_sent(format!("cannot write a temporary file on machine `{machine}`"))),
            _ => Err(unanswered(admitted, "its output cannot be read")),
        }?;
        let stderr = self.budget.take_end(stderr);
        Ok(Reply {
            status,
            headers: Vec::new(),
            body: self.budget.take_output(stdout.finish(), admitted.attempt.mode)?,
            stderr,
        })
    }

    async fn lost(&self) -> String {
        let cause = self.shell.cause_of_loss(self.session.secrets()).await;
        let cause = cause.map(|cause| format!(" ({cause})")).unwrap_or_default();
        format!("the connection to machine `{}` was lost{cause}", self.session.setup.machine.name)
    }

    fn close(&mut self, step: BatchStep, reply: Result<Reply>) {
        self.answers.insert(step.index, step.admitted.close(reply));
    }
}

fn unanswered(admitted: &AdmittedCall, cause: &str) -> Problem {
    let summary = &admitted.attempt.summary;
    match admitted.is_write() {
        true => outcome_unknown(format!("`{summary}` may or may not have been carried out: {cause}")),
        false => Problem::failed(format!("`{summary}` got no reply: {cause}")),
    }
}

/// How to stop one resource's steps in a job.
struct Halt {
    job: u64,
    resource: u64,
    cancellation: Cancellation,
    never_kill: bool,
}

/// Stops a resource's steps when it is cancelled, and returns once it has killed them.
/// SIGTERM, because a shell's background jobs may ignore SIGINT.
async fn halt(shell: &Arc<ShellSession>, Halt { job, resource, cancellation, never_kill }: Halt) {
    cancellation.cancelled().await;
    shell.post(script::halt(job, resource, "TERM"));
    if never_kill {
        return std::future::pending().await;
    }
    cancellation.ended.cancelled().await;
    tokio::time::sleep(GRACE).await;
    shell.post(script::halt(job, resource, "KILL"));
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
