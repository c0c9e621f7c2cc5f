//! What resources have answered so far.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::instance::ResourceInstance;
use crate::model::Value;
use crate::project::definitions::declaration::DeclarationIndex;
use crate::project::definitions::expansion::ByKey;

/// The outputs of one key's instances, by machine.
pub type OutputsByMachine = BTreeMap<String, Arc<Value>>;

/// The outputs known so far. Anything not set reads as unknown.
#[derive(Clone, Default)]
pub struct Outputs {
    declared: HashMap<DeclarationIndex, Arc<ByKey<OutputsByMachine>>>,
    /// By id. Only a record's derivation reads these.
    undeclared: HashMap<String, ByKey<OutputsByMachine>>,
}

impl Outputs {
    /// Says which instances a declaration has; their outputs start unknown.
    pub fn expanded(&mut self, declaration: DeclarationIndex, instances: &[ResourceInstance]) {
        self.declared.insert(declaration, Arc::default());
        let unknown = Arc::new(Value::unknown());
        instances.iter().for_each(|instance| self.set(instance, unknown.clone()));
    }

    /// Call [`Outputs::expanded`] first, or the declaration's other instances will seem not to exist.
    pub fn set(&mut self, instance: &ResourceInstance, outputs: Arc<Value>) {
        let instances = Arc::make_mut(self.declared.entry(instance.declaration).or_default());
        let placed = instances.entry(instance.key().map(str::to_owned)).or_default();
        placed.insert(instance.member().name.clone(), outputs);
    }

    /// For a resource that has only a record. `key` is as its address has it.
    pub(crate) fn set_undeclared(&mut self, id: &str, key: Option<&str>, machine: &str, outputs: Arc<Value>) {
        let key = key.map(|key| percent_encoding::percent_decode_str(key).decode_utf8_lossy().into_owned());
        self.undeclared.entry(id.into()).or_default().entry(key).or_default().insert(machine.into(), outputs);
    }

    pub(super) fn of_undeclared(&self, id: &str) -> Option<&ByKey<OutputsByMachine>> {
        self.undeclared.get(id)
    }

    pub(super) fn of(&self, declaration: DeclarationIndex) -> Option<&ByKey<OutputsByMachine>> {
        self.declared.get(&declaration).map(Arc::as_ref)
    }
}
