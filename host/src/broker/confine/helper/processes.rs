//! The processes that one watcher starts, in a process namespace of their own.
//!
//! They share the helper's memory, since copying it takes longer than all the rest of confinement.

use std::ffi::c_void;
use std::io::{self, PipeWriter};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};

use libc::{c_int, c_long, c_uint, pid_t};

use super::check;

const STACK_SIZE: usize = 64 << 10;

type ProcessBody<'a> = Box<dyn Fn() -> c_int + 'a>;

/// What a process needs of the helper's memory for as long as it runs.
struct ProcessMemory<'a> {
    body: Box<ProcessBody<'a>>,
    stack: Box<[MaybeUninit<u128>]>,
}

/// Dropping this ends every process of the namespace, and waits for that.
pub struct CommandProcesses<'a> {
    /// Process 1 of the namespace, and the id of the command's process group.
    pub first: pid_t,
    /// Process 1 ends when this closes, also if the helper is killed. The kernel then kills the others.
    keeps_alive: Option<PipeWriter>,
    memory: Vec<ProcessMemory<'a>>,
}

pub struct Waited {
    pub pid: pid_t,
    pub status: c_int,
}

impl<'a> CommandProcesses<'a> {
    /// The calling thread must have made a process namespace for its children, and have none yet.
    pub fn new() -> io::Result<Self> {
        let (alive, keeps_alive) = io::pipe()?;
        let mut processes = Self { first: 0, keeps_alive: Some(keeps_alive), memory: Vec::new() };
        let alive_number = alive.as_raw_fd();
        // The command must not be able to run one of the helper's signal handlers in process 1.
        let mask = set_blocked_signals(u64::MAX);
        // SAFETY: the body only makes system calls.
        let first = unsafe { processes.start(0, move || idle(alive_number)) };
        set_blocked_signals(mask);
        processes.first = first?;
        processes.add_to_group(processes.first)?;
        Ok(processes)
    }

    /// # Safety
    ///
    /// `body` runs with this thread's thread-local storage, and can be killed at any point. It must not allocate, take
    /// a lock or panic.
    pub unsafe fn start(&mut self, flags: c_int, body: impl Fn() -> c_int + 'a) -> io::Result<pid_t> {
        extern "C" fn enter(body: *mut c_void) -> c_int {
            // SAFETY: it points to the `body` of a `ProcessMemory`, which is kept until the process has ended.
            unsafe { (*body.cast::<ProcessBody>())() }
        }
        let stack = Box::new_uninit_slice(STACK_SIZE / size_of::<u128>());
        let memory = self.memory.push_mut(ProcessMemory { body: Box::new(Box::new(body)), stack });
        let (top, body) = (memory.stack.as_mut_ptr_range().end.cast(), (&raw mut *memory.body).cast());
        // SAFETY: the stack and the body outlive the process, and the caller vouches for the body.
        check(unsafe { libc::clone(enter, top, flags | libc::CLONE_VM | libc::SIGCHLD, body) }.into())
            .map(|pid| pid as pid_t)
    }

    pub fn add_to_group(&self, process: pid_t) -> io::Result<()> {
        // SAFETY: it takes no pointer.
        check(unsafe { libc::setpgid(process, self.first) }.into()).map(drop)
    }

    /// What `fsopen` gives for a `/proc` of this namespace, which only a process inside it can ask for.
    pub fn open_proc(&mut self) -> io::Result<OwnedFd> {
        let result = Arc::new(AtomicI32::new(-libc::EINTR));
        let answer = result.clone();
        let open = move || {
            // SAFETY: the name is a C string.
            let opened = check(unsafe { libc::syscall(libc::SYS_fsopen, c"proc".as_ptr(), libc::FSOPEN_CLOEXEC) });
            answer.store(opened.map_or_else(|error| -error_number(&error), |file| file as RawFd), Ordering::Release);
            0
        };
        // SAFETY: the body only makes a system call.
        unsafe { self.start(libc::CLONE_VFORK | libc::CLONE_FILES, open) }?;
        wait()?;
        match result.load(Ordering::Acquire) {
            // SAFETY: the process shared this one's descriptors, and nothing else owns the new one.
            file @ 0.. => Ok(unsafe { OwnedFd::from_raw_fd(file) }),
            error => Err(io::Error::from_raw_os_error(-error)),
        }
    }
}

impl Drop for CommandProcesses<'_> {
    fn drop(&mut self) {
        self.keeps_alive = None;
        while wait().is_ok() {}
    }
}

/// Waits for news of what the calling thread has started or traces. Fails once nothing is left.
pub fn wait() -> io::Result<Waited> {
    loop {
        let mut status = 0;
        // SAFETY: the pointer is to a local.
        match check(unsafe { libc::waitpid(-1, &mut status, libc::__WALL | libc::__WNOTHREAD) }.into()) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            waited => return waited.map(|pid| Waited { pid: pid as pid_t, status }),
        }
    }
}

pub fn error_number(error: &io::Error) -> c_int {
    error.raw_os_error().unwrap_or(libc::EINVAL)
}

/// Process 1. It keeps no file but `alive`, and has the kernel collect the processes that lose their parent.
fn idle(alive: RawFd) -> c_int {
    // SAFETY: the only pointer is to a local, and the descriptors and the signal are this process's own.
    unsafe {
        libc::dup2(alive, 0);
        libc::syscall(libc::SYS_close_range, 1, c_uint::MAX, 0);
        libc::signal(libc::SIGCHLD, libc::SIG_IGN);
        libc::syscall(libc::SYS_read, 0, [0u8].as_mut_ptr(), 1usize) as c_int
    }
}

/// Gives those that were blocked before. The C library's own call would leave out the signals that it handles.
fn set_blocked_signals(signals: u64) -> u64 {
    let mut before = 0;
    let how = c_long::from(libc::SIG_SETMASK);
    // SAFETY: both pointers are to locals of the size that is given.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, how, &raw const signals, &raw mut before, size_of::<u64>()) };
    before
}
