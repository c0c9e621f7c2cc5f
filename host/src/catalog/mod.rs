//! Finds, installs and pins lexicons, and caches their compiled code.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::model::{Access, Events, LexiconSource, Manifest, Result};
use crate::sandbox::Guest;

/// A lexicon that is ready to run.
pub struct Lexicon {
    /// Of the component, in hex.
    pub sha256: String,
    pub manifest: Arc<Manifest>,
    /// What the user allowed: the manifest's request or less.
    pub grant: Access,
    pub guest: Guest,
}

/// The lexicons that one project can use.
pub struct Catalog {}

impl Catalog {
    pub fn open(root: &Path, events: Events) -> Result<Self> {
        todo!()
    }

    /// The user's private cache directory.
    pub fn cache_dir(&self) -> PathBuf {
        todo!()
    }

    /// The names of the built-in and installed lexicons.
    pub fn names(&self) -> Vec<String> {
        todo!()
    }

    /// None if no lexicon has this name and the project gives no source for it.
    pub async fn load(&self, source: &LexiconSource) -> Result<Option<Arc<Lexicon>>> {
        todo!()
    }
}
