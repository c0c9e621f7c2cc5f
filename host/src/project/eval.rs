//! Evaluates nodes. What fails is reported and reads as unknown, so that one run finds every fault.

use std::collections::HashMap;
use std::sync::Arc;

use super::expression::{Expression, Part, Text};
use super::machine::Site;
use super::node::{Content, Node};
use super::outputs::Outputs;
use super::recipe::Trace;
use super::scope::{Definitions, Frame, Role};
use super::source::Spot;
use super::{jinja, limits};
use crate::model::{Json, Problem, Problems, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// While reading the project: secrets are unknown, and a setting that is unknown is an error.
    Early,
    /// Secrets are unknown.
    Checking,
    Live,
}

pub struct Eval<'a> {
    pub definitions: &'a Definitions,
    pub outputs: Option<&'a Outputs>,
    pub mode: Mode,
    pub problems: Vec<Problem>,
    /// Whether something was used that can differ next time: an output, a machine, a hidden secret or a fault.
    pub volatile: bool,
    /// The first setting that was unknown.
    pub awaited: Option<Spot>,
    pub trace: Option<Trace>,
    /// Reads every expression as unknown.
    pub literals_only: bool,
    site: Option<Arc<Site>>,
    /// Volatile bindings. None while one is being computed.
    memo: HashMap<usize, Option<Arc<Value>>>,
    depth: usize,
    weight: usize,
}

impl<'a> Eval<'a> {
    pub fn new(definitions: &'a Definitions, mode: Mode) -> Self {
        Self {
            definitions,
            outputs: None,
            mode: if mode == Mode::Live && definitions.without_secrets { Mode::Checking } else { mode },
            problems: Vec::new(),
            volatile: false,
            awaited: None,
            trace: None,
            literals_only: false,
            site: None,
            memo: HashMap::new(),
            depth: 0,
            weight: 0,
        }
    }

    pub fn live(definitions: &'a Definitions, outputs: &'a Outputs) -> Self {
        Self { outputs: Some(outputs), ..Self::new(definitions, Mode::Live) }
    }

    pub fn site(&self) -> Option<&Arc<Site>> {
        self.site.as_ref()
    }

    /// Sets the machine that expressions are read on.
    pub fn move_to(&mut self, site: Option<Arc<Site>>) {
        self.site = site;
        self.memo.clear();
    }

    pub fn finish<T>(self, result: T) -> Result<T, Problems> {
        Problems(self.problems).into_result().map(|()| result).map_err(|problems| super::tidy(problems.0))
    }

    pub fn fail(&mut self, problem: Problem) -> Value {
        self.problems.push(problem);
        self.volatile = true;
        Value::unknown()
    }

    pub fn value(&mut self, node: &Node, frame: &Frame) -> Value {
        if self.depth == 0 {
            self.weight = 0;
        } else if self.depth > limits::EVALUATION_DEPTH {
            return self.fail(too_deep(&node.spot));
        }
        self.depth += 1;
        let value = match &node.content {
            Content::Literal(json) => Json::clone(json).into(),
            Content::Text(text) => match text.0.as_slice() {
                [Part::Expression(whole)] => self.expression(whole, frame),
                _ => self.interpolate(text, frame),
            },
            Content::List(items) => Value::array(items.iter().map(|item| self.value(item, frame))),
            Content::Map(entries) => {
                Value::object(entries.iter().map(|entry| (entry.key.as_str(), self.value(&entry.value, frame))))
            }
        };
        self.depth -= 1;
        value
    }

    pub fn interpolate(&mut self, text: &Text, frame: &Frame) -> Value {
        let mut part = |part: &Part| match part {
            Part::Plain(plain) => Json::from(plain.as_str()).into(),
            Part::Broken => {
                self.volatile = true;
                Value::unknown()
            }
            Part::Expression(expression) => {
                let value = self.expression(expression, frame);
                if value.is_unknown_at("") || scalar_text(&value.json).is_some() {
                    return value;
                }
                let problem = expression.spot.problem(format!("{} cannot be part of text", type_name(&value.json)));
                self.fail(problem.hint(match value.json {
                    Json::Null => "give it a value, or a fallback: `VALUE or ''`",
                    _ => "turn it into text with `| join(', ')` or `| tojson`",
                }))
            }
        };
        let parts: Vec<Value> = text.0.iter().map(&mut part).collect();
        let joined = concatenate(&parts);
        if let Some(trace) = &mut self.trace {
            trace.joined(&joined, &parts);
        }
        joined
    }

    pub fn expression(&mut self, expression: &Expression, frame: &Frame) -> Value {
        if self.literals_only || self.weight > limits::WEIGHT {
            self.volatile = true;
            return Value::unknown();
        }
        let value = match &expression.program {
            Some(program) => self.compute(program, expression, frame),
            None => self.lookup(&expression.references[0], frame).unwrap_or_else(|miss| self.fail(miss.problem)),
        };
        let Some(weight) = weigh(&value.json, 0) else { return self.fail(too_deep(&expression.spot)) };
        self.weight += weight;
        if self.weight > limits::WEIGHT {
            let limit = limits::WEIGHT >> 20;
            return self.fail(expression.spot.problem(format!("the value grows past the limit of {limit} MiB")));
        }
        value
    }

    /// Only the references that the program gets to count, so a branch not taken neither fails nor hides the result.
    fn compute(&mut self, program: &str, expression: &Expression, frame: &Frame) -> Value {
        let found: Vec<_> = expression.references.iter().map(|reference| self.lookup(reference, frame)).collect();
        let arguments: Vec<_> = found.iter().map(|found| found.as_ref().ok()).collect();
        let known = |argument: &Option<&'_ Value>| argument.is_some_and(Value::is_known);
        let jsons: Vec<_> = arguments.iter().map(|a| a.filter(|_| known(a)).map(|value| &value.json)).collect();
        let (result, used) = jinja::run(program, &jsons);
        let mut value = Value::default();
        for ((found, reference), _) in found.iter().zip(&expression.references).zip(used).filter(|(_, used)| *used) {
            match found {
                Ok(argument) => inherit_marks(&mut value, argument),
                // After an unknown condition, the program may have taken a branch that it really will not.
                Err(miss) if (miss.absent && reference.optional) || !value.is_known() => {}
                Err(miss) => return self.fail(miss.problem.clone()),
            }
        }
        if !value.is_known() {
            // Whichever branch it takes in the end may be the sensitive one.
            arguments.iter().flatten().for_each(|argument| inherit_marks(&mut value, argument));
            return value;
        }
        value.json = match result {
            Ok(json) => json,
            Err(reason) => {
                let reason = if value.sensitive.is_empty() { &reason } else { "it fails on a sensitive value" };
                return self.fail(expression.spot.problem(format!("cannot compute the expression: {reason}")));
            }
        };
        self.definitions.redactor.add_value(&value);
        if let Some(trace) = &mut self.trace {
            trace.computed(&value, program, &arguments);
        }
        value
    }

    pub fn binding(&mut self, index: usize) -> Arc<Value> {
        let binding = &self.definitions.bindings[index];
        // Checking must not depend on which secrets happen to have been read.
        let reusable =
            |value: &&Arc<Value>| value.sensitive.is_empty() || (self.mode == Mode::Live && self.trace.is_none());
        if let Some(constant) = binding.constant.get().filter(reusable) {
            return constant.clone();
        }
        if let Some(entry) = self.memo.get(&index).cloned() {
            self.volatile = true;
            let circular = || binding.node.spot.problem(format!("`{}` depends on itself", binding.label));
            return entry.unwrap_or_else(|| Arc::new(self.fail(circular())));
        }
        self.memo.insert(index, None);
        let outer = std::mem::take(&mut self.volatile);
        let frame = self.refreshed(binding.frame.clone());
        let value = Arc::new(match &binding.role {
            Role::Input(kind) => {
                let given = self.value(&binding.node, &frame);
                kind.accept(given, binding).unwrap_or_else(|problem| self.fail(problem))
            }
            _ => self.value(&binding.node, &frame),
        });
        if !self.volatile && value.is_known() {
            _ = binding.constant.set(value.clone());
        }
        self.memo.insert(index, Some(value.clone()));
        self.volatile |= outer;
        value
    }
}

fn too_deep(spot: &Spot) -> Problem {
    spot.problem(format!("values build on one another deeper than the limit of {}", limits::EVALUATION_DEPTH))
}

/// None if it is too deep.
fn weigh(json: &Json, depth: usize) -> Option<usize> {
    let own = match json {
        _ if depth > limits::EVALUATION_DEPTH => return None,
        Json::String(text) => text.len(),
        Json::Array(list) => list.iter().map(|item| weigh(item, depth + 1)).sum::<Option<_>>()?,
        Json::Object(map) => {
            map.iter().map(|(key, part)| Some(key.len() + weigh(part, depth + 1)?)).sum::<Option<_>>()?
        }
        _ => 0,
    };
    Some(own + limits::VALUE_WEIGHT)
}

/// Makes `whole` unknown or sensitive if any of `part` is.
pub fn inherit_marks(whole: &mut Value, part: &Value) {
    whole.unknown.extend(part.unknown.first().map(|_| String::new()));
    whole.sensitive.extend(part.sensitive.first().map(|_| String::new()));
}

pub fn concatenate(parts: &[Value]) -> Value {
    let mut whole = Value::default();
    parts.iter().for_each(|part| inherit_marks(&mut whole, part));
    if whole.is_known() {
        whole.json = parts.iter().filter_map(|part| scalar_text(&part.json)).collect::<String>().into();
    }
    whole
}

pub fn scalar_text(json: &Json) -> Option<String> {
    match json {
        Json::String(text) => Some(text.clone()),
        Json::Number(_) | Json::Bool(_) => Some(json.to_string()),
        _ => None,
    }
}

pub fn type_name(json: &Json) -> &'static str {
    match json {
        Json::Null => "null",
        Json::Bool(_) => "a boolean",
        Json::Number(_) => "a number",
        Json::String(_) => "text",
        Json::Array(_) => "a list",
        Json::Object(_) => "a map",
    }
}
