//! Finds the endpoints that use outputs.

use std::collections::BTreeMap;

use super::graph::DependencyGraph;
use crate::project::definitions::frame::EachUse;
use crate::project::definitions::lexicon::LateEndpoints;
use crate::project::definitions::scope::TOP;
use crate::project::syntax::node::YamlNode;

/// An output is a lexicon's word, which must not choose what the host runs, sends or connects to on this machine.
const USERS_OWN: [&str; 4] = ["command", "token_file", "key_file", "profile"];

/// By lexicon. `positions` holds each resource's place among the declarations.
pub fn late_endpoints(graph: &DependencyGraph, positions: &[usize]) -> BTreeMap<String, LateEndpoints> {
    let mut all = BTreeMap::<String, LateEndpoints>::new();
    for (position, (lexicon, endpoint)) in graph.endpoints.iter().enumerate() {
        let reads = graph.fold([graph.endpoint_node(position)]);
        if !reads.is_empty() {
            let late = all.entry((*lexicon).into()).or_default();
            late.names.push(endpoint.key.clone());
            late.reads.extend(reads.into_iter().map(|resource| positions[resource]));
            late.reads.sort_unstable();
            late.reads.dedup();
        }
    }
    all
}

pub fn refuse_local_choices(graph: &mut DependencyGraph) {
    for node in graph.endpoints.clone().into_iter().flat_map(|(_, endpoint)| local_choices(&endpoint.value)) {
        // Any fault in it was found with the whole endpoint's.
        let reported = graph.problems.len();
        let reads = graph.reads(node, TOP, EachUse::Refused);
        graph.problems.truncate(reported);
        if !graph.fold(reads).is_empty() {
            let problem =
                node.spot.problem("an output cannot choose a command, a socket, or among your own credentials");
            graph.problems.push(problem.hint("use `vars` here, or have the output give the credential itself"));
        }
    }
}

fn local_choices(endpoint: &YamlNode) -> Vec<&YamlNode> {
    let credentials = ["credential", "read_credential"].into_iter().filter_map(|key| endpoint.get(key));
    let sources = credentials.flat_map(|credential| USERS_OWN.into_iter().filter_map(|key| credential.get(key)));
    // A context chooses among the user's credentials, which a secret's text may hold too.
    let kubeconfig = endpoint.get("kubeconfig").and_then(|it| match it.get("text") {
        Some(_) => it.get("context"),
        None => Some(it),
    });
    sources.chain(kubeconfig).chain(endpoint.get("socket")).collect()
}
