//! Follows a reference to its value, keeping the marks on each part.

use std::collections::BTreeMap;

use super::eval::{Eval, scalar_text, type_name};
use super::expand::Shape;
use super::expression::{Reference, Step};
use super::outputs::Placed;
use super::scope::{Frame, Member, Role, Root, Table};
use super::source::{Spot, suggest};
use crate::model::{Json, Problem, Value, child_pointer};

pub struct Miss {
    pub problem: Problem,
    /// The thing does not exist, as opposed to being unreadable, so `default` may stand in for it.
    pub absent: bool,
}

impl From<Problem> for Miss {
    fn from(problem: Problem) -> Self {
        Self { problem, absent: true }
    }
}

pub type Found = Result<Value, Miss>;

impl Eval<'_> {
    pub fn lookup(&mut self, reference: &Reference, frame: &Frame) -> Found {
        let (spot, name) = (&reference.spot, reference.root.as_str());
        let root = self.definitions.root_of(reference, frame.scope, frame.each.is_some())?;
        let mut steps = Vec::with_capacity(reference.steps.len());
        for step in &reference.steps {
            steps.push(match step {
                Step::Name(name) => name.clone(),
                Step::Computed(expression) => {
                    let key = self.expression(expression, frame);
                    let refuse =
                        |what| Miss { problem: spot.problem(format!("{what} cannot be a key")), absent: false };
                    match scalar_text(&key.json) {
                        _ if !key.sensitive.is_empty() => return Err(refuse("a sensitive value")),
                        _ if !key.is_known() => return Ok(Value::unknown()),
                        text => text.ok_or_else(|| refuse(type_name(&key.json)))?,
                    }
                }
            });
        }
        match root {
            Root::Table(table, what) => self.in_table(table, what, &steps, spot),
            Root::Text(text) => self.pick(&Json::from(text).into(), name, &steps, spot),
            Root::Each => self.pick(&frame.each.as_ref().expect("`root_of` checked").value, name, &steps, spot),
            Root::Machine => {
                self.volatile = true;
                check_machine_part(reference)?;
                let site = self.site().cloned().ok_or_else(|| spot.problem("`machine` has no value here"))?;
                self.pick(&site.value, name, &steps, spot)
            }
            Root::Member(Member::Resource(index)) if self.definitions.complete => self.output(*index, &steps, spot),
            Root::Member(Member::Module(shape, scopes)) if self.definitions.complete => {
                let definitions = self.definitions;
                let what = format!("output of `{name}` named");
                self.keyed(name, *shape, scopes, &steps, spot, |eval, scope, steps| {
                    eval.in_table(&definitions.scopes[*scope].outputs, &what, steps, spot)
                })
            }
            Root::Member(_) => {
                self.volatile = true;
                Ok(Value::unknown())
            }
        }
    }

    fn in_table(&mut self, table: &Table, what: &str, steps: &[String], spot: &Spot) -> Found {
        let Some((name, rest)) = steps.split_first() else {
            let all = table.iter().map(|(name, index)| Ok((name.as_str(), self.in_binding(*index, &[], spot)?)));
            return Ok(Value::object(all.collect::<Result<Vec<_>, Miss>>()?));
        };
        self.in_binding(self.definitions.find(table, what, name, spot)?, rest, spot)
    }

    fn in_binding(&mut self, index: usize, steps: &[String], spot: &Spot) -> Found {
        let binding = &self.definitions.bindings[index];
        let value = match binding.role {
            Role::Secret(_) => self.secret(index)?.into(),
            _ => self.binding(index),
        };
        self.pick(&value, &binding.label, steps, spot)
    }

    fn pick(&mut self, whole: &Value, label: &str, steps: &[String], spot: &Spot) -> Found {
        let pointer = descend(whole, label, "key", steps, spot)?;
        let part = whole.get(&pointer).unwrap_or_default();
        if let Some(trace) = &mut self.trace {
            trace.picked(&part, whole, &pointer);
        }
        Ok(part)
    }

    /// Chooses among the instances of a resource or module, or gathers them all.
    fn keyed<T>(
        &mut self,
        id: &str,
        shape: Shape,
        instances: &BTreeMap<String, T>,
        steps: &[String],
        spot: &Spot,
        mut read: impl FnMut(&mut Self, &T, &[String]) -> Found,
    ) -> Found {
        match (shape, steps.split_first()) {
            (Shape::Single, _) => match instances.values().next() {
                Some(only) => read(self, only, steps),
                None => Err(spot
                    .problem(format!("`{id}` does not exist: its `when` is false, or it has no machine"))
                    .hint("give the reader the same `when`, or a fallback with `| default(…)`")
                    .into()),
            },
            (_, Some((key, rest))) => match instances.get(key) {
                Some(instance) => read(self, instance, rest),
                None => {
                    let problem = spot.problem(format!("`{id}` has no instance `{key}`"));
                    Err(self.definitions.suggest(problem, key, instances.keys().map(String::as_str)).into())
                }
            },
            (_, None) => {
                let all = instances.iter().map(|(key, instance)| Ok((key.as_str(), read(self, instance, &[])?)));
                let mut all = all.collect::<Result<Vec<_>, Miss>>()?;
                if shape == Shape::Keyed {
                    return Ok(Value::object(all));
                }
                all.sort_by_key(|(key, _)| key.parse::<usize>().ok());
                Ok(Value::array(all.into_iter().map(|(_, value)| value)))
            }
        }
    }

    pub fn output(&mut self, index: usize, steps: &[String], spot: &Spot) -> Found {
        self.volatile = true;
        let (definitions, machine) = (self.definitions, self.site().map(|site| site.machine.clone()));
        let resource = &definitions.resources[index];
        let instances = self.outputs.and_then(|outputs| outputs.of(*definitions.positions.get(index)?));
        let Some(instances) = instances else { return Ok(Value::unknown()) };
        let (id, machine) = (resource.id.as_str(), machine.as_ref().map(|machine| machine.name.as_str()));
        let value = self.keyed(id, resource.shape(), instances, steps, spot, |_, placed, steps| {
            on_machine(id, placed, machine, resource.targets.may_be_several(), steps, spot)
        })?;
        definitions.redactor.add_value(&value);
        if let Some(trace) = &mut self.trace {
            trace.read_output(&value, id, steps, machine);
        }
        Ok(value)
    }
}

/// The instance on the reader's machine, or else the one that the first step names.
fn on_machine(id: &str, placed: &Placed, reader: Option<&str>, several: bool, steps: &[String], spot: &Spot) -> Found {
    let read =
        |outputs: &Value, steps| Ok(outputs.get(&descend(outputs, id, "output", steps, spot)?).unwrap_or_default());
    let named = steps.split_first().and_then(|(name, rest)| Some((placed.get(name)?, rest)));
    match (reader.and_then(|name| placed.get(name)), named, placed.values().next()) {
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
fn descend(whole: &Value, label: &str, noun: &str, steps: &[String], spot: &Spot) -> Result<String, Problem> {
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
