//! `block`, `rescue` and `always`. A failure stops an apply, so only that of a command can be rescued: its status is
//! accepted, and decides what runs next.

use super::tasks::{Action, check_keys};
use super::{Context, Converter};
use crate::read::yaml::{Content, Node};
use crate::values::bindings::Sort;
use crate::values::expr::Expr;
use crate::{Carried, is_among};

const NOT_RESCUED: &str =
    "`rescue` has a counterpart only for a block of plain commands, or if it only fails; a failure stops the apply";
/// The name under which a command of a block registers if it has none. No variable can have it.
const UNNAMED: &str = "(a command of the block)";

fn has_any(task: &Node, keys: &str) -> bool {
    task.entries().iter().any(|(key, _)| is_among(key, keys) || key.starts_with("with_"))
}

fn is_module(task: &Node, modules: &str) -> bool {
    Action::of(task).is_ok_and(|action| is_among(&action.module, modules))
}

fn only_prints(task: &Node) -> bool {
    is_module(task, "debug") && !has_any(task, "register notify failed_when")
}

/// Whether the host fails all the same, with nothing else done.
fn only_fails(rescue: &[Node]) -> bool {
    let fails = |task: &Node| is_module(task, "fail") && !has_any(task, "ignore_errors failed_when");
    rescue.iter().all(|task| fails(task) || only_prints(task))
        && rescue.iter().any(|task| fails(task) && !has_any(task, "when loop tags"))
}

/// One that a guard or a trigger skips has the status of its last run, which must not count.
fn has_fresh_status(task: &Node) -> bool {
    let is_unguarded = Action::of(task).is_ok_and(|action| !has_any(&action.arguments, "creates removes"));
    is_module(task, "command shell raw") && is_unguarded && !has_any(task, "loop until retries async ignore_errors")
}

impl Converter {
    pub(super) fn block(&mut self, cx: &Context, node: &Node) -> Carried<()> {
        check_keys(node, "a block", "block rescue always when delegate_facts listen")?;
        let (tasks, rescue) = (node.items_at("block"), node.items_at("rescue"));
        let can_fail = !rescue.is_empty() && self.switch(cx, cx.keyword("ignore_errors")) == Ok(false);
        if can_fail && only_fails(rescue) {
            self.tasks(cx, tasks)?;
            let is_shut = self.gate(cx).is_shut();
            for task in rescue.iter().filter(|task| !only_prints(task)) {
                if is_shut {
                    self.report.never_runs(&task.place());
                    continue;
                }
                self.report.converted(&task.place());
                self.report.note(&task.place(), "a failure in the block stops the apply with its own message instead");
            }
        } else if can_fail && tasks.iter().all(|task| has_fresh_status(task) || only_prints(task)) {
            self.rescued(cx, tasks, rescue)?;
        } else {
            self.tasks(cx, tasks)?;
            rescue.iter().for_each(|task| self.report.left_out(&task.place(), NOT_RESCUED));
        }
        if let Some(always) = node.get("always") {
            self.report
                .note(&always.place(), "the tasks under `always` do not run after a failure that stops the apply");
        }
        self.tasks(cx, node.items_at("always"))
    }

    fn rescued(&mut self, cx: &Context, tasks: &[Node], rescue: &[Node]) -> Carried<()> {
        let (mut failed, mut is_complete) = (Expr::from(false), true);
        for task in tasks {
            if only_prints(task) {
                self.task(cx, task)?;
                continue;
            }
            let name = task.get("register").and_then(Node::text).unwrap_or(UNNAMED.into());
            let added =
                [("register", task.with_text(&name)), ("ignore_errors", task.with(Content::Scalar(true.into())))];
            let entries = task.entries().iter().cloned().chain(added.map(|(key, value)| (key.into(), value)));
            let inner = Context { needs_fresh_status: true, ..cx.only_if(Ok(failed.clone().negated())) };
            // An earlier result of that name must not stand in for this one.
            let earlier = self.lasting.len();
            self.task(&inner, &task.with(Content::Map(entries.collect())))?;
            if self.lasting.len() == earlier {
                continue;
            }
            let [skipped, own] = ["skipped", "failed"]
                .map(|field| self.variable(cx, &name, true).and_then(|result| self.part(cx, result, field.into())));
            let (Ok(skipped), Ok(own)) = (skipped, own) else {
                is_complete = false;
                continue;
            };
            let is_reached = self.gate(&inner);
            let is_reached = Expr::all(self.without_triggers(&is_reached).conditions);
            let any = failed.binary("or", Expr::all([is_reached, skipped.negated(), own]));
            failed = self.bindings.bind(cx.scope, "block_failed", Sort::Computed, &task.place(), any);
        }
        if is_complete {
            // The block's own conditions held when it failed, and are asked again for each task.
            return self.tasks(&cx.only_if(Ok(failed)), rescue);
        }
        let reason = "it rescues a task that is not converted";
        for task in rescue {
            self.report.left_out(&task.place(), reason);
            self.stop(&Context { place: task.place(), ..cx.only_if(Ok(failed.clone())) }, "rescue", reason);
        }
        Ok(())
    }
}
