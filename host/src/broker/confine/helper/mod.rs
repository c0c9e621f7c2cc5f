//! The helper: a second copy of this program, which runs all of a run's confined commands.
//!
//! It has a user namespace of its own, and stays in the real network as the commands' only way to it. It lives for as
//! long as they do, so a command that outlives a killed run keeps its connections.
//!
//! Each command has two threads. One is its `proxy`. The other, its `watcher`, moves into new mount, network and IPC
//! namespaces, builds the file system, and starts the `processes` in a new process namespace. Process 1 only waits. The
//! next gives up all privilege and becomes the `program`. When that ends, so does process 1, and with it everything
//! that the program started.

mod commands;
mod mounts;
mod network;
mod processes;
mod program;
mod proxy;
mod restrict;
mod trace;
mod watcher;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::process::ExitCode;

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getegid, geteuid, getrlimit, setrlimit};
use seccompiler::BpfProgram;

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
    // SAFETY: no handler is installed. If it were ignored, no child could be waited for.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    Commands::new(Groundwork::new()).serve(io::stdin().as_fd());
    ExitCode::SUCCESS
}

/// What is the same for every command.
struct Groundwork {
    /// The user's own, which commands get back.
    file_limit: Rlimit,
    /// The filter that stops a program at the calls that are traced.
    watching: BpfProgram,
    /// The real `/proc`, which knows a command's processes by the ids that tracing gives.
    proc: File,
}

impl Groundwork {
    /// Changes this process, which must have one thread.
    fn new() -> Result<Self> {
        enter_user_namespace().context(NEEDS_NAMESPACES)?;
        restrict::limit_descendants()?;
        let file_limit = getrlimit(Resource::Nofile);
        _ = setrlimit(Resource::Nofile, Rlimit { current: file_limit.maximum, ..file_limit });
        Ok(Self { file_limit, watching: restrict::watching_filter()?, proc: File::open("/proc")? })
    }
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

/// A command's threads append to its report, in whole lines.
struct Reporter(File);

impl Reporter {
    fn send(&self, reports: &[HelperReport]) {
        let lines = reports.iter().filter_map(|report| serde_json::to_string(report).ok());
        // The host may be gone, and the command goes on without it.
        _ = (&self.0).write_all(lines.map(|line| line + "\n").collect::<String>().as_bytes());
    }
}

/// The result of a system call.
fn check(result: libc::c_long) -> io::Result<libc::c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
