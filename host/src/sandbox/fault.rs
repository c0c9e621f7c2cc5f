//! Why a call into a lexicon stopped short, in words for the user.

use std::fmt;

use wasmtime::Trap;
use wasmtime::component::ResourceTableError;

use crate::model::{Limits, Problem};

/// One of [`Limits`].
#[derive(Clone, Copy, Debug)]
pub enum Exceeded {
    Memory,
    Time,
    Handles,
    Message,
}

impl Exceeded {
    fn find(error: &wasmtime::Error) -> Option<Self> {
        // wasmtime keeps the types of its own two errors private.
        let cause = error.root_cause().to_string();
        if matches!(error.downcast_ref(), Some(ResourceTableError::Full)) || cause.contains("handle limit exceeded") {
            Some(Self::Handles)
        } else if cause.contains("fuel allocated for hostcalls") {
            Some(Self::Message)
        } else {
            error.downcast_ref().copied()
        }
    }

    fn explain(self, lexicon: &str, limits: &Limits) -> Problem {
        let what = match self {
            Self::Memory => format!("needed more than {} of memory", size(limits.memory)),
            Self::Time => format!("computed for more than {}", humantime::format_duration(limits.time)),
            Self::Handles => format!("held more than {} handles", limits.handles),
            Self::Message => format!("had a message of more than {}", size(limits.message)),
        };
        // A component that is only being examined goes by its source, and has no name yet.
        let name = if lexicon.contains(['.', '/']) { "NAME" } else { lexicon };
        Problem::failed(format!("lexicon `{lexicon}` {what}, which exceeds its {self} limit"))
            .hint(format!("if it has good reason to, raise `lexicons.{name}.limits.{self}`"))
    }
}

impl fmt::Display for Exceeded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Memory => "memory",
            Self::Time => "time",
            Self::Handles => "handles",
            Self::Message => "message",
        })
    }
}

impl std::error::Error for Exceeded {}

/// `tail` is the end of what the guest printed, which is where a panic's message is.
pub fn explain(error: &wasmtime::Error, lexicon: &str, limits: &Limits, tail: &str) -> Problem {
    if let Some(limit) = Exceeded::find(error) {
        return limit.explain(lexicon, limits);
    }
    let cause = match error.downcast_ref::<Trap>() {
        // A panic ends this way, and says more itself.
        Some(Trap::UnreachableCodeReached) if !tail.is_empty() => tail.to_owned(),
        _ => format!("{}\n{tail}", error.root_cause()),
    };
    Problem::failed(format!("lexicon `{lexicon}` crashed: {}", cause.trim_end())).hint(BUG_HINT)
}

/// For an answer that breaks the interface's rules.
pub fn malformed(lexicon: &str, what: &str) -> Problem {
    Problem::failed(format!("lexicon `{lexicon}` gave {what}")).hint(BUG_HINT)
}

const BUG_HINT: &str = "this is a bug in the lexicon; -v shows all that it printed";

fn size(bytes: u64) -> String {
    let mut units = [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)].into_iter();
    let (unit, scale) = units.find(|(_, scale)| bytes.is_multiple_of(*scale)).unwrap_or(("bytes", 1));
    format!("{} {unit}", bytes / scale)
}
