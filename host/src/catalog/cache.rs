//! The user's private cache directory. It holds native code, so nobody else may be able to write it.

use std::fs::{self, DirBuilder, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use tempfile::TempDir;

use crate::model::{Event, Events, OrFailed, Result};

pub enum Cache {
    Kept(PathBuf),
    /// Stands in for one run, when the user's cannot be trusted or made.
    Temporary(TempDir),
}

impl Cache {
    pub fn open(project: Option<&Path>, events: &Events) -> Result<Self> {
        users_cache(project).map(Self::Kept).or_else(|reason| {
            let message = format!(
                "not using the cache: {reason:#}; to compile lexicons only once, \
                 set LECTERN_CACHE_DIR to a private directory outside the project"
            );
            events.emit(Event::Warning { address: None, message });
            let private = fs::Permissions::from_mode(0o700);
            let made = tempfile::Builder::new().prefix("lectern-cache-").permissions(private).tempdir();
            made.map(Self::Temporary).or_failed(|| "cannot make a temporary directory".into())
        })
    }

    pub fn dir(&self) -> &Path {
        match self {
            Self::Kept(dir) => dir,
            Self::Temporary(dir) => dir.path(),
        }
    }

    /// A folder of the cache, made if need be.
    pub fn folder(&self, name: &str) -> io::Result<PathBuf> {
        let folder = self.dir().join(name);
        create_private(&folder)?;
        Ok(folder)
    }
}

fn users_cache(project: Option<&Path>) -> anyhow::Result<PathBuf> {
    let chosen = std::env::var_os("LECTERN_CACHE_DIR").filter(|dir| !dir.is_empty()).map(PathBuf::from);
    let dir = chosen.or_else(|| Some(dirs::cache_dir()?.join("lectern"))).context("there is no home directory")?;
    let dir = std::path::absolute(dir)?;
    if let Some(project) = project.map(fs::canonicalize).transpose()? {
        // Every step counts: a link inside the project could lead to a cache of its author's choosing.
        let mut steps = dir.ancestors().filter(|step| step.file_name().is_some());
        let inside = |step: &Path| step.canonicalize().is_ok_and(|real| real.starts_with(&project));
        let climbs = |step: &Path| dir.strip_prefix(step).is_ok_and(|rest| rest.starts_with(".."));
        ensure!(!steps.any(|step| inside(step) && !climbs(step)), "{} lies inside the project", dir.display());
    }
    create_private(&dir).with_context(|| format!("cannot make {}", dir.display()))?;
    let dir = dir.canonicalize()?;
    ensure!(is_private(&dir.metadata()?), "{} belongs to someone else, or others can write to it", dir.display());
    Ok(dir)
}

fn create_private(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

/// Whether only the current user can change it.
pub fn is_private(metadata: &Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0
}

/// Readers see the old content or the new, even after a crash. `mode` is narrowed by the umask.
pub fn replace_file(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let dir = path.parent().unwrap_or(Path::new("."));
    let mut draft = tempfile::Builder::new().permissions(fs::Permissions::from_mode(mode)).tempfile_in(dir)?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}
