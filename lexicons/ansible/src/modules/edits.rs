//! Modules that change part of a file.

use super::files::{Attributes, path};
use super::{Call, Step};
use crate::Carried;
use crate::values::expr::{Expr, Op, entry};

/// Adds an edit, and then the file's owner and mode. `part` tells it from other edits of the file.
fn edit(call: &mut Call, kind: &'static str, part: Expr, fields: Vec<(&'static str, Option<Expr>)>) -> Carried<()> {
    let (path, attributes) = (path(call, "path dest destfile name")?, Attributes::take_for_new(call));
    let identity = Expr::fill("@ @", [path.clone(), part]);
    let whole = call.holder("file download copy", &path, &true.into());
    let decides_content = |it: &&crate::write::project::Resource| {
        it.kind != "file"
            || (["content", "source", "template"].iter().any(|field| entry(&it.with, field).is_some())
                && entry(&it.keys, "lifecycle").is_none())
    };
    if let Some(earlier) = whole.filter(decides_content) {
        return Err(format!(
            "the task at {} decides all of this file, so the two would undo each other",
            earlier.origin
        ));
    } else if let Some(earlier) = call.holder(kind, &identity, &true.into()) {
        return Err(format!("the task at {} edits the same part of this file", earlier.origin));
    }
    call.ignore("create");
    let fields = fields.into_iter().map(|(name, value)| match value.as_ref().and_then(Expr::literal) {
        Some(pattern) if crate::is_among(name, "match after before") => {
            (name, Some(with_braces_escaped(&pattern).into()))
        }
        _ => (name, value),
    });
    let step = Step { identity: Some(identity), ..Step::new(kind) }.field("path", Some(path.clone())).fields(fields);
    let step = call.pass(step, "validate");
    let step = call.pass_flags(step, "backup");
    call.add(step)?;
    call.steps.extend(attributes.step(call, &path, false)?);
    Ok(())
}

/// Python takes a `{` that starts no repetition for itself, as in `http {`.
fn with_braces_escaped(pattern: &str) -> String {
    let Ok(tokens) = regex_lite::Regex::new(r"\\.|\{(\d+,?\d*|,\d*)\}|\{") else { return pattern.into() };
    let escape = |token: &regex_lite::Captures| if &token[0] == "{" { r"\{".into() } else { token[0].to_owned() };
    tokens.replace_all(pattern, escape).into()
}

fn position(call: &mut Call) -> Carried<[(&'static str, Option<Expr>); 2]> {
    let (after, before) = (call.take("insertafter").filter(|it| *it != "EOF".into()), call.take("insertbefore"));
    if after.iter().chain(&before).any(|it| !call.is_always(it, |it| it != "BOF" && it != "EOF"))
        || call.switch("firstmatch", false)?
    {
        return Err("`BOF` and `firstmatch` have no counterpart".into());
    }
    Ok([("after", after), ("before", before)])
}

pub fn lineinfile(call: &mut Call) -> Carried<()> {
    let (line, state) = (call.take("line value"), call.state("present absent")?);
    let literal = call.take("search_string").map(|text| text.filter("regex_escape", []));
    let pattern = call.take("regexp regex").or(literal);
    let part = pattern.clone().or(line.clone()).ok_or("`line` is missing")?;
    if call.switch("backrefs", false)? {
        let whole_line = Expr::fill("^.*?(?:@).*$", [pattern.ok_or("`regexp` is missing")?]);
        call.note("with `backrefs` every matching line is replaced, where Ansible replaces the last");
        call.ignore("insertafter insertbefore");
        return edit(call, "replace", part, vec![("match", Some(whole_line)), ("replacement", line)]);
    }
    let line = line.map(|line| call.converter.printed(call.cx, line));
    let fields = [("match", pattern), ("line", line), ("state", state)];
    let fields = fields.into_iter().chain(position(call)?).collect();
    edit(call, "line", part, fields)
}

pub fn blockinfile(call: &mut Call) -> Carried<()> {
    let marker = call.take("marker").unwrap_or("# {mark} ANSIBLE MANAGED BLOCK".into());
    let mut parts = if let Expr::Op(Op::Text, parts) = marker { parts } else { vec![marker] };
    let start = parts.remove(0).literal().unwrap_or_default();
    let (comment, rest) =
        start.split_once(" {mark} ").ok_or("only a `marker` such as `# {mark} NAME` has a counterpart")?;
    let name = Expr::text([rest.into()].into_iter().chain(parts));
    let content = call.take("block content").filter(|it| *it != "".into());
    let state = if content.is_some() {
        call.state("present absent")?
    } else {
        call.state("present absent").map(|_| Some("absent".into()))?
    };
    let fields = [
        ("marker", Some(name.clone())),
        ("comment", (comment != "#").then(|| comment.into())),
        ("content", content),
        ("state", state),
    ];
    let fields = fields.into_iter().chain(position(call)?).collect();
    edit(call, "block", name, fields)
}

pub fn replace(call: &mut Call) -> Carried<()> {
    let pattern = call.needed("regexp")?;
    let fields = vec![
        ("match", Some(pattern.clone())),
        ("replacement", call.take("replace")),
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
