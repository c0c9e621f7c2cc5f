//! Bounds what is handed to a lexicon.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::scrub::{Filter, Scrubber};
use crate::model::{Mode, Problem, Result};

/// Of standard error, only this much of the end is kept.
pub const MOST_STDERR: usize = 1 << 20;
const CUT: &[u8] = b"(earlier output left out)\n";

/// The bytes that the replies to one batch may still take. Clones share it.
#[derive(Clone)]
pub struct Budget {
    limit: u64,
    left: Arc<AtomicU64>,
}

impl Budget {
    pub fn new(limit: u64) -> Self {
        Self { limit, left: Arc::new(AtomicU64::new(limit)) }
    }

    pub fn left(&self) -> usize {
        self.left.load(Ordering::Relaxed).try_into().unwrap_or(usize::MAX)
    }

    pub fn take(&self, bytes: usize) -> Result<()> {
        let taken = self.left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(bytes as u64));
        taken.map(drop).map_err(|_| self.exceeded())
    }

    pub fn exceeded(&self) -> Problem {
        Problem::failed(format!("the reply is larger than the message limit of {} bytes", self.limit))
            .hint("raise `limits.message` for this lexicon under `lexicons:`")
    }

    /// A read's output must be whole. A write has happened anyway, so it answers with the end of its output.
    pub fn take_output(&self, output: Captured, mode: Mode) -> Result<Vec<u8>> {
        match mode {
            Mode::Write => Ok(self.take_end(output)),
            Mode::Read if output.was_cut => Err(self.exceeded()),
            Mode::Read => self.take(output.bytes.len()).map(|()| output.bytes),
        }
    }

    /// As much of the end of `bytes` as half of what is left can hold, which leaves room for later replies.
    pub fn take_end(&self, Captured { mut bytes, was_cut }: Captured) -> Vec<u8> {
        let room = self.left() / 2;
        if was_cut || bytes.len() > room {
            bytes = [CUT, &bytes[bytes.len().saturating_sub(room.saturating_sub(CUT.len()))..]].concat();
        }
        if self.take(bytes.len()).is_ok() { bytes } else { Vec::new() }
    }
}

/// The end of a stream, scrubbed before it is cut so that no half of a secret remains.
pub struct Capture {
    scrubber: Scrubber,
    most: usize,
    bytes: Vec<u8>,
    cut: bool,
}

impl Capture {
    pub fn new(filter: Filter, most: usize) -> Self {
        Self { scrubber: Scrubber::new(filter), most, bytes: Vec::new(), cut: false }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend(self.scrubber.push(bytes));
        if self.bytes.len() > self.most.saturating_add(self.most / 2) {
            self.trim();
        }
    }

    fn trim(&mut self) {
        let excess = self.bytes.len().saturating_sub(self.most);
        self.bytes.drain(..excess);
        self.cut |= excess > 0;
    }

    pub fn finish(mut self) -> Captured {
        self.bytes.extend(self.scrubber.finish());
        self.trim();
        Captured { bytes: self.bytes, was_cut: self.cut }
    }
}

pub struct Captured {
    pub bytes: Vec<u8>,
    /// Earlier bytes were left out.
    pub was_cut: bool,
}

/// The last few lines of a failed call's output, for a message.
pub fn complaint(stderr: &[u8], body: &[u8]) -> String {
    const LONGEST: usize = 2000;
    let bytes = if stderr.trim_ascii().is_empty() { body } else { stderr }.trim_ascii();
    String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(LONGEST)..]).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Redactor;

    #[test]
    fn a_write_keeps_the_end_of_its_output_and_a_read_fails() {
        let secrets = Redactor::default();
        secrets.add("hunter2-hunter2");
        let captured = || {
            let mut capture = Capture::new(Filter::of(&secrets), 200);
            capture.push(&[b'x'; 1000]);
            capture.push(b"hunter2-hunter2 end");
            capture.finish()
        };
        let kept = Budget::new(200).take_output(captured(), Mode::Write).unwrap();
        assert!(kept.len() <= 200 && kept.starts_with(CUT) && kept.ends_with(b"(sensitive) end"));
        assert!(Budget::new(200).take_output(captured(), Mode::Read).is_err());
    }
}
