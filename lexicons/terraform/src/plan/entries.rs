//! Turns a plan's changes into entries.

use std::collections::{BTreeMap, BTreeSet};

use lectern_sdk::{Action, Entry, Json, Result, Value, json};

use super::document::{Difference, Document, Instance};
use super::marks::{self, Secrets};
use super::stand_in::is_stand_in;
use super::unreadable;
use crate::config::scoped;
use crate::flow::{Flow, Mask};
use crate::paths::pointer;

/// Each output that the plan touches; none for one that goes.
type PlannedOutputs = BTreeMap<String, Option<Value>>;

pub struct Describer<'a> {
    document: &'a Document,
    /// What stand-ins drive, in a preview.
    stand_ins: Option<Flow<'a>>,
    /// What the project's secrets drive.
    secret_vars: Flow<'a>,
    secrets: Secrets,
    drifted: BTreeSet<&'a String>,
}

impl<'a> Describer<'a> {
    pub fn new(document: &'a Document, stand_ins: Option<Flow<'a>>, secret_vars: Flow<'a>) -> Result<Self> {
        let mut secrets = Secrets::default();
        for (name, variable) in &document.variables {
            secrets.learn(&variable.value, &document.variable_is(name, "sensitive").into());
        }
        for instance in &document.resource_changes {
            let difference = instance.difference()?;
            secrets.learn(&difference.before, &difference.before_sensitive);
            secrets.learn(&difference.after, &difference.after_sensitive);
        }
        let drifted = document.resource_drift.iter().map(|instance| &instance.address).collect();
        Ok(Self { document, stand_ins, secret_vars, secrets, drifted })
    }

    /// An entry for each instance that changes, or in a preview may change.
    pub fn instances(&self) -> Result<Vec<Entry>> {
        let instances = self.document.resource_changes.iter();
        let mut entries: Vec<_> =
            instances.filter_map(|item| self.instance(item).transpose()).collect::<Result<_>>()?;
        let invoked: BTreeSet<_> = self.document.action_invocations.iter().map(|action| &action.address).collect();
        entries.extend(invoked.into_iter().map(|address| Entry::new(address, Action::Run)));
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    fn instance(&self, instance: &Instance) -> Result<Option<Entry>> {
        let mut difference = instance.difference()?;
        let (scope, block) = (instance.scope(), instance.block());
        let previous = instance.previous_address.as_ref().filter(|previous| **previous != instance.address);
        let (mut action, order) = action(&difference.actions)?;
        let (mut before, mut after) = sides(&mut difference, action);
        let mut notes = Vec::from_iter(order.map(|order| match order {
            CREATE_FIRST => "creates the new one first".to_owned(),
            DELETE_FIRST => "destroys the old one first".to_owned(),
            _ => "leaves the old one in place, unmanaged".to_owned(),
        }));
        if let (Some(flow), Some(after)) = (&self.stand_ins, &mut after) {
            let mask = flow.resource(&scope, &block, &after.json);
            if blur(after, &mask) && action == Action::Keep {
                action = Action::Update;
                notes.push("may change, once its inputs are known".into());
            }
        }
        action = match action {
            Action::Keep if difference.importing.is_some() => Action::Adopt,
            Action::Keep if previous.is_some() => Action::Move,
            Action::Keep => return Ok(None),
            action => action,
        };
        for side in [&mut before, &mut after].into_iter().flatten() {
            marks::conceal(side, &self.secret_vars.resource(&scope, &block, &side.json));
            self.secrets.hide_copies(side);
            if instance.kind == "terraform_data" {
                hide_echo(side);
            }
        }
        if let (Some(before), Some(after)) = (&mut before, &after) {
            share_secrecy(before, after);
        }

        let name = match &instance.deposed {
            Some(key) => format!("{} (deposed {key})", instance.address),
            None => instance.address.clone(),
        };
        let replaces = difference.replace_paths.iter().map(|path| {
            path.iter().fold(String::new(), |at, step| {
                pointer(&at, &step.as_str().map_or_else(|| step.to_string(), Into::into))
            })
        });
        let mut entry = Entry { before, after, replaces: replaces.collect(), ..Entry::new(name, action) };
        entry.replaces.sort();
        notes.extend(difference.importing.iter().map(|_| "imports an existing object".to_owned()));
        notes.extend(instance.action_reason.as_deref().and_then(reason).map(Into::into));
        let drifted = self.drifted.contains(&instance.address) && action != Action::Move;
        let details = [
            ("group", json!(scoped(&scope, &block))),
            ("type", json!(instance.kind)),
            ("module", json!(instance.module_address)),
            ("previous", json!(previous)),
            ("order", json!(order)),
            ("import", json!(difference.importing.map(|_| true))),
            ("drift", json!(drifted.then_some(true))),
            ("note", json!((!notes.is_empty()).then(|| notes.join("; ")))),
        ];
        entry.details.extend(details.into_iter().filter(|(_, value)| !value.is_null()).map(|(k, v)| (k.into(), v)));
        Ok(Some(entry))
    }

    /// An entry for each output that changes, and the planned value of each.
    pub fn outputs(&self) -> Result<(Vec<Entry>, PlannedOutputs)> {
        let (mut entries, mut planned) = (Vec::new(), PlannedOutputs::new());
        for (name, difference) in &self.document.output_changes {
            let (mut action, _) = action(&difference.actions)?;
            let mut before = marks::side(difference.before.clone(), &Json::Null, &difference.before_sensitive);
            let mut after =
                marks::side(difference.after.clone(), &difference.after_unknown, &difference.after_sensitive);
            let declared = self.document.configuration["root_module"]["outputs"].get(name);
            if let Some(flow) = self.stand_ins.as_ref().filter(|_| declared.is_some())
                && blur(&mut after, &flow.output(name))
            {
                action = if before.json.is_null() { Action::Create } else { Action::Update };
            }
            // Terraform flags both sides when either is sensitive, which would outlast the change.
            let mut value = after.clone();
            if declared.is_some_and(|output| output["sensitive"] != true) {
                value.sensitive.clear();
            }
            planned.insert(name.clone(), declared.map(|_| value));
            if action == Action::Keep {
                continue;
            }
            for side in [&mut before, &mut after] {
                marks::conceal(side, &self.secret_vars.output(name));
            }
            share_secrecy(&mut before, &after);
            let wrap = |side: Value| {
                let mut wrapped = json!({"value": side.marked()}).into();
                self.secrets.hide_copies(&mut wrapped);
                wrapped
            };
            let before = (action != Action::Create).then(|| wrap(before));
            let after = (action != Action::Delete).then(|| wrap(after));
            entries.push(Entry { before, after, ..Entry::new(format!("output.{name}"), action) });
        }
        Ok((entries, planned))
    }
}

const CREATE_FIRST: &str = "create_before_destroy";
const DELETE_FIRST: &str = "destroy_before_create";

/// The action, and for a replacement its order.
fn action(actions: &[String]) -> Result<(Action, Option<&'static str>)> {
    Ok(match actions.join(" ").as_str() {
        "no-op" => (Action::Keep, None),
        "create" => (Action::Create, None),
        "read" => (Action::Read, None),
        "update" => (Action::Update, None),
        "delete" => (Action::Delete, None),
        "forget" => (Action::Forget, None),
        "create delete" => (Action::Replace, Some(CREATE_FIRST)),
        "delete create" => (Action::Replace, Some(DELETE_FIRST)),
        "create forget" | "forget create" => (Action::Replace, Some("create_and_forget")),
        other => return Err(unreadable(format!("the action `{other}` is not one that Lectern can show"))),
    })
}

fn reason(code: &str) -> Option<&'static str> {
    Some(match code {
        "replace_because_tainted" => "it is tainted",
        "replace_by_request" => "replaced on request",
        "replace_by_triggers" => "because of `replace_triggered_by`",
        "delete_because_no_resource_config" | "delete_because_no_module" => "no longer in the configuration",
        "delete_because_count_index" => "its index is beyond `count`",
        "delete_because_each_key" => "its key is not in `for_each`",
        "read_because_config_unknown" | "read_because_dependency_pending" => "read during apply",
        _ => return None,
    })
}

fn sides(difference: &mut Difference, action: Action) -> (Option<Value>, Option<Value>) {
    let Difference { before, after, after_unknown, before_sensitive, after_sensitive, .. } = difference;
    let before = (!before.is_null()).then(|| marks::side(before.take(), &Json::Null, before_sensitive));
    let stays = !matches!(action, Action::Delete | Action::Forget);
    (before, stays.then(|| marks::side(after.take(), after_unknown, after_sensitive)))
}

/// Makes unknown whatever stand-ins drive or show up in. True if there is any.
fn blur(value: &mut Value, mask: &Mask) -> bool {
    let mut driven = mask.pointers(&value.json, "");
    driven.extend(marks::find_text(&value.json, "", &is_stand_in));
    let any = !driven.is_empty();
    driven.into_iter().for_each(|at| marks::forget(value, at));
    any
}

/// `terraform_data` copies its input to its output without the marks.
fn hide_echo(value: &mut Value) {
    for mark in value.sensitive.clone() {
        if let Some(rest) = mark.strip_prefix("/input") {
            marks::hide(value, format!("/output{rest}"));
        }
    }
}

/// What is secret after a change was most likely so before it, though the state may not say so.
fn share_secrecy(before: &mut Value, after: &Value) {
    after.sensitive.iter().for_each(|at| marks::hide(before, at.clone()));
}
