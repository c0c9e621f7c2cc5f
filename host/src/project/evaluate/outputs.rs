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
pub struct Outputs(HashMap<DeclarationIndex, Arc<ByKey<OutputsByMachine>>>);

impl Outputs {
    /// Says which instances a declaration has; their outputs start unknown.
    pub fn expanded(&mut self, declaration: DeclarationIndex, instances: &[ResourceInstance]) {
        self.0.insert(declaration, Arc::default());
        let unknown = Arc::new(Value::unknown());
        instances.iter().for_each(|instance| self.set(instance, unknown.clone()));
    }

    /// Call [`Outputs::expanded`] first, or the declaration's other instances will seem not to exist.
    pub fn set(&mut self, instance: &ResourceInstance, outputs: Arc<Value>) {
        let instances = Arc::make_mut(self.0.entry(instance.declaration).or_default());
        let placed = instances.entry(instance.key().map(str::to_owned)).or_default();
        placed.insert(instance.member().name.clone(), outputs);
    }

    pub(super) fn of(&self, declaration: DeclarationIndex) -> Option<&ByKey<OutputsByMachine>> {
        self.0.get(&declaration).map(Arc::as_ref)
    }
}
