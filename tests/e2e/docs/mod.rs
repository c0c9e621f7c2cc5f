//! The docs stay true: their projects validate, their links lead somewhere, and the CLI reference is current.

mod cli;
mod links;
mod projects;

use std::path::PathBuf;

use crate::support::repository;

/// The files under `dir` that `wanted` accepts by name, from the repository's root.
fn files(dir: &str, wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let is_source = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        !name.starts_with('.') && !["target", "node_modules"].contains(&&*name)
    };
    let entries = walkdir::WalkDir::new(repository().join(dir)).min_depth(1).sort_by_file_name().into_iter();
    let found = entries
        .filter_entry(is_source)
        .map(Result::unwrap)
        .filter(|entry| wanted(&entry.file_name().to_string_lossy()));
    found.map(|entry| entry.path().strip_prefix(repository()).unwrap().to_owned()).collect()
}

struct Page {
    path: PathBuf,
    /// The lines outside fenced blocks.
    prose: Vec<String>,
    /// Each fenced block's language and text.
    blocks: Vec<(String, String)>,
}

impl Page {
    fn all() -> Vec<Self> {
        files("", |name| name.ends_with(".md")).into_iter().map(Self::read).collect()
    }

    fn read(path: PathBuf) -> Self {
        let text = std::fs::read_to_string(repository().join(&path)).unwrap();
        let (mut page, mut lines) = (Self { path, prose: Vec::new(), blocks: Vec::new() }, text.lines());
        while let Some(line) = lines.next() {
            let Some(language) = line.trim_start().strip_prefix("```") else {
                page.prose.push(line.into());
                continue;
            };
            let indent = line.len() - line.trim_start().len();
            let inside = lines.by_ref().take_while(|line| line.trim() != "```");
            page.blocks.push((
                language.into(),
                inside.map(|line| format!("{}\n", line.get(indent..).unwrap_or(""))).collect(),
            ));
        }
        page
    }
}
