//! The command's own network, and the ports in it that lead to the helper.

use std::fs;
use std::io;
use std::net::{TcpListener, UdpSocket};
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};

use super::check;
use crate::broker::confine::protocol::Listener;

/// Of the network that `process` is in. Only TCP sockets outlive their processes, and `tw` counts the closed ones of
/// both versions of IP.
pub fn has_no_connections(process: libc::pid_t) -> bool {
    let [four, six] = ["sockstat", "sockstat6"].map(|name| fs::read_to_string(format!("/proc/{process}/net/{name}")));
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

pub fn start_loopback() -> io::Result<()> {
    let socket = UdpSocket::bind("0.0.0.0:0")?;
    // SAFETY: all zeroes are a valid `ifreq`, and the request takes a pointer to one.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|letter| letter as libc::c_char));
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        check(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request).into()).map(drop)
    }
}
