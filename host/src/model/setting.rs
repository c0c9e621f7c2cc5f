//! What a project says about a lexicon and about its resources, apart from their fields.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Value, is_default};

/// Where a lexicon comes from. Needs no secret, so `validate` can use it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LexiconSource {
    pub name: String,
    /// `builtin:NAME`, a URL, or a path from the project's root. Unset: the built-in or
    /// installed lexicon of this name.
    pub source: Option<String>,
    /// The public key that must have signed it.
    pub signer: Option<String>,
    pub limits: Limits,
}

/// How a lexicon is set up, with every expression resolved.
#[derive(Clone, Debug, Default)]
pub struct LexiconSetting {
    /// An object.
    pub config: Value,
    pub endpoints: BTreeMap<String, EndpointSetting>,
    /// Further variables for its local commands, which the lexicon never sees.
    pub env: BTreeMap<String, Value>,
    /// Further globs that it may read, from the project's root. They may lead outside it.
    pub files: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct EndpointSetting {
    pub url: Option<String>,
    pub credential: Option<Value>,
    /// Used instead of `credential` for reads.
    pub read_credential: Option<Value>,
}

/// Caps on one call into a lexicon.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// Bytes, over all of an instance's memories.
    pub memory: u64,
    /// Time spent computing; waiting for the broker does not count.
    pub time: Duration,
    pub handles: usize,
    /// Bytes in one message, either way.
    pub message: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory: 512 << 20, time: Duration::from_secs(30), handles: 10_000, message: 64 << 20 }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lifecycle {
    #[serde(skip_serializing_if = "is_default")]
    pub prevent_destroy: bool,
    /// Pointers under `with:`; the empty pointer for `*`.
    #[serde(skip_serializing_if = "is_default")]
    pub ignore: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub adopt: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub on_remove: Option<OnRemove>,
}

impl Lifecycle {
    /// Whether `ignore` has `*`, which is the pointer to the whole declaration.
    pub(crate) fn ignores_everything(&self) -> bool {
        self.ignore.iter().any(String::is_empty)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnRemove {
    Delete,
    Forget,
}

/// Changes a declaration's instances a few machines at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rollout {
    pub serial: Share,
    /// No further batch starts once more machines than this have failed.
    pub max_failures: Share,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Share {
    Count(usize),
    Percent(usize),
}

impl Share {
    /// Rounds down.
    pub fn of(self, total: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => total * percent / 100,
        }
    }
}
