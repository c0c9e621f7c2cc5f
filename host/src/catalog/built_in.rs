//! The lexicons inside the binary.

use crate::model::{Problem, Result, did_you_mean};

pub struct BuiltIn {
    pub name: &'static str,
    /// Computed by the build, so that a run need not read the bytes.
    pub sha256: &'static str,
    pub bytes: &'static [u8],
}

static ALL: &[BuiltIn] = &include!(concat!(env!("OUT_DIR"), "/built_in.rs"));

impl BuiltIn {
    /// Starts a source that names one.
    pub const PREFIX: &str = "builtin:";

    pub fn names() -> impl Iterator<Item = &'static str> {
        ALL.iter().map(|lexicon| lexicon.name)
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        ALL.iter().find(|lexicon| lexicon.name == name)
    }

    pub fn require(name: &str) -> Result<&'static Self> {
        Self::named(name).ok_or_else(|| {
            let all = || format!("the built-in lexicons are {}", Self::names().collect::<Vec<_>>().join(", "));
            Problem::invalid(format!("there is no built-in lexicon `{name}`"))
                .hint(did_you_mean(name, Self::names()).unwrap_or_else(all))
        })
    }
}
