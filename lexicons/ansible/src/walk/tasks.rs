//! Lists of tasks, their keywords, and the tasks that only steer the run.

use std::rc::Rc;

use lectern_sdk::Json;

use super::{Condition, Context, Converter};
use crate::read::arguments;
use crate::read::yaml::{Content, Node};
use crate::values::expr::{Address, Expr};
use crate::values::possible::{as_flag, as_text};
use crate::values::variables::{Layer, Rank, Values};
use crate::{Carried, is_among};

/// Keywords that pass down to the tasks inside.
const INHERITED: &str = "become become_user become_method become_flags become_exe sudo sudo_user tags environment \
    delegate_to run_once ignore_errors no_log notify check_mode module_defaults connection remote_user user port \
    timeout throttle serial max_fail_percentage";
const OWN: &str = "name when vars args register loop loop_control changed_when failed_when until retries delay listen \
    async poll diff debugger collections delegate_facts action local_action";
/// Those of `OWN` that a play or a block can have too.
const SHARED: &str = "name vars diff debugger collections";
/// Keywords that are only reported.
const UNCARRIED: &str = "any_errors_fatal ignore_unreachable strategy order force_handlers fact_path";

pub fn is_keyword(key: &str) -> bool {
    key != "user" && (key.starts_with("with_") || [INHERITED, OWN, UNCARRIED].iter().any(|list| is_among(key, list)))
}

/// A task's module, without its collection, and its arguments.
pub struct Action {
    pub module: String,
    pub arguments: Node,
    /// What stands beside the `key=value` pairs.
    pub free_form: Option<Node>,
}

impl Action {
    pub fn of(task: &Node) -> Carried<Self> {
        let mut named: Vec<_> = task.entries().iter().filter(|(key, _)| !is_keyword(key)).cloned().collect();
        if let Some(action) = task.get("action").or(task.get("local_action")) {
            let line = action.get("module").unwrap_or(action).text().unwrap_or_default();
            let (module, rest) = line.trim().split_once(char::is_whitespace).unwrap_or((line.trim(), ""));
            let others = action.entries().iter().filter(|(key, _)| key != "module").cloned().collect();
            named.push((
                module.into(),
                if rest.is_empty() { action.with(Content::Map(others)) } else { action.with_text(rest) },
            ));
        }
        let [(module, given)] = &named[..] else {
            let keys: Vec<_> = named.iter().map(|(key, _)| key.as_str()).collect();
            return Err(format!(
                "a task needs one module, and this has {}",
                if keys.is_empty() { "none".into() } else { keys.join(", ") }
            ));
        };
        let is_known =
            ["ansible.", "community."].iter().any(|space| module.starts_with(space)) && !module.contains("windows");
        let module = if is_known { module.rsplit('.').next().unwrap_or(module) } else { module };
        if task.get("args").is_some_and(|args| !args.is_map()) {
            return Err("its `args` are not written out".into());
        }
        let mut all: Vec<_> =
            task.get("args").map_or(&[][..], Node::entries).iter().chain(given.entries()).cloned().collect();
        let line = if let Content::Scalar(_) = given.content { given.text().or(described_flag(given)) } else { None };
        let (pairs, rest) = arguments::parse(&line.unwrap_or_default(), is_among(module, "command shell raw script"));
        all.extend(pairs.iter().map(|(key, value)| (key.clone(), given.with_text(value))));
        let free_form = match given.content {
            Content::Verbatim(_) | Content::Encrypted => Some(given.clone()),
            _ => (!rest.is_empty()).then(|| given.with_text(&rest)),
        };
        Ok(Self { module: module.into(), arguments: given.with(Content::Map(all.into())), free_form })
    }
}

/// `command: true` names the program.
fn described_flag(node: &Node) -> Option<String> {
    if let Content::Scalar(json) = &node.content { json.as_bool().map(|flag| flag.to_string()) } else { None }
}

fn add_tags(written: &Json, tags: &mut Vec<String>) {
    match written {
        Json::Null => {}
        Json::Array(items) => items.iter().for_each(|item| add_tags(item, tags)),
        text => tags.extend(as_text(text).split(',').map(|tag| tag.trim().to_owned())),
    }
}

/// Ansible refuses these too. Going on without a misspelt `when` or `tasks` would change what runs.
pub(super) fn check_keys(node: &Node, what: &str, own: &str) -> Carried<()> {
    let is_known = |key: &str| [own, INHERITED, UNCARRIED, SHARED].iter().any(|list| is_among(key, list));
    match node.entries().iter().find(|(key, _)| !is_known(key)) {
        Some((key, part)) => Err(format!("{}: `{key}` is not a keyword of {what}", part.place())),
        None => Ok(()),
    }
}

/// When a task runs.
#[derive(Default)]
pub struct Gate {
    pub conditions: Vec<Expr>,
    /// If set, it runs only after a change to one of these.
    pub triggers: Option<Vec<Address>>,
    /// Why a further condition is not among them.
    pub fault: Option<String>,
}

impl Gate {
    pub fn is_shut(&self) -> bool {
        self.conditions.contains(&false.into()) || self.triggers.as_ref().is_some_and(Vec::is_empty)
    }

    pub fn whole(&self) -> Carried<Expr> {
        let changed = self.triggers.clone().map(Expr::Changed);
        self.fault.clone().map_or(Ok(Expr::all(self.conditions.iter().cloned().chain(changed))), Err)
    }
}

impl Converter {
    /// The context inside a play, role, block or task. `rank` is that of its `vars`.
    pub(super) fn entered(&mut self, cx: &Context, node: &Node, rank: Rank) -> Context {
        let mut inner = Context { place: node.place(), ..cx.clone() };
        inner.layers.extend(node.items_at("vars").iter().map(|vars| Layer::written(rank, cx.scope, vars)));
        inner.conditions.extend(node.items_at("when").iter().cloned().map(Condition::Written));
        let is_inherited = |key: &str| is_among(key, INHERITED) && (key != "user" || node.get("hosts").is_some());
        inner.keywords.extend(node.entries().iter().filter(|(key, _)| is_inherited(key)).cloned());
        inner.keywords.extend(node.get("local_action").map(|it| ("delegate_to".into(), it.with_text("localhost"))));
        for (key, part) in node.entries().iter().filter(|(key, _)| is_among(key, UNCARRIED)) {
            self.report.note(&part.place(), format!("`{key}` is not carried over"));
        }
        inner
    }

    pub(super) fn gate(&mut self, cx: &Context) -> Gate {
        let (mut gate, tags) = (Gate::default(), self.tags(cx));
        if tags.iter().any(|tag| tag == "never") && !tags.iter().any(|tag| tag == "always") {
            self.note(cx, "this has the tag `never`, so it is left out, and no selection of tags runs it");
            gate.conditions.push(false.into());
        }
        for condition in &cx.conditions {
            let translated = match condition {
                _ if gate.is_shut() => break,
                Condition::Written(node) => self.condition(cx, node),
                Condition::Translated(known) => known.clone(),
            };
            for part in
                translated.map_or_else(|reason| vec![Err(reason)], |all| all.conjuncts().into_iter().map(Ok).collect())
            {
                match part {
                    Ok(Expr::Changed(sources)) if gate.triggers.is_none() => gate.triggers = Some(sources),
                    Ok(known) if gate.conditions.contains(&known) => {}
                    other => match other.and_then(|it| it.check_writable().map(|()| it)) {
                        Ok(condition) => gate.conditions.push(condition),
                        Err(reason) => gate.fault = gate.fault.or(Some(reason)),
                    },
                }
            }
        }
        gate
    }

    pub(super) fn tags(&mut self, cx: &Context) -> Vec<String> {
        let mut tags = Vec::new();
        for (_, node) in cx.keywords.iter().filter(|(key, _)| key == "tags") {
            match self.value(cx, node, "tags").ok().and_then(|it| self.constant(cx, &it)) {
                Some(written) => add_tags(&written, &mut tags),
                None => self.report.note(&node.place(), "these tags are not known before the run, and are left out"),
            }
        }
        tags.sort();
        tags.dedup();
        tags
    }

    /// A keyword that is a boolean and has to be known.
    pub fn switch(&mut self, cx: &Context, node: Option<&Node>) -> Carried<bool> {
        let Some(node) = node else { return Ok(false) };
        let value = self.value(cx, node, "")?;
        self.constant(cx, &value)
            .as_ref()
            .and_then(as_flag)
            .ok_or_else(|| format!("the keyword at {} must be true or false before the run", node.place()))
    }

    pub(super) fn task_file(&mut self, cx: &Context, path: &str) -> Carried<()> {
        let mut inner = cx.clone();
        inner.open_files.push(path.into());
        self.tasks(&inner, self.files.yaml(path)?.items())
    }

    pub(super) fn tasks(&mut self, cx: &Context, tasks: &[Node]) -> Carried<()> {
        tasks.iter().try_for_each(|task| self.task(cx, task))
    }

    pub(super) fn task(&mut self, outer: &Context, task: &Node) -> Carried<()> {
        self.spend()?;
        if !task.is_map() {
            return Err(format!("{}: a task must be a map", task.place()));
        }
        let cx = self.entered(outer, task, Rank::Task);
        if task.get("block").is_some() {
            check_keys(task, "a block", "block rescue always when delegate_facts listen")?;
            self.tasks(&cx, task.items_at("block"))?;
            for rescue in task.items_at("rescue") {
                self.report
                    .left_out(&rescue.place(), "`rescue` has no counterpart; a failure in the block stops the apply");
            }
            if let Some(always) = task.get("always") {
                self.report.note(&always.place(), "the tasks under `always` run only if the block succeeds");
            }
            return self.tasks(&cx, task.items_at("always"));
        }
        let action = match Action::of(task) {
            Ok(action) => action,
            Err(reason) => {
                self.leave_out(&cx, task, "task", &reason);
                return Ok(());
            }
        };
        match action.module.as_str() {
            "include" | "include_tasks" | "import_tasks" | "include_role" | "import_role" => {
                return self.include(outer, task, &action);
            }
            "set_fact" | "include_vars" => self.set_variables(&cx, task, &action),
            "meta" => match action.free_form.as_ref().and_then(Node::text).unwrap_or_default().as_str() {
                "flush_handlers" => return self.flush(&cx),
                "noop" | "reset_connection" | "refresh_inventory" => {}
                other => self.leave_out(&cx, task, "meta", &format!("`meta: {other}` has no counterpart")),
            },
            "debug" | "ping" | "setup" | "gather_facts" | "wait_for_connection"
                if ["register", "notify", "failed_when"].iter().all(|key| task.get(key).is_none()) =>
            {
                self.note(&cx, format!("`{}` changes nothing, and is left out", action.module));
            }
            _ => self.resources(&cx, task, &action),
        }
        Ok(())
    }

    /// Keeps variables for the rest of the playbook.
    pub fn remember(&mut self, cx: &Context, rank: Rank, condition: Expr, values: Values) {
        let set_by = Some((cx.place.clone(), condition, cx.hosts.clone()));
        self.lasting.push(Rc::new(Layer { rank, scope: cx.scope, values, set_by }));
    }
}
