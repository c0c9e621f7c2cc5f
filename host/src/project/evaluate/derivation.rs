//! How sensitive values were made, in a form that holds no secret and outlives the declaration.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError};

use serde::{Deserialize, Serialize};

use super::evaluator::{Evaluator, concatenate, inherit_marks};
use super::fields::evaluate_fields;
use super::formula::{DerivationLog, Formula};
use super::instance::ResourceInstance;
use super::lexicons::LinkedLexicons;
use super::lookup::{keyed, on_machine};
use super::outputs::{Outputs, OutputsByMachine};
use crate::model::{Json, Value, is_marked};
use crate::project::definitions::Definitions;
use crate::project::definitions::expansion::Repetition;
use crate::project::definitions::machine::MachineContext;
use crate::project::syntax::jinja;
use crate::project::syntax::source::SourceFile;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Derivation {
    format: u32,
    /// By pointer.
    parts: BTreeMap<String, Formula>,
}

/// Keeps with the instance how its sensitive fields come about, given these outputs.
pub fn trace(definitions: &Definitions, linked: &LinkedLexicons, instance: &ResourceInstance, outputs: &Outputs) {
    let mut eval = Evaluator::live(definitions, outputs);
    eval.trace = Some(DerivationLog::default());
    evaluate_fields(&mut eval, linked, instance);
    *instance.trace.lock().unwrap_or_else(PoisonError::into_inner) = eval.trace.unwrap_or_default();
}

/// How `desired`'s sensitive parts came about, as the instance was last traced. Null when it has none.
pub fn describe(definitions: &Definitions, instance: &ResourceInstance, desired: &Value) -> Json {
    describe_traced(definitions, &instance.trace.lock().unwrap_or_else(PoisonError::into_inner), desired)
}

pub fn describe_traced(definitions: &Definitions, trace: &DerivationLog, desired: &Value) -> Json {
    if desired.sensitive.is_empty() {
        return Json::Null;
    }
    let is_clean = |formula: &Formula| serde_json::to_vec(formula).is_ok_and(|text| !definitions.redactor.finds(&text));
    let part = |mark: &String| Some((mark.clone(), trace.formula(&desired.get(mark)?).filter(is_clean)?));
    let derivation = Derivation { format: FORMAT, parts: desired.sensitive.iter().filter_map(part).collect() };
    serde_json::to_value(derivation).unwrap_or_default()
}

/// Puts the sensitive parts back into a recorded declaration. One that can no longer be
/// computed becomes unknown.
pub fn restore(definitions: &Definitions, declaration: &Value, derivation: &Json, outputs: &Outputs) -> Value {
    let derivation = Derivation::deserialize(derivation).ok().filter(|derivation| derivation.format == FORMAT);
    let mut restored = declaration.without_secrets();
    for mark in restored.sensitive.clone() {
        let formula = derivation.as_ref().and_then(|derivation| derivation.parts.get(&mark));
        match (formula.and_then(|formula| recompute(definitions, formula, outputs)), restored.json.pointer_mut(&mark)) {
            (Some(value), Some(part)) => {
                *part = value.json;
                restored.unknown.remove(&mark);
            }
            _ if is_marked(&restored.unknown, &mark) => {}
            _ => drop(restored.unknown.insert(mark)),
        }
    }
    definitions.redactor.add_value(&restored);
    restored
}

fn recompute(definitions: &Definitions, formula: &Formula, outputs: &Outputs) -> Option<Value> {
    let all = |formulas: &[Formula]| {
        formulas.iter().map(|part| recompute(definitions, part, outputs)).collect::<Option<Vec<_>>>()
    };
    let value = match formula {
        Formula::Literal(json) => json.clone().into(),
        Formula::Secret(name) => {
            Evaluator::live(definitions, outputs).read_secret(*definitions.secrets.get(name)?).ok()?
        }
        Formula::Output { id, steps, reader } if let Some(instances) = outputs.of_undeclared(id) => {
            let (spot, repetition) = (
                &SourceFile::new(id, "").spot(0..0),
                match instances.contains_key(&None) {
                    true => Repetition::Single,
                    false => Repetition::Keyed,
                },
            );
            let read = |placed: &OutputsByMachine, steps: &[String]| {
                on_machine(id, placed, reader.as_deref(), !steps.is_empty(), steps, spot)
            };
            keyed(definitions, id, repetition, instances, steps, spot, read).ok()?
        }
        Formula::Output { id, steps, reader } => {
            let index = definitions.resources.iter().position(|resource| resource.id == *id)?;
            let mut eval = Evaluator::live(definitions, outputs);
            eval.set_machine(reader.as_deref().map(|name| Arc::new(MachineContext::named(name))));
            eval.read_output(index, steps, &definitions.resources[index].spot).ok()?
        }
        Formula::Part(whole, pointer) => recompute(definitions, whole, outputs)?.get(pointer)?,
        Formula::List(items) => Value::array(all(items)?),
        Formula::Map(fields) => {
            let fields =
                fields.iter().map(|(key, field)| Some((key.as_str(), recompute(definitions, field, outputs)?)));
            Value::object(fields.collect::<Option<Vec<_>>>()?)
        }
        Formula::Text(parts) => concatenate(&all(parts)?),
        Formula::Computed(program, arguments) => {
            let argument = |argument: &Option<Formula>| match argument {
                Some(formula) => recompute(definitions, formula, outputs).map(Some),
                None => Some(None),
            };
            let arguments = arguments.iter().map(argument).collect::<Option<Vec<_>>>()?;
            let jsons: Vec<_> = arguments.iter().map(|value| value.as_ref().map(|value| &value.json)).collect();
            let mut value = Value::from(jinja::run(program, &jsons).result.ok()?);
            arguments.iter().flatten().for_each(|argument| inherit_marks(&mut value, argument));
            value
        }
    };
    Some(value).filter(Value::is_known)
}
