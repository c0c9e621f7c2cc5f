//! The kernel's calls for mounts.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null;

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};

use super::check;

const FSCONFIG_SET_STRING: libc::c_uint = 1;
const FSCONFIG_CMD_CREATE: libc::c_uint = 6;

/// Has this namespace follow the system's shared mounts, so that it keeps no disk busy that the system has unmounted.
pub fn follow_system() -> io::Result<()> {
    // SAFETY: the path is a C string, and the rest may be null for a change of propagation.
    check(unsafe { libc::mount(null(), c"/".as_ptr(), null(), libc::MS_REC | libc::MS_SLAVE, null()) }.into()).map(drop)
}

/// The host has resolved every link, so one that is there now was put there since.
pub fn open(path: &Path) -> io::Result<OwnedFd> {
    Ok(openat2(CWD, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

/// `source` is a path from `root`. As in [`open`], no link is followed.
pub fn copy_of(root: &OwnedFd, source: &Path, attributes: u64) -> io::Result<OwnedFd> {
    let flags =
        libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC | (libc::AT_RECURSIVE | libc::AT_EMPTY_PATH) as libc::c_uint;
    let resolve = ResolveFlags::NO_SYMLINKS | ResolveFlags::IN_ROOT;
    let source = openat2(root, source, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), resolve)?;
    // SAFETY: the path is a C string, and the call gives a new descriptor.
    let mount = unsafe { owned(libc::syscall(libc::SYS_open_tree, source.as_raw_fd(), c"".as_ptr(), flags)) }?;
    change(&mount, attributes, 0, libc::AT_RECURSIVE)?;
    Ok(mount)
}

/// A new file system of this kind.
pub fn create(kind: &CStr, mode: Option<&CStr>, attributes: u64) -> io::Result<OwnedFd> {
    // SAFETY: every pointer is a C string or null as the command requires, and `fsopen` and `fsmount` give new
    // descriptors.
    unsafe {
        let context = owned(libc::syscall(libc::SYS_fsopen, kind.as_ptr(), libc::FSOPEN_CLOEXEC))?;
        let (fd, none) = (context.as_raw_fd(), null::<libc::c_char>());
        if let Some(mode) = mode {
            check(libc::syscall(libc::SYS_fsconfig, fd, FSCONFIG_SET_STRING, c"mode".as_ptr(), mode.as_ptr(), 0))?;
        }
        check(libc::syscall(libc::SYS_fsconfig, fd, FSCONFIG_CMD_CREATE, none, none, 0))?;
        owned(libc::syscall(libc::SYS_fsmount, fd, libc::FSMOUNT_CLOEXEC, attributes))
    }
}

/// Sets and clears attributes. The mount then no longer follows the system, whose new mounts would lack them.
pub fn change(mount: &OwnedFd, set: u64, clear: u64, flags: libc::c_int) -> io::Result<()> {
    // The fields of `mount_attr`: what to set, what to clear, the propagation and a user namespace.
    let change: [u64; 4] = [set, clear, libc::MS_PRIVATE, 0];
    let (fd, flags) = (mount.as_raw_fd(), flags | libc::AT_EMPTY_PATH);
    // SAFETY: the path is a C string, and the size is that of `change`.
    check(unsafe {
        libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), flags, change.as_ptr(), size_of_val(&change))
    })
    .map(drop)
}

pub fn attach(mount: &OwnedFd, target: &OwnedFd) -> io::Result<()> {
    let flags = libc::MOVE_MOUNT_F_EMPTY_PATH | libc::MOVE_MOUNT_T_EMPTY_PATH;
    let (from, to, empty) = (mount.as_raw_fd(), target.as_raw_fd(), c"".as_ptr());
    // SAFETY: both paths are C strings.
    check(unsafe { libc::syscall(libc::SYS_move_mount, from, empty, to, empty, flags) }).map(drop)
}

/// With the mounts inside it.
pub fn detach(path: &Path) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the path is a C string.
    check(unsafe { libc::umount2(path.as_ptr(), libc::MNT_DETACH | libc::UMOUNT_NOFOLLOW) }.into()).map(drop)
}

/// # Safety
///
/// `result` is that of a system call which gives a new descriptor.
unsafe fn owned(result: libc::c_long) -> io::Result<OwnedFd> {
    // SAFETY: the caller vouches that nothing else owns it.
    check(result).map(|fd| unsafe { OwnedFd::from_raw_fd(fd as RawFd) })
}
