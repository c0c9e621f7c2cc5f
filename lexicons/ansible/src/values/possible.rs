//! What values an expression can have, as far as the files tell. It decides which files are read and which kinds are
//! used; the expression itself still goes into the project.

use std::collections::BTreeSet;

use lectern_sdk::{Json, json};

use super::expr::{Expr, Op};
use crate::Carried;
use crate::read::paths;
use crate::walk::{Context, Converter};

/// Stands for unknown text, also within text.
pub const TEXT: &str = "\0";
pub const ANYTHING: &str = "\0any\0";
const UNDEFINED: &str = "\0undefined\0";
const MOST: usize = 256;

pub fn is_known(value: &Json) -> bool {
    match value {
        Json::String(text) => !text.contains(TEXT),
        Json::Array(items) => items.iter().all(is_known),
        Json::Object(map) => map.values().all(is_known),
        _ => true,
    }
}

pub fn is_text(value: &Json) -> bool {
    value.is_string() && value != ANYTHING
}

/// With [`TEXT`] for what is not known.
pub fn as_text(value: &Json) -> String {
    match value {
        Json::String(text) if is_text(value) => text.clone(),
        Json::Number(number) => number.to_string(),
        _ => TEXT.into(),
    }
}

/// As Ansible reads an argument that is a boolean.
pub fn as_flag(value: &Json) -> Option<bool> {
    match as_text(value).to_lowercase().as_str() {
        "yes" | "y" | "on" | "true" | "t" | "1" => Some(true),
        "no" | "n" | "off" | "false" | "f" | "0" => Some(false),
        _ => value.as_bool(),
    }
}

fn distinct(values: impl IntoIterator<Item = Json>) -> Vec<Json> {
    let mut seen = BTreeSet::new();
    values.into_iter().filter(|value| seen.insert(value.to_string())).collect()
}

impl Converter {
    /// Over all hosts and items, leaving out the cases in which it is undefined.
    pub fn possible(&self, cx: &Context, value: &Expr) -> Vec<Json> {
        let rows = self.possible_by_item(cx, value).into_iter().flatten().flatten();
        distinct(rows.filter(|value| value != UNDEFINED))
    }

    /// For each list that the loop may run over, the values for each of its items.
    pub fn possible_by_item(&self, cx: &Context, value: &Expr) -> Vec<Vec<Vec<Json>>> {
        let mut rows = Vec::new();
        for host in &cx.hosts {
            let lists = match cx.items.as_ref().filter(|_| value.uses_item()) {
                Some(items) => self.evaluate(items, *host, &Json::Null),
                None => vec![json!([])],
            };
            // Where the list is undefined, the loop has no items.
            let has_choice = lists.len() > 1;
            for list in lists.into_iter().filter(|list| !has_choice || list != UNDEFINED) {
                let items = match list {
                    // An item without fields shows what the defaults are.
                    Json::Array(items) if items.is_empty() => vec![json!({})],
                    Json::Array(items) => items,
                    _ => vec![ANYTHING.into(); 2],
                };
                rows.push(items.iter().map(|item| self.evaluate(value, *host, item)).collect());
            }
        }
        rows
    }

    /// The values in the cases in which `condition` may hold.
    pub fn possible_if(&self, cx: &Context, condition: Expr, value: &Expr) -> Vec<Json> {
        self.possible(cx, &Expr::choose(condition, value.clone(), Expr::Missing))
    }

    /// Its one value, if that is the same on all hosts.
    pub fn constant(&self, cx: &Context, value: &Expr) -> Option<Json> {
        if let Expr::Const(json) = value {
            return Some(json.clone());
        }
        <[Json; 1]>::try_from(self.possible(cx, value)).ok().map(|[only]| only).filter(is_known)
    }

    pub fn constant_text(&self, cx: &Context, value: &Expr, what: &str) -> Carried<String> {
        value.check_writable()?;
        let text = self.constant(cx, value).map(|json| as_text(&json)).filter(|text| text != TEXT);
        text.ok_or_else(|| format!("{what} must be the same text on all hosts, and known before the run"))
    }

    fn evaluate(&self, value: &Expr, host: usize, item: &Json) -> Vec<Json> {
        let evaluate = |value| self.evaluate(value, host, item);
        let combined = |parts: Vec<&Expr>, compute: &dyn Fn(&[Json]) -> Option<Json>| {
            let mut rows = vec![Vec::new()];
            for part in parts {
                let mut values = self.evaluate(part, host, item);
                if rows.len() * values.len() > MOST {
                    values = vec![ANYTHING.into()];
                }
                rows = rows
                    .iter()
                    .flat_map(|row| values.iter().map(|it| [row, std::slice::from_ref(it)].concat()))
                    .collect();
            }
            distinct(rows.iter().map(|row| compute(row).unwrap_or_else(|| ANYTHING.into())))
        };
        match value {
            Expr::Const(json) => vec![json.clone()],
            Expr::Name("each.value") => vec![item.clone()],
            Expr::Name("each.key") => part(item, &"key".into()),
            Expr::Name("each.entry") => part(item, &"value".into()),
            Expr::Name("each.index") => vec![TEXT.into()],
            Expr::Name("machine.name") => vec![self.inventory.hosts[host].machine().into()],
            Expr::Name("machine.vars") => {
                let entries = self.machine_vars.get(&host).into_iter().flatten();
                vec![entries.map(|(name, value)| (name, evaluate(value).swap_remove(0))).collect()]
            }
            Expr::Name("groups") => {
                let names =
                    |members: &[usize]| members.iter().map(|it| self.inventory.hosts[*it].machine()).collect::<Json>();
                vec![self.inventory.groups.iter().map(|it| (self.inventory.tag(it), names(&it.members))).collect()]
            }
            Expr::Secret(_) => vec![TEXT.into()],
            Expr::Output(_, "exists") => vec![true.into(), false.into()],
            Expr::Output(_, "stdout" | "stderr" | "status" | "path") => vec![TEXT.into()],
            Expr::Missing | Expr::Undefined(_) => vec![UNDEFINED.into()],
            Expr::Bound(index) => {
                let known = self.known_values.borrow().get(&(*index, host)).cloned();
                let binding = &self.bindings.all[*index];
                let values = known.or(binding.choices.clone()).unwrap_or_else(|| evaluate(&binding.value));
                self.known_values.borrow_mut().insert((*index, host), values.clone());
                values
            }
            Expr::Map(entries) => combined(entries.iter().map(|(_, part)| part).collect(), &|row| {
                Some(entries.iter().map(|(key, _)| key).zip(row.iter().cloned()).collect())
            }),
            Expr::Op(Op::If, parts) => {
                let conditions = evaluate(&parts[0]);
                let taken = [(false, &parts[1]), (true, &parts[2])].into_iter();
                let taken = taken.filter(|(unless, _)| conditions.iter().any(|it| it != unless));
                distinct(taken.flat_map(|(_, branch)| evaluate(branch)))
            }
            Expr::Op(Op::Part, parts) => {
                let keys = evaluate(&parts[1]);
                distinct(evaluate(&parts[0]).iter().flat_map(|whole| keys.iter().flat_map(|key| part(whole, key))))
            }
            Expr::Op(op, operands) => {
                let values = combined(operands.iter().collect(), &|row| compute(op, row));
                match is_boolean(op) && values.iter().any(|it| !it.is_boolean()) {
                    true => vec![true.into(), false.into()],
                    false => values,
                }
            }
            _ => vec![ANYTHING.into()],
        }
    }
}

pub fn is_boolean(op: &Op) -> bool {
    match op {
        Op::Not | Op::Test(_) => true,
        Op::Filter(name) => name == "bool",
        Op::Binary(operator) => crate::is_among(operator, "== != < <= > >= in"),
        _ => false,
    }
}

fn part(whole: &Json, key: &Json) -> Vec<Json> {
    let found = match whole {
        Json::Object(map) if !is_known(key) => return map.values().cloned().chain([UNDEFINED.into()]).collect(),
        Json::Object(map) => map.get(&as_text(key)),
        Json::Array(items) if is_known(key) => match key.as_i64() {
            Some(at @ ..0) => items.len().checked_sub(at.unsigned_abs() as usize).and_then(|at| items.get(at)),
            at => at.and_then(|at| items.get(at as usize)),
        },
        Json::Array(items) => return items.iter().cloned().chain([UNDEFINED.into()]).collect(),
        _ if whole == ANYTHING || (key.is_number() && whole != UNDEFINED) => return vec![ANYTHING.into()],
        _ => None,
    };
    vec![found.cloned().unwrap_or_else(|| UNDEFINED.into())]
}

fn is_true(value: &Json) -> Option<bool> {
    let empty = [json!(null), json!(false), json!(0), json!(""), json!([]), json!({})];
    (!value.is_string() || is_known(value)).then(|| !empty.contains(value))
}

fn compute(op: &Op, operands: &[Json]) -> Option<Json> {
    let are_known = operands.iter().all(is_known);
    Some(match (op, operands) {
        (Op::List, _) => operands.into(),
        (Op::Named(name), [value]) if name == "attribute" && is_known(value) => json!({name: value}),
        (Op::Filter(name), [value, fallback, rest @ ..]) if name == "default" => {
            let is_replaced = value == UNDEFINED || (rest == [true] && !is_true(value)?);
            if is_replaced { fallback } else { value }.clone()
        }
        (Op::Test(name), [value]) if value != ANYTHING && name == "defined" => (value != UNDEFINED).into(),
        (Op::Test(name), [value]) if value != ANYTHING && name == "none" => {
            (value == UNDEFINED || value.is_null()).into()
        }
        (Op::Binary(operator @ ("and" | "or")), [left, right]) => {
            if is_true(left)? == (*operator == "and") { right } else { left }.clone()
        }
        _ if operands.iter().any(|it| it == UNDEFINED) => UNDEFINED.into(),
        (Op::Text, _) => operands.iter().map(as_text).collect::<String>().into(),
        (Op::Not, [value]) => (!is_true(value)?).into(),
        (Op::Test(name), [value]) if name == "truthy" => is_true(value)?.into(),
        (Op::Binary("=="), [left, right]) if are_known => (left == right).into(),
        (Op::Binary("!="), [left, right]) if are_known => (left != right).into(),
        (Op::Binary(">"), [left, right]) => (left.as_f64()? > right.as_f64()?).into(),
        (Op::Binary("in"), [item, Json::Array(items)]) if are_known => items.contains(item).into(),
        (Op::Binary("+"), [Json::Array(left), Json::Array(right)]) => [&left[..], right].concat().into(),
        (Op::Binary("+"), [left, right]) if left.is_i64() => left.as_i64()?.checked_add(right.as_i64()?)?.into(),
        (Op::Binary("+"), [left, right]) if is_text(left) || is_text(right) => (as_text(left) + &as_text(right)).into(),
        (Op::Slice, [text, start, stop, Json::Null]) if is_text(text) && is_known(text) => {
            let characters: Vec<_> = text.as_str()?.chars().collect();
            let size = characters.len() as i64;
            let bound = |written: &Json, default| {
                let at = if written.is_null() { default } else { written.as_i64()? };
                Some(if at < 0 { at + size } else { at }.clamp(0, size) as usize)
            };
            String::from_iter(characters.get(bound(start, 0)?..bound(stop, size)?).unwrap_or_default()).into()
        }
        (Op::Range, [stop]) => (0..stop.as_u64()?.min(10_000)).collect(),
        (Op::Range, [start, stop]) => (start.as_i64()?..stop.as_i64()?).take(10_000).collect(),
        (Op::Filter(name), [value, arguments @ ..]) => filter(name, value, arguments)?,
        _ => return None,
    })
}

fn filter(name: &str, value: &Json, arguments: &[Json]) -> Option<Json> {
    const MAKE_TEXT: &str = "b64decode b64encode basename capitalize command_line comment dirname file_mode format \
        hash indent int join length lower quote regex_escape regex_replace replace string title to_json to_nice_json \
        to_nice_yaml to_yaml trim upper urlencode checksum md5 sha1 password_hash to_uuid normpath human_readable";
    let text = as_text(value);
    Some(match (name, value, arguments) {
        ("lower", ..) => text.to_lowercase().into(),
        ("upper", ..) => text.to_uppercase().into(),
        ("trim", _, []) => text.trim().into(),
        ("string", ..) => text.into(),
        ("basename", ..) => paths::file_name(&text).into(),
        ("dirname", ..) if is_known(value) => paths::parent(&text).into(),
        ("int", _, []) if text.parse::<i64>().is_ok() => text.parse::<i64>().ok()?.into(),
        ("replace", _, [from, to]) if is_known(from) => text.replace(&as_text(from), &as_text(to)).into(),
        ("split", _, [Json::String(separator)]) => text.split(separator.as_str()).collect(),
        ("method", _, [method, Json::String(start)])
            if method == "startswith" && !start.contains(TEXT) && text.starts_with(start.as_str()) =>
        {
            true.into()
        }
        ("method", _, [method, Json::String(set)]) if is_known(value) && !set.contains(TEXT) => {
            match method.as_str()? {
                "lstrip" => text.trim_start_matches(|c| set.contains(c)).into(),
                "rstrip" => text.trim_end_matches(|c| set.contains(c)).into(),
                "strip" => text.trim_matches(|c| set.contains(c)).into(),
                _ => return None,
            }
        }
        ("bool", ..) if is_known(value) => (as_flag(value) == Some(true)).into(),
        ("ternary", _, [then, otherwise]) => if is_true(value)? { then } else { otherwise }.clone(),
        ("map", Json::Array(items), [Json::String(name), rest @ ..]) if name != ANYTHING => {
            items.iter().map(|item| filter(name, item, rest)).collect::<Option<_>>()?
        }
        ("map", Json::Array(items), [named]) => {
            items.iter().map(|item| item.get(named["attribute"].as_str()?).cloned()).collect::<Option<_>>()?
        }
        ("sort", Json::Array(items), [] | [Json::Bool(_)]) if is_known(value) && items.iter().all(is_text) => {
            let (mut sorted, key) = (items.clone(), |it: &Json| as_text(it).to_lowercase());
            sorted.sort_by(
                |one, other| if arguments == [true] { key(other).cmp(&key(one)) } else { key(one).cmp(&key(other)) },
            );
            sorted.into()
        }
        ("keys", Json::Object(map), []) => map.keys().cloned().collect(),
        ("length", Json::String(_), _) if is_known(value) => text.chars().count().into(),
        ("list", Json::Array(_), _) => value.clone(),
        ("list", Json::String(_), _) if is_known(value) => text.chars().map(String::from).collect(),
        ("items2dict", Json::Array(items), [])
            if items.iter().all(|it| it["key"].is_string() && is_known(&it["key"])) =>
        {
            items.iter().map(|it| (as_text(&it["key"]), it["value"].clone())).collect()
        }
        ("length", Json::Array(items), _) => items.len().into(),
        ("first", Json::Array(items), _) => items.first()?.clone(),
        ("last", Json::Array(items), _) => items.last()?.clone(),
        ("join", Json::Array(items), [glue]) => {
            items.iter().map(as_text).collect::<Vec<_>>().join(&as_text(glue)).into()
        }
        ("flatten", Json::Array(items), _) => {
            items.iter().flat_map(|item| item.as_array().cloned().unwrap_or_else(|| vec![item.clone()])).collect()
        }
        ("dict2items", Json::Object(map), []) => {
            map.iter().map(|(key, value)| json!({"key": key, "value": value})).collect()
        }
        ("product", Json::Array(left), [Json::Array(right)]) => {
            left.iter().flat_map(|left| right.iter().map(move |right| json!([left, right]))).collect()
        }
        ("subelements", Json::Array(items), [key, ..]) => {
            let inner = |item: &Json| item[as_text(key)].as_array().cloned().unwrap_or_default();
            items.iter().flat_map(|item| inner(item).into_iter().map(move |inner| json!([item, inner]))).collect()
        }
        _ if crate::is_among(name, MAKE_TEXT) => TEXT.into(),
        _ => return None,
    })
}
