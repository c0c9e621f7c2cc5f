//! What state keeps beside each record. [`Record`] is public, so it cannot gain fields itself.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Inventory, Json, Record, Secrecy, State, Value, is_default};

/// Stored, exported and moved with its record. A record of format 1 has an empty one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Supplement {
    #[serde(skip_serializing_if = "is_default")]
    pub rollout: Option<super::RolloutMark>,
    /// Kept only where `upstream` and the upstreams' `notifies` do not imply it.
    #[serde(skip_serializing_if = "is_default")]
    pub triggers: Option<super::TriggerIds>,
    /// The real objects that the resource holds, and whether Lectern made each.
    #[serde(skip_serializing_if = "is_default")]
    pub objects: Option<Inventory>,
    /// The digest of how its machine was reached, where only a position in a list names that machine.
    #[serde(skip_serializing_if = "is_default")]
    pub destination: Option<String>,
    /// The machine that it is for, where its commands ran on another.
    #[serde(skip_serializing_if = "is_default")]
    pub member: Option<String>,
    /// That machine's identity or destination, where only a position in a list names it.
    #[serde(skip_serializing_if = "is_default")]
    pub member_known_by: Option<String>,
    /// The endpoints that it was applied through, where those come from outputs.
    #[serde(skip_serializing_if = "is_default")]
    pub endpoints: Option<Arc<RecordedEndpoints>>,
    /// Which parts were sensitive, and the values that are sealed.
    #[serde(skip_serializing_if = "is_default")]
    pub secrecy: Secrecy,
    /// The kind's `state_version` when the lexicon's notes were recorded. None for the first.
    #[serde(skip_serializing_if = "is_default")]
    pub state_version: Option<u32>,
}

/// All that is needed to reach a resource's object once the project no longer says how. It holds no secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RecordedEndpoints {
    /// By endpoint.
    pub urls: BTreeMap<String, Json>,
    /// By endpoint, with sensitive parts null.
    pub settings: Value,
    /// How those parts are computed again.
    #[serde(skip_serializing_if = "is_default")]
    pub derivation: Json,
    /// The project file that held them, which their paths start from.
    pub file: String,
    /// The ids whose outputs they used.
    pub sources: Vec<String>,
}

/// A record with its supplement.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Stored {
    #[serde(flatten)]
    pub record: Record,
    #[serde(skip_serializing_if = "is_default")]
    pub supplement: Supplement,
}

impl Stored {
    /// The name of the machine that it is for.
    pub fn member(&self) -> &String {
        self.supplement.member.as_ref().unwrap_or(&self.machine)
    }

    /// Another record with the same supplement.
    pub fn with(&self, record: Record) -> Self {
        Self { record, supplement: self.supplement.clone() }
    }
}

impl From<Record> for Stored {
    fn from(record: Record) -> Self {
        Self { record, supplement: Supplement::default() }
    }
}

impl Deref for Stored {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.record
    }
}

impl DerefMut for Stored {
    fn deref_mut(&mut self) -> &mut Record {
        &mut self.record
    }
}

/// [`State`], with the supplements.
#[derive(Clone, Debug, Default)]
pub(crate) struct Snapshot {
    pub records: BTreeMap<String, Arc<Stored>>,
    pub serials: BTreeMap<String, u64>,
}

impl Snapshot {
    pub fn serial(&self, address: &str) -> u64 {
        self.serials.get(address).copied().unwrap_or(0)
    }
}

impl From<Snapshot> for State {
    fn from(Snapshot { records, serials }: Snapshot) -> Self {
        let plain = |(address, stored)| (address, Arc::new(Arc::<Stored>::unwrap_or_clone(stored).record));
        Self { records: records.into_iter().map(plain).collect(), serials }
    }
}
