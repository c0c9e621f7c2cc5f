//! Decides which files a seat may read.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use globset::{GlobBuilder, GlobMatcher};
use unicode_normalization::UnicodeNormalization;

use super::{Authority, excerpt};
use crate::model::{Problem, Result};

/// A glob, split into the directory that it spells out and the pattern below it.
pub struct Glob {
    anchor: PathBuf,
    /// None for the anchor and all that is under it.
    below: Option<GlobMatcher>,
}

impl Glob {
    /// From a manifest. Links in its directory are not followed, so it stays inside the project.
    pub fn granted(root: &Path, pattern: &str) -> Result<Self> {
        if pattern.is_empty() || pattern.starts_with('/') || pattern.split('/').any(|part| part == "..") {
            return Err(Problem::invalid(format!("the glob `{}` is not inside the project", excerpt(pattern))));
        }
        Self::parse(root, pattern)
    }

    /// From the project's own settings, which may lead anywhere.
    pub fn added(root: &Path, pattern: &str) -> Result<Self> {
        Self::parse(root, pattern).map(|glob| Self { anchor: resolve(&glob.anchor), ..glob })
    }

    fn parse(root: &Path, pattern: &str) -> Result<Self> {
        let Some(wild) = pattern.find(['*', '?', '[', '{', '\\']) else {
            return Ok(Self { anchor: normalize(&root.join(pattern)), below: None });
        };
        let (anchor, below) = pattern.split_at(pattern[..wild].rfind('/').map_or(0, |slash| slash + 1));
        let glob = GlobBuilder::new(below).literal_separator(true).build();
        let glob =
            glob.map_err(|error| Problem::invalid(format!("bad glob `{}`: {}", excerpt(pattern), error.kind())))?;
        Ok(Self { anchor: normalize(&root.join(anchor)), below: (below != "**").then(|| glob.compile_matcher()) })
    }

    fn covers(&self, path: &Path) -> bool {
        path.strip_prefix(&self.anchor).is_ok_and(|rest| self.below.as_ref().is_none_or(|glob| glob.is_match(rest)))
    }
}

/// One seat's view of the file system. Its methods block.
pub struct Reach {
    authority: Arc<Authority>,
    declared: Vec<PathBuf>,
    secret_paths: Vec<String>,
    secret_files: Vec<(u64, u64)>,
}

impl Reach {
    pub fn new(authority: Arc<Authority>, readable: &[String]) -> Self {
        let setup = &authority.broker.setup;
        let real = |path: &Path| resolve(&normalize(&setup.root.join(path)));
        let secrets: Vec<_> = setup.secret_files.iter().map(|file| real(file)).collect();
        Self {
            declared: readable.iter().map(|path| real(path.as_ref())).collect(),
            secret_paths: secrets.iter().map(|file| fold(file.as_os_str())).collect(),
            secret_files: secrets.iter().filter_map(|file| file.metadata().ok()).map(|m| (m.dev(), m.ino())).collect(),
            authority,
        }
    }

    /// Where `path` really is, if it may be read.
    pub fn file(&self, path: &str) -> Result<PathBuf> {
        let real = self.locate(path)?;
        if self.covers(&real) { Ok(real) } else { Err(self.not_granted(path)) }
    }

    /// Like [`Reach::file`], but a directory need only lead to something that may be read.
    pub fn tree(&self, path: &str) -> Result<PathBuf> {
        let real = self.locate(path)?;
        let allowed = self.covers(&real) || (!real.is_file() && self.leads_on(&real));
        if allowed { Ok(real) } else { Err(self.not_granted(path)) }
    }

    fn locate(&self, path: &str) -> Result<PathBuf> {
        let spelled = normalize(&self.authority.broker.setup.root.join(super::names::to_path(path)));
        let real = resolve(&spelled);
        // By identity as well as by name: a hard link is one more spelling.
        if self.is_protected(&spelled) || self.is_protected(&real) || real.metadata().is_ok_and(|m| self.is_secret(&m))
        {
            let message = format!("lexicon `{}` may not read `{}`", self.authority.lexicon, excerpt(path));
            return Err(
                Problem::denied(message).hint("no grant covers `.lectern/`, `.git/` or a file that backs a secret")
            );
        }
        Ok(real)
    }

    pub fn covers(&self, real: &Path) -> bool {
        self.declared.iter().any(|tree| real.starts_with(tree))
            || self.authority.globs.iter().any(|glob| glob.covers(real))
    }

    /// Whether something under this directory might be covered.
    pub fn leads_on(&self, real: &Path) -> bool {
        let root = &self.authority.broker.setup.root;
        let above = |path: &PathBuf| real.starts_with(root) && path.starts_with(real);
        self.declared.iter().any(above)
            || self.authority.globs.iter().any(|glob| real.starts_with(&glob.anchor) || above(&glob.anchor))
    }

    pub fn is_protected(&self, path: &Path) -> bool {
        let setup = &self.authority.broker.setup;
        let shared = path.components().zip(setup.root.components()).take_while(|(a, b)| a == b).count();
        path.components().skip(shared).any(|part| matches!(fold(part.as_os_str()).as_str(), ".git" | ".lectern"))
            // It holds every process's environment.
            || path.starts_with("/proc")
            || (!self.secret_paths.is_empty() && self.secret_paths.contains(&fold(path.as_os_str())))
    }

    pub fn is_secret(&self, metadata: &Metadata) -> bool {
        self.secret_files.contains(&(metadata.dev(), metadata.ino()))
    }

    fn not_granted(&self, path: &str) -> Problem {
        let (lexicon, path) = (&self.authority.lexicon, excerpt(path));
        Problem::denied(format!("lexicon `{lexicon}` has no grant to read the file `{path}`")).hint(format!(
            "to allow it, list it (or what it links to) under `lexicons.{lexicon}.files`; \
             a manifest asks for project files under `access.files`"
        ))
    }
}

/// One form for all the spellings that some file system takes for the same name.
fn fold(name: &OsStr) -> String {
    let ignorable = |c: &char| matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}');
    let name = name.to_string_lossy();
    let name = if name.is_ascii() { name } else { name.nfkc().filter(|c| !ignorable(c)).collect() };
    name.trim_end_matches(['.', ' ']).to_lowercase()
}

/// Removes `.` and `..` without looking at the disk.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = normal.pop(),
            Component::CurDir => {}
            part => normal.push(part),
        }
    }
    normal
}

/// Follows the links in as much of `path` as exists.
fn resolve(path: &Path) -> PathBuf {
    let found = path.ancestors().find_map(|known| Some((known.canonicalize().ok()?, path.strip_prefix(known).ok()?)));
    found.map_or_else(|| path.to_owned(), |(real, rest)| real.components().chain(rest.components()).collect())
}
