//! Matches a request's path against a rule's.

use crate::model::PathSegment;

/// Whether a request is one that a rule speaks of. A rule allows only what it surely fits, and warns of data loss for
/// whatever it may fit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RuleFit {
    No,
    /// Servers differ in how they read it.
    Maybe,
    Surely,
}

/// A segment that is not known yet matches only a wildcard.
pub fn path_fit(pattern: &str, path: &[PathSegment]) -> RuleFit {
    use PathSegment::{Any, Known, Rest, WithVerb};
    let without_slash = path.strip_suffix(&[Known("")]);
    let (mut segments, mut fit) = (without_slash.unwrap_or(path).iter(), RuleFit::Surely);
    for part in rule_parts(pattern) {
        match (PathSegment::of_shape(part), segments.next().copied()) {
            (Rest, _) => return fit,
            (Any, Some(Known(_) | Any | WithVerb(_))) => {}
            (WithVerb(verb), Some(Known(segment))) => fit = fit.min(verb_fit(verb, segment)),
            (part, Some(segment)) if part == segment => {}
            _ => return RuleFit::No,
        }
    }
    match segments.next() {
        Some(_) => RuleFit::No,
        None if without_slash.is_some() && !pattern.ends_with('/') => fit.min(RuleFit::Maybe),
        None => fit,
    }
}

/// Servers split at the first colon or the last, and some decode a slash or drop `;parameters` first.
fn verb_fit(verb: &str, segment: &str) -> RuleFit {
    let is_name = |name: &str| !name.is_empty() && !name.contains(['/', '\\', ';']);
    match segment.split_once(':') {
        Some((name, given)) if given == verb && is_name(name) => RuleFit::Surely,
        Some((_, rest)) if rest.split([':', ';', '/', '\\']).any(|it| it.eq_ignore_ascii_case(verb)) => RuleFit::Maybe,
        _ => RuleFit::No,
    }
}

pub fn rule_parts(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|part| !part.is_empty())
}
