//! Has the helper start confined commands, and waits for them.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::Mutex;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Child;

use super::protocol::{self, NO_MORE_SIGNALS, Order};
use super::{HELPER_ARGUMENT, confinement_obstacle, descriptors};
use crate::broker::lock;

/// A command that was left running keeps the helper for longer.
const LONGEST_CLOSE: Duration = Duration::from_secs(5);

/// The way to a run's helper, which serves all of its confined commands.
#[derive(Default)]
pub struct Launcher(Mutex<Option<RunningHelper>>);

struct RunningHelper {
    requests: UnixStream,
    process: Child,
}

impl Launcher {
    /// If the helper does not start, the first command tries again and says why.
    pub fn start_early(&self) {
        let mut helper = lock(&self.0);
        if helper.is_none() && confinement_obstacle().is_none() {
            *helper = start_helper().ok();
        }
    }

    /// The program waits for [`ConfinedProcess::release`].
    pub(super) async fn start(&self, order: &Order, report: &File, streams: [File; 3]) -> io::Result<ConfinedProcess> {
        let (socket, helpers_end) = UnixStream::pair()?;
        let ([stdin, stdout, stderr], order) = (streams.each_ref().map(AsFd::as_fd), protocol::write_order(order)?);
        self.send(&[order.as_fd(), helpers_end.as_fd(), report.as_fd(), stdin, stdout, stderr])?;
        drop(helpers_end);
        socket.set_nonblocking(true)?;
        let mut socket = tokio::net::UnixStream::from_std(socket)?;
        let group = Some(socket.read_u32().await?).filter(|group| *group != 0);
        Ok(ConfinedProcess { group, socket, received: Vec::new(), is_signalled: false })
    }

    fn send(&self, files: &[BorrowedFd]) -> io::Result<()> {
        let mut helper = lock(&self.0);
        // One that was killed is replaced.
        if helper.as_ref().is_some_and(|helper| descriptors::send(&helper.requests, files).is_ok()) {
            return Ok(());
        }
        descriptors::send(&helper.insert(start_helper()?).requests, files)
    }

    /// Has the helper end once its commands have. Await the result, or it may be left as a zombie.
    pub fn close(&self) -> impl Future<Output = ()> + use<> {
        let process = lock(&self.0).take().map(|helper| helper.process);
        async move {
            if let Some(mut process) = process {
                _ = tokio::time::timeout(LONGEST_CLOSE, process.wait()).await;
            }
        }
    }
}

/// It gets no variables, since one such as `LD_PRELOAD` would act on it unconfined.
fn start_helper() -> io::Result<RunningHelper> {
    let (requests, helpers_end) = UnixStream::pair()?;
    let mut command = tokio::process::Command::new("/proc/self/exe");
    command.arg0("lectern").arg(HELPER_ARGUMENT).env_clear().current_dir("/").process_group(0);
    command.stdin(OwnedFd::from(helpers_end)).stdout(Stdio::null()).stderr(Stdio::null());
    crate::open_files::spawn(&mut command).map(|process| RunningHelper { requests, process })
}

pub struct ConfinedProcess {
    /// None if it could not be confined, and once the group may be another command's.
    pub group: Option<u32>,
    socket: tokio::net::UnixStream,
    received: Vec<u8>,
    is_signalled: bool,
}

impl ConfinedProcess {
    /// Lets the program start. It never does if the run is killed before this.
    pub async fn release(&mut self) {
        // If it is gone already, waiting tells how it ended.
        _ = if self.group.is_some() { self.socket.write_u8(0).await } else { self.socket.shutdown().await };
    }

    /// Call this before signalling the group, which no other command then gets.
    pub fn note_signal(&mut self) {
        self.is_signalled = true;
    }

    /// The exit code. This may be dropped, and called again.
    pub async fn wait(&mut self) -> io::Result<i32> {
        // A socket that is closed with a byte unread gives an error in place of its end.
        while self.socket.read_buf(&mut self.received).await.is_ok_and(|count| count > 0) {}
        if !self.is_signalled && self.group.take().is_some() {
            _ = self.socket.try_write(&[NO_MORE_SIGNALS]);
        }
        self.received.first().map(|code| i32::from(*code)).ok_or_else(|| io::Error::other("its helper was killed"))
    }
}
