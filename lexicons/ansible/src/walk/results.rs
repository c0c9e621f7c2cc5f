//! `register`.

use std::collections::BTreeMap;

use lectern_sdk::Json;

use super::tasks::{Action, Gate};
use super::{Condition, Context, Converter};
use crate::Carried;
use crate::read::yaml::Node;
use crate::values::expr::{Address, Expr, IS_REGISTERED, WHY_UNKNOWN, entry};
use crate::values::variables::{Rank, Values};

/// The parts of a result that can be written.
fn as_data(value: Expr) -> Option<Expr> {
    match value {
        Expr::Record(_, fields) => {
            let fields: BTreeMap<_, _> =
                fields.into_iter().filter_map(|(name, it)| Some((name, as_data(it)?))).collect();
            Some(Expr::map(fields))
        }
        other => other.check_writable().is_ok().then_some(other),
    }
}

impl Converter {
    /// The fields of a result that replaces an earlier one only if its task is `reached`.
    fn merged(&self, reached: &Expr, later: Vec<(String, Expr)>, earlier: &[(String, Expr)]) -> Vec<(String, Expr)> {
        let merge = |(key, later): (String, Expr)| {
            let value = match (later, entry(earlier, &key).cloned()) {
                (later @ Expr::Changed(_), Some(Expr::Changed(earlier))) => self.merged_change(reached, later, earlier),
                (Expr::Record(name, later), Some(Expr::Record(_, earlier))) => {
                    Expr::Record(name, self.merged(reached, later, &earlier))
                }
                (later, Some(earlier)) => Expr::choose(reached.clone(), later, earlier),
                (later, None) => later,
            };
            (key, value)
        };
        later.into_iter().map(merge).collect()
    }

    /// The same for `changed`, as a list of triggers where that says the same.
    fn merged_change(&self, reached: &Expr, later: Expr, mut earlier: Vec<Address>) -> Expr {
        earlier.retain(|source| self.may_run_if(source, &reached.clone().negated()));
        if earlier.is_empty() {
            later
        } else if earlier.iter().any(|source| self.may_run_if(source, reached)) {
            Expr::choose(reached.clone(), later, Expr::Changed(earlier))
        } else {
            Expr::Changed(earlier).binary("or", later)
        }
    }

    /// Makes the results of a loop into a list that can be passed whole. Any other value stays as it is.
    pub fn with_results_listed(&mut self, cx: &Context, value: Expr) -> Carried<Expr> {
        let Expr::Results(over, fields) = value else { return Ok(value) };
        let items = match &self.possible(cx, &over)[..] {
            [Json::Array(items)] if !items.is_empty() => items.clone(),
            _ => return self.listed_during_run(cx, *over, fields),
        };
        self.note(cx, "this lists the results for the items that the loop has now, with only their common fields");
        let result = |at: usize| Expr::result_of_item(fields.clone(), &at.to_string(), over.clone().part(at));
        Ok(Expr::list((0..items.len()).map(result).filter_map(as_data)))
    }

    fn listed_during_run(&mut self, cx: &Context, over: Expr, fields: Vec<(String, Expr)>) -> Carried<Expr> {
        let list = self.results_list(cx, over, fields)?;
        self.note(cx, "the results of this loop have only their common fields");
        Ok(list)
    }

    /// The `results` of a task with a loop. `fields` are those of one result.
    pub(super) fn loop_results(
        &mut self,
        cx: &Context,
        task: &Node,
        action: &Action,
        gate: &Gate,
        over: Expr,
        mut fields: Vec<(String, Expr)>,
    ) -> Option<Expr> {
        let changed = self.change_of_item(cx, task, action, gate, &fields);
        fields.extend(changed.map(|it| ("changed".into(), it)));
        if !gate.conditions.iter().any(Expr::uses_item) {
            return Some(Expr::Results(over.into(), fields));
        }
        // An item that is skipped has no instance to read, and its list may exist only under the other conditions.
        let reached = Expr::all(gate.conditions.iter().filter(|it| !it.uses_item()).cloned());
        let over = if self.bindings.may_be_missing(&over) || self.bindings.sources(&over).output {
            Expr::choose(reached, over, Expr::list([]))
        } else {
            over
        };
        self.results_list(cx, over, fields).ok()
    }

    pub(super) fn register(&mut self, cx: &Context, task: &Node, mut fields: Vec<(String, Expr)>) {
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
            Ok(Expr::Record(_, earlier)) => fields = self.merged(&reached, fields, &earlier),
            _ => fields.push((IS_REGISTERED.into(), reached)),
        }
        let result = Ok(Expr::Record(name.clone(), fields));
        self.remember(cx, Rank::SetFact, true.into(), Values::Computed(vec![(name, result)]));
    }

    /// What replaces the failing task at `stop` is what changes, as it is for the handlers.
    pub(super) fn register_stop(&mut self, cx: &Context, task: &Node, stop: Option<Address>) {
        let (Some(name), Some(stop), None) =
            (task.get("register").and_then(Node::text), stop, task.get("changed_when"))
        else {
            return self.register_unknown(cx, task);
        };
        let cause = format!("`{name}` comes from the task at {}, which is not converted", cx.place);
        self.register(
            cx,
            task,
            vec![("changed".into(), Expr::Changed(vec![stop])), (WHY_UNKNOWN.into(), cause.into())],
        );
    }

    pub(super) fn register_unknown(&mut self, cx: &Context, task: &Node) {
        let Some(name) = task.get("register").and_then(Node::text) else { return };
        let unknown = Err(format!("`{name}` comes from the task at {}, which is not converted", cx.place));
        self.remember(cx, Rank::SetFact, true.into(), Values::Computed(vec![(name, unknown)]));
    }
}
