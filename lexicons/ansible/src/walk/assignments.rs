//! Tasks that set variables.

use std::collections::BTreeSet;

use super::loops::written_loop;
use super::resources::title;
use super::tasks::Action;
use super::{Context, Converter};
use crate::read::files::VariableFile;
use crate::read::yaml::{Content, Node};
use crate::values::bindings::Sort;
use crate::values::expr::Expr;
use crate::values::variables::{Layer, Rank, Values};
use crate::{Carried, is_among};

/// The variables of a file as one map with this name.
fn under_name(name: &str, file: &Node) -> Node {
    let variables = file.with(Content::Map(file.entries().into()));
    file.with(Content::Map([(name.into(), variables)].into()))
}

impl Converter {
    pub(super) fn variable_files(&mut self, cx: &Context, name: Expr) -> Carried<Values> {
        let files = self.sources(cx, &name, "vars")?;
        if self.constant(cx, &name).is_some() {
            return self.files.variables(&files[0].1).map(Values::File);
        }
        let read = |(name, path): (String, String)| match self.files.variables(&path)? {
            VariableFile::Plain(node) => Ok((name, node)),
            VariableFile::Encrypted(_) => Err(format!("{path} is encrypted, and chosen during the run")),
        };
        // A pattern may also match files that hold no variables.
        let files = files.into_iter().filter(|(_, path)| !self.files.yaml(path).is_ok_and(|node| node.is_list()));
        let files = files.map(read).collect::<Carried<_>>()?;
        Ok(Values::ByFile(self.bindings.bind(cx.scope, "vars_file", Sort::Computed, &cx.place, name), files))
    }

    /// `set_fact` and `include_vars`.
    pub(super) fn set_variables(&mut self, cx: &Context, task: &Node, action: &Action) {
        let cx = Context { file_folder: "vars", ..cx.clone() };
        let outcome = match self.assignment_rounds(&cx, task, action) {
            Ok((rounds, is_undefined)) => self.assign(&cx, task, action, rounds, is_undefined),
            Err(_) if action.module == "set_fact" && self.rounds_by_key(&cx, task).is_none() => {
                self.accumulate(&cx, task, action)
            }
            Err(reason) => Err(reason),
        };
        let reason = match outcome {
            Ok(true) => return self.report.converted(&cx.place),
            Ok(false) => return self.report.never_runs(&cx.place),
            Err(reason) => reason,
        };
        let inner = if written_loop(task).is_some() { self.looped(&cx, task).0 } else { cx.clone() };
        let gate = self.gate(&inner);
        if gate.is_shut() {
            return self.report.never_runs(&cx.place);
        }
        // Behind a failing task, a variable can keep its value for the runs that skip this one.
        let reached = Expr::all(gate.conditions.into_iter().filter(|it| !it.uses_item()));
        let is_optional = action.module == "set_fact"
            && self.possible(&cx, &reached).contains(&false.into())
            && self.check_accepted(&format!("{}, not converted", cx.place)).is_ok();
        if self.remember_unknown(&cx, task, action, is_optional) {
            self.stop(&inner, &title(task, &action.module), &reason);
        }
        self.report.left_out(&cx.place, &reason);
        self.register_unknown(&cx, task);
    }

    /// Says whether the task can run at all.
    fn assign(
        &mut self,
        outer: &Context,
        task: &Node,
        action: &Action,
        rounds: Vec<Context>,
        is_undefined: Expr,
    ) -> Carried<bool> {
        let mut runs = false;
        for cx in rounds {
            let gate = self.gate(&cx);
            if gate.is_shut() {
                continue;
            }
            runs = true;
            let condition = self.with_changes_marked(gate.whole()?);
            self.check_assignment(&cx, task)?;
            match action.module.as_str() {
                "set_fact" => self.set_facts(&cx, action, condition)?,
                _ => self.include_vars(&cx, action, condition)?,
            }
        }
        if is_undefined != false.into() {
            let message = "the map that this task loops over is not defined for this machine";
            self.fail_if_reached(&outer.only_if(Ok(is_undefined)), "variables", message);
        }
        Ok(runs)
    }

    pub(super) fn check_assignment(&mut self, cx: &Context, task: &Node) -> Carried<()> {
        self.check_accepted(&cx.place)?;
        if task.get("register").is_some() {
            return Err("`register` has no counterpart here".into());
        } else if cx.keyword("delegate_to").is_some() && self.switch(cx, cx.keyword("delegate_facts"))? {
            return Err("a machine cannot set the variables of another, as `delegate_facts` does".into());
        } else if cx.hosts.len() > 1 && self.switch(cx, cx.keyword("run_once"))? {
            self.note(cx, "the value is worked out for each machine, not once for all");
        }
        if task.get("failed_when").is_some() || (task.get("changed_when").is_some() && cx.keyword("notify").is_some()) {
            self.note(cx, "this only sets variables; it notifies no handler, and never fails");
        }
        Ok(())
    }

    /// A context for each item, and the condition that what the task loops over is undefined.
    fn assignment_rounds(&mut self, cx: &Context, task: &Node, action: &Action) -> Carried<(Vec<Context>, Expr)> {
        let reason = match self.rounds(cx, task) {
            Ok(rounds) => return Ok((rounds, false.into())),
            Err(reason) if action.module == "set_fact" => reason,
            Err(reason) => return Err(reason),
        };
        let (rounds, is_undefined) = self.rounds_by_key(cx, task).ok_or(reason)?;
        // Each map has an order of its own, so no round may set or read what another sets.
        let names = rounds.iter().map(|cx| self.fact_names(cx, action)).collect::<Carried<Vec<_>>>()?;
        let fault = |name: &String| format!("`{name}` depends on the order of a map that differs between machines");
        let mut all = BTreeSet::new();
        if let Some(name) = names.iter().flatten().find(|name| !all.insert(*name)) {
            return Err(fault(name));
        }
        let isolated = |(cx, own): (&Context, &Vec<String>)| {
            let others = all.iter().filter(|name| !own.contains(name)).map(|name| ((*name).clone(), Err(fault(name))));
            cx.with(Layer::new(Rank::Loop, cx.scope, Values::Computed(others.collect())))
        };
        Ok((rounds.iter().zip(&names).map(isolated).collect(), is_undefined))
    }

    fn variable_name(&mut self, cx: &Context, written: &str) -> Carried<String> {
        self.rendered(cx, written).and_then(|it| self.constant_text(cx, &it, "a variable's name"))
    }

    /// Those that a `set_fact` sets.
    fn fact_names(&mut self, cx: &Context, action: &Action) -> Carried<Vec<String>> {
        let written = action.arguments.entries().iter().filter(|(name, _)| name != "cacheable");
        written.map(|(name, _)| self.variable_name(cx, name)).collect()
    }

    fn set_facts(&mut self, cx: &Context, action: &Action, condition: Expr) -> Carried<()> {
        if action.free_form.is_some() {
            return Err("its arguments are not written out as `name=value`".into());
        }
        let mut entries = Vec::new();
        for (name, node) in action.arguments.entries().iter().filter(|(name, _)| name != "cacheable") {
            let name = self.variable_name(cx, name)?;
            let mut value = self.value(cx, node, &name)?;
            // By itself, it can still become a trigger.
            if condition != true.into() || !matches!(value, Expr::Changed(_)) {
                value = self.with_changes_marked(value);
            }
            if condition == true.into() {
                value = self.bindings.bind(cx.scope, &name, Sort::Computed, &cx.place, value);
            }
            if let Expr::Undefined(_) = value {
                value.check_writable()?;
            }
            entries.push((name, Ok(value)));
        }
        self.remember(cx, Rank::SetFact, condition, Values::Computed(entries));
        Ok(())
    }

    fn include_vars(&mut self, cx: &Context, action: &Action, condition: Expr) -> Carried<()> {
        if let Some((key, _)) = action.arguments.entries().iter().find(|(key, _)| !is_among(key, "file dir name")) {
            return Err(format!("the argument `{key}` has no counterpart"));
        }
        let mut all = self.loaded(cx, action)?;
        if let Some(written) = action.arguments.get("name") {
            let name = self.variable_name(cx, &written.text().ok_or("`name` must be text")?)?;
            all = vec![match &all[..] {
                [Values::ByFile(key, files)] => {
                    let files = files.iter().map(|(file, node)| (file.clone(), under_name(&name, node)));
                    Values::ByFile(key.clone(), files.collect())
                }
                [Values::File(VariableFile::Plain(only))] => Values::File(VariableFile::Plain(under_name(&name, only))),
                _ => return Err("`name` works only with one file, which is not encrypted".into()),
            }];
        }
        all.into_iter().for_each(|values| self.remember(cx, Rank::IncludeVars, condition.clone(), values));
        Ok(())
    }

    /// What an `include_vars` reads, in order.
    fn loaded(&mut self, cx: &Context, action: &Action) -> Carried<Vec<Values>> {
        let Some(dir) = action.arguments.get("dir") else {
            let name = self.value(cx, action.file()?, "")?;
            return Ok(vec![self.variable_files(cx, name)?]);
        };
        let name = self.value(cx, dir, "")?;
        self.constant_text(cx, &name, "`dir`")?;
        let files = self.files.variables_under(&self.sources(cx, &name, "vars")?[0].1)?;
        Ok(files.into_iter().map(Values::File).collect())
    }

    /// Keeps later tasks from reading what a task that is not converted may set. If it `is_optional`, the variables
    /// that have a value already keep that, and the result says whether there are any.
    fn remember_unknown(&mut self, cx: &Context, task: &Node, action: &Action, is_optional: bool) -> bool {
        let cause = format!("the task at {}, which is not converted", cx.place);
        let (rank, verb) =
            if action.module == "set_fact" { (Rank::SetFact, "is") } else { (Rank::IncludeVars, "may be") };
        let unknown = |name: String| (name.clone(), Err(format!("`{name}` {verb} set by {cause}")));
        let Some(names) = self.settable_names(&Context { allows_any_fact: true, ..cx.clone() }, task, action) else {
            self.remember(cx, rank, true.into(), Values::Unknown(cause));
            return false;
        };
        let (kept, lost): (Vec<_>, Vec<_>) = names.into_iter().partition(|name| {
            is_optional && self.variable(cx, name, true).is_ok_and(|it| !matches!(it, Expr::Undefined(_)))
        });
        self.remember(cx, rank, true.into(), Values::Computed(lost.into_iter().map(unknown).collect()));
        !kept.is_empty()
    }

    /// All the names that a task can set, or none if the project's files do not tell.
    fn settable_names(&mut self, cx: &Context, task: &Node, action: &Action) -> Option<Vec<String>> {
        // Without its loop, an item is unknown: it must not pass for undefined.
        let item = task.get("loop_control").and_then(|it| it.get("loop_var")?.text()).unwrap_or("item".into());
        let rounds = self.rounds(cx, task).ok().or_else(|| Some(self.rounds_by_key(cx, task)?.0));
        let rounds = rounds.unwrap_or_else(|| vec![cx.with(Layer::one(Rank::Loop, &item, Err(String::new())))]);
        let mut names = Vec::new();
        for cx in &rounds {
            names.extend(match (action.module.as_str(), action.arguments.get("name")) {
                ("set_fact", _) if action.free_form.is_some() => return None,
                ("set_fact", _) => self.fact_names(cx, action).ok()?,
                (_, Some(name)) => vec![self.variable_name(cx, &name.text()?).ok()?],
                _ if action.arguments.get("extensions").is_some() => return None,
                _ => self.loaded(cx, action).ok()?.iter().map(Values::names).collect::<Option<Vec<_>>>()?.concat(),
            });
        }
        Some(names)
    }
}
