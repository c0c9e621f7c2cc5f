//! The helper: a second copy of this program, which runs all of a run's confined commands.
//!
//! It has a user namespace of its own, and stays in the real network as the commands' only way to it. It lives for as
//! long as they do, so a command that outlives a killed run keeps its connections.
//!
//! A command runs alone in a sandbox, which is a process 1 with its own mount, process, network and IPC namespaces.
//! That sets up the command's file system, starts the program there with no privilege, and watches it. When the program
//! ends, process 1 kills all that it started. A sandbox takes longer to make than all the rest, so one in which nothing
//! is left serves a later command.

mod commands;
mod file_system;
mod init;
mod mounts;
mod network;
mod program;
mod proxy;
mod restrict;
mod sandboxes;
mod starter;
mod trace;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::process::ExitCode;

use anyhow::{Context, Result};
use rustix::process::{getegid, geteuid};

use self::commands::Commands;
use super::protocol::HelperReport;

/// The report says why.
const NOT_RUN: u8 = 126;
/// The program ran, but how it ended is not known.
const LOST: u8 = 125;
const NEEDS_NAMESPACES: &str = "the system does not let this user make namespaces \
    (see the sysctls user.max_user_namespaces and kernel.apparmor_restrict_unprivileged_userns, or the container's settings)";

/// The host's requests arrive on standard input.
pub fn main() -> ExitCode {
    // If the run was started with the first three ignored, no child could be waited for or would hear an interrupt.
    // Rust handles the others, and a process 1 gets from its programs only the signals that it handles.
    for signal in [libc::SIGCHLD, libc::SIGINT, libc::SIGTERM, libc::SIGSEGV, libc::SIGBUS] {
        // SAFETY: it only restores the default action.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    let prepared = enter_user_namespace().context(NEEDS_NAMESPACES).and_then(|()| restrict::limit_descendants());
    let obstacle = prepared.err().map(|error| format!("{error:#}"));
    Commands::new(obstacle).serve(io::stdin().as_fd()).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// As the same user and group.
fn enter_user_namespace() -> io::Result<()> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    // SAFETY: it takes no pointer.
    check(unsafe { libc::unshare(libc::CLONE_NEWUSER) }.into())?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

/// All of a command's processes append to its report, in whole lines.
struct Reporter(File);

impl Reporter {
    fn send(&self, reports: &[HelperReport]) {
        let lines = reports.iter().filter_map(|report| serde_json::to_string(report).ok());
        // The host may be gone, and the command goes on without it.
        _ = (&self.0).write_all(lines.map(|line| line + "\n").collect::<String>().as_bytes());
    }

    fn exit_code(&self, result: Result<u8>) -> u8 {
        result.unwrap_or_else(|error| self.not_run(HelperReport::Unconfinable(format!("{error:#}"))))
    }

    fn not_run(&self, why: HelperReport) -> u8 {
        self.send(&[why]);
        NOT_RUN
    }
}

/// Ends a process that was forked.
fn exit(code: u8) -> ! {
    // SAFETY: it takes no pointer, and skips only handlers that belong to the first process.
    unsafe { libc::_exit(code.into()) }
}

/// The child's id, or None in the child.
fn fork() -> io::Result<Option<libc::pid_t>> {
    // SAFETY: only processes with one thread come here.
    let pid = check(unsafe { libc::fork() }.into())?;
    Ok((pid != 0).then_some(pid as libc::pid_t))
}

struct Waited {
    pid: libc::pid_t,
    status: libc::c_int,
}

/// Waits for news of any child or traced thread, with these options of `waitpid`.
fn wait(options: libc::c_int) -> io::Result<Waited> {
    loop {
        let mut status = 0;
        // SAFETY: the pointer is to a local.
        match check(unsafe { libc::waitpid(-1, &mut status, libc::__WALL | options) }.into()) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            waited => return waited.map(|pid| Waited { pid: pid as libc::pid_t, status }),
        }
    }
}

fn exit_code_of(status: libc::c_int) -> u8 {
    (if libc::WIFSIGNALED(status) { 128 + libc::WTERMSIG(status) } else { libc::WEXITSTATUS(status) }) as u8
}

/// The result of a system call.
fn check(result: libc::c_long) -> io::Result<libc::c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
