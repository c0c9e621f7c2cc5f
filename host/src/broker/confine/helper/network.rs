//! The command's own network, and the ports in it that lead to the helper.

use std::fs::{self, File};
use std::io;
use std::net::{TcpListener, UdpSocket};
use std::os::fd::{AsRawFd, OwnedFd};

use anyhow::{Context, Result};

use super::check;
use crate::broker::confine::protocol::Listener;

/// Enters a network that no other process is in, and gives its namespace. Making and ending one is the slowest part
/// of confinement, so it takes the `spare` of a command that has ended, unless that left a connection behind.
pub fn enter(spare: Option<OwnedFd>) -> Result<OwnedFd> {
    // SAFETY: it takes no pointer.
    let join = |spare: &OwnedFd| unsafe { libc::setns(spare.as_raw_fd(), libc::CLONE_NEWNET) } == 0;
    if let Some(spare) = spare.filter(|spare| join(spare) && has_no_connections()) {
        return Ok(spare);
    }
    // SAFETY: it takes no pointer.
    check(unsafe { libc::unshare(libc::CLONE_NEWNET) }.into()).context(super::NEEDS_NAMESPACES)?;
    start_loopback().context("cannot start the loopback interface")?;
    Ok(File::open("/proc/self/ns/net")?.into())
}

/// Only TCP sockets outlive their processes. `tw` counts the closed ones of both versions of IP.
fn has_no_connections() -> bool {
    let [four, six] = ["/proc/self/net/sockstat", "/proc/self/net/sockstat6"].map(fs::read_to_string);
    four.is_ok_and(|counts| counts.contains("TCP: inuse 0 ") && counts.contains(" tw 0 "))
        && six.map_or(true, |counts| counts.contains("TCP6: inuse 0\n"))
}

pub fn listen(wanted: &[Listener]) -> Result<Vec<TcpListener>> {
    let bind = |it: &Listener| {
        let listener = TcpListener::bind(it.address).with_context(|| format!("cannot listen on {}", it.address))?;
        listener.set_nonblocking(true)?;
        Ok(listener)
    };
    wanted.iter().map(bind).collect()
}

fn start_loopback() -> io::Result<()> {
    let socket = UdpSocket::bind("0.0.0.0:0")?;
    // SAFETY: all zeroes are a valid `ifreq`, and the request takes a pointer to one.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|letter| letter as libc::c_char));
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        check(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request).into()).map(drop)
    }
}
