//! The thread of process 1 that starts programs. They inherit its filter of watched calls, under which process 1 could
//! not do its other work, and which the kernel would otherwise compile for each of them.

use std::ffi::c_void;
use std::io;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use anyhow::{Context, Result};
use libc::{c_int, pid_t};

use super::program::ProgramStart;
use super::{check, restrict, wait};

pub struct Starter {
    requests: SyncSender<StartRequest>,
    started: Receiver<Result<pid_t>>,
}

struct StartRequest {
    start: *mut c_void,
    stack_top: *mut c_void,
}

// SAFETY: the sender keeps what both point to until the new process has ended, and leaves it unchanged.
unsafe impl Send for StartRequest {}

impl Starter {
    /// Only process 1 may have one, and it must make no other thread.
    pub fn new() -> io::Result<Self> {
        assert_eq!(std::process::id(), 1);
        let ((requests, wanted), (answers, started)) = (sync_channel(1), sync_channel(1));
        std::thread::Builder::new().spawn(move || match restrict::watch_thread() {
            Ok(()) => wanted.iter().try_for_each(|request| answers.send(start_process(request))),
            Err(error) => wanted.recv().map_or(Ok(()), |_| answers.send(Err(error))),
        })?;
        Ok(Self { requests, started })
    }

    /// Calls `watch` with the new process, and then ends every process that is left.
    pub fn run<T>(&self, start: &ProgramStart, watch: impl FnOnce(pid_t) -> Result<T>) -> Result<T> {
        let mut stack = Box::<[u128]>::new_uninit_slice(start.stack_size().div_ceil(size_of::<u128>()));
        let (start, stack_top) = (std::ptr::from_ref(start).cast_mut().cast(), stack.as_mut_ptr_range().end.cast());
        _ = self.requests.send(StartRequest { start, stack_top });
        let watched = watch(self.started.recv()?.context("cannot start a process")?);
        // SAFETY: it takes no pointer, and from process 1 it reaches only this namespace.
        unsafe { libc::kill(-1, libc::SIGKILL) };
        while wait(0).is_ok() {}
        watched
    }
}

/// It shares this process's memory until it becomes the program, since a copy would be the slowest part of its start.
fn start_process(StartRequest { start, stack_top }: StartRequest) -> Result<pid_t> {
    extern "C" fn enter(start: *mut c_void) -> c_int {
        // SAFETY: it is the `start` of a request.
        unsafe { &*start.cast::<ProgramStart>() }.become_program()
    }
    // SAFETY: the process only makes system calls, and has ended before its stack is freed.
    Ok(check(unsafe { libc::clone(enter, stack_top, libc::CLONE_VM | libc::SIGCHLD, start) }.into())? as pid_t)
}
