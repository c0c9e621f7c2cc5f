//! Commands' private temporary folders. Most commands never use theirs, and then a later one gets it.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Mutex;

use tempfile::TempDir;

use crate::broker::lock;

#[derive(Default)]
pub struct TemporaryFolders {
    unused: Mutex<Vec<TemporaryFolder>>,
}

/// Dropping it deletes it.
pub struct TemporaryFolder {
    dir: TempDir,
    when_new: Metadata,
}

impl TemporaryFolders {
    pub(super) fn take(&self, scratch: &Path) -> io::Result<TemporaryFolder> {
        if let Some(unused) = lock(&self.unused).pop().filter(|unused| unused.path().starts_with(scratch)) {
            return Ok(unused);
        }
        let dir = tempfile::Builder::new().prefix("c").tempdir_in(scratch)?;
        Ok(TemporaryFolder { when_new: dir.path().metadata()?, dir })
    }

    /// Call this only once every process of its command has ended.
    pub(super) fn give_back(&self, folder: TemporaryFolder) {
        let state = |it: &Metadata| (it.mode(), it.ctime(), it.ctime_nsec());
        // A coarse clock can miss a change.
        let is_empty = || folder.path().read_dir().is_ok_and(|mut entries| entries.next().is_none());
        if folder.path().metadata().is_ok_and(|now| state(&now) == state(&folder.when_new)) && is_empty() {
            lock(&self.unused).push(folder);
        }
    }
}

impl TemporaryFolder {
    pub fn path(&self) -> &Path {
        self.dir.path()
    }
}
