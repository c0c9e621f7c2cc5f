//! Builds the command's file system, and makes it the root.

use std::ffi::CStr;
use std::fs;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::path::Path;
use std::ptr::null;

use anyhow::{Context, Result};
use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOEXEC, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, fstat, openat2};
use rustix::process::{chdir, fchdir, pivot_root};

use super::check;
use crate::broker::confine::protocol::{MountContent, MountNode, Order};
use crate::model::ConfineMode;

const FSCONFIG_SET_STRING: libc::c_uint = 1;
const FSCONFIG_CMD_CREATE: libc::c_uint = 6;
const PLAIN: u64 = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;

pub fn enter(order: &Order) -> Result<()> {
    let stage = &order.stage;
    // SAFETY: the path is a C string, and the rest may be null for a change of propagation.
    check(unsafe { libc::mount(null(), c"/".as_ptr(), null(), libc::MS_REC | libc::MS_PRIVATE, null()) }.into())
        .context(super::NEEDS_NAMESPACES)?;
    let root = match order.mode {
        ConfineMode::Enforce => new_file_system(c"tmpfs", Some(c"755"), PLAIN),
        ConfineMode::Learn => copy_of(Path::new("/"), 0),
    };
    let root = root.context("cannot make a file system")?;
    // All are copied before any is attached, so that none holds the new root.
    let mount =
        |node: &MountNode| detached(&node.content).with_context(|| format!("cannot mount {}", node.path.display()));
    let mounts: Vec<_> = order.nodes.iter().map(mount).collect::<Result<_>>()?;
    attach(&root, stage).context("cannot mount a file system")?;
    for (node, mount) in order.nodes.iter().zip(&mounts) {
        place(stage, node, mount.as_ref()).with_context(|| format!("cannot mount {}", node.path.display()))?;
    }
    // A write outside the allowed paths has to fail, since it would be lost.
    let covers = order.nodes.iter().zip(&mounts).filter(|(node, _)| matches!(node.content, MountContent::Cover));
    for mount in covers.flat_map(|(_, mount)| mount).chain((order.mode == ConfineMode::Enforce).then_some(&root)) {
        restrict(mount, MOUNT_ATTR_RDONLY, 0).context("cannot make a file system read-only")?;
    }
    fchdir(&root).and_then(|()| pivot_root(".", ".")).context("cannot change the root folder")?;
    // SAFETY: the path is a C string.
    check(unsafe { libc::umount2(c".".as_ptr(), libc::MNT_DETACH) }.into())
        .context("cannot leave the old root folder")?;
    Ok(chdir("/")?)
}

/// None for what is not a mount.
fn detached(content: &MountContent) -> io::Result<Option<OwnedFd>> {
    let mount = match content {
        MountContent::Readable(source) => copy_of(source, PLAIN | MOUNT_ATTR_RDONLY),
        MountContent::Writable(source) => copy_of(source, MOUNT_ATTR_NOSUID),
        MountContent::Device(source) => copy_of(source, MOUNT_ATTR_NOSUID | MOUNT_ATTR_RDONLY),
        MountContent::Cover => new_file_system(c"tmpfs", Some(c"111"), PLAIN),
        MountContent::SharedMemory => new_file_system(c"tmpfs", Some(c"1777"), PLAIN),
        // Read-only, since root can change the kernel's settings through it without any capability.
        MountContent::Processes => new_file_system(c"proc", None, PLAIN | MOUNT_ATTR_NOEXEC | MOUNT_ATTR_RDONLY),
        MountContent::Link(_) | MountContent::Folder => return Ok(None),
    };
    mount.map(Some)
}

fn place(stage: &Path, node: &MountNode, mount: Option<&OwnedFd>) -> io::Result<()> {
    let path = stage.join(node.path.strip_prefix("/").unwrap_or(&node.path));
    if node.is_new {
        let is_file = |mount| fstat(mount).is_ok_and(|it| FileType::from_raw_mode(it.st_mode) != FileType::Directory);
        let make = || match &node.content {
            MountContent::Link(target) => std::os::unix::fs::symlink(target, &path),
            _ if mount.is_some_and(is_file) => fs::File::create_new(&path).map(drop),
            _ => fs::create_dir(&path),
        };
        make().or_else(|_| path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| make()))?;
    }
    mount.map_or(Ok(()), |mount| attach(mount, &path))
}

/// The host has resolved every link, so one that is there now was put there since.
fn open(path: &Path) -> io::Result<OwnedFd> {
    Ok(openat2(CWD, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

fn copy_of(source: &Path, attributes: u64) -> io::Result<OwnedFd> {
    let flags =
        libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC | (libc::AT_RECURSIVE | libc::AT_EMPTY_PATH) as libc::c_uint;
    let source = open(source)?;
    // SAFETY: the path is a C string, and the call gives a new descriptor.
    let mount = unsafe { owned(libc::syscall(libc::SYS_open_tree, source.as_raw_fd(), c"".as_ptr(), flags)) }?;
    restrict(&mount, attributes, libc::AT_RECURSIVE)?;
    Ok(mount)
}

fn new_file_system(kind: &CStr, mode: Option<&CStr>, attributes: u64) -> io::Result<OwnedFd> {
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

fn restrict(mount: &OwnedFd, attributes: u64, flags: libc::c_int) -> io::Result<()> {
    // The fields of `mount_attr`: what to set, what to clear, the propagation and a user namespace.
    let change: [u64; 4] = [attributes, 0, 0, 0];
    let (fd, flags) = (mount.as_raw_fd(), flags | libc::AT_EMPTY_PATH);
    // SAFETY: the path is a C string, and the size is that of `change`.
    check(unsafe {
        libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), flags, change.as_ptr(), size_of_val(&change))
    })
    .map(drop)
}

fn attach(mount: &OwnedFd, path: &Path) -> io::Result<()> {
    let (target, flags) = (open(path)?, libc::MOVE_MOUNT_F_EMPTY_PATH | libc::MOVE_MOUNT_T_EMPTY_PATH);
    let (from, to, empty) = (mount.as_raw_fd(), target.as_raw_fd(), c"".as_ptr());
    // SAFETY: both paths are C strings.
    check(unsafe { libc::syscall(libc::SYS_move_mount, from, empty, to, empty, flags) }).map(drop)
}

/// # Safety
///
/// `result` is that of a system call which gives a new descriptor.
unsafe fn owned(result: libc::c_long) -> io::Result<OwnedFd> {
    // SAFETY: the caller vouches that nothing else owns it.
    check(result).map(|fd| unsafe { OwnedFd::from_raw_fd(fd as RawFd) })
}
