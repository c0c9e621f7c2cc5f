//! Python's regular expressions, where the libraries give the same matches.

use std::ops::Range;

use super::matcher::Matcher;
use super::value::{Py, PyArguments, PyResult, Shape, fits, flag_or, needed, text_or};

pub const FILTERS: &str = "regex_escape regex_findall regex_replace regex_search";

/// `text` is what it will be matched against.
pub fn compile(pattern: &str, text: &str, ignore_case: Option<&Py>, multiline: Option<&Py>) -> PyResult<Matcher> {
    let multiline = flag_or(multiline, false)?;
    let (mut translated, mut rest, mut class_start) = (String::new(), pattern.chars().peekable(), None);
    while let Some(c) = rest.next() {
        match (c, class_start) {
            ('\\', _) => match rest.next() {
                Some('Z') => translated.push_str("\\z"),
                Some(plain @ ('<' | '>')) => translated.push(plain),
                escaped => translated.extend(std::iter::once(c).chain(escaped)),
            },
            ('[', None) => {
                translated.push(c);
                translated.extend(rest.next_if_eq(&'^'));
                class_start = Some(translated.len());
            }
            (']', Some(start)) if translated.len() > start => {
                translated.push(c);
                class_start = None;
            }
            ('[' | ']' | '&' | '~', Some(_)) => translated.extend(['\\', c]),
            ('-', Some(_)) if rest.peek() == Some(&'-') => return Err("write `--` in a class as `\\-`".into()),
            ('*' | '+' | '?' | '}', None) if rest.peek() == Some(&'+') => {
                return Err("possessive repetition is not supported".into());
            }
            ('{', None) if rest.clone().take_while(|c| *c != '}').any(|c| c == ' ') => translated.push_str("\\{"),
            ('$', None) if !multiline && !pattern.starts_with("(?m)") && text.ends_with('\n') => {
                translated.push_str("(?=\\n?\\z)");
            }
            _ => translated.push(c),
        }
    }
    let flags = [(flag_or(ignore_case, false)?, "(?i)"), (multiline, "(?m)")];
    Matcher::new(flags.iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| *flag).chain([&*translated]).collect())
}

/// The text of the whole match and of each group.
type Groups<'t> = [Option<&'t str>];

/// Unlike the libraries' own iterators, this finds an empty match straight after another match.
fn each_match(
    regex: &Matcher,
    text: &str,
    most: usize,
    mut visit: impl FnMut(Range<usize>, &Groups) -> PyResult<()>,
) -> PyResult<()> {
    let mut from = 0;
    for _ in 0..most {
        let Some(found) = regex.search(text, from)? else { break };
        let span = found[0].clone().filter(|span| span.start >= from).ok_or("a match starts before its search")?;
        visit(span.clone(), &found.into_iter().map(|group| text.get(group?)).collect::<Vec<_>>())?;
        from = span.end;
        if span.is_empty() {
            let Some(next) = text[from..].chars().next() else { break };
            // Python would look for a longer match at the same place.
            if ["|", "*?", "??", "}?"].iter().any(|choice| regex.pattern.contains(choice)) {
                return Err("an empty match of a pattern with alternatives is not supported".into());
            }
            from += next.len_utf8();
        }
    }
    Ok(())
}

/// The group that `\1` or `\g<name>` names, given the text after the backslash, and the text after that.
fn group<'t, 'r>(regex: &Matcher, found: &Groups<'t>, written: &'r str) -> PyResult<(Option<&'t str>, &'r str)> {
    let (name, rest) = match written.strip_prefix("g<").and_then(|rest| rest.split_once('>')) {
        Some(named) => named,
        None if written.starts_with('0') => ("", written),
        None => written.split_at(written.bytes().take_while(u8::is_ascii_digit).count()),
    };
    let position: Option<usize> = name.parse().ok().or_else(|| regex.group_named(name));
    Ok((*position.and_then(|position| found.get(position)).ok_or("a backslash names no group")?, rest))
}

fn expand(regex: &Matcher, found: &Groups, mut rest: &str, result: &mut String) -> PyResult<()> {
    while let Some((plain, escaped)) = rest.split_once('\\') {
        result.push_str(plain);
        let (part, after) = match escaped.chars().next() {
            Some('n') => (Some("\n"), &escaped[1..]),
            Some('r') => (Some("\r"), &escaped[1..]),
            Some('t') => (Some("\t"), &escaped[1..]),
            Some('\\') => (Some("\\"), &escaped[1..]),
            Some(c) if !c.is_ascii_alphanumeric() => (Some("\\"), escaped),
            _ => group(regex, found, escaped)?,
        };
        result.push_str(part.unwrap_or_default());
        fits(result.len())?;
        rest = after;
    }
    result.push_str(rest);
    fits(result.len())
}

pub fn filter(name: &str, value: &Py, arguments: &PyArguments) -> PyResult {
    let text = value.string()?;
    match name {
        "regex_escape" => {
            arguments.bind([])?;
            let is_special = |c: char| "()[]{}?*+-|^$\\.&~# \t\n\r\x0b\x0c".contains(c);
            Ok(text
                .chars()
                .flat_map(|c| is_special(c).then_some('\\').into_iter().chain([c]))
                .collect::<String>()
                .into())
        }
        "regex_findall" => {
            let [pattern, multiline, ignore_case] = arguments.bind(["regex", "multiline", "ignorecase"])?;
            let regex = compile(needed(pattern)?.text()?, &text, ignore_case, multiline)?;
            let (mut all, mut weight) = (Vec::new(), 0);
            each_match(&regex, &text, usize::MAX, |_, found| {
                let part = |position: usize| Py::from(found[position].unwrap_or_default());
                let item = match found.len() {
                    size @ (1 | 2) => part(size - 1),
                    size => Py::sequence(Shape::Tuple, (1..size).map(part))?,
                };
                weight += item.weight();
                all.push(item);
                fits(weight)
            })?;
            Py::list(all)
        }
        "regex_replace" => {
            let [pattern, replacement, ignore_case, multiline, count] =
                arguments.bind(["pattern", "replacement", "ignorecase", "multiline", "count"])?;
            let regex = compile(text_or(pattern, "")?, &text, ignore_case, multiline)?;
            let most = count.map(Py::count).transpose()?.filter(|count| *count > 0).unwrap_or(usize::MAX);
            let (mut result, mut copied) = (String::new(), 0);
            each_match(&regex, &text, most, |span, found| {
                result.push_str(&text[copied..span.start]);
                copied = span.end;
                expand(&regex, found, text_or(replacement, "")?, &mut result)
            })?;
            Ok((result + &text[copied..]).into())
        }
        _ => {
            let (positional, named) = arguments.split();
            let [ignore_case, multiline] = named.bind(["ignorecase", "multiline"])?;
            let regex = compile(needed(positional.first())?.text()?, &text, ignore_case, multiline)?;
            let Some(found) = regex.search(&text, 0)? else { return Ok(Py::None) };
            let found: Vec<_> = found.into_iter().map(|group| text.get(group?)).collect();
            if positional.len() == 1 {
                return Ok(found[0].unwrap_or_default().into());
            }
            Py::try_list(positional[1..].iter().map(|written| {
                let written = written.text()?.strip_prefix('\\').ok_or("a group is written `\\\\1`")?;
                Ok(group(&regex, &found, written)?.0.map_or(Py::None, Py::from))
            }))
        }
    }
}
