//! `groups`, `machines` and `instances`, by which an expression reads other machines.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::evaluator::{Evaluator, ReadsOtherMachines};
use super::lookup::{LookupError, LookupResult, keyed};
use super::machines::{in_group, selected};
use super::outputs::OutputsByMachine;
use crate::model::{Json, Value};
use crate::project::definitions::expansion::Repetition;
use crate::project::definitions::machine::{MachineContext, MachineSelector};
use crate::project::definitions::resource::ResourceDefinition;
use crate::project::syntax::source::Spot;

/// None while they are not known.
type Members = Result<Option<Vec<Arc<MachineContext>>>, LookupError>;

impl ReadsOtherMachines for Evaluator<'_> {
    fn read_groups(&mut self, steps: &[String], spot: &Spot) -> LookupResult {
        let Some(members) = members(self, steps.first(), spot)? else { return Ok(Value::unknown()) };
        let names = members.iter().map(|member| member.machine.name.as_str());
        if let Some((name, rest)) = steps.split_first() {
            return self.pick(&Json::from_iter(names).into(), &format!("groups.{name}"), rest, spot);
        }
        let machines = &self.definitions.machines;
        let declared = machines.by_name.keys().filter(|name| !machines.is_one(name));
        let mut all: BTreeMap<&str, Vec<&str>> = declared.map(|name| (name.as_str(), Vec::new())).collect();
        for (member, name) in members.iter().zip(names) {
            let tags = member.machine.tags.iter().map(String::as_str);
            for group in tags.chain(name.split_once('[').map(|(fleet, _)| fleet)).collect::<BTreeSet<_>>() {
                all.entry(group).or_default().push(name);
            }
        }
        Ok(Json::from_iter(all).into())
    }

    fn read_machines(&mut self, steps: &[String], spot: &Spot) -> LookupResult {
        let Some(members) = members(self, steps.first(), spot)? else { return Ok(Value::unknown()) };
        let by_name = || Value::object(members.iter().map(|it| (it.machine.name.as_str(), it.value.clone())));
        let Some((name, rest)) = steps.split_first() else { return Ok(by_name()) };
        let label = format!("machines.{name}");
        match members.first() {
            _ if !self.definitions.machines.is_one(name) => self.pick(&by_name(), &label, rest, spot),
            Some(only) => self.pick(&only.value, &label, rest, spot),
            None => Err(spot.problem(format!("there is no machine `{name}`")).into()),
        }
    }

    fn read_instances(&mut self, index: usize, steps: &[String], spot: &Spot) -> LookupResult {
        self.may_change = true;
        let (definitions, resource) = (self.definitions, &self.definitions.resources[index]);
        let known = self.outputs.and_then(|outputs| outputs.of(*definitions.positions.get(index)?));
        let Some(known) = known else { return Ok(Value::unknown()) };
        if known.is_empty() && resource.repetition() == Repetition::Single {
            return on_machines(self, resource, None, &OutputsByMachine::new(), steps, spot);
        }
        let with_keys = known.iter().map(|(key, placed)| (key.clone(), (key, placed))).collect();
        keyed(definitions, &resource.id, resource.repetition(), &with_keys, steps, spot, |(key, placed), steps| {
            on_machines(self, resource, key.as_ref(), placed, steps, spot)
        })
    }
}

fn on_machines(
    eval: &mut Evaluator,
    resource: &ResourceDefinition,
    key: Option<&String>,
    placed: &OutputsByMachine,
    steps: &[String],
    spot: &Spot,
) -> LookupResult {
    let (id, machines) = (&resource.id, &eval.definitions.machines);
    let read = |eval: &mut Evaluator, name: &str| {
        let outputs = Value::clone(placed.get(name)?);
        eval.definitions.redactor.add_value(&outputs);
        if let Some(trace) = &mut eval.trace {
            trace.read_output(&outputs, id, &Vec::from_iter(key.cloned()), Some(name));
        }
        Some(outputs)
    };
    let by_name = |eval: &mut Evaluator, names: Vec<&str>| {
        Value::object(names.into_iter().filter_map(|name| Some((name, read(eval, name)?))))
    };
    let Some((name, rest)) = steps.split_first() else {
        return Ok(by_name(eval, placed.keys().map(String::as_str).collect()));
    };
    let whole = if machines.is_one(name) {
        read(eval, name).ok_or_else(|| spot.problem(format!("`{id}` is not on machine `{name}`")))?
    } else {
        // Other machines with the tag have no instance, and may not be known yet.
        let mut selector = selector(eval, name, spot)?;
        let own = resource.selection.groups(machines);
        selector.groups.retain(|group| own.contains(group));
        let Some(members) = selected(eval, &[selector]) else { return Ok(Value::unknown()) };
        by_name(eval, members.iter().map(|member| member.machine.name.as_str()).collect())
    };
    eval.pick(&whole, &format!("instances.{id}.{name}"), rest, spot)
}

/// The machines that a name means, or without one all of them, in the order declared.
fn members(eval: &mut Evaluator, name: Option<&String>, spot: &Spot) -> Members {
    eval.may_change = true;
    let machines = &eval.definitions.machines;
    // Until they have been read there is not even `local`.
    if eval.defines_machine || machines.groups.is_empty() {
        let problem = spot.problem("`groups` and `machines` have no value in the settings of a machine or a secret");
        return Err(LookupError {
            problem: problem.hint("use them in `locals` that only resources read"),
            absent: false,
        });
    }
    let Some(name) = name else {
        let all: Option<Vec<_>> = (0..machines.groups.len()).map(|group| in_group(eval, group)).collect();
        return Ok(all.map(|groups| groups.concat()));
    };
    if let Some(group) = machines.group_of(name).filter(|_| machines.is_one(name)) {
        return Ok(in_group(eval, group).map(|all| all.iter().filter(|it| it.machine.name == *name).cloned().collect()));
    }
    let selector = selector(eval, name, spot)?;
    Ok(selected(eval, &[selector]))
}

fn selector(eval: &Evaluator, name: &str, spot: &Spot) -> Result<MachineSelector, LookupError> {
    let groups = eval.definitions.machine_groups(name, spot)?;
    Ok(MachineSelector { name: name.into(), spot: spot.clone(), groups })
}
