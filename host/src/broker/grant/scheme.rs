//! A manifest's credential scheme: its well-formedness, and its wording for consent.

use std::collections::BTreeSet;

use crate::broker::http::{is_private_literal, parse_base, steers};
use crate::model::{AWS_SOURCES, Credential, HeaderCredential, SOURCE_KEYS, Scheme};

/// These have a meaning of their own under a project's `credential`.
const SPECIAL_KEYS: [&str; 2] = ["key_file", "scopes"];
const AWS_SECRETS: [&str; 2] = ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];

pub fn check_scheme(scheme: &Scheme) -> Result<(), String> {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let can_be_sent = |HeaderCredential { header, prefix, .. }: &HeaderCredential| {
        http::HeaderName::try_from(header).is_ok() && http::HeaderValue::try_from(prefix).is_ok() && !steers(header)
    };
    let is_free = |key: &String| is_name(key) && !SOURCE_KEYS.iter().chain(&SPECIAL_KEYS).any(|taken| taken == key);
    let distinct: BTreeSet<_> = scheme.headers().iter().map(|header| header.to_lowercase()).collect();
    let flaw = match scheme {
        Scheme::Header(one) if !can_be_sent(one) => "its credential's header cannot be sent",
        Scheme::Headers { headers } if !headers.values().all(can_be_sent) => {
            "a header of its credential cannot be sent"
        }
        Scheme::Headers { headers } if headers.is_empty() || distinct.len() < headers.len() => {
            "its credential needs headers, each of them once"
        }
        Scheme::Headers { headers } if !headers.keys().all(is_free) => {
            "its credential's headers need plain names other than command, lifetime, token_file, key_file and scopes"
        }
        Scheme::Query { parameter, .. } if parameter.is_empty() || parameter.eq_ignore_ascii_case("_method") => {
            "its credential's parameter cannot be sent"
        }
        Scheme::Sigv4 { service, region, .. } if !region.iter().chain([service]).all(|name| is_name(name)) => {
            "its credential's service and region must be plain names"
        }
        _ => {
            let Some(url) = scheme.token_url().filter(|url| !url.is_empty()) else { return Ok(()) };
            let whole = if url.starts_with('/') { format!("https://server{url}") } else { url.into() };
            return parse_base(&whole).map(drop).map_err(|flaw| format!("its token URL {flaw}"));
        }
    };
    Err(flaw.into())
}

/// Whether the credential takes a secret from this variable.
pub fn uses_variable(credential: &Credential, name: &str) -> bool {
    credential.variables().iter().any(|used| used == name || (used == AWS_SOURCES && AWS_SECRETS.contains(&name)))
}

/// Where a credential comes from, in words. None if only the project can give it.
pub fn describe_sources(credential: &Credential) -> Option<String> {
    match &credential.variables()[..] {
        [] => None,
        [only] if only == AWS_SOURCES => Some("your AWS_* variables or AWS profile".into()),
        [only] if matches!(credential.scheme(), Scheme::JwtBearer { .. }) => {
            Some(format!("the file that {only} names"))
        }
        names => Some(names.join(" and ")),
    }
}

/// How it gets to the endpoint's server, if there is more to say than that it is sent there.
pub fn describe_route(credential: &Credential) -> Option<String> {
    let scheme = credential.scheme();
    let (token_url, scopes, audience) = match &scheme {
        Scheme::Header(_) => return None,
        Scheme::Headers { .. } => return Some(format!("in the headers {}", scheme.headers().join(" and "))),
        Scheme::Query { parameter, .. } => return Some(format!("in the query parameter {parameter}")),
        Scheme::Basic { .. } => return Some("by HTTP Basic".into()),
        Scheme::Sigv4 { service, .. } => return Some(format!("as a signature for the AWS service {service}")),
        Scheme::ClientCredentials { token_url, scopes, audience, .. }
        | Scheme::JwtBearer { token_url, scopes, audience, .. } => (token_url, scopes, audience),
    };
    // As parsed, so that the host shown is the host reached.
    let server = match parse_base(token_url) {
        Ok(url) if is_private_literal(&url) => format!("{url} (a private address)"),
        Ok(url) => url.into(),
        Err(_) if token_url.is_empty() => "a token URL that you set".into(),
        Err(_) => format!("{token_url} on the same server"),
    };
    let mut text = format!("as a token, for which the credential goes to {server}");
    text.extend((!scopes.is_empty()).then(|| format!(", with the scopes {}", scopes.join(" "))));
    text.extend(audience.as_ref().map(|audience| format!(", for the audience {audience}")));
    Some(text)
}
