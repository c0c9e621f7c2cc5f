//! Where removals stand among the other changes.

use std::collections::{HashMap, HashSet};

use super::graph::{NodeIndex, Siblings, Status};
use super::order;
use super::planner::Planner;

impl Planner {
    /// A deletion waits for what depended on it, and a resource that it triggers waits for the deletion.
    pub fn order_removals(&mut self, first: NodeIndex) {
        let mut by_id: HashMap<String, Siblings> = HashMap::new();
        let mut by_address = HashMap::new();
        for (index, node) in self.nodes.iter().enumerate().skip(first) {
            by_id.entry(node.resource.id.clone()).or_default().add(index, &node.resource.machine.name);
            by_address.insert(node.address().to_owned(), index);
        }
        let mut former_dependents = Vec::new();
        for index in 0..self.nodes.len() {
            let node = &self.nodes[index];
            let removed = if node.loses_trigger { self.removed_triggers(node) } else { Vec::new() };
            let triggers: Vec<_> = removed.iter().filter_map(|address| by_address.get(address).copied()).collect();
            let machine = Some(node.resource.machine.name.as_str()).filter(|name| *name != crate::model::LOCAL);
            let upstream =
                node.resource.record.iter().flat_map(|record| &record.upstream).filter_map(|id| by_id.get(id));
            let parents: Vec<_> = upstream.flat_map(|siblings| siblings.joined_with(machine)).copied().collect();
            if index >= first {
                parents.into_iter().for_each(|parent| self.nodes[parent].waits.push(index));
            } else if !matches!(node.status, Status::Untouched) {
                former_dependents
                    .extend(parents.into_iter().filter(|p| !triggers.contains(p)).map(|parent| (parent, index)));
                self.nodes[index].waits.extend(triggers);
            } else if !by_address.contains_key(node.address()) {
                let warn = |&parent: &NodeIndex| {
                    format!("{} depends on {}, but is not selected", node.address(), self.nodes[parent].address())
                };
                let warnings: Vec<_> = parents.iter().map(warn).collect();
                self.warnings.extend(warnings);
            }
        }
        former_dependents.iter().for_each(|&(parent, dependent)| self.nodes[parent].waits.push(dependent));
        // Records from different times can disagree about what follows what.
        order::break_cycles(&mut self.nodes, first);
    }

    /// Nothing is deleted while something that it waits for cannot go ahead.
    pub fn hold_back_removals(&mut self, first: NodeIndex) {
        let mut stopped = HashSet::new();
        for index in order::sorted(&self.nodes) {
            let relevant = |&&other: &&NodeIndex| index >= first || other >= first || stopped.contains(&other);
            let waits = self.nodes[index].waits.iter().filter(relevant);
            let obstacle = waits.filter_map(|&other| self.nodes[other].obstacle_for_dependents()).max();
            if let Some(obstacle) = obstacle.filter(|_| self.nodes[index].is_step()) {
                self.nodes[index].status = obstacle.status();
                self.nodes[index].obstacle = Some(obstacle);
                stopped.insert(index);
            }
        }
    }
}
