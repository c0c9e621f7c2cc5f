//! Values that take the place of variables that are not known yet.
//!
//! Each differs from the value last applied, so that Terraform shows what a change to it would do.

use std::collections::BTreeMap;

use hcl_edit::expr::{Expression, ObjectKey};
use lectern_sdk::{Json, Subject, Value, json};

use crate::config::{Config, Expr};
use crate::flow::{Flow, Mask};
use crate::paths::pointer;

const MARKER: &str = "known-after-apply";
/// Enough for the indexes that configurations commonly take, one for each availability zone.
const LIST_LENGTH: usize = 3;

pub fn is_stand_in(text: &str) -> bool {
    text.contains(MARKER)
}

#[derive(Debug, PartialEq)]
enum Type {
    Any,
    String,
    Number,
    Bool,
    List(Box<Type>),
    Map(Box<Type>),
    Tuple(Vec<Type>),
    Object(BTreeMap<String, Type>),
}

impl Type {
    fn of(config: &Config, variable: &str) -> Self {
        let source = config.root().variables.get(variable).and_then(|body| body.get("type")).and_then(Expr::text);
        source.and_then(|source| source.parse().ok()).map_or(Self::Any, |expression| Self::parse(&expression))
    }

    fn parse(expression: &Expression) -> Self {
        let (name, argument) = match expression {
            Expression::Variable(name) => (name.as_str(), None),
            Expression::FuncCall(call) => (call.name.name.as_str(), call.args.get(0)),
            _ => return Self::Any,
        };
        let inner = || argument.map_or(Self::Any, Self::parse);
        match (name, argument) {
            ("string", _) => Self::String,
            ("number", _) => Self::Number,
            ("bool", _) => Self::Bool,
            ("optional", _) => inner(),
            ("list" | "set", _) => Self::List(inner().into()),
            ("map", _) => Self::Map(inner().into()),
            ("tuple", Some(Expression::Array(items))) => Self::Tuple(items.iter().map(Self::parse).collect()),
            ("object", Some(Expression::Object(fields))) => {
                let fields = fields.iter().filter_map(|(key, value)| {
                    let ObjectKey::Ident(name) = key else { return None };
                    Some((name.as_str().to_owned(), Self::parse(value.expr())))
                });
                Self::Object(fields.collect())
            }
            _ => Self::Any,
        }
    }

    fn part(&self, key: &str) -> &Self {
        match self {
            Self::List(inner) | Self::Map(inner) => Some(&**inner),
            Self::Tuple(items) => key.parse().ok().and_then(|index: usize| items.get(index)),
            Self::Object(fields) => fields.get(key),
            _ => None,
        }
        .unwrap_or(&Self::Any)
    }

    /// `last` outlines the value last applied, and `position` keeps the items of a set apart.
    fn stand_in(&self, last: &Json, position: usize) -> Json {
        let items = |length: usize| (0..length).map(|i| self.part(&i.to_string()).stand_in(&last[i], i)).collect();
        let field = |key: &String| (key.clone(), self.part(key).stand_in(&last[key], position));
        match (self, last) {
            (Self::Bool, _) | (Self::Any, Json::Bool(_)) => (*last != true).into(),
            (Self::Number, _) | (Self::Any, Json::Number(_)) => {
                last.as_i64().and_then(|number| number.checked_add(1)).unwrap_or(position as i64 + 1).into()
            }
            (Self::List(_) | Self::Any, Json::Array(last)) => items(last.len().max(1)),
            (Self::List(_), _) => items(LIST_LENGTH),
            (Self::Tuple(types), _) => items(types.len()),
            (Self::Object(types), _) => types.keys().map(field).collect(),
            (Self::Map(_) | Self::Any, Json::Object(last)) if !last.is_empty() => last.keys().map(field).collect(),
            (Self::Map(_), _) | (Self::Any, Json::Object(_)) => [field(&MARKER.into())].into_iter().collect(),
            (Self::String | Self::Any, _) if position == 0 => MARKER.into(),
            (Self::String | Self::Any, _) => format!("{MARKER}-{position}").into(),
        }
    }

    /// Replaces the unknown parts of `json`, which lies at `at` in the declaration.
    fn fill(&self, json: &mut Json, at: &str, desired: &Value, last: &Json) {
        match json {
            _ if desired.unknown.iter().any(|mark| mark == at) => *json = self.stand_in(last, 0),
            Json::Object(fields) => {
                fields
                    .iter_mut()
                    .for_each(|(key, part)| self.part(key).fill(part, &pointer(at, key), desired, &last[key]));
            }
            Json::Array(items) => items.iter_mut().enumerate().for_each(|(index, part)| {
                self.part(&index.to_string()).fill(part, &format!("{at}/{index}"), desired, &last[index]);
            }),
            _ => {}
        }
    }
}

/// The declaration's `vars`, ready for Terraform.
pub fn vars_with_stand_ins(subject: &Subject, config: &Config) -> Value {
    let desired = subject.desired();
    let last = subject.recorded().map_or(&Json::Null, |recorded| &recorded.json["vars"]);
    let mut vars = desired.json["vars"].as_object().cloned().unwrap_or_default();
    vars.retain(|name, value| {
        let at = pointer("/vars", name);
        if !desired.has_unknown(&at) {
            return true;
        }
        Type::of(config, name).fill(value, &at, desired, &last[name]);
        // A destroy plan is applied, so its providers must get real settings: from `TF_VAR_*`, if at all.
        !Flow::certain(config, Mask::fields([(name, Mask::All)].into_iter())).reaches_provider()
    });
    let json = Json::Object(vars);
    let marks =
        desired.sensitive.iter().filter_map(|mark| if mark.is_empty() { Some("") } else { mark.strip_prefix("/vars") });
    let sensitive = marks.filter(|mark| json.pointer(mark).is_some()).map(Into::into).collect();
    Value { json, unknown: Vec::new(), sensitive }
}

/// The shape of `vars` with its numbers and booleans, but no text and nothing secret.
pub fn outline(desired: &Value) -> Json {
    fn part(json: &Json, at: &str, secret: &[String]) -> Json {
        match json {
            _ if secret.iter().any(|mark| mark == at || mark.is_empty()) => Json::Null,
            Json::Object(fields) => {
                fields.iter().map(|(key, value)| (key, part(value, &pointer(at, key), secret))).collect()
            }
            Json::Array(items) => {
                items.iter().zip(0..).map(|(item, i)| part(item, &format!("{at}/{i}"), secret)).collect()
            }
            Json::String(_) => json!(""),
            other => other.clone(),
        }
    }
    part(&desired.json["vars"], "/vars", &desired.sensitive)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stand_in(constraint: &str, last: Json) -> Json {
        Type::of(&Config::of(&[("", &format!("variable \"v\" {{\n type = {constraint}\n}}"))]), "v").stand_in(&last, 0)
    }

    #[test]
    fn stand_ins_have_the_declared_type() {
        let constraint = "object({ a = optional(number, 5), b = tuple([bool, string]), c = map(set(number)) })";
        let expected = json!({"a": 1, "b": [true, "known-after-apply-1"], "c": {"known-after-apply": [1, 2, 3]}});
        assert_eq!(stand_in(constraint, Json::Null), expected);
    }

    #[test]
    fn stand_ins_differ_from_the_last_values_and_keep_their_shape() {
        let expected = json!({"on": false, "port": 2, "names": ["known-after-apply"]});
        assert_eq!(stand_in("any", json!({"on": true, "port": 1, "names": [""]})), expected);
    }
}
