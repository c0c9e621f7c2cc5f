//! Process 1 of a sandbox. For one command after another, it sets up the file system and then watches the program.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, anyhow};
use rustix::process::{Resource, Rlimit, Signal, set_parent_process_death_signal, setpgid, setrlimit};

use super::file_system::FileSystem;
use super::program::{ProgramStart, not_started};
use super::starter::Starter;
use super::{LOST, NOT_RUN, Reporter, exit_code_of, network, restrict, trace};
use crate::broker::confine::descriptors;
use crate::broker::confine::protocol::{HelperReport, Order, read_order};
use crate::model::ConfineMode;

/// What the helper passes for one command.
struct Assignment {
    /// Takes the listeners to the helper, and then the exit code if the sandbox can be used again.
    control: UnixStream,
    order: File,
    host: OwnedFd,
    streams: [OwnedFd; 3],
}

struct ProcessOne {
    file_system: FileSystem,
    starter: Starter,
}

/// Returns once `assignments` has closed, or with the exit code of a command after which the sandbox is of no use.
/// All of its commands have this `mode`.
pub fn serve(assignments: BorrowedFd, mode: ConfineMode, file_limit: Rlimit) -> u8 {
    let mut prepared = ProcessOne::new(mode, file_limit);
    while let Ok(Some([control, order, host, report, stdin, stdout, stderr])) = descriptors::receive(assignments) {
        let (control, order, streams) = (control.into(), order.into(), [stdin, stdout, stderr]);
        let (assignment, reporter) = (Assignment { control, order, host, streams }, Reporter(report.into()));
        let process = prepared.as_mut().map_err(|error| anyhow!("{error:#}"));
        if let Some(last) = process.and_then(|process| process.run(assignment, &reporter)).transpose() {
            return reporter.exit_code(last);
        }
    }
    NOT_RUN
}

impl ProcessOne {
    fn new(mode: ConfineMode, file_limit: Rlimit) -> Result<Self> {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        setpgid(None, None)?;
        setrlimit(Resource::Nofile, file_limit)?;
        let starter = Starter::new().context("cannot start a thread")?;
        network::start_loopback().context("cannot start the loopback interface")?;
        Ok(Self { file_system: FileSystem::enter(mode)?, starter })
    }

    /// Gives the exit code if it is for this process to end with.
    fn run(&mut self, assignment: Assignment, reporter: &Reporter) -> Result<Option<u8>> {
        let Assignment { mut control, order, host, mut streams } = assignment;
        let order: Order = read_order(&order)?;
        let (call, is_enforced) = (&order.invocation, order.surroundings.mode == ConfineMode::Enforce);
        self.file_system.show(&order.nodes)?;
        if let Err(error) = std::env::set_current_dir(&call.cwd) {
            let reason = format!("cannot run {} in its folder: {error}", call.program.display());
            return Ok(Some(reporter.not_run(HelperReport::NotStarted(reason))));
        }
        // The host's /dev/null is on a mount that lets its owner change it.
        if !restrict::is_file(&streams[0]) {
            streams[0] = File::open("/dev/null").context("cannot open /dev/null")?.into();
        }
        let file_rules = is_enforced.then(|| restrict::file_rules(&self.file_system, &streams)).transpose()?;
        let listeners = network::listen(&order.surroundings.listeners)?;
        let start = match ProgramStart::new(call, streams, host.as_fd(), file_rules.as_ref().map(AsFd::as_fd)) {
            Ok(start) => start,
            Err(error) => return Ok(Some(reporter.not_run(not_started(&call.program, &error)))),
        };
        let code = self.starter.run(&start, |program| {
            trace::attach(program).context("the system does not let a process trace its child")?;
            listeners.into_iter().try_for_each(|listener| descriptors::send(&control, &[listener.as_fd()]))?;
            Ok(trace::follow(program, &order.surroundings.listeners, reporter).map_or(LOST, exit_code_of))
        })?;
        reporter.send(start.failure().as_slice());
        drop(start);
        let is_reusable = is_enforced && has_no_ipc_objects() && control.write_all(&[code]).is_ok();
        Ok((!is_reusable).then_some(code))
    }
}

/// These outlive their processes. Each table has a heading, unless the kernel lacks System V IPC.
fn has_no_ipc_objects() -> bool {
    ["/proc/sysvipc/shm", "/proc/sysvipc/sem", "/proc/sysvipc/msg"].iter().all(|table| {
        match fs::read_to_string(table) {
            Ok(text) => text.lines().count() == 1,
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        }
    })
}
