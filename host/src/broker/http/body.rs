//! Forms, and the pseudo-headers by which a request speaks to the host rather than to the server.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use crate::broker::environment::scalar_text;
use crate::broker::{excerpt, not_sent};
use crate::model::{Body, Json, Request, Result, child_pointer, sha256};

pub const FORM_TYPE: &str = "application/x-www-form-urlencoded";
const PSEUDO_HEADERS: [(&str, &str); 3] = [(":body", "form"), (":body", "multipart"), (":access", "read")];

pub fn is_pseudo_header((name, value): &(String, String)) -> bool {
    PSEUDO_HEADERS.contains(&(name, value))
}

/// Whether it is an effect that only reads, to fill the gaps of later ones.
pub fn is_approved_read(request: &Request) -> bool {
    request.headers.iter().any(|(name, value)| name == ":access" && value == "read")
}

/// `form` or `multipart`, if the JSON body holds the fields of one.
pub fn form_encoding(request: &Request) -> Option<&str> {
    request.headers.iter().find(|header| header.0 == ":body" && is_pseudo_header(header)).map(|(_, it)| it.as_str())
}

/// The `Content-Type` that the host adds to a request, with a stand-in for a boundary.
pub fn implied_type(request: &Request) -> Option<&'static str> {
    let has_type = request.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type"));
    match form_encoding(request) {
        _ if has_type || !matches!(request.body, Body::Json(_)) => None,
        None => Some("application/json"),
        Some("form") => Some(FORM_TYPE),
        Some(_) => Some("multipart/form-data; boundary=x"),
    }
}

/// One value of a form.
pub struct FormField<'a> {
    /// Below `/body`.
    pub at: String,
    pub name: &'a str,
    pub value: &'a Json,
}

/// A list repeats its field.
pub fn form_fields(document: &Json) -> Vec<FormField<'_>> {
    let mut fields = Vec::new();
    for (name, value) in document.as_object().into_iter().flatten() {
        let at = child_pointer("", name);
        match value.as_array() {
            Some(items) => {
                fields.extend(items.iter().enumerate().map(|(i, value)| FormField {
                    at: format!("{at}/{i}"),
                    name,
                    value,
                }));
            }
            None => fields.push(FormField { at, name, value }),
        }
    }
    fields
}

/// A part of a multipart body that has headers of its own.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FilePart {
    filename: Option<String>,
    #[serde(rename = "type")]
    media_type: Option<String>,
    text: Option<String>,
    base64: Option<String>,
}

/// Fails with the reason why a request's form cannot be sent.
pub fn check_form(request: &Request) -> Result<(), String> {
    let Some(encoding) = form_encoding(request) else { return Ok(()) };
    let says_type = |name: &str| name == ":body" || name.replace('_', "-").eq_ignore_ascii_case("content-type");
    if request.headers.iter().filter(|(name, _)| says_type(name)).count() > 1 {
        return Err("the `Content-Type` of a form is the host's to set".into());
    }
    encode_form(encoding, &request.body).map(drop)
}

/// The request as the server gets it.
pub fn encoded(request: &Request) -> Result<Cow<'_, Request>> {
    let is_empty = match &request.body {
        Body::Bytes(bytes) => bytes.is_empty(),
        body => *body == Body::Empty,
    };
    let needs_length = is_empty && matches!(request.method.as_str(), "POST" | "PUT" | "PATCH");
    if !needs_length && !request.headers.iter().any(is_pseudo_header) {
        return Ok(Cow::Borrowed(request));
    }
    let mut sent = request.clone();
    sent.headers.retain(|header| !is_pseudo_header(header));
    if let Some(encoding) = form_encoding(request) {
        let (media_type, bytes) = encode_form(encoding, &request.body).map_err(not_sent)?;
        sent.headers.extend([("content-type".into(), media_type), ("content-length".into(), bytes.len().to_string())]);
        sent.body = Body::Bytes(bytes);
    } else if needs_length {
        sent.headers.push(("content-length".into(), "0".into()));
    }
    Ok(Cow::Owned(sent))
}

/// The media type and the bytes. A null field is left out.
fn encode_form(encoding: &str, body: &Body) -> Result<(String, Vec<u8>), String> {
    let mut fields = match body {
        Body::Json(document) if document.json.is_object() || document.is_unknown_at("") => form_fields(&document.json),
        _ => return Err("the body of a form must be a JSON object".into()),
    };
    fields.retain(|field| !field.value.is_null());
    if fields.iter().any(|field| field.name.eq_ignore_ascii_case("_method")) {
        return Err("the form field `_method` could change the method".into());
    }
    if encoding == "multipart" {
        return encode_multipart(fields);
    }
    let mut form = url::form_urlencoded::Serializer::new(String::new());
    for field in fields {
        form.append_pair(field.name, &field_text(&field)?);
    }
    Ok((FORM_TYPE.into(), form.finish().into_bytes()))
}

fn field_text(field: &FormField) -> Result<String, String> {
    scalar_text(field.value)
        .ok_or_else(|| format!("the form field `{}` is no text, number, boolean or list of them", excerpt(field.name)))
}

fn encode_multipart(mut fields: Vec<FormField>) -> Result<(String, Vec<u8>), String> {
    // Servers that stream a file ignore the fields after it.
    fields.sort_by_key(|field| field.value.get("filename").is_some());
    let parts = fields.iter().map(encode_part).collect::<Result<Vec<_>, _>>()?;
    // No part can hold the hash of them all.
    let boundary = sha256(&parts.concat());
    let mut bytes = Vec::new();
    for part in parts {
        bytes.extend([format!("--{boundary}\r\n").as_bytes(), &part, b"\r\n"].concat());
    }
    bytes.extend(format!("--{boundary}--\r\n").into_bytes());
    Ok((format!("multipart/form-data; boundary={boundary}"), bytes))
}

fn encode_part(field: &FormField) -> Result<Vec<u8>, String> {
    let flaw = |what: &str| format!("the part `{}` {what}", excerpt(field.name));
    let part = match field.value {
        Json::Object(_) => FilePart::deserialize(field.value)
            .map_err(|_| flaw("takes only the texts `filename`, `type`, and `text` or `base64`"))?,
        _ => FilePart { filename: None, media_type: None, text: Some(field_text(field)?), base64: None },
    };
    // Servers do not agree on how these are escaped.
    let labels = [Some(field.name), part.filename.as_deref(), part.media_type.as_deref()];
    if labels.into_iter().flatten().any(|label| label.contains(|c: char| c.is_control() || c == '"' || c == '\\')) {
        return Err(flaw("has a quote, a backslash or a control character in its name, filename or type"));
    }
    let mut head = format!("Content-Disposition: form-data; name=\"{}\"", field.name);
    head.extend(part.filename.map(|name| format!("; filename=\"{name}\"")));
    head.extend(part.media_type.map(|media_type| format!("\r\nContent-Type: {media_type}")));
    let content = match (part.text, part.base64) {
        (Some(_), Some(_)) => return Err(flaw("has both `text` and `base64`")),
        (None, Some(encoded)) => BASE64_STANDARD.decode(encoded).map_err(|_| flaw("is not valid base64"))?,
        (text, None) => text.unwrap_or_default().into_bytes(),
    };
    Ok([head.as_bytes(), b"\r\n\r\n", &content].concat())
}
