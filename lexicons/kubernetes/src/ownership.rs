//! Whose an object is: by its labels in the cluster, and by its name in the host's records.

use lectern_sdk::{Context, Json};
use sha2::{Digest, Sha256};

use crate::api::text;
use crate::fields;
use crate::id::Id;

const PREFIX: &str = "lectern/";
const STACK: &str = "lectern/stack";
const ENVIRONMENT: &str = "lectern/environment";
/// Two names for this lexicon may lead to one cluster, and neither may prune what the other declares.
const LEXICON: &str = "lectern/lexicon";
const ORIGIN: &str = "lectern/origin";
const ADOPTED: &str = " (adopted)";
const LONGEST_LABEL: usize = 63;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Created,
    Adopted,
}

#[derive(PartialEq)]
pub enum Owner {
    Us(Origin),
    /// Another stack or environment, in words.
    Other(String),
    Nobody,
}

pub fn is_our_label(name: &str) -> bool {
    name.starts_with(PREFIX)
}

pub fn labels(context: &Context, origin: Origin) -> [(&'static str, String); 4] {
    [
        (STACK, label_value(&context.stack)),
        (ENVIRONMENT, label_value(&context.environment)),
        (LEXICON, label_value(&context.lexicon)),
        (ORIGIN, if origin == Origin::Created { "created" } else { "adopted" }.into()),
    ]
}

/// Selects what this stack and environment manage.
pub fn selector(context: &Context) -> String {
    format!("{STACK}={},{ENVIRONMENT}={}", label_value(&context.stack), label_value(&context.environment))
}

pub fn is_prunable(context: &Context, live: &Json) -> bool {
    owner(context, live) == Owner::Us(Origin::Created)
        && live["metadata"]["labels"][LEXICON] == label_value(&context.lexicon)
}

/// A name that a label cannot hold is cut down, and told from others by its hash.
fn label_value(name: &str) -> String {
    let fits = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
    let kept: String = name.chars().filter(|letter| fits(*letter)).take(LONGEST_LABEL).collect();
    let kept = kept.trim_matches(|letter: char| !letter.is_ascii_alphanumeric());
    if kept == name {
        return name.into();
    }
    let hash: String = Sha256::digest(name)[..8].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{kept:.40}-{hash}").trim_start_matches('-').into()
}

/// Labels alone prove nothing, since controllers and people copy them, as from a Service to its Endpoints.
pub fn owner(context: &Context, live: &Json) -> Owner {
    let labels = &live["metadata"]["labels"];
    let (stack, environment) = (text(&labels[STACK]), text(&labels[ENVIRONMENT]));
    if stack.is_empty() || fields::ours(live).is_none() {
        Owner::Nobody
    } else if stack != label_value(&context.stack) || environment != label_value(&context.environment) {
        Owner::Other(format!("stack `{stack}`, environment `{environment}`"))
    } else {
        Owner::Us(if labels[ORIGIN] == "created" { Origin::Created } else { Origin::Adopted })
    }
}

/// The name that the host tracks it by, which lies within that of its namespace. It tells the origin, so that
/// having once created an object gives no right to delete one that was adopted in its place.
pub fn tracked_name(id: &Id, origin: Origin) -> String {
    let within = id.namespace.as_ref().map(|namespace| format!("Namespace {namespace}/")).unwrap_or_default();
    // The host gives `:` a meaning. The name of an object cannot hold `%`.
    let name = id.name.replace(':', "%3A").replace(' ', "%20");
    format!("{within}{} {name}{}", id.full_kind(), if origin == Origin::Adopted { ADOPTED } else { "" })
}

pub fn parse_tracked_name(tracked: &str) -> Option<(Id, Origin)> {
    let (tracked, origin) =
        tracked.strip_suffix(ADOPTED).map_or((tracked, Origin::Created), |it| (it, Origin::Adopted));
    let (namespace, own) = match tracked.split_once('/') {
        Some((within, own)) => (Some(within.strip_prefix("Namespace ")?.into()), own),
        None => (None, tracked),
    };
    let (full_kind, name) = own.split_once(' ')?;
    let (kind, group) = full_kind.split_once('.').unwrap_or((full_kind, ""));
    let name = name.replace("%3A", ":").replace("%20", " ");
    Some((Id { group: group.into(), kind: kind.into(), namespace, name }, origin))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tracked_name_gives_back_the_object_and_its_origin() {
        let role = |namespace: Option<&str>, name: &str| Id {
            group: "rbac.authorization.k8s.io".into(),
            kind: "Role".into(),
            namespace: namespace.map(Into::into),
            name: name.into(),
        };
        for id in [role(None, "system:a.b"), role(Some("shop"), "a (adopted)")] {
            for origin in [Origin::Created, Origin::Adopted] {
                assert!(!tracked_name(&id, origin).contains(':'));
                assert_eq!(parse_tracked_name(&tracked_name(&id, origin)), Some((id.clone(), origin)));
            }
        }
    }

    #[test]
    fn names_that_no_label_can_hold_stay_distinct() {
        assert_eq!(label_value("pr-12.eu_1"), "pr-12.eu_1");
        let long = "a".repeat(70);
        let values = ["a/b", "a b", "_ab", "é", &long, &format!("{long}b")].map(label_value);
        assert_eq!(std::collections::BTreeSet::from(values.clone()).len(), values.len());
        assert!(values.iter().all(|value| label_value(value) == *value));
    }
}
