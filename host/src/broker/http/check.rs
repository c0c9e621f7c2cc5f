//! Checks a request against the grant, and spells it out.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::body::{check_form, form_encoding, form_fields, is_approved_read, is_pseudo_header};
use super::readings::RequestReadings;
use crate::broker::ResourceSession;
use crate::broker::effects::Marks;
use crate::broker::grant::{RuleFit, path_fit};
use crate::model::{
    Access, Allowance, Body, Json, Mode, PathSegment, Problem, REDACTED, Request, Result, Rule, Value, child_pointer,
    is_default, sha256,
};

/// Headers that choose the destination, the method or the framing.
const STEERING: &[&str] = &[
    "connection",
    "content-length",
    "destination",
    "expect",
    "forwarded",
    "host",
    "http2-settings",
    "keep-alive",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "x-host",
    "x-http-method",
    "x-method",
    "x-real-ip",
    "x-rewrite-url",
];
const STEERING_PREFIXES: &[&str] = &["proxy-", "x-forwarded-", "x-original-"];
/// Of the path, query and headers together.
const LONGEST_HEAD: usize = 64 << 10;
const MOST_HEADERS: usize = 100;
const DEEPEST_DIVISION: usize = 32;

/// What the grant says about a request.
pub struct RuleMatch {
    rules: Vec<usize>,
    pub loses_data: bool,
    pub allowance: Option<Allowance>,
}

impl RuleMatch {
    /// Fails unless the request, now that its gaps are filled, is still what was reviewed.
    pub fn still_holds(&self, filled: &RuleMatch, summary: &str) -> Result<()> {
        if self.rules.iter().all(|rule| filled.rules.contains(rule)) && (self.loses_data || !filled.loses_data) {
            return Ok(());
        }
        Err(Problem::denied(format!(
            "a value from an earlier reply takes `{summary}` outside the rule that was approved"
        )))
    }
}

/// An effect may use any rule; a read only a read rule.
pub fn check(session: &ResourceSession, request: &Request, mode: Mode, marks: &Marks) -> Result<RuleMatch> {
    let grant = &session.grant;
    let refuse = |why: String| {
        Problem::denied(format!(
            "lexicon `{}` may not send `{}`: {why}",
            grant.lexicon,
            summary(session, request, marks)
        ))
        .hint("no grant allows this")
    };
    if request.headers.iter().any(is_pseudo_header) {
        session.require_second_format("a form or an approved read")?;
    }
    let mode = if is_approved_read(request) { Mode::Read } else { mode };
    let path: Vec<_> = request.path.iter().enumerate().map(|(i, text)| marks.segment(i, text)).collect();
    let readings = LazyCell::new(|| RequestReadings::of(request, marks));
    // The rules for this method and path, each with how well it fits in all.
    let fitting = |access: &'_ Access, mode: Mode, path: &[PathSegment]| -> Vec<(usize, Rule, RuleFit)> {
        let rules = access.endpoints.get(&request.endpoint).into_iter().flat_map(|endpoint| &endpoint.rules);
        let rules = rules.enumerate().filter(|(_, rule)| rule.access <= mode && rule.methods.contains(&request.method));
        let with_fit = |(i, rule): (usize, &Rule)| {
            let (pattern, conditions) = rule.pattern_and_conditions();
            let fit = Some(path_fit(pattern, path)).filter(|fit| *fit != RuleFit::No)?;
            Some((i, rule.clone(), if is_default(&conditions) { fit } else { fit.min(readings.fit(&conditions)) }))
        };
        rules.filter_map(with_fit).collect()
    };
    let allows = |access, mode| fitting(access, mode, &path).iter().any(|(.., fit)| *fit == RuleFit::Surely);

    let credential = grant.granted.endpoints.get(&request.endpoint).and_then(|endpoint| endpoint.credential.as_ref());
    let mut rules = fitting(&grant.granted, mode, &path);
    let is_lossy = |(_, rule, fit): &(usize, Rule, RuleFit)| rule.loses_data && *fit != RuleFit::No;
    let other_paths = if credential.is_some_and(|it| it.scheme().is_s3()) { divisions(&path) } else { Vec::new() };
    let loses_data = rules.iter().any(is_lossy)
        || other_paths.iter().any(|path| fitting(&grant.granted, mode, path).iter().any(is_lossy));
    let needed = rules.iter().map(|(_, rule, _)| rule.pattern_and_conditions().1.phrase()).filter(|it| !it.is_empty());
    let needed: Vec<_> = needed.collect();
    rules.retain(|(.., fit)| *fit == RuleFit::Surely);
    if rules.is_empty() {
        let call = format!("`{}`", summary(session, request, marks));
        let as_what = if mode == Mode::Read { " as a read" } else { "" };
        if !needed.is_empty() && !allows(&grant.asked, mode) {
            let needed = session.quote(&needed.join(", or"));
            return Err(Problem::denied(format!("lexicon `{}` may send {call}{as_what}{needed}", grant.lexicon))
                .hint("a condition must hold however a server reads the request, and a gap meets none"));
        }
        if allows(&grant.granted, Mode::Write) {
            return Err(Problem::denied(format!("lexicon `{}` has no grant to send {call} as a read", grant.lexicon))
                .hint("it is granted as a write, which can only be an effect of an approved plan"));
        }
        let rule = json!({"access": mode, "methods": [session.quote(&request.method)], "path": shown_path(session, request, marks, "*")});
        let line = format!("{rule} under `access.endpoints.{}.rules`", session.quote(&request.endpoint));
        return Err(grant.lacks(&format!("send {call}"), allows(&grant.asked, mode), &line));
    }
    let segments = path.strip_suffix(&[PathSegment::Known("")]).unwrap_or(&path);
    if segments
        .iter()
        .any(|it| matches!(it, PathSegment::Known(text) | PathSegment::WithVerb(text) if !is_plain_segment(text)))
    {
        return Err(refuse("a path segment is empty, `.` or `..`".into()));
    }
    let is_effect = mode == Mode::Write || is_approved_read(request);
    if let Some(condition) = super::Condition::on(session, request).filter(|_| is_effect) {
        return Err(condition.refusal());
    }
    check_head(request).map_err(refuse)?;
    credential.map_or(Ok(()), |credential| super::auth::check_unguarded(credential, request, marks)).map_err(refuse)?;
    check_form(request).map_err(refuse)?;
    Ok(RuleMatch {
        loses_data,
        allowance: rules.iter().find_map(|(_, rule, _)| rule.allowance.clone()),
        rules: rules.into_iter().map(|(i, ..)| i).collect(),
    })
}

/// The ways to write one S3 path, whose last segment may hold any number of its parts.
fn divisions<'a>(path: &[PathSegment<'a>]) -> Vec<Vec<PathSegment<'a>>> {
    let split = |segment: &PathSegment<'a>| match *segment {
        PathSegment::Known(text) => text.split('/').map(PathSegment::Known).collect(),
        other => vec![other],
    };
    let parts: Vec<_> = path.iter().flat_map(split).collect();
    let joined = (1..parts.len().min(DEEPEST_DIVISION)).map(|kept| [&parts[..kept], &[PathSegment::Any]].concat());
    joined.chain([parts.clone()]).collect()
}

/// Some servers decode a slash, or drop `;parameters`, before they resolve dots.
fn is_plain_segment(segment: &str) -> bool {
    let is_dots = |part: &str| matches!(part.split(';').next(), Some("." | ".."));
    !segment.is_empty() && !segment.split(['/', '\\']).any(is_dots)
}

pub fn steers(header: &str) -> bool {
    let name = canonical(header);
    STEERING.contains(&name.as_str())
        || STEERING_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || name.ends_with("method-override")
}

/// CGI and its heirs do not tell `_` from `-`.
fn canonical(header: &str) -> String {
    header.to_ascii_lowercase().replace('_', "-")
}

fn check_head(request: &Request) -> Result<(), String> {
    let pairs = request.query.iter().chain(&request.headers).map(|(name, value)| name.len() + value.len() + 2);
    let size: usize = pairs.chain(request.path.iter().map(|segment| segment.len() + 1)).sum();
    if size > LONGEST_HEAD || request.headers.len() > MOST_HEADERS {
        return Err(format!("a request is limited to {MOST_HEADERS} headers and {LONGEST_HEAD} bytes before its body"));
    }
    if request.query.iter().any(|(name, _)| name.eq_ignore_ascii_case("_method")) {
        return Err("the query parameter `_method` could change the method".into());
    }
    for (name, value) in request.headers.iter().filter(|header| !is_pseudo_header(header)) {
        if http::HeaderName::try_from(name).is_err() || http::HeaderValue::try_from(value).is_err() {
            return Err("a header holds characters that it cannot".into());
        }
        if steers(name) {
            return Err(format!("the header `{}` is the host's to set", crate::broker::excerpt(name)));
        }
    }
    Ok(())
}

/// Such as `POST api /services`.
pub fn summary(session: &ResourceSession, request: &Request, marks: &Marks) -> String {
    session.quote(&format!("{} {} {}", request.method, request.endpoint, shown_path(session, request, marks, "<?>")))
}

fn shown_path(session: &ResourceSession, request: &Request, marks: &Marks, gap: &str) -> String {
    let path = marks.show("/path", json!(request.path).into());
    let segment = |i: usize| match marks.segment(i, &request.path[i]) {
        _ if path.is_sensitive_at(&format!("/{i}")) => REDACTED.to_owned(),
        PathSegment::Known(text) => text.to_owned(),
        PathSegment::Any => gap.to_owned(),
        PathSegment::WithVerb(verb) => format!("{gap}:{verb}"),
        PathSegment::Rest if gap == "*" => "**".to_owned(),
        PathSegment::Rest => format!("{gap}/…"),
    };
    session.quote(&format!("/{}", (0..request.path.len()).map(segment).collect::<Vec<_>>().join("/")))
}

pub fn show(session: &ResourceSession, request: &Request, marks: &Marks) -> Value {
    let mut fields = vec![
        ("endpoint", json!(request.endpoint).into()),
        ("method", json!(request.method).into()),
        ("path", marks.show("/path", json!(request.path).into())),
    ];
    fields.extend(is_approved_read(request).then(|| ("access", json!(Mode::Read).into())));
    let headers = request.headers.iter().filter(|header| !is_pseudo_header(header)).cloned().collect();
    for (part, pairs) in [("query", &request.query), ("headers", &headers)] {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        pairs.iter().for_each(|(name, value)| by_name.entry(name).or_default().push(value));
        let shown = by_name.into_iter().map(|(name, values)| {
            let json: Json = if let [only] = values[..] { json!(only) } else { json!(values) };
            (name, marks.show(&child_pointer(&format!("/{part}"), name), json.into()))
        });
        fields.extend((!pairs.is_empty()).then(|| (part, Value::object(shown))));
    }
    match &request.body {
        Body::Empty if marks.is_open("/body") => fields.push(("body", Value::unknown())),
        Body::Empty => {}
        Body::Json(document) => {
            let mut shown = marks.show("/body", document.clone());
            if form_encoding(request) == Some("multipart") {
                show_binary_parts(session, &document.json, &mut shown);
            }
            fields.push((form_encoding(request).unwrap_or("body"), shown));
        }
        Body::Bytes(bytes) => fields.push(("bytes", marks.show_bytes("/body", bytes, session.secrets()))),
    }
    Value::object(fields)
}

/// Like any other bytes: by their hash, unless they are hidden.
fn show_binary_parts(session: &ResourceSession, form: &Json, shown: &mut Value) {
    for at in form_fields(form).iter().map(|field| format!("{}/base64", field.at)) {
        let bytes = shown.json.pointer(&at).and_then(Json::as_str).and_then(|text| BASE64_STANDARD.decode(text).ok());
        let Some(bytes) = bytes.filter(|_| !shown.is_sensitive_at(&at)) else { continue };
        if session.secrets().finds(&bytes) {
            shown.sensitive.insert(at);
        } else if let Some(part) = shown.json.pointer_mut(&at) {
            *part = json!({"sha256": sha256(&bytes), "size": bytes.len()});
        }
    }
}
