//! The outputs that resources have, or are expected to have.

use std::collections::HashMap;
use std::sync::Arc;

use crate::engine::invoke::resource::Resource;
use crate::model::Value;
use crate::project::Outputs;

/// Outputs by address.
pub(crate) type KnownOutputs = HashMap<String, Arc<Value>>;

#[derive(Default)]
pub(crate) struct OutputTable {
    /// As expressions read them.
    pub by_instance: Outputs,
    /// The same, to start a later round from.
    pub by_address: KnownOutputs,
}

impl OutputTable {
    pub fn set(&mut self, resource: &Resource, outputs: Arc<Value>) {
        if let Some(instance) = &resource.instance {
            self.by_instance.set(instance, outputs.clone());
            self.by_address.insert(resource.address.clone(), outputs);
        }
    }
}
