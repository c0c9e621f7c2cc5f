//! Where a path really leads, and through which links.

use std::ffi::OsString;
use std::fs::FileType;
use std::path::{Path, PathBuf};

/// The kernel's own limit.
const MOST_LINKS: usize = 40;

#[derive(Clone)]
pub struct Link {
    /// With no link among its parents.
    pub path: PathBuf,
    pub target: PathBuf,
}

#[derive(Clone)]
pub struct ResolvedPath {
    pub real: PathBuf,
    pub links: Vec<Link>,
    /// None if nothing is there.
    pub kind: Option<FileType>,
}

impl ResolvedPath {
    /// `path` is absolute.
    pub fn new(path: &Path) -> Self {
        Self::without_links(path).unwrap_or_else(|| Self::step_by_step(path))
    }

    /// Most paths have no link in them, which the kernel can tell at once.
    #[cfg(target_os = "linux")]
    fn without_links(path: &Path) -> Option<Self> {
        use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
        let is_plain = path.is_absolute() && path.iter().all(|part| part != "..");
        let real: PathBuf = is_plain.then(|| path.components().collect())?;
        let kind = match openat2(CWD, &real, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            Ok(file) => Some(std::fs::File::from(file).metadata().ok()?.file_type()),
            Err(rustix::io::Errno::NOENT) => None,
            Err(_) => return None,
        };
        Some(Self { real, links: Vec::new(), kind })
    }

    #[cfg(not(target_os = "linux"))]
    fn without_links(_: &Path) -> Option<Self> {
        None
    }

    fn step_by_step(path: &Path) -> Self {
        let parts = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
        let (mut pending, mut real, mut links) = (parts(path), PathBuf::new(), Vec::new());
        while let Some(part) = pending.pop() {
            // Nothing is known of where a path leads from /proc, so it stays there.
            if part == ".." && !real.starts_with("/proc") {
                real.pop();
            } else if part != "." {
                real.push(part);
                // The links in /proc mean something else to each process.
                if links.len() < MOST_LINKS
                    && !real.starts_with("/proc")
                    && let Ok(target) = real.read_link()
                {
                    pending.extend(parts(&target));
                    links.push(Link { path: real.clone(), target });
                    real.pop();
                }
            }
        }
        let kind = real.symlink_metadata().ok().map(|found| found.file_type()).filter(|kind| !kind.is_symlink());
        Self { real, links, kind }
    }

    /// Like [`ResolvedPath::new`], but a link at the end of the path stands for itself.
    pub fn unfollowed(path: &Path) -> Self {
        let Some((parent, name)) = path.parent().zip(path.file_name()) else { return Self::new(path) };
        let Self { real, links, .. } = Self::new(parent);
        let real = real.join(name);
        Self { kind: real.symlink_metadata().ok().map(|found| found.file_type()), real, links }
    }

    pub fn exists(&self) -> bool {
        self.kind.is_some()
    }

    pub fn is_dir(&self) -> bool {
        self.kind.is_some_and(|kind| kind.is_dir())
    }
}
