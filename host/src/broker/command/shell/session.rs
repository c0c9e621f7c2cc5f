//! One connection to a machine's shell.

use std::collections::HashMap;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, ChildStdin};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::io::InspectReader;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::frames::{self, Frame, Listeners};
use super::tail::{Tail, last_lines};
use super::transport::{AgentKeys, Login};
use super::{script, transport};
use crate::broker::{Broker, lock, not_sent};
use crate::model::{Machine, OrFailed, Problem, Redactor, Result};
use crate::open_files;

/// How long a machine may be silent once its work is being stopped.
pub const PATIENCE: Duration = Duration::from_secs(10);
const GREETING_TIMEOUT: Duration = Duration::from_secs(90);
const CLOSING_TIMEOUT: Duration = Duration::from_secs(3);
const CONNECT_ATTEMPTS: u32 = 6;
/// Text is written in pieces of this size, each of which shows that the other end still reads.
const WRITTEN_AT_ONCE: usize = 64 << 10;
/// Frames that may wait for one job before the reader does.
const BACKLOG: usize = 64;

pub struct ShellSession {
    pub pid: Option<u32>,
    stdin: tokio::sync::Mutex<Option<ChildStdin>>,
    listeners: Listeners,
    /// Cancelling it ends all reading and writing.
    lost: CancellationToken,
    fell_silent: AtomicBool,
    /// Its user's groups have changed since it logged in.
    is_outdated: AtomicBool,
    /// Rises whenever the other end sends something, or takes a large piece.
    signs_of_life: Arc<AtomicU64>,
    /// Kept only until the shell's greeting.
    stdout: Arc<Mutex<Option<Tail>>>,
    stderr: Tail,
    process: tokio::sync::Mutex<TransportProcess>,
}

struct TransportProcess {
    child: Child,
    /// Copies its standard error, until that ends.
    collector: Option<AbortOnDropHandle<()>>,
}

impl ShellSession {
    pub async fn connect(machine: &Machine, broker: &Broker, login: Login) -> Result<Arc<Self>> {
        let (mut attempt, mut agent) = (0, AgentKeys::default());
        loop {
            let mut noise = [0; 17];
            getrandom::fill(&mut noise).or_failed(|| "cannot get random bytes".into())?;
            let mark = hex::encode(&noise[1..]);
            let session = Self::spawn(machine, broker, login, agent, &mark)?;
            let mut frames = session.listen(0);
            let greeting = async {
                session.send(script::greeting(&mark).as_bytes()).await;
                frames.recv().await
            };
            let greeting = timeout(GREETING_TIMEOUT, greeting).await;
            let stdout = lock(&session.stdout).take().unwrap_or_default().text();
            let (stderr, silence) = match greeting {
                Ok(Some(_)) => return Ok(Arc::new(session)),
                Ok(None) => (session.last_words().await, None),
                Err(_) => (session.stderr.text(), Some("its shell did not answer in time".into())),
            };
            if silence.is_none()
                && stdout.is_empty()
                && let Some(more) = agent.after_refusal(machine, broker, &stderr).await
            {
                agent = more;
                continue;
            }
            attempt += 1;
            if silence.is_some() || attempt == CONNECT_ATTEMPTS || !transport::was_turned_away(&stderr) {
                let said = [&stdout, &stderr].map(|text| last_lines(text, broker.setup.events.redactor()));
                let said: Vec<_> = silence.into_iter().chain(said.into_iter().flatten()).collect();
                return Err(transport::explain(machine, &stderr, &said.join("; ")));
            }
            tokio::time::sleep(Duration::from_millis(100 + u64::from(noise[0])) * 2u32.pow(attempt - 1)).await;
        }
    }

    fn spawn(machine: &Machine, broker: &Broker, login: Login, agent: AgentKeys, mark: &str) -> Result<Self> {
        let mut command = transport::command(machine, broker, login, agent)?;
        // In a group of its own, the connection survives the terminal's Ctrl-C and can report what was done.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).kill_on_drop(true);
        let mut child = open_files::spawn(&mut command).map_err(|error| {
            let program = command.as_std().get_program().display();
            not_sent(format!("cannot reach machine `{}`: cannot run `{program}`: {error}", machine.name))
        })?;
        let (Some(output), Some(errors)) = (child.stdout.take(), child.stderr.take()) else {
            return Err(Problem::failed("a connection has no pipes"));
        };
        let stderr = Tail::default();
        let kept = stderr.clone();
        let collector = tokio::spawn(async move {
            let mut errors = InspectReader::new(errors, |bytes| kept.push(bytes));
            _ = tokio::io::copy(&mut errors, &mut tokio::io::sink()).await;
        });
        let session = Self {
            pid: child.id(),
            stdin: child.stdin.take().into(),
            listeners: Arc::new(Mutex::new(Some(HashMap::new()))),
            lost: CancellationToken::new(),
            fell_silent: AtomicBool::new(false),
            is_outdated: AtomicBool::new(false),
            signs_of_life: Arc::default(),
            stdout: Arc::new(Mutex::new(Some(Tail::default()))),
            stderr,
            process: TransportProcess { child, collector: Some(AbortOnDropHandle::new(collector)) }.into(),
        };
        let (signs_of_life, stdout) = (session.signs_of_life.clone(), session.stdout.clone());
        let output = InspectReader::new(output, move |bytes| {
            signs_of_life.fetch_add(1, Ordering::Relaxed);
            lock(&stdout).iter().for_each(|tail| tail.push(bytes));
        });
        let (listeners, lost, mark) = (session.listeners.clone(), session.lost.clone(), format!("{mark} "));
        tokio::spawn(async move {
            lost.run_until_cancelled(frames::read(output, mark, listeners.clone())).await;
            lost.cancel();
            lock(&listeners).take();
        });
        Ok(session)
    }

    pub fn is_lost(&self) -> bool {
        self.lost.is_cancelled()
    }

    pub fn mark_outdated(&self) {
        self.is_outdated.store(true, Ordering::Relaxed);
    }

    /// True once for each time that it was marked.
    pub fn take_outdated(&self) -> bool {
        self.is_outdated.swap(false, Ordering::Relaxed)
    }

    /// The channel closes when the connection is lost.
    pub fn listen(&self, job: u64) -> mpsc::Receiver<Frame> {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        if let Some(listeners) = &mut *lock(&self.listeners) {
            listeners.retain(|_, listener| !listener.is_closed());
            listeners.insert(job, sender);
        }
        receiver
    }

    /// A failure to write shows as a lost connection. It must not be dropped half done, which would garble the session.
    pub async fn send(&self, text: &[u8]) {
        self.lost.run_until_cancelled(async { self.write(self.stdin.lock().await.as_mut()?, text).await }).await;
    }

    /// Like `send`, for a caller that may be dropped.
    pub fn post(self: &Arc<Self>, line: String) {
        let session = self.clone();
        tokio::spawn(async move { session.send(line.as_bytes()).await });
    }

    /// Appends to a file in the session's directory. Nothing else is written meanwhile.
    pub async fn upload(&self, job: u64, frames: &mut mpsc::Receiver<Frame>, file: &str, bytes: &[u8]) -> Option<()> {
        let uploading = async {
            let mut stdin = self.stdin.lock().await;
            for text in [script::receive(job, file, bytes.len()).as_bytes(), bytes] {
                self.write(stdin.as_mut()?, text).await?;
                frames.recv().await?;
            }
            Some(())
        };
        self.lost.run_until_cancelled(uploading).await?
    }

    async fn write(&self, stdin: &mut ChildStdin, text: &[u8]) -> Option<()> {
        for piece in text.chunks(WRITTEN_AT_ONCE) {
            stdin.write_all(piece).await.ok()?;
            // A short piece fits in the pipe even when nobody reads.
            self.signs_of_life.fetch_add((piece.len() == WRITTEN_AT_ONCE).into(), Ordering::Relaxed);
        }
        Some(())
    }

    /// Keeps asking the shell for a sign of life, and gives the connection up when none comes for [`PATIENCE`].
    pub async fn give_up_when_silent(self: &Arc<Self>) {
        // Counted in ticks, so that time for which Lectern itself was suspended is not held against the machine.
        let (mut seen, mut silent_seconds) = (None, 0);
        while silent_seconds < PATIENCE.as_secs() {
            let signs = self.signs_of_life.load(Ordering::Relaxed);
            if seen.replace(signs) != Some(signs) {
                silent_seconds = 0;
                self.post(script::PING.into());
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
            silent_seconds += 1;
        }
        self.fell_silent.store(true, Ordering::Relaxed);
        self.lost.cancel();
    }

    /// Why the connection was lost, if that is known.
    pub async fn cause_of_loss(&self, redactor: &Redactor) -> Option<String> {
        if self.fell_silent.load(Ordering::Relaxed) {
            return Some("its shell stopped answering".into());
        }
        last_lines(self.last_words().await.trim_end().lines().last()?, redactor)
    }

    /// What the transport said before it went.
    async fn last_words(&self) -> String {
        let collector = self.process.lock().await.collector.take();
        if let Some(collector) = collector {
            _ = timeout(CLOSING_TIMEOUT, collector).await;
        }
        self.stderr.text()
    }

    /// Lets the shell tidy up and leave. One that does not is killed.
    pub async fn close(&self) {
        let child = &mut self.process.lock().await.child;
        // A shell that is a stopped process here can then still act on what it was sent, such as to stop a command.
        _ = child.id().and_then(|pid| Pid::from_raw(pid as i32)).map(|pid| kill_process(pid, Signal::CONT));
        let leaving = async {
            self.stdin.lock().await.take();
            child.wait().await
        };
        if timeout(CLOSING_TIMEOUT, leaving).await.is_err() {
            _ = child.start_kill();
        }
    }
}

impl Drop for ShellSession {
    fn drop(&mut self) {
        self.lost.cancel();
    }
}
