//! Notes the paths and addresses that the program names, so that a refusal can say which it was.
//!
//! This only watches: the namespaces and Landlock refuse. It uses ptrace, because a seccomp notification can be
//! interrupted by a signal, which would fail a call that programs do not expect to fail.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ffi::OsStr;
use std::hash::BuildHasher;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use libc::{c_int, c_long, pid_t};

use super::{Reporter, Waited, check, wait};
use crate::broker::confine::protocol::{HelperReport, LastLink, Listener, NamedPath, PathUse};
use crate::model::Destination;

const PTRACE_GET_SYSCALL_INFO: c_long = 0x420e;
/// Divides the size of a page, and holds most paths.
const PIECE: u64 = 512;
/// Bounds the memory that is spent on not reporting a path twice.
const MOST_REMEMBERED: usize = 50_000;
const REPORTS_AT_ONCE: usize = 256;

/// Where a system call has a path, by the position of its arguments.
#[derive(Clone, Copy)]
enum PathArgument {
    Path(usize),
    /// A folder's descriptor, followed by a path from there.
    PathAt(usize),
    SocketAddress,
}

#[derive(Clone, Copy)]
enum CallPurpose {
    Always(PathUse, LastLink),
    /// Flags in this argument say whether a link is followed.
    Stat(usize),
    /// The flags of `open` follow the path.
    Open,
}

const LOOK: CallPurpose = CallPurpose::Always(PathUse::Look, LastLink::Followed);
const LOOK_AT_NAME: CallPurpose = CallPurpose::Always(PathUse::Look, LastLink::Itself);
const READ: CallPurpose = CallPurpose::Always(PathUse::Read, LastLink::Followed);
const WRITE: CallPurpose = CallPurpose::Always(PathUse::Write, LastLink::Followed);
const CHANGE_NAME: CallPurpose = CallPurpose::Always(PathUse::Write, LastLink::Itself);
const MAKE_FOLDER: CallPurpose = CallPurpose::Always(PathUse::MakeFolder, LastLink::Itself);

const CALLS: &[(c_long, PathArgument, CallPurpose)] = &[
    (libc::SYS_openat, PathArgument::PathAt(0), CallPurpose::Open),
    (libc::SYS_openat2, PathArgument::PathAt(0), LOOK),
    (libc::SYS_newfstatat, PathArgument::PathAt(0), CallPurpose::Stat(3)),
    (libc::SYS_statx, PathArgument::PathAt(0), CallPurpose::Stat(2)),
    (libc::SYS_faccessat, PathArgument::PathAt(0), LOOK),
    (libc::SYS_faccessat2, PathArgument::PathAt(0), LOOK),
    (libc::SYS_readlinkat, PathArgument::PathAt(0), LOOK_AT_NAME),
    (libc::SYS_chdir, PathArgument::Path(0), LOOK),
    (libc::SYS_execve, PathArgument::Path(0), READ),
    (libc::SYS_mkdirat, PathArgument::PathAt(0), MAKE_FOLDER),
    (libc::SYS_unlinkat, PathArgument::PathAt(0), CHANGE_NAME),
    (libc::SYS_fchmodat, PathArgument::PathAt(0), WRITE),
    (libc::SYS_truncate, PathArgument::Path(0), WRITE),
    (libc::SYS_symlinkat, PathArgument::PathAt(1), CHANGE_NAME),
    (libc::SYS_linkat, PathArgument::PathAt(2), CHANGE_NAME),
    (libc::SYS_renameat2, PathArgument::PathAt(0), CHANGE_NAME),
    (libc::SYS_renameat2, PathArgument::PathAt(2), CHANGE_NAME),
    (libc::SYS_connect, PathArgument::SocketAddress, CallPurpose::Always(PathUse::Connect, LastLink::Followed)),
];

#[cfg(target_arch = "x86_64")]
const OLDER_CALLS: &[(c_long, PathArgument, CallPurpose)] = &[
    (libc::SYS_open, PathArgument::Path(0), CallPurpose::Open),
    (libc::SYS_stat, PathArgument::Path(0), LOOK),
    (libc::SYS_lstat, PathArgument::Path(0), LOOK_AT_NAME),
    (libc::SYS_access, PathArgument::Path(0), LOOK),
    (libc::SYS_readlink, PathArgument::Path(0), LOOK_AT_NAME),
    (libc::SYS_mkdir, PathArgument::Path(0), MAKE_FOLDER),
    (libc::SYS_creat, PathArgument::Path(0), WRITE),
    (libc::SYS_unlink, PathArgument::Path(0), CHANGE_NAME),
    (libc::SYS_rmdir, PathArgument::Path(0), CHANGE_NAME),
    (libc::SYS_chmod, PathArgument::Path(0), WRITE),
    (libc::SYS_symlink, PathArgument::Path(1), CHANGE_NAME),
    (libc::SYS_rename, PathArgument::Path(0), CHANGE_NAME),
    (libc::SYS_rename, PathArgument::Path(1), CHANGE_NAME),
    (libc::SYS_renameat, PathArgument::PathAt(0), CHANGE_NAME),
    (libc::SYS_renameat, PathArgument::PathAt(2), CHANGE_NAME),
];
#[cfg(not(target_arch = "x86_64"))]
const OLDER_CALLS: &[(c_long, PathArgument, CallPurpose)] = &[];

/// The kernel's `ptrace_syscall_info`, as far as it is needed.
#[repr(C)]
#[derive(Default)]
struct SystemCall {
    header: [u64; 3],
    number: u64,
    arguments: [u64; 6],
}

/// Each with the position of its flags, if it is a kind of `stat` that has them.
pub fn watched_calls() -> impl Iterator<Item = (c_long, Option<usize>)> {
    let flags = |purpose| if let CallPurpose::Stat(position) = purpose { Some(position) } else { None };
    let naming = CALLS.iter().chain(OLDER_CALLS).map(move |(number, _, purpose)| (*number, flags(*purpose)));
    naming.chain([(libc::SYS_fchdir, None)])
}

pub fn attach(program: pid_t) -> io::Result<()> {
    let children = libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK | libc::PTRACE_O_TRACECLONE;
    steer(libc::PTRACE_SEIZE.into(), program, libc::PTRACE_O_TRACESECCOMP | children)
}

/// Returns the program's status once it has ended.
pub fn follow(program: pid_t, listeners: &[Listener], reporter: &Reporter) -> io::Result<c_int> {
    let (reported, unsent) = (HashSet::with_capacity(REPORTS_AT_ONCE), Vec::with_capacity(REPORTS_AT_ONCE));
    let mut notes =
        Notes { listeners, shared_cwd: std::env::current_dir().ok(), reported, addresses: HashSet::new(), unsent };
    loop {
        let Waited { pid, status } = wait(0)?;
        if libc::WIFSTOPPED(status) {
            let stops = [libc::SIGSTOP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];
            let (event, signal) = (status >> 16, libc::WSTOPSIG(status));
            if event == libc::PTRACE_EVENT_SECCOMP {
                notes.take(pid);
            }
            // This fails only if the thread was killed meanwhile.
            _ = match event {
                0 => steer(libc::PTRACE_CONT.into(), pid, signal),
                libc::PTRACE_EVENT_STOP if stops.contains(&signal) => steer(libc::PTRACE_LISTEN.into(), pid, 0),
                _ => steer(libc::PTRACE_CONT.into(), pid, 0),
            };
        } else if pid == program {
            reporter.send(&notes.unsent);
            return Ok(status);
        }
        if notes.unsent.len() >= REPORTS_AT_ONCE {
            reporter.send(&std::mem::take(&mut notes.unsent));
        }
    }
}

struct Notes<'a> {
    listeners: &'a [Listener],
    /// The working directory of every process, until one of them changes its own.
    shared_cwd: Option<PathBuf>,
    /// The hash of each path and its use, under a key that the program does not know.
    reported: HashSet<u64>,
    addresses: HashSet<SocketAddr>,
    unsent: Vec<HelperReport>,
}

impl Notes<'_> {
    fn take(&mut self, thread: pid_t) {
        let mut call = SystemCall::default();
        let (request, size) = (PTRACE_GET_SYSCALL_INFO, size_of::<SystemCall>());
        // SAFETY: the kernel writes at most `size` bytes to `call`.
        if unsafe { libc::syscall(libc::SYS_ptrace, request, c_long::from(thread), size, &raw mut call) } < 0 {
            return;
        }
        if [libc::SYS_chdir, libc::SYS_fchdir].contains(&(call.number as c_long)) {
            self.shared_cwd = None;
        }
        let (arguments, mut text) = (call.arguments, [0; libc::PATH_MAX as usize]);
        for (_, argument, purpose) in
            CALLS.iter().chain(OLDER_CALLS).filter(|(number, ..)| *number as u64 == call.number)
        {
            let (folder, position) = match *argument {
                PathArgument::Path(position) => (libc::AT_FDCWD, position),
                PathArgument::PathAt(position) => (arguments[position] as c_int, position + 1),
                PathArgument::SocketAddress => return self.take_address(thread, arguments[1], arguments[2]),
            };
            let has = |at: usize, flags: c_int| arguments[at] as c_int & flags != 0;
            let (used, last_link) = match *purpose {
                CallPurpose::Always(used, last_link) => (used, last_link),
                CallPurpose::Stat(at) if has(at, libc::AT_SYMLINK_NOFOLLOW) => (PathUse::Look, LastLink::Itself),
                CallPurpose::Stat(_) => (PathUse::Look, LastLink::Followed),
                CallPurpose::Open => {
                    let writes = has(position + 1, libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT);
                    let opened = if writes { PathUse::Write } else { PathUse::Read };
                    let used = if has(position + 1, libc::O_PATH) { PathUse::Look } else { opened };
                    (used, if has(position + 1, libc::O_NOFOLLOW) { LastLink::Itself } else { LastLink::Followed })
                }
            };
            self.take_path(thread, folder, read_text(thread, arguments[position], &mut text), used, last_link);
        }
    }

    fn take_path(&mut self, thread: pid_t, folder: c_int, text: &[u8], used: PathUse, last_link: LastLink) {
        let path = Path::new(OsStr::from_bytes(text));
        let is_read = matches!(used, PathUse::Look | PathUse::Read);
        let is_systems =
            ["/proc", "/sys", "/dev"].iter().any(|dir| path.starts_with(dir)) || (is_read && path.starts_with("/usr"));
        if text.is_empty() || (is_systems && path.components().all(|part| part != Component::ParentDir)) {
            return;
        }
        let base: io::Result<Cow<Path>> = match folder {
            _ if path.is_absolute() => Ok(Path::new("/").into()),
            libc::AT_FDCWD if let Some(cwd) = &self.shared_cwd => Ok(cwd.into()),
            libc::AT_FDCWD => std::fs::read_link(format!("/proc/{thread}/cwd")).map(Cow::from),
            _ => std::fs::read_link(format!("/proc/{thread}/fd/{folder}")).map(Cow::from),
        };
        let Some(base) = base.ok().filter(|base| base.is_absolute()) else { return };
        if self.reported.len() >= MOST_REMEMBERED {
            self.reported.clear();
        }
        if self.reported.insert(self.reported.hasher().hash_one((base.as_os_str(), text, used, last_link))) {
            let path = base.join(path).to_string_lossy().into_owned();
            self.unsent.push(HelperReport::Path(NamedPath { path, used, last_link }));
        }
    }

    fn take_address(&mut self, thread: pid_t, at: u64, length: u64) {
        let mut bytes = [0; size_of::<libc::sockaddr_un>()];
        let length = (length as u32 as usize).min(bytes.len());
        read_memory(thread, at, &mut bytes[..length]);
        let host = match c_int::from(u16::from_ne_bytes([bytes[0], bytes[1]])) {
            libc::AF_UNIX => {
                let path = bytes[2..].split(|byte| *byte == 0).next().unwrap_or_default();
                return self.take_path(thread, libc::AT_FDCWD, path, PathUse::Connect, LastLink::Followed);
            }
            libc::AF_INET => IpAddr::from(std::array::from_fn::<u8, 4, _>(|i| bytes[4 + i])),
            libc::AF_INET6 => IpAddr::from(std::array::from_fn::<u8, 16, _>(|i| bytes[8 + i])).to_canonical(),
            _ => return,
        };
        let address = SocketAddr::new(host, u16::from_be_bytes([bytes[2], bytes[3]]));
        // Resolvers ask on port 53, and try routes with ports 0, 9 and 65535.
        let is_probe = [0, 9, 53, 65535].contains(&address.port());
        // For `localhost`, programs try the IPv6 address first.
        let meant = if host == Ipv6Addr::LOCALHOST { Ipv4Addr::LOCALHOST.into() } else { host };
        let listeners = || self.listeners.iter().filter(|it| [host, meant].contains(&it.address.ip()));
        let is_served = listeners().any(|listener| listener.address.port() == address.port())
            || (host.is_loopback() && is_served_inside(address.port()));
        if !is_probe && !is_served && self.addresses.len() < MOST_REMEMBERED && self.addresses.insert(address) {
            let name = listeners().find_map(|listener| listener.leads_to.as_ref()).map(|to| to.host.clone());
            let host = name.unwrap_or_else(|| host.to_string());
            self.unsent.push(HelperReport::Bypass(Destination { host, port: address.port() }));
        }
    }
}

/// Whether one of the command's own processes listens on this port.
fn is_served_inside(port: u16) -> bool {
    const LISTENING: &str = "0A";
    let end = format!(":{port:04X}");
    let listens = |line: &str| {
        let mut fields = line.split_whitespace();
        fields.nth(1).is_some_and(|local| local.ends_with(&end)) && fields.nth(1) == Some(LISTENING)
    };
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(std::fs::read_to_string);
    tables.iter().flatten().any(|table| table.lines().any(listens))
}

/// A C string, or nothing if it cannot be read or is too long. No piece that is read crosses a page, since the next
/// page may not exist.
fn read_text(thread: pid_t, at: u64, room: &mut [u8]) -> &[u8] {
    let mut known = 0;
    while known < room.len() {
        let next = at.wrapping_add(known as u64);
        let end = room.len().min(known + (PIECE - next % PIECE) as usize);
        let read = read_memory(thread, next, &mut room[known..end]);
        match room[known..known + read].iter().position(|byte| *byte == 0) {
            Some(length) => return &room[..known + length],
            None if read == 0 => break,
            None => known += read,
        }
    }
    &[]
}

/// Gives the number of bytes that could be read.
fn read_memory(thread: pid_t, at: u64, into: &mut [u8]) -> usize {
    let local = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
    let remote = libc::iovec { iov_base: at as *mut libc::c_void, iov_len: into.len() };
    // SAFETY: the kernel writes only to `into`, and checks the other process's address itself.
    unsafe { libc::process_vm_readv(thread, &local, 1, &remote, 1, 0) }.max(0) as usize
}

fn steer(request: c_long, thread: pid_t, data: c_int) -> io::Result<()> {
    // SAFETY: the requests that come here take no pointer.
    check(unsafe { libc::syscall(libc::SYS_ptrace, request, c_long::from(thread), 0usize, c_long::from(data)) })
        .map(drop)
}
