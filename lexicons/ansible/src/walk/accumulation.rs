//! `set_fact` in a loop whose items differ between hosts, or are known only during the run.

use super::inline_loops::SO_FAR;
use super::tasks::Action;
use super::{Context, Converter};
use crate::Carried;
use crate::read::yaml::Node;
use crate::values::bindings::Sort;
use crate::values::expr::{Expr, NULL};
use crate::values::syntax::has_jinja;
use crate::values::variables::{Layer, Rank, Values};

/// The part of `state` for one variable. Null stands for undefined, if it started so.
fn variable_in(state: &Expr, position: usize, may_be_missing: bool) -> Expr {
    let value = state.clone().part(position);
    if may_be_missing { Expr::choose(value.clone().test("none"), Expr::Missing, value) } else { value }
}

impl Converter {
    /// Says whether the task can run at all.
    pub(super) fn accumulate(&mut self, outer: &Context, task: &Node, action: &Action) -> Carried<bool> {
        let (cx, repeat) = self.looped(outer, task);
        let (Some(repeat), Some(items)) = (repeat?, cx.items.clone()) else { return Err("it has no loop".into()) };
        let written: Vec<_> = action.arguments.entries().iter().filter(|(name, _)| name != "cacheable").collect();
        if action.free_form.is_some() || written.iter().any(|(name, _)| has_jinja(name)) {
            return Err("a variable's name must be known before the run".into());
        }
        let mut first = Vec::new();
        for (name, _) in &written {
            first.push(match self.variable(outer, name, true)? {
                Expr::Undefined(_) => Expr::Missing,
                value => self.with_changes_marked(value),
            });
        }
        let missing: Vec<_> = first.iter().map(|it| self.bindings.may_be_missing(it)).collect();
        let variables = |state: &Expr| {
            let names = written.iter().map(|(name, _)| name.clone()).enumerate();
            Vec::from_iter(names.map(|(at, name)| (name, variable_in(state, at, missing[at]))))
        };
        // As the latest `set_fact`, this gives way only to what Ansible ranks higher.
        let so_far = variables(&SO_FAR).into_iter().map(|(name, value)| (name, Ok(value)));
        self.lasting.push(Layer::new(Rank::SetFact, cx.scope, Values::Computed(so_far.collect())));
        let gate = self.gate(&cx);
        let next: Carried<Vec<_>> = written.iter().map(|(name, node)| self.value(&cx, node, name)).collect();
        self.lasting.pop();
        if gate.is_shut() {
            return Ok(false);
        }
        self.check_assignment(&cx, task)?;
        let (condition, next) = (self.with_changes_marked(gate.whole()?), self.with_changes_marked(Expr::list(next?)));
        let (by_item, for_all): (Vec<_>, Vec<_>) = condition.conjuncts().into_iter().partition(Expr::uses_item);
        let (state, runs) =
            (self.folded(&cx, items, &Expr::list(first), &Expr::all(by_item), &next)?, Expr::all(for_all));
        let name = format!("{}_after_loop", written.first().map_or("", |(name, _)| name));
        let state = Expr::choose(runs.clone(), state, NULL);
        let state = self.bindings.bind(cx.scope, &name, Sort::Computed, &cx.place, state);
        let mut values = Vec::new();
        for (name, mut value) in variables(&state) {
            if runs == true.into() {
                value = self.bindings.bind(cx.scope, &name, Sort::Computed, &cx.place, value);
            }
            values.push((name, Ok(value)));
        }
        if repeat.is_map {
            self.note(&cx, "this goes through the map in the order of its keys, not as it is written");
        }
        self.remember(&cx, Rank::SetFact, runs, Values::Computed(values));
        Ok(true)
    }
}
