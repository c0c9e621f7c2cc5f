//! Makes a task into resources.

use std::collections::BTreeSet;

use lectern_sdk::Json;

use super::changes::has_run;
use super::loops::{INDEX, Loop};
use super::tasks::{Action, Gate};
use super::{Context, Converter};
use crate::modules::{self, Call, Step};
use crate::read::yaml::Node;
use crate::values::bindings::ROOT;
use crate::values::expr::{Address, Expr, Op, entry};
use crate::values::facts::PROJECT;
use crate::write::project::{Presence, Resource};
use crate::{Carried, is_among};

const SENSITIVE_KINDS: &str = "file line block tree replace ini probe wait";
/// Kinds that manage all of one thing.
const SOLE_KINDS: &str = "user group file directory symlink";
const SENSITIVE_OUTPUTS: &str = "stdout lines json content sha256";

pub(super) fn title(task: &Node, module: &str) -> String {
    task.get("name").and_then(Node::text).unwrap_or_else(|| module.into())
}

impl Converter {
    pub(super) fn resources(&mut self, cx: &Context, task: &Node, action: &Action) {
        let file_folder = if action.module == "template" { "templates" } else { "files" };
        let (cx, repeat) = self.looped(&Context { file_folder, ..cx.clone() }, task);
        let gate = self.gate(&cx);
        if gate.is_shut() {
            let skipped = [("changed", false.into()), ("failed", false.into()), ("skipped", true.into())];
            self.register(&cx, task, skipped.map(|(key, value)| (key.into(), value)).into());
            return self.report.never_runs(&cx.place);
        }
        let address = Address { scope: cx.scope, id: self.project.take_id(cx.scope, &title(task, &action.module)) };
        let convert = |this: &mut Self, gate: &Gate| this.convert(&cx, task, action, repeat.clone()?, gate, &address);
        match self.convert_marked(action, &gate, convert) {
            Ok(()) => self.report.converted(&cx.place),
            Err(reason) => {
                self.project.release_id(&address);
                self.leave_out(&cx, task, &action.module, &reason);
            }
        }
    }

    fn convert(
        &mut self,
        cx: &Context,
        task: &Node,
        action: &Action,
        repeat: Option<Loop>,
        gate: &Gate,
        address: &Address,
    ) -> Carried<()> {
        let convert = modules::find(&action.module)
            .ok_or_else(|| format!("the module `{}` has no counterpart", action.module))?;
        gate.whole()?;
        self.check_accepted(&cx.place)?;
        self.check_keywords(cx, task)?;
        let (sudo, user) = self.privilege(cx)?;
        let keys = self.placement(cx)?;
        let mut call = Call::new(self, cx, task, action, address, gate, user)?;
        convert(&mut call)?;
        let (steps, mut result, conditions) = call.finish()?;
        let reports_changes = match task.get("changed_when") {
            Some(written) => self.conditions(cx, written) != Ok(false.into()),
            // Ansible counts no request as a change.
            None => action.module != "uri",
        };
        let handlers = if reports_changes { self.notified(cx)? } else { Vec::new() };
        let is_hidden = cx.keyword("no_log").is_some() && self.switch(cx, cx.keyword("no_log")).unwrap_or(true);
        let triggers = gate.triggers.as_ref().map(|sources| self.triggers(cx, sources)).transpose()?;
        let mut repeat = repeat;
        // Ansible reads a handler's list only once it is notified, and what notifies it often makes the list.
        if let Some(Loop { over, .. }) = repeat.as_mut().filter(|_| triggers.is_some())
            && self.bindings.may_be_missing(over)
        {
            *over = Expr::choose(over.clone().test("none"), Expr::list([]), over.clone());
        }
        // The results of a loop are read by position.
        let has_results = task.get("register").is_some()
            && !result.is_empty()
            && !steps.is_empty()
            && repeat.as_ref().is_some_and(|it| !it.is_map)
            && (!conditions.iter().any(Expr::uses_item)
                || steps.iter().all(|it| it.identity.is_none() || it.kind == "probe"));
        let success = if handlers.is_empty() { None } else { self.success(cx, &result)? };
        let preparations: Vec<_> = steps.iter().map(|step| step.is_preparation).collect();
        let mut resources = Vec::new();
        for mut step in steps {
            if success.is_some() && step.kind == "task" && entry(&step.with, "capture").is_none() {
                step.with.push(("capture".into(), true.into()));
            }
            step.is_numbered |= has_results;
            step.is_repeated |= sudo.uses_item() || keys.iter().any(|(_, value)| value.uses_item());
            if triggers.is_some() {
                step.run_only_when_triggered()?;
            }
            if is_hidden && (is_among(step.kind, SENSITIVE_KINDS) || entry(&step.with, "capture").is_some()) {
                step.with.push(("sensitive".into(), true.into()));
            }
            let own = conditions.iter().cloned().chain(triggers.iter().flat_map(|(_, present)| present.clone()));
            let mut resource = self.resource(cx, step, own.collect(), repeat.as_ref())?;
            resource.sudo = resource.sudo.or(Some(sudo.clone()));
            resource.keys.extend(keys.iter().cloned());
            resource.triggers = triggers.iter().flat_map(|(names, _)| names.clone()).collect();
            resources.push(resource);
        }
        if is_hidden && resources.iter().any(|it| entry(&it.with, "sensitive").is_none()) {
            self.note(cx, "`no_log` hides nothing here; make the values secrets");
        }
        let declared = self.declared_change(cx, task, action, gate, address, &result);
        let mut addresses = Vec::new();
        for (index, mut resource) in resources.into_iter().enumerate() {
            resource.id = if index == 0 { address.id.clone() } else { self.project.take_id(cx.scope, &address.id) };
            addresses.push(match self.project.merge(&resource) {
                Some((address, origin)) => {
                    self.note(cx, format!("this is merged into the task at {origin}, which manages the same thing"));
                    address
                }
                None => self.project.add(cx.scope, resource),
            });
        }
        let mut preparations = preparations.into_iter();
        addresses.retain(|_| preparations.next() == Some(false));
        let notifies = match &success {
            Some(success) => {
                let changed = declared.clone().unwrap_or_else(|| has_run(action, gate, address, &result));
                Some(changed.binary("and", success.clone()))
            }
            None => declared.clone().filter(|_| !handlers.is_empty()),
        };
        let mut sources = addresses.clone();
        if let Some(notifies) = notifies {
            let mut signal = self.change_signal(cx, &notifies, gate)?;
            signal.id = self.project.take_id(cx.scope, &format!("{}-changed", address.id));
            signal.keys.extend(keys.iter().filter(|(key, _)| *key == "once").cloned());
            sources = vec![self.project.add(cx.scope, signal)];
        }
        self.notify(&handlers, &sources);
        if let Some(repeat) = repeat.filter(|_| entry(&result, "results").is_none()) {
            let fields = std::mem::take(&mut result);
            let results = has_results.then(|| self.loop_results(cx, task, action, gate, repeat.over, fields));
            result.extend(results.flatten().map(|results| ("results".into(), results)));
        } else {
            result.push(("skipped".into(), Expr::all(gate.conditions.clone()).negated()));
        }
        let changes = reports_changes && !addresses.is_empty();
        let changed = if changes { Expr::Changed(addresses) } else { false.into() };
        result.push(("changed".into(), declared.unwrap_or(changed)));
        if entry(&result, "failed").is_none() {
            result.push(("failed".into(), false.into()));
        }
        self.register(cx, task, result);
        Ok(())
    }

    /// Adds a resource that the task needs, ahead of the task's own. It does not count among the task's changes.
    pub fn add_before(&mut self, cx: &Context, title: &str, step: Step, conditions: Vec<Expr>) -> Carried<Address> {
        let resource = self.placed_resource(cx, step, conditions)?;
        let id = self.project.take_id(cx.scope, title);
        Ok(self.project.add(cx.scope, Resource { id, ..resource }))
    }

    /// The same for a probe, unless an earlier one asks the same wherever this one would.
    pub fn shared_probe(&mut self, cx: &Context, title: &str, step: Step, conditions: Vec<Expr>) -> Carried<Address> {
        let wanted = self.placed_resource(cx, step, conditions)?;
        let is_same = |one: &Expr, other: &Expr| modules::is_same(&self.bindings, one, other);
        let serves = |(_, earlier): &(Address, &Resource)| {
            (earlier.kind, &earlier.sudo, &earlier.keys) == (wanted.kind, &wanted.sudo, &wanted.keys)
                && is_same(&Expr::Map(earlier.with.clone()), &Expr::Map(wanted.with.clone()))
                && cx.hosts.is_subset(&earlier.presence.hosts)
                && earlier.conditions.iter().all(|it| wanted.conditions.contains(it))
        };
        if let Some((address, _)) = self.project.resources().find(serves) {
            return Ok(address);
        }
        let id = self.project.take_id(cx.scope, title);
        Ok(self.project.add(cx.scope, Resource { id, ..wanted }))
    }

    fn placed_resource(&mut self, cx: &Context, step: Step, conditions: Vec<Expr>) -> Carried<Resource> {
        let (sudo, keys) = (self.privilege(cx)?.0, self.placement(cx)?);
        if step.with.iter().map(|it| &it.1).chain(keys.iter().map(|it| &it.1)).chain([&sudo]).any(Expr::uses_item) {
            return Err("this has no counterpart where `become` or `delegate_to` depends on the item".into());
        }
        let mut resource = self.resource(cx, step, conditions, None)?;
        resource.keys.extend(keys);
        Ok(Resource { sudo: Some(sudo), ..resource })
    }

    pub(super) fn resource(
        &mut self,
        cx: &Context,
        mut step: Step,
        mut conditions: Vec<Expr>,
        repeat: Option<&Loop>,
    ) -> Carried<Resource> {
        conditions.extend(step.when.clone().conjuncts());
        // `when` cannot read a sensitive result, but a guard can. It also takes the conditions that follow.
        let hidden = conditions.iter().position(|it| self.hidden_source(it).is_some());
        if let Some(first) = hidden.filter(|_| step.kind == "task" && entry(&step.with, "capture").is_none()) {
            let guard = step.with.extract_if(.., |(name, _)| name == "onlyif").last().map(|(_, guard)| guard);
            let holds = Expr::all(conditions.drain(first..));
            step = step.field("onlyif", Some(Expr::choose(holds, guard.unwrap_or("true".into()), "false".into())));
        }
        for (name, value) in &step.with {
            value.check_writable()?;
            self.check_clock(step.kind, name, value)?;
            let is_local_path = |it: &Json| it.as_str().is_some_and(|text| text.contains(PROJECT));
            if !is_among(name, "source template") && self.possible(cx, value).iter().any(is_local_path) {
                return Err(format!("`{name}` holds a path on the machine that runs Ansible"));
            }
        }
        let uses_item = conditions.iter().chain(step.with.iter().map(|(_, value)| value)).any(Expr::uses_item);
        let mut keys = Vec::new();
        match repeat {
            Some(repeat) if uses_item || step.is_repeated || step.is_numbered => {
                let (mut over, when) = (repeat.over.clone(), Expr::all(conditions.clone()));
                let guards = Expr::all(conditions.iter().filter(|it| !it.uses_item()).cloned());
                if when.uses_item() && (self.bindings.may_be_missing(&over) || self.bindings.sources(&over).output) {
                    over = Expr::choose(guards, over, Expr::list([]));
                }
                if let Expr::Map(entries) = self.bindings.behind(&repeat.over)
                    && is_among(step.kind, "task line block")
                    && !entries.is_sorted_by_key(|(key, _)| key)
                {
                    self.note(cx, "this goes through the map in the order of its keys, not as it is written");
                }
                if let Some(identity) = step.identity.as_ref().filter(|_| is_among(step.kind, SOLE_KINDS)) {
                    self.check_distinct(cx, &when, identity)?;
                }
                keys.push(("for_each", over));
                let key = if step.is_numbered {
                    Some(INDEX)
                } else {
                    self.loop_key(cx, repeat, &when, step.identity.as_ref())
                };
                keys.extend(key.map(|key| ("key", key)));
            }
            Some(repeat) if !matches!(&repeat.over, Expr::Op(Op::List, items) if !items.is_empty()) => {
                conditions.push(repeat.over.clone().filter("length", []).binary(">", 0));
            }
            _ => {}
        }
        let deciding: Vec<_> = conditions.iter().chain(keys.iter().map(|(_, value)| value)).collect();
        if let Some(origin) = self.hidden_source(&Expr::all(conditions.clone())) {
            return Err(format!("its condition reads the sensitive result of the task at {origin}"));
        }
        let mut lifecycle = Vec::from_iter(step.seeded.map(|field| ("ignore", Expr::list([field.into()]))));
        // Ansible leaves what a task made once its condition stops holding, as it does when the task made it false.
        if deciding.iter().any(|it| self.bindings.sources(it).result) && !is_among(step.kind, "task probe wait assert")
        {
            lifecycle.push(("on_remove", "forget".into()));
        }
        let presence = self.presence(cx, &deciding);
        let held = step.identity.as_ref().map(|it| self.possible_if(cx, Expr::all(conditions.clone()), it));
        keys.extend((!lifecycle.is_empty()).then(|| ("lifecycle", Expr::map(lifecycle))));
        let tags = self.tags(cx).into_iter().map(|tag| tag.replace(|c: char| !c.is_alphanumeric() && c != '_', "-"));
        let tags: Vec<_> = tags.map(|tag| tag.trim_matches('-').to_owned()).filter(|tag| !tag.is_empty()).collect();
        keys.extend((!tags.is_empty()).then(|| ("tags", tags.into())));
        let Step { kind, with, identity, sudo, .. } = step;
        let (held, origin) = (held.unwrap_or_default(), cx.place.clone());
        Ok(Resource { kind, with, identity, held, sudo, conditions, keys, presence, origin, ..Resource::default() })
    }

    /// The place of a task whose sensitive output the value reads. The host refuses such a `when`, but only in a plan.
    pub(super) fn hidden_source(&self, value: &Expr) -> Option<String> {
        self.hidden_behind(value, &mut BTreeSet::new())
    }

    fn hidden_behind(&self, value: &Expr, seen: &mut BTreeSet<usize>) -> Option<String> {
        let mut origin = None;
        value.any(&mut |part| {
            origin = match part {
                Expr::Bound(index) if seen.insert(*index) => self.hidden_behind(&self.bindings.all[*index].value, seen),
                Expr::Output(address, output) if is_among(output, SENSITIVE_OUTPUTS) => {
                    let source = self.project.find(address).filter(|it| entry(&it.with, "sensitive").is_some());
                    source.map(|it| it.origin.clone())
                }
                _ => None,
            };
            origin.is_some()
        });
        origin
    }

    fn presence(&self, cx: &Context, deciding: &[&Expr]) -> Presence {
        let by_item = cx.items.as_ref().is_some_and(|items| self.bindings.sources(items).machine);
        let varies =
            |it: &&&Expr| cx.hosts.len() > 1 && (self.bindings.sources(it).machine || (by_item && it.uses_item()));
        Presence {
            hosts: cx.hosts.clone(),
            varies_with: deciding.iter().filter(varies).map(|it| (*it).clone()).collect(),
        }
    }

    /// The names of `sources` in this scope, and a condition for the machines that have any of them.
    pub(super) fn triggers(&mut self, cx: &Context, sources: &[Address]) -> Carried<(Vec<String>, Option<Expr>)> {
        let name = |source: &Address| match source.scope {
            scope if scope == cx.scope => Ok(source.id.clone()),
            scope if cx.scope == ROOT => Ok(format!("{}.{}", self.project.scopes[scope].id, source.id)),
            _ => Err("it runs when a task outside its role changes something".to_owned()),
        };
        let names = sources.iter().map(name).collect::<Carried<_>>()?;
        // A trigger that has no instance on a machine fires there for its instances elsewhere.
        let (mut present, mut is_uneven) = (Vec::<Expr>::new(), false);
        for source in sources.iter().filter_map(|source| self.project.find(source)) {
            let varying = &source.presence.varies_with;
            let condition =
                Expr::all(source.conditions.iter().filter(|it| varying.contains(it) && !it.uses_item()).cloned());
            is_uneven |=
                condition.clone().conjuncts().len() < varying.len() || !cx.hosts.is_subset(&source.presence.hosts);
            present.extend((!present.contains(&condition)).then_some(condition));
        }
        if is_uneven || present.len() > 1 {
            self.note(
                cx,
                "on a machine that skips one of the tasks that set this off, it also runs when that task \
                 changes another machine",
            );
        }
        let any =
            (!present.contains(&true.into())).then(|| present.into_iter().reduce(|any, next| any.binary("or", next)));
        Ok((names, any.flatten()))
    }
}
