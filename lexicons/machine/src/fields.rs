//! The types of fields that several kinds have.

use std::borrow::Cow;
use std::fmt;

use lectern_sdk::{Input, Json, Problem, Result};
use regex_lite::{Regex, RegexBuilder};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Defines a string that is checked, and perhaps normalised, as it is read.
macro_rules! checked_text {
    ($(#[$doc:meta])* $name:ident, $types:tt, $check:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(try_from = "Json")]
        pub struct $name(pub String);

        impl TryFrom<Json> for $name {
            type Error = String;

            fn try_from(json: Json) -> Result<Self, String> {
                let check: fn(String) -> Result<String, String> = $check;
                check(scalar(json)?).map(Self)
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str(&self.0)
            }
        }

        schema!($name, $types);
    };
}

macro_rules! schema {
    ($name:ident, $types:tt) => {
        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({"type": $types})
            }
        }
    };
}

fn scalar(json: Json) -> Result<String, String> {
    match json {
        Json::String(text) => Ok(text),
        Json::Number(_) | Json::Bool(_) => Ok(json.to_string()),
        _ => Err("expected text".into()),
    }
}

checked_text!(
    /// Any text. A number or a boolean stands for its spelling.
    Text, ["string", "number", "boolean"], Ok
);

checked_text!(
    /// Text without a line break.
    OneLine, ["string", "number", "boolean"], |text| match text.contains(['\n', '\r', '\0']) {
        true => Err("this must be a single line".into()),
        false => Ok(text),
    }
);

checked_text!(
    /// A user or a group, by name or by number.
    Account, ["string", "integer"], |name| {
        let odd = |c: char| c.is_control() || matches!(c, ':' | ',' | '/');
        match name.is_empty() || name.starts_with(['-', '+']) || name.contains(odd) {
            true => Err(format!("{name:?} cannot name a user or a group")),
            false => Ok(name),
        }
    }
);

checked_text!(
    /// A path on the machine, in one spelling, which never looks like an option.
    Path, "string", |path| {
        if path.is_empty() || path.contains('\0') {
            return Err("a path cannot be empty or hold a NUL".into());
        }
        if path == "~" || path.starts_with("~/") {
            return Err("`~` is not expanded; write the whole path, or a relative one".into());
        }
        let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        Ok(match parts.join("/") {
            joined if path.starts_with('/') => format!("/{joined}"),
            joined if joined.is_empty() => ".".into(),
            joined if joined.starts_with('-') => format!("./{joined}"),
            joined => joined,
        })
    }
);

checked_text!(
    /// A name that is safe as a file's name in any of the system's `.d` directories.
    Label, "string", |name| match is_word(&name, "_-") {
        true => Ok(name),
        false => Err(format!("{name:?} may hold only letters, digits, `_` and `-`, since it names a file that the system would otherwise ignore")),
    }
);

/// Whether it is made of ASCII letters, digits and `others`, and does not look like an option.
pub fn is_word(text: &str, others: &str) -> bool {
    !text.is_empty() && !text.starts_with('-') && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

/// One item, or a list of them.
#[derive(Clone, Debug)]
pub struct Several<T>(pub Vec<T>);

impl<T> Default for Several<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Several<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let items = match Json::deserialize(deserializer)? {
            Json::Array(items) => items,
            item => vec![item],
        };
        items.into_iter().map(T::deserialize).collect::<Result<_, _>>().map(Self).map_err(serde::de::Error::custom)
    }
}

impl<T: JsonSchema> JsonSchema for Several<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("Several{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "array"], "items": generator.subschema_for::<T>()})
    }
}

/// A regular expression.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(pub Regex);

schema!(Pattern, "string");

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(pattern: String) -> Result<Self, String> {
        Regex::new(&pattern).map(Self).map_err(|error| format!("not a regular expression: {error}"))
    }
}

impl Pattern {
    /// The same, with `^` and `$` matching at each line.
    pub fn by_line(&self) -> Regex {
        RegexBuilder::new(self.0.as_str()).multi_line(true).build().unwrap_or_else(|_| self.0.clone())
    }
}

/// A pause of up to a day.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub struct Seconds(f64);

schema!(Seconds, "number");

impl TryFrom<f64> for Seconds {
    type Error = &'static str;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        if (0.0..=86400.0).contains(&seconds) { Ok(Self(seconds)) } else { Err("this must be from 0 to 86400 seconds") }
    }
}

impl Seconds {
    pub fn milliseconds(self) -> u32 {
        (self.0 * 1000.0) as u32
    }
}

impl fmt::Display for Seconds {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

pub fn yes() -> bool {
    true
}

pub fn invalid(field: &str, message: impl Into<String>) -> Problem {
    Problem::invalid(message).field(format!("/{field}"))
}

impl Path {
    pub fn require_absolute(&self, field: &str) -> Result<()> {
        match self.starts_with('/') && !self.split('/').any(|part| part == "..") {
            true => Ok(()),
            false => Err(invalid(field, format!("{self} must be an absolute path without `..`"))),
        }
    }

    /// The claim of one part of the file, which others may have parts of too.
    pub fn part_claim(&self, part: &str) -> String {
        format!("{}//{part}", self.claim())
    }

    pub fn claim(&self) -> String {
        path_claim(self)
    }
}

pub fn path_claim(path: &str) -> String {
    format!("path:{path}")
}

/// Permission bits. However they are typed, the digits are octal.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Json")]
pub struct Mode(pub u32);

schema!(Mode, ["string", "integer"]);

impl TryFrom<Json> for Mode {
    type Error = String;

    fn try_from(json: Json) -> Result<Self, String> {
        let text = scalar(json)?;
        let digits = text.strip_prefix("0o").unwrap_or(&text);
        if digits.len() < 3 || !digits.bytes().all(|digit| matches!(digit, b'0'..=b'7')) {
            return Err(format!("`{text}` is not a mode: write three or four octal digits, such as \"0644\""));
        }
        let bits = u32::from_str_radix(digits, 8).ok().filter(|bits| *bits <= 0o7777);
        bits.map(Self).ok_or_else(|| format!("`{text}` is not a mode: the highest is \"7777\""))
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:04o}", self.0)
    }
}

impl Serialize for Mode {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Refuses a declaration that sets more than one of these fields.
pub fn at_most_one(fields: &[(&str, bool)]) -> Result<()> {
    let mut set = fields.iter().filter(|(_, set)| *set).map(|(name, _)| name);
    match (set.next(), set.next()) {
        (Some(first), Some(second)) => Err(Problem::invalid(format!("`{first}` and `{second}` cannot both be set"))
            .field(format!("/{second}"))
            .hint("keep one of them")),
        _ => Ok(()),
    }
}

/// Like [`at_most_one`], and also refuses one that sets none.
pub fn exactly_one(fields: &[(&str, bool)]) -> Result<()> {
    if fields.iter().any(|(_, set)| *set) {
        return at_most_one(fields);
    }
    let names: Vec<_> = fields.iter().map(|(name, _)| *name).collect();
    Err(Problem::invalid(format!("one of `{}` is needed", names.join("`, `"))))
}

pub fn check_sha256(sha256: &Option<Input<String>>) -> Result<()> {
    match sha256.as_ref().and_then(Input::known) {
        Some(sha256) if sha256.len() != 64 || hex::decode(sha256).is_err() => {
            Err(invalid("sha256", "a SHA-256 is 64 hexadecimal digits"))
        }
        _ => Ok(()),
    }
}

/// Whether curl or wget can fetch it.
pub fn is_address(url: &str) -> bool {
    ["http://", "https://", "ftp://", "file://"].iter().any(|scheme| url.starts_with(scheme))
}

#[cfg(test)]
mod tests {
    use lectern_sdk::json;

    use super::*;

    #[test]
    fn a_mode_is_octal_however_it_is_typed() {
        for typed in [json!(644), json!("644"), json!("0644"), json!("0o644"), json!("00644")] {
            assert_eq!(Mode::try_from(typed), Ok(Mode(0o644)));
        }
        assert_eq!(Mode::try_from(json!(2775)), Ok(Mode(0o2775)));
        for typed in [json!(493), json!(64), json!(17777), json!("u+x"), json!("0x1a4"), json!(-644), json!(6.44)] {
            assert!(Mode::try_from(typed.clone()).is_err(), "{typed}");
        }
    }

    #[test]
    fn a_path_has_one_spelling() {
        for (typed, spelled) in [("/a//b/./c/", "/a/b/c"), ("./a", "a"), ("-", "./-"), ("/", "/"), ("./", ".")] {
            assert_eq!(Path::try_from(json!(typed)).unwrap().0, spelled);
        }
    }
}
