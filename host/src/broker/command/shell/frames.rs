//! What a machine's shell sends back, sorted by job.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::sync::mpsc;

use crate::broker::lock;

const LONGEST_PIECE: u64 = 64 << 10;

pub enum Frame {
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
    /// A step's exit code, or a word for why it has none.
    End(String),
    Said(String),
}

/// Who listens for each job's frames; none once the connection is lost.
pub type Listeners = Arc<Mutex<Option<HashMap<u64, mpsc::Sender<Frame>>>>>;

/// Splits the stream at lines that start with the session's random mark, which no command is told.
/// Text outside a step, such as a login banner, is dropped.
pub async fn read(stdout: impl AsyncRead + Unpin, mark: String, listeners: Listeners) {
    let listener = |job: &str| lock(&listeners).as_ref()?.get(&job.parse().ok()?).cloned();
    let mut stdout = BufReader::with_capacity(LONGEST_PIECE as usize, stdout);
    let (mut line, mut data) = (Vec::new(), Vec::new());
    let mut step: Option<mpsc::Sender<Frame>> = None;
    let mut wrap: fn(Vec<u8>) -> Frame = Frame::Stdout;
    while let Ok(1..) = (&mut stdout).take(LONGEST_PIECE).read_until(b'\n', &mut line).await {
        let control = line.strip_prefix(mark.as_bytes()).filter(|rest| rest.ends_with(b"\n"));
        let control = control.map(|rest| String::from_utf8_lossy(rest).into_owned());
        if control.is_none() {
            data.append(&mut line);
        }
        line.clear();
        if control.is_some() || data.len() as u64 > LONGEST_PIECE {
            // The last byte is kept back: before a mark, it is the mark's own newline.
            let last = data.pop().filter(|_| control.is_none());
            let piece = std::mem::replace(&mut data, Vec::from_iter(last));
            if let Some(step) = step.as_ref().filter(|_| !piece.is_empty()) {
                _ = step.send(wrap(piece)).await;
            }
        }
        let Some(control) = control else { continue };
        let (receiver, frame) = match control.split_whitespace().collect::<Vec<_>>()[..] {
            ["out", job] => {
                (step, wrap) = (listener(job), Frame::Stdout);
                continue;
            }
            ["err"] => {
                wrap = Frame::Stderr;
                continue;
            }
            ["end", status] => (step.take(), Frame::End(status.into())),
            ["say", job, word] => (listener(job), Frame::Said(word.into())),
            _ => break,
        };
        if let Some(receiver) = receiver {
            _ = receiver.send(frame).await;
        }
    }
}
