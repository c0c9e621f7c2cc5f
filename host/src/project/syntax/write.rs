//! Writes project files for people to read, and edits them without touching the rest of their text.

use std::collections::BTreeMap;

use super::node::YamlContent;
use super::yaml;
use crate::model::{Json, Problem, Result, child_pointer};

/// These keys lead a map, in this order; the rest follow by name.
const FIRST_KEYS: [&str; 9] =
    ["kind", "name", "machine", "when", "count", "for_each", "tags", "depends_on", "triggers"];

/// Lists of ids, which read best on one line.
const SHORT_LISTS: [&str; 3] = ["/depends_on", "/triggers", "/tags"];

/// Top-level sections with blank lines between them. Empty ones are left out.
pub fn sections_yaml(sections: &[(&str, &BTreeMap<String, Json>)]) -> String {
    YamlArrangement { order: &BTreeMap::new(), origins: &BTreeMap::new() }.sections(sections)
}

/// What JSON does not say about a file. Both are by JSON pointer.
pub(crate) struct YamlArrangement<'a> {
    /// The keys of a map. Those that are not listed follow.
    pub order: &'a BTreeMap<String, Vec<String>>,
    /// A comment for an entry of a section.
    pub origins: &'a BTreeMap<String, String>,
}

impl YamlArrangement<'_> {
    pub fn sections(&self, sections: &[(&str, &BTreeMap<String, Json>)]) -> String {
        let section = |(name, entries): &(&str, &BTreeMap<String, Json>)| {
            let pointer = child_pointer("", name);
            let commented = |(key, value): (&String, &Json)| {
                let origin = self.origins.get(&child_pointer(&pointer, key));
                let comment = origin.map(|text| format!("  # {}\n", text.replace(|c| !is_ordinary(c), "?")));
                comment.unwrap_or_default() + &self.entry(&pointer, key, value, 2)
            };
            let entries: Vec<_> = self.ordered(&pointer, entries.iter(), &[]).into_iter().map(commented).collect();
            format!("{name}:\n{}", entries.join(if *name == "resources" { "\n" } else { "" }))
        };
        sections.iter().filter(|(_, entries)| !entries.is_empty()).map(section).collect::<Vec<_>>().join("\n")
    }

    fn ordered<'j>(
        &self,
        pointer: &str,
        entries: impl Iterator<Item = (&'j String, &'j Json)>,
        usual: &[&str],
    ) -> Vec<(&'j String, &'j Json)> {
        let first = self.order.get(pointer).map_or(usual.to_vec(), |keys| keys.iter().map(String::as_str).collect());
        let positions: BTreeMap<_, _> = first.into_iter().zip(0..).collect();
        let mut entries: Vec<_> = entries.collect();
        entries.sort_by_key(|(key, _)| positions.get(key.as_str()).copied().unwrap_or(usize::MAX));
        entries
    }

    fn entry(&self, parent: &str, key: &str, value: &Json, indent: usize) -> String {
        format!(
            "{:indent$}{}:{}",
            "",
            scalar(key),
            self.after_indicator(&child_pointer(parent, key), value, indent + 2)
        )
    }

    /// What follows a `:` or `-`, up to the end of its last line.
    fn after_indicator(&self, pointer: &str, value: &Json, indent: usize) -> String {
        let is_short = !self.order.is_empty() && SHORT_LISTS.iter().any(|end| pointer.ends_with(end));
        let id = |item: &Json| item.as_str().filter(|id| !id.contains([',', '[', ']', '{', '}', ':', '?'])).map(scalar);
        match value {
            Json::Object(map) if !map.is_empty() => {
                let fields = self.ordered(pointer, map.iter(), &FIRST_KEYS).into_iter();
                fields.fold("\n".into(), |text, (key, field)| text + &self.entry(pointer, key, field, indent))
            }
            Json::Array(list) if is_short && list.len() < 4 && list.iter().all(|item| id(item).is_some()) => {
                format!(" [{}]\n", list.iter().filter_map(id).collect::<Vec<_>>().join(", "))
            }
            Json::Array(list) if !list.is_empty() => list.iter().enumerate().fold("\n".into(), |text, (at, item)| {
                let item = self.after_indicator(&format!("{pointer}/{at}"), item, indent + 2);
                format!("{text}{:indent$}- {}", "", item.trim_start_matches(['\n', ' ']))
            }),
            Json::String(text) if fits_block(text) => {
                let header = if text.ends_with('\n') { " |\n" } else { " |-\n" };
                let line = |line: &str| if line.is_empty() { "\n".into() } else { format!("{:indent$}{line}\n", "") };
                text.lines().map(line).fold(header.into(), |block, line| block + &line)
            }
            Json::String(text) => format!(" {}\n", scalar(text)),
            other => format!(" {other}\n"),
        }
    }
}

/// The origin that was written above the entry that holds this line.
pub(crate) fn origin_at(text: &str, line: usize) -> Option<&str> {
    let before: Vec<_> = text.lines().take(line).collect();
    let entry = before.iter().rposition(|line| !line.is_empty() && !line.starts_with("   "))?;
    before[entry.checked_sub(1)?].strip_prefix("  # ")
}

fn is_ordinary(c: char) -> bool {
    c == ' ' || c.is_ascii_graphic() || c.is_alphanumeric()
}

fn fits_block(text: &str) -> bool {
    text.trim_end().contains('\n')
        && !text.starts_with([' ', '\n'])
        && !text.ends_with("\n\n")
        && text.lines().all(|line| !line.ends_with(' '))
        && text.chars().all(|c| c == '\n' || is_ordinary(c))
}

/// Unquoted only if every YAML reader would take it for this text.
fn scalar(text: &str) -> String {
    let is_plain = text
        .starts_with(|c: char| c.is_alphabetic() || matches!(c, '/' | '_' | '$') || text.starts_with("./"))
        && text.chars().all(is_ordinary)
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.contains(" #")
        && !["y", "n", "yes", "no", "on", "off", "true", "false", "null"].contains(&text.to_lowercase().as_str());
    if is_plain { text.into() } else { Json::from(text).to_string() }
}

/// The text of a project file with `file` added to its `include`.
pub fn with_include(name: &str, text: &str, file: &str) -> Result<String> {
    let top = yaml::parse(name, text, &mut Vec::new())?;
    let (body, quoted) = (&*top.spot.source.text, Json::from(file).to_string());
    let newline = if body.contains("\r\n") { "\r\n" } else { "\n" };
    let line_start = |at: usize| body[..at].rfind('\n').map_or(0, |end| end + 1);
    let indent_of = |at: usize| body[line_start(at)..].split(|c| c != ' ').next().unwrap_or_default();
    let insert = |at: usize, new: String| (at..at, new);
    let (span, new) = match (top.entry("include"), top.entry("stack")) {
        (Some(include), _) => match (&include.value.content, include.value.spot.span.clone()) {
            (YamlContent::List(items), span) if body[span.start..].starts_with('[') => {
                insert(span.start + 1, if items.is_empty() { quoted } else { format!("{quoted}, ") })
            }
            (YamlContent::List(items), span) => {
                let first = items.first().map_or(span.start, |item| item.spot.span.start);
                insert(line_start(first), format!("{}- {file}{newline}", indent_of(first)))
            }
            _ if include.value.is_null() => {
                let key = &include.spot.span;
                let colon = key.end + body[key.end..].find(':').map_or(0, |at| at + 1);
                (colon..include.value.spot.span.end.max(colon), format!(" [{quoted}]"))
            }
            (_, span) => (span, format!("[{}, {quoted}]", include.value.as_literal().unwrap_or(&Json::Null))),
        },
        _ if top.spot.written().starts_with('{') => {
            insert(top.spot.span.start + 1, format!("\"include\": [{quoted}],"))
        }
        (None, Some(stack)) => {
            let (indent, end) = (indent_of(stack.spot.span.start), stack.value.spot.span.end);
            let line_end = end + body[end..].find(['\r', '\n']).unwrap_or(body.len() - end);
            insert(line_end, format!("{newline}{indent}include:{newline}{indent}  - {file}"))
        }
        (None, None) => return Err(Problem::invalid(format!("{name} has no `stack`"))),
    };
    let byte_order_mark = &text[..text.len() - body.len()];
    Ok([byte_order_mark, &body[..span.start], &new, &body[span.end..]].concat())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::project::syntax::node::YamlNode;

    fn read(text: &str) -> Json {
        let mut problems = Vec::new();
        let node = yaml::parse("test.yaml", text, &mut problems).unwrap_or_else(|problem| panic!("{problem}:\n{text}"));
        assert_eq!(problems, []);
        to_json(&node)
    }

    fn to_json(node: &YamlNode) -> Json {
        match &node.content {
            YamlContent::Literal(json) => Json::clone(json),
            YamlContent::List(items) => items.iter().map(to_json).collect(),
            YamlContent::Map(entries) => entries.iter().map(|entry| (&entry.key, to_json(&entry.value))).collect(),
            YamlContent::Text(_) => panic!("plain text was read as an expression"),
        }
    }

    fn documents() -> impl Strategy<Value = Json> {
        const TEXT: &str =
            "[a-c01 \n\t\r:#'\"\\\\|>&*!%@,?.~/é\u{85}\u{2028}\\[\\]{}-]{0,8}|[ab \n]{0,9}|true|null|0644|1\\.0|<<";
        let leaf = prop_oneof![
            TEXT.prop_map(Json::from),
            any::<Option<bool>>().prop_map(Json::from),
            any::<i64>().prop_map(Json::from)
        ];
        leaf.prop_recursive(3, 20, 4, |inner| {
            let map = prop::collection::vec((TEXT, inner.clone()), 0..4).prop_map(Json::from_iter);
            prop_oneof![prop::collection::vec(inner, 0..4).prop_map(Json::from), map]
        })
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 1000, failure_persistence: None, ..Config::default() })]

        #[test]
        fn what_is_written_reads_back_the_same(document in documents()) {
            let text = sections_yaml(&[("vars", &[("v".to_owned(), document.clone())].into())]);
            prop_assert_eq!(&read(&text)["vars"]["v"], &document, "{}", text);
        }

        #[test]
        fn no_text_makes_the_reader_panic(text in "([ \n\r:#'\"|>&*!,?é😀a1.\\[\\]{}-]|\\$\\{\\{|\\}\\}|: |\n  ){0,30}") {
            let mut problems = Vec::new();
            let fatal = yaml::parse("test.yaml", &text, &mut problems).err();
            for location in problems.iter().chain(&fatal).filter_map(|problem| problem.context.location.as_ref()) {
                prop_assert!(location.source.get(location.span.clone()).is_some());
            }
        }
    }

    #[test]
    fn an_include_is_added_to_every_spelling_of_the_list() {
        for (text, expected) in [
            ("# mine\nstack: s # name\nvars: {}", "# mine\nstack: s # name\ninclude:\n  - n.yaml\nvars: {}"),
            ("\u{feff}stack: s\r\n", "\u{feff}stack: s\r\ninclude:\r\n  - n.yaml\r\n"),
            ("stack: s\ninclude:\n- a # one\n", "stack: s\ninclude:\n- n.yaml\n- a # one\n"),
            ("stack: s\ninclude: [a]\n", "stack: s\ninclude: [\"n.yaml\", a]\n"),
            ("stack: s\ninclude: a\n", "stack: s\ninclude: [\"a\", \"n.yaml\"]\n"),
            ("include: # none\n\nstack: s\n", "include: [\"n.yaml\"] # none\n\nstack: s\n"),
            ("{\"stack\": \"s\"}", "{\"include\": [\"n.yaml\"],\"stack\": \"s\"}"),
        ] {
            assert_eq!(with_include("lectern.yaml", text, "n.yaml").unwrap(), expected);
        }
    }
}
