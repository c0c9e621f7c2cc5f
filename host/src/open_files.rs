//! The process's limit on open files. A large fleet raises it, and children still get the one that the user set,
//! since a program that uses `select`, or closes every possible descriptor, breaks or crawls under a high one.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Output, Stdio};
use std::sync::{PoisonError, RwLock};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const HIGHEST: u64 = 1 << 16;

/// The user's limit, once it has been raised. It is held while a child starts, so that none sees the change.
static ORIGINAL: RwLock<Option<Rlimit>> = RwLock::new(None);

pub(crate) fn limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(HIGHEST)
}

/// Raises the soft limit as far as the hard one allows.
pub(crate) fn raise_limit() {
    let mut original = ORIGINAL.write().unwrap_or_else(PoisonError::into_inner);
    let now = getrlimit(Resource::Nofile);
    let wanted = now.maximum.unwrap_or(HIGHEST).min(HIGHEST);
    if limit() < wanted && setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..now }).is_ok() {
        original.get_or_insert(now);
    }
}

/// [`tokio::process::Command::spawn`], under the user's limit.
pub(crate) fn spawn(command: &mut tokio::process::Command) -> io::Result<tokio::process::Child> {
    let original = ORIGINAL.read().unwrap_or_else(PoisonError::into_inner);
    impose(*original, command.as_std_mut());
    command.spawn()
}

/// [`Command::output`], under the user's limit.
pub(crate) fn output(command: &mut Command) -> io::Result<Output> {
    let original = ORIGINAL.read().unwrap_or_else(PoisonError::into_inner);
    impose(*original, command);
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    drop(original);
    child.wait_with_output()
}

/// Without a limit it adds no hook, which would rule out the quicker `posix_spawn`.
fn impose(limit: Option<Rlimit>, command: &mut Command) {
    if let Some(limit) = limit {
        // SAFETY: the hook makes one system call, and neither allocates nor takes a lock.
        unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nofile, limit)?)) };
    }
}
