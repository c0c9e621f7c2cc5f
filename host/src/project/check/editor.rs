//! A JSON Schema of the project file, for editors.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;

use crate::model::{Json, Kind, Manifest, PathRole};

/// The host's own keys. The lexicons' kinds and configs are added to it.
const BASE: &str = include_str!("editor.json");

pub fn editor_schema(manifests: &BTreeMap<String, Arc<Manifest>>) -> Json {
    let mut schema: Json = serde_json::from_str(BASE).expect("the base schema is JSON");
    let mut kinds = vec![json!({"const": "module", "description": "The resources of another project file."})];
    let mut rules = Vec::new();
    for (lexicon, manifest) in manifests {
        for (name, kind) in &manifest.kinds {
            let name = format!("{lexicon}.{name}");
            kinds.push(json!({"const": name, "description": kind.description}));
            let mut then = json!({"properties": {"with": embed(&mut schema, &name, &with_jinja_fields(kind))}});
            if !kind.on_machine {
                ["machine", "once", "run_on"].into_iter().for_each(|key| then["properties"][key] = false.into());
            }
            rules.push(json!({"if": {"properties": {"kind": {"const": name}}, "required": ["kind"]}, "then": then}));
        }
        let mut setting = json!({"description": manifest.description, "allOf": [{"$ref": "#/$defs/lexicon"}]});
        if let Some(config) = &manifest.config {
            setting["properties"] = json!({"config": embed(&mut schema, &format!("{lexicon}-config"), config)});
        }
        schema["properties"]["lexicons"]["properties"][lexicon] = setting;
    }
    let resource = &mut schema["$defs"]["resource"];
    resource["properties"]["kind"]["anyOf"] = kinds.into();
    resource["allOf"].as_array_mut().expect("the base schema has rules for modules").extend(rules);
    schema
}

/// The kind's schema, where a template field also takes `{ jinja: PATH, vars: {...} }`.
fn with_jinja_fields(kind: &Kind) -> Json {
    let mut schema = kind.schema.clone();
    for (pattern, _) in kind.paths.iter().filter(|(_, role)| **role == PathRole::Template) {
        if let Some(Json::Object(field)) = schema.pointer_mut(&pattern.replace('/', "/properties/")) {
            field.insert("type".into(), json!(["string", "object", "null"]));
            let names = json!({"type": "array", "items": {"type": "string"}});
            let keys = json!({"jinja": {"type": "string"}, "vars": {"type": "object"}, "undefined_if_null": names});
            field.insert("properties".into(), keys);
            field.insert("required".into(), json!(["jinja"]));
            field.insert("additionalProperties".into(), false.into());
        }
    }
    schema
}

/// Adds a lexicon's schema under `$defs`, and returns a reference to it.
fn embed(whole: &mut Json, name: &str, schema: &Json) -> Json {
    let (mut schema, home) = (schema.clone(), format!("#/$defs/{name}"));
    loosen(&mut schema, &home);
    whole["$defs"][name] = schema;
    json!({"anyOf": [{"$ref": home}, {"$ref": "#/$defs/expression"}]})
}

/// Lets an expression stand for any field or item, and a number or boolean for text, as the host does.
fn loosen(schema: &mut Json, home: &str) {
    let Some(rules) = schema.as_object_mut() else { return };
    rules.retain(|keyword, _| !matches!(keyword.as_str(), "$schema" | "$id"));
    for (keyword, rule) in rules {
        match (keyword.as_str(), rule) {
            ("$ref", Json::String(target)) if target.starts_with('#') => target.replace_range(..1, home),
            ("type", types)
                if *types == "string" || types.as_array().is_some_and(|all| all.contains(&"string".into())) =>
            {
                let mut all = types.as_array().cloned().unwrap_or_else(|| vec![types.clone()]);
                all.retain(|name| name != "number" && name != "boolean");
                *types = all.into_iter().chain(["number".into(), "boolean".into()]).collect();
            }
            ("properties" | "patternProperties", Json::Object(fields)) => {
                fields.values_mut().for_each(|field| loosen_part(field, home));
            }
            ("items" | "additionalProperties", part) => loosen_part(part, home),
            ("$defs" | "definitions", Json::Object(named)) => named.values_mut().for_each(|part| loosen(part, home)),
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Json::Array(parts)) => {
                parts.iter_mut().for_each(|part| loosen(part, home));
            }
            ("then" | "else", part) => loosen(part, home),
            _ => {}
        }
    }
}

fn loosen_part(part: &mut Json, home: &str) {
    if part.is_object() {
        loosen(part, home);
        let description = part.get("description").cloned();
        *part = json!({"anyOf": [part.take(), {"$ref": "#/$defs/expression"}]});
        if let Some(description) = description {
            part["description"] = description;
        }
    }
}
