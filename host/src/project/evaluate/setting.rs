//! Reads the host's own keys as typed values. None means unknown, or a fault that has been reported.

use std::time::Duration;

use super::evaluator::Evaluator;
use crate::model::{Json, Share, Value};
use crate::project::definitions::frame::EvalFrame;
use crate::project::syntax::json::{scalar_text, texts, type_name};
use crate::project::syntax::node::YamlNode;
use crate::project::syntax::source::Spot;

/// A name, with the place where it was written.
#[derive(Clone)]
pub struct WrittenName {
    pub name: String,
    pub spot: Spot,
}

/// A value that is wholly known and not sensitive.
pub fn plain(eval: &mut Evaluator, node: &YamlNode, frame: &EvalFrame) -> Option<Json> {
    let reported = eval.problems.len();
    let value = eval.value(node, frame);
    if !value.sensitive.is_empty() {
        let problem = node.spot.problem("a sensitive value cannot be used here");
        eval.fail(problem.hint("this setting shows in plans, state or command lines"));
        return None;
    }
    if !value.is_known() {
        eval.wait_for(&node.spot, reported);
        return None;
    }
    Some(value.json)
}

pub fn typed<T>(
    eval: &mut Evaluator,
    node: &YamlNode,
    frame: &EvalFrame,
    expected: &str,
    read: impl FnOnce(&Json) -> Option<T>,
) -> Option<T> {
    let json = plain(eval, node, frame)?;
    let result = read(&json);
    if result.is_none() {
        let found = scalar_text(&json).map_or_else(|| type_name(&json).into(), |_| json.to_string());
        eval.fail(node.spot.problem(format!("expected {expected}, not {found}")));
    }
    result
}

pub fn text(eval: &mut Evaluator, node: &YamlNode, frame: &EvalFrame) -> Option<String> {
    typed(eval, node, frame, "some text", |json| scalar_text(json).filter(|text| !text.is_empty()))
}

/// Text that may be sensitive or unknown.
pub fn secret_text(eval: &mut Evaluator, node: &YamlNode, frame: &EvalFrame) -> Value {
    let value = eval.value(node, frame);
    match scalar_text(&value.json) {
        Some(text) => Value { json: text.into(), ..value },
        None if value.is_unknown_at("") => value,
        None => eval.fail(node.spot.problem(format!("expected some text, not {}", type_name(&value.json)))),
    }
}

pub fn path(eval: &mut Evaluator, node: &YamlNode, frame: &EvalFrame) -> Option<String> {
    text(eval, node, frame).map(|path| node.spot.path(&path))
}

pub fn flag(eval: &mut Evaluator, node: &YamlNode, frame: &EvalFrame) -> Option<bool> {
    typed(eval, node, frame, "`true` or `false`", Json::as_bool)
}

pub fn number<T: TryFrom<u64>>(eval: &mut Evaluator, node: &YamlNode, frame: &EvalFrame, expected: &str) -> Option<T> {
    typed(eval, node, frame, expected, |json| scalar_text(json)?.parse::<u64>().ok()?.try_into().ok())
}

/// One name or a list of them.
pub fn names(eval: &mut Evaluator, node: &YamlNode, frame: &EvalFrame) -> Option<Vec<WrittenName>> {
    let mut item = |item: &YamlNode| {
        let names = typed(eval, item, frame, "a name or a list of names", texts)?;
        Some(names.into_iter().map(|name| WrittenName { name, spot: item.spot.clone() }).collect::<Vec<_>>())
    };
    let items: Vec<_> = node.items().iter().map(&mut item).collect();
    Some(items.into_iter().collect::<Option<Vec<_>>>()?.concat())
}

/// The names under `key`, if it is there and valid.
pub fn names_at(eval: &mut Evaluator, map: &YamlNode, key: &str, frame: &EvalFrame) -> Vec<WrittenName> {
    map.get(key).and_then(|node| names(eval, node, frame)).unwrap_or_default()
}

/// A program and its arguments: a list, or text that is split as a shell would split it.
pub fn command(eval: &mut Evaluator, node: &YamlNode, frame: &EvalFrame) -> Option<Vec<String>> {
    typed(eval, node, frame, "a command, as text with balanced quotes or as a list", |json| {
        let words = json.as_str().map_or_else(|| texts(json), |line| shell_words::split(line).ok());
        words.filter(|words| words.first().is_some_and(|program| !program.is_empty()))
    })
}

pub fn duration(eval: &mut Evaluator, node: &YamlNode, frame: &EvalFrame) -> Option<Duration> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    typed(eval, node, frame, "a time with its unit, such as `90s` or `10m`, of at most a year", |json| {
        humantime::parse_duration(json.as_str()?).ok().filter(|time| !time.is_zero() && *time <= YEAR)
    })
}

pub fn bytes(eval: &mut Evaluator, node: &YamlNode, frame: &EvalFrame) -> Option<u64> {
    typed(eval, node, frame, "a size, such as `256MiB`", |json| parse_size(&scalar_text(json)?))
}

pub fn share(eval: &mut Evaluator, node: &YamlNode, frame: &EvalFrame, least: usize) -> Option<Share> {
    typed(eval, node, frame, &format!("a number from {least} up, or a share such as `25%`"), |json| {
        let text = scalar_text(json)?;
        match text.strip_suffix('%') {
            Some(percent) => percent.parse().ok().filter(|n| (least..=100).contains(n)).map(Share::Percent),
            None => text.parse().ok().filter(|n| *n >= least).map(Share::Count),
        }
    })
}

fn parse_size(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let factor = match unit.trim().to_lowercase().as_str() {
        "" | "b" => 1,
        "kb" => 1000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "k" | "kib" => 1 << 10,
        "m" | "mib" => 1 << 20,
        "g" | "gib" => 1 << 30,
        _ => return None,
    };
    number.parse::<u64>().ok()?.checked_mul(factor).filter(|size| *size > 0)
}
