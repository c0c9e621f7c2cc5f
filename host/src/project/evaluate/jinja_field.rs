//! A template field that is written `{ jinja: PATH, vars: {...} }`.

use super::evaluator::{EvalMode, Evaluator, inherit_marks};
use super::layout::WrittenLayout;
use crate::model::{Json, Problem, Value, child_pointer, is_marked};
use crate::project::ansible::NO_VARIABLE;
use crate::project::ansible::template::{JinjaFault, JinjaTemplate};
use crate::project::definitions::frame::EvalFrame;
use crate::project::definitions::resource::ResourceDefinition;
use crate::project::syntax::json::type_name;
use crate::project::syntax::node::Underline;
use crate::project::syntax::source::{SourceFile, suggest};

const OPTIONAL: &str = "undefined_if_null";
const KEYS: [&str; 3] = ["jinja", "vars", OPTIONAL];

/// Leaves the path in the field's place, as the kind's schema expects, and gives the variables. None if the field is
/// not a map.
pub fn take_vars(
    eval: &mut Evaluator,
    resource: &ResourceDefinition,
    fields: &mut Value,
    pointer: &str,
) -> Option<Value> {
    let keys = fields.json.pointer(pointer)?.as_object()?.keys();
    let (field, reported) = (fields.get(pointer)?, eval.problems.len());
    let spot = |key: &str, underline| resource.field_spot(&child_pointer(pointer, key), underline);
    for key in keys.filter(|key| !KEYS.contains(&key.as_str()) && !field.is_sensitive_at("")) {
        eval.fail(suggest(spot(key, Underline::Key).problem(format!("unknown key `{key}` in a template")), key, KEYS));
    }
    if field.json["jinja"].as_str().is_none() && !field.is_unknown_at("/jinja") && eval.problems.len() == reported {
        let problem = spot("jinja", Underline::Value).problem("`jinja` must be the template's path");
        eval.fail(problem.hint("write `{ jinja: PATH, vars: {...} }`"));
    }
    let mut vars = field.get("/vars").unwrap_or_default();
    if !vars.json.is_object() && !vars.json.is_null() {
        eval.fail(
            spot("vars", Underline::Value).problem(format!("`vars` must be a map, not {}", type_name(&vars.json))),
        );
    }
    match serde_json::from_value::<Option<Vec<String>>>(field.json[OPTIONAL].clone()) {
        Ok(names) if !field.is_unknown_at(&child_pointer("", OPTIONAL)) || eval.mode != EvalMode::Live => {
            for name in names.unwrap_or_default() {
                if vars.json[&name].is_null() && !vars.is_unknown_at(&child_pointer("", &name)) {
                    vars.json.as_object_mut().and_then(|vars| vars.remove(&name));
                }
            }
        }
        _ => drop(eval.fail(spot(OPTIONAL, Underline::Value).problem(format!("`{OPTIONAL}` must be a list of names")))),
    }
    let inside = [pointer.to_owned()].into();
    fields.unknown.retain(|mark| !is_marked(&inside, mark));
    fields.sensitive.retain(|mark| !is_marked(&inside, mark));
    let is_usable =
        eval.problems.len() == reported && field.json["jinja"].is_string() && !field.is_sensitive_at("/jinja");
    *fields.json.pointer_mut(pointer)? = if is_usable { field.json["jinja"].clone() } else { Json::Null };
    fields.unknown.extend((!is_usable).then(|| pointer.to_owned()));
    Some(vars)
}

fn steps(pointer: &str) -> Vec<String> {
    pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect()
}

pub fn layout(eval: &mut Evaluator, resource: &ResourceDefinition, pointer: &str, frame: &EvalFrame) -> WrittenLayout {
    let steps = steps(&child_pointer(pointer, "vars"));
    resource.with().map_or(WrittenLayout::Other, |with| WrittenLayout::of(eval, with, frame, &steps))
}

/// What the field computes and from which names, in a form that can be compared.
pub fn computation(template: &JinjaTemplate, resource: &ResourceDefinition, pointer: &str) -> String {
    let written =
        resource.with().map(|with| steps(pointer).iter().fold(with, |node, step| node.get(step).unwrap_or(node)));
    format!("{} {:?}", template.digest(), written.map(|node| node.placed_references("")))
}

pub fn problem(template: &JinjaTemplate, fault: &JinjaFault) -> Problem {
    let file = &template.files[fault.file];
    let source = SourceFile::new(&file.name, &file.text);
    let start = source.line_start(fault.line);
    let length = file.text[start..source.line_start(fault.line + 1)].trim_end().len();
    source.spot(start..start + length).problem(format!("cannot render the template: {}", fault.reason))
}

/// Only the variables that the template reads make its result unknown or sensitive.
pub fn render(
    eval: &mut Evaluator,
    template: &JinjaTemplate,
    (resource, pointer): (&ResourceDefinition, &str),
    vars: &Value,
    frame: &EvalFrame,
) -> Value {
    if let Some(trust) = &eval.definitions.trust
        && !vars.sensitive.is_empty()
        && !trust.computations.contains(&computation(template, resource, pointer))
    {
        let (name, revision) = (&template.files[0].name, &trust.revision);
        return eval
            .withhold(format!("the template {name} computes with a secret in a way that `{revision}` does not"));
    }
    let mut value = Value::default();
    if vars.is_unknown_at("")
        || vars.is_unknown_at("/*")
        || !eval.problems.is_empty()
        || eval.mode == EvalMode::LiteralsOnly
    {
        inherit_marks(&mut value, vars);
        return Value { sensitive: value.sensitive, ..Value::unknown() };
    }
    let layout = layout(eval, resource, pointer, frame);
    let (result, used) = template.render(&|name| {
        let variable = vars.get(&child_pointer("", name))?;
        let arranged =
            if variable.is_known() { layout.field(name).arrange(&variable.json) } else { Err(String::new()) };
        Some(arranged.map_err(|reason| format!("the variable `{name}` cannot be used: {reason}")))
    });
    used.iter().filter_map(|name| vars.get(&child_pointer("", name))).for_each(|it| inherit_marks(&mut value, &it));
    if vars.is_sensitive_at("") || !value.is_known() {
        // It stops at the first unknown variable, and may go on to read any other.
        inherit_marks(&mut value, vars);
    }
    match result {
        _ if !value.is_known() => return value,
        Ok(text) => value.json = text.into(),
        Err(mut fault) => {
            if !value.sensitive.is_empty() && !fault.reason.starts_with(NO_VARIABLE) {
                fault.reason = "this line fails, and the reason could show a sensitive value".into();
            }
            return eval.fail(problem(template, &fault));
        }
    }
    eval.definitions.redactor.add_value(&value);
    value
}
