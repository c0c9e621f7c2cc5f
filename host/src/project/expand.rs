//! `when`, `count` and `for_each`: from one declaration to its instances.

use std::collections::HashSet;
use std::sync::Arc;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::eval::{Eval, Mode, scalar_text, type_name};
use super::limits;
use super::machine::{Site, Targets};
use super::node::Node;
use super::resource::Resource;
use super::scope::Frame;
use crate::model::{Json, Problem, Value, child_pointer};

/// What would make an address ambiguous.
const ESCAPED_IN_KEYS: &AsciiSet = &CONTROLS.add(b'%').add(b'[').add(b']').add(b'@');

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Single,
    Counted,
    Keyed,
}

/// The value of `each`.
pub struct Each {
    pub key: String,
    pub value: Value,
    /// The `for_each` that it comes from.
    pub origin: Option<Node>,
}

impl std::fmt::Debug for Each {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.value.fmt(f)
    }
}

/// The keys that resources, modules and machines all take.
#[derive(Clone, Default)]
pub struct Expansion {
    pub when: Option<Node>,
    pub count: Option<Node>,
    pub for_each: Option<Node>,
}

impl Each {
    fn new(key: Json, value: Value, index: usize, origin: Option<&Node>) -> Arc<Self> {
        let text = scalar_text(&key).unwrap_or_default();
        let value = Value::object([("key", key.into()), ("value", value), ("index", Json::from(index).into())]);
        Arc::new(Self { key: text, value, origin: origin.cloned() })
    }
}

impl Expansion {
    pub fn read(body: &Node, problems: &mut Vec<Problem>) -> Self {
        // Left empty, these must not pass for left out: that would make resources that were not asked for.
        let [when, count, for_each] = ["when", "count", "for_each"].map(|key| body.entry(key));
        for empty in [when, count, for_each].into_iter().flatten().filter(|entry| entry.value.is_null()) {
            problems.push(empty.spot.problem(format!("`{}` has no value", empty.key)));
        }
        if let (Some(count), Some(_)) = (count, for_each) {
            problems.push(count.spot.problem("`count` and `for_each` cannot be used together"));
        }
        let [when, count, for_each] = ["when", "count", "for_each"].map(|key| body.get(key).cloned());
        Self { when, count, for_each }
    }

    pub fn shape(&self) -> Shape {
        match (&self.for_each, &self.count) {
            (Some(_), _) => Shape::Keyed,
            (_, Some(_)) => Shape::Counted,
            _ => Shape::Single,
        }
    }

    pub fn repeater(&self) -> Option<&Node> {
        self.for_each.as_ref().or(self.count.as_ref())
    }

    /// Stands for any one instance.
    pub fn any_frame(&self, scope: usize) -> Frame {
        Frame {
            scope,
            each: self.repeater().map(|_| Arc::new(Each { key: String::new(), value: Value::unknown(), origin: None })),
        }
    }
}

impl Frame {
    pub fn key(&self) -> Option<&str> {
        self.each.as_ref().map(|each| each.key.as_str())
    }

    /// `id`, with `[key]` if there is one.
    pub fn name(&self, id: &str) -> String {
        let escape = |c: char| match c.is_ascii() {
            true => utf8_percent_encode(c.encode_utf8(&mut [0; 4]), ESCAPED_IN_KEYS).to_string(),
            false => c.to_string(),
        };
        self.key().map_or_else(|| id.into(), |key| format!("{id}[{}]", key.chars().map(escape).collect::<String>()))
    }
}

impl Eval<'_> {
    /// A frame for each instance whose `when` holds.
    pub fn frames(&mut self, expansion: &Expansion, scope: usize) -> Option<Vec<Frame>> {
        // A condition that needs no key comes first, as it may guard what `for_each` reads.
        let mut per_key = false;
        expansion.when.iter().for_each(|when| when.references(&mut |reference| per_key |= reference.root == "each"));
        if !per_key || expansion.repeater().is_none() {
            return if self.holds(expansion, &Frame::of(scope))? {
                self.keys(expansion, scope)
            } else {
                Some(Vec::new())
            };
        }
        let mut kept = Vec::new();
        for frame in self.keys(expansion, scope)? {
            kept.extend(self.holds(expansion, &frame)?.then_some(frame));
        }
        Some(kept)
    }

    fn holds(&mut self, expansion: &Expansion, frame: &Frame) -> Option<bool> {
        expansion.when.as_ref().map_or(Some(true), |when| self.flag(when, frame))
    }

    /// A frame for each key, whatever `when` says.
    pub fn keys(&mut self, expansion: &Expansion, scope: usize) -> Option<Vec<Frame>> {
        let all = match (&expansion.for_each, &expansion.count) {
            (Some(node), _) => self.for_each(node, scope)?,
            (_, Some(node)) => {
                let count = self.number(node, &Frame::of(scope), "a whole number from 0 up")?;
                self.within_limit(count, node)?;
                (0..count).map(|index| Each::new(index.into(), Json::from(index).into(), index, None)).collect()
            }
            _ => return Some(vec![Frame::of(scope)]),
        };
        Some(all.into_iter().map(|each| Frame { scope, each: Some(each) }).collect())
    }

    fn for_each(&mut self, node: &Node, scope: usize) -> Option<Vec<Arc<Each>>> {
        let reported = self.problems.len();
        let whole = self.value(node, &Frame::of(scope));
        let part = |key: &str| whole.get(&child_pointer("", key)).unwrap_or_default();
        let pairs: Vec<(Value, Value)> = match &whole.json {
            _ if whole.is_unknown_at("") || whole.is_sensitive_at("") => vec![(whole.clone(), Value::default())],
            Json::Object(map) => map.keys().map(|key| (Json::from(key.as_str()).into(), part(key))).collect(),
            Json::Array(list) => {
                let by_position = list.iter().any(|item| item.is_object() || item.is_array());
                let key = |index: usize| if by_position { Json::from(index).into() } else { part(&index.to_string()) };
                (0..list.len()).map(|index| (key(index), part(&index.to_string()))).collect()
            }
            other => {
                self.fail(node.spot.problem(format!("`for_each` needs a list or a map, not {}", type_name(other))));
                return None;
            }
        };
        self.within_limit(pairs.len(), node)?;
        let (mut all, mut seen) = (Vec::new(), HashSet::new());
        for (index, (key, value)) in pairs.into_iter().enumerate() {
            let problem = match scalar_text(&key.json).filter(|text| !text.is_empty()) {
                _ if !key.sensitive.is_empty() => node
                    .spot
                    .problem("a sensitive value cannot be a `for_each` key")
                    .hint("keys show in addresses; use a map with plain keys and sensitive values"),
                _ if !key.is_known() => {
                    self.wait_for(&node.spot, reported);
                    return None;
                }
                None => node.spot.problem("a `for_each` key cannot be empty"),
                Some(text) if !seen.insert(text.clone()) => {
                    node.spot.problem(format!("`for_each` has the key `{text}` twice"))
                }
                Some(_) => {
                    all.push(Each::new(key.json, value, index, Some(node)));
                    continue;
                }
            };
            self.fail(problem);
            return None;
        }
        Some(all)
    }

    /// Computes `each.value` again if more of it may be known by now, or to trace it.
    pub fn refreshed(&mut self, frame: Frame) -> Frame {
        let is_stale = |value: &Value| !value.is_known() || (self.trace.is_some() && !value.sensitive.is_empty());
        let Some(each) = frame.each.as_ref().filter(|each| is_stale(&each.value)) else { return frame };
        self.volatile = true;
        let Some(origin) = each.origin.as_ref().filter(|_| self.mode == Mode::Live) else { return frame };
        let (whole, was) = (self.value(origin, &Frame::of(frame.scope)), &each.value.json);
        let index = was["index"].as_u64().unwrap_or_default() as usize;
        let place = if whole.json.is_array() { index.to_string() } else { each.key.clone() };
        let current =
            whole.get(&child_pointer("", &place)).map(|now| Each::new(was["key"].clone(), now, index, Some(origin)));
        Frame { each: current.or(frame.each), ..frame }
    }

    fn within_limit(&mut self, count: usize, node: &Node) -> Option<()> {
        if count > limits::INSTANCES {
            self.fail(too_many(&node.spot));
        }
        (count <= limits::INSTANCES).then_some(())
    }

    /// Each instance of a resource, with its machine.
    pub fn placements(&mut self, resource: &Resource) -> Option<Vec<(Frame, Arc<Site>)>> {
        let (expansion, mut all) = (&resource.expansion, Vec::new());
        let sites = match &resource.targets {
            Targets::Nowhere => Some(vec![Site::local()]),
            Targets::Named(targets, _) => self.sites(targets),
            Targets::Computed(node) => {
                for frame in self.frames(expansion, resource.scope)? {
                    let names = self.names(node, &frame)?;
                    let targets = self.targets(names);
                    all.extend(self.sites(&targets)?.into_iter().map(|site| (frame.clone(), site)));
                    if all.len() > limits::INSTANCES {
                        break;
                    }
                }
                Some(Vec::new())
            }
        };
        let Some(sites) = sites else {
            // With `when` false on whatever machine, there is nothing to wait for.
            self.move_to(Some(Arc::new(Site::unknown(""))));
            return self.frames(expansion, resource.scope)?.is_empty().then(Vec::new);
        };
        for site in sites {
            self.move_to(Some(site.clone()));
            all.extend(self.frames(expansion, resource.scope)?.into_iter().map(|frame| (frame, site.clone())));
            if all.len() > limits::INSTANCES {
                break;
            }
        }
        if all.len() > limits::INSTANCES {
            self.fail(too_many(&resource.spot));
            return None;
        }
        Some(all)
    }
}

pub fn too_many(spot: &super::source::Spot) -> Problem {
    spot.problem(format!("the project expands past the limit of {} instances", limits::INSTANCES))
}
