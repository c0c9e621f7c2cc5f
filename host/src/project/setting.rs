//! Reads the host's own keys as typed values. None means unknown, or a fault that has been reported.

use std::time::Duration;

use super::eval::{Eval, Mode, scalar_text, type_name};
use super::node::Node;
use super::scope::Frame;
use super::source::Spot;
use crate::model::{Json, Share, Value};

impl Eval<'_> {
    /// A value that is wholly known and not sensitive.
    pub fn plain(&mut self, node: &Node, frame: &Frame) -> Option<Json> {
        let reported = self.problems.len();
        let value = self.value(node, frame);
        if !value.sensitive.is_empty() {
            let problem = node.spot.problem("a sensitive value cannot be used here");
            self.fail(problem.hint("this setting shows in plans, state or command lines"));
            return None;
        }
        if !value.is_known() {
            self.wait_for(&node.spot, reported);
            return None;
        }
        Some(value.json)
    }

    /// Notes that a setting is unknown, unless that comes of a fault found since `reported`.
    pub fn wait_for(&mut self, spot: &Spot, reported: usize) {
        if self.mode == Mode::Early && self.problems.len() == reported {
            let problem = spot.problem("this must be known before anything is planned");
            self.fail(problem.hint("it can use `vars`, `locals`, `stack` and `env`, but no resource's outputs"));
        }
        self.awaited.get_or_insert_with(|| spot.clone());
    }

    pub fn typed<T>(
        &mut self,
        node: &Node,
        frame: &Frame,
        expected: &str,
        read: impl FnOnce(&Json) -> Option<T>,
    ) -> Option<T> {
        let json = self.plain(node, frame)?;
        let result = read(&json);
        if result.is_none() {
            let found = scalar_text(&json).map_or_else(|| type_name(&json).into(), |_| json.to_string());
            self.fail(node.spot.problem(format!("expected {expected}, not {found}")));
        }
        result
    }

    pub fn text(&mut self, node: &Node, frame: &Frame) -> Option<String> {
        self.typed(node, frame, "some text", |json| scalar_text(json).filter(|text| !text.is_empty()))
    }

    /// Text that may be sensitive or unknown.
    pub fn secret_text(&mut self, node: &Node, frame: &Frame) -> Value {
        let value = self.value(node, frame);
        match scalar_text(&value.json) {
            Some(text) => Value { json: text.into(), ..value },
            None if value.is_unknown_at("") => value,
            None => self.fail(node.spot.problem(format!("expected some text, not {}", type_name(&value.json)))),
        }
    }

    pub fn path(&mut self, node: &Node, frame: &Frame) -> Option<String> {
        self.text(node, frame).map(|path| node.spot.path(&path))
    }

    pub fn flag(&mut self, node: &Node, frame: &Frame) -> Option<bool> {
        self.typed(node, frame, "`true` or `false`", Json::as_bool)
    }

    pub fn number<T: TryFrom<u64>>(&mut self, node: &Node, frame: &Frame, expected: &str) -> Option<T> {
        self.typed(node, frame, expected, |json| scalar_text(json)?.parse::<u64>().ok()?.try_into().ok())
    }

    /// One name or a list of them, each with its place.
    pub fn names(&mut self, node: &Node, frame: &Frame) -> Option<Vec<(String, Spot)>> {
        let mut item = |item: &Node| {
            let names = self.typed(item, frame, "a name or a list of names", texts)?;
            Some(names.into_iter().map(|name| (name, item.spot.clone())).collect::<Vec<_>>())
        };
        let items: Vec<_> = node.items().iter().map(&mut item).collect();
        Some(items.into_iter().collect::<Option<Vec<_>>>()?.concat())
    }

    /// The names under `key`, if it is there and valid.
    pub fn names_at(&mut self, map: &Node, key: &str, frame: &Frame) -> Vec<(String, Spot)> {
        map.get(key).and_then(|node| self.names(node, frame)).unwrap_or_default()
    }

    /// A program and its arguments: a list, or text that is split as a shell would split it.
    pub fn command(&mut self, node: &Node, frame: &Frame) -> Option<Vec<String>> {
        self.typed(node, frame, "a command, as text with balanced quotes or as a list", |json| {
            let words = json.as_str().map_or_else(|| texts(json), |line| shell_words::split(line).ok());
            words.filter(|words| words.first().is_some_and(|program| !program.is_empty()))
        })
    }

    pub fn duration(&mut self, node: &Node, frame: &Frame) -> Option<Duration> {
        const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
        self.typed(node, frame, "a time with its unit, such as `90s` or `10m`, of at most a year", |json| {
            humantime::parse_duration(json.as_str()?).ok().filter(|time| !time.is_zero() && *time <= YEAR)
        })
    }

    pub fn bytes(&mut self, node: &Node, frame: &Frame) -> Option<u64> {
        self.typed(node, frame, "a size, such as `256MiB`", |json| parse_size(&scalar_text(json)?))
    }

    pub fn share(&mut self, node: &Node, frame: &Frame, least: usize) -> Option<Share> {
        self.typed(node, frame, &format!("a number from {least} up, or a share such as `25%`"), |json| {
            let text = scalar_text(json)?;
            match text.strip_suffix('%') {
                Some(percent) => percent.parse().ok().filter(|n| (least..=100).contains(n)).map(Share::Percent),
                None => text.parse().ok().filter(|n| *n >= least).map(Share::Count),
            }
        })
    }
}

pub fn texts(json: &Json) -> Option<Vec<String>> {
    match json {
        Json::Array(list) => list.iter().map(scalar_text).collect(),
        _ => Some(vec![scalar_text(json)?]),
    }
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
