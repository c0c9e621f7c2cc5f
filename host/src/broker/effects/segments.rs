//! Fills a gap over several segments, and holds the value to the shape that was approved.

use std::ops::Range;

use url::Url;

use crate::broker::ResourceSession;
use crate::model::{PathSegment, Request, URL_GAP};

/// Fails with what is wrong with the shape at `span`.
pub fn check_shape(request: &Request, span: Range<usize>) -> Result<(), &'static str> {
    let is_early_rest = |i: usize| request.path[i] == "**" && i + 1 < request.path.len();
    if span.into_iter().any(is_early_rest) { Err("has a `**` before the end of its path") } else { Ok(()) }
}

/// Fails with words that complete "the value …". They do not repeat it, since it may be a secret.
/// `source` is the URL that answered with the value.
pub fn fill(
    session: &ResourceSession,
    request: &mut Request,
    (at, span): (&str, Range<usize>),
    (source, value): (Option<&Url>, &str),
) -> Result<(), &'static str> {
    let given = if at == URL_GAP {
        let (path, query) =
            session.grant.http.locate(&request.endpoint, source, value).ok_or("is no URL of the endpoint")?;
        let differs = |(name, value): &(String, String)| request.query.iter().any(|it| it.0 == *name && it.1 != *value);
        if query.iter().any(differs) {
            return Err("gives a query parameter another value");
        }
        request.query.retain(|pair| !query.contains(pair));
        request.query.extend(query);
        path
    } else {
        value.split('/').map(str::to_owned).collect()
    };
    let filled = shaped(&request.path[span.clone()], given).ok_or("does not have the shape that was approved")?;
    request.path.splice(span, filled);
    Ok(())
}

fn shaped(shape: &[String], given: Vec<String>) -> Option<Vec<String>> {
    let (mut given, mut filled) = (given.into_iter(), Vec::new());
    for part in shape {
        let segment = given.next()?;
        match PathSegment::of_shape(part) {
            PathSegment::Known(text) => filled.push((text == segment).then_some(segment)?),
            _ if segment.is_empty() => return None,
            PathSegment::Any => filled.push(segment),
            PathSegment::WithVerb(verb) => filled.push(format!("{segment}:{verb}")),
            PathSegment::Rest => filled.extend([segment].into_iter().chain(&mut given)),
        }
    }
    given.next().is_none().then_some(filled)
}
