//! `when`, `count`, `for_each` and `key`, as written.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::frame::{Each, EachUse, EvalFrame};
use crate::model::{Problem, Result, Value};
use crate::project::syntax::node::YamlNode;

/// Gives each item of a resource's or module's `for_each` its key.
pub const KEY: &str = "key";

/// The same on a machine, whose `key` is its SSH key.
pub const FLEET_KEY: &str = "fleet_key";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repetition {
    Single,
    Counted,
    Keyed,
}

/// Instances by key. The one instance of what is not repeated has none.
pub type ByKey<T> = BTreeMap<Option<String>, T>;

/// The keys that resources, modules and machines all take.
#[derive(Clone, Default)]
pub struct Expansion {
    pub when: Option<YamlNode>,
    pub count: Option<YamlNode>,
    pub for_each: Option<YamlNode>,
    /// None also if it is faulty, which [`key_expression`] reports.
    pub key: Option<YamlNode>,
}

impl Expansion {
    /// `key_name` is [`KEY`] or [`FLEET_KEY`].
    pub fn read(body: &YamlNode, key_name: &str, problems: &mut Vec<Problem>) -> Self {
        // Left empty, these must not pass for left out: that would make resources that were not asked for.
        let [when, count, for_each] = ["when", "count", "for_each"].map(|key| body.entry(key));
        for empty in [when, count, for_each].into_iter().flatten().filter(|entry| entry.value.is_null()) {
            problems.push(empty.spot.problem(format!("`{}` has no value", empty.key)));
        }
        if let (Some(count), Some(_)) = (count, for_each) {
            problems.push(count.spot.problem("`count` and `for_each` cannot be used together"));
        }
        let [when, count, for_each] = ["when", "count", "for_each"].map(|key| body.get(key).cloned());
        Self { when, count, for_each, key: key_expression(body, key_name).ok().flatten().cloned() }
    }

    pub fn repetition(&self) -> Repetition {
        match (&self.for_each, &self.count) {
            (Some(_), _) => Repetition::Keyed,
            (_, Some(_)) => Repetition::Counted,
            _ => Repetition::Single,
        }
    }

    pub fn repeated_over(&self) -> Option<&YamlNode> {
        self.for_each.as_ref().or(self.count.as_ref())
    }

    pub fn each_use(&self) -> EachUse {
        if self.repeated_over().is_some() { EachUse::Allowed } else { EachUse::Refused }
    }

    /// Stands for any one instance.
    pub fn any_frame(&self, scope: usize) -> EvalFrame {
        EvalFrame {
            scope,
            each: self.repeated_over().map(|_| Arc::new(Each { key: None, value: Value::unknown(), origin: None })),
        }
    }
}

/// The expression under `name` that gives each item of `for_each` its key, if there is one.
pub fn key_expression<'a>(body: &'a YamlNode, name: &str) -> Result<Option<&'a YamlNode>> {
    let Some(entry) = body.entry(name) else { return Ok(None) };
    if body.entry("for_each").is_none() {
        let problem = entry.spot.problem(format!("`{name}` needs `for_each`"));
        return Err(problem.hint("it gives each item of `for_each` the key in its address"));
    }
    if !entry.value.mentions("each") && !entry.value.is_broken() {
        let problem = entry.spot.problem(format!("`{name}` must use `each`, or every item would have the same key"));
        return Err(problem.hint(format!("for example: `{name}: ${{{{ each.value.name }}}}`")));
    }
    Ok(Some(&entry.value))
}
