//! Notes, as an evaluation goes, how each sensitive value is made.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{Json, Value, child_pointer};
use crate::project::syntax::json::scalar_text;

/// Stored in records, so its serialized form must not change.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Formula {
    Literal(Json),
    Secret(String),
    Output { id: String, steps: Vec<String>, reader: Option<String> },
    Part(Box<Formula>, String),
    List(Vec<Formula>),
    Map(BTreeMap<String, Formula>),
    Text(Vec<Formula>),
    Computed(String, Vec<Option<Formula>>),
}

/// Every wholly sensitive value met during one evaluation, with its formula.
#[derive(Default)]
pub struct DerivationLog {
    met: Vec<(Json, Formula)>,
}

impl std::fmt::Debug for DerivationLog {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("DerivationLog").finish_non_exhaustive()
    }
}

impl DerivationLog {
    pub fn read_secret(&mut self, value: &Value, name: &str) {
        self.note(value, |_| Some(Formula::Secret(name.into())));
    }

    pub fn read_output(&mut self, value: &Value, id: &str, steps: &[String], reader: Option<&str>) {
        self.note(value, |_| {
            Some(Formula::Output { id: id.into(), steps: steps.into(), reader: reader.map(Into::into) })
        });
    }

    pub fn picked(&mut self, part: &Value, whole: &Value, pointer: &str) {
        if !part.sensitive.is_empty() && self.formula(part).is_none() {
            self.note(part, |trace| Some(Formula::Part(Box::new(trace.formula(whole)?), pointer.into())));
        }
    }

    pub fn joined(&mut self, value: &Value, parts: &[Value]) {
        self.note(value, |trace| {
            parts.iter().map(|part| trace.formula(part)).collect::<Option<_>>().map(Formula::Text)
        });
    }

    pub fn computed(&mut self, value: &Value, program: &str, arguments: &[Option<&Value>]) {
        self.note(value, |trace| {
            let argument =
                |argument: &Option<&Value>| argument.map_or(Some(None), |value| trace.formula(value).map(Some));
            Some(Formula::Computed(program.into(), arguments.iter().map(argument).collect::<Option<_>>()?))
        });
    }

    fn note(&mut self, value: &Value, formula: impl FnOnce(&Self) -> Option<Formula>) {
        let Some(formula) = value.sensitive.first().and_then(|_| formula(self)) else { return };
        for mark in value.sensitive.iter().filter(|mark| !value.is_unknown_at(mark)) {
            let part =
                if mark.is_empty() { formula.clone() } else { Formula::Part(Box::new(formula.clone()), mark.clone()) };
            self.met.extend(value.json.pointer(mark).map(|json| (json.clone(), part)));
        }
    }

    pub fn formula(&self, value: &Value) -> Option<Formula> {
        let child = |key: &str| self.formula(&value.get(&child_pointer("", key))?);
        match &value.json {
            _ if !value.is_known() => None,
            json if value.sensitive.is_empty() => Some(Formula::Literal(json.clone())),
            json if value.is_sensitive_at("") => self.met.iter().find_map(|(met, formula)| {
                // A number becomes text where a field takes only text.
                let as_text = || scalar_text(met).is_some_and(|text| *json == text);
                if met == json {
                    Some(formula.clone())
                } else {
                    as_text().then(|| Formula::Text(vec![formula.clone()]))
                }
            }),
            Json::Array(list) => {
                (0..list.len()).map(|i| child(&i.to_string())).collect::<Option<_>>().map(Formula::List)
            }
            Json::Object(map) => {
                map.keys().map(|key| Some((key.clone(), child(key)?))).collect::<Option<_>>().map(Formula::Map)
            }
            _ => None,
        }
    }
}
