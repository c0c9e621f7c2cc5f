//! Tasks that bring in other tasks, roles or variables.

use lectern_sdk::Json;

use super::playbook::DEEPEST;
use super::roles::Inclusion;
use super::tasks::Action;
use super::{Context, Converter};
use crate::read::files::VariableFile;
use crate::read::yaml::{Content, Node};
use crate::values::bindings::Sort;
use crate::values::expr::Expr;
use crate::values::variables::{Layer, Rank, Values};
use crate::{Carried, is_among};

impl Action {
    fn file(&self) -> Carried<&Node> {
        self.free_form.as_ref().or(self.arguments.get("file")).ok_or_else(|| "it names no file".into())
    }
}

impl Converter {
    pub(super) fn include(&mut self, outer: &Context, task: &Node, action: &Action) -> Carried<()> {
        let is_static = !action.module.starts_with("include_");
        let rank = if action.module == "import_tasks" { Rank::Task } else { Rank::IncludeParameters };
        let folder = Context { file_folder: "tasks", ..self.entered(outer, task, rank) };
        let rounds = self.rounds(&folder, task).unwrap_or_else(|reason| {
            vec![folder.with(Layer::one(Rank::Loop, "item", Err(reason.clone()))).only_if(Err(reason))]
        });
        if rounds.is_empty() {
            self.report.never_runs(&folder.place);
        }
        for mut cx in rounds {
            if !is_static {
                // The condition holds for the whole file, and other keywords only for the include itself.
                let gate = self.gate(&cx);
                let known = Expr::all(gate.conditions.iter().cloned().chain(gate.triggers.clone().map(Expr::Changed)));
                cx = Context { conditions: Vec::new(), keywords: outer.keywords.clone(), ..cx }.only_if(Ok(known));
                cx = gate.fault.into_iter().fold(cx, |cx, reason| cx.only_if(Err(reason)));
                if let Some(applied) = action.arguments.get("apply") {
                    cx = Context { place: task.place(), ..self.entered(&cx, applied, Rank::Task) };
                }
            }
            if action.module.ends_with("_role") {
                let is_public = is_static || self.switch(&cx, action.arguments.get("public"))?;
                let entry =
                    task.with(Content::Map(task.entries().iter().filter(|(key, _)| key == "vars").cloned().collect()));
                let inclusion = Inclusion { arguments: &action.arguments, is_static };
                let role = self.load_role(&cx, &entry, Some(&inclusion), is_public)?;
                role.iter().try_for_each(|role| self.run_role(&cx, role))?;
                continue;
            }
            let parameters = action.arguments.entries().iter().filter(|(key, _)| !is_among(key, "file apply"));
            cx.layers.push(Layer::written(
                Rank::IncludeParameters,
                cx.scope,
                &task.with(Content::Map(parameters.cloned().collect())),
            ));
            match self.task_files(&cx, action) {
                Ok(files) => {
                    for (condition, path) in files {
                        let cx = cx.only_if(Ok(condition));
                        match path {
                            Some(path) => self.task_file(&cx, &path)?,
                            None => self.fail_if_reached(&cx, "there is no file of tasks for this machine"),
                        }
                    }
                }
                Err(reason) => self.leave_out(&cx, task, "include", &reason),
            }
        }
        Ok(())
    }

    /// Each file that may be included, with the condition that it is. None where no file has the name.
    fn task_files(&mut self, cx: &Context, action: &Action) -> Carried<Vec<(Expr, Option<String>)>> {
        let name = self.value(cx, action.file()?, "")?;
        let mut files = self.sources(cx, &name, "tasks")?;
        let is_fixed = self.constant(cx, &name).is_some();
        files.retain(|(_, path)| !cx.open_files.contains(path));
        if files.is_empty() || cx.open_files.len() > DEEPEST {
            return Err("it includes the file that it is in".into());
        } else if is_fixed {
            return Ok(vec![(true.into(), Some(files.remove(0).1))]);
        }
        let name = self.bindings.bind(cx.scope, "tasks_file", Sort::Computed, &cx.place, name);
        let names: Json = files.iter().map(|(name, _)| name.as_str()).collect();
        let chosen = files.into_iter().map(|(file, path)| (name.clone().binary("==", file), Some(path)));
        Ok([(name.clone().binary("in", names).negated(), None)].into_iter().chain(chosen).collect())
    }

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
        let outcome = self.rounds(&cx, task).and_then(|rounds| {
            let mut runs = false;
            for cx in rounds {
                let gate = self.gate(&cx);
                if gate.is_shut() {
                    continue;
                }
                runs = true;
                let condition = gate.whole()?;
                condition.check_writable()?;
                self.check_accepted(&cx.place)?;
                if task.get("register").is_some() || task.get("delegate_facts").is_some() {
                    return Err("`register` and `delegate_facts` have no counterpart here".into());
                } else if cx.hosts.len() > 1 && self.switch(&cx, cx.keyword("run_once"))? {
                    self.note(&cx, "the value is worked out for each machine, not once for all");
                }
                if task.get("failed_when").is_some()
                    || (task.get("changed_when").is_some() && cx.keyword("notify").is_some())
                {
                    self.note(&cx, "this only sets variables; it notifies no handler, and never fails");
                }
                match action.module.as_str() {
                    "set_fact" => self.set_facts(&cx, action, condition)?,
                    _ => self.include_vars(&cx, action, condition)?,
                }
            }
            Ok(runs)
        });
        match outcome {
            Ok(true) => self.report.converted(&cx.place),
            Ok(false) => self.report.never_runs(&cx.place),
            Err(_) if self.gate(&cx).is_shut() => self.report.never_runs(&cx.place),
            Err(reason) => {
                let cause = format!("the task at {}, which is not converted", cx.place);
                let unknown = |(name, _): &(String, Node)| (name.clone(), Err(format!("`{name}` is set by {cause}")));
                match action.module == "set_fact"
                    && action.free_form.is_none()
                    && !action.arguments.entries().iter().any(|(name, _)| name.contains("{{"))
                {
                    true => self.remember(
                        &cx,
                        Rank::SetFact,
                        true.into(),
                        Values::Computed(action.arguments.entries().iter().map(unknown).collect()),
                    ),
                    false => self.remember(&cx, Rank::IncludeVars, true.into(), Values::Unknown(cause)),
                }
                self.report.left_out(&cx.place, &reason);
                self.register_unknown(&cx, task);
            }
        }
    }

    fn set_facts(&mut self, cx: &Context, action: &Action, condition: Expr) -> Carried<()> {
        let mut entries = Vec::new();
        for (name, node) in action.arguments.entries().iter().filter(|(name, _)| name != "cacheable") {
            let name = self.rendered(cx, name).and_then(|it| self.constant_text(cx, &it, "a variable's name"))?;
            let mut value = self.value(cx, node, &name)?;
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
        let all = match action.arguments.get("dir") {
            Some(dir) => {
                let name = self.value(cx, dir, "")?;
                self.constant_text(cx, &name, "`dir`")?;
                self.files
                    .variables_under(&self.sources(cx, &name, "vars")?[0].1)?
                    .into_iter()
                    .map(Values::File)
                    .collect()
            }
            None => {
                let name = self.value(cx, action.file()?, "")?;
                vec![self.variable_files(cx, name)?]
            }
        };
        for values in all {
            let values = match (action.arguments.get("name").and_then(Node::text), values) {
                (None, values) => values,
                (Some(name), Values::File(VariableFile::Plain(node))) if action.arguments.get("dir").is_none() => {
                    Values::File(VariableFile::Plain(node.with(Content::Map([(name, node.clone())].into()))))
                }
                _ => return Err("`name` works only with one plain file".into()),
            };
            self.remember(cx, Rank::IncludeVars, condition.clone(), values);
        }
        Ok(())
    }
}
