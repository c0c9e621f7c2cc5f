//! What decides a declaration, in a form that can be compared between two versions of a project.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;

use super::eval::{Eval, Mode};
use super::expression::{Expression, Part, Reference, Step, Text};
use super::machine::Site;
use super::node::{Content, Node};
use super::scope::{Frame, Member, Root, TOP, Table};
use super::{DeclarationIndex, Instance, Project};
use crate::model::{Json, Value, digest_json};

impl Project {
    /// A digest for each id. It moves with all that the declaration says or uses, apart from the values of outputs
    /// and secrets, and not with comments, layout or the order of keys.
    pub fn outlines(&self) -> BTreeMap<&str, String> {
        let definitions = &self.definitions;
        let mut eval = Eval::new(definitions, Mode::Checking);
        eval.move_to(Some(Arc::new(Site::unknown(""))));
        let mut outliner = Outliner { eval, bindings: vec![String::new(); definitions.bindings.len()] };
        for index in &self.binding_order {
            let binding = &definitions.bindings[*index];
            let each =
                binding.frame.each.as_ref().filter(|each| !each.value.is_known()).and_then(|each| each.origin.as_ref());
            let each = each.map(|node| outliner.node(node, &Frame::of(binding.frame.scope)));
            outliner.bindings[*index] = digest(&json!([outliner.node(&binding.node, &binding.frame), each]));
        }
        let groups = definitions.machines.groups.iter();
        let machines: Vec<_> = groups
            .map(|group| digest(&json!([group.id, outliner.node(&group.body, &group.expansion.any_frame(TOP))])))
            .collect();
        let state = self.state.as_ref().map(|url| outliner.node(url, &Frame::default()));
        let mut outlines = BTreeMap::new();
        for (index, declaration) in self.declarations.iter().enumerate() {
            let resource = self.resource(index);
            let frame = resource.expansion.any_frame(resource.scope);
            let templates = resource.templates.iter().filter_map(|name| definitions.loaded_template(name));
            let templates: Vec<_> = templates.map(|text| outliner.text(&text, &frame)).collect();
            let ids = |all: &[DeclarationIndex]| {
                all.iter().map(|other| &self.declarations[*other].id).collect::<std::collections::BTreeSet<_>>()
            };
            let mut on: Vec<_> = resource.targets.groups(&definitions.machines).iter().map(|i| &machines[*i]).collect();
            on.sort();
            let outline = json!([
                outliner.node(&resource.body, &frame),
                templates,
                [&self.stack, &declaration.base],
                [ids(&declaration.upstream), ids(&declaration.triggers)],
                [&declaration.tags, &declaration.moved_from],
                [json!(on), json!(resource.targets.names())],
                self.lexicons.entry(&declaration.lexicon).map(|entry| outliner.node(&entry.value, &Frame::default())),
                state,
            ]);
            outlines.insert(declaration.id.as_str(), digest(&outline));
        }
        outlines
    }

    /// A declaration's instances with their fields, as far as those are known without outputs and secrets. One
    /// instance stands for all while they are unknown.
    pub fn foresee(&self, declaration: DeclarationIndex) -> Vec<(Instance, Value)> {
        let mut eval = Eval::new(&self.definitions, Mode::Checking);
        let placements = eval.placements_or_any(self.resource(declaration)).into_iter();
        let instances = placements.map(|placement| self.instance(declaration, placement));
        instances.map(|instance| (instance.clone(), self.fields(&mut eval, &instance))).collect()
    }
}

fn digest(outline: &Json) -> String {
    digest_json("lectern outline 1", outline)
}

/// Writes what is known as its value, and what is not as the way that it will be computed.
struct Outliner<'a> {
    eval: Eval<'a>,
    /// The digest of each binding's outline.
    bindings: Vec<String>,
}

impl Outliner<'_> {
    fn node(&mut self, node: &Node, frame: &Frame) -> Json {
        match &node.content {
            Content::Literal(json) => Json::clone(json),
            Content::List(items) => items.iter().map(|item| self.node(item, frame)).collect(),
            Content::Map(entries) => entries.iter().map(|entry| (&entry.key, self.node(&entry.value, frame))).collect(),
            Content::Text(text) => match self.eval.value(node, frame) {
                value if value.is_known() => value.json,
                _ => self.text(text, frame),
            },
        }
    }

    fn text(&mut self, text: &Text, frame: &Frame) -> Json {
        let mut part = |part: &Part| match part {
            Part::Plain(plain) => plain.as_str().into(),
            Part::Expression(expression) => self.expression(expression, frame),
            Part::Broken => Json::Null,
        };
        json!({"${{": text.0.iter().map(&mut part).collect::<Json>()})
    }

    fn expression(&mut self, expression: &Expression, frame: &Frame) -> Json {
        let references: Json = expression.references.iter().map(|reference| self.reference(reference, frame)).collect();
        json!([expression.program.as_deref().map(str::trim), references])
    }

    fn reference(&mut self, reference: &Reference, frame: &Frame) -> Json {
        if let Some(value) = self.eval.lookup(reference, frame).ok().filter(Value::is_known) {
            return json!({"value": value.json});
        }
        let mut step = |step: &Step| match step {
            Step::Name(name) => name.as_str().into(),
            Step::Computed(expression) => self.expression(expression, frame),
        };
        let steps: Json = reference.steps.iter().map(&mut step).collect();
        let named = |table: &Table, name: Option<&str>| -> Json {
            let entries = table.iter().filter(|(key, _)| name.is_none_or(|name| name == *key));
            entries.map(|(key, index)| (key, self.bindings[*index].as_str())).collect()
        };
        let definitions = self.eval.definitions;
        let behind = match definitions.root_of(reference, frame.scope, true) {
            Ok(Root::Table(table, _)) => named(table, reference.name(0)),
            Ok(Root::Member(Member::Module(_, scopes))) => {
                scopes.iter().map(|(key, scope)| (key, named(&definitions.scopes[*scope].outputs, None))).collect()
            }

            _ => Json::Null,
        };
        json!([reference.root, steps, behind])
    }
}
