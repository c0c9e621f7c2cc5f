//! Errors as data, and the exit codes that they lead to.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProblemKind {
    Invalid,
    Failed,
    Denied,
    Moved,
    Locked,
    Cancelled,
    /// Provably not carried out.
    NotSent,
    /// May have been carried out.
    OutcomeUnknown,
    AwaitingApproval,
}

/// A place in one of the user's files.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Location {
    /// Relative to the project's root.
    pub file: String,
    pub line: usize,
    pub column: usize,
    /// The byte range in `source` to underline.
    #[serde(skip)]
    pub span: std::ops::Range<usize>,
    #[serde(skip)]
    pub source: Arc<str>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Problem {
    pub kind: ProblemKind,
    pub message: String,
    #[serde(flatten)]
    pub context: Box<ProblemContext>,
}

/// Boxed so that a `Result` with a [`Problem`] stays small.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ProblemContext {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// The resource concerned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// A pointer to the field under `with:`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
}

pub type Result<T, E = Problem> = std::result::Result<T, E>;

impl Problem {
    pub fn new(kind: ProblemKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), context: Box::default() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ProblemKind::Invalid, message)
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(ProblemKind::Failed, message)
    }

    pub fn denied(message: impl Into<String>) -> Self {
        Self::new(ProblemKind::Denied, message)
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.context.hint = Some(hint.into());
        self
    }

    pub fn about(mut self, address: impl Into<String>) -> Self {
        self.context.address = Some(address.into());
        self
    }

    pub fn at(mut self, location: Location) -> Self {
        self.context.location = Some(location);
        self
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(address) = &self.context.address {
            write!(f, "{address}: ")?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Problem {}

/// Turns any error into a [`Problem`] that says what was being done, with the chain of causes.
pub trait OrFailed<T> {
    fn or_failed(self, doing: impl FnOnce() -> String) -> Result<T>;
}

impl<T, E: Into<anyhow::Error>> OrFailed<T> for Result<T, E> {
    fn or_failed(self, doing: impl FnOnce() -> String) -> Result<T> {
        self.map_err(|error| Problem::failed(format!("{}: {:#}", doing(), error.into())))
    }
}

/// Everything that went wrong, to be reported at once.
#[derive(Clone, Debug, Default)]
pub struct Problems(pub Vec<Problem>);

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

impl Problems {
    /// `Ok` when there are none.
    pub fn into_result(self) -> Result<(), Problems> {
        if self.0.is_empty() { Ok(()) } else { Err(self) }
    }

    pub fn exit(&self) -> Exit {
        self.0.iter().map(|problem| Exit::from(problem.kind)).max().unwrap_or(Exit::Done)
    }
}

/// How a command ended. Where several hold, the greatest wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Done,
    ChangesFound,
    AwaitingApproval,
    Locked,
    Moved,
    Failed,
    Denied,
}

impl Exit {
    pub fn code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Failed => 1,
            Self::ChangesFound => 2,
            Self::AwaitingApproval => 3,
            Self::Moved => 4,
            Self::Locked => 5,
            Self::Denied => 6,
        }
    }
}

impl From<ProblemKind> for Exit {
    fn from(kind: ProblemKind) -> Self {
        match kind {
            ProblemKind::Denied => Self::Denied,
            ProblemKind::Moved => Self::Moved,
            ProblemKind::Locked => Self::Locked,
            ProblemKind::AwaitingApproval => Self::AwaitingApproval,
            _ => Self::Failed,
        }
    }
}

/// "did you mean `x`?" for the candidate closest to `typed`, if any is close.
pub fn did_you_mean<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let scored = candidates
        .into_iter()
        .map(|name| (strsim::damerau_levenshtein(&typed.to_lowercase(), &name.to_lowercase()), name));
    let (distance, name) = scored.min()?;
    (distance <= (typed.chars().count() / 3).max(1)).then(|| format!("did you mean `{name}`?"))
}
