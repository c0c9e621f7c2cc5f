//! Takes the host's commands, and sees each one to its end.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, mpsc};
use std::thread;

use anyhow::{Context, Result, anyhow};

use super::watcher::Watcher;
use super::{Groundwork, LOST, NOT_RUN, Reporter, proxy};
use crate::broker::confine::descriptors;
use crate::broker::confine::protocol::{HelperReport, Order};
use crate::broker::lock;

pub struct Commands {
    /// An error says why none can be confined.
    groundwork: Result<Groundwork>,
    /// The networks of commands that have ended.
    spare_networks: Mutex<VecDeque<OwnedFd>>,
}

impl Commands {
    pub fn new(groundwork: Result<Groundwork>) -> Self {
        Self { groundwork, spare_networks: Mutex::default() }
    }

    /// Returns once the host has closed `requests` and every command has ended.
    pub fn serve(&self, requests: BorrowedFd) {
        thread::scope(|scope| {
            // Where one of these steps fails, the host finds the command's socket closed.
            for files in std::iter::from_fn(|| descriptors::receive(requests).transpose()).flatten() {
                _ = thread::Builder::new().spawn_scoped(scope, || self.accept(files));
            }
        });
    }

    fn accept(&self, [host, report, stdin, stdout, stderr]: [OwnedFd; 5]) -> io::Result<()> {
        let (mut host, reporter, mut line) = (UnixStream::from(host), Reporter(report.into()), Vec::new());
        BufReader::new(&host).read_until(b'\n', &mut line)?;
        let order = serde_json::from_slice(&line)?;
        let mut has_group = false;
        let code =
            self.run(&order, &host, [stdin, stdout, stderr], &reporter, &mut has_group).unwrap_or_else(|error| {
                reporter.send(&[HelperReport::Unconfinable(format!("{error:#}"))]);
                NOT_RUN
            });
        if has_group { host.write_all(&[code]) } else { host.write_all(&[0, 0, 0, 0, code]) }
    }

    /// This thread stays in the real network, as the command's proxy.
    fn run(
        &self,
        order: &Order,
        host: &UnixStream,
        streams: [OwnedFd; 3],
        reporter: &Reporter,
        has_group: &mut bool,
    ) -> Result<u8> {
        let groundwork = self.groundwork.as_ref().map_err(|error| anyhow!("{error:#}"))?;
        let network = lock(&self.spare_networks).pop_front();
        let mut watcher = Watcher { groundwork, order, host, reporter, network, has_group: false };
        let ((ended, running), (to_proxy, listeners)) = (io::pipe()?, mpsc::channel());
        let code = thread::scope(|scope| {
            let watching = thread::Builder::new().spawn_scoped(scope, || {
                let _running = running;
                watcher.run(streams, to_proxy)
            });
            let watching = watching.context("cannot start a thread")?;
            if let Ok(listeners) = listeners.recv() {
                proxy::serve(order, &listeners, ended.as_fd(), reporter);
            }
            watching.join().unwrap_or(Ok(LOST))
        });
        *has_group = watcher.has_group;
        lock(&self.spare_networks).extend(watcher.network);
        code
    }
}
