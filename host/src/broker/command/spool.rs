//! A process's output, kept in a nameless file.
//!
//! A pipe would break when Lectern is killed, ending the child halfway through its work, and a
//! daemon that inherited one would hold it open.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{OFlags, fcntl_setfl};

use crate::broker::output::Capture;
use crate::broker::scrub::Filter;
use crate::model::{OrFailed, Result};

const PIECE: u64 = 256 << 10;

/// Clones share the file, and each reads on from its own place.
#[derive(Clone)]
pub struct Spool {
    file: Arc<File>,
    offset: u64,
}

impl Spool {
    pub fn new(dir: &Path) -> Result<Self> {
        let create = || -> std::io::Result<File> {
            let file = tempfile::tempfile_in(dir)?;
            fcntl_setfl(&file, OFlags::APPEND)?;
            Ok(file)
        };
        Ok(Self { file: Arc::new(create().or_failed(|| "cannot make a temporary file".into())?), offset: 0 })
    }

    pub fn writer(&self) -> Result<File> {
        self.file.try_clone().or_failed(|| "cannot share a temporary file".into())
    }

    pub fn size(&self) -> u64 {
        self.file.metadata().map_or(0, |metadata| metadata.len())
    }

    /// The next piece, of at most `most` bytes, below `end`; empty when there is none yet.
    pub fn read(&mut self, end: u64, most: usize) -> Result<Vec<u8>> {
        // `> /dev/stdout` in a script truncates the file.
        if end < self.offset {
            self.offset = 0;
        }
        let mut piece = vec![0; (end - self.offset).min(PIECE).min(most as u64) as usize];
        let count = self.file.read_at(&mut piece, self.offset).or_failed(|| "cannot read a command's output".into())?;
        piece.truncate(count);
        self.offset += count as u64;
        Ok(piece)
    }

    /// Passes on the rest of what has been written so far.
    pub fn drain(&mut self, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let end = self.size();
        loop {
            match self.read(end, usize::MAX)? {
                piece if piece.is_empty() => return Ok(()),
                piece => take(&piece)?,
            }
        }
    }

    /// The last `most` bytes, scrubbed.
    pub fn end(&self, filter: &Filter, most: usize) -> Result<Vec<u8>> {
        let mut capture = Capture::new(filter.clone(), most);
        self.clone().drain(|piece| {
            capture.push(piece);
            Ok(())
        })?;
        Ok(capture.finish().bytes)
    }
}
