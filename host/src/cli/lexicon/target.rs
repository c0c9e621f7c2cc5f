//! The lexicon that `docs` or `test` is about.

use std::path::PathBuf;

use crate::authoring::COMPONENT;
use crate::catalog::BuiltIn;
use crate::cli::Session;
use crate::model::{Problem, Result};

pub enum LexiconChoice {
    Named(String),
    File(PathBuf),
}

impl LexiconChoice {
    /// A word with no dot or slash is a name. Without any word, it is the component built in this folder.
    pub fn parse(word: Option<&str>, session: &Session) -> Result<Self> {
        if let Some(name) = word.filter(|word| word.starts_with(BuiltIn::PREFIX) || !word.contains(['.', '/'])) {
            return Ok(Self::Named(name.into()));
        }
        let path = session.path(word.unwrap_or(COMPONENT));
        let file = if path.is_dir() { path.join(COMPONENT) } else { path };
        if !file.exists() {
            return Err(Problem::invalid(format!("there is no {}", file.display()))
                .hint("run `lectern lexicon build` in the lexicon's folder, or name a component"));
        }
        Ok(Self::File(file))
    }
}
