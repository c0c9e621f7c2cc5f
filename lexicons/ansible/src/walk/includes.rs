//! Tasks that bring in other tasks or roles.

use lectern_sdk::Json;

use super::playbook::DEEPEST;
use super::roles::Inclusion;
use super::tasks::Action;
use super::{Context, Converter};
use crate::read::yaml::{Content, Node};
use crate::values::bindings::Sort;
use crate::values::expr::Expr;
use crate::values::variables::{Layer, Rank};
use crate::{Carried, is_among};

impl Action {
    pub(super) fn file(&self) -> Carried<&Node> {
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
                            None => self.fail_if_reached(&cx, "tasks", "there is no file of tasks for this machine"),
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
}
