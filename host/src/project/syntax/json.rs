//! JSON values as text, and their types in words.

use crate::model::Json;

pub fn scalar_text(json: &Json) -> Option<String> {
    match json {
        Json::String(text) => Some(text.clone()),
        Json::Number(_) | Json::Bool(_) => Some(json.to_string()),
        _ => None,
    }
}

pub fn type_name(json: &Json) -> &'static str {
    match json {
        Json::Null => "null",
        Json::Bool(_) => "a boolean",
        Json::Number(_) => "a number",
        Json::String(_) => "text",
        Json::Array(_) => "a list",
        Json::Object(_) => "a map",
    }
}

pub fn texts(json: &Json) -> Option<Vec<String>> {
    match json {
        Json::Array(list) => list.iter().map(scalar_text).collect(),
        _ => Some(vec![scalar_text(json)?]),
    }
}
