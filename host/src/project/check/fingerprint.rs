//! What decides a declaration, in a form that can be compared between two versions of a project.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use crate::model::{Json, Value, digest_json};
use crate::project::definitions::Definitions;
use crate::project::definitions::declaration::{Declaration, DeclarationIndex};
use crate::project::definitions::frame::{EachUse, EvalFrame};
use crate::project::definitions::machine::{MachineContext, MachineGroup};
use crate::project::definitions::resource::{JinjaField, ResourceDefinition};
use crate::project::definitions::scope::{BindingTable, Member, ReferenceRoot, TOP};
use crate::project::evaluate::evaluator::{EvalMode, Evaluator};
use crate::project::evaluate::jinja_field;
use crate::project::evaluate::placement::placements_or_any;
use crate::project::syntax::expression::{Expression, InterpolatedText, Reference, ReferenceStep, TextPart};
use crate::project::syntax::node::{YamlContent, YamlNode};

/// A digest for each id. It moves with all that the declaration says or uses, apart from the values of outputs
/// and secrets, and not with comments, layout or the order of keys.
pub fn fingerprints<'a>(definitions: &Definitions, declarations: &'a [Declaration]) -> BTreeMap<&'a str, String> {
    let mut describer = Describer::new(definitions);
    let groups = definitions.machines.groups.iter();
    let machines: Vec<_> = groups
        .map(|group| digest(&json!([group.id, describer.node(&group.body, &group.expansion.any_frame(TOP))])))
        .collect();
    let state = definitions.state.as_ref().map(|url| describer.node(url, &EvalFrame::default()));
    let mut all = BTreeMap::new();
    for (index, declaration) in declarations.iter().enumerate() {
        let resource = definitions.declared(index);
        let frame = resource.expansion.any_frame(resource.scope);
        let templates = resource.templates.iter().filter_map(|name| definitions.loaded_template(name));
        let mut templates: Vec<_> = templates.map(|text| describer.text(&text, &frame)).collect();
        templates.extend(resource.jinja_fields.iter().map(|field| describer.jinja(resource, field)));
        let ids = |all: &[DeclarationIndex]| all.iter().map(|other| &declarations[*other].id).collect::<BTreeSet<_>>();
        let mut on: Vec<_> = resource.machine_groups(&definitions.machines).iter().map(|i| &machines[*i]).collect();
        on.sort();
        let description = json!([
            describer.node(&resource.body, &frame),
            templates,
            [&definitions.stack, &declaration.base],
            [ids(&declaration.upstream), ids(&declaration.triggers)],
            [&declaration.tags, &declaration.moved_from],
            [json!(on), json!(resource.selection.names())],
            definitions
                .lexicons
                .entry(&declaration.lexicon)
                .map(|entry| describer.node(&entry.value, &EvalFrame::default())),
            state,
        ]);
        all.insert(declaration.id.as_str(), digest(&description));
    }
    all
}

/// For each template that the resource may name, a digest of its text and of all that it includes.
pub fn template_digests<'a>(definitions: &Definitions, resource: &'a ResourceDefinition) -> BTreeMap<&'a str, String> {
    let written = |part: &TextPart| match part {
        TextPart::Plain(plain) => json!(plain),
        TextPart::Expression(expression) => json!([expression.spot.written()]),
        TextPart::Broken => Json::Null,
    };
    let plain = resource.templates.iter().filter_map(|name| {
        Some((name.as_str(), digest(&definitions.loaded_template(name)?.parts.iter().map(written).collect())))
    });
    let names = resource.jinja_fields.iter().map(|field| field.template.as_str());
    plain.chain(names.filter_map(|name| Some((name, definitions.jinja_template(name)?.digest())))).collect()
}

/// A fingerprint for a setting that belongs to no resource.
pub fn setting_fingerprint(definitions: &Definitions, node: Option<&YamlNode>) -> Option<String> {
    Some(digest(&Describer::new(definitions).node(node?, &EvalFrame::default())))
}

fn digest(description: &Json) -> String {
    digest_json("lectern outline 1", description)
}

/// Writes what is known as its value, and what is not as the way that it will be computed.
struct Describer<'a> {
    eval: Evaluator<'a>,
    /// The digest of each binding's description.
    bindings: Vec<String>,
}

impl<'a> Describer<'a> {
    fn new(definitions: &'a Definitions) -> Self {
        let mut eval = Evaluator::new(definitions, EvalMode::Checking);
        eval.set_machine(Some(MachineContext::placeholder()));
        let mut describer = Self { eval, bindings: vec![String::new(); definitions.bindings.len()] };
        for index in &definitions.binding_order {
            let binding = &definitions.bindings[*index];
            let each = binding.frame.unknown_origin();
            let each = each.map(|node| describer.node(node, &EvalFrame::of(binding.frame.scope)));
            describer.bindings[*index] = digest(&json!([describer.node(&binding.node, &binding.frame), each]));
        }
        describer
    }

    fn node(&mut self, node: &YamlNode, frame: &EvalFrame) -> Json {
        match &node.content {
            YamlContent::Literal(json) => Json::clone(json),
            YamlContent::List(items) => items.iter().map(|item| self.node(item, frame)).collect(),
            YamlContent::Map(entries) => {
                entries.iter().map(|entry| (&entry.key, self.node(&entry.value, frame))).collect()
            }
            YamlContent::Text(text) => match self.eval.value(node, frame) {
                value if value.is_known() => value.json,
                _ => self.text(text, frame),
            },
        }
    }

    /// A Jinja template also sees the order in which its variables' keys were written.
    fn jinja(&mut self, resource: &ResourceDefinition, field: &JinjaField) -> Json {
        let mut eval = Evaluator::new(self.eval.definitions, EvalMode::Checking);
        let layouts = placements_or_any(&mut eval, resource).into_iter().map(|placement| {
            eval.set_machine(Some(placement.context));
            format!("{:?}", jinja_field::layout(&mut eval, resource, &field.pointer, &placement.frame))
        });
        let layouts: BTreeSet<_> = layouts.collect();
        json!([self.eval.definitions.jinja_template(&field.template).map(|template| template.digest()), layouts])
    }

    fn text(&mut self, text: &InterpolatedText, frame: &EvalFrame) -> Json {
        let mut part = |part: &TextPart| match part {
            TextPart::Plain(plain) => plain.as_str().into(),
            TextPart::Expression(expression) => self.expression(expression, frame),
            TextPart::Broken => Json::Null,
        };
        json!({"${{": text.parts.iter().map(&mut part).collect::<Json>()})
    }

    fn expression(&mut self, expression: &Expression, frame: &EvalFrame) -> Json {
        let references: Json = expression.references.iter().map(|reference| self.reference(reference, frame)).collect();
        json!([expression.program.as_deref().map(str::trim), references])
    }

    /// The entries under `machines:` that a reference may lead to. Those of `instances` bear on it by their tags.
    fn machines_behind(&mut self, reference: &Reference) -> Json {
        let machines = &self.eval.definitions.machines;
        let named = reference.name(0).filter(|_| reference.root != "instances").map(|name| machines.groups_for(name));
        let groups = machines.groups.iter().enumerate();
        let groups = groups.filter(|(index, _)| named.as_ref().is_none_or(|named| named.contains(index)));
        let mut describe = |group: &MachineGroup| {
            // Tags that themselves read `instances` would lead back here.
            let tags = group.body.get("tags").filter(|tags| !tags.mentions("instances"));
            let part = if reference.root == "instances" { tags } else { Some(&group.body) };
            json!([group.id, part.map(|part| self.node(part, &group.expansion.any_frame(TOP)))])
        };
        groups.map(|(_, group)| describe(group)).collect()
    }

    fn reference(&mut self, reference: &Reference, frame: &EvalFrame) -> Json {
        if let Some(value) = self.eval.look_up(reference, frame).ok().filter(Value::is_known) {
            return json!({"value": value.json});
        }
        let mut step = |step: &ReferenceStep| match step {
            ReferenceStep::Name(name) => name.as_str().into(),
            ReferenceStep::Computed(expression) => self.expression(expression, frame),
        };
        let steps: Json = reference.steps.iter().map(&mut step).collect();
        let named = |table: &BindingTable, name: Option<&str>| -> Json {
            let entries = table.iter().filter(|(key, _)| name.is_none_or(|name| name == *key));
            entries.map(|(key, index)| (key, self.bindings[*index].as_str())).collect()
        };
        let definitions = self.eval.definitions;
        let behind = match definitions.root_of(reference, frame.scope, EachUse::Allowed) {
            Ok(ReferenceRoot::MachineNames | ReferenceRoot::Machines | ReferenceRoot::Instances) => {
                self.machines_behind(reference)
            }
            Ok(ReferenceRoot::Table { table, .. }) => named(table, reference.name(0)),
            Ok(ReferenceRoot::Member(Member::Module { scopes, .. })) => scopes
                .iter()
                .map(|(key, scope)| (key.clone().unwrap_or_default(), named(&definitions.scopes[*scope].outputs, None)))
                .collect(),
            _ => Json::Null,
        };
        json!([reference.root, steps, behind])
    }
}
