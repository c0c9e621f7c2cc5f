//! The file system that a sandbox's commands see. Most of it is the same for each, and that is left in place.

use std::collections::BTreeMap;
use std::ffi::{CStr, OsStr};
use std::fs;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOEXEC, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::fs::{AtFlags, CWD, FileType, Mode, Stat, fstat, mknodat, statat};
use rustix::process::{chroot, fchdir};

use super::mounts;
use crate::broker::confine::protocol::{MountContent, MountNode};
use crate::model::ConfineMode;

const PLAIN: u64 = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;

pub struct FileSystem {
    /// The sandbox's copy of the system's own. A program has no way back to it, since that takes a capability.
    real_root: OwnedFd,
    root: OwnedFd,
    mode: ConfineMode,
    /// By their path, which is directly in the root.
    branches: BTreeMap<PathBuf, Vec<PlacedNode>>,
}

struct PlacedNode {
    node: MountNode,
    /// With what it showed when it was made. None for a node that is not a mount.
    mount: Option<(OwnedFd, Stat)>,
}

impl FileSystem {
    /// Makes it this process's root.
    pub fn enter(mode: ConfineMode) -> Result<Self> {
        mounts::follow_system().context(super::NEEDS_NAMESPACES)?;
        let real_root = mounts::open(Path::new("/"))?;
        let root = match mode {
            ConfineMode::Enforce => in_memory(c"755"),
            ConfineMode::Learn => mounts::copy_of(&real_root, Path::new("/"), 0),
        };
        let root = root.context("cannot make a file system")?;
        // Anywhere else, Landlock's rule for a folder around it would hold for all of it.
        mounts::attach(&root, &real_root).context("cannot mount a file system")?;
        fchdir(&root).and_then(|()| chroot(".")).context("cannot change the root folder")?;
        Ok(Self { real_root, root, mode, branches: BTreeMap::new() })
    }

    /// Leaves it with exactly these nodes. While learning, this can be done only once.
    pub fn show(&mut self, nodes: &[MountNode]) -> Result<()> {
        let wanted: BTreeMap<_, _> = nodes
            .chunk_by(|one, next| top_of(&one.path) == top_of(&next.path))
            .map(|nodes| (top_of(&nodes[0].path), nodes))
            .collect();
        self.set_writable(true)?;
        for (top, placed) in std::mem::take(&mut self.branches) {
            if wanted.get(&*top).is_some_and(|nodes| self.can_stay(&placed, nodes)) {
                self.branches.insert(top, placed);
            } else {
                remove(&top, &placed[0].node).with_context(|| format!("cannot unmount {}", top.display()))?;
            }
        }
        for (top, nodes) in wanted {
            if !self.branches.contains_key(top) {
                self.branches.insert(top.into(), self.build(top, nodes)?);
            }
        }
        self.set_writable(false)
    }

    /// Each mount of the nodes, with what it holds.
    pub fn mounts(&self) -> impl Iterator<Item = (&MountContent, BorrowedFd<'_>)> {
        let placed = self.branches.values().flatten();
        placed.filter_map(|placed| Some((&placed.node.content, placed.mount.as_ref()?.0.as_fd())))
    }

    /// A write outside the allowed paths has to fail, since it would be lost.
    fn set_writable(&self, is_writable: bool) -> Result<()> {
        match self.mode {
            ConfineMode::Enforce => set_writable(&self.root, is_writable),
            ConfineMode::Learn => Ok(()),
        }
    }

    /// Whether it is as it would be built now. A mount goes on showing a file that has been replaced, and one that
    /// covers a real file vanishes with it.
    fn can_stay(&self, placed: &[PlacedNode], wanted: &[MountNode]) -> bool {
        let is_current = |source: &Path, shown: &Stat| {
            let found = statat(&self.real_root, source.strip_prefix("/").unwrap_or(source), AtFlags::SYMLINK_NOFOLLOW);
            found.is_ok_and(|found| (found.st_dev, found.st_ino) == (shown.st_dev, shown.st_ino))
        };
        let can_stay = |PlacedNode { node, mount }: &PlacedNode| match &node.content {
            _ if !node.is_new => false,
            MountContent::Readable(source) | MountContent::Writable(source) | MountContent::Device(source) => {
                mount.as_ref().is_some_and(|(_, shown)| is_current(source, shown))
            }
            MountContent::SharedMemory => mount.as_ref().is_some_and(|(mount, shown)| is_untouched(mount, shown)),
            MountContent::Cover | MountContent::Processes | MountContent::Link(_) | MountContent::Folder => true,
        };
        placed.iter().map(|it| &it.node).eq(wanted) && placed.iter().all(can_stay)
    }

    fn build(&self, top: &Path, nodes: &[MountNode]) -> Result<Vec<PlacedNode>> {
        let failed = |path: &Path| format!("cannot mount {}", path.display());
        let is_folder = nodes[0].is_new && (nodes[0].path != top || nodes[0].content == MountContent::Folder);
        // As a mount, it can be removed in one step.
        let folder = is_folder.then(|| {
            let folder = in_memory(c"755")?;
            fs::create_dir(top).and_then(|()| mounts::attach(&folder, &mounts::open(top)?)).map(|()| folder)
        });
        let folder = folder.transpose().with_context(|| failed(top))?;
        let place = |node: &MountNode| self.place(node).with_context(|| failed(&node.path));
        let placed: Vec<_> = nodes.iter().map(place).collect::<Result<_>>()?;
        let covers = placed.iter().filter(|it| it.node.content == MountContent::Cover);
        for mount in covers.flat_map(|it| &it.mount).map(|(mount, _)| mount).chain(&folder) {
            set_writable(mount, false)?;
        }
        Ok(placed)
    }

    fn place(&self, node: &MountNode) -> io::Result<PlacedNode> {
        let mount = self.detached(&node.content)?.map(|mount| fstat(&mount).map(|shown| (mount, shown))).transpose()?;
        if node.is_new {
            let is_file = mount.as_ref().is_some_and(|(_, shown)| !FileType::from_raw_mode(shown.st_mode).is_dir());
            let make = || match &node.content {
                MountContent::Link(target) => std::os::unix::fs::symlink(target, &node.path),
                _ if is_file => Ok(mknodat(CWD, &node.path, FileType::RegularFile, Mode::empty(), 0)?),
                _ => fs::DirBuilder::new().recursive(true).create(&node.path),
            };
            make().or_else(|_| node.path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| make()))?;
        }
        mount.iter().try_for_each(|(mount, _)| mounts::attach(mount, &mounts::open(&node.path)?))?;
        Ok(PlacedNode { node: node.clone(), mount })
    }

    /// None for what is not a mount.
    fn detached(&self, content: &MountContent) -> io::Result<Option<OwnedFd>> {
        let copy_of = |source, attributes| mounts::copy_of(&self.real_root, source, attributes);
        let mount = match content {
            MountContent::Readable(source) => copy_of(source, PLAIN | MOUNT_ATTR_RDONLY),
            MountContent::Writable(source) => copy_of(source, MOUNT_ATTR_NOSUID),
            MountContent::Device(source) => copy_of(source, MOUNT_ATTR_NOSUID | MOUNT_ATTR_RDONLY),
            MountContent::Cover => in_memory(c"111"),
            MountContent::SharedMemory => in_memory(c"1777"),
            // Read-only, since root can change the kernel's settings through it without any capability.
            MountContent::Processes => mounts::create(c"proc", None, PLAIN | MOUNT_ATTR_NOEXEC | MOUNT_ATTR_RDONLY),
            MountContent::Link(_) | MountContent::Folder => return Ok(None),
        };
        mount.map(Some)
    }
}

/// The size of a folder in memory counts its entries.
fn is_untouched(folder: &OwnedFd, before: &Stat) -> bool {
    let state = |it: &Stat| (it.st_size, it.st_mode, it.st_ctime, it.st_ctime_nsec);
    fstat(folder).is_ok_and(|now| state(&now) == state(before))
}

/// Such as `/etc` for `/etc/ssl/certs`.
fn top_of(path: &Path) -> &Path {
    let end = path.as_os_str().as_bytes().iter().skip(1).position(|byte| *byte == b'/');
    end.map_or(path, |end| Path::new(OsStr::from_bytes(&path.as_os_str().as_bytes()[..=end])))
}

/// Removes a link or a mount, with all that is in it, from the root.
fn remove(top: &Path, first: &MountNode) -> io::Result<()> {
    if !(first.path == top && matches!(first.content, MountContent::Link(_))) {
        mounts::detach(top)?;
    }
    if top.symlink_metadata()?.is_dir() { fs::remove_dir(top) } else { fs::remove_file(top) }
}

fn in_memory(mode: &CStr) -> io::Result<OwnedFd> {
    mounts::create(c"tmpfs", Some(mode), PLAIN)
}

fn set_writable(mount: &OwnedFd, is_writable: bool) -> Result<()> {
    let (set, clear) = if is_writable { (0, MOUNT_ATTR_RDONLY) } else { (MOUNT_ATTR_RDONLY, 0) };
    mounts::change(mount, set, clear, 0).context("cannot make a file system read-only")
}
