//! From `when`, `count`, `for_each` and `key` to instances.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::evaluator::Evaluator;
use super::setting;
use crate::model::{Json, Problem, Value, child_pointer};
use crate::project::definitions::expansion::Expansion;
use crate::project::definitions::frame::{Each, EvalFrame, ForEachItem};
use crate::project::limits;
use crate::project::syntax::json::{scalar_text, type_name};
use crate::project::syntax::node::YamlNode;
use crate::project::syntax::source::Spot;

/// A frame for each instance whose `when` holds.
pub fn frames(eval: &mut Evaluator, expansion: &Expansion, scope: usize) -> Option<Vec<EvalFrame>> {
    let mut kept = Vec::new();
    if expansion.repeated_over().is_some() && expansion.when.as_ref().is_some_and(|when| when.mentions("each")) {
        for frame in keys(eval, expansion, scope)? {
            kept.extend(holds(eval, expansion, &frame)?.then_some(frame));
        }
    } else if holds(eval, expansion, &EvalFrame::of(scope))? {
        // A condition that needs no key comes first, as it may guard what `for_each` reads.
        kept = keys(eval, expansion, scope)?;
    }
    // Only now, so that `when` can choose among items with one key.
    if let Some(problem) = expansion.key.as_ref().and_then(|node| shared_key(node, &kept)) {
        eval.fail(problem);
        return None;
    }
    Some(kept)
}

fn shared_key(node: &YamlNode, frames: &[EvalFrame]) -> Option<Problem> {
    let mut seen = HashMap::new();
    frames.iter().find_map(|frame| {
        let (key, index) = (frame.key()?, frame.each.as_ref()?.origin.as_ref()?.index);
        let first = seen.insert(key, index)?;
        let problem = node.spot.problem(format!("items {first} and {index} of `for_each` both have the key `{key}`"));
        Some(problem.hint("use something that differs for each item, or join two fields; items count from 0"))
    })
}

fn holds(eval: &mut Evaluator, expansion: &Expansion, frame: &EvalFrame) -> Option<bool> {
    expansion.when.as_ref().map_or(Some(true), |when| setting::flag(eval, when, frame))
}

/// A frame for each key, whatever `when` says.
pub fn keys(eval: &mut Evaluator, expansion: &Expansion, scope: usize) -> Option<Vec<EvalFrame>> {
    let all = match (&expansion.for_each, &expansion.count) {
        (Some(node), _) => for_each(eval, node, expansion.key.as_ref(), scope)?,
        (_, Some(node)) => {
            let count = setting::number(eval, node, &EvalFrame::of(scope), "a whole number from 0 up")?;
            within_limit(eval, count, node)?;
            (0..count).map(|index| Each::new(Json::from(index).into(), Json::from(index).into(), index, None)).collect()
        }
        _ => return Some(vec![EvalFrame::of(scope)]),
    };
    Some(all.into_iter().map(|each| EvalFrame { scope, each: Some(each) }).collect())
}

fn for_each(
    eval: &mut Evaluator,
    node: &YamlNode,
    key_node: Option<&YamlNode>,
    scope: usize,
) -> Option<Vec<Arc<Each>>> {
    let reported = eval.problems.len();
    let whole = eval.value(node, &EvalFrame::of(scope));
    // Only a list of scalars is keyed by its items.
    let (places, keyed_by_item): (Vec<Json>, _) = match &whole.json {
        _ if whole.is_sensitive_at("") => {
            eval.fail(sensitive_key(node));
            return None;
        }
        _ if whole.is_unknown_at("") => {
            match whole.sensitive.is_empty() {
                true => eval.wait_for(&node.spot, reported),
                false => drop(eval.fail(sensitive_key(node))),
            }
            return None;
        }
        Json::Object(map) => (map.keys().map(|key| key.as_str().into()).collect(), false),
        Json::Array(list) => {
            ((0..list.len()).map(Json::from).collect(), !list.iter().any(|item| item.is_object() || item.is_array()))
        }
        other => {
            eval.fail(node.spot.problem(format!("`for_each` needs a list or a map, not {}", type_name(other))));
            return None;
        }
    };
    within_limit(eval, places.len(), node)?;
    let (mut all, mut seen) = (Vec::new(), HashSet::new());
    for (index, place) in places.into_iter().enumerate() {
        let pointer = child_pointer("", &scalar_text(&place)?);
        let value = whole.get(&pointer).unwrap_or_default();
        let key = if keyed_by_item { value.clone() } else { place.into() };
        let item = ForEachItem { for_each: node.clone(), pointer, index, key: key_node.cloned(), default_key: key };
        if let Some(key_node) = key_node {
            let key = computed_key(eval, key_node, &item.key_frame(scope, &value), index)?;
            all.push(item.each(key, value));
            continue;
        }
        let key = &item.default_key;
        let problem = match scalar_text(&key.json).filter(|text| !text.is_empty()) {
            _ if !key.sensitive.is_empty() => sensitive_key(node),
            _ if !key.is_known() => {
                eval.wait_for(&node.spot, reported);
                return None;
            }
            None => node.spot.problem("a `for_each` key cannot be empty"),
            Some(text) if !seen.insert(text.clone()) => {
                node.spot.problem(format!("`for_each` has the key `{text}` twice"))
            }
            Some(_) => {
                all.push(item.each(key.clone(), value));
                continue;
            }
        };
        eval.fail(problem);
        return None;
    }
    Some(all)
}

fn computed_key(eval: &mut Evaluator, node: &YamlNode, frame: &EvalFrame, index: usize) -> Option<Value> {
    let reported = eval.problems.len();
    let key = eval.value(node, frame);
    let faulty = |what: &str| node.spot.problem(format!("the key of item {index} of `for_each` {what}"));
    let problem = match &key.json {
        _ if !key.sensitive.is_empty() => {
            faulty("is sensitive").hint("keys show in addresses; make it from a part of the item that is no secret")
        }
        _ if key.is_unknown_at("") => {
            eval.wait_for(&node.spot, reported);
            return None;
        }
        Json::Array(_) | Json::Object(_) => faulty(&format!("must be text or a number, not {}", type_name(&key.json)))
            .hint("pick one field, as in `${{ each.value.name }}`"),
        json if scalar_text(json).is_none_or(|text| text.is_empty()) => {
            faulty("is empty").hint("every item needs a key of its own; items count from 0")
        }
        _ => return Some(key),
    };
    eval.fail(problem);
    None
}

fn sensitive_key(node: &YamlNode) -> Problem {
    let problem = node.spot.problem("a sensitive value cannot be a `for_each` key");
    problem.hint("keys show in addresses; use a map with plain keys and sensitive values")
}

fn within_limit(eval: &mut Evaluator, count: usize, node: &YamlNode) -> Option<()> {
    if count > limits::INSTANCES {
        eval.fail(too_many(&node.spot));
    }
    (count <= limits::INSTANCES).then_some(())
}

pub fn too_many(spot: &Spot) -> Problem {
    spot.problem(format!("the project expands past the limit of {} instances", limits::INSTANCES))
}
