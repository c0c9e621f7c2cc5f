//! An example project with one resource of each kind, for the conformance kit.

use serde_json::json;

use super::LexiconDraft;
use super::fields::{FieldDraft, FieldType};
use super::kind::{KindDraft, SECRET_WORDS};
use super::resource::{placeholder, placeholders, without_slash};
use super::words::{quoted, snake};
use crate::model::Json;

pub fn project(draft: &LexiconDraft) -> String {
    let mut text =
        "stack: example\nsecrets:\n  # `lectern lexicon test` sets this variable, then looks for its value in \
                    plans, logs and state.\n  token: { env: LECTERN_TEST_SECRET }\nresources:\n"
            .to_owned();
    for kind in &draft.kinds {
        text += &format!("  {}:\n    kind: {}.{}\n    with:\n", id(kind), draft.name, kind.name);
        for field in kind.fields.iter().filter(|field| field.is_required || is_secret(kind, field)) {
            let name = if snake(&field.name) == field.name { field.name.clone() } else { quoted(&field.name) };
            text += &format!("      {name}: {}\n", value(draft, kind, field));
        }
    }
    text
}

/// A kind's own name may be a word of the project file, such as `env`.
fn id(kind: &KindDraft) -> String {
    format!("my_{}", kind.name.replace('-', "_"))
}

fn is_secret(kind: &KindDraft, field: &FieldDraft) -> bool {
    let is_named_so = snake(&field.name).rsplit('_').next().is_some_and(|word| SECRET_WORDS.contains(&word));
    is_named_so && field.form == FieldType::Text && kind.write_only.contains(&field.name)
}

fn value(draft: &LexiconDraft, kind: &KindDraft, field: &FieldDraft) -> Json {
    if is_secret(kind, field) {
        return "${{ secrets.token }}".into();
    }
    from_parent(draft, kind, &field.name).unwrap_or_else(|| sample(field, &kind.name))
}

/// The value that the nearest kind above has in the same place of its path.
fn from_parent(draft: &LexiconDraft, kind: &KindDraft, name: &str) -> Option<Json> {
    let position = placeholders(&kind.collection).iter().position(|it| *it == name)?;
    let pattern = |path: &str| {
        Vec::from_iter(without_slash(path).split('/').map(|it| placeholder(it).map_or(it, |_| "*").to_owned()))
    };
    let is_above = |other: &&KindDraft| {
        pattern(&kind.collection).starts_with(&pattern(&other.item)) && position < placeholders(&other.item).len()
    };
    let parent = draft.kinds.iter().filter(is_above).min_by_key(|other| placeholders(&other.item).len())?;
    let places = placeholders(&parent.item);
    if position + 1 == places.len() {
        let output = places[position];
        let is_word = output.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let step = if is_word { format!(".{output}") } else { format!("[{}]", quoted(output)) };
        return Some(format!("${{{{ {}{step} }}}}", id(parent)).into());
    }
    parent.fields.iter().find(|field| field.name == places[position]).map(|field| value(draft, parent, field))
}

fn sample(field: &FieldDraft, kind: &str) -> Json {
    let is_plain = |text: &str| !text.contains("${{") && super::words::one_line(text) == text;
    match (&field.form, &field.example) {
        (FieldType::Text, _) if field.choices.first().is_some_and(|it| is_plain(it)) => json!(field.choices[0]),
        (FieldType::Text, Json::String(text)) if is_plain(text) => json!(text),
        (FieldType::Integer | FieldType::Number, number @ Json::Number(_)) => number.clone(),
        (FieldType::Text | FieldType::Any, _) => format!("lectern-test-{}", kind.replace('_', "-")).into(),
        (FieldType::Integer | FieldType::Number, _) => 1.into(),
        (FieldType::Boolean, _) => false.into(),
        (FieldType::List(_), _) => json!([]),
        (FieldType::Map(_), _) => json!({}),
        (FieldType::Object(fields), _) => {
            fields.iter().filter(|it| it.is_required).map(|it| (&it.name, sample(it, kind))).collect()
        }
    }
}
