//! `machines:`, and which of them a resource is on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock, OnceLock};

use super::expansion::Expansion;
use crate::model::{Json, Machine, Value};
use crate::project::syntax::node::YamlNode;
use crate::project::syntax::source::Spot;

#[derive(Default)]
pub struct MachineDefinitions {
    pub groups: Vec<MachineGroup>,
    /// The groups that each id or tag can mean.
    pub by_name: BTreeMap<String, BTreeSet<usize>>,
    /// The groups whose tags are not known until they are expanded.
    pub with_unknown_tags: BTreeSet<usize>,
}

/// One entry under `machines:`: a machine, or with `for_each` or `count` a fleet.
pub struct MachineGroup {
    pub id: String,
    pub spot: Spot,
    pub body: YamlNode,
    pub expansion: Expansion,
    /// Set once its machines have been computed from nothing that can change.
    pub constant: OnceLock<Arc<[Arc<MachineContext>]>>,
}

/// A machine, and the value of `machine` on it.
#[derive(Debug)]
pub struct MachineContext {
    pub machine: Arc<Machine>,
    pub value: Value,
    /// It stands for whichever machine a resource turns out to be on.
    pub is_placeholder: bool,
}

/// One name under a resource's `machine:`.
#[derive(Clone)]
pub struct MachineSelector {
    pub name: String,
    pub spot: Spot,
    pub groups: BTreeSet<usize>,
}

#[derive(Clone)]
pub enum MachineSelection {
    /// Its kind does not live on a machine.
    Nowhere,
    Named {
        selectors: Arc<[MachineSelector]>,
        may_be_several: bool,
    },
    /// The names depend on `each` or on outputs.
    Computed(YamlNode),
}

impl MachineContext {
    pub fn new(machine: Machine, vars: Value) -> Self {
        let (name, tags) = (Json::from(machine.name.as_str()), Json::from(machine.tags.clone()));
        Self {
            value: Value::object([("name", name.into()), ("tags", tags.into()), ("vars", vars)]),
            machine: machine.into(),
            is_placeholder: false,
        }
    }

    pub fn local() -> Arc<Self> {
        static LOCAL_MACHINE: LazyLock<Arc<MachineContext>> =
            LazyLock::new(|| Arc::new(MachineContext::new(Machine::local(), empty_map())));
        LOCAL_MACHINE.clone()
    }

    /// A machine of which only the name is known.
    pub fn named(name: &str) -> Self {
        Self {
            machine: Arc::new(Machine { name: name.into(), ..Machine::local() }),
            value: Value::unknown(),
            is_placeholder: false,
        }
    }

    /// A machine of which nothing is known.
    pub fn placeholder() -> Arc<Self> {
        Arc::new(Self { is_placeholder: true, ..Self::named("") })
    }
}

pub fn empty_map() -> Value {
    Json::Object(Default::default()).into()
}

impl MachineSelection {
    pub fn may_be_several(&self) -> bool {
        matches!(self, Self::Named { may_be_several: true, .. } | Self::Computed(_))
    }

    pub fn names(&self) -> Vec<&str> {
        match self {
            Self::Named { selectors, .. } => selectors.iter().map(|selector| selector.name.as_str()).collect(),
            _ => Vec::new(),
        }
    }

    pub fn groups(&self, machines: &MachineDefinitions) -> Vec<usize> {
        match self {
            Self::Nowhere => Vec::new(),
            Self::Named { selectors, .. } => {
                selectors.iter().flat_map(|selector| selector.groups.iter().copied()).collect()
            }
            Self::Computed(_) => (0..machines.groups.len()).collect(),
        }
    }
}

impl MachineDefinitions {
    /// The group that a machine of this name would belong to.
    pub fn group_of(&self, name: &str) -> Option<usize> {
        let id = name.split_once('[').map_or(name, |(id, _)| id);
        self.by_name.get(id)?.first().copied().filter(|index| self.groups[*index].id == id)
    }

    /// The groups that a machine, a fleet or a tag of this name may be in.
    pub fn groups_for(&self, name: &str) -> BTreeSet<usize> {
        match self.group_of(name) {
            Some(group) => [group].into(),
            None => self.by_name.get(name).into_iter().flatten().chain(&self.with_unknown_tags).copied().collect(),
        }
    }

    /// Whether the name is that of a machine, and not of a fleet or a tag.
    pub fn is_one(&self, name: &str) -> bool {
        self.group_of(name).is_some_and(|i| name.contains('[') || self.groups[i].expansion.repeated_over().is_none())
    }
}
