//! Finds, installs and pins lexicons, and caches their compiled code.

mod built_in;
mod cache;
mod compiled;
mod manifest;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::built_in::BuiltIn;
use self::cache::Cache;
use crate::model::{Access, Events, LexiconSource, Manifest, Problem, Result};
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
pub struct Catalog {
    cache: Cache,
    events: Events,
}

impl Catalog {
    pub fn open(root: &Path, events: Events) -> Result<Self> {
        Ok(Self { cache: Cache::open(Some(root), &events)?, events })
    }

    /// The user's private cache directory.
    pub fn cache_dir(&self) -> PathBuf {
        self.cache.dir().to_owned()
    }

    /// The names of the built-in and installed lexicons.
    pub fn names(&self) -> Vec<String> {
        BuiltIn::names().map(str::to_owned).collect()
    }

    /// None if no lexicon has this name and the project gives no source for it.
    pub async fn load(&self, source: &LexiconSource) -> Result<Option<Arc<Lexicon>>> {
        let built_in = match source.source.as_deref() {
            None => BuiltIn::named(&source.name),
            Some(text) => match text.strip_prefix("builtin:") {
                Some(name) => Some(BuiltIn::require(name)?),
                None => return Err(Problem::invalid(format!("lexicon `{}` is not installed", source.name))),
            },
        };
        let Some(built_in) = built_in else { return Ok(None) };
        let component = async { Ok(built_in.bytes.to_vec()) };
        Ok(Some(Arc::new(self.prepare(&source.name, built_in.sha256, source.limits, component).await?)))
    }
}
