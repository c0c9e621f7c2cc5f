//! What state remembers. It holds no secret.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Action, Json, Lifecycle, Value, is_default};

/// One stack's records in one environment.
#[derive(Clone, Debug, Default)]
pub struct State {
    pub records: BTreeMap<String, Arc<Record>>,
    /// How often each address was written. It outlives the record, so no approval fits twice.
    pub serials: BTreeMap<String, u64>,
}

impl State {
    pub fn serial(&self, address: &str) -> u64 {
        self.serials.get(address).copied().unwrap_or(0)
    }
}

/// One resource, with all that is needed to recover or delete it after its declaration is gone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// The declaration's id: the address without its last key and its machine.
    pub id: String,
    /// `lexicon.kind`.
    pub kind: String,
    pub machine: String,
    #[serde(skip_serializing_if = "is_default")]
    pub machine_identity: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub tags: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub lifecycle: Lifecycle,
    /// The ids that it depended on.
    #[serde(skip_serializing_if = "is_default")]
    pub upstream: Vec<String>,
    /// The declaring file's directory, from the project's root.
    #[serde(skip_serializing_if = "is_default")]
    pub base: String,
    /// The resolved fields, with sensitive parts null.
    pub declaration: Value,
    /// The unresolved expressions from which the sensitive parts can be computed again.
    #[serde(skip_serializing_if = "is_default")]
    pub recipe: Json,
    /// Of the declaration and its files, as last applied; empty before the first success.
    pub declaration_hash: String,
    pub fingerprint: String,
    /// The lexicon's own notes, with sensitive parts digested.
    pub recorded: Option<Arc<Value>>,
    /// With sensitive parts null; those are read live.
    pub outputs: Value,
    pub claims: Vec<String>,
    /// It was absent before Lectern made it.
    pub created: bool,
    /// Set before a write and cleared by its success.
    #[serde(skip_serializing_if = "is_default")]
    pub pending: Option<Pending>,
    /// The digest of the plan that last changed it.
    #[serde(skip_serializing_if = "is_default")]
    pub approval: String,
    /// For each id that it triggers, a token that names its latest change.
    #[serde(skip_serializing_if = "is_default")]
    pub notifies: BTreeMap<String, String>,
    /// The tokens of its triggers that it has acted on.
    #[serde(skip_serializing_if = "is_default")]
    pub seen: BTreeSet<String>,
    /// A trigger that no longer has a record is still owed.
    #[serde(skip_serializing_if = "is_default")]
    pub owed: bool,
}

impl Record {
    /// Whether any apply of it has succeeded.
    pub(crate) fn was_applied(&self) -> bool {
        !self.declaration_hash.is_empty()
    }
}

/// A journalled intent whose outcome is not a success, or not known.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    pub run: String,
    pub action: Action,
}
