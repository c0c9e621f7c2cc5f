//! How sensitive values were made, in a form that holds no secret and outlives the declaration.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError};

use serde::{Deserialize, Serialize};

use super::eval::{Eval, concatenate, inherit_marks, scalar_text};
use super::machine::Site;
use super::{Instance, Outputs, Project, jinja};
use crate::model::{Json, Value, child_pointer, is_marked};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Recipe {
    format: u32,
    /// By pointer.
    parts: BTreeMap<String, Formula>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Formula {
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
pub struct Trace(Vec<(Json, Formula)>);

impl std::fmt::Debug for Trace {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Trace").finish_non_exhaustive()
    }
}

impl Trace {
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
            self.0.extend(value.json.pointer(mark).map(|json| (json.clone(), part)));
        }
    }

    fn formula(&self, value: &Value) -> Option<Formula> {
        let child = |key: &str| self.formula(&value.get(&child_pointer("", key))?);
        match &value.json {
            _ if !value.is_known() => None,
            json if value.sensitive.is_empty() => Some(Formula::Literal(json.clone())),
            json if value.is_sensitive_at("") => self.0.iter().find_map(|(met, formula)| {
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

impl Project {
    /// Keeps with the instance how its sensitive fields come about, given these outputs.
    pub(super) fn trace(&self, instance: &Instance, outputs: &Outputs) {
        let mut eval = Eval::live(&self.definitions, outputs);
        eval.trace = Some(Trace::default());
        self.fields(&mut eval, instance);
        *instance.trace.lock().unwrap_or_else(PoisonError::into_inner) = eval.trace.unwrap_or_default();
    }

    /// Secret-free notes from which `restore` can compute `desired`'s sensitive parts after the
    /// declaration is gone. `desired` is the latest result of `resolve`. Null when there are none.
    pub fn recipe(&self, instance: &Instance, desired: &Value) -> Json {
        if desired.sensitive.is_empty() {
            return Json::Null;
        }
        let trace = instance.trace.lock().unwrap_or_else(PoisonError::into_inner);
        let is_clean =
            |formula: &Formula| serde_json::to_vec(formula).is_ok_and(|text| !self.definitions.redactor.finds(&text));
        let part = |mark: &String| Some((mark.clone(), trace.formula(&desired.get(mark)?).filter(is_clean)?));
        let recipe = Recipe { format: FORMAT, parts: desired.sensitive.iter().filter_map(part).collect() };
        serde_json::to_value(recipe).unwrap_or_default()
    }

    /// Puts the sensitive parts back into a recorded declaration. One that can no longer be
    /// computed becomes unknown.
    pub fn restore(&self, declaration: &Value, recipe: &Json, outputs: &Outputs) -> Value {
        let recipe = Recipe::deserialize(recipe).ok().filter(|recipe| recipe.format == FORMAT);
        let mut restored = declaration.without_secrets();
        for mark in restored.sensitive.clone() {
            let formula = recipe.as_ref().and_then(|recipe| recipe.parts.get(&mark));
            match (formula.and_then(|formula| self.cook(formula, outputs)), restored.json.pointer_mut(&mark)) {
                (Some(value), Some(part)) => {
                    *part = value.json;
                    restored.unknown.remove(&mark);
                }
                _ if is_marked(&restored.unknown, &mark) => {}
                _ => drop(restored.unknown.insert(mark)),
            }
        }
        self.definitions.redactor.add_value(&restored);
        restored
    }

    fn cook(&self, formula: &Formula, outputs: &Outputs) -> Option<Value> {
        let definitions = &self.definitions;
        let all =
            |formulas: &[Formula]| formulas.iter().map(|part| self.cook(part, outputs)).collect::<Option<Vec<_>>>();
        let value = match formula {
            Formula::Literal(json) => json.clone().into(),
            Formula::Secret(name) => Eval::live(definitions, outputs).secret(*definitions.secrets.get(name)?).ok()?,
            Formula::Output { id, steps, reader } => {
                let index = definitions.resources.iter().position(|resource| resource.id == *id)?;
                let mut eval = Eval::live(definitions, outputs);
                eval.move_to(reader.as_deref().map(|name| Arc::new(Site::unknown(name))));
                eval.output(index, steps, &definitions.resources[index].spot).ok()?
            }
            Formula::Part(whole, pointer) => self.cook(whole, outputs)?.get(pointer)?,
            Formula::List(items) => Value::array(all(items)?),
            Formula::Map(fields) => {
                let fields = fields.iter().map(|(key, field)| Some((key.as_str(), self.cook(field, outputs)?)));
                Value::object(fields.collect::<Option<Vec<_>>>()?)
            }
            Formula::Text(parts) => concatenate(&all(parts)?),
            Formula::Computed(program, arguments) => {
                let argument = |argument: &Option<Formula>| match argument {
                    Some(formula) => self.cook(formula, outputs).map(Some),
                    None => Some(None),
                };
                let arguments = arguments.iter().map(argument).collect::<Option<Vec<_>>>()?;
                let jsons: Vec<_> = arguments.iter().map(|value| value.as_ref().map(|value| &value.json)).collect();
                let mut value = Value::from(jinja::run(program, &jsons).0.ok()?);
                arguments.iter().flatten().for_each(|argument| inherit_marks(&mut value, argument));
                value
            }
        };
        Some(value).filter(Value::is_known)
    }
}
