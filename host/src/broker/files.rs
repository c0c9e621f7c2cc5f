//! Reads, lists, hashes and pins the files that a seat may read.

use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::names::to_text;
use super::output::Budget;
use super::reach::Reach;
use super::scrub::BoundCredential;
use super::seat::Attempt;
use super::{Seat, blocking, excerpt};
use crate::model::{FileInfo, FileKind, Json, Mode, OrFailed, Problem, ProblemKind, Result, digest_json};

/// What one listed file takes in a message, besides its texts.
const ENTRY_SIZE: usize = 128;

// `limit` is the most bytes that the lexicon may be handed.
impl Seat {
    pub async fn read_file(&self, path: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        let attempt = Attempt::new(Mode::Read, format!("read {}", self.quote(path)));
        let path = path.to_owned();
        let bytes = self.with_reach(move |reach| read(&reach.file(&path)?, &path, limit)).await;
        if let Ok(Some(bytes)) = &bytes {
            let declared = BoundCredential::all_in(&self.setup.with, "with");
            self.exposure().note_file(bytes, self.authority.credentials.iter().chain(&declared));
        }
        self.report(&attempt, bytes, |bytes| bytes.as_ref().map_or("absent".into(), |b| format!("{} bytes", b.len())))
    }

    pub async fn walk(&self, path: &str, depth: Option<u32>, hash: bool, limit: u64) -> Result<Vec<FileInfo>> {
        let attempt = Attempt::new(Mode::Read, format!("list {}", self.quote(path)));
        let path = path.to_owned();
        let files = self.with_reach(move |reach| {
            let found = list(reach, &reach.tree(&path)?, depth, &Budget::new(limit))?;
            found.iter().map(|found| found.info(hash)).collect::<Result<Vec<_>>>()
        });
        self.report(&attempt, files.await, |files| format!("{} entries", files.len()))
    }

    /// A digest of the bytes, names and executable bits at each of these readable paths.
    pub async fn hash_paths(&self, paths: &[String]) -> Result<BTreeMap<String, String>> {
        if paths.is_empty() {
            return Ok(BTreeMap::new());
        }
        let paths = paths.to_vec();
        self.with_reach(move |reach| paths.into_iter().map(|path| Ok((path.clone(), digest(reach, &path)?))).collect())
            .await
    }

    pub(super) async fn pin(&self, path: &str) -> Result<Pin> {
        let path = path.to_owned();
        self.with_reach(move |reach| Pin::new(reach.file(&path)?, path)).await
    }

    async fn with_reach<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Reach) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (authority, readable) = (self.authority.clone(), self.setup.readable.clone());
        blocking(move || work(&Reach::new(authority, &readable))).await
    }
}

/// A file, and the bytes that it must still have when it is used.
#[derive(Clone)]
pub struct Pin {
    pub real: PathBuf,
    /// As it is shown.
    pub name: String,
    pub sha256: String,
    pub size: u64,
}

impl Pin {
    pub fn new(real: PathBuf, name: String) -> Result<Self> {
        let hashed = open(&real).and_then(|file| copy_hashing(file, io::sink()));
        let (sha256, size) = hashed.or_failed(|| format!("cannot read `{}`", excerpt(&name)))?;
        Ok(Self { real, name, sha256, size })
    }

    /// Fails as `Moved` unless the bytes copied were the pinned ones.
    pub fn copy_to(&self, sink: impl Write) -> Result<()> {
        match open(&self.real).and_then(|file| copy_hashing(file.take(self.size + 1), sink)) {
            Ok((sha256, _)) if sha256 == self.sha256 => Ok(()),
            Err(error) if !is_absent(&error) => {
                Err(error).or_failed(|| format!("cannot copy `{}`", excerpt(&self.name)))
            }
            _ => {
                Err(Problem::new(ProblemKind::Moved, format!("`{}` changed after it was planned", excerpt(&self.name)))
                    .hint("plan again"))
            }
        }
    }
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// Opens a regular file without following a link put there since the check, or waiting on a FIFO.
fn open(real: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(real, flags, rustix::fs::Mode::empty())?);
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a regular file")) }
}

fn copy_hashing(mut source: impl Read, mut sink: impl Write) -> io::Result<(String, u64)> {
    let (mut hasher, mut size, mut buffer) = (Sha256::new(), 0, vec![0; 64 << 10]);
    loop {
        let count = source.read(&mut buffer)?;
        if count == 0 {
            sink.flush()?;
            return Ok((hex::encode(hasher.finalize()), size));
        }
        hasher.update(&buffer[..count]);
        sink.write_all(&buffer[..count])?;
        size += count as u64;
    }
}

fn read(real: &Path, name: &str, limit: u64) -> Result<Option<Vec<u8>>> {
    if real.metadata().is_err_and(|error| is_absent(&error)) {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    let read = open(real).and_then(|file| file.take(limit.saturating_add(1)).read_to_end(&mut bytes));
    Budget::new(limit).take(read.or_failed(|| format!("cannot read `{}`", excerpt(name)))?)?;
    Ok(Some(bytes))
}

struct Found {
    real: PathBuf,
    relative: PathBuf,
    metadata: Metadata,
}

impl Found {
    fn sha256(&self) -> Result<Option<String>> {
        let pin = self.metadata.is_file().then(|| Pin::new(self.real.clone(), self.real.display().to_string()));
        Ok(pin.transpose()?.map(|pin| pin.sha256))
    }

    fn link_target(&self) -> Result<Option<PathBuf>> {
        let target = self.metadata.is_symlink().then(|| self.real.read_link());
        target.transpose().or_failed(|| format!("cannot read the link {}", self.real.display()))
    }

    fn info(&self, hash: bool) -> Result<FileInfo> {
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
fn list(reach: &Reach, top: &Path, depth: Option<u32>, budget: &Budget) -> Result<Vec<Found>> {
    if top.metadata().is_err_and(|error| is_absent(&error)) {
        return Ok(Vec::new());
    }
    let walk = walkdir::WalkDir::new(top).max_depth(depth.map_or(usize::MAX, |depth| depth as usize));
    let wanted = |entry: &walkdir::DirEntry| {
        let path = entry.path();
        !reach.is_protected(path) && (reach.covers(path) || (entry.file_type().is_dir() && reach.leads_on(path)))
    };
    let (mut found, mut leading) = (Vec::new(), Vec::<Found>::new());
    for entry in walk.into_iter().filter_entry(wanted) {
        let failed = || format!("cannot list {}", top.display());
        let real = entry.or_failed(failed)?.into_path();
        let metadata = real.symlink_metadata().or_failed(failed)?;
        if reach.is_secret(&metadata) || !(metadata.is_file() || metadata.is_dir() || metadata.is_symlink()) {
            continue;
        }
        let relative = real.strip_prefix(top).unwrap_or(&real).to_owned();
        leading.retain(|dir| real.starts_with(&dir.real));
        let shown = real == top || reach.covers(&real);
        leading.push(Found { real, relative, metadata });
        if shown {
            budget.take(leading.iter().map(|entry| ENTRY_SIZE + entry.relative.as_os_str().len()).sum())?;
            found.append(&mut leading);
        }
    }
    found.sort_by(|a, b| a.relative.as_os_str().cmp(b.relative.as_os_str()));
    Ok(found)
}

fn digest(reach: &Reach, path: &str) -> Result<String> {
    let bytes = |path: &Path| hex::encode(path.as_os_str().as_bytes());
    let describe = |found: &Found| -> Result<Json> {
        let executable = found.metadata.is_file() && found.metadata.permissions().mode() & 0o100 != 0;
        Ok(json!([bytes(&found.relative), found.sha256()?, found.link_target()?.as_deref().map(bytes), executable]))
    };
    let found = list(reach, &reach.tree(path)?, None, &Budget::new(u64::MAX))?;
    Ok(digest_json("lectern files 1", &found.iter().map(describe).collect::<Result<Json>>()?))
}
