//! A bound command as reviewers see it, with nothing of the checkout's location.

use serde_json::json;

use super::bind::{BoundCommand, Filled};
use super::launch::program_name;
use crate::broker::ResourceSession;
use crate::broker::environment::scalar_text;
use crate::broker::grant::{is_shell, slot_word};
use crate::model::{Json, REDACTED, Slot, Value, Word};

/// With more fixed options than this, a summary leaves them out.
const MOST_OPTIONS: usize = 2;
const LONGEST_TEXT: usize = 80;

pub fn show(session: &ResourceSession, bound: &BoundCommand) -> Value {
    let slots = Value::object(bound.shown.iter().map(|(name, value)| (*name, value.clone())));
    Value::object([("command", json!(bound.name).into()), ("program", program_name(session, bound)), ("slots", slots)])
}

/// The same for a call that makes an artifact. In a preview its inputs can
/// only hold stand-ins, so they count as unknown and no effect that uses the artifact can be performed.
pub fn show_origin(session: &ResourceSession, bound: &mut BoundCommand) -> Value {
    if session.setup.is_preview {
        let inputs = bound.template.slots.iter().filter(|(_, slot)| matches!(slot, Slot::Input { .. }));
        bound.shown.extend(inputs.map(|(name, _)| (name.as_str(), Value::unknown())));
    }
    show(session, bound)
}

/// Such as `tofu apply … <plan>`; for a shell, the command's name and what fills its slots.
pub fn summary(session: &ResourceSession, bound: &BoundCommand) -> String {
    let template = bound.template;
    let mut words = Vec::new();
    if is_shell(template) {
        words.push(bound.name.to_owned());
        let is_declared = |name: &&String| matches!(template.slots.get(*name), Some(Slot::Declared { .. }));
        let is_text = |name| matches!(template.slots.get(name), Some(Slot::Text { .. } | Slot::Texts { .. }));
        let arguments = template.args.iter().filter_map(slot_word).enumerate();
        let arguments = arguments.filter(|(_, word)| is_text(&word.slot) || is_declared(&&word.slot));
        // The first argument is what the script acts on, and needs no label.
        let arguments = arguments.map(|(i, word)| (if i == 0 { "" } else { word.prefix.as_str() }, &word.slot));
        let others = template.env.values().filter_map(slot_word).map(|word| &word.slot).chain(&template.stdin_slot);
        let mut seen = std::collections::BTreeSet::new();
        for (prefix, name) in arguments.chain(others.filter(is_declared).map(|name| ("", name))) {
            let texts = texts(bound, name).into_iter().filter(|text| !text.is_empty());
            words
                .extend(seen.insert(name).then_some(texts).into_iter().flatten().map(|text| format!("{prefix}{text}")));
        }
    } else {
        words.push(program_name(session, bound).json.as_str().unwrap_or(bound.name).to_owned());
        let is_option = |word: &&Word| matches!(word, Word::Literal(text) if text.starts_with('-'));
        let crowded = template.args.iter().filter(is_option).count() > MOST_OPTIONS;
        for word in &template.args {
            match word {
                _ if crowded && is_option(&word) => {
                    words.extend((!words.iter().any(|word| word == "…")).then(|| "…".into()))
                }
                Word::Literal(text) => words.push(start_of(text)),
                Word::Slot(word) => {
                    words.extend(
                        texts(bound, &word.slot).iter().map(|text| format!("{}{text}{}", word.prefix, word.suffix)),
                    );
                }
            }
        }
    }
    session.quote(&words.join(" "))
}

fn texts(bound: &BoundCommand, name: &str) -> Vec<String> {
    let placeholder = || format!("<{name}>");
    match (bound.slots.get(name), bound.shown.get(name)) {
        (_, Some(shown)) if shown.is_unknown_at("") => vec![placeholder()],
        (None | Some(Filled::Empty), _) => Vec::new(),
        (Some(Filled::Set), _) => vec![String::new()],
        (Some(Filled::Texts(_) | Filled::Declared { .. }), Some(shown)) => {
            let text = |at: &str, json: &Json| match scalar_text(json) {
                _ if shown.is_sensitive_at(at) => REDACTED.to_owned(),
                Some(text) => start_of(&text),
                None => placeholder(),
            };
            match &shown.json {
                Json::Array(items) => items.iter().enumerate().map(|(i, item)| text(&format!("/{i}"), item)).collect(),
                Json::Bool(set) => set.then(String::new).into_iter().collect(),
                json => vec![text("", json)],
            }
        }
        _ => vec![placeholder()],
    }
}

fn start_of(text: &str) -> String {
    let text = text.trim();
    let start: String = text.lines().next().unwrap_or_default().chars().take(LONGEST_TEXT).collect();
    if start.len() < text.len() { start + "…" } else { start }
}
