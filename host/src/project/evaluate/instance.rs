//! One resource after expansion.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::formula::DerivationLog;
use crate::model::{LOCAL, Machine};
use crate::project::definitions::Definitions;
use crate::project::definitions::declaration::DeclarationIndex;
use crate::project::definitions::frame::{Each, EvalFrame};
use crate::project::definitions::machine::MachineContext;

/// One key of a resource, on one machine.
pub struct Placement {
    pub frame: EvalFrame,
    pub context: Arc<MachineContext>,
    /// Where its commands run: on that machine, or on the one under `run_on`.
    pub runs_on: Arc<Machine>,
}

impl Placement {
    pub fn new(frame: EvalFrame, context: Arc<MachineContext>) -> Self {
        Self { frame, runs_on: context.machine.clone(), context }
    }
}

/// One resource: a declaration with one key, on one machine. Cheap to clone.
#[derive(Clone, Debug)]
pub struct ResourceInstance {
    pub declaration: DeclarationIndex,
    /// `id`, then `[key]`, then `@machine` unless that is `local` or it runs `once`.
    pub address: String,
    /// Where its commands run.
    pub machine: Arc<Machine>,
    pub(super) each: Option<Arc<Each>>,
    pub(super) context: Arc<MachineContext>,
    pub(super) trace: Arc<Mutex<DerivationLog>>,
    /// For one that runs once, the same on each machine of its group.
    candidates: Option<Arc<[ResourceInstance]>>,
}

impl ResourceInstance {
    pub(in crate::project) fn new(
        definitions: &Definitions,
        declaration: DeclarationIndex,
        placement: Placement,
    ) -> Self {
        let (Placement { frame, context, runs_on }, resource) = (placement, definitions.declared(declaration));
        let address = match (frame.name(&resource.id), context.machine.name.as_str()) {
            (name, _) if resource.once => name,
            (name, LOCAL) => name,
            (name, machine) => format!("{name}@{machine}"),
        };
        Self {
            declaration,
            address,
            machine: runs_on,
            each: frame.each,
            context,
            trace: Arc::default(),
            candidates: None,
        }
    }

    /// One for each placement or, under `once`, for each key.
    pub(in crate::project) fn all(
        definitions: &Definitions,
        declaration: DeclarationIndex,
        placements: Vec<Placement>,
    ) -> Vec<Self> {
        let all = placements.into_iter().map(|placement| Self::new(definitions, declaration, placement));
        if !definitions.declared(declaration).once {
            return all.collect();
        }
        let (mut positions, mut groups) = (HashMap::new(), Vec::<Vec<Self>>::new());
        for instance in all {
            let position = *positions.entry(instance.address.clone()).or_insert_with(|| {
                groups.push(Vec::new());
                groups.len() - 1
            });
            groups[position].push(instance);
        }
        let first = |group: Arc<[Self]>| Self { candidates: Some(group.clone()), ..group[0].clone() };
        groups.into_iter().map(Arc::from).map(first).collect()
    }

    /// The machine that it is for, which `machine` means in its expressions.
    pub(crate) fn member(&self) -> &Arc<Machine> {
        &self.context.machine
    }

    pub(crate) fn runs_once(&self) -> bool {
        self.candidates.is_some()
    }

    /// Moves one that runs once to the first machine of its group whose name is wanted, if there is any.
    pub(crate) fn prefer_member(&mut self, is_wanted: impl Fn(&str) -> bool) {
        let found = self.candidates.iter().flat_map(|all| all.iter()).find(|it| is_wanted(&it.member().name)).cloned();
        if let Some(found) = found {
            *self = Self { candidates: self.candidates.take(), ..found };
        }
    }

    /// False for one that stands for the instances on machines that are not known yet.
    pub(crate) fn is_placed(&self) -> bool {
        !self.context.is_placeholder
    }

    /// From `key`, `for_each` or `count`, as written; in the address, `%`, `[`, `]` and `@` are percent-encoded.
    pub fn key(&self) -> Option<&str> {
        self.each.as_ref().map(|each| each.key.as_deref().unwrap_or_default())
    }
}
