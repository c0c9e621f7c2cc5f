//! A module's arguments in the `key=value` form.

use crate::is_among;

/// The only keys that a command line can hold; all else belongs to the command.
const COMMAND_KEYS: &str = "creates removes chdir executable warn stdin stdin_add_newline strip_empty_ends";

/// The pairs, and the text that is left.
pub fn parse(line: &str, is_command: bool) -> (Vec<(String, String)>, String) {
    let (mut pairs, mut rest) = (Vec::new(), String::new());
    for (gap, word) in words(line) {
        let is_key = |key: &str| match is_command {
            true => is_among(key, COMMAND_KEYS),
            false => !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-'),
        };
        match word.split_once('=') {
            Some((key, value)) if is_key(key) => pairs.push((key.into(), unquoted(&unescaped(value)).into())),
            _ => rest.extend([gap, word]),
        }
    }
    (pairs, rest.trim_start().into())
}

/// Each word with the space before it. Quotes and Jinja tags hold a word together.
fn words(line: &str) -> Vec<(&str, &str)> {
    let (mut all, mut gap, mut start) = (Vec::new(), 0, None);
    let (mut quote, mut tags, mut previous) = (None, 0usize, ' ');
    for (at, c) in line.char_indices() {
        match (previous, c) {
            ('\\', '"' | '\'') => {}
            (_, '"' | '\'') if quote.is_none() => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            ('{', '{' | '%') => tags += 1,
            ('}' | '%', '}') => tags = tags.saturating_sub(1),
            _ => {}
        }
        previous = c;
        if !c.is_whitespace() || quote.is_some() || tags > 0 {
            start = start.or(Some(at));
        } else if let Some(start) = start.take() {
            all.push((&line[gap..start], &line[start..at]));
            gap = at;
        }
    }
    all.extend(start.map(|start| (&line[gap..start], &line[start..])));
    all
}

fn unescaped(text: &str) -> String {
    let (mut result, mut characters) = (String::new(), text.chars().peekable());
    while let Some(c) = characters.next() {
        let escape = if c == '\\' { characters.next_if(|next| "\\'\"nrt".contains(*next)) } else { None };
        result.push(match escape {
            Some('n') => '\n',
            Some('r') => '\r',
            Some('t') => '\t',
            other => other.unwrap_or(c),
        });
    }
    result
}

pub fn unquoted(text: &str) -> &str {
    ['"', '\''].iter().find_map(|quote| text.strip_prefix(*quote)?.strip_suffix(*quote)).unwrap_or(text)
}
