//! Makes a task into resources, or into one that stops the apply where it cannot be converted.

use lectern_sdk::Json;

use super::loops::{INDEX, Loop};
use super::tasks::{Action, Gate};
use super::{Condition, Context, Converter};
use crate::modules::{self, Call, Step};
use crate::read::patterns::is_localhost;
use crate::read::yaml::Node;
use crate::values::bindings::ROOT;
use crate::values::expr::{Address, Expr, IS_REGISTERED, NULL, entry};
use crate::values::facts::PROJECT;
use crate::values::possible::{as_flag, as_text, is_known};
use crate::values::variables::{Rank, Values};
use crate::write::project::{Presence, Resource};
use crate::{Carried, is_among};

const SENSITIVE_KINDS: &str = "file line block tree replace ini probe wait";

fn title(task: &Node, module: &str) -> String {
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
        match repeat.and_then(|repeat| self.convert(&cx, task, action, repeat, &gate, &address)) {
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
        let reports_changes = !task.get("changed_when").is_some_and(|it| self.conditions(cx, it) == Ok(false.into()));
        let handlers = if reports_changes { self.notified(cx)? } else { Vec::new() };
        let is_hidden = cx.keyword("no_log").is_some() && self.switch(cx, cx.keyword("no_log")).unwrap_or(true);
        let triggers = gate.triggers.as_ref().map(|sources| self.triggers(cx, sources)).transpose()?;
        // The results of a loop are read by position, so none may be skipped.
        let has_results = task.get("register").is_some()
            && !result.is_empty()
            && repeat.as_ref().is_some_and(|it| !it.is_map)
            && !conditions.iter().any(Expr::uses_item);
        let mut resources = Vec::new();
        for mut step in steps {
            step.is_numbered = has_results;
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
        self.notify(&handlers, &addresses);
        if let Some(repeat) = repeat {
            let results = Expr::Results(repeat.over.into(), std::mem::take(&mut result));
            result.extend(has_results.then(|| ("results".into(), results)));
        } else {
            result.push(("skipped".into(), Expr::all(gate.conditions.clone()).negated()));
        }
        let changes = reports_changes && !addresses.is_empty();
        result.push(("changed".into(), if changes { Expr::Changed(addresses) } else { false.into() }));
        if entry(&result, "failed").is_none() {
            result.push(("failed".into(), false.into()));
        }
        self.register(cx, task, result);
        Ok(())
    }

    fn resource(
        &mut self,
        cx: &Context,
        step: Step,
        mut conditions: Vec<Expr>,
        repeat: Option<&Loop>,
    ) -> Carried<Resource> {
        conditions.extend(step.when.clone().conjuncts());
        for (name, value) in &step.with {
            value.check_writable()?;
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
                keys.push(("for_each", over));
                let key = if step.is_numbered {
                    Some(INDEX)
                } else {
                    self.loop_key(cx, repeat, &when, step.identity.as_ref())
                };
                keys.extend(key.map(|key| ("key", key)));
            }
            Some(repeat) if !matches!(&repeat.over, Expr::Op(crate::values::expr::Op::List, items) if !items.is_empty()) =>
            {
                conditions.push(repeat.over.clone().filter("length", []).binary(">", 0));
            }
            _ => {}
        }
        let deciding: Vec<_> = conditions.iter().chain(keys.iter().map(|(_, value)| value)).collect();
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
    fn triggers(&mut self, cx: &Context, sources: &[Address]) -> Carried<(Vec<String>, Option<Expr>)> {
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
            self.note(cx, "on a machine that skips one of the tasks that set this off, it also runs when that task changes another machine");
        }
        let any =
            (!present.contains(&true.into())).then(|| present.into_iter().reduce(|any, next| any.binary("or", next)));
        Ok((names, any.flatten()))
    }

    fn check_keywords(&mut self, cx: &Context, task: &Node) -> Carried<()> {
        if let Some(key) =
            ["module_defaults", "become_flags", "become_exe"].iter().find(|key| cx.keyword(key).is_some())
        {
            return Err(format!("`{key}` has no counterpart"));
        } else if self.switch(cx, cx.keyword("check_mode"))? {
            return Err("`check_mode: true` has no counterpart".into());
        } else if task.get("async").is_some() && task.get("poll").and_then(Node::text).is_some_and(|poll| poll == "0") {
            return Err("a task cannot be left running in the background".into());
        }
        if let Some(node) = cx.keyword("throttle").or(task.get("async")).or(task.get("remote_user")) {
            self.report.note(&node.place(), "this keyword is not carried over");
        }
        Ok(())
    }

    /// Whether the task uses sudo, and the user that it becomes if that is not root.
    pub fn privilege(&mut self, cx: &Context) -> Carried<(Expr, Option<Expr>)> {
        let mut setting = |name: &str, older: &str, default: Expr| -> Carried<Expr> {
            let node = cx.keyword(name).or(cx.keyword(older)).or(self.settings.get(name)).cloned();
            let keyword = node.map_or(Ok(default), |node| self.value(cx, &node, name))?;
            // A variable wins over the keyword.
            let value = match self.variable(cx, &format!("ansible_{name}"), true)? {
                Expr::Undefined(_) => keyword,
                set if self.bindings.may_be_missing(&set) => Expr::choose(set.clone().test("none"), keyword, set),
                set => set,
            };
            value.check_writable().map(|()| value)
        };
        let (sudo, user) =
            (setting("become", "sudo", false.into())?, setting("become_user", "sudo_user", "root".into())?);
        let method = setting("become_method", "", "sudo".into())?;
        let sudo = match self.possible(cx, &sudo).iter().map(as_flag).collect::<Vec<_>>()[..] {
            [Some(flag)] if !sudo.uses_item() => flag.into(),
            _ => sudo.filter("bool", []),
        };
        if sudo == false.into() {
            return Ok((sudo, None));
        } else if self.possible(cx, &method) != ["sudo"] {
            self.note(cx, "`become_method` is not carried over; Lectern uses sudo");
        }
        let is_root = self.possible(cx, &user) == ["root"] && !user.uses_item();
        Ok((sudo.clone(), (!is_root).then(|| Expr::choose(sudo, user, NULL))))
    }

    /// The keys that say where and how a task runs.
    fn placement(&mut self, cx: &Context) -> Carried<Vec<(&'static str, Expr)>> {
        let mut keys = Vec::new();
        let constant = |this: &mut Self, key: &str| -> Carried<Option<Json>> {
            let Some(node) = cx.keyword(key) else { return Ok(None) };
            let value = this.value(cx, node, key)?;
            this.constant(cx, &value).map(Some).ok_or_else(|| format!("`{key}` must be known before the run"))
        };
        let connection = match cx.layers.iter().rev().find_map(|layer| entry(layer.entries(), "ansible_connection")) {
            Some(node) => node.text(),
            None => constant(self, "connection")?.as_ref().map(as_text),
        };
        let is_local = |host: &usize| is_localhost(&self.inventory.hosts[*host].name);
        match (cx.keyword("delegate_to"), connection.as_deref()) {
            (Some(node), _) => {
                let target = self.value(cx, node, "")?;
                target.check_writable()?;
                let is_local = self.possible(cx, &target).iter().all(|it| is_localhost(&as_text(it)));
                let is_listed =
                    |name: &Json| !is_known(name) || self.inventory.hosts.iter().any(|host| *name == *host.name);
                if let Some(name) = self.possible(cx, &target).iter().find(|name| !is_local && !is_listed(name)) {
                    return Err(format!("`delegate_to` names {name}, which is not in the inventory"));
                }
                keys.push(("run_on", if is_local { "local".into() } else { target }));
            }
            (_, Some("local")) if !cx.hosts.iter().all(is_local) => keys.push(("run_on", "local".into())),
            (_, None | Some("local" | "ssh" | "smart" | "paramiko")) => {}
            (_, Some(other)) => return Err(format!("the connection `{other}` has no counterpart")),
        }
        if self.switch(cx, cx.keyword("run_once"))? {
            keys.push(("once", true.into()));
        } else if let Some(serial) = constant(self, "serial")?.filter(|serial| *serial != 0 && cx.hosts.len() > 1) {
            let batch = serial.get(0).unwrap_or(&serial).clone();
            if let Some(node) = cx.keyword("serial") {
                self.report.note(
                    &node.place(),
                    "a rollout has one size of batch, and counts `max_fail_percentage` over all machines",
                );
            }
            let failures = constant(self, "max_fail_percentage")?
                .map(|share| ("max_failures", format!("{}%", as_text(&share)).into()));
            keys.push(("rollout", Expr::map([("serial", batch.into())].into_iter().chain(failures))));
        }
        keys.extend(
            constant(self, "timeout")?.filter(|it| *it != 0).map(|it| ("timeout", format!("{}s", as_text(&it)).into())),
        );
        Ok(keys)
    }

    fn register(&mut self, cx: &Context, task: &Node, mut fields: Vec<(String, Expr)>) {
        let Some(name) = task.get("register").and_then(Node::text) else { return };
        // A task that is skipped still registers, but one in a file that is not included does not.
        let included =
            cx.conditions.iter().filter_map(|it| if let Condition::Translated(Ok(it)) = it { Some(it) } else { None });
        let reached =
            Expr::all(included.flat_map(|it| it.clone().conjuncts()).filter(|it| it.check_writable().is_ok()));
        if reached == false.into() {
            return;
        }
        fields.push((IS_REGISTERED.into(), true.into()));
        match self.variable(cx, &name, true) {
            _ if reached == true.into() => {}
            Ok(Expr::Record(_, earlier)) => {
                for (key, value) in &mut fields {
                    *value = match (value.clone(), entry(&earlier, key).cloned()) {
                        (later @ Expr::Changed(_), Some(earlier @ Expr::Changed(_))) => earlier.binary("or", later),
                        (later, Some(earlier)) => Expr::choose(reached.clone(), later, earlier),
                        (later, None) => later,
                    };
                }
            }
            _ => fields.push((IS_REGISTERED.into(), reached)),
        }
        let result = Ok(Expr::Record(name.clone(), fields));
        self.remember(cx, Rank::SetFact, true.into(), Values::Computed(vec![(name, result)]));
    }

    pub(super) fn register_unknown(&mut self, cx: &Context, task: &Node) {
        let Some(name) = task.get("register").and_then(Node::text) else { return };
        let unknown = Err(format!("`{name}` comes from the task at {}, which is not converted", cx.place));
        self.remember(cx, Rank::SetFact, true.into(), Values::Computed(vec![(name, unknown)]));
    }

    pub(super) fn leave_out(&mut self, cx: &Context, task: &Node, module: &str, reason: &str) {
        let address = self.stop(cx, &title(task, module), reason);
        let handlers = self.notified(cx).unwrap_or_default();
        self.notify(&handlers, address.as_slice());
        self.register_unknown(cx, task);
    }

    /// Takes the place of what is not converted, so that nothing after it runs as though it had.
    pub(super) fn stop(&mut self, cx: &Context, name: &str, reason: &str) -> Option<Address> {
        let address = self.add_failure(cx, name, &format!("not converted: {}: {reason}", cx.place));
        match address {
            Some(_) => self.report.left_out(&cx.place, reason),
            None => self.report.never_runs(&cx.place),
        }
        address
    }

    pub(super) fn fail_if_reached(&mut self, cx: &Context, message: &str) {
        self.add_failure(cx, "no tasks for this machine", &format!("{}: {message}", cx.place));
    }

    fn add_failure(&mut self, cx: &Context, name: &str, message: &str) -> Option<Address> {
        let mut gate = self.gate(cx);
        if gate.is_shut() {
            return None;
        }
        // The host refuses this resource too if the fault is in the condition.
        let origin = format!("{}, not converted", cx.place);
        let is_accepted = self.check_accepted(&origin).is_ok();
        gate.conditions.retain(|it| is_accepted && !it.uses_item());
        let has_items = cx
            .items
            .iter()
            .filter(|items| is_accepted && **items != Expr::Missing && !self.bindings.sources(items).secret);
        let has_items =
            has_items.filter(|items| self.possible(cx, items).iter().any(|it| it.as_array().is_none_or(Vec::is_empty)));
        gate.conditions.extend(has_items.map(|items| items.clone().filter("length", []).binary(">", 0)));
        let command = Expr::fill("echo @ >&2; exit 1", [Expr::from(message).quoted()]);
        let mut step = Step::command(command).field("onlyif", Some("true".into()));
        let triggers = gate.triggers.and_then(|sources| self.triggers(cx, &sources).ok()).map(|(names, _)| names);
        if triggers.is_some() {
            step.run_only_when_triggered().ok()?;
        }
        let resource = self.resource(cx, step, gate.conditions, None).ok()?;
        let (id, triggers) = (self.project.take_id(cx.scope, name), triggers.unwrap_or_default());
        Some(self.project.add(cx.scope, Resource { id, triggers, origin, ..resource }))
    }
}
