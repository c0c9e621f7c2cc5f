//! Lists and hashes what may be read under a directory.

use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::names::to_text;
use super::pin::{PinnedFile, is_absent};
use super::scope::FileScope;
use crate::broker::output::Budget;
use crate::model::{FileInfo, FileKind, Json, OrFailed, Result, digest_json};

/// What one listed file takes in a message, besides its texts.
const ENTRY_SIZE: usize = 128;

pub struct ListedFile {
    real: PathBuf,
    relative: PathBuf,
    metadata: Metadata,
}

impl ListedFile {
    fn sha256(&self) -> Result<Option<String>> {
        let pin = self.metadata.is_file().then(|| PinnedFile::new(self.real.clone(), self.real.display().to_string()));
        Ok(pin.transpose()?.map(|pin| pin.sha256))
    }

    fn link_target(&self) -> Result<Option<PathBuf>> {
        let target = self.metadata.is_symlink().then(|| self.real.read_link());
        target.transpose().or_failed(|| format!("cannot read the link {}", self.real.display()))
    }

    pub fn info(&self, hash: bool) -> Result<FileInfo> {
        let kind = match self.metadata.file_type() {
            kind if kind.is_dir() => FileKind::Directory,
            kind if kind.is_symlink() => FileKind::Symlink,
            _ => FileKind::File,
        };
        Ok(FileInfo {
            path: to_text(&self.relative),
            kind,
            mode: self.metadata.permissions().mode() & 0o7777,
            size: if kind == FileKind::File { self.metadata.len() } else { 0 },
            sha256: if hash { self.sha256()? } else { None },
            link_target: self.link_target()?.as_deref().map(to_text),
        })
    }
}

/// What may be read at and under `top`, with the directories that lead to it, sorted. Links are not followed.
pub fn list(scope: &FileScope, top: &Path, depth: Option<u32>, budget: &Budget) -> Result<Vec<ListedFile>> {
    if top.metadata().is_err_and(|error| is_absent(&error)) {
        return Ok(Vec::new());
    }
    let walk = walkdir::WalkDir::new(top).max_depth(depth.map_or(usize::MAX, |depth| depth as usize));
    let wanted = |entry: &walkdir::DirEntry| {
        let path = entry.path();
        !scope.is_protected(path) && (scope.covers(path) || (entry.file_type().is_dir() && scope.leads_on(path)))
    };
    let (mut found, mut leading) = (Vec::new(), Vec::<ListedFile>::new());
    for entry in walk.into_iter().filter_entry(wanted) {
        let failed = || format!("cannot list {}", top.display());
        let real = entry.or_failed(failed)?.into_path();
        let metadata = real.symlink_metadata().or_failed(failed)?;
        if scope.is_secret(&metadata) || !(metadata.is_file() || metadata.is_dir() || metadata.is_symlink()) {
            continue;
        }
        let relative = real.strip_prefix(top).unwrap_or(&real).to_owned();
        leading.retain(|dir| real.starts_with(&dir.real));
        let shown = real == top || scope.covers(&real);
        leading.push(ListedFile { real, relative, metadata });
        if shown {
            budget.take(leading.iter().map(|entry| ENTRY_SIZE + entry.relative.as_os_str().len()).sum())?;
            found.append(&mut leading);
        }
    }
    found.sort_by(|a, b| a.relative.as_os_str().cmp(b.relative.as_os_str()));
    Ok(found)
}

pub fn digest(scope: &FileScope, path: &str) -> Result<String> {
    let bytes = |path: &Path| hex::encode(path.as_os_str().as_bytes());
    let describe = |found: &ListedFile| -> Result<Json> {
        let executable = found.metadata.is_file() && found.metadata.permissions().mode() & 0o100 != 0;
        Ok(json!([bytes(&found.relative), found.sha256()?, found.link_target()?.as_deref().map(bytes), executable]))
    };
    let found = list(scope, &scope.tree(path)?, None, &Budget::new(u64::MAX))?;
    Ok(digest_json("lectern files 1", &found.iter().map(describe).collect::<Result<Json>>()?))
}
