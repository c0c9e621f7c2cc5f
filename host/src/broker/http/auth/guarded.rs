//! The headers and query parameters that carry a credential, which a lexicon may neither set nor shadow.

use crate::broker::effects::Marks;
use crate::broker::excerpt;
use crate::broker::http::readings::RequestReadings;
use crate::model::{Credential, Request, RequestPart, Scheme};

/// Each would authenticate a request to AWS in another way.
const AWS_PARAMETERS: [&str; 9] = [
    "X-Amz-Algorithm",
    "X-Amz-Credential",
    "X-Amz-Date",
    "X-Amz-Expires",
    "X-Amz-Security-Token",
    "X-Amz-Signature",
    "X-Amz-SignedHeaders",
    "AWSAccessKeyId",
    "Signature",
];

/// The error says why the request is refused.
pub fn check_unguarded(credential: &Credential, request: &Request, marks: &Marks) -> Result<(), String> {
    let scheme = credential.scheme();
    let parameters = match &scheme {
        Scheme::Query { parameter, .. } => vec![parameter.as_str()],
        Scheme::Sigv4 { .. } => AWS_PARAMETERS.into(),
        Scheme::ClientCredentials { .. } | Scheme::JwtBearer { .. } => vec!["access_token"],
        Scheme::Header(_) | Scheme::Headers { .. } | Scheme::Basic { .. } => Vec::new(),
    };
    // With ranges, an echoed credential could be fetched in pieces too small to be scrubbed.
    let headers = [scheme.headers(), vec!["Range"]].concat();
    for (what, guarded, given) in
        [("header", headers, &request.headers), ("query parameter", parameters, &request.query)]
    {
        if let Some((name, _)) = given.iter().find(|(name, _)| guarded.iter().any(|it| as_read(it) == as_read(name))) {
            return Err(format!("the {what} `{}` is the host's to set", excerpt(name)));
        }
    }
    // Many servers merge a form into the query's parameters.
    if let Scheme::Query { parameter, .. } = &scheme {
        let mut fields = RequestReadings::of(request, marks).values.into_iter();
        if let Some(field) =
            fields.find(|it| it.part == Some(RequestPart::Form) && as_read(&it.name) == as_read(parameter))
        {
            return Err(format!("the parameter `{}` is the host's to set", excerpt(&field.name)));
        }
    }
    Ok(())
}

/// A name as a lenient server reads it: in any case, with any separator, and without `[]`.
fn as_read(name: &str) -> String {
    name.split('[').next().unwrap_or_default().trim().to_lowercase().replace(['_', '.', ' '], "-")
}
