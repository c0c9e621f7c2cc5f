//! Lists of tasks, their keywords, and the tasks that only steer the run.

use std::rc::Rc;

use lectern_sdk::Json;

use super::{Condition, Context, Converter};
use crate::modules::CHECK_LINE;
use crate::read::arguments;
use crate::read::yaml::{Content, Node};
use crate::values::bindings::{ROOT, Sort};
use crate::values::expr::{Address, Expr, Op};
use crate::values::possible::{as_flag, as_text};
use crate::values::variables::{Layer, Rank, Values};
use crate::{Carried, is_among};

/// Keywords that pass down to the tasks inside.
const INHERITED: &str = "become become_user become_method become_flags become_exe sudo sudo_user tags environment \
    delegate_to run_once ignore_errors no_log notify check_mode module_defaults connection remote_user user port \
    timeout throttle serial max_fail_percentage delegate_facts";
const OWN: &str = "name when vars args register loop loop_control changed_when failed_when until retries delay listen \
    async poll diff debugger collections action local_action";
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
        let is_read_early = module.starts_with("include") || module.starts_with("import");
        if is_read_early && task.get("args").is_some_and(|args| !args.is_map()) {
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

fn is_empty(value: &Expr) -> bool {
    ["".into(), Expr::list([]), Expr::Map(Vec::new())].contains(value)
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
        // A module cannot name the resources outside it.
        let can_trigger = |sources: &[Address]| {
            !cx.needs_fresh_status && sources.iter().all(|it| cx.scope == ROOT || it.scope == cx.scope)
        };
        for condition in self.play_goes_on.clone().iter().chain(&cx.conditions) {
            let translated = match condition {
                _ if gate.is_shut() => break,
                Condition::Written(node) => self.condition(cx, node),
                Condition::Translated(known) => known.clone(),
            };
            for part in
                translated.map_or_else(|reason| vec![Err(reason)], |all| all.conjuncts().into_iter().map(Ok).collect())
            {
                match part {
                    Ok(Expr::Changed(sources)) if gate.triggers.is_none() && can_trigger(&sources) => {
                        gate.triggers = Some(sources);
                    }
                    Ok(Expr::Changed(sources)) if gate.triggers.as_ref() == Some(&sources) => {}
                    other => match other.and_then(|it| self.as_condition(cx, it)) {
                        Ok(known) if gate.conditions.contains(&known) => {}
                        Ok(condition) => gate.conditions.push(condition),
                        Err(reason) => gate.fault = gate.fault.or(Some(reason)),
                    },
                }
            }
        }
        // A setting that is missing or empty then rules the task out while the outputs are still unknown.
        let is_unknown = |it: &Expr| self.bindings.sources(it).output;
        let first = gate.conditions.iter().position(is_unknown).unwrap_or(gate.conditions.len());
        let cannot_fail = |it: &Expr| match it {
            Expr::Op(Op::Binary("!="), sides) => matches!(sides[0], Expr::Bound(_)) && is_empty(&sides[1]),
            other => matches!(other, Expr::Op(Op::Test(name), _) if name == "defined"),
        };
        gate.conditions[first..].sort_by_key(|it| !cannot_fail(it) || is_unknown(it) || it.uses_item());
        gate
    }

    /// False if no setting, host or result could make it hold.
    fn as_condition(&mut self, cx: &Context, condition: Expr) -> Carried<Expr> {
        let condition = self.with_changes_marked(condition);
        condition.check_writable()?;
        let is_literal_fact = |name: &Expr| {
            let mut facts = self.lasting.iter().filter(|layer| layer.rank == Rank::SetFact);
            let is_own = |(_, value): &(String, Carried<Expr>)| value.as_ref() == Ok(name);
            let Expr::Bound(index) = name else { return false };
            let binding = &self.bindings.all[*index];
            matches!((binding.sort, &binding.value), (Sort::Computed, Expr::Const(_)))
                && facts.any(|layer| {
                    layer.set_by.as_ref().is_some_and(|(place, ..)| *place == binding.origin)
                        && matches!(&layer.values, Values::Computed(all) if all.iter().any(is_own))
                })
        };
        let may_vary = condition
            .any(&mut |it| !matches!(it, Expr::Const(_) | Expr::Op(..) | Expr::Map(_)) && !is_literal_fact(it));
        Ok(if !may_vary && self.constant(cx, &condition) == Some(false.into()) { false.into() } else { condition })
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
            return self.block(&cx, task);
        }
        let mut action = match self.action(&cx, task) {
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
                ending @ ("end_host" | "end_play") => self.end_play(&cx, task, ending == "end_play"),
                "noop" | "reset_connection" | "refresh_inventory" => {}
                other => self.leave_out(&cx, task, "meta", &format!("`meta: {other}` has no counterpart")),
            },
            "debug" | "ping" | "setup" | "gather_facts" | "wait_for_connection"
                if ["register", "notify", "failed_when"].iter().all(|key| task.get(key).is_none()) =>
            {
                self.note(&cx, format!("`{}` changes nothing, and is left out", action.module));
            }
            "debug" => {
                (action.arguments, action.free_form) = (task.with(Content::Map([].into())), None);
                self.resources(&cx, task, &action);
            }
            "lineinfile" if self.switch(&cx, cx.keyword("check_mode")) == Ok(true) => {
                self.resources(&cx, task, &Action { module: CHECK_LINE.into(), ..action });
            }
            module => {
                self.adds_hosts |= module == "add_host";
                self.resources(&cx, task, &action);
            }
        }
        Ok(())
    }

    /// Makes the rest of the play, handlers too, depend on this task's not running.
    fn end_play(&mut self, cx: &Context, task: &Node, is_for_all: bool) {
        let ends = self.gate(cx).whole().map(|it| self.with_changes_marked(it));
        let ends = ends.and_then(|ends| self.check_accepted(&cx.place).map(|()| ends));
        // Ansible asks only the first host, and also skips the later batches.
        let varies = |ends: &Expr| is_for_all && cx.hosts.len() > 1 && self.bindings.sources(ends).machine;
        match ends {
            Ok(ends) if ends == false.into() => self.report.never_runs(&cx.place),
            Ok(ends) if varies(&ends) || (is_for_all && cx.keyword("serial").is_some()) => {
                self.leave_out(
                    cx,
                    task,
                    "meta",
                    "`meta: end_play` must end the play for all hosts alike, in one batch",
                );
            }
            Ok(ends) => {
                let goes_on = match ends.negated() {
                    never @ Expr::Const(_) => never,
                    other => self.bindings.bind(cx.scope, "play_goes_on", Sort::Computed, &cx.place, other),
                };
                self.play_goes_on.push(Condition::Translated(Ok(goes_on)));
                self.report.converted(&cx.place);
            }
            Err(reason) => self.leave_out(cx, task, "meta", &reason),
        }
    }

    /// Keeps variables for the rest of the playbook.
    pub fn remember(&mut self, cx: &Context, rank: Rank, condition: Expr, values: Values) {
        let set_by = Some((cx.place.clone(), condition, cx.hosts.clone()));
        self.lasting.push(Rc::new(Layer { rank, scope: cx.scope, values, set_by }));
    }
}
