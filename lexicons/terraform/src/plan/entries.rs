//! Turns a plan's changes into entries.

use std::collections::BTreeMap;

use lectern_sdk::{Action, Entry, Json, Result, Value, json};

use super::copies::Secrets;
use super::document::{Difference, Document, Instance, Invocation};
use super::stand_in::is_stand_in;
use super::{drift, marks, unreadable};
use crate::config::scoped;
use crate::flow::{Flow, Mask};
use crate::paths::{is_within, pointer};

/// Each output that the plan touches; none for one that goes.
type PlannedOutputs = BTreeMap<String, Option<Value>>;
/// By address and deposed key.
type Instances<'a> = BTreeMap<(&'a String, &'a Option<String>), &'a Instance>;

/// What each kind of origin drives.
pub struct Flows<'a> {
    /// Set in a preview.
    pub stand_ins: Option<Flow<'a>>,
    /// The project's secrets.
    pub secret_vars: Flow<'a>,
    /// What Terraform holds to be sensitive, also where it loses track of that.
    pub copies: Flow<'a>,
    /// What can change while the root's files and declaration stay the same.
    pub unbound: Flow<'a>,
    /// The time of the plan.
    pub clock: Flow<'a>,
}

pub struct Describer<'a> {
    document: &'a Document,
    /// The same plan, made a moment before.
    earlier: Option<&'a Document>,
    earlier_instances: Instances<'a>,
    flows: Flows<'a>,
    secrets: &'a Secrets,
    refreshed: Instances<'a>,
}

fn by_address<'a>(instances: impl IntoIterator<Item = &'a Instance>) -> Instances<'a> {
    instances.into_iter().map(|instance| ((&instance.address, &instance.deposed), instance)).collect()
}

impl<'a> Describer<'a> {
    pub fn new(document: &'a Document, earlier: Option<&'a Document>, flows: Flows<'a>, secrets: &'a Secrets) -> Self {
        let earlier_instances = by_address(earlier.into_iter().flat_map(|earlier| &earlier.resource_changes));
        Self { document, earlier, earlier_instances, flows, secrets, refreshed: by_address(&document.resource_drift) }
    }

    /// An entry for each instance that changes, or in a preview may change.
    pub fn instances(&self) -> Result<Vec<Entry>> {
        let instances = self.document.resource_changes.iter();
        let mut entries: Vec<_> =
            instances.filter_map(|item| self.instance(item).transpose()).collect::<Result<_>>()?;
        entries.extend(self.document.action_invocations.iter().map(|invocation| self.invocation(invocation)));
        Ok(entries)
    }

    fn invocation(&self, invocation: &Invocation) -> Entry {
        let ((scope, block), values) = (invocation.place(), &invocation.config_values);
        // An action's arguments are in its `config` block.
        let arguments = |flow: &Flow| flow.resource(&scope, &block, &Json::Null).field("config").element();
        let mut after = marks::side(values.clone(), &invocation.config_unknown, &invocation.config_sensitive);
        for flow in self.flows.stand_ins.iter().chain([&self.flows.clock]) {
            blur(&mut after, &arguments(flow));
        }
        marks::conceal(&mut after, &arguments(&self.flows.secret_vars));
        self.secrets.hide_copies(None, Some(&mut after), &Mask::All);
        let trigger = |name: &str| invocation.lifecycle_action_trigger[name].as_str().unwrap_or("");
        let name = match trigger("triggering_resource_address") {
            "" => invocation.address.clone(),
            by => format!("{} ({} of {by})", invocation.address, trigger("action_trigger_event")),
        };
        Entry { after: Some(after), ..Entry::new(name, Action::Run) }
    }

    /// True if it changed outside, and false if something that the root reads explains the change.
    fn is_drift(&self, instance: &Instance, planned: &Difference) -> Result<Option<bool>> {
        let found = self.refreshed.get(&(&instance.address, &instance.deposed));
        if found.map(|found| found.difference()).transpose()?.is_some_and(|found| drift::repairs(&found, planned)) {
            return Ok(Some(true));
        }
        let (scope, block, flow) = (instance.scope(), instance.block(), &self.flows.unbound);
        let driven = flow.resource(&scope, &block, &Json::Null);
        let is_edit = !planned.before.is_null() && !planned.after.is_null();
        let is_explained = match is_edit {
            true => drift::changed(planned).into_iter().any(|name| driven.clone().field(name).any()),
            false => flow.repeats(&scope, &block),
        };
        Ok(is_explained.then_some(false))
    }

    fn instance(&self, instance: &Instance) -> Result<Option<Entry>> {
        let mut difference = instance.difference()?;
        let (scope, block) = (instance.scope(), instance.block());
        let previous = instance.previous_address.as_ref().filter(|previous| **previous != instance.address);
        let (mut action, order) = action(&difference.actions)?;
        let drift = if action == Action::Keep { None } else { self.is_drift(instance, &difference)? };
        let earlier = self.earlier_instances.get(&(&instance.address, &instance.deposed));
        let earlier = earlier.map(|earlier| earlier.difference()).transpose()?;
        let (mut before, mut after) = sides(&mut difference, action);
        let mut notes = Vec::from_iter(order.map(|order| match order {
            CREATE_FIRST => "creates the new one first".to_owned(),
            DELETE_FIRST => "destroys the old one first".to_owned(),
            _ => "leaves the old one in place, unmanaged".to_owned(),
        }));
        let planned = after.as_ref().map(|after| after.json.clone()).unwrap_or_default();
        let driven = self.flows.stand_ins.as_ref().map_or(Mask::None, |flow| flow.resource(&scope, &block, &planned));
        if let Some(after) = &mut after {
            if action != Action::Keep {
                let (clock, old) =
                    (self.flows.clock.resource(&scope, &block, &planned), before.as_ref().map(|it| &it.json));
                forget_fresh_values(after, &clock, old.unwrap_or(&Json::Null), earlier.as_ref());
            }
            if self.flows.stand_ins.is_some() && blur(after, &driven) && action == Action::Keep {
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
        let present = after.as_ref().or(before.as_ref()).map_or(&Json::Null, |side| &side.json);
        let copies = &self.flows.copies;
        let reachable =
            if copies.has_block(&scope, &block) { copies.resource(&scope, &block, present) } else { Mask::All };
        self.secrets.hide_copies(before.as_mut(), after.as_mut(), &reachable);
        for side in [&mut before, &mut after].into_iter().flatten() {
            marks::conceal(side, &self.flows.secret_vars.resource(&scope, &block, &side.json));
            if instance.kind == "terraform_data" {
                hide_echo(side);
            }
        }
        let outlines =
            after.as_ref().map(|after| self.outlines(&planned, after, &driven, &reachable)).unwrap_or_default();
        let is_structured = [&before, &after].into_iter().flatten().any(|side| has_structure(&side.json));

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
        let details = [
            ("group", json!(scoped(&scope, &block))),
            ("type", json!(instance.kind)),
            ("module", json!(instance.module_address)),
            ("previous", json!(previous)),
            ("order", json!(order)),
            ("import", json!(difference.importing.map(|_| true))),
            ("drift", json!(drift)),
            ("structured", json!(is_structured.then_some(true))),
            ("unordered", json!(driven.any().then_some(true))),
            ("outlines", json!((!outlines.is_empty()).then_some(outlines))),
            ("note", json!((!notes.is_empty()).then(|| notes.join("; ")))),
        ];
        entry.details.extend(details.into_iter().filter(|(_, value)| !value.is_null()).map(|(k, v)| (k.into(), v)));
        Ok(Some(entry))
    }

    /// For each string of JSON that stand-ins drive only in part, the rest of it.
    fn outlines(&self, planned: &Json, after: &Value, driven: &Mask, reachable: &Mask) -> BTreeMap<String, Json> {
        let mut unmarked = Value { json: planned.clone(), ..Value::default() };
        self.secrets.hide_copies(None, Some(&mut unmarked), reachable);
        let outline = |(at, mask): (String, &Mask)| {
            let Mask::Encoded(inner) = mask else { return None };
            let text =
                planned.pointer(&at)?.as_str().filter(|_| !after.has_sensitive(&at) && !unmarked.has_sensitive(&at))?;
            let mut document = Value { json: serde_json::from_str(text).ok()?, ..Value::default() };
            blur(&mut document, &inner.clone().unordered());
            Some((at, json!({"value": document.json, "unknown": document.unknown})))
        };
        driven.places(planned, "").into_iter().filter_map(outline).collect()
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
            if action != Action::Keep && declared.is_some() {
                let earlier = self.earlier.and_then(|earlier| earlier.output_changes.get(name));
                forget_fresh_values(&mut after, &self.flows.clock.output(name), &difference.before, earlier);
            }
            if let Some(flow) = self.flows.stand_ins.as_ref().filter(|_| declared.is_some())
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
                marks::conceal(side, &self.flows.secret_vars.output(name));
            }
            share_secrecy(&mut before, &after);
            let is_structured = has_structure(&before.json) || has_structure(&after.json);
            let wrap = |side: Value| Value::from(json!({"value": side.marked()}));
            let mut before = (action != Action::Create).then(|| wrap(before));
            let mut after = (action != Action::Delete).then(|| wrap(after));
            let reachable = declared.map_or(Mask::All, |_| Mask::fields([("value", self.flows.copies.output(name))]));
            self.secrets.hide_copies(before.as_mut(), after.as_mut(), &reachable);
            let mut entry = Entry { before, after, ..Entry::new(format!("output.{name}"), action) };
            entry.details.extend(is_structured.then(|| ("structured".into(), true.into())));
            entries.push(entry);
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

/// Makes unknown what the next plan would give anew: changes that the clock drives, and what differs from `earlier`.
fn forget_fresh_values(after: &mut Value, clock: &Mask, before: &Json, earlier: Option<&Difference>) {
    let mut fresh = clock.pointers(&after.json, "");
    fresh.retain(|at| after.json.pointer(at).is_some_and(|part| !part.is_null() && before.pointer(at) != Some(part)));
    fresh.extend(earlier.into_iter().flat_map(|earlier| marks::differing(&after.json, &earlier.after)));
    fresh.retain(|at| !after.unknown.iter().any(|mark| is_within(at, mark)));
    fresh.into_iter().for_each(|at| marks::forget(after, at));
}

/// Whether it has a list, which may be a set, or a string that may be JSON or YAML.
fn has_structure(json: &Json) -> bool {
    match json {
        Json::Array(items) => !items.is_empty(),
        Json::Object(fields) => fields.values().any(has_structure),
        other => other.as_str().is_some_and(|text| text.trim_start().starts_with(['{', '[']) || text.contains('\n')),
    }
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
