//! The things that it can be asked to try.

use std::hint::black_box;

use lectern_sdk::{Child, Reply, Result, Subject, join_all, log};
use serde::Deserialize;

use crate::ambient;
use crate::calls::CallSpec;

/// The host shortens longer lines of the log.
const BYTES_PER_LINE: usize = 512;
const MOST_REPORTED: usize = 16 << 10;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Query(Box<CallSpec>),
    Stream(Box<CallSpec>),
    /// Starts a command and walks away from it.
    Abandon(Box<CallSpec>),
    Perform(u32),
    PerformTogether(Vec<u32>),
    Start(u32),
    Read(String),
    Walk(String),
    /// Its declaration, its config and all that WASI tells it.
    Surroundings,
    /// Reads, truncates, renames and links a file through WASI.
    Tamper(String),
    /// Opens sockets to this port of the loopback address.
    Connect(u16),
    Fetch {
        method: String,
        url: String,
    },
    Say(String),
    Panic(String),
    Trap,
    Recurse,
    Spin,
    /// Blocks in WASI for a day.
    Sleep,
    /// Takes this many bytes of memory.
    Allocate(usize),
    /// Holds this many WASI handles.
    Hoard(usize),
    /// Hands the host one text of this many bytes.
    Shout(usize),
    /// Logs this many lines.
    Babble(usize),
}

pub async fn take(subject: &Subject, steps: &[Step]) {
    for step in steps {
        let seen = step.take(subject).await.unwrap_or_else(|problem| format!("{problem:?}"));
        for line in format!("{seen}\n").as_bytes().chunks(BYTES_PER_LINE).take(MOST_REPORTED / BYTES_PER_LINE) {
            log(&line.iter().fold("saw:".to_owned(), |hex, byte| hex + &format!("{byte:02x}")));
        }
    }
}

impl Step {
    async fn take(&self, subject: &Subject) -> Result<String> {
        Ok(match self {
            Self::Query(call) => describe(subject.query(call.build()).await?),
            Self::Stream(call) => follow(subject.spawn(&call.command())?)?,
            Self::Abandon(call) => text(&subject.spawn(&call.command())?.read()?),
            Self::Perform(effect) => describe(subject.perform(*effect).await?),
            Self::PerformTogether(effects) => {
                let replies = join_all(effects.iter().map(|effect| subject.perform(*effect))).await;
                format!("{:?}", replies.into_iter().map(|reply| reply.map(describe)).collect::<Vec<_>>())
            }
            Self::Start(effect) => follow(subject.start(*effect)?)?,
            Self::Read(path) => subject.read_file(path)?.map_or("absent".into(), |bytes| text(&bytes)),
            Self::Walk(path) => {
                format!("{:?}", subject.walk(path, None, true)?.into_iter().map(|file| file.path).collect::<Vec<_>>())
            }
            Self::Surroundings => {
                format!("{} {:?} {}", subject.desired().json, subject.context(), ambient::surroundings())
            }
            Self::Tamper(path) => ambient::tamper(path),
            Self::Connect(port) => ambient::connect(*port),
            Self::Fetch { method, url } => ambient::fetch(method, url).unwrap_or_else(|error| format!("{error:?}")),
            other => {
                other.misbehave(subject);
                "survived".into()
            }
        })
    }

    fn misbehave(&self, subject: &Subject) {
        match self {
            Self::Say(words) => {
                subject.warn(words);
                subject.note(words);
                log(words);
            }
            Self::Panic(message) => panic!("{message}"),
            Self::Trap => std::process::abort(),
            Self::Recurse => _ = recurse(0),
            Self::Spin => while black_box(true) {},
            Self::Sleep => ambient::sleep(),
            Self::Allocate(size) => _ = black_box(Vec::<u8>::with_capacity(*size)),
            Self::Hoard(count) => ambient::hoard(*count),
            Self::Shout(size) => subject.note(&"x".repeat(*size)),
            Self::Babble(lines) => {
                let line = "x".repeat(1000);
                (0..*lines).for_each(|_| log(&line));
            }
            _ => {}
        }
    }
}

fn recurse(depth: u64) -> u64 {
    if black_box(true) { black_box(recurse(depth + 1)) + 1 } else { depth }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn describe(reply: Reply) -> String {
    format!("status {} {:?} {} {}", reply.status, reply.headers, text(&reply.stderr), text(&reply.body))
}

fn follow(child: Child) -> Result<String> {
    let mut output = Vec::new();
    loop {
        match child.read()? {
            piece if piece.is_empty() => return Ok(text(&output) + &describe(child.wait()?)),
            piece => output.extend(piece),
        }
    }
}
