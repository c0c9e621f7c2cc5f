//! One connection to a machine's shell, and the frames that come back from it.

use std::collections::HashMap;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{script, transport};
use crate::broker::{Authority, lock, not_sent};
use crate::model::{Machine, OrFailed, Problem, Result, Transport};

const GREETING_TIMEOUT: Duration = Duration::from_secs(90);
const CLOSING_TIMEOUT: Duration = Duration::from_secs(3);
const CONNECT_ATTEMPTS: u32 = 6;
const LONGEST_PIECE: u64 = 64 << 10;
const STDERR_KEPT: usize = 8 << 10;
/// Frames that may wait for one job before the reader does.
const BACKLOG: usize = 64;

pub enum Frame {
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
    /// A step's exit code, or a word for why it has none.
    End(String),
    Said(String),
}

type Connection = Arc<tokio::sync::Mutex<Option<Result<Arc<Session>>>>>;

/// The run's sessions, by machine. A failure to connect is remembered.
#[derive(Default)]
pub struct Shells {
    connections: Mutex<HashMap<String, Connection>>,
    closed: CancellationToken,
}

impl Shells {
    pub(super) async fn session(&self, machine: &Machine, root: &Path) -> Result<Arc<Session>> {
        let key = format!("{} {:?}", machine.name, machine.transport);
        let connection = lock(&self.connections).entry(key).or_default().clone();
        let mut connection = connection.lock().await;
        match &*connection {
            Some(Ok(session)) if !session.is_lost() => Ok(session.clone()),
            Some(Err(problem)) => Err(problem.clone()),
            _ => connection.insert(Session::connect(machine, root).await).clone(),
        }
    }

    pub async fn close(&self) {
        self.closed.cancel();
        let connections = std::mem::take(&mut *lock(&self.connections));
        let close = |connection: Connection| async move {
            if let Some(Ok(session)) = connection.lock().await.take() {
                _ = timeout(CLOSING_TIMEOUT, session.close()).await;
            }
        };
        futures::future::join_all(connections.into_values().map(close)).await;
    }
}

impl Authority {
    /// Starts an SSH login that this lexicon's commands are about to need. The first of them reports any failure.
    pub fn log_in(&self, machine: Arc<Machine>) {
        let runs_commands = self.grant.commands.values().any(|template| template.on_machine);
        if runs_commands && matches!(machine.transport, Transport::Ssh(_)) {
            let broker = self.broker.clone();
            tokio::spawn(async move {
                broker.shells.closed.run_until_cancelled(broker.shells.session(&machine, &broker.setup.root)).await;
            });
        }
    }
}

/// Who listens for each job's frames; none once the connection is lost.
type Listeners = Arc<Mutex<Option<HashMap<u64, mpsc::Sender<Frame>>>>>;

pub struct Session {
    pub pid: Option<u32>,
    stdin: tokio::sync::Mutex<Option<ChildStdin>>,
    listeners: Listeners,
    stderr: Arc<Mutex<Vec<u8>>>,
    process: tokio::sync::Mutex<(Child, Option<JoinHandle<()>>)>,
}

impl Session {
    async fn connect(machine: &Machine, root: &Path) -> Result<Arc<Self>> {
        let mut attempt = 0;
        loop {
            let mut noise = [0; 17];
            getrandom::fill(&mut noise).or_failed(|| "cannot get random bytes".into())?;
            let mark = hex::encode(&noise[1..]);
            let session = Self::spawn(machine, root, &mark)?;
            let mut frames = session.listen(0);
            session.send(script::greeting(&mark).as_bytes()).await;
            match timeout(GREETING_TIMEOUT, frames.recv()).await {
                Ok(Some(_)) => return Ok(Arc::new(session)),
                Ok(None) => {}
                Err(_) => return Err(transport::explain(machine, "its shell did not answer in time")),
            }
            let said = session.last_words().await;
            attempt += 1;
            if attempt == CONNECT_ATTEMPTS || !transport::was_turned_away(&said) {
                return Err(transport::explain(machine, &said));
            }
            tokio::time::sleep(Duration::from_millis(100 + u64::from(noise[0])) * 2u32.pow(attempt - 1)).await;
        }
    }

    fn spawn(machine: &Machine, root: &Path, mark: &str) -> Result<Self> {
        let mut command = transport::command(machine, root)?;
        // In a group of its own, the connection survives the terminal's Ctrl-C and can report what was done.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).kill_on_drop(true);
        let mut child = command.spawn().map_err(|error| {
            let program = command.as_std().get_program().display();
            not_sent(format!("cannot reach machine `{}`: cannot run `{program}`: {error}", machine.name))
        })?;
        let (Some(stdout), Some(errors)) = (child.stdout.take(), child.stderr.take()) else {
            return Err(Problem::failed("a connection has no pipes"));
        };
        let (listeners, stderr) = (Arc::new(Mutex::new(Some(HashMap::new()))), Arc::default());
        tokio::spawn(read_frames(stdout, format!("{mark} "), Arc::clone(&listeners)));
        let collector = tokio::spawn(keep_end(errors, Arc::clone(&stderr)));
        Ok(Self {
            pid: child.id(),
            stdin: child.stdin.take().into(),
            process: (child, Some(collector)).into(),
            listeners,
            stderr,
        })
    }

    fn is_lost(&self) -> bool {
        lock(&self.listeners).is_none()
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

    /// A failure to write shows as a lost connection.
    pub async fn send(&self, text: &[u8]) {
        if let Some(stdin) = &mut *self.stdin.lock().await {
            _ = stdin.write_all(text).await;
        }
    }

    /// Appends to a file in the session's directory. Nothing else is written meanwhile.
    pub async fn upload(&self, job: u64, frames: &mut mpsc::Receiver<Frame>, file: &str, bytes: &[u8]) -> Option<()> {
        let mut stdin = self.stdin.lock().await;
        let stdin = stdin.as_mut()?;
        for text in [script::receive(job, file, bytes.len()).as_bytes(), bytes] {
            stdin.write_all(text).await.ok()?;
            frames.recv().await?;
        }
        Some(())
    }

    /// What the transport said before it went.
    pub async fn last_words(&self) -> String {
        let collector = self.process.lock().await.1.take();
        if let Some(collector) = collector {
            _ = timeout(CLOSING_TIMEOUT, collector).await;
        }
        String::from_utf8_lossy(&lock(&self.stderr)).into_owned()
    }

    async fn close(&self) {
        self.stdin.lock().await.take();
        _ = self.process.lock().await.0.wait().await;
    }
}

async fn keep_end(mut stream: ChildStderr, kept: Arc<Mutex<Vec<u8>>>) {
    let mut buffer = [0; 1024];
    while let Ok(count @ 1..) = stream.read(&mut buffer).await {
        let mut kept = lock(&kept);
        kept.extend_from_slice(&buffer[..count]);
        let excess = kept.len().saturating_sub(STDERR_KEPT);
        kept.drain(..excess);
    }
}

/// Splits the stream at lines that start with the session's random mark, which no command is told.
/// Text outside a step, such as a login banner, is dropped.
async fn read_frames(stdout: ChildStdout, mark: String, listeners: Listeners) {
    let listener = |job: &str| lock(&listeners).as_ref()?.get(&job.parse().ok()?).cloned();
    let mut stdout = BufReader::with_capacity(LONGEST_PIECE as usize, stdout);
    let (mut line, mut data) = (Vec::new(), Vec::new());
    let mut step: Option<mpsc::Sender<Frame>> = None;
    let mut wrap: fn(Vec<u8>) -> Frame = Frame::Stdout;
    while let Ok(1..) = (&mut stdout).take(LONGEST_PIECE).read_until(b'\n', &mut line).await {
        let control = line.strip_prefix(mark.as_bytes()).filter(|rest| rest.ends_with(b"\n"));
        let control = control.map(|rest| String::from_utf8_lossy(rest).into_owned());
        if control.is_none() {
            data.append(&mut line);
        }
        line.clear();
        if control.is_some() || data.len() as u64 > LONGEST_PIECE {
            // The last byte is kept back: before a mark, it is the mark's own newline.
            let last = data.pop().filter(|_| control.is_none());
            let piece = std::mem::replace(&mut data, Vec::from_iter(last));
            if let Some(step) = step.as_ref().filter(|_| !piece.is_empty()) {
                _ = step.send(wrap(piece)).await;
            }
        }
        let Some(control) = control else { continue };
        let (receiver, frame) = match control.split_whitespace().collect::<Vec<_>>()[..] {
            ["out", job] => {
                (step, wrap) = (listener(job), Frame::Stdout);
                continue;
            }
            ["err"] => {
                wrap = Frame::Stderr;
                continue;
            }
            ["end", status] => (step.take(), Frame::End(status.into())),
            ["say", job, word] => (listener(job), Frame::Said(word.into())),
            _ => break,
        };
        if let Some(receiver) = receiver {
            _ = receiver.send(frame).await;
        }
    }
    lock(&listeners).take();
}
