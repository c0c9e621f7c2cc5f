//! What the trusted project's resources would be, given the outputs that the walk has found.

use std::collections::HashMap;
use std::sync::Arc;

use crate::engine::invoke::resource::Resource;
use crate::engine::plan::planner::recorded_outputs;
use crate::engine::plan::realign::as_recorded;
use crate::model::{Machine, Snapshot, Value};
use crate::project::{MaybeKnown, Outputs, Project, ResourceInstance};

#[derive(Default)]
pub struct Expected {
    /// By address.
    instances: HashMap<String, ResourceInstance>,
    /// Only those that the change has no say in. Any other could put its own text into a command or a host's name.
    sure: Outputs,
    /// All that the plan shows.
    found: Outputs,
}

/// A resource as the trusted project declares it.
pub struct Counterpart {
    pub instance: ResourceInstance,
    /// From the outputs that the change has no say in.
    pub fields: Value,
    /// From all outputs, to tell where secrets go.
    pub latest_fields: Value,
}

impl Expected {
    pub fn from_records(project: &Project, state: &Snapshot) -> Self {
        let mut expected = Self::default();
        for index in 0..project.declarations.len() {
            let Ok(MaybeKnown::Known(instances)) = project.expand(index, &expected.sure) else { continue };
            let instances = as_recorded(instances, state);
            expected.sure.expanded(index, &instances);
            for instance in instances {
                if let Some(record) = state.records.get(&instance.address) {
                    expected.sure.set(&instance, recorded_outputs(record).into());
                }
                expected.instances.insert(instance.address.clone(), instance);
            }
        }
        Self { found: expected.sure.clone(), ..expected }
    }

    pub fn counterpart(&self, project: &Project, resource: &Resource) -> Option<Counterpart> {
        let instance = self.instances.get(resource.former_address().unwrap_or(&resource.address))?;
        let declaration = &project.declarations[instance.declaration];
        if (&declaration.lexicon, &declaration.kind, &instance.machine.name)
            != (&resource.lexicon, &resource.kind, &resource.machine.name)
        {
            return None;
        }
        let fields = project.resolve(instance, &self.sure).ok()?;
        let latest_fields =
            if declaration.reads.is_empty() { fields.clone() } else { project.resolve(instance, &self.found).ok()? };
        Some(Counterpart { instance: instance.clone(), fields, latest_fields })
    }

    /// Whether the trusted project reaches a machine of this name in the same way.
    pub fn has_machine(&self, project: &Project, resource: &Resource) -> bool {
        let is_same = |other: &Arc<Machine>| {
            (&other.transport, other.sudo) == (&resource.machine.transport, resource.machine.sudo)
        };
        self.instances.get(&resource.address).is_some_and(|instance| is_same(&instance.machine))
            || matches!(project.machine(&resource.machine.name, &self.sure), Ok(MaybeKnown::Known(Some(it))) if is_same(&it))
    }

    pub fn sure_outputs(&self) -> &Outputs {
        &self.sure
    }

    pub fn found(&mut self, instance: &ResourceInstance, outputs: &Arc<Value>) {
        self.found.set(instance, outputs.clone());
    }

    pub fn vouch_for(&mut self, instance: &ResourceInstance, outputs: &Arc<Value>) {
        self.sure.set(instance, outputs.clone());
    }
}
