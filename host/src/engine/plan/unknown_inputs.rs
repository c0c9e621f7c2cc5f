//! Tries a lexicon with unknown inputs, for the conformance kit.

use super::proposal::Proposal;
use crate::engine::invoke::calls;
use crate::engine::invoke::observed::Observation;
use crate::engine::workspace::Workspace;
use crate::model::{Action, Json, Problem, walk_json};

pub(crate) async fn try_unknowns(workspace: &Workspace, proposal: &Proposal, lexicon: &str) -> Vec<Problem> {
    let mut problems = Vec::new();
    let observed = proposal.graph.nodes.iter().filter_map(|node| node.observed());
    for known in observed.filter(|observed| observed.question().resource.lexicon == lexicon) {
        let mut pointers = Vec::new();
        walk_json(&known.question().desired.json, "", &mut |at, _| {
            pointers.push(at.to_owned());
            true
        });
        for at in pointers.into_iter().filter(|at| !at.is_empty() && !known.question().desired.is_unknown_at(at)) {
            let mut question = known.question().clone();
            let is_inside = |mark: &String| mark.starts_with(&format!("{at}/"));
            let desired = std::sync::Arc::make_mut(&mut question.desired);
            desired.json.pointer_mut(&at).map(Json::take);
            desired.sensitive.retain(|mark| !is_inside(mark));
            desired.unknown.retain(|mark| !is_inside(mark));
            desired.unknown.insert(at.clone());
            question.options.upstream_changing = true;
            let fault = match calls::observe(workspace, vec![question]).await.pop() {
                Some(Err(problem)) => problem.message,
                Some(Ok(Observation::Change(seen))) if seen.change.action == Action::Delete => {
                    "it planned a deletion, as if the field were unset".into()
                }
                _ => continue,
            };
            let problem = Problem::failed(format!("with {at} unknown: {fault}"));
            problems.push(problem.about(&known.question().resource.address));
        }
    }
    problems
}
