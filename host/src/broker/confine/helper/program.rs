//! The last steps of the process that becomes the program.

use std::ffi::{CString, OsStr};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicI32, Ordering};

use libc::{c_char, c_int, c_uint};

use super::{NOT_RUN, check};
use crate::broker::confine::protocol::{HelperReport, ProgramCall};

/// All that the process needs, made beforehand: it shares the memory of process 1 and can be killed at any point, so it
/// must not allocate or take a lock.
pub struct ProgramStart<'a> {
    path: &'a Path,
    args: TextArray,
    env: TextArray,
    streams: [OwnedFd; 3],
    /// A byte from here lets the program start.
    gate: BorrowedFd<'a>,
    /// Landlock's, unless the command is learning.
    file_rules: Option<BorrowedFd<'a>>,
    /// The error of each step, or 0.
    setup_error: AtomicI32,
    exec_error: AtomicI32,
}

/// Texts as `execve` takes them.
struct TextArray {
    _texts: Vec<CString>,
    pointers: Vec<*const c_char>,
}

impl TextArray {
    fn new(texts: impl Iterator<Item = Vec<u8>>) -> io::Result<Self> {
        let texts: Vec<_> = texts.map(CString::new).collect::<Result<_, _>>()?;
        let pointers = texts.iter().map(|text| text.as_ptr()).chain([std::ptr::null()]).collect();
        Ok(Self { _texts: texts, pointers })
    }
}

impl<'a> ProgramStart<'a> {
    pub fn new(
        call: &'a ProgramCall,
        streams: [OwnedFd; 3],
        gate: BorrowedFd<'a>,
        file_rules: Option<BorrowedFd<'a>>,
    ) -> io::Result<Self> {
        let args = [call.program.as_os_str()].into_iter().chain(call.args.iter().map(AsRef::<OsStr>::as_ref));
        let args = TextArray::new(args.map(|arg| arg.as_bytes().to_vec()))?;
        let env = TextArray::new(call.env.iter().map(|(name, value)| [name.as_bytes(), value.as_bytes()].join(&b'=')))?;
        let (setup_error, exec_error) = Default::default();
        Ok(Self { path: &call.program, args, env, streams, gate, file_rules, setup_error, exec_error })
    }

    /// In bytes. `execvpe` makes one more list of the arguments for a script.
    pub fn stack_size(&self) -> usize {
        (64 << 10) + size_of_val(&*self.args.pointers)
    }

    /// Returns only if the program was not started, with an exit code.
    pub fn become_program(&self) -> c_int {
        let number = |error: io::Error| error.raw_os_error().unwrap_or(libc::EINVAL);
        match self.prepare_process() {
            Ok(()) => {
                let (args, env) = (self.args.pointers.as_ptr(), self.env.pointers.as_ptr());
                // SAFETY: both are arrays of C strings that end in null, and the first argument is the path.
                unsafe { libc::execvpe(*args, args, env) };
                self.exec_error.store(number(io::Error::last_os_error()), Ordering::Release);
            }
            Err(error) => self.setup_error.store(number(error), Ordering::Release),
        }
        NOT_RUN.into()
    }

    fn prepare_process(&self) -> io::Result<()> {
        if rustix::io::read(self.gate, &mut [0])? == 0 {
            return Err(io::Error::from_raw_os_error(libc::ECANCELED));
        }
        // SAFETY: none takes a pointer, and the descriptors and the signal are this process's own.
        unsafe {
            if let Some(rules) = self.file_rules {
                check(libc::syscall(libc::SYS_landlock_restrict_self, rules.as_raw_fd(), 0))?;
            }
            for (number, stream) in (0..).zip(&self.streams) {
                check(libc::dup2(stream.as_raw_fd(), number).into())?;
            }
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
            check(libc::syscall(libc::SYS_close_range, 3, c_uint::MAX, 0)).map(drop)
        }
    }

    /// Why the program was not started, once its process has ended.
    pub fn failure(&self) -> Option<HelperReport> {
        let [setup, exec] = [&self.setup_error, &self.exec_error]
            .map(|number| Some(number.load(Ordering::Acquire)).filter(|it| *it != 0).map(io::Error::from_raw_os_error));
        let setup = setup.map(|error| HelperReport::Unconfinable(format!("cannot prepare its process: {error}")));
        setup.or(exec.map(|error| not_started(self.path, &error)))
    }
}

pub fn not_started(program: &Path, error: &io::Error) -> HelperReport {
    let cause =
        if error.kind() == io::ErrorKind::NotFound { "; confinement may be hiding its interpreter" } else { "" };
    HelperReport::NotStarted(format!("cannot run {}: {error}{cause}", program.display()))
}
