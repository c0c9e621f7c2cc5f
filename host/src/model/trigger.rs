//! What state remembers of a resource's triggers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::LOCAL;

/// The ids that trigger a resource.
pub(crate) type TriggerIds = BTreeMap<String, TriggerScope>;

/// Which of an id's instances trigger a resource.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TriggerScope {
    /// Those on its machine, and local ones. For a local resource, all.
    SameMachine,
    AnyMachine,
}

impl TriggerScope {
    pub fn is_everywhere_for(self, machine: &str) -> bool {
        self == Self::AnyMachine || machine == LOCAL
    }
}
