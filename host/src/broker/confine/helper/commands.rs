//! The helper's loop: it starts commands, wakes their proxies and reports their ends.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, anyhow};
use libc::pid_t;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, PidfdFlags, Resource, Rlimit, getrlimit, pidfd_open, setrlimit};

use super::init::{self, Connections};
use super::{LOST, NEEDS_NAMESPACES, Reporter, check, exit_code_of, fork, proxy, wait};
use crate::broker::confine::descriptors;
use crate::broker::confine::protocol::Order;

pub struct Commands {
    /// Why none can be confined.
    obstacle: Option<String>,
    /// The user's own, which commands get back.
    file_limit: Rlimit,
    running: Vec<Running>,
    /// The networks of commands that have ended.
    spare_networks: VecDeque<OwnedFd>,
    proxies: Vec<pid_t>,
}

struct Running {
    order: Order,
    host: UnixStream,
    reporter: Reporter,
    pid: pid_t,
    /// Readable once process 1 has ended, and so has every other process of the command.
    ended: OwnedFd,
    control: UnixStream,
    network: Option<OwnedFd>,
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
    /// `ended` is first, so that a poll which sees the end also sees every connection made before it.
    fn awaited(&self) -> Vec<BorrowedFd<'_>> {
        let others = match &self.stage {
            CommandStage::Starting => vec![self.control.as_fd()],
            CommandStage::Listening(listeners) => listeners.iter().map(AsFd::as_fd).collect(),
            CommandStage::Running => Vec::new(),
        };
        [vec![self.ended.as_fd()], others].concat()
    }

    /// Without the listeners, process 1 has failed and said why.
    fn take_listeners(&mut self) {
        let next = || descriptors::receive(&self.control).ok().flatten().map(|[file]| file);
        self.network = next();
        let listeners = self.order.listeners.iter().map(|_| next().map(TcpListener::from));
        self.stage = listeners.collect::<Option<_>>().map_or(CommandStage::Running, CommandStage::Listening);
        let group = if matches!(self.stage, CommandStage::Running) { 0 } else { self.pid as u32 };
        // Here and below, the host may be gone.
        _ = self.host.write_all(&group.to_be_bytes());
    }
}

impl Commands {
    pub fn new(obstacle: Option<String>) -> Self {
        let file_limit = getrlimit(Resource::Nofile);
        _ = setrlimit(Resource::Nofile, Rlimit { current: file_limit.maximum, ..file_limit });
        Self { obstacle, file_limit, running: Vec::new(), spare_networks: VecDeque::new(), proxies: Vec::new() }
    }

    /// Returns once the host has closed `requests` and every command has ended.
    pub fn serve(mut self, requests: BorrowedFd) -> io::Result<()> {
        let mut requests = Some(requests);
        while requests.is_some() || !self.running.is_empty() {
            let awaited: Vec<_> = self.running.iter().map(Running::awaited).collect();
            let all = awaited.iter().flatten().chain(&requests);
            let mut polled: Vec<_> = all.map(|file| PollFd::new(file, PollFlags::IN)).collect();
            rustix::io::retry_on_intr(|| poll(&mut polled, None))?;
            let mut ready = polled.iter().map(|file| !file.revents().is_empty());
            let news: Vec<Vec<_>> = awaited.iter().map(|files| ready.by_ref().take(files.len()).collect()).collect();
            let is_asked = ready.next() == Some(true);

            for (position, news) in news.into_iter().enumerate().rev() {
                self.follow(position, &news);
            }
            match requests.filter(|_| is_asked).map(descriptors::receive) {
                Some(Ok(Some(files))) => _ = self.accept(files),
                Some(Ok(None)) => requests = None,
                // The host finds the command's socket closed.
                Some(Err(_)) | None => {}
            }
            // SAFETY: the pointer may be null.
            self.proxies.retain(|proxy| unsafe { libc::waitpid(*proxy, std::ptr::null_mut(), libc::WNOHANG) } == 0);
        }
        Ok(())
    }

    fn accept(&mut self, [host, report, stdin, stdout, stderr]: [OwnedFd; 5]) -> io::Result<()> {
        let (host, reporter, mut line) = (UnixStream::from(host), Reporter(report.into()), Vec::new());
        BufReader::new(&host).read_until(b'\n', &mut line)?;
        let order = serde_json::from_slice(&line)?;
        match self.start(&order, &host, [stdin, stdout, stderr], &reporter) {
            Ok((pid, ended, control)) => {
                let (network, stage) = (None, CommandStage::Starting);
                self.running.push(Running { order, host, reporter, pid, ended, control, network, stage });
                Ok(())
            }
            Err(error) => (&host).write_all(&[0, 0, 0, 0, reporter.exit_code(Err(error))]),
        }
    }

    fn start(
        &mut self,
        order: &Order,
        host: &UnixStream,
        streams: [OwnedFd; 3],
        reporter: &Reporter,
    ) -> Result<(pid_t, OwnedFd, UnixStream)> {
        self.obstacle.as_ref().map_or(Ok(()), |reason| Err(anyhow!("{reason}")))?;
        let (control, inner_end) = UnixStream::pair()?;
        let spare_network = self.spare_networks.pop_front();
        let connections = Connections { host: host.try_clone()?, control: inner_end, streams, spare_network };
        let flags = (libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWIPC | libc::SIGCHLD) as libc::c_ulong;
        // SAFETY: with no new stack this is a fork, and the process has one thread.
        let pid = check(unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) })
            .context(NEEDS_NAMESPACES)? as pid_t;
        let Some(child) = Pid::from_raw(pid) else {
            drop(control);
            self.close_files();
            let limited = setrlimit(Resource::Nofile, self.file_limit).map_err(anyhow::Error::from);
            reporter.exit(limited.and_then(|()| init::run(order, connections, reporter)));
        };
        Ok((pid, pidfd_open(child, PidfdFlags::empty())?, control))
    }

    /// `news` says which of the command's [`Running::awaited`] are ready.
    fn follow(&mut self, position: usize, news: &[bool]) {
        let (has_ended, is_called) = (news[0], news[1..].contains(&true));
        match self.running[position].stage {
            CommandStage::Starting if is_called || has_ended => self.running[position].take_listeners(),
            CommandStage::Listening(_) if is_called => self.start_proxy(position),
            _ => {}
        }
        if has_ended {
            let Running { pid, mut host, network, .. } = self.running.remove(position);
            _ = host.write_all(&[wait(pid).map_or(LOST, |waited| exit_code_of(waited.status))]);
            self.spare_networks.extend(network);
        }
    }

    /// In a process of its own, since this one may have no threads. Without one, the command's connections are refused.
    fn start_proxy(&mut self, position: usize) {
        let stage = std::mem::replace(&mut self.running[position].stage, CommandStage::Running);
        match (fork(), stage) {
            (Ok(None), CommandStage::Listening(listeners)) => {
                // It keeps the host's socket open, and so the host waits for its reports.
                let command = self.running.remove(position);
                self.close_files();
                proxy::serve(&command.order, &listeners, &command.control, &command.reporter);
                command.reporter.exit(Ok(0));
            }
            (proxy, _) => self.proxies.extend(proxy.ok().flatten()),
        }
    }

    /// For a process that was forked, which must not keep other commands' sockets open.
    fn close_files(&mut self) {
        self.running.clear();
        self.spare_networks.clear();
    }
}
