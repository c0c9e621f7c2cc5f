//! Keeps the values of Secrets out of plans, state and messages.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lectern_sdk::{Json, Problem, Result, Value, json};

use crate::declared::{self, FIELD, child};

const SECTIONS: [&str; 2] = ["data", "stringData"];
/// A shorter text turns up in any message by chance.
const SHORTEST_SCRUBBED: usize = 4;

fn entries(section: &Json) -> impl Iterator<Item = (&String, &Json)> {
    section.as_object().into_iter().flatten()
}

/// Moves `stringData` into `data`, and marks each value. The server does not track which keys came from `stringData`,
/// so one that was dropped from there would stay for ever.
pub fn encode(secret: &mut Value) -> Result<(), String> {
    let (mut data, mut unknown) = (serde_json::Map::new(), Vec::new());
    let is_unknown = |at: &str| secret.unknown.iter().any(|mark| mark == at);
    for section in SECTIONS {
        let (at, given) = (child("", section), &secret.json[section]);
        if !given.is_object() && !given.is_null() {
            return Err(format!("a Secret's `{section}` must be a map"));
        }
        unknown.extend(is_unknown(&at).then(|| "/data".to_owned()));
        for (key, value) in entries(given) {
            let encoded = match value {
                _ if is_unknown(&child(&at, key)) => {
                    unknown.push(child("/data", key));
                    Json::Null
                }
                Json::Null => "".into(),
                Json::String(text) if section == "stringData" => BASE64_STANDARD.encode(text).into(),
                Json::String(text) => {
                    let joined = text.replace(['\r', '\n'], "");
                    BASE64_STANDARD.decode(&joined).map_err(|_| {
                        format!("`data.{key}` of a Secret is not base64; plain text goes under `stringData`")
                    })?;
                    joined.into()
                }
                _ => return Err(format!("`{section}.{key}` of a Secret must be text, so put it in quotes")),
            };
            data.insert(key.clone(), encoded);
        }
    }
    SECTIONS.iter().for_each(|section| declared::remove(secret, &child("", section)));
    if unknown.iter().any(|at| at == "/data") {
        secret.json["data"] = Json::Null;
        secret.unknown.push("/data".into());
    } else if !data.is_empty() {
        secret.json["data"] = data.into();
        secret.unknown.extend(unknown);
    }
    hide(secret);
    Ok(())
}

/// Marks all that may repeat a value.
pub fn hide(secret: &mut Value) {
    let values = SECTIONS.iter().flat_map(|it| entries(&secret.json[it]).map(|(key, _)| child(&child("", it), key)));
    let annotations = entries(&secret.json["metadata"]["annotations"]);
    let echoes = annotations.filter(|(_, value)| value.as_str().is_some_and(|text| scrub(&secret.json, text) != text));
    let marks: Vec<_> = values.chain(echoes.map(|(name, _)| child("/metadata/annotations", name))).collect();
    secret.sensitive.extend(marks);
    secret.sensitive.sort();
    secret.sensitive.dedup();
}

pub fn scrub(secret: &Json, text: &str) -> String {
    let mut spellings = Vec::new();
    for encoded in entries(&secret["data"]).filter_map(|(_, value)| value.as_str()) {
        let plain = String::from_utf8_lossy(&BASE64_STANDARD.decode(encoded).unwrap_or_default()).trim().to_owned();
        let quoted = json!(plain).to_string();
        if plain.len() >= SHORTEST_SCRUBBED {
            spellings.extend([encoded.to_owned(), quoted[1..quoted.len() - 1].to_owned(), plain]);
        }
    }
    spellings.sort_by_key(|spelling| std::cmp::Reverse(spelling.len()));
    spellings.iter().fold(text.into(), |text, spelling| text.replace(spelling, "(sensitive)"))
}

/// State and saved plans hold a declaration as it is written, apart from what comes from `secrets`.
pub fn refuse_plain_values(desired: &Value, plain_keys: &[String]) -> Result<()> {
    for section in SECTIONS {
        for (key, value) in entries(&desired.json["manifest"][section]) {
            let at = child(&child(FIELD, section), key);
            if !(value.is_null() || value == "" || desired.has_sensitive(&at) || plain_keys.contains(key)) {
                let message =
                    format!("`{section}.{key}` of this Secret is plain text, which state and plans would hold");
                let hint = format!("take it from `secrets`, or if it is not secret, add `plain_keys: [{key}]`");
                return Err(Problem::invalid(message).hint(hint));
            }
        }
    }
    Ok(())
}

/// Takes the marks off the values that the user calls plain, unless they come from a secret all the same.
pub fn show_plain_values(secret: &mut Value, desired: &Value, plain_keys: &[String]) {
    let is_sensitive = |key: &str| SECTIONS.iter().any(|it| desired.has_sensitive(&child(&child(FIELD, it), key)));
    let open: Vec<_> = plain_keys.iter().filter(|key| !is_sensitive(key)).map(|key| child("/data", key)).collect();
    secret.sensitive.retain(|at| !open.contains(at));
}
