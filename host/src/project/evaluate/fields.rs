//! Evaluates an instance's `with:`.

use std::collections::HashMap;

use super::evaluator::{EvalMode, Evaluator, inherit_marks};
use super::instance::ResourceInstance;
use super::lexicons::LinkedLexicons;
use super::{jinja_field, machines};
use crate::model::{Json, PathRole, Problem, Value, is_url, matching_pointers};
use crate::project::definitions::frame::EvalFrame;
use crate::project::definitions::machine::empty_map;
use crate::project::definitions::resource::ResourceDefinition;
use crate::project::syntax::node::Underline;
use crate::project::syntax::source::Spot;

pub fn evaluate_fields(eval: &mut Evaluator, linked: &LinkedLexicons, instance: &ResourceInstance) -> Value {
    let resource = eval.definitions.declared(instance.declaration);
    let frame = enter(eval, resource, instance);
    let mut fields = resource.with().map_or_else(empty_map, |with| eval.value(with, &frame));
    let (Some(kind), Some(schema)) = (linked.kind(resource), linked.kind_schemas.get(&resource.kind)) else {
        return fields;
    };
    if !fields.json.is_object() && !fields.is_unknown_at("") {
        return eval.fail(resource.spot_of("/with").problem("`with` must be a map"));
    }
    let mut jinja_vars = HashMap::new();
    for (pattern, _) in kind.paths.iter().filter(|(_, role)| **role == PathRole::Template) {
        for pointer in matching_pointers(&fields.json, pattern) {
            jinja_vars
                .extend(jinja_field::take_vars(eval, resource, &mut fields, &pointer).map(|vars| (pointer, vars)));
        }
    }
    for fault in schema.check(&mut fields, &format!("`{}`", resource.kind)) {
        let mut problem = fault.problem.at(resource.field_spot(&fault.pointer, fault.underline).location());
        problem.context.field = Some(fault.pointer).filter(|at| !at.is_empty() && !fields.is_sensitive_at(at));
        eval.problems.push(problem);
    }
    for (pattern, role) in &kind.paths {
        for pointer in matching_pointers(&fields.json, pattern) {
            let Some(written) = fields.json.pointer(&pointer).and_then(Json::as_str) else { continue };
            let spot = resource.field_spot(&pointer, Underline::Value);
            let path = spot.path(written);
            let replacement = match role {
                PathRole::Target if !instance.machine.is_local() || instance.context.is_placeholder => continue,
                PathRole::Location if is_url(written) => continue,
                PathRole::Template => {
                    let rendered = match jinja_vars.get(&pointer) {
                        Some(vars) => {
                            let is_found = resource.jinja_fields.iter().any(|field| field.template == path);
                            let template = eval.definitions.jinja_template(&path).filter(|_| is_found);
                            template.map(|it| jinja_field::render(eval, &it, (resource, &pointer), vars, &frame))
                        }
                        None => {
                            let text =
                                eval.definitions.loaded_template(&path).filter(|_| resource.templates.contains(&path));
                            text.map(|text| eval.interpolate(&text, &frame))
                        }
                    };
                    match rendered {
                        Some(value) => value,
                        None if let Some(reason) = eval.definitions.withheld_template(&path) => eval.withhold(reason),
                        None if eval.mode == EvalMode::Live => eval.fail(late_path(spot)),
                        None => Value::unknown(),
                    }
                }
                _ => Json::from(path).into(),
            };
            put(&mut fields, &pointer, replacement);
        }
    }
    fields
}

/// Moves to an instance.
fn enter(eval: &mut Evaluator, resource: &ResourceDefinition, instance: &ResourceInstance) -> EvalFrame {
    if eval.trace.is_some() && !instance.context.value.sensitive.is_empty() {
        eval.definitions.machines.group_of(&instance.member().name).map(|group| machines::in_group(eval, group));
    }
    eval.set_machine(Some(instance.context.clone()));
    eval.refreshed(EvalFrame { scope: resource.scope, each: instance.each.clone() })
}

fn put(whole: &mut Value, pointer: &str, part: Value) {
    let mut marks = Value::default();
    inherit_marks(&mut marks, &part);
    whole.unknown.extend(marks.unknown.first().map(|_| pointer.to_owned()));
    whole.sensitive.extend(marks.sensitive.first().map(|_| pointer.to_owned()));
    if let Some(place) = whole.json.pointer_mut(pointer) {
        *place = part.json;
    }
}

pub fn late_path(spot: &Spot) -> Problem {
    let problem = spot.problem("a template's path cannot depend on secrets or on a resource's outputs");
    problem.hint("the file is read before planning, to find what it refers to")
}
