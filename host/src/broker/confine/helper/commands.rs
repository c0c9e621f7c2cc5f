//! The helper's loop: it gives commands to sandboxes, wakes their proxies and reports their ends.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use anyhow::{Result, anyhow};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::sandboxes::{CommandSandbox, SpareSandboxes};
use super::{LOST, Reporter, Waited, exit, exit_code_of, fork, proxy, wait};
use crate::broker::confine::descriptors;
use crate::broker::confine::protocol::{Surroundings, read_order};
use crate::model::ConfineMode;

pub struct Commands {
    /// Why none can be confined.
    obstacle: Option<String>,
    /// The user's own, which commands get back.
    file_limit: Rlimit,
    running: Vec<Running>,
    spare: SpareSandboxes,
}

struct Running {
    surroundings: Surroundings,
    host: UnixStream,
    reporter: Reporter,
    sandbox: CommandSandbox,
    /// None once process 1 has closed it without an exit code, and so is about to end.
    control: Option<UnixStream>,
    stage: CommandStage,
}

enum CommandStage {
    /// Process 1 has yet to send its listeners.
    Starting,
    /// Most commands never connect, and so need no proxy.
    Listening(Vec<TcpListener>),
    /// The proxy has the listeners, or there are none.
    Running,
}

impl Running {
    /// What tells of its end is first, so that a poll which sees the end also sees every connection made before it.
    fn awaited(&self) -> Vec<BorrowedFd<'_>> {
        let listeners = if let CommandStage::Listening(listeners) = &self.stage { &listeners[..] } else { &[] };
        let news = self.control.as_ref().map_or(self.sandbox.ended.as_fd(), AsFd::as_fd);
        [news].into_iter().chain(listeners.iter().map(AsFd::as_fd)).collect()
    }

    /// Gives the exit code once the command has ended.
    fn take_news(&mut self) -> Option<u8> {
        if matches!(self.stage, CommandStage::Starting) {
            self.take_listeners();
            return None;
        }
        let Some(control) = &mut self.control else { return Some(self.sandbox.exit_code.unwrap_or(LOST)) };
        let mut code = [0];
        if control.read_exact(&mut code).is_err() {
            self.control = None;
            return None;
        }
        Some(code[0])
    }

    /// Without the listeners, process 1 has failed and said why.
    fn take_listeners(&mut self) {
        let next = || descriptors::receive(self.control.as_ref()?).ok().flatten().map(|[file]| file);
        let listeners = self.surroundings.listeners.iter().map(|_| next().map(TcpListener::from));
        self.stage = listeners.collect::<Option<_>>().map_or(CommandStage::Running, CommandStage::Listening);
        let group = if matches!(self.stage, CommandStage::Running) { 0 } else { self.sandbox.pid as u32 };
        // Here and below, the host may be gone.
        _ = self.host.write_all(&group.to_be_bytes());
    }
}

impl Commands {
    pub fn new(obstacle: Option<String>) -> Self {
        let file_limit = getrlimit(Resource::Nofile);
        _ = setrlimit(Resource::Nofile, Rlimit { current: file_limit.maximum, ..file_limit });
        Self { obstacle, file_limit, running: Vec::new(), spare: SpareSandboxes::default() }
    }

    /// Returns once the host has closed `requests` and every command and sandbox has ended.
    pub fn serve(mut self, requests: BorrowedFd) -> io::Result<()> {
        let (mut requests, mounts) = (Some(requests), File::open("/proc/self/mountinfo")?);
        while requests.is_some() || !self.running.is_empty() {
            let awaited: Vec<_> = self.running.iter().map(Running::awaited).collect();
            let all = awaited.iter().flatten().chain(&requests);
            let mut polled: Vec<_> = all.map(|file| PollFd::new(file, PollFlags::IN)).collect();
            // Last, so that a poll which sees a request also sees every change of the mounts before it.
            polled.push(PollFd::new(&mounts, PollFlags::PRI));
            rustix::io::retry_on_intr(|| poll(&mut polled, None))?;
            let mut ready = polled.iter().map(|file| !file.revents().is_empty());
            let news: Vec<Vec<_>> = awaited.iter().map(|files| ready.by_ref().take(files.len()).collect()).collect();
            let (has_remounted, is_asked) = (ready.next_back() == Some(true), ready.next() == Some(true));

            self.collect_children();
            if has_remounted {
                self.spare.clear();
                self.running.iter_mut().for_each(|command| command.sandbox.is_outdated = true);
            }
            for (position, news) in news.into_iter().enumerate().rev() {
                self.follow(position, &news);
            }
            match requests.filter(|_| is_asked).map(descriptors::receive) {
                Some(Ok(Some(files))) => _ = self.accept(files),
                Some(Ok(None)) => requests = None,
                // The host finds the command's socket closed.
                Some(Err(_)) | None => {}
            }
            // An orphan of a killed run is known by its process 1, which must not outlast it.
            if requests.is_none() {
                self.spare.clear();
            }
        }
        while wait(0).is_ok() {}
        Ok(())
    }

    fn accept(&mut self, files: [OwnedFd; 6]) -> io::Result<()> {
        let surroundings: Surroundings = read_order(&files[0].try_clone()?.into())?;
        let assigned = self.assign(surroundings.mode, &files);
        let [_, host, report, ..] = files;
        let (host, reporter) = (UnixStream::from(host), Reporter(report.into()));
        match assigned {
            Ok((sandbox, control)) => {
                let (control, stage) = (Some(control), CommandStage::Starting);
                self.running.push(Running { surroundings, host, reporter, sandbox, control, stage });
                Ok(())
            }
            Err(error) => (&host).write_all(&[0, 0, 0, 0, reporter.exit_code(Err(error))]),
        }
    }

    /// Passes the host's files on to a sandbox.
    fn assign(&mut self, mode: ConfineMode, files: &[OwnedFd]) -> Result<(CommandSandbox, UnixStream)> {
        self.obstacle.as_ref().map_or(Ok(()), |reason| Err(anyhow!("{reason}")))?;
        let spare = (mode == ConfineMode::Enforce).then(|| self.spare.take()).flatten();
        let sandbox = spare.map_or_else(|| CommandSandbox::new(mode, self.file_limit), Ok)?;
        let (control, inner_end) = UnixStream::pair()?;
        let files: Vec<_> = [inner_end.as_fd()].into_iter().chain(files.iter().map(AsFd::as_fd)).collect();
        descriptors::send(&sandbox.assignments, &files)?;
        Ok((sandbox, control))
    }

    /// `news` says which of the command's [`Running::awaited`] are ready.
    fn follow(&mut self, position: usize, news: &[bool]) {
        if news[1..].contains(&true) {
            self.start_proxy(position);
        }
        let Some(code) = news[0].then(|| self.running[position].take_news()).flatten() else { return };
        let Running { mut host, sandbox, control, stage, .. } = self.running.remove(position);
        _ = host.write_all(&[code]);
        // The host learns of a proxy's end by the socket's, so that cannot be kept.
        if control.is_some() && matches!(stage, CommandStage::Listening(_)) {
            self.spare.add(sandbox, host);
        }
    }

    /// In a process of its own, since this one may have no threads. Without one, the command's connections are refused.
    fn start_proxy(&mut self, position: usize) {
        let stage = std::mem::replace(&mut self.running[position].stage, CommandStage::Running);
        if let (Ok(None), CommandStage::Listening(listeners)) = (fork(), stage) {
            // It keeps the host's socket open, and so the host waits for its reports.
            let command = self.running.remove(position);
            self.running.clear();
            self.spare.clear();
            let end = command.awaited()[0];
            proxy::serve(&command.surroundings, &listeners, end, &command.reporter);
            exit(0);
        }
    }

    /// Takes note of each sandbox and proxy that has ended.
    fn collect_children(&mut self) {
        while let Some(Waited { pid, status }) = wait(libc::WNOHANG).ok().filter(|waited| waited.pid != 0) {
            let command = self.running.iter_mut().find(|command| command.sandbox.pid == pid);
            command.into_iter().for_each(|command| command.sandbox.exit_code = Some(exit_code_of(status)));
        }
    }
}
