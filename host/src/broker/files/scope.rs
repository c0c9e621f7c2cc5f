//! Decides which files a session may read.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::paths::{fold, normalize, resolve};
use crate::broker::{BoundGrant, excerpt};
use crate::model::{Problem, Result};

/// One session's view of the file system. Its methods block.
pub struct FileScope {
    grant: Arc<BoundGrant>,
    declared: Vec<PathBuf>,
    /// Holds the resource's own folders, once the lexicon asks for them.
    own: Option<PathBuf>,
    secret_paths: Vec<String>,
    secret_files: Vec<(u64, u64)>,
}

impl FileScope {
    pub fn new(grant: Arc<BoundGrant>, readable: &[String]) -> Self {
        let setup = &grant.broker.setup;
        let real = |path: &Path| resolve(&normalize(&setup.root.join(path)));
        let secrets: Vec<_> = grant.broker.secret_files().iter().map(|file| real(file)).collect();
        Self {
            declared: readable.iter().map(|path| real(path.as_ref())).collect(),
            secret_paths: secrets.iter().map(|file| fold(file.as_os_str())).collect(),
            secret_files: secrets.iter().filter_map(|file| file.metadata().ok()).map(|m| (m.dev(), m.ino())).collect(),
            own: None,
            grant,
        }
    }

    pub(super) fn open_own(&mut self, own: PathBuf) {
        self.declared.push(own.clone());
        self.own = Some(own);
    }

    /// Where `path` really is, if it may be read.
    pub fn file(&self, path: &str) -> Result<PathBuf> {
        let real = self.locate(path)?;
        if self.covers(&real) { Ok(real) } else { Err(self.not_granted(path)) }
    }

    /// Like [`FileScope::file`], but a directory need only lead to something that may be read.
    pub fn tree(&self, path: &str) -> Result<PathBuf> {
        let real = self.locate(path)?;
        let allowed = self.covers(&real) || (!real.is_file() && self.leads_on(&real));
        if allowed { Ok(real) } else { Err(self.not_granted(path)) }
    }

    fn locate(&self, path: &str) -> Result<PathBuf> {
        let spelled = normalize(&self.grant.broker.setup.root.join(super::names::to_path(path)));
        let real = resolve(&spelled);
        // Which commit a downloaded checkout is at tells nothing of its settings, or of the project's own history.
        let root = &self.grant.broker.setup.root;
        if let Some(checkout) = super::places::checkout_of(&real).filter(|checkout| !root.starts_with(checkout))
            && self.declared.iter().any(|tree| checkout.starts_with(tree) && checkout != tree)
            && !self.is_protected(checkout)
            && !self.is_secret_file(&real)
        {
            return Ok(real);
        }
        // By identity as well as by name: a hard link is one more spelling.
        if self.is_protected(&spelled) || self.is_protected(&real) || real.metadata().is_ok_and(|m| self.is_secret(&m))
        {
            return Err(self.protected(path));
        }
        Ok(real)
    }

    pub fn protected(&self, path: &str) -> Problem {
        Problem::denied(format!("lexicon `{}` may not read `{}`", self.grant.lexicon, excerpt(path)))
            .hint("no grant covers `.lectern/`, `.git/` or a file that backs a secret")
    }

    /// A link among the resource's own folders would show the name of what it leads to.
    pub(super) fn may_list_link(&self, link: &Path) -> bool {
        self.own.is_none() || self.covers(&resolve(link))
    }

    pub fn covers(&self, real: &Path) -> bool {
        self.declared.iter().any(|tree| real.starts_with(tree)) || self.grant.files.covers(real)
    }

    /// Whether something under this directory might be covered.
    pub fn leads_on(&self, real: &Path) -> bool {
        let root = &self.grant.broker.setup.root;
        let above = |path: &PathBuf| real.starts_with(root) && path.starts_with(real);
        self.declared.iter().any(above)
            || self.grant.files.anchors().any(|anchor| real.starts_with(anchor) || above(anchor))
    }

    pub fn is_protected(&self, path: &Path) -> bool {
        let top = self.own.as_ref().filter(|own| path.starts_with(own)).unwrap_or(&self.grant.broker.setup.root);
        let shared = path.components().zip(top.components()).take_while(|(a, b)| a == b).count();
        path.components().skip(shared).any(|part| matches!(fold(part.as_os_str()).as_str(), ".git" | ".lectern"))
            // It holds every process's environment.
            || path.starts_with("/proc")
            || self.is_secret_path(path)
    }

    pub fn is_secret_path(&self, path: &Path) -> bool {
        !self.secret_paths.is_empty() && self.secret_paths.contains(&fold(path.as_os_str()))
    }

    /// Under any name. A link is not followed.
    pub fn is_secret_file(&self, path: &Path) -> bool {
        !self.secret_files.is_empty() && path.symlink_metadata().is_ok_and(|found| self.is_secret(&found))
    }

    pub fn is_secret(&self, metadata: &Metadata) -> bool {
        self.is_secret_inode(metadata.dev(), metadata.ino())
    }

    pub fn is_secret_inode(&self, device: u64, inode: u64) -> bool {
        self.secret_files.contains(&(device, inode))
    }

    fn not_granted(&self, path: &str) -> Problem {
        let (lexicon, path) = (&self.grant.lexicon, excerpt(path));
        Problem::denied(format!("lexicon `{lexicon}` has no grant to read the file `{path}`")).hint(format!(
            "to allow it, list it (or what it links to) under `lexicons.{lexicon}.files`; \
             a manifest asks for project files under `access.files`"
        ))
    }
}
