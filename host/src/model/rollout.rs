//! What state remembers of a rollout that has not passed on a machine.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::is_default;

/// A rollout took a change to this instance, and its machine has not passed since.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RolloutMark {
    pub change: RolledChange,
    /// The ids that have yet to succeed there: the instance's own, and those of what follows it.
    pub awaited: BTreeSet<String>,
}

/// What decides a change, as far as it is known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RolledChange {
    /// The digest of the declared fields.
    #[serde(skip_serializing_if = "is_default")]
    pub fields: Option<String>,
    /// The digest of each project path that they name.
    #[serde(skip_serializing_if = "is_default")]
    pub files: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub fingerprint: Option<String>,
}

impl RolledChange {
    /// Only parts that both know count, since a doubt must not lift a halt.
    pub fn replaces(&self, earlier: &Self) -> bool {
        let differ = |one: Option<&String>, other: Option<&String>| one.zip(other).is_some_and(|(a, b)| a != b);
        differ(self.fields.as_ref(), earlier.fields.as_ref())
            || differ(self.fingerprint.as_ref(), earlier.fingerprint.as_ref())
            || self.files.iter().any(|(path, digest)| differ(Some(digest), earlier.files.get(path)))
    }
}
