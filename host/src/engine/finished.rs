//! All that applying needs of what planning found. It can no longer be walked, and no edge of it changes.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::graph::{Node, NodeIndex};
use super::planner::{KnownOutputs, Planner, Walked};
use super::recording::Links;
use super::triggers::{TriggerMemory, trigger_tokens};
use super::workspace::Workspace;
use crate::model::{Snapshot, Stored, Value};
use crate::project::{Declaration, Outputs};
use crate::store::{Edit, Step};

pub(super) struct FinishedGraph {
    pub workspace: Arc<Workspace>,
    pub nodes: Vec<Node>,
    /// As it was planned against.
    pub state: Snapshot,
    /// The records that change before any resource does: those that shift, and those that inherit.
    pub rearranged: Vec<Edit>,
    /// The addresses of the records that a deletion triggers.
    pub debtors: BTreeSet<String>,
    /// As planned, and then as applied.
    pub outputs: Outputs,
    pub outputs_by_address: KnownOutputs,
    /// The ids that each declaration follows.
    upstream: Vec<Vec<String>>,
    /// The ids that each declaration triggers.
    notifies: Vec<Vec<String>>,
    trigger_memory: TriggerMemory,
    /// The records of triggers, as this run has left them.
    applied_triggers: HashMap<NodeIndex, Option<Stored>>,
}

impl From<Planner> for FinishedGraph {
    fn from(planner: Planner) -> Self {
        let declarations = &planner.workspace.project.declarations;
        let mut notifies = vec![Vec::new(); declarations.len()];
        for declaration in declarations {
            declaration.triggers.iter().for_each(|&source| notifies[source].push(declaration.id.clone()));
        }
        let followed = |(declaration, walked): (&Declaration, &Walked)| {
            let upstream: BTreeSet<_> = declaration.upstream.iter().chain(&walked.follows).collect();
            upstream.into_iter().map(|&index| declarations[index].id.clone()).collect()
        };
        let rearrange = |(address, record): (&String, Option<&Stored>)| Edit {
            address: address.clone(),
            step: Step::Bookkeeping,
            record: record.cloned(),
        };
        Self {
            upstream: declarations.iter().zip(&planner.declarations).map(followed).collect(),
            notifies,
            rearranged: planner.rearranged().into_iter().map(rearrange).collect(),
            debtors: planner.debtors(),
            trigger_memory: TriggerMemory::new(&planner),
            applied_triggers: HashMap::new(),
            workspace: planner.workspace,
            nodes: planner.nodes,
            state: planner.state,
            outputs: planner.outputs,
            outputs_by_address: planner.outputs_by_address,
        }
    }
}

impl FinishedGraph {
    pub fn links(&self, index: NodeIndex) -> Links {
        let (node, declaration) = (&self.nodes[index], self.nodes[index].rank.0);
        let stored = self.state.records.contains_key(node.address());
        let Some(upstream) = self.upstream.get(declaration) else {
            // Should its deletion fail, the next run must still find whom it triggers.
            let notifies = node.resource.record.iter().flat_map(|record| record.notifies.keys().cloned()).collect();
            return Links { stored, notifies, ..Links::default() };
        };
        let record = |source: &NodeIndex| match self.applied_triggers.get(source) {
            Some(applied) => applied.as_ref(),
            None => self.nodes[*source].resource.record.as_deref(),
        };
        Links {
            upstream: upstream.clone(),
            notifies: self.notifies[declaration].clone(),
            seen: trigger_tokens(&node.resource, node.triggers.iter().filter_map(record)),
            stored,
            owed: node.loses_trigger,
            triggers: self.trigger_memory.of(node, &self.workspace.project.declarations),
        }
    }

    /// Notes what a node's success means for those that read it or that it triggers.
    pub fn applied(&mut self, index: NodeIndex, outputs: Arc<Value>, record: Option<Stored>) {
        let node = &self.nodes[index];
        if let Some(instance) = &node.resource.instance {
            self.outputs.set(instance, outputs.clone());
            self.outputs_by_address.insert(node.address().to_owned(), outputs);
        }
        if self.notifies.get(node.rank.0).is_some_and(|ids| !ids.is_empty()) {
            self.applied_triggers.insert(index, record);
        }
    }
}
