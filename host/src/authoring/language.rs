//! The languages that have an SDK.

use std::path::Path;

use crate::model::{Problem, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Language {
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(alias = "javascript")]
    Js,
}

impl Language {
    /// That of the lexicon in this folder.
    pub fn of(dir: &Path) -> Result<Self> {
        let marks = [(Self::Rust, "Cargo.toml"), (Self::Python, "lexicon.py"), (Self::Js, "lexicon.js")];
        let found = marks.into_iter().find(|(_, file)| dir.join(file).is_file());
        found.map(|(language, _)| language).ok_or_else(|| {
            Problem::invalid(format!("{} holds no Cargo.toml, lexicon.py or lexicon.js", dir.display()))
                .hint("run this in a lexicon's folder, or start one with `lectern lexicon new NAME`")
        })
    }

    pub(super) fn folder(self) -> &'static str {
        match self {
            Self::Rust => "rust",
            Self::Python => "python",
            Self::Js => "js",
        }
    }

    pub fn source_file(self) -> &'static str {
        match self {
            Self::Rust => "src/lib.rs",
            Self::Python => "lexicon.py",
            Self::Js => "lexicon.js",
        }
    }

    pub(super) fn unit_tests(self) -> &'static str {
        match self {
            Self::Rust => "cargo test",
            Self::Python => "PYTHONPATH=sdk python3 -m unittest",
            Self::Js => "npm test",
        }
    }
}
