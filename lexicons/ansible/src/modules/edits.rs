//! Modules that change part of a file.

mod python;

use super::files::{Attributes, path};
use super::{Call, Step};
use crate::Carried;
use crate::values::expr::{Expr, NULL, Op};
use crate::values::possible::is_known;

/// Adds an edit, and then the file's owner and mode. `part` tells it from other edits of the file.
fn edit(call: &mut Call, kind: &'static str, part: Expr, fields: Vec<(&'static str, Option<Expr>)>) -> Carried<()> {
    let (path, attributes) = (path(call, "path dest destfile name")?, Attributes::take_for_new(call));
    let identity = Expr::fill("@ @", [path.clone(), part]);
    call.make_editable(&path)?;
    call.ignore("create");
    let fields = fields.into_iter().map(|(name, value)| match value.as_ref().and_then(Expr::literal) {
        Some(pattern) if crate::is_among(name, "match after before") => {
            (name, Some(with_braces_escaped(&pattern).into()))
        }
        _ => (name, value),
    });
    let step = Step { identity: Some(identity), ..Step::new(kind) }.field("path", Some(path.clone())).fields(fields);
    // Validation does not get to the fields of a task whose condition depends on the machine.
    for (_, value) in step.with.iter().filter(|(name, _)| crate::is_among(name, "match after before")) {
        for pattern in call.possible(value).iter().filter(|it| is_known(it)).filter_map(|it| it.as_str()) {
            regex_lite::Regex::new(pattern).map_err(|error| format!("its pattern has no counterpart: {error}"))?;
        }
    }
    let step = call.pass(step, "validate");
    let step = call.pass_flags(step, "backup");
    call.add_once(kind, step, "edits the same part of this file")?;
    call.steps.extend(attributes.step(call, &path, false)?);
    Ok(())
}

/// Python takes a `{` that starts no repetition for itself, as in `http {`.
fn with_braces_escaped(pattern: &str) -> String {
    let Ok(tokens) = regex_lite::Regex::new(r"\\.|\{(\d+,?\d*|,\d*)\}|\{") else { return pattern.into() };
    let escape = |token: &regex_lite::Captures| if &token[0] == "{" { r"\{".into() } else { token[0].to_owned() };
    tokens.replace_all(pattern, escape).into()
}

/// Where a new line or block goes. `BOF` and `EOF` are patterns wherever Ansible gives them no other meaning.
fn position(call: &mut Call) -> [(&'static str, Option<Expr>); 3] {
    let (mut at_start, is_line) = (Expr::from(false), call.module == "lineinfile");
    let mut pattern = |name, start: bool, end: bool| {
        let written = call.take(name)?;
        let mut pattern = written.clone();
        for (word, _) in [("BOF", start), ("EOF", end)]
            .into_iter()
            .filter(|(word, is_special)| *is_special && !call.is_always(&written, |it| it != *word))
        {
            let is_meant = written.clone().binary("==", word);
            pattern = Expr::choose(is_meant.clone(), NULL, pattern);
            if word == "BOF" {
                at_start = at_start.clone().binary("or", is_meant);
            }
        }
        Some(pattern)
    };
    let (after, before) = (pattern("insertafter", is_line, true), pattern("insertbefore", true, false));
    [("after", after), ("before", before), ("at_start", Some(at_start).filter(|it| *it != false.into()))]
}

pub fn lineinfile(call: &mut Call) -> Carried<()> {
    let (line, state) = (call.take("line value"), call.state("present absent")?);
    let literal = call.take("search_string").map(|text| text.filter("regex_escape", []));
    let pattern = call.take("regexp regex").or(literal);
    let part = pattern.clone().or(line.clone()).ok_or("`line` is missing")?;
    if call.switch("backrefs", false)? {
        let pattern = pattern.ok_or("`regexp` is missing")?;
        call.ignore("insertafter insertbefore");
        if state.is_some() {
            return Err("`backrefs` has a counterpart only with `state: present`".into());
        } else if python::is_needed(call, &pattern) {
            return python::add(call, python::LAST_LINE, pattern, Some(line.ok_or("`line` is missing")?));
        }
        let whole_line = Expr::fill("^.*?(?:@).*$", [pattern]);
        call.note("with `backrefs` every matching line is replaced, where Ansible replaces the last");
        return edit(call, "replace", part, vec![("match", Some(whole_line)), ("replacement", line)]);
    }
    let first = call.switch("firstmatch", false)?.then(|| true.into());
    let line = line.map(|line| call.converter.printed(call.cx, line));
    let fields = [("match", pattern), ("line", line), ("state", state), ("first_match", first)];
    let fields = fields.into_iter().chain(position(call)).collect();
    edit(call, "line", part, fields)
}

/// The fields that make a block's markers, and what tells it from other blocks.
fn markers(call: &mut Call) -> (Vec<(&'static str, Option<Expr>)>, Expr) {
    let mut text = |name, default: &str| call.take(name).map_or(default.into(), |it| call.or_else(it, default.into()));
    let marker = text("marker", "# {mark} ANSIBLE MANAGED BLOCK");
    let words = [text("marker_begin", "BEGIN"), text("marker_end", "END")];
    let parts = if let Expr::Op(Op::Text, parts) = &marker { parts.clone() } else { vec![marker.clone()] };
    let start = parts[0].literal().unwrap_or_default();
    if let Some((comment, rest)) = start.split_once(" {mark} ").filter(|_| words == ["BEGIN".into(), "END".into()]) {
        let name = Expr::text([rest.into()].into_iter().chain(parts[1..].iter().cloned()));
        return (vec![("marker", Some(name.clone())), ("comment", (comment != "#").then(|| comment.into()))], name);
    }
    let lines = words.map(|word| match marker.literal().zip(word.literal()) {
        Some((marker, word)) => marker.replace("{mark}", &word).into(),
        None => marker.clone().filter("replace", ["{mark}".into(), word]),
    });
    (vec![("markers", Some(Expr::list(lines.clone())))], lines[0].clone())
}

pub fn blockinfile(call: &mut Call) -> Carried<()> {
    let (markers, name) = markers(call);
    let content = call.take("block content").filter(|it| *it != "".into());
    let state = if content.is_some() {
        call.state("present absent")?
    } else {
        call.state("present absent").map(|_| Some("absent".into()))?
    };
    let fields = markers.into_iter().chain([("content", content), ("state", state)]).chain(position(call)).collect();
    edit(call, "block", name, fields)
}

pub fn replace(call: &mut Call) -> Carried<()> {
    let pattern = call.needed("regexp")?;
    let replacement = call.take("replace");
    if python::is_needed(call, &pattern) {
        return python::add(call, python::EVERY_MATCH, pattern, replacement);
    }
    let fields = vec![
        ("match", Some(pattern.clone())),
        ("replacement", replacement),
        ("after", call.take("after")),
        ("before", call.take("before")),
    ];
    edit(call, "replace", pattern, fields)
}

pub fn ini_file(call: &mut Call) -> Carried<()> {
    let (section, option) = (call.take("section"), call.take("option"));
    let part = Expr::fill("@ @", [&section, &option].map(|it| it.clone().unwrap_or("".into())));
    let value = call.take("value").map(|it| call.converter.printed(call.cx, it)).or(call.take("values"));
    if !call.switch("exclusive", true)? {
        return Err("`exclusive: false` has no counterpart".into());
    }
    call.ignore("allow_no_value");
    let separator = call.switch("no_extra_spaces", false)?.then(|| "=".into());
    let fields = vec![
        ("section", section),
        ("option", option),
        ("value", value),
        ("separator", separator),
        ("state", call.state("present absent")?),
    ];
    edit(call, "ini", part, fields)
}
