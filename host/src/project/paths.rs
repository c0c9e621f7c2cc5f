//! Paths as a project writes them: text with `/`, relative to the project's root.

use std::path::{Path, PathBuf};

use crate::model::{Problem, Result};

const FILE_NAMES: [&str; 2] = ["lectern.yaml", "lectern.yml"];

/// The name of the project file in `dir`, if there is one.
pub fn project_file(dir: &Path) -> Result<Option<&'static str>> {
    match FILE_NAMES.map(|name| dir.join(name).symlink_metadata().is_ok()) {
        [true, true] => Err(Problem::invalid(format!("{} holds both lectern.yaml and lectern.yml", dir.display()))
            .hint("keep one of them")),
        [true, _] => Ok(Some(FILE_NAMES[0])),
        [_, true] => Ok(Some(FILE_NAMES[1])),
        _ => Ok(None),
    }
}

/// The directory at or above `dir` that holds a project file.
pub fn find_root(dir: &Path) -> Result<PathBuf> {
    search_root(dir)?.ok_or_else(|| {
        let dir = dir.canonicalize().unwrap_or_else(|_| dir.into());
        Problem::invalid(format!("there is no lectern.yaml in {} or above it", dir.display()))
            .hint("run `lectern init` to start a project, or name one with `-C DIR`")
    })
}

/// Like [`find_root`], for commands that also work outside a project.
pub fn search_root(dir: &Path) -> Result<Option<PathBuf>> {
    let dir = dir
        .canonicalize()
        .map_err(|error| Problem::invalid(format!("cannot open the directory {}: {error}", dir.display())))?;
    for candidate in dir.ancestors() {
        if project_file(candidate)?.is_some() {
            return Ok(Some(candidate.into()));
        }
    }
    Ok(None)
}

/// `path`, as written in a file in `dir`, from the project's root. Absolute and `~/` paths stay as they are.
pub fn join(dir: &str, path: &str) -> String {
    if path.is_empty() || path.starts_with('/') || path.starts_with("~/") || path == "~" {
        return path.into();
    }
    let mut parts = Vec::new();
    for part in dir.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| !matches!(*last, ".." | "~")) => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    match (dir.starts_with('/'), parts.join("/")) {
        (true, joined) => format!("/{joined}"),
        (false, joined) if joined.is_empty() => ".".into(),
        (false, joined) => joined,
    }
}

pub fn parent(path: &str) -> &str {
    match path.rsplit_once('/') {
        Some(("", _)) => "/",
        Some((dir, _)) => dir,
        None => ".",
    }
}

pub fn absolute(root: &Path, path: &str) -> PathBuf {
    match (path.strip_prefix("~/"), dirs::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => root.join(path),
    }
}

#[cfg(test)]
mod tests {
    use super::join;

    #[test]
    fn a_path_is_joined_to_its_files_directory() {
        assert_eq!(join("a/b", "../c/./d/"), "a/c/d");
        assert_eq!(join(".", "../../x"), "../../x");
        assert_eq!(join("a", ".."), ".");
        assert_eq!(join("/opt/m", "x"), "/opt/m/x");
        assert_eq!(join("a", "/etc/x"), "/etc/x");
        assert_eq!(join("a", "~/x"), "~/x");
    }
}
