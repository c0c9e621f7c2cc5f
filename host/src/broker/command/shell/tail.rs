//! What a machine or its transport says outside any command, such as why it refuses a login.

use std::sync::{Arc, Mutex};

use crate::broker::{lock, printable};
use crate::model::Redactor;

const BYTES_KEPT: usize = 8 << 10;
const LINES_SHOWN: usize = 5;
const CHARACTERS_SHOWN: usize = 500;

/// The end of a stream. Clones share it.
#[derive(Clone, Default)]
pub struct Tail(Arc<Mutex<Vec<u8>>>);

impl Tail {
    pub fn push(&self, bytes: &[u8]) {
        let mut kept = lock(&self.0);
        kept.extend_from_slice(bytes);
        let excess = kept.len().saturating_sub(BYTES_KEPT);
        kept.drain(..excess);
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&lock(&self.0)).into_owned()
    }
}

/// The last lines of `text` as one short line that is safe to print. None if it is blank.
pub fn last_lines(text: &str, redactor: &Redactor) -> Option<String> {
    // Scrubbed first, so that no cut leaves half a secret.
    let text = redactor.scrub(text);
    let text = console::strip_ansi_codes(&text).replace('\t', " ");
    let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let line = printable(lines[lines.len().saturating_sub(LINES_SHOWN)..].join("; ").chars());
    match line.char_indices().nth_back(CHARACTERS_SHOWN) {
        Some((cut, _)) => Some(format!("…{}", &line[cut..])),
        None => Some(line).filter(|line| !line.is_empty()),
    }
}
