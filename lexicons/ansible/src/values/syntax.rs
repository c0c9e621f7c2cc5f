//! Prepares Jinja's text for the parser, where that reads it otherwise than Ansible.

use lectern_sdk::Json;
use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;

use super::expr::{Expr, Op};

pub fn has_jinja(text: &str) -> bool {
    ["{{", "{%", "{#"].iter().any(|marker| text.contains(marker))
}

pub fn syntax() -> SyntaxConfig {
    SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build().unwrap_or_default()
}

pub fn invalid(error: minijinja::Error) -> String {
    format!("its Jinja cannot be read: {}", error.detail().unwrap_or("it is not valid"))
}

/// Within a tag Jinja takes any white space, such as a no-break space, and the parser only that of ASCII.
pub fn with_plain_spaces(source: &str, is_condition: bool) -> String {
    let is_unusual = |c: char| c.is_whitespace() && !c.is_ascii();
    let mut result = source.to_owned();
    if !source.contains(is_unusual) {
        return result;
    }
    let plain: String =
        source.chars().map(|c| if is_unusual(c) { " ".repeat(c.len_utf8()) } else { c.into() }).collect();
    let mut gap_start = is_condition.then_some(0);
    for (token, span) in tokenize(&plain, is_condition, syntax()).map_while(Result::ok) {
        if let Some(gap) = gap_start.map(|start| start..span.start_offset as usize) {
            result.replace_range(gap.clone(), &plain[gap]);
        }
        let is_in_tag = !matches!(token, Token::TemplateData(_) | Token::BlockEnd | Token::VariableEnd);
        gap_start = is_in_tag.then_some(span.end_offset as usize);
    }
    if is_condition { result.trim_end().into() } else { result }
}

/// Ansible takes a backslash in a string literally inside `{{ }}`. In a condition it keeps one that escapes nothing.
pub fn with_backslashes_doubled(source: &str, is_condition: bool) -> String {
    let (mut result, mut characters) = (String::new(), source.chars().peekable());
    let (mut is_code, mut quote) = (is_condition, None);
    while let Some(c) = characters.next() {
        result.push(c);
        match (c, characters.peek().copied()) {
            ('\\', Some(next)) if quote.is_some() => {
                characters.next();
                let escapes = Some(next) == quote || (is_condition && "\\nrt".contains(next));
                result.extend((!escapes).then_some('\\'));
                result.extend((!escapes && next == '\\').then_some('\\'));
                result.push(next);
            }
            _ if quote.is_some() => quote = quote.filter(|quote| *quote != c),
            ('"' | '\'', _) if is_code => quote = Some(c),
            ('{', Some('{')) => is_code = true,
            ('}', Some('}')) => is_code = is_condition,
            _ => {}
        }
    }
    with_plain_spaces(&result, is_condition)
}

/// Jinja keeps the line end after `{% raw %}`, and the parser trims it.
pub fn with_raw_line_ends(source: &str) -> String {
    let opens_raw = |line: &str| {
        let tag = line.strip_suffix("%}\n").and_then(|rest| rest.trim_end().strip_suffix("raw"));
        tag.is_some_and(|tag| tag.trim_end().trim_end_matches(['-', '+']).ends_with("{%"))
    };
    source.split_inclusive('\n').flat_map(|line| [line, if opens_raw(line) { "\n" } else { "" }]).collect()
}

/// A template refuses a variable that is written with Jinja's markers, so those that are only text become expressions.
pub fn with_inert_braces(value: Expr) -> Expr {
    match value {
        Expr::Op(Op::Text, parts) => Expr::text(parts.into_iter().map(with_inert_braces)),
        Expr::Const(Json::String(text)) if has_jinja(&text) => {
            let (mut parts, mut rest) = (Vec::new(), text.as_str());
            while let Some((at, _)) =
                rest.match_indices('{').find(|(at, _)| rest[at + 1..].starts_with(['{', '%', '#']))
            {
                parts.extend([rest[..at].into(), Expr::from(&rest[at..at + 2]).filter("string", [])]);
                rest = &rest[at + 2..];
            }
            Expr::text(parts.into_iter().chain([rest.into()]))
        }
        other => other,
    }
}
