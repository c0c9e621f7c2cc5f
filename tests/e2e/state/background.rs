//! Runs that a test interferes with while they are under way.

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Child, Output};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::support::{Project, Run, wait_until};

/// A declaration for `resources:`. The task makes `ID.started`, waits while the file `hold`
/// exists, and then adds a line to `ID.log`.
pub fn held_task(id: &str) -> String {
    let command = format!("touch {id}.started; while [ -e hold ]; do sleep 0.05; done; echo ran >> {id}.log");
    format!("  {id}:\n    kind: machine.task\n    with: {{ command: '{command}' }}\n")
}

/// Killed when dropped.
pub struct Background {
    child: Child,
    /// Files, since a pipe would stay open as long as any orphan lives.
    streams: [File; 2],
}

impl Background {
    pub fn start(project: &Project, args: &str) -> Self {
        let streams = [(); 2].map(|()| tempfile::tempfile().unwrap());
        let mut command = project.command(args);
        command.stdout(streams[0].try_clone().unwrap()).stderr(streams[1].try_clone().unwrap()).process_group(0);
        Self { child: command.spawn().unwrap(), streams }
    }

    /// Returns once the [`held_task`] of this id is waiting.
    pub fn held_at(project: &Project, args: &str, id: &str) -> Self {
        project.write("hold", "");
        Self::start(project, args).once(|| project.exists(&format!("{id}.started")))
    }

    /// Returns once `condition` holds, which must be before the run ends.
    #[track_caller]
    pub fn once(mut self, mut condition: impl FnMut() -> bool) -> Self {
        wait_until("the run gets there", || condition() || self.child.try_wait().unwrap().is_some());
        if !condition() {
            panic!("the run ended early:\n{}", self.wait().all());
        }
        self
    }

    /// As messages name it.
    pub fn holder(&self) -> String {
        format!("(pid {})", self.child.id())
    }

    /// As a terminal does: to the whole foreground group.
    pub fn ctrl_c(&self) {
        kill_process_group(Pid::from_child(&self.child), Signal::INT).unwrap();
    }

    /// SIGKILL, to Lectern alone.
    pub fn kill(self) {
        drop(self);
    }

    pub fn wait(mut self) -> Run {
        wait_until("the run ends", || self.child.try_wait().unwrap().is_some());
        let [stdout, stderr] = self.streams.each_mut().map(|file| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
            bytes
        });
        Output { status: self.child.wait().unwrap(), stdout, stderr }.into()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// Lets held tasks go, and waits until no process works in the project's folder.
pub fn await_children(project: &Project) {
    _ = fs::remove_file(project.path("hold"));
    let root = project.root().canonicalize().unwrap();
    wait_until("the children end", || {
        let mut processes = fs::read_dir("/proc").unwrap().flatten();
        !processes.any(|process| fs::read_link(process.path().join("cwd")).is_ok_and(|dir| dir.starts_with(&root)))
    });
}
