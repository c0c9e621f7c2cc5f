//! Finds what the text of a Jinja template reads, and refuses what Lectern could not render.

use std::collections::{BTreeMap, BTreeSet};

use minijinja::machinery::{Token, tokenize};

use super::filters::{check_filter, check_repeatable, check_test};
use super::syntax::{invalid, syntax, with_plain_spaces};
use crate::{Carried, is_among};

/// Stands for a key that is not written out.
pub const COMPUTED_KEY: &str = "[...]";
/// Ends a chain of keys whose value is only tested for being defined.
pub const ONLY_TESTED: &str = "(defined)";

/// What some templates read.
#[derive(Default)]
pub struct Reads {
    /// For each variable, every chain of keys that is written after it.
    pub variables: BTreeMap<String, Vec<Vec<String>>>,
    /// Names that are tested or given a default.
    pub optional: BTreeSet<String>,
    /// Every text and name after a dot, any of which may be a key of `hostvars`.
    pub words: BTreeSet<String>,
    pub included: Vec<String>,
    pub lookups: Vec<LookupCall>,
    /// Names that the templates themselves give a value somewhere.
    pub assigned: BTreeSet<String>,
}

pub struct LookupCall {
    /// `lookup`, `query` or `q`.
    pub function: String,
    pub source: String,
    /// Whether it stands where one rendering may reach it more than once.
    pub may_repeat: bool,
}

fn word<'a>(token: &'a Token) -> Option<&'a str> {
    match token {
        Token::Ident(word) | Token::Str(word) => Some(word),
        Token::String(word) => Some(word),
        _ => None,
    }
}

impl Reads {
    pub fn add(&mut self, source: &str) -> Carried<()> {
        let source = &with_plain_spaces(source, false);
        let mut environment = minijinja::Environment::empty();
        environment.set_syntax(syntax());
        let free = environment.template_from_str(source).map_err(invalid)?.undeclared_variables(false);
        let (tokens, spans): (Vec<_>, Vec<_>) =
            tokenize(source, false, syntax()).collect::<Result<_, _>>().map_err(invalid)?;
        // An included file may be included in a loop.
        let mut open_loops = usize::from(!self.variables.is_empty());
        for (at, token) in tokens.iter().enumerate() {
            let (before, after) = (at.checked_sub(1).map(|before| &tokens[before]), &tokens[at + 1..]);
            if matches!(before, Some(Token::Dot)) || !matches!(token, Token::Ident(_)) {
                self.words.extend(word(token).map(String::from));
            }
            if let (Some(Token::BlockStart), Token::Ident(tag)) = (before, token) {
                self.assigned.extend(assigned_names(tag, after));
                open_loops += usize::from(is_among(tag, "for macro call"));
                open_loops -= usize::from(is_among(tag, "endfor endmacro endcall"));
            }
            match (before, token, after) {
                (Some(Token::Pipe), Token::Ident(_), _) | (Some(Token::Ident("filter")), Token::Ident(_), _)
                    if matches!(before, Some(Token::Pipe)) || matches!(tokens[at - 2], Token::BlockStart) =>
                {
                    check_filter_call(&tokens[at..])?
                }
                (Some(Token::Dot), ..) => {}
                (_, Token::Ident("is"), [Token::Ident("not"), rest @ ..] | rest) => check_test(&dotted_name(rest).0)?,
                (_, Token::Ident(name @ ("lookup" | "query" | "q")), [Token::ParenOpen, ..])
                    if free.contains(*name) =>
                {
                    let end = spans[at + bracketed(after).len()].end_offset;
                    let source = source[spans[at].start_offset as usize..end as usize].into();
                    self.lookups.push(LookupCall { function: (*name).into(), source, may_repeat: open_loops > 0 });
                }
                (_, Token::Ident(name), [Token::ParenOpen, ..])
                    if is_among(name, "now joiner cycler lipsum") && free.contains(*name) =>
                {
                    return Err(format!("`{name}()` has no counterpart in a template"));
                }
                (Some(Token::BlockStart), Token::Ident("include" | "extends" | "import" | "from"), [name, ..]) => {
                    match name {
                        Token::Str(_) | Token::String(_) => self.included.extend(word(name).map(String::from)),
                        _ => return Err("the name of an included file is not written out".into()),
                    }
                }
                // What a template sets, it may do only in some cases, or from the value that it was given.
                (Some(Token::Ident("set")), Token::Ident(name), _) if !free.contains(*name) => {
                    self.optional.insert((*name).into());
                    self.variables.entry((*name).into()).or_default().push(Vec::new());
                }
                (_, Token::Ident(name), after) if free.contains(*name) => {
                    if let [Token::Pipe, Token::Ident("default" | "d"), ..] | [Token::Ident("is"), ..] = after {
                        self.optional.insert((*name).into());
                    }
                    let tested = match &tokens[..at] {
                        [.., key @ Token::Str(_), Token::Ident("in")]
                        | [.., key @ Token::Str(_), Token::Ident("not"), Token::Ident("in")] => word(key),
                        _ => None,
                    };
                    let mut chain = keys(after);
                    chain.extend(tested.map(String::from));
                    self.variables.entry((*name).into()).or_default().push(chain);
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// It may give too many for a tag such as `macro`, where defaults stand between the names.
fn assigned_names(tag: &str, rest: &[Token]) -> Vec<String> {
    let is_last = |token: &Token| match tag {
        "for" => matches!(token, Token::Ident("in")),
        "set" => matches!(token, Token::Assign | Token::BlockEnd),
        _ => !is_among(tag, "macro call with import from") || matches!(token, Token::BlockEnd),
    };
    let names = rest.iter().take_while(|token| !is_last(token)).filter(|token| matches!(token, Token::Ident(_)));
    names.filter_map(word).chain((tag == "for").then_some("loop")).map(String::from).collect()
}

/// The name that starts `tokens`, and what follows it.
fn dotted_name<'a, 's>(tokens: &'a [Token<'s>]) -> (String, &'a [Token<'s>]) {
    let dots = tokens.iter().skip(1).step_by(2).take_while(|token| matches!(token, Token::Dot)).count();
    let (name, rest) = tokens.split_at(tokens.len().min(2 * dots + 1));
    (name.iter().filter_map(word).collect::<Vec<_>>().join("."), rest)
}

fn change_of_depth(token: &Token) -> isize {
    match token {
        Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => 1,
        Token::ParenClose | Token::BracketClose | Token::BraceClose => -1,
        _ => 0,
    }
}

/// From the bracket that starts `tokens` to the one that closes it.
fn bracketed<'a, 's>(tokens: &'a [Token<'s>]) -> &'a [Token<'s>] {
    let mut depth = 0;
    let last = tokens.iter().position(|token| {
        depth += change_of_depth(token);
        depth == 0
    });
    &tokens[..last.map_or(tokens.len(), |last| last + 1)]
}

fn check_filter_call(tokens: &[Token]) -> Carried<()> {
    let (name, rest) = dotted_name(tokens);
    check_filter(&name)?;
    let inside = match rest {
        [Token::ParenOpen, ..] => &rest[1..bracketed(rest).len() - 1],
        _ => &[],
    };
    let mut depth = 0;
    let arguments = inside.split(|token| {
        depth += change_of_depth(token);
        depth == 0 && matches!(token, Token::Comma)
    });
    let (named, positional): (Vec<_>, Vec<_>) =
        arguments.filter(|it| !it.is_empty()).partition(|it| matches!(it, [_, Token::Assign, ..]));
    match (super::filters::short_name(&name), &positional[..]) {
        ("map", [[Token::Str(filter)], ..]) => check_filter(filter),
        _ => check_repeatable(&name, positional.len(), |name| named.iter().any(|it| word(&it[0]) == Some(name))),
    }
}

/// The keys that start `tokens`.
fn keys(mut tokens: &[Token]) -> Vec<String> {
    let mut keys = Vec::new();
    loop {
        let (key, length) = match tokens {
            [
                Token::Dot,
                Token::Ident("get"),
                Token::ParenOpen,
                Token::Str(key),
                Token::Comma | Token::ParenClose,
                ..,
            ] => (*key, 2 + bracketed(&tokens[2..]).len()),
            [Token::Dot, Token::Ident(key), ..] => (*key, 2),
            // The two parts of an item of `subelements`.
            [Token::Dot, Token::Int(at @ 0..2), ..] => (["0", "1"][*at as usize], 2),
            [Token::BracketOpen, Token::Int(at @ 0..2), Token::BracketClose, ..] => (["0", "1"][*at as usize], 3),
            [Token::BracketOpen, Token::Str(key), Token::BracketClose, ..] => (*key, 3),
            [Token::BracketOpen, ..] => (COMPUTED_KEY, bracketed(tokens).len()),
            [Token::Ident("is"), Token::Ident("defined" | "undefined"), ..]
            | [Token::Ident("is"), Token::Ident("not"), Token::Ident("defined" | "undefined"), ..] => (ONLY_TESTED, 2),
            _ => return keys,
        };
        keys.push(key.into());
        tokens = &tokens[length..];
    }
}
