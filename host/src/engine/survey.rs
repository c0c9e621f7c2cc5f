//! A look at every resource of a plan, changed or not, for `graph` and the conformance kit.

use super::calls::Observation;
use super::proposal::Proposal;
use super::workspace::Workspace;
use crate::model::{Action, Json, Problem, walk_json};

pub struct Surveyed {
    pub address: String,
    /// Of its declaration.
    pub id: String,
    pub kind: String,
    /// None when it could not be planned.
    pub action: Option<Action>,
}

impl Proposal {
    pub fn survey(&self) -> Vec<Surveyed> {
        let nodes = self.planner.nodes.iter();
        nodes
            .map(|node| Surveyed {
                address: node.address().into(),
                id: node.resource.id.clone(),
                kind: node.resource.full_kind(),
                action: node.action().or(node.observed().map(|_| Action::Keep)),
            })
            .collect()
    }
}

impl Workspace {
    /// Plans one lexicon's resources again with each part of their fields unknown in turn.
    /// Returns what went wrong.
    pub async fn try_unknowns(&self, proposal: &Proposal, lexicon: &str) -> Vec<Problem> {
        let mut problems = Vec::new();
        let observed = proposal.planner.nodes.iter().filter_map(|node| node.observed());
        for known in observed.filter(|observed| observed.ask().resource.lexicon == lexicon) {
            let mut pointers = Vec::new();
            walk_json(&known.ask().desired.json, "", &mut |at, _| {
                pointers.push(at.to_owned());
                true
            });
            for at in pointers.into_iter().filter(|at| !at.is_empty() && !known.ask().desired.is_unknown_at(at)) {
                let mut ask = known.ask().clone();
                let is_inside = |mark: &String| mark.starts_with(&format!("{at}/"));
                let desired = std::sync::Arc::make_mut(&mut ask.desired);
                desired.json.pointer_mut(&at).map(Json::take);
                desired.sensitive.retain(|mark| !is_inside(mark));
                desired.unknown.retain(|mark| !is_inside(mark));
                desired.unknown.insert(at.clone());
                ask.options.upstream_changing = true;
                let fault = match self.observe(vec![ask]).await.pop() {
                    Some(Err(problem)) => problem.message,
                    Some(Ok(Observation::Change(seen))) if seen.change.action == Action::Delete => {
                        "it planned a deletion, as if the field were unset".into()
                    }
                    _ => continue,
                };
                let problem = Problem::failed(format!("with {at} unknown: {fault}"));
                problems.push(problem.about(&known.ask().resource.address));
            }
        }
        problems
    }
}
