//! Gaps over several segments of a path, whose shape the request spells out with wildcards.

use std::ops::Range;

/// The gap that takes a whole URL.
pub(crate) const URL_GAP: &str = "/url";

/// One segment of a request's path, as far as it is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum PathSegment<'a> {
    Known(&'a str),
    /// `*`
    Any,
    /// `*:VERB`
    WithVerb(&'a str),
    /// `**`: this one, and any number after it.
    Rest,
}

impl<'a> PathSegment<'a> {
    pub fn of_shape(text: &'a str) -> Self {
        match text {
            "*" => Self::Any,
            "**" => Self::Rest,
            _ => text.strip_prefix("*:").map_or(Self::Known(text), Self::WithVerb),
        }
    }
}

/// The segments that `/path/FIRST-LAST` or `/url` stands for, in a path of this length.
pub(crate) fn spanned_segments(at: &str, length: usize) -> Option<Range<usize>> {
    if at == URL_GAP {
        return Some(0..length);
    }
    let (first, last) = at.strip_prefix("/path/")?.split_once('-')?;
    let (first, last): (usize, usize) = (first.parse().ok()?, last.parse().ok()?);
    (first <= last && last < length && at == format!("/path/{first}-{last}")).then(|| first..last + 1)
}
