//! What resources have answered so far.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::{DeclarationIndex, Instance};
use crate::model::Value;

/// The outputs of one key's instances, by machine.
pub type Placed = BTreeMap<String, Arc<Value>>;

/// The outputs known so far. Anything not set reads as unknown.
#[derive(Clone, Default)]
pub struct Outputs(HashMap<DeclarationIndex, Arc<BTreeMap<String, Placed>>>);

impl Outputs {
    /// Says which instances a declaration has; their outputs start unknown.
    pub fn expanded(&mut self, declaration: DeclarationIndex, instances: &[Instance]) {
        self.0.insert(declaration, Arc::default());
        let unknown = Arc::new(Value::unknown());
        instances.iter().for_each(|instance| self.set(instance, unknown.clone()));
    }

    /// Call [`Outputs::expanded`] first, or the declaration's other instances will seem not to exist.
    pub fn set(&mut self, instance: &Instance, outputs: Arc<Value>) {
        let instances = Arc::make_mut(self.0.entry(instance.declaration).or_default());
        let placed = instances.entry(instance.key().unwrap_or_default().to_owned()).or_default();
        placed.insert(instance.machine.name.clone(), outputs);
    }

    pub(super) fn of(&self, declaration: DeclarationIndex) -> Option<&BTreeMap<String, Placed>> {
        self.0.get(&declaration).map(Arc::as_ref)
    }
}
