//! What is said below a change's heading.

use std::collections::BTreeMap;

use super::diff;
use super::line::{Line, Tone};
use super::terminal::shorten;
use super::wording::{future, some_of};
use crate::model::{Action, Entry, Json, PlanChange, Value, split_address};

const LOSES_DATA: &str = "loses data";

#[derive(Clone, Copy, PartialEq)]
pub enum EffectDetail {
    /// One line for all of them.
    Summary,
    Full,
}

pub fn body(change: &PlanChange, detail: EffectDetail) -> Vec<Line> {
    if detail == EffectDetail::Summary && has_nothing_to_show(change) {
        let text = format!("nothing differs now; it is checked again after {}", upstreams(change));
        return comment(0, Tone::Faint, &text).collect();
    }
    let mut lines = remarks(change);
    for entry in &change.entries {
        describe_entry(change, entry, &mut lines);
    }
    if detail == EffectDetail::Full {
        lines.extend(effects(change));
    } else if !change.effects.is_empty() {
        let summaries: Vec<_> = change.effects.iter().map(|effect| shorten(&effect.summary, 100)).collect();
        lines.push(Line::remark(0, Tone::Faint, &format!("effects: {}", some_of(&summaries, 4))));
    }
    lines
}

/// Whether it is in the plan only because an upstream may undo it.
fn has_nothing_to_show(change: &PlanChange) -> bool {
    let is_as_declared = |entry: &Entry| {
        entry.before == entry.after && entry.details.is_empty() && entry.after.as_ref().is_none_or(|it| it.is_known())
    };
    change.conditional
        && !(change.preview || change.loses_data || change.reason.is_some() || change.moved_from.is_some())
        && !change.entries.is_empty()
        && change.entries.iter().all(is_as_declared)
}

fn upstreams(change: &PlanChange) -> String {
    if change.after.is_empty() { "its upstreams".into() } else { some_of(&change.after, 3) }
}

pub fn outputs(outputs: &BTreeMap<String, Value>) -> Vec<Line> {
    diff::show(&Value::object(outputs.clone()), 0)
}

fn comment(depth: usize, tone: Tone, text: &str) -> impl Iterator<Item = Line> {
    text.lines().map(move |line| Line::remark(depth, tone, &format!("# {line}")))
}

fn remarks(change: &PlanChange) -> Vec<Line> {
    let mut lines = Vec::new();
    let mut say = |tone, text: &str| lines.extend(comment(0, tone, text));
    if change.machine != split_address(&change.address).1 {
        say(Tone::Neutral, &format!("on machine {}", change.machine));
    }
    if let Some(previous) = &change.moved_from {
        say(Tone::Neutral, &format!("moved from {previous}"));
    }
    if let Some(reason) = &change.reason {
        say(Tone::Neutral, reason);
    }
    if change.action == Action::Deferred {
        say(Tone::Faint, "it will need an approval of its own");
    } else if change.conditional || change.preview {
        let upstream = upstreams(change);
        say(Tone::Faint, &format!("planned again after {upstream}; it can then do no more than is shown here"));
    }
    if change.loses_data {
        say(Tone::Danger, &format!("{LOSES_DATA}: needs --allow-data-loss {}", shell_words::quote(&change.address)));
    }
    lines
}

fn describe_entry(change: &PlanChange, entry: &Entry, lines: &mut Vec<Line>) {
    let detail = |name| entry.details.get(name).and_then(Json::as_str).filter(|text| !text.is_empty());
    if entry.details.get("remark") == Some(&Json::Bool(true)) && (&entry.before, &entry.after) == (&None, &None) {
        return lines.extend(comment(
            0,
            Tone::Neutral,
            &format!("{}: {}", entry.name, detail("note").unwrap_or_default()),
        ));
    }
    let drifted = entry.details.get("drift") == Some(&Json::Bool(true));
    let echoes_change = change.entries.len() == 1 && entry.action == change.action && (change.drift || !drifted);
    let has_heading = !echoes_change || !(entry.name.is_empty() || entry.name == change.address);
    if has_heading {
        let text = match (echoes_change, drifted) {
            (true, _) => entry.name.clone(),
            (false, true) if entry.action == Action::Keep => format!("{} has drifted", entry.name),
            (false, true) => format!("{} has drifted and {}", entry.name, future(entry.action)),
            (false, false) => format!("{} {}", entry.name, future(entry.action)),
        };
        let mut heading = Line::new(0, entry.action, &text);
        heading.alert = entry.loses_data.then_some(LOSES_DATA);
        lines.push(heading);
    }
    let depth = usize::from(has_heading);
    if let Some(previous) = detail("previous") {
        lines.extend(comment(depth, Tone::Neutral, &format!("moved from {previous}")));
    }
    lines.extend(comment(depth, Tone::Neutral, detail("note").unwrap_or_default()));
    match (entry.action, &entry.before, &entry.after) {
        // Nothing is removed or made, so signs would mislead.
        (Action::Forget | Action::Adopt | Action::Move | Action::Keep, Some(only), None)
        | (Action::Forget | Action::Adopt | Action::Move | Action::Keep | Action::Run, None, Some(only)) => {
            lines.extend(diff::show(only, depth));
        }
        _ => lines.extend(diff::compare(entry, depth)),
    }
}

pub fn effects(change: &PlanChange) -> Vec<Line> {
    let mut lines = Vec::new();
    for (index, effect) in change.effects.iter().enumerate() {
        let mut heading = Line::remark(0, Tone::Neutral, &format!("effect {}: {}", index + 1, effect.summary));
        heading.alert = effect.loses_data.then_some(LOSES_DATA);
        lines.push(heading);
        let mut call = Value::clone(&effect.call);
        let is_listed = !call.sensitive.iter().any(|at| at.starts_with("/gaps"));
        let gaps = call.json.as_object_mut().filter(|_| is_listed).and_then(|call| call.remove("gaps"));
        lines.extend(diff::show(&call, 1));
        let gaps = gaps.iter().filter_map(Json::as_object).flatten();
        lines.extend(gaps.map(|(at, source)| Line::remark(1, Tone::Neutral, &describe_gap(at, source))));
    }
    lines
}

/// Effects are counted from 1 here, as in their headings.
fn describe_gap(at: &str, source: &Json) -> String {
    let name = |pointer: &str| pointer.trim_start_matches('/').replace('/', ".");
    let Some(effect) = source["effect"].as_u64().map(|position| position + 1) else {
        return format!("{} is known after an upstream applies", name(at));
    };
    let part = match (source["header"].as_str(), source["field"].as_str().unwrap_or_default()) {
        (Some(header), _) => format!("the header {header} of "),
        (None, "") => String::new(),
        (None, field) => format!("{} in ", name(field)),
    };
    format!("{} comes from {part}the reply to effect {effect}", name(at))
}
