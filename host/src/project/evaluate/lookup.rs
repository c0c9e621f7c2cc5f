//! The steps of a reference: to an instance, to a machine, and into a value.

use super::outputs::OutputsByMachine;
use crate::model::{Json, Problem, Value, child_pointer};
use crate::project::definitions::Definitions;
use crate::project::definitions::expansion::{ByKey, Repetition};
use crate::project::syntax::expression::Reference;
use crate::project::syntax::json::type_name;
use crate::project::syntax::source::{Spot, suggest};

pub struct LookupError {
    pub problem: Problem,
    /// The thing does not exist, as opposed to being unreadable, so `default` may stand in for it.
    pub absent: bool,
}

impl From<Problem> for LookupError {
    fn from(problem: Problem) -> Self {
        Self { problem, absent: true }
    }
}

pub type LookupResult = Result<Value, LookupError>;

/// Chooses among the instances of a resource or module, or gathers them all.
pub fn keyed<T>(
    definitions: &Definitions,
    id: &str,
    repetition: Repetition,
    instances: &ByKey<T>,
    steps: &[String],
    spot: &Spot,
    mut read: impl FnMut(&T, &[String]) -> LookupResult,
) -> LookupResult {
    match (repetition, steps.split_first()) {
        (Repetition::Single, _) => match instances.values().next() {
            Some(only) => read(only, steps),
            None => Err(spot
                .problem(format!("`{id}` does not exist: its `when` is false, or it has no machine"))
                .hint("give the reader the same `when`, or a fallback with `| default(…)`")
                .into()),
        },
        (_, Some((key, rest))) => match instances.get(&Some(key.clone())) {
            Some(instance) => read(instance, rest),
            None => {
                let problem = spot.problem(format!("`{id}` has no instance `{key}`"));
                Err(definitions.suggest(problem, key, instances.keys().filter_map(Option::as_deref)).into())
            }
        },
        (_, None) => {
            let all = instances.iter().filter_map(|(key, instance)| Some((key.as_deref()?, instance)));
            let all = all.map(|(key, instance)| Ok((key, read(instance, &[])?)));
            let mut all = all.collect::<Result<Vec<_>, LookupError>>()?;
            if repetition == Repetition::Keyed {
                return Ok(Value::object(all));
            }
            all.sort_by_key(|(key, _)| key.parse::<usize>().ok());
            Ok(Value::array(all.into_iter().map(|(_, value)| value)))
        }
    }
}

/// The instance on the reader's machine, or else the one that the first step names.
pub fn on_machine(
    id: &str,
    placed: &OutputsByMachine,
    reader: Option<&str>,
    several: bool,
    steps: &[String],
    spot: &Spot,
) -> LookupResult {
    let read =
        |outputs: &Value, steps| Ok(outputs.get(&descend(outputs, id, "output", steps, spot)?).unwrap_or_default());
    let named = steps.split_first().and_then(|(name, rest)| Some((placed.get(name)?, rest)));
    match (reader.and_then(|name| placed.get(name)), named, placed.values().next()) {
        (Some(own), Some(_), _) => read(own, steps).map_err(|miss: LookupError| {
            let hint = format!("to read it on another machine, write `instances.{id}['{}']`", steps[0]);
            LookupError { problem: miss.problem.hint(hint), ..miss }
        }),
        (Some(own), ..) => read(own, steps),
        (_, Some((outputs, rest)), _) if several => read(outputs, rest),
        _ if several && steps.is_empty() => {
            Ok(Value::object(placed.iter().map(|(name, outputs)| (name.as_str(), Value::clone(outputs)))))
        }
        (.., Some(only)) if placed.len() == 1 => read(only, steps),
        _ => {
            let example = placed.keys().next().map_or("NAME", String::as_str);
            let problem = spot.problem(format!("`{id}` is on several machines, and not on the reader's"));
            Err(problem.hint(format!("name one before the output, as in `{id}['{example}']`")).into())
        }
    }
}

/// The pointer that `steps` lead to. `noun` is what the first step names.
pub fn descend(whole: &Value, label: &str, noun: &str, steps: &[String], spot: &Spot) -> Result<String, Problem> {
    let (mut pointer, mut json) = (String::new(), &whole.json);
    for (position, step) in steps.iter().enumerate() {
        if whole.is_unknown_at(&pointer) {
            break;
        }
        let next = match json {
            Json::Object(map) => map.get(step).map(|part| (step.clone(), part)),
            Json::Array(list) => step.parse::<isize>().ok().and_then(|index| {
                let index = usize::try_from(index).ok().or_else(|| list.len().checked_add_signed(index))?;
                Some((index.to_string(), list.get(index)?))
            }),
            _ => None,
        };
        let Some((key, part)) = next else {
            // An unknown `*` stands for keys that cannot be listed yet.
            let mut unlisted = [step, "*"].into_iter().map(|key| child_pointer(&pointer, key));
            if let Some(unknown) = unlisted.find(|child| whole.is_unknown_at(child)) {
                return Ok(unknown);
            }
            let label = steps[..position].iter().fold(label.to_owned(), |label, step| format!("{label}.{step}"));
            let noun = if position == 0 { noun } else { "key" };
            let problem = spot.problem(format!("`{label}` has no {noun} `{step}`"));
            return Err(match json {
                _ if whole.is_sensitive_at(&pointer) => problem,
                Json::Object(map) => suggest(problem, step, map.keys().take(1000).map(String::as_str)),
                Json::Array(list) => problem.hint(format!("it is a list of {}", list.len())),
                _ => problem.hint(format!("it is {}", type_name(json))),
            });
        };
        (pointer, json) = (child_pointer(&pointer, &key), part);
    }
    Ok(pointer)
}

/// Checks the first step after a root whose parts are fixed.
pub fn check_part(reference: &Reference, parts: &[&str]) -> Result<(), Problem> {
    match reference.name(0).filter(|name| !parts.contains(name)) {
        Some(name) => {
            let problem = reference.spot.problem(format!("`{}` has no key `{name}`", reference.root));
            Err(suggest(problem, name, parts.iter().copied()))
        }
        None => Ok(()),
    }
}

pub fn check_machine_part(reference: &Reference) -> Result<(), Problem> {
    check_part(reference, &["name", "tags", "vars"]).map_err(|problem| match reference.name(0) {
        Some("facts") => problem.hint("facts are the outputs of a resource: declare one on the same machines"),
        _ => problem,
    })
}
