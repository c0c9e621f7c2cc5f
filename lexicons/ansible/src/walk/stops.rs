//! The failing tasks that stand in for what is not converted.

use super::resources::title;
use super::{Context, Converter};
use crate::modules::Step;
use crate::read::yaml::Node;
use crate::values::expr::{Address, Expr};
use crate::values::facts::PROJECT;
use crate::write::project::Resource;

impl Converter {
    pub(super) fn leave_out(&mut self, cx: &Context, task: &Node, module: &str, reason: &str) {
        let address = self.stop(cx, &title(task, module), reason);
        let handlers = self.notified(cx).unwrap_or_default();
        self.notify(&handlers, address.as_slice());
        self.register_stop(cx, task, address);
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

    pub(super) fn fail_if_reached(&mut self, cx: &Context, lacking: &str, message: &str) {
        self.add_failure(cx, &format!("no {lacking} for this machine"), &format!("{}: {message}", cx.place));
    }

    /// None only if the task can never run.
    fn add_failure(&mut self, cx: &Context, name: &str, message: &str) -> Option<Address> {
        let mut gate = self.gate(cx);
        if gate.is_shut() {
            return None;
        }
        // The host refuses this resource too if the fault is in the condition.
        let origin = format!("{}, not converted", cx.place);
        let is_accepted = self.check_accepted(&origin).is_ok();
        let has_items = cx
            .items
            .iter()
            .filter(|items| is_accepted && **items != Expr::Missing && !self.bindings.sources(items).secret);
        let has_items =
            has_items.filter(|items| self.possible(cx, items).iter().any(|it| it.as_array().is_none_or(Vec::is_empty)));
        gate.conditions.extend(has_items.map(|items| items.clone().filter("length", []).binary(">", 0)));
        gate.conditions.retain(|it| is_accepted && !it.uses_item() && self.hidden_source(it).is_none());
        let command = Expr::fill("echo @ >&2; exit 1", [Expr::from(message.replace(PROJECT, ".")).quoted()]);
        let triggers = gate.triggers.and_then(|sources| self.triggers(cx, &sources).ok()).map(|(names, _)| names);
        let guard = if triggers.is_some() { "unless" } else { "onlyif" };
        let failure = || Step::command(command.clone()).field(guard, Some("true".into()));
        // Failing too often is safer than going on.
        let resource = self.resource(cx, failure(), gate.conditions, None).unwrap_or_else(|_| {
            let Step { kind, with, .. } = failure();
            Resource { kind, with, ..Resource::default() }
        });
        let (id, triggers) = (self.project.take_id(cx.scope, name), triggers.unwrap_or_default());
        Some(self.project.add(cx.scope, Resource { id, triggers, origin, ..resource }))
    }
}
