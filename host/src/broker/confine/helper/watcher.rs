//! The thread that builds one command's surroundings, starts its program there and watches it.

use std::fs::File;
use std::io::Write;
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::Sender;

use anyhow::{Context, Result};

use super::processes::CommandProcesses;
use super::program::{ProgramStart, not_started};
use super::{Groundwork, LOST, NEEDS_NAMESPACES, NOT_RUN, Reporter, check, mounts, network, restrict, trace};
use crate::broker::confine::protocol::{HelperReport, Order};
use crate::model::ConfineMode;

pub struct Watcher<'a> {
    pub groundwork: &'a Groundwork,
    pub order: &'a Order,
    pub host: &'a UnixStream,
    pub reporter: &'a Reporter,
    /// That of a command which has ended, if there is one, and then this command's own.
    pub network: Option<OwnedFd>,
    /// Whether the host has been told the command's process group.
    pub has_group: bool,
}

impl Watcher<'_> {
    /// Gives the exit code once every process of the command has ended. The thread cannot leave the namespaces that
    /// this puts it in, so it is of no further use.
    pub fn run(&mut self, mut streams: [OwnedFd; 3], to_proxy: Sender<Vec<TcpListener>>) -> Result<u8> {
        let Self { groundwork, order, reporter, mut host, .. } = *self;
        let call = &order.invocation;
        // Declared first, since the processes use it until they have ended.
        let start;
        // SAFETY: it takes no pointer.
        check(unsafe { libc::unshare(libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWIPC) }.into())
            .context(NEEDS_NAMESPACES)?;
        self.network = Some(network::enter(self.network.take())?);
        let mut processes = CommandProcesses::new().context("cannot start a process")?;
        let mounts = mounts::enter(order, processes.open_proc().context("cannot mount /proc")?)?;
        if let Err(error) = std::env::set_current_dir(&call.cwd) {
            let reason = format!("cannot run {} in its folder: {error}", call.program.display());
            reporter.send(&[HelperReport::NotStarted(reason)]);
            return Ok(NOT_RUN);
        }
        to_proxy.send(network::listen(&order.listeners)?)?;
        // The host's /dev/null is on a mount that lets its owner change it.
        if !restrict::is_file(&streams[0]) {
            streams[0] = File::open("/dev/null").context("cannot open /dev/null")?.into();
        }
        if order.mode == ConfineMode::Enforce {
            restrict::limit_files(order, &mounts, &streams)?;
        }
        drop(mounts);
        start = match ProgramStart::new(call, streams, host.as_fd(), groundwork.file_limit, &groundwork.watching) {
            Ok(start) => start,
            Err(error) => {
                reporter.send(&[not_started(&call.program, &error)]);
                return Ok(NOT_RUN);
            }
        };
        // SAFETY: the body only makes system calls.
        let program = unsafe { processes.start(0, || start.run()) }.context("cannot start a process")?;
        processes.add_to_group(program)?;
        trace::attach(program).context("the system does not let a process trace its child")?;
        self.has_group = true;
        // The host may be gone, and then the program does not start.
        _ = host.write_all(&(processes.first as u32).to_be_bytes());
        let status = trace::follow(program, order, groundwork.proc.as_fd(), reporter);
        drop(processes);
        reporter.send(start.failure().as_slice());
        Ok(status.map_or(LOST, exit_code_of))
    }
}

fn exit_code_of(status: libc::c_int) -> u8 {
    (if libc::WIFSIGNALED(status) { 128 + libc::WTERMSIG(status) } else { libc::WEXITSTATUS(status) }) as u8
}
