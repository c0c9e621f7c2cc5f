//! The helper's sandboxes. Each is a process 1 in namespaces of its own, and runs one command at a time.

use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result};
use libc::pid_t;
use rustix::process::{Pid, PidfdFlags, Rlimit, pidfd_open};

use super::{NEEDS_NAMESPACES, check, exit, init, network};
use crate::broker::confine::protocol::NO_MORE_SIGNALS;
use crate::model::ConfineMode;

/// Dropping it ends process 1, once that has no command.
pub struct CommandSandbox {
    /// That of process 1, and of the process group that each of its commands starts in.
    pub pid: pid_t,
    /// Readable once process 1 has ended, and so has every other process of the sandbox.
    pub ended: OwnedFd,
    pub exit_code: Option<u8>,
    pub assignments: UnixStream,
    /// Whether the system has mounted or unmounted something since the sandbox took its copy of the mounts.
    pub is_outdated: bool,
}

impl CommandSandbox {
    /// `file_limit` is the one that its commands get.
    pub fn new(mode: ConfineMode, file_limit: Rlimit) -> Result<Self> {
        let (assignments, inner_end) = UnixStream::pair()?;
        let namespaces = libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWNET | libc::CLONE_NEWIPC;
        let flags = (namespaces | libc::SIGCHLD) as libc::c_ulong;
        // SAFETY: with no new stack this is a fork, and the process has one thread.
        let pid = check(unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) })
            .context(NEEDS_NAMESPACES)? as pid_t;
        let Some(child) = Pid::from_raw(pid) else {
            // SAFETY: neither takes a pointer, and this process never returns to the owners of what is closed.
            unsafe {
                libc::dup2(inner_end.as_raw_fd(), 0);
                libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, 0);
            }
            exit(init::serve(io::stdin().as_fd(), mode, file_limit));
        };
        let ended = pidfd_open(child, PidfdFlags::empty())?;
        Ok(Self { pid, ended, exit_code: None, assignments, is_outdated: false })
    }
}

/// Those whose command has ended, each with the socket to the host for that command.
#[derive(Default)]
pub struct SpareSandboxes(Vec<(CommandSandbox, UnixStream)>);

impl SpareSandboxes {
    pub fn add(&mut self, sandbox: CommandSandbox, host: UnixStream) {
        if !sandbox.is_outdated && host.shutdown(Shutdown::Write).and_then(|()| host.set_nonblocking(true)).is_ok() {
            self.0.push((sandbox, host));
        }
    }

    /// One that no signal for its last command can still reach, and in which that left no connection behind.
    pub fn take(&mut self) -> Option<CommandSandbox> {
        for position in (0..self.0.len()).rev() {
            let mut answer = [0];
            if self.0[position].1.read(&mut answer).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
                continue;
            }
            let (sandbox, _) = self.0.remove(position);
            if answer == [NO_MORE_SIGNALS] && network::has_no_connections(sandbox.pid) {
                return Some(sandbox);
            }
        }
        None
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}
