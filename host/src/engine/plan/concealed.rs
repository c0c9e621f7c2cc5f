//! Tells reviewers when a lexicon, and not one of their own secrets, keeps part of an effect from them.

use std::collections::{BTreeMap, BTreeSet};

use super::node::Node;
use crate::engine::invoke::former_secrets::FormerSecrets;
use crate::engine::invoke::observed::Observed;
use crate::engine::invoke::sealing::holds;
use crate::engine::workspace::Workspace;
use crate::model::{Json, PlanChange, Redactor, SHORTEST_SECRET, Value, sha256};

/// One warning for each declaration whose effects in `changes` have such parts.
pub(crate) fn warnings(nodes: &[Node], changes: &[PlanChange], workspace: &Workspace) -> Vec<String> {
    let shown: BTreeSet<_> = changes.iter().map(|change| change.address.as_str()).collect();
    let mut found = BTreeMap::<_, BTreeSet<_>>::new();
    for observed in nodes.iter().filter(|node| shown.contains(node.address())).filter_map(Node::observed) {
        let resource = &observed.question().resource;
        for at in concealed_parts(observed, workspace) {
            let name = if at.is_empty() { "all".into() } else { format!("`{}`", at[1..].replace('/', ".")) };
            found.entry((&resource.id, &resource.lexicon)).or_default().insert(name);
        }
    }
    let warning = |((id, lexicon), parts): ((&String, &String), BTreeSet<String>)| {
        let parts = Vec::from_iter(parts).join(", ");
        let text = format!("{id}: lexicon `{lexicon}`, not a secret of yours, has hidden part of an effect: {parts}");
        workspace.events.redactor().scrub(&text)
    };
    found.into_iter().map(warning).collect()
}

fn concealed_parts(observed: &Observed, workspace: &Workspace) -> Vec<String> {
    let mut concealed = Vec::new();
    for reviewed in &observed.effects {
        let call = workspace.events.redactor().taint(Value::clone(&reviewed.effect.call));
        if call.sensitive.is_empty() {
            continue;
        }
        let is_concealed = |at: &String| call.json.pointer(at).is_some_and(|part| !is_users(part, observed, workspace));
        concealed.extend(call.without_secrets().sensitive.into_iter().filter(is_concealed));
    }
    concealed
}

/// Whether the host can tell that a hidden part is the user's secret, or follows from one.
///
/// The run's redactor is no judge of that: it also learns whatever a lexicon calls a sensitive output.
fn is_users(part: &Json, observed: &Observed, workspace: &Workspace) -> bool {
    let declared = [&*observed.question().desired, observed.question().lexicon.bound_grant.config()];
    let marked = declared.iter().flat_map(|value| value.sensitive.iter().filter_map(|at| value.json.pointer(at)));
    // A declared text that holds a secret by chance. A list or a map would hide the open fields beside it.
    let is_echo =
        !part.is_object() && !part.is_array() && workspace.events.redactor().finds(part.to_string().as_bytes());
    if part.is_null()
        || marked.into_iter().any(|secret| holds(secret, part))
        || (is_echo && declared.iter().any(|value| holds(&value.json, part)))
    {
        return true;
    }
    let Json::String(text) = part else { return false };
    let secrets: Vec<_> = declared.iter().flat_map(|value| value.sensitive_texts().into_values()).collect();
    let follows_from = |secret: &&str| {
        text.trim() == secret.trim()
            || (secret.len() >= SHORTEST_SECRET && text.contains(secret))
            || text.parse().is_ok_and(|size: usize| size == secret.len() || size == secret.len() + 1)
            || *text == sha256(secret.as_bytes())
    };
    let is_encoded = || {
        let spellings = Redactor::default();
        secrets.iter().for_each(|secret| spellings.add(secret));
        spellings.finds(text.as_bytes())
    };
    text.is_empty()
        || secrets.iter().any(follows_from)
        || FormerSecrets::of(&observed.prepared, workspace).includes(text)
        || is_encoded()
}
