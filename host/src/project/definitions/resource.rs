//! One entry under `resources:`, and the host's keys on it.

use std::time::Duration;

use super::expansion::{Expansion, Repetition};
use super::machine::{MachineDefinitions, MachineSelection};
use crate::model::{Lifecycle, Rollout};
use crate::project::syntax::node::{Underline, YamlNode};
use crate::project::syntax::source::Spot;

/// The keys that a module takes too.
pub const COMMON_KEYS: [&str; 11] =
    ["kind", "with", "machine", "depends_on", "triggers", "tags", "when", "count", "for_each", "key", "moved_from"];

pub const OWN_KEYS: [&str; 5] = ["timeout", "rollout", "lifecycle", "once", "run_on"];

pub struct ResourceDefinition {
    pub id: String,
    /// Of the id.
    pub spot: Spot,
    pub scope: usize,
    pub body: YamlNode,
    /// `lexicon.kind`, as written.
    pub kind: String,
    pub expansion: Expansion,
    pub selection: MachineSelection,
    /// One of its machines stands for them all.
    pub once: bool,
    /// Where its commands run, if not on each of its machines.
    pub run_on: Option<MachineSelection>,
    pub tags: Vec<String>,
    pub depends_on: Vec<NamedDependency>,
    pub triggers: Vec<NamedDependency>,
    pub moved_from: Vec<String>,
    pub lifecycle: Lifecycle,
    pub timeout: Option<Duration>,
    pub rollout: Option<Rollout>,
    /// The template files that it renders, once the project is linked.
    pub templates: Vec<String>,
    pub jinja_fields: Vec<JinjaField>,
}

/// A field that names a Jinja template.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct JinjaField {
    pub pointer: String,
    pub template: String,
}

/// An id under `depends_on` or `triggers`.
#[derive(Clone)]
pub struct NamedDependency {
    pub name: String,
    pub scope: usize,
    pub spot: Spot,
}

impl ResourceDefinition {
    pub fn repetition(&self) -> Repetition {
        self.expansion.repetition()
    }

    /// Whether one key can have instances on several machines.
    pub fn may_be_on_several(&self) -> bool {
        self.selection.may_be_several() && !self.once
    }

    /// The machine groups that it may be on, or run on.
    pub fn machine_groups(&self, machines: &MachineDefinitions) -> Vec<usize> {
        self.run_on.iter().chain([&self.selection]).flat_map(|selection| selection.groups(machines)).collect()
    }

    /// None if `kind` is not written `LEXICON.KIND`.
    pub fn lexicon(&self) -> Option<&str> {
        self.kind.split_once('.').map(|(lexicon, _)| lexicon).filter(|lexicon| !lexicon.is_empty())
    }

    /// `kind` without its lexicon.
    pub fn kind_name(&self) -> &str {
        self.kind.split_once('.').map_or(self.kind.as_str(), |(_, name)| name)
    }

    pub fn with(&self) -> Option<&YamlNode> {
        self.body.get("with")
    }

    /// The place of one of the host's keys' values, or of the id.
    pub fn spot_of(&self, pointer: &str) -> &Spot {
        self.body.spot_at(pointer, Underline::Value).unwrap_or(&self.spot)
    }

    /// The place of a field under `with:`, or of the nearest thing around it that was written.
    pub fn field_spot(&self, pointer: &str, underline: Underline) -> &Spot {
        self.with().and_then(|with| with.spot_at(pointer, underline)).unwrap_or(&self.spot)
    }
}

pub fn is_host_key(key: &str) -> bool {
    COMMON_KEYS.contains(&key) || OWN_KEYS.contains(&key)
}
