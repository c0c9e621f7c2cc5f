//! Every named value that some server might find in a request, to hold a rule's conditions against.

use std::borrow::Cow;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::body::{FORM_TYPE, form_encoding, form_fields, implied_type};
use super::graphql;
use crate::broker::effects::Marks;
use crate::broker::environment::scalar_text;
use crate::broker::grant::RuleFit;
use crate::model::{AllowedValues, Body, Json, Request, RequestPart, RuleConditions, child_pointer};

/// Servers drop parameters beyond a limit, commonly a thousand.
const MOST_PARAMETERS: usize = 500;

pub struct NamedValue {
    /// None if only some servers see it, as those do that merge a JSON body into the parameters.
    pub part: Option<RequestPart>,
    pub name: String,
    /// None for a gap, and for what is not text.
    pub value: Option<String>,
}

/// How a server takes the body.
#[derive(Clone, Copy, PartialEq)]
pub enum BodyReading {
    Empty,
    Json,
    Form,
    Graphql,
    /// It holds no parameters.
    Other,
    /// It may hold parameters, and the host cannot tell which.
    Unclear,
}

pub struct RequestReadings<'a> {
    pub request: &'a Request,
    pub marks: &'a Marks,
    pub values: Vec<NamedValue>,
    pub body: BodyReading,
}

impl<'a> RequestReadings<'a> {
    pub fn of(request: &'a Request, marks: &'a Marks) -> Self {
        let mut readings = Self { request, marks, values: Vec::new(), body: BodyReading::Empty };
        let pairs =
            [(RequestPart::Query, "/query", &request.query), (RequestPart::Header, "/headers", &request.headers)];
        for (part, at, pairs) in pairs {
            for (name, value) in pairs.iter().filter(|(name, _)| part == RequestPart::Query || !name.starts_with(':')) {
                readings.add(Some(part), name, (!marks.is_open(&child_pointer(at, name))).then(|| value.clone()));
            }
        }
        readings.body = readings.read_body();
        if let Some(media_type) = implied_type(request) {
            readings.add(Some(RequestPart::Header), "Content-Type", Some(media_type.into()));
        }
        let parameters = readings.values.iter().filter(|it| it.part.is_some_and(|part| part != RequestPart::Header));
        if parameters.count() > MOST_PARAMETERS {
            readings.body = BodyReading::Unclear;
        }
        readings
    }

    pub fn fit(&self, conditions: &RuleConditions) -> RuleFit {
        let named = conditions.named().map(|(part, name, allowed)| self.fit_of_name(part, name, allowed));
        named
            .chain(conditions.graphql.map(|kind| graphql::fit(kind, self, conditions)))
            .min()
            .unwrap_or(RuleFit::Surely)
    }

    pub fn bytes(&self) -> Cow<'a, [u8]> {
        match &self.request.body {
            Body::Empty => Cow::default(),
            Body::Bytes(bytes) => bytes.into(),
            Body::Json(document) => document.json.to_string().into_bytes().into(),
        }
    }

    /// The value must be where the rule says, and all that a server might take for it must be allowed too.
    fn fit_of_name(&self, part: RequestPart, name: &str, allowed: &AllowedValues) -> RuleFit {
        if self.body == BodyReading::Unclear && part != RequestPart::Header {
            return RuleFit::Maybe;
        }
        let key = loose(name);
        let namesakes: Vec<_> = self.values.iter().filter(|it| loose(&it.name) == key).collect();
        let is_it = |it: &&NamedValue| {
            it.part == Some(part)
                && (it.name == name || part == RequestPart::Header && it.name.eq_ignore_ascii_case(name))
        };
        let mut values = namesakes.iter().map(|it| it.value.as_deref());
        if namesakes.iter().any(is_it) && values.clone().all(|value| value.is_some_and(|value| allowed.allows(value))) {
            return RuleFit::Surely;
        }
        let resembles = |value: &str| {
            let value = value.to_lowercase();
            allowed.patterns().iter().map(|pattern| pattern.to_lowercase()).any(|pattern| {
                let mut words = value.split([',', ';', ' ', '\t', '\0']).chain([value.trim()]);
                words.any(|word| pattern.strip_suffix('*').map_or(word == pattern, |start| word.starts_with(start)))
            })
        };
        if values.any(|value| value.is_none_or(resembles)) { RuleFit::Maybe } else { RuleFit::No }
    }

    fn add(&mut self, part: Option<RequestPart>, name: &str, value: Option<String>) {
        self.values.push(NamedValue { part, name: name.into(), value });
    }

    fn read_body(&mut self) -> BodyReading {
        let (request, marks) = (self.request, self.marks);
        let headers = |name: &str| -> Vec<_> {
            let named = self.values.iter().filter(|it| it.part == Some(RequestPart::Header) && loose(&it.name) == name);
            named.map(|it| it.value.as_ref().map(|value| value.to_ascii_lowercase().replace([' ', '"'], ""))).collect()
        };
        let is_compressed = !headers("contentencoding").is_empty();
        let media_types = headers("contenttype");
        // Many servers read JSON whatever the body's type says.
        let holds_json = form_encoding(request).is_none() && self.read_json();
        let media_type = match (&request.body, &media_types[..]) {
            (Body::Empty, _) => return BodyReading::Empty,
            (Body::Json(_), []) => "application/json".into(),
            (_, []) => String::new(),
            (_, [Some(only)]) => only.trim_end_matches(";charset=utf-8").to_owned(),
            _ => return BodyReading::Unclear,
        };
        // A server need not read the body of these.
        let form = Some(RequestPart::Form).filter(|_| !matches!(request.method.as_str(), "GET" | "HEAD" | "DELETE"));
        let is_json = media_type.ends_with("json") && !media_type.contains([';', ',']);
        let reading = match (&request.body, media_type.as_str()) {
            (Body::Json(document), _) if form_encoding(request).is_some() => {
                for field in form_fields(&document.json) {
                    let is_open = marks.is_open(&format!("/body{}", field.at)) || document.is_unknown_at(&field.at);
                    if is_open || !field.value.is_null() {
                        self.add(form, field.name, scalar_text(field.value).filter(|_| !is_open));
                    }
                }
                if document.json.is_object() { BodyReading::Form } else { BodyReading::Unclear }
            }
            _ if is_json && holds_json => BodyReading::Json,
            (_, FORM_TYPE) => self.read_form(form, BodyReading::Form),
            // Some servers take a body without a type for a form.
            (_, "") => self.read_form(None, BodyReading::Other),
            (_, "application/graphql") => BodyReading::Graphql,
            (_, other) if ["form", "multipart", "json"].iter().any(|it| other.contains(it)) => BodyReading::Unclear,
            _ => return BodyReading::Other,
        };
        if is_compressed { BodyReading::Unclear } else { reading }
    }

    /// Returns whether the body is JSON.
    fn read_json(&mut self) -> bool {
        let (request, marks) = (self.request, self.marks);
        match &request.body {
            Body::Empty => return false,
            Body::Json(document) => {
                for (name, value) in document.json.as_object().into_iter().flatten() {
                    self.add(None, name, scalar_text(value).filter(|_| !marks.is_open(&child_pointer("/body", name))));
                }
            }
            Body::Bytes(bytes) => {
                let Ok(document) = serde_json::from_slice::<&RawValue>(bytes) else { return false };
                for (name, value) in JsonMembers::of(document).unwrap_or_default() {
                    self.add(
                        None,
                        &name,
                        serde_json::from_str::<Json>(value.get()).ok().as_ref().and_then(scalar_text),
                    );
                }
            }
        }
        true
    }

    fn read_form(&mut self, part: Option<RequestPart>, reading: BodyReading) -> BodyReading {
        let bytes = self.bytes();
        url::form_urlencoded::parse(&bytes).for_each(|(name, value)| self.add(part, &name, Some(value.into())));
        // Some servers also split at semicolons.
        if bytes.contains(&b';') {
            let pieces = bytes.split(|byte| *byte == b';').flat_map(url::form_urlencoded::parse);
            pieces.for_each(|(name, value)| self.add(None, &name, Some(value.into())));
        }
        let overrides = self.values.iter().any(|it| it.name.eq_ignore_ascii_case("_method"));
        if overrides || self.marks.is_open("/body") { BodyReading::Unclear } else { reading }
    }
}

/// What the names that some server takes for the same one have in common: `dryRun`, `DRYRUN`, `dry_run`, `dryRun[]`.
pub fn loose(name: &str) -> String {
    let stem = name.trim_start_matches('[').split(['[', '\0']).next().unwrap_or_default();
    stem.to_uppercase().to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect()
}

/// The members of a JSON object, with those of the same name kept apart.
pub struct JsonMembers<'a>(Vec<(String, &'a RawValue)>);

impl<'a> JsonMembers<'a> {
    pub fn of(object: &'a RawValue) -> Option<Vec<(String, &'a RawValue)>> {
        serde_json::from_str::<Self>(object.get()).ok().map(|members| members.0)
    }
}

impl<'de> Deserialize<'de> for JsonMembers<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for JsonMembers<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
