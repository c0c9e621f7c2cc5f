//! Puts secrets on a request, as its scheme says.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::AUTHORIZATION;
use http::{HeaderName, HeaderValue};
use reqwest::Request;

use super::{CredentialParts, TOKEN, aws};
use crate::broker::http::endpoint::url_encoded;
use crate::model::Scheme;

/// Returns the signature, if it made one. The error completes "the credential …".
pub fn attach(
    scheme: &Scheme,
    secrets: &CredentialParts,
    region: &str,
    request: &mut Request,
) -> Result<Option<String>, String> {
    let secret = |key: &str| secrets.get(key).map(|text| text.trim()).unwrap_or_default();
    match scheme {
        Scheme::Header(one) => set_header(request, &one.header, &format!("{}{}", one.prefix, secret(TOKEN)))?,
        Scheme::Headers { headers } => {
            for (key, one) in headers {
                set_header(request, &one.header, &format!("{}{}", one.prefix, secret(key)))?;
            }
        }
        Scheme::Query { parameter, .. } => {
            let pair = url_encoded([(parameter.as_str(), secret(TOKEN))]);
            let query = request.url().query().map_or_else(|| pair.clone(), |query| format!("{query}&{pair}"));
            request.url_mut().set_query(Some(&query));
        }
        Scheme::Basic { .. } => set_basic(request, &basic_pair(secrets))?,
        Scheme::ClientCredentials { .. } | Scheme::JwtBearer { .. } => {
            set_header(request, AUTHORIZATION.as_str(), &format!("Bearer {}", secret(TOKEN)))?;
        }
        Scheme::Sigv4 { service, .. } => return aws::sign(secrets, service, region, request).map(Some),
    }
    Ok(None)
}

/// A password's spaces count, but not a line end.
pub fn basic_pair(secrets: &CredentialParts) -> String {
    ["username", "password"]
        .map(|key| secrets.get(key).map_or("", |text| text.trim_end_matches(['\r', '\n'])))
        .join(":")
}

pub fn set_basic(request: &mut Request, pair: &str) -> Result<(), String> {
    set_header(request, AUTHORIZATION.as_str(), &format!("Basic {}", STANDARD.encode(pair)))
}

pub fn set_header(request: &mut Request, name: &str, value: &str) -> Result<(), String> {
    let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) else {
        return Err("holds characters that a header cannot".into());
    };
    value.set_sensitive(true);
    request.headers_mut().insert(name, value);
    Ok(())
}
