//! Evaluates nodes. What fails is reported and reads as unknown, so that one run finds every fault.

use std::collections::HashMap;
use std::sync::Arc;

use super::formula::DerivationLog;
use super::lookup::{LookupError, LookupResult, check_machine_part, descend, keyed, on_machine};
use super::outputs::Outputs;
use crate::model::{Json, Problem, Problems, Value};
use crate::project::definitions::Definitions;
use crate::project::definitions::frame::EvalFrame;
use crate::project::definitions::machine::MachineContext;
use crate::project::definitions::scope::{BindingRole, BindingTable, Member, ReferenceRoot};
use crate::project::definitions::secret::{Secret, SecretError};
use crate::project::limits;
use crate::project::problems::sorted_for_display;
use crate::project::syntax::expression::{Expression, InterpolatedText, Reference, ReferenceStep, TextPart};
use crate::project::syntax::jinja::{self, Computation};
use crate::project::syntax::json::{scalar_text, type_name};
use crate::project::syntax::node::{YamlContent, YamlNode};
use crate::project::syntax::source::Spot;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EvalMode {
    /// While reading the project: secrets are unknown, and a setting that is unknown is an error.
    Loading,
    /// Secrets are unknown.
    Checking,
    /// Every expression is unknown.
    LiteralsOnly,
    /// While planning or applying: secrets are read.
    Live,
}

/// Something that may have to wait for an upstream to apply.
#[derive(Clone, Debug)]
pub enum MaybeKnown<T> {
    Known(T),
    /// With the reason, in words.
    Unknown(String),
}

pub struct Evaluator<'a> {
    pub definitions: &'a Definitions,
    pub outputs: Option<&'a Outputs>,
    pub mode: EvalMode,
    pub problems: Vec<Problem>,
    /// Whether something was used that can differ next time: an output, a machine, a hidden secret or a fault.
    pub may_change: bool,
    /// The first setting that was unknown.
    pub awaited: Option<Spot>,
    pub trace: Option<DerivationLog>,
    /// Why a value was left unknown, in a project that nobody has reviewed.
    pub withheld: Option<String>,
    /// Whether an entry under `machines:` is being evaluated.
    pub defines_machine: bool,
    context: Option<Arc<MachineContext>>,
    /// The bindings that may change. None while one is being computed.
    memo: HashMap<usize, Option<Arc<Value>>>,
    depth: usize,
    weight: usize,
}

/// How an expression reads other machines. Their settings are expressions too, so `fleet` builds this on the evaluator.
pub(super) trait ReadsOtherMachines {
    /// The names of the machines in each fleet and with each tag.
    fn read_groups(&mut self, steps: &[String], spot: &Spot) -> LookupResult;
    /// What `machine` is on one machine, or on each of several by name.
    fn read_machines(&mut self, steps: &[String], spot: &Spot) -> LookupResult;
    /// A resource's outputs on one machine, or on each of several by name, wherever the reader is.
    fn read_instances(&mut self, index: usize, steps: &[String], spot: &Spot) -> LookupResult;
}

impl<'a> Evaluator<'a> {
    pub fn new(definitions: &'a Definitions, mode: EvalMode) -> Self {
        Self {
            definitions,
            outputs: None,
            mode: if mode == EvalMode::Live && definitions.without_secrets { EvalMode::Checking } else { mode },
            problems: Vec::new(),
            may_change: false,
            awaited: None,
            trace: None,
            withheld: None,
            defines_machine: false,
            context: None,
            memo: HashMap::new(),
            depth: 0,
            weight: 0,
        }
    }

    pub fn live(definitions: &'a Definitions, outputs: &'a Outputs) -> Self {
        Self { outputs: Some(outputs), ..Self::new(definitions, EvalMode::Live) }
    }

    pub fn context(&self) -> Option<&Arc<MachineContext>> {
        self.context.as_ref()
    }

    /// Sets the machine that expressions are read on.
    pub fn set_machine(&mut self, context: Option<Arc<MachineContext>>) {
        self.context = context;
        self.memo.clear();
    }

    /// Evaluates an entry under `machines:`, in the midst of whatever needs it.
    pub fn in_machine_settings<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let outer = (self.context.take(), std::mem::take(&mut self.memo), self.defines_machine);
        self.defines_machine = true;
        let result = read(self);
        (self.context, self.memo, self.defines_machine) = outer;
        result
    }

    pub fn finish<T>(self, result: T) -> Result<T, Problems> {
        Problems(self.problems).into_result().map(|()| result).map_err(|problems| sorted_for_display(problems.0))
    }

    pub fn fail(&mut self, problem: Problem) -> Value {
        self.problems.push(problem);
        self.may_change = true;
        Value::unknown()
    }

    pub fn withhold(&mut self, reason: String) -> Value {
        self.withheld.get_or_insert(reason);
        self.may_change = true;
        Value { sensitive: [String::new()].into(), ..Value::unknown() }
    }

    pub fn value(&mut self, node: &YamlNode, frame: &EvalFrame) -> Value {
        if self.depth == 0 {
            self.weight = 0;
        } else if self.depth > limits::EVALUATION_DEPTH {
            return self.fail(too_deep(&node.spot));
        }
        self.depth += 1;
        let value = match &node.content {
            YamlContent::Literal(json) => Json::clone(json).into(),
            YamlContent::Text(text) => match text.parts.as_slice() {
                [TextPart::Expression(whole)] => self.expression(whole, frame),
                _ => self.interpolate(text, frame),
            },
            YamlContent::List(items) => Value::array(items.iter().map(|item| self.value(item, frame))),
            YamlContent::Map(entries) => {
                Value::object(entries.iter().map(|entry| (entry.key.as_str(), self.value(&entry.value, frame))))
            }
        };
        self.depth -= 1;
        value
    }

    pub fn interpolate(&mut self, text: &InterpolatedText, frame: &EvalFrame) -> Value {
        let mut part = |part: &TextPart| match part {
            TextPart::Plain(plain) => Json::from(plain.as_str()).into(),
            TextPart::Broken => {
                self.may_change = true;
                Value::unknown()
            }
            TextPart::Expression(expression) => {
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
        let parts: Vec<Value> = text.parts.iter().map(&mut part).collect();
        let joined = concatenate(&parts);
        if let Some(trace) = &mut self.trace {
            trace.joined(&joined, &parts);
        }
        joined
    }

    pub fn expression(&mut self, expression: &Expression, frame: &EvalFrame) -> Value {
        if self.mode == EvalMode::LiteralsOnly || self.weight > limits::WEIGHT {
            self.may_change = true;
            return Value::unknown();
        }
        let value = match &expression.program {
            Some(program) => self.compute(program, expression, frame),
            None => self.look_up(&expression.references[0], frame).unwrap_or_else(|miss| self.fail(miss.problem)),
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
    fn compute(&mut self, program: &str, expression: &Expression, frame: &EvalFrame) -> Value {
        let found: Vec<_> = expression.references.iter().map(|reference| self.look_up(reference, frame)).collect();
        let arguments: Vec<_> = found.iter().map(|found| found.as_ref().ok()).collect();
        if let Some(trust) = &self.definitions.trust
            && arguments.iter().flatten().any(|argument| !argument.sensitive.is_empty())
            && expression.computation().is_none_or(|computation| !trust.computations.contains(&computation))
        {
            let (place, revision) = (expression.spot.place(), &trust.revision);
            return self.withhold(format!("{place} computes with a secret in a way that `{revision}` does not"));
        }
        let known = |argument: &Option<&'_ Value>| argument.is_some_and(Value::is_known);
        let jsons: Vec<_> = arguments.iter().map(|a| a.filter(|_| known(a)).map(|value| &value.json)).collect();
        let Computation { result, used } = jinja::run(program, &jsons);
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
            |value: &&Arc<Value>| value.sensitive.is_empty() || (self.mode == EvalMode::Live && self.trace.is_none());
        if let Some(constant) = binding.constant.get().filter(reusable) {
            return constant.clone();
        }
        if let Some(entry) = self.memo.get(&index).cloned() {
            self.may_change = true;
            let circular = || binding.node.spot.problem(format!("`{}` depends on itself", binding.label));
            return entry.unwrap_or_else(|| Arc::new(self.fail(circular())));
        }
        self.memo.insert(index, None);
        let outer = std::mem::take(&mut self.may_change);
        let frame = self.refreshed(binding.frame.clone());
        let value = Arc::new(match &binding.role {
            BindingRole::Input(kind) => {
                let given = self.value(&binding.node, &frame);
                kind.accept(given, &binding.label, &binding.node.spot).unwrap_or_else(|problem| self.fail(problem))
            }
            _ => self.value(&binding.node, &frame),
        });
        if !self.may_change && value.is_known() {
            _ = binding.constant.set(value.clone());
        }
        self.memo.insert(index, Some(value.clone()));
        self.may_change |= outer;
        value
    }

    /// Follows a reference to its value, keeping the marks on each part.
    pub fn look_up(&mut self, reference: &Reference, frame: &EvalFrame) -> LookupResult {
        let (spot, name) = (&reference.spot, reference.root.as_str());
        let root = self.definitions.root_of(reference, frame.scope, frame.each_use())?;
        let mut steps = Vec::with_capacity(reference.steps.len());
        for step in &reference.steps {
            steps.push(match step {
                ReferenceStep::Name(name) => name.clone(),
                ReferenceStep::Computed(expression) => {
                    let key = self.expression(expression, frame);
                    let refuse =
                        |what| LookupError { problem: spot.problem(format!("{what} cannot be a key")), absent: false };
                    match scalar_text(&key.json) {
                        _ if !key.sensitive.is_empty() => return Err(refuse("a sensitive value")),
                        _ if !key.is_known() => return Ok(Value::unknown()),
                        text => text.ok_or_else(|| refuse(type_name(&key.json)))?,
                    }
                }
            });
        }
        match root {
            ReferenceRoot::Table { table, noun } => self.in_table(table, noun, &steps, spot),
            ReferenceRoot::Text(text) => self.pick(&Json::from(text).into(), name, &steps, spot),
            ReferenceRoot::Each => {
                self.pick(&frame.each.as_ref().expect("`root_of` checked").value, name, &steps, spot)
            }
            ReferenceRoot::Machine => {
                self.may_change = true;
                check_machine_part(reference)?;
                let context = self.context().cloned().ok_or_else(|| spot.problem("`machine` has no value here"))?;
                self.pick(&context.value, name, &steps, spot)
            }
            ReferenceRoot::MachineNames => self.read_groups(&steps, spot),
            ReferenceRoot::Machines => self.read_machines(&steps, spot),
            ReferenceRoot::Instances if self.definitions.complete => {
                let index = self.definitions.resource_named(reference.name(0), frame.scope, spot)?;
                self.read_instances(index, &steps[1..], spot)
            }
            ReferenceRoot::Member(Member::Resource(index)) if self.definitions.complete => {
                self.read_output(*index, &steps, spot)
            }
            ReferenceRoot::Member(Member::Module { repetition, scopes }) if self.definitions.complete => {
                let definitions = self.definitions;
                let what = format!("output of `{name}` named");
                keyed(definitions, name, *repetition, scopes, &steps, spot, |scope, steps| {
                    self.in_table(&definitions.scopes[*scope].outputs, &what, steps, spot)
                })
            }
            ReferenceRoot::Member(_) | ReferenceRoot::Instances => {
                self.may_change = true;
                Ok(Value::unknown())
            }
        }
    }

    fn in_table(&mut self, table: &BindingTable, what: &str, steps: &[String], spot: &Spot) -> LookupResult {
        let Some((name, rest)) = steps.split_first() else {
            let all = table.iter().map(|(name, index)| Ok((name.as_str(), self.in_binding(*index, &[], spot)?)));
            return Ok(Value::object(all.collect::<Result<Vec<_>, LookupError>>()?));
        };
        self.in_binding(self.definitions.find(table, what, name, spot)?, rest, spot)
    }

    fn in_binding(&mut self, index: usize, steps: &[String], spot: &Spot) -> LookupResult {
        let binding = &self.definitions.bindings[index];
        let value = match binding.role {
            BindingRole::Secret(_) => self.read_secret(index)?.into(),
            _ => self.binding(index),
        };
        self.pick(&value, &binding.label, steps, spot)
    }

    pub fn pick(&mut self, whole: &Value, label: &str, steps: &[String], spot: &Spot) -> LookupResult {
        let pointer = descend(whole, label, "key", steps, spot)?;
        let part = whole.get(&pointer).unwrap_or_default();
        if let Some(trace) = &mut self.trace {
            trace.picked(&part, whole, &pointer);
        }
        Ok(part)
    }

    pub fn read_output(&mut self, index: usize, steps: &[String], spot: &Spot) -> LookupResult {
        self.may_change = true;
        let (definitions, machine) = (self.definitions, self.context().map(|context| context.machine.clone()));
        let resource = &definitions.resources[index];
        let instances = self.outputs.and_then(|outputs| outputs.of(*definitions.positions.get(index)?));
        let Some(instances) = instances else { return Ok(Value::unknown()) };
        let (id, machine) = (resource.id.as_str(), machine.as_ref().map(|machine| machine.name.as_str()));
        let value = keyed(definitions, id, resource.repetition(), instances, steps, spot, |placed, steps| {
            on_machine(id, placed, machine, resource.may_be_on_several(), steps, spot)
        })?;
        definitions.redactor.add_value(&value);
        if let Some(trace) = &mut self.trace {
            trace.read_output(&value, id, steps, machine);
        }
        Ok(value)
    }

    pub fn read_secret(&mut self, index: usize) -> LookupResult {
        let (binding, redactor) = (&self.definitions.bindings[index], &self.definitions.redactor);
        if let (Some(trust), BindingRole::Secret(Secret { origin: None, .. })) =
            (&self.definitions.trust, &binding.role)
        {
            return Ok(self
                .withhold(format!("it needs `{}`, which is not as `{}` declares it", binding.label, trust.revision)));
        }
        let (BindingRole::Secret(Secret { origin: Some(origin), read }), EvalMode::Live) = (&binding.role, self.mode)
        else {
            self.may_change = true;
            return Ok(Value { sensitive: [String::new()].into(), ..Value::unknown() });
        };
        let text = read.get_or_init(|| origin.read(redactor).inspect(|text| redactor.add(text)));
        let name = binding.label.trim_start_matches("secrets.");
        let value =
            Value::secret(text.as_deref().map(Into::into).map_err(|SecretError { reason, absent }| LookupError {
                problem: binding.node.spot.problem(format!("cannot read the secret `{name}`: {reason}")),
                absent: *absent,
            })?);
        if let Some(trace) = &mut self.trace {
            trace.read_secret(&value, name);
        }
        Ok(value)
    }

    /// Computes `each.value` again if more of it may be known by now, or to trace it.
    pub fn refreshed(&mut self, frame: EvalFrame) -> EvalFrame {
        let is_stale = |value: &Value| !value.is_known() || (self.trace.is_some() && !value.sensitive.is_empty());
        let Some(each) = frame.each.as_ref().filter(|each| is_stale(&each.value)) else { return frame };
        self.may_change = true;
        let Some(origin) = each.origin.as_ref().filter(|_| self.mode == EvalMode::Live) else { return frame };
        let whole = self.value(&origin.for_each, &EvalFrame::of(frame.scope));
        let Some(now) = whole.get(&origin.pointer) else { return frame };
        if let Some(node) = &origin.key {
            // The item is found by its position, where a list from an output may by now hold another.
            let key = self.value(node, &origin.key_frame(frame.scope, &now));
            if key.is_known() && scalar_text(&key.json) != each.key {
                let problem = node.spot.problem("the items of `for_each` have changed places since they were planned");
                self.fail(problem.hint("plan again"));
                return frame;
            }
        }
        EvalFrame { scope: frame.scope, each: Some(origin.each(each.value.json["key"].clone().into(), now)) }
    }

    /// Notes that a setting is unknown, unless that comes of a fault found since `reported`.
    pub fn wait_for(&mut self, spot: &Spot, reported: usize) {
        if self.mode == EvalMode::Loading && self.problems.len() == reported {
            let problem = spot.problem("this must be known before anything is planned");
            self.fail(problem.hint("it can use `vars`, `locals`, `stack` and `env`, but no resource's outputs"));
        }
        self.awaited.get_or_insert_with(|| spot.clone());
    }

    pub fn pending<T>(&self, result: Option<T>) -> MaybeKnown<T> {
        result.map(MaybeKnown::Known).unwrap_or_else(|| {
            let awaited = self
                .awaited
                .as_ref()
                .map(|spot| spot.written().lines().next().unwrap_or_default().trim_matches(['"', '\'']));
            MaybeKnown::Unknown(format!(
                "`{}` is not known until its upstream is applied",
                awaited.unwrap_or("its expansion")
            ))
        })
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
