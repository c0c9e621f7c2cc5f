//! When a task counts as changed. A trigger fires whenever its source runs, so a condition needs a resource between
//! the two.

use super::tasks::{Action, Gate};
use super::{Context, Converter};
use crate::modules::Step;
use crate::read::yaml::Node;
use crate::values::expr::{Address, Expr, entry};
use crate::values::variables::{Layer, Rank};
use crate::write::project::Resource;
use crate::{Carried, is_among};

fn is_command(action: &Action) -> bool {
    is_among(&action.module, "command shell raw script")
}

/// The condition that a task runs in this apply.
pub(super) fn has_run(action: &Action, gate: &Gate, address: &Address, result: &[(String, Expr)]) -> Expr {
    let is_guarded = is_command(action) && ["creates", "removes"].iter().any(|key| action.arguments.get(key).is_some());
    let triggers = if is_guarded { Some(vec![address.clone()]) } else { gate.triggers.clone() };
    // A task that has never run has no output.
    let has_output = entry(result, "rc").filter(|_| triggers.is_some()).map(|it| it.clone().test("none").negated());
    Expr::all(triggers.map(Expr::Changed).into_iter().chain(gate.conditions.clone()).chain(has_output))
}

impl Converter {
    /// When a task counts as changed, if `changed_when` makes that differ from whether its resources change.
    pub(super) fn declared_change(
        &mut self,
        cx: &Context,
        task: &Node,
        action: &Action,
        gate: &Gate,
        address: &Address,
        result: &[(String, Expr)],
    ) -> Option<Expr> {
        let name = task.get("register").and_then(Node::text).unwrap_or_default();
        let own = cx.with(Layer::one(Rank::Loop, &name, Ok(Expr::Record(name.clone(), result.to_vec()))));
        // A module may tell it from what its command prints.
        let written = match task.get("changed_when") {
            Some(written) => self.conditions(&own, written).map(|it| self.with_changes_marked(it)),
            None => Ok(entry(result, "changed")?.clone()),
        };
        let holds = match written.and_then(|it| it.check_writable().map(|()| it)) {
            Ok(Expr::Const(holds)) if holds == false || is_command(action) => return None,
            Ok(holds) if cx.items.is_none() => holds,
            _ => {
                self.note(cx, "this counts as a change whenever it is applied; `changed_when` is not carried over");
                return None;
            }
        };
        Some(has_run(action, gate, address, result).binary("and", holds))
    }

    /// Whether one item of a loop counts as changed, if its result tells.
    pub(super) fn change_of_item(
        &mut self,
        cx: &Context,
        task: &Node,
        action: &Action,
        gate: &Gate,
        result: &[(String, Expr)],
    ) -> Option<Expr> {
        let is_guarded = ["creates", "removes"].iter().any(|key| action.arguments.get(key).is_some());
        let always_runs = is_command(action) && !is_guarded && gate.triggers.is_none();
        let is_look = is_among(&action.module, "stat slurp find");
        let Some(written) = task.get("changed_when") else {
            return (always_runs || is_look).then(|| always_runs.into());
        };
        let name = task.get("register").and_then(Node::text).unwrap_or_default();
        let own = cx.with(Layer::one(Rank::Loop, &name, Ok(Expr::Record(name.clone(), result.to_vec()))));
        let holds = self.conditions(&own, written).ok().filter(|it| it.check_writable().is_ok() && !it.uses_item());
        holds.filter(|it| always_runs || *it == false.into())
    }

    /// Converts a task that runs only after a change to something that no trigger can set off.
    pub(super) fn convert_marked(
        &mut self,
        action: &Action,
        gate: &Gate,
        mut convert: impl FnMut(&mut Self, &Gate) -> Carried<()>,
    ) -> Carried<()> {
        // A later task usually installs the package again, and two resources cannot disagree on one.
        let state = action.arguments.get("state").and_then(Node::text).unwrap_or_default();
        let is_removal = is_among(&action.module, "package apt dnf yum apk") && is_among(&state, "absent removed");
        match convert(self, gate) {
            Err(_) if gate.triggers.is_some() && !is_removal => {
                let gate = self.without_triggers(gate);
                convert(self, &gate)
            }
            outcome => outcome,
        }
    }

    /// The condition that a command succeeds, if its failure is ignored. Ansible notifies nothing after such a failure.
    pub(super) fn success(&mut self, cx: &Context, result: &[(String, Expr)]) -> Carried<Option<Expr>> {
        let failed = entry(result, "failed").filter(|it| **it != false.into() && entry(result, "rc").is_some());
        if failed.is_none() || !self.switch(cx, cx.keyword("ignore_errors"))? {
            return Ok(None);
        } else if cx.items.is_some() {
            self.note(cx, "this notifies its handlers even after a failure that is ignored");
            return Ok(None);
        }
        Ok(failed.cloned().map(Expr::negated))
    }

    /// A task that does nothing, and runs when `changed` holds. What is not known yet goes in its guard, since a
    /// `when` would need a second approval.
    pub(super) fn change_signal(&mut self, cx: &Context, changed: &Expr, gate: &Gate) -> Carried<Resource> {
        let (mut sources, mut holds) = (None, Vec::new());
        for part in changed.clone().conjuncts().into_iter().filter(|it| !gate.conditions.contains(it)) {
            match part {
                Expr::Changed(all) => sources = Some(all),
                other => holds.push(other),
            }
        }
        let guard = Expr::choose(Expr::all(holds), "true".into(), "false".into());
        let mut step = Step::command("true".into()).field("onlyif", Some(guard));
        let (mut conditions, mut triggers) = (gate.conditions.clone(), Vec::new());
        if let Some(sources) = sources {
            step.run_only_when_triggered()?;
            let (names, present) = self.triggers(cx, &sources)?;
            conditions.extend(present);
            triggers = names;
        }
        Ok(Resource { triggers, ..self.resource(cx, step, conditions, None)? })
    }
}
