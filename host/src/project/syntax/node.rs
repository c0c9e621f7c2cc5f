//! A YAML document whose parts know where they were written.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::expression::{InterpolatedText, Reference, TextPart};
use super::source::{Spot, suggest};
use crate::model::{Json, Problem, child_pointer};

/// Cheap to clone.
#[derive(Clone)]
pub struct YamlNode {
    pub spot: Spot,
    pub content: YamlContent,
}

#[derive(Clone)]
pub enum YamlContent {
    Literal(Arc<Json>),
    /// A string that holds expressions.
    Text(Arc<InterpolatedText>),
    List(Arc<[YamlNode]>),
    Map(Arc<[MapEntry]>),
}

#[derive(Clone)]
pub struct MapEntry {
    pub key: String,
    /// Of the key.
    pub spot: Spot,
    pub value: YamlNode,
}

/// Which half of `key: value` a problem points at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Underline {
    Key,
    /// The key still stands in for a value that is empty or takes up lines of its own.
    Value,
}

impl YamlNode {
    pub fn literal(json: Json, spot: Spot) -> Self {
        Self { spot, content: YamlContent::Literal(Arc::new(json)) }
    }

    /// Nothing in `json` is read as an expression.
    pub fn from_json(json: &Json, spot: &Spot) -> Self {
        let Json::Object(map) = json else { return Self::literal(json.clone(), spot.clone()) };
        let entry = |(key, part): (&String, _)| MapEntry {
            key: key.clone(),
            spot: spot.clone(),
            value: Self::from_json(part, spot),
        };
        Self { spot: spot.clone(), content: YamlContent::Map(map.iter().map(entry).collect()) }
    }

    /// Reads as unknown, in place of something whose fault has been reported.
    pub fn broken(spot: Spot) -> Self {
        Self { spot, content: YamlContent::Text(Arc::new(InterpolatedText { parts: vec![TextPart::Broken] })) }
    }

    /// Whether it is text with an expression whose fault has been reported.
    pub fn is_broken(&self) -> bool {
        let YamlContent::Text(text) = &self.content else { return false };
        text.parts.iter().any(|part| matches!(part, TextPart::Broken))
    }

    pub fn is_null(&self) -> bool {
        self.as_literal().is_some_and(Json::is_null)
    }

    pub fn as_literal(&self) -> Option<&Json> {
        match &self.content {
            YamlContent::Literal(json) => Some(json),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        self.as_literal()?.as_str()
    }

    pub fn is_map(&self) -> bool {
        matches!(self.content, YamlContent::Map(_))
    }

    /// None unless this is a map.
    pub fn entries(&self) -> &[MapEntry] {
        match &self.content {
            YamlContent::Map(entries) => entries,
            _ => &[],
        }
    }

    /// A list's items, or else the node alone.
    pub fn items(&self) -> &[YamlNode] {
        match &self.content {
            YamlContent::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn entry(&self, key: &str) -> Option<&MapEntry> {
        self.entries().iter().find(|entry| entry.key == key)
    }

    /// A key without a value counts as left out.
    pub fn get(&self, key: &str) -> Option<&YamlNode> {
        self.entry(key).map(|entry| &entry.value).filter(|value| !value.is_null())
    }

    /// The entries of what must be a map, or nothing at all.
    pub fn map(&self, what: &str, problems: &mut Vec<Problem>) -> &[MapEntry] {
        if !self.is_map() && !self.is_null() {
            problems.push(self.spot.problem(format!("{what} must be a map")).hint("write `name: value` lines"));
        }
        self.entries()
    }

    /// Checks that this is a map with no other keys than `known`.
    pub fn expect_keys(&self, what: &str, known: &[&str], problems: &mut Vec<Problem>) {
        for entry in self.map(what, problems).iter().filter(|entry| !known.contains(&entry.key.as_str())) {
            problems.push(entry.unknown_key(what, known));
        }
    }

    /// The place of the part at `pointer`, or of the nearest thing around it that was written. None for the node
    /// itself.
    pub fn spot_at(&self, pointer: &str, underline: Underline) -> Option<&Spot> {
        let (mut node, mut found) = (self, None);
        for segment in pointer.split('/').skip(1).map(|segment| segment.replace("~1", "/").replace("~0", "~")) {
            let next = match &node.content {
                YamlContent::Map(_) => node.entry(&segment).map(|entry| {
                    let spot = &entry.value.spot;
                    let use_key = underline == Underline::Key || spot.span.is_empty() || spot.written().contains('\n');
                    (&entry.value, if use_key { &entry.spot } else { spot })
                }),
                YamlContent::List(items) => {
                    segment.parse().ok().and_then(|i: usize| items.get(i)).map(|n| (n, &n.spot))
                }
                _ => None,
            };
            let Some((child, spot)) = next else { break };
            (node, found) = (child, Some(spot));
        }
        found
    }

    /// Whether a reference in it starts with this name.
    pub fn mentions(&self, root: &str) -> bool {
        let mut found = false;
        self.references(&mut |reference| found |= reference.root == root);
        found
    }

    pub fn computations(&self) -> Vec<String> {
        match &self.content {
            YamlContent::Literal(_) => Vec::new(),
            YamlContent::Text(text) => text.computations(),
            YamlContent::List(items) => items.iter().flat_map(Self::computations).collect(),
            YamlContent::Map(entries) => entries.iter().flat_map(|entry| entry.value.computations()).collect(),
        }
    }

    /// Each reference in it, with the pointer to the part that holds it.
    pub fn placed_references(&self, at: &str) -> BTreeSet<String> {
        let inside = |key: &str, node: &Self| node.placed_references(&child_pointer(at, key));
        match &self.content {
            YamlContent::List(items) => {
                items.iter().enumerate().flat_map(|(i, it)| inside(&i.to_string(), it)).collect()
            }
            YamlContent::Map(entries) => entries.iter().flat_map(|entry| inside(&entry.key, &entry.value)).collect(),
            _ => {
                let mut all = BTreeSet::new();
                self.references(&mut |reference| {
                    let steps = (0..reference.steps.len()).map(|position| reference.name(position));
                    all.insert(format!("{at:?} {} {:?}", reference.root, Vec::from_iter(steps)));
                });
                all
            }
        }
    }

    pub fn references<'a>(&'a self, visit: &mut impl FnMut(&'a Reference)) {
        match &self.content {
            YamlContent::Literal(_) => {}
            YamlContent::Text(text) => text.references(visit),
            YamlContent::List(items) => items.iter().for_each(|item| item.references(visit)),
            YamlContent::Map(entries) => entries.iter().for_each(|entry| entry.value.references(visit)),
        }
    }
}

impl MapEntry {
    pub fn unknown_key(&self, what: &str, known: &[&str]) -> Problem {
        suggest(self.spot.problem(format!("unknown key `{}` in {what}", self.key)), &self.key, known.iter().copied())
    }
}
