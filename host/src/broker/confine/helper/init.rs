//! A command's process 1, which builds its surroundings and then watches the program.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use rustix::process::{Signal, set_parent_process_death_signal, setpgid};

use super::{LOST, NOT_RUN, Reporter, check, exit_code_of, fork, mounts, network, restrict, trace};
use crate::broker::confine::descriptors;
use crate::broker::confine::protocol::{HelperReport, Order};

/// What process 1 is given.
pub struct Connections {
    pub host: UnixStream,
    /// Takes the network and its listeners to the helper, which learns of the command's end when this closes.
    pub control: UnixStream,
    pub streams: [OwnedFd; 3],
    pub spare_network: Option<OwnedFd>,
}

pub fn run(order: &Order, connections: Connections, reporter: &Reporter) -> Result<u8> {
    let Connections { mut host, control, streams, spare_network } = connections;
    set_parent_process_death_signal(Some(Signal::KILL))?;
    setpgid(None, None)?;
    for (number, stream) in (0..).zip(streams) {
        // SAFETY: it takes no pointer, and replaces only a standard stream.
        check(unsafe { libc::dup2(stream.as_raw_fd(), number) }.into())?;
    }
    let network = network::enter(spare_network)?;
    mounts::enter(order)?;
    if let Err(error) = std::env::set_current_dir(&order.invocation.cwd) {
        let reason = format!("cannot run {} in its folder: {error}", order.invocation.program.display());
        reporter.send(&[HelperReport::NotStarted(reason)]);
        return Ok(NOT_RUN);
    }
    let listeners = network::listen(&order.listeners)?;
    let (mut gate, mut opener) = io::pipe()?;
    let Some(program) = fork().context("cannot start a process")? else {
        drop((host, control, network, listeners, opener));
        let waited = gate.read_exact(&mut [0]).map_err(anyhow::Error::from);
        reporter.exit(waited.and_then(|()| become_program(order, reporter)));
    };
    trace::attach(program).context("the system does not let a process trace its child")?;
    for file in [network].into_iter().chain(listeners.into_iter().map(OwnedFd::from)) {
        descriptors::send(&control, &[file.as_fd()])?;
    }
    host.read_exact(&mut [0])?;
    opener.write_all(&[0])?;
    Ok(trace::follow(program, order, reporter).map_or(LOST, exit_code_of))
}

fn become_program(order: &Order, reporter: &Reporter) -> Result<u8> {
    let invocation = &order.invocation;
    let mut command = Command::new(&invocation.program);
    command.args(&invocation.args).env_clear().envs(&invocation.env);
    // The inherited /dev/null is on a mount that lets its owner change it.
    if !restrict::is_file(io::stdin()) {
        command.stdin(Stdio::null());
    }
    restrict::apply(order)?;
    let error = command.exec();
    let cause =
        if error.kind() == io::ErrorKind::NotFound { "; confinement may be hiding its interpreter" } else { "" };
    reporter.send(&[HelperReport::NotStarted(format!("cannot run {}: {error}{cause}", invocation.program.display()))]);
    Ok(NOT_RUN)
}
