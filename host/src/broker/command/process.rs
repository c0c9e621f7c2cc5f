//! A process on this machine, confined or not.

use std::fs::File;
use std::io;
use std::os::unix::process::ExitStatusExt;

use rustix::process::{Pid, Signal, kill_process_group};

use crate::broker::confine::{ConfinedProcess, ProgramCall};

/// In a group of its own, so that the terminal's Ctrl-C reaches it once, through Lectern.
pub(super) enum Process {
    /// With its id, since `Child::id` gives none once it has ended.
    Plain(tokio::process::Child, Option<u32>),
    Confined(ConfinedProcess),
}

impl Process {
    pub fn plain(invocation: &ProgramCall, [stdin, stdout, stderr]: [File; 3]) -> io::Result<Self> {
        let ProgramCall { program, args, env, cwd } = invocation;
        let mut command = tokio::process::Command::new(program);
        command.args(args).env_clear().envs(env).current_dir(cwd);
        command.stdin(stdin).stdout(stdout).stderr(stderr).process_group(0);
        let child = crate::open_files::spawn(&mut command)?;
        let id = child.id();
        Ok(Self::Plain(child, id))
    }

    /// The id of its group, and of that group's first process.
    pub fn id(&self) -> Option<u32> {
        match self {
            Self::Plain(_, id) => *id,
            Self::Confined(process) => process.group,
        }
    }

    /// Call this once its id is noted.
    pub async fn release(&mut self) {
        if let Self::Confined(process) = self {
            process.release().await;
        }
    }

    /// Sends it to the whole group.
    pub fn signal(&mut self, signal: Signal) {
        if let Self::Confined(process) = self {
            process.note_signal();
        }
        _ = self.id().and_then(|group| Pid::from_raw(group as i32)).map(|group| kill_process_group(group, signal));
    }

    /// The exit code. This may be dropped, and called again.
    pub async fn wait(&mut self) -> io::Result<i32> {
        match self {
            Self::Plain(child, _) => {
                let status = child.wait().await?;
                Ok(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()))
            }
            Self::Confined(process) => process.wait().await,
        }
    }
}
