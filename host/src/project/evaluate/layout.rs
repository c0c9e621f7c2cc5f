//! How a value was written, which the value itself forgets: its maps are sorted.

use std::collections::HashMap;

use super::evaluator::Evaluator;
use crate::model::{Json, Value, sha256};
use crate::project::ansible::render::evaluate_expression;
use crate::project::ansible::template::has_markers;
use crate::project::ansible::value::{Py, PyResult, Shape};
use crate::project::definitions::frame::EvalFrame;
use crate::project::definitions::scope::ReferenceRoot;
use crate::project::limits;
use crate::project::syntax::expression::{Expression, Reference, ReferenceStep, TextPart};
use crate::project::syntax::json::scalar_text;
use crate::project::syntax::node::{YamlContent, YamlNode};

#[derive(Clone, Debug)]
pub enum WrittenLayout {
    /// A scalar, or something whose order cannot be traced.
    Other,
    /// A result that is not known yet, with a digest of the layouts that it is computed from.
    Awaited(#[expect(dead_code, reason = "fingerprints read it through `Debug`")] String),
    /// Text that Ansible would render in its turn.
    Jinja,
    List(Vec<WrittenLayout>),
    Map {
        entries: Vec<(String, WrittenLayout)>,
        is_ordered: bool,
    },
}

/// Follows a value back to where it was written.
struct LayoutFinder<'e, 'a> {
    eval: &'e mut Evaluator<'a>,
    /// By binding and steps. Without it, a chain of values that each read the last twice would never end.
    found: HashMap<(usize, Vec<String>), WrittenLayout>,
}

impl LayoutFinder<'_, '_> {
    fn of(&mut self, node: &YamlNode, frame: &EvalFrame, steps: &[String], depth: usize) -> WrittenLayout {
        let mut of = |node, steps| self.of(node, frame, steps, depth + 1);
        match (&node.content, steps.split_first()) {
            _ if depth > 2 * limits::EVALUATION_DEPTH => WrittenLayout::Other,
            (YamlContent::Literal(json), _) if json.as_str().is_some_and(has_markers) => WrittenLayout::Jinja,
            (YamlContent::Literal(_), _) => WrittenLayout::Other,
            (YamlContent::List(items), None) => WrittenLayout::List(items.iter().map(|item| of(item, &[])).collect()),
            (YamlContent::List(items), Some((step, rest))) => step
                .parse()
                .ok()
                .and_then(|at: usize| items.get(at))
                .map_or(WrittenLayout::Other, |item| of(item, rest)),
            (YamlContent::Map(entries), None) => WrittenLayout::Map {
                // Keys that `<<` merges in stand earlier in the file, and Ansible orders them differently.
                is_ordered: entries.is_sorted_by_key(|entry| entry.spot.span.start),
                entries: entries.iter().map(|entry| (entry.key.clone(), of(&entry.value, &[]))).collect(),
            },
            (YamlContent::Map(_), Some((step, rest))) => {
                node.get(step).map_or(WrittenLayout::Other, |part| of(part, rest))
            }
            (YamlContent::Text(text), _) => match text.parts.as_slice() {
                [TextPart::Expression(whole)] if whole.program.is_none() => {
                    self.behind(&whole.references[0], frame, steps, depth + 1).unwrap_or(WrittenLayout::Other)
                }
                [TextPart::Expression(whole)] => {
                    let layout = self.computed(node, whole, frame, depth + 1);
                    steps.iter().fold(&layout, |layout, step| layout.field(step)).clone()
                }
                parts if parts.iter().any(|it| matches!(it, TextPart::Plain(text) if has_markers(text))) => {
                    WrittenLayout::Jinja
                }
                _ => WrittenLayout::Other,
            },
        }
    }

    /// Computes the expression again as a template would, since that keeps the order of maps.
    fn computed(&mut self, node: &YamlNode, expression: &Expression, frame: &EvalFrame, depth: usize) -> WrittenLayout {
        let value = self.eval.value(node, frame);
        if value.is_known() && !holds_map(&value.json) {
            return WrittenLayout::Other;
        }
        let layout = |reference| self.behind(reference, frame, &[], depth).unwrap_or(WrittenLayout::Other);
        let layouts: Vec<_> = expression.references.iter().map(layout).collect();
        if !value.is_known() {
            return match layouts.iter().all(|layout| matches!(layout, WrittenLayout::Other)) {
                true => WrittenLayout::Other,
                false => WrittenLayout::Awaited(sha256(format!("{layouts:?}").as_bytes())),
            };
        }
        let known = |reference| self.eval.look_up(reference, frame).ok().filter(Value::is_known);
        let arguments: Vec<_> = expression.references.iter().map(known).collect();
        let result = evaluate_expression(expression.program.as_deref().unwrap_or_default(), &|name| {
            let position: usize = name.strip_prefix('_')?.parse().ok()?;
            Some(layouts.get(position)?.arrange(&arguments[position].as_ref()?.json))
        });
        // Some filters mean something else in a template, and then its order says nothing about this value.
        let same = result.ok().filter(|result| result.to_json().is_ok_and(|json| json == value.json));
        same.and_then(|result| WrittenLayout::of_result(&result).ok()).unwrap_or(WrittenLayout::Other)
    }

    fn behind(
        &mut self,
        reference: &Reference,
        frame: &EvalFrame,
        more: &[String],
        depth: usize,
    ) -> Option<WrittenLayout> {
        let definitions = self.eval.definitions;
        let steps = reference.steps.iter().map(|step| match step {
            ReferenceStep::Name(name) => Some(name.clone()),
            ReferenceStep::Computed(key) => scalar_text(&self.eval.expression(key, frame).json),
        });
        let steps = [steps.collect::<Option<Vec<_>>>()?, more.to_vec()].concat();
        let mut bound = |index: usize, steps: &[String]| {
            let (binding, key) = (&definitions.bindings[index], (index, steps.to_vec()));
            if !self.found.contains_key(&key) {
                let layout = self.of(&binding.node, &binding.frame, steps, depth);
                self.found.insert(key.clone(), layout);
            }
            self.found[&key].clone()
        };
        match (definitions.root_of(reference, frame.scope, frame.each_use()).ok()?, steps.split_first()) {
            (ReferenceRoot::Table { table, .. }, Some((name, rest))) => Some(bound(*table.get(name)?, rest)),
            (ReferenceRoot::Table { table, .. }, None) => Some(WrittenLayout::Map {
                entries: table.iter().map(|(name, index)| (name.clone(), bound(*index, &[]))).collect(),
                is_ordered: false,
            }),
            (ReferenceRoot::Each, Some((part, rest))) if part == "value" => {
                let origin = frame.each.as_ref()?.origin.as_ref()?;
                let steps = [&[origin.pointer[1..].replace("~1", "/").replace("~0", "~")], rest].concat();
                Some(self.of(&origin.for_each, &EvalFrame::of(frame.scope), &steps, depth))
            }
            _ => None,
        }
    }
}

fn holds_map(json: &Json) -> bool {
    json.is_object() || json.as_array().is_some_and(|items| items.iter().any(holds_map))
}

impl WrittenLayout {
    /// Of the part of `node` that `steps` lead to.
    pub fn of(eval: &mut Evaluator, node: &YamlNode, frame: &EvalFrame, steps: &[String]) -> Self {
        // The faults that matter are reported when the value itself is evaluated.
        let reported = eval.problems.len();
        let layout = LayoutFinder { eval, found: HashMap::new() }.of(node, frame, steps, 0);
        eval.problems.truncate(reported);
        layout
    }

    fn of_result(result: &Py) -> PyResult<Self> {
        Ok(match result.shape() {
            None => Self::Other,
            Some(Shape::Dict) => {
                let entry = |(key, part): &(Py, Py)| Ok((key.string()?, Self::of_result(part)?));
                let entries = result.unordered_pairs()?.iter().map(entry).collect::<PyResult<_>>()?;
                Self::Map { entries, is_ordered: result.is_ordered() }
            }
            Some(_) => Self::List(result.members()?.iter().map(Self::of_result).collect::<PyResult<_>>()?),
        })
    }

    pub fn field(&self, name: &str) -> &Self {
        let part = match self {
            Self::Map { entries, .. } => entries.iter().find(|(key, _)| key == name).map(|(_, part)| part),
            Self::List(items) => name.parse().ok().and_then(|at: usize| items.get(at)),
            Self::Awaited(_) => Some(self),
            Self::Other | Self::Jinja => None,
        };
        part.unwrap_or(&Self::Other)
    }

    /// The value that was written this way, as a template sees it.
    pub fn arrange(&self, json: &Json) -> PyResult {
        match (self, json) {
            (Self::Jinja, _) => Err("it holds Jinja, which is not rendered in values; write `${{ }}` there".into()),
            (Self::List(layouts), Json::Array(items)) if layouts.len() == items.len() => {
                Py::try_list(layouts.iter().zip(items).map(|(layout, item)| layout.arrange(item)))
            }
            (Self::Map { entries, is_ordered }, Json::Object(map)) if entries.len() == map.len() => {
                let pairs = entries.iter().map(|(key, layout)| Ok((key.as_str().into(), layout.arrange(&json[key])?)));
                Ok(Py::dict(pairs.collect::<PyResult<Vec<_>>>()?)?.ordered_if(*is_ordered))
            }
            _ => Py::from_json(json, false),
        }
    }
}
