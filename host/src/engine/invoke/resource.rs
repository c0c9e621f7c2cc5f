//! One address, and what its declaration or its record says about it.

use std::sync::Arc;
use std::time::Duration;

use crate::model::{Intent, Lifecycle, Machine, Problem, ProblemKind, Stored, split_address};
use crate::project::{Declaration, Project, ResourceInstance};

/// One address, declared or only recorded.
#[derive(Clone)]
pub(crate) struct Resource {
    pub address: String,
    pub id: String,
    pub lexicon: String,
    pub kind: String,
    /// Where its commands run.
    pub machine: Arc<Machine>,
    /// None for one that is being deleted, or is not expanded.
    pub instance: Option<ResourceInstance>,
    pub intent: Intent,
    pub lifecycle: Lifecycle,
    pub base: String,
    pub timeout: Option<Duration>,
    pub record: Option<Arc<Stored>>,
    /// The address that the record was found under, when that is another one.
    pub moved_from: Option<String>,
    /// The address that the record had before the positions of its list shifted.
    pub shifted_from: Option<String>,
}

impl Resource {
    pub fn declared(project: &Project, instance: ResourceInstance, record: Option<&Arc<Stored>>) -> Self {
        let whole = Self::unexpanded(&project.declarations[instance.declaration]);
        Self {
            address: instance.address.clone(),
            machine: instance.machine.clone(),
            record: record.filter(|record| record.machine_identity == instance.machine.identity).cloned(),
            instance: Some(instance),
            ..whole
        }
    }

    /// Stands for all of a declaration's instances while they are not known.
    pub fn unexpanded(declaration: &Declaration) -> Self {
        Self {
            address: declaration.id.clone(),
            id: declaration.id.clone(),
            lexicon: declaration.lexicon.clone(),
            kind: declaration.kind.clone(),
            machine: Arc::new(Machine::local()),
            intent: Intent::Converge,
            lifecycle: declaration.lifecycle.clone(),
            base: declaration.base.clone(),
            timeout: declaration.timeout,
            record: None,
            moved_from: None,
            shifted_from: None,
            instance: None,
        }
    }

    pub fn recorded(address: &str, record: &Stored, machine: Arc<Machine>) -> Self {
        let (lexicon, kind) = record.kind.split_once('.').unwrap_or((&record.kind, ""));
        Self {
            address: address.into(),
            id: record.id.clone(),
            lexicon: lexicon.into(),
            kind: kind.into(),
            machine,
            instance: None,
            intent: Intent::Remove,
            lifecycle: record.lifecycle.clone(),
            base: if record.base.is_empty() { ".".into() } else { record.base.clone() },
            timeout: None,
            record: Some(record.clone().into()),
            moved_from: None,
            shifted_from: None,
        }
    }

    /// The address that its record is stored under, if that is another one.
    pub fn former_address(&self) -> Option<&String> {
        self.moved_from.as_ref().or(self.shifted_from.as_ref())
    }

    /// The machine that it is selected by.
    pub fn member(&self) -> &Arc<Machine> {
        self.instance.as_ref().map_or(&self.machine, ResourceInstance::member)
    }

    /// The machine in its address, on which it is joined to the instances that it follows and triggers.
    pub fn place(&self) -> &str {
        split_address(&self.address).1
    }

    pub fn full_kind(&self) -> String {
        format!("{}.{}", self.lexicon, self.kind)
    }

    /// Ties a problem to this resource and, when the declaration is at fault, to its text.
    pub fn blame(&self, project: &Project, mut problem: Problem) -> Problem {
        let concerns_text = problem.kind == ProblemKind::Invalid || problem.context.field.is_some();
        if let Some(instance) = self.instance.as_ref().filter(|_| concerns_text && problem.context.location.is_none()) {
            problem.context.location = Some(project.locate(instance.declaration, problem.context.field.as_deref()));
        }
        problem.about(&self.address)
    }
}
