//! Arguments that are given as one variable.

use std::collections::BTreeSet;

use lectern_sdk::Json;

use super::tasks::Action;
use super::{Context, Converter};
use crate::read::yaml::{Content, Node};
use crate::{Carried, is_among};

/// What stands between the braces, if the text is one expression.
fn expression_in(node: &Node) -> Option<String> {
    let Content::Scalar(Json::String(text)) = &node.content else { return None };
    let inner = text.trim().strip_prefix("{{")?.strip_suffix("}}")?;
    (!inner.contains("{{")).then(|| inner.into())
}

impl Converter {
    /// The task's action, with an argument for each key that a map of arguments can have.
    pub(super) fn action(&mut self, cx: &Context, task: &Node) -> Carried<Action> {
        let mut action = Action::of(task)?;
        let takes_text = action.module.starts_with("include")
            || is_among(&action.module, "command shell raw script meta import_tasks import_role");
        let own = action.free_form.take_if(|node| !takes_text && expression_in(node).is_some());
        let mut spread = Vec::new();
        for node in task.get("args").filter(|args| !args.is_map()).into_iter().chain(&own) {
            let source = expression_in(node).ok_or("its `args` are neither a map nor one variable")?;
            let (inner, _) = self.looped(cx, task);
            if self.gate(&inner).is_shut() {
                continue;
            }
            let value = self.value(&inner, node, "")?;
            value.check_writable()?;
            let possible = self.possible(&inner, &value);
            let maps = possible.iter().map(Json::as_object).collect::<Option<Vec<_>>>();
            let maps = maps.filter(|maps| maps.iter().any(|map| !map.is_empty()));
            let maps = maps.ok_or("the names of its arguments must be known before the run")?;
            for key in maps.iter().flat_map(|map| map.keys()).collect::<BTreeSet<_>>() {
                if action.module == "set_fact" && !maps.iter().all(|map| map.contains_key(key)) {
                    return Err(format!("it sets `{key}` only in some cases"));
                }
                let part = format!("{{{{ ({source})[{}] | default(omit) }}}}", Json::from(&**key));
                spread.push((key.clone(), node.with_text(&part)));
            }
            self.note(cx, "this takes the arguments that its variable has now, so adding another has no effect");
        }
        spread.extend(action.arguments.entries().iter().cloned());
        action.arguments = action.arguments.with(Content::Map(spread.into()));
        Ok(action)
    }
}
