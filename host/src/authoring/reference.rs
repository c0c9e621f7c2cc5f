//! A lexicon's reference, in Markdown, from its manifest.

use crate::broker::describe_access;
use crate::model::{Json, Kind, Manifest, Mode, PathRole, child_pointer};
use crate::view::escape;

/// Bounds the walk through a schema that refers to itself.
const DEEPEST: usize = 6;
const MOST_ROWS: usize = 2000;

pub fn reference(manifest: &Manifest) -> String {
    let name = &manifest.name;
    let mut page = format!("# The `{name}` lexicon\n\n<!-- Made by `lectern lexicon docs`; do not edit. -->\n\n");
    page += &paragraph(&manifest.description);
    page += &format!("Version {}.\n\n", prose(&manifest.version));
    let link = |(kind, about): (&String, &Kind)| {
        let summary = about.description.split("\n\n").next().unwrap_or_default();
        vec![format!("[`{name}.{kind}`](#{})", format!("{name}{kind}").to_lowercase()), prose(summary)]
    };
    page += &table(&["Kind", "What it is"], manifest.kinds.iter().map(link).collect());
    if let Some(config) = &manifest.config {
        page += &format!("## Configuration\n\nUnder `lexicons.{name}.config`.\n\n{}", fields(config, &Kind::default()));
    }
    for (kind, about) in &manifest.kinds {
        page += &format!("## `{name}.{kind}`\n\n{}", kind_section(about));
    }
    page += &abilities(manifest);
    format!("{}\n", page.trim_end())
}

fn kind_section(kind: &Kind) -> String {
    let mut text = paragraph(&kind.description);
    let traits = [
        kind.on_machine.then(|| "It lives on a machine, so it takes the `machine` key.".to_owned()),
        kind.timeout.as_ref().map(|timeout| format!("Its `timeout` is {timeout} by default.")),
        kind.outputs.is_none().then(|| "The names of its outputs depend on the resource.".to_owned()),
    ];
    text += &paragraph(&traits.into_iter().flatten().collect::<Vec<_>>().join(" "));
    text += &fields(&kind.schema, kind);
    let outputs = kind.outputs.iter().flatten().map(|(name, meaning)| vec![code(name), prose(meaning)]);
    text += &table(&["Output", "Meaning"], outputs.collect());
    for (name, operation) in &kind.operations {
        text += &format!("### `lectern run ADDRESS {name}`\n\n{}", paragraph(&operation.description));
        text.extend(operation.schema.iter().map(|schema| fields(schema, &Kind::default())));
    }
    text
}

fn abilities(manifest: &Manifest) -> String {
    let mut text = String::new();
    if manifest.discovers {
        text += "- `--prune` finds what a stack owns but no longer declares.\n";
    }
    if let Some(what) = &manifest.converts {
        text += &format!("- `lectern import {}` converts {}.\n", manifest.name, prose(what));
    }
    if !text.is_empty() {
        text = format!("## Other commands\n\n{text}\n");
    }
    text += "## Access\n\n";
    let lines = describe_access(&manifest.access);
    for (mode, heading) in [(Mode::Read, "Reads, at any time"), (Mode::Write, "Writes, only as approved effects")] {
        let items = lines.iter().filter(|line| line.access == mode);
        let items: String = items.map(|line| format!("- {}\n", access(&line.text))).collect();
        text += &format!("{heading}:\n\n{}\n", if items.is_empty() { "- nothing\n" } else { &items });
    }
    text
}

fn fields(schema: &Json, kind: &Kind) -> String {
    let mut walk = Fields { root: schema, kind, rows: Vec::new() };
    walk.inside(schema, "", "", 0);
    table(&["Field", "Type", "Default", "Meaning"], walk.rows)
}

struct Fields<'a> {
    root: &'a Json,
    kind: &'a Kind,
    rows: Vec<Vec<String>>,
}

impl<'a> Fields<'a> {
    /// A schema and its alternatives, with references followed.
    fn forms(&self, schema: &'a Json) -> Vec<&'a Json> {
        let (mut forms, mut next) = (vec![schema], 0);
        while let Some(form) = forms.get(next).copied() {
            let target = form["$ref"].as_str().and_then(|to| self.root.pointer(to.strip_prefix('#')?));
            let options = ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| form[key].as_array()).flatten();
            for found in target.into_iter().chain(options) {
                if !forms.iter().any(|known| std::ptr::eq(*known, found)) {
                    forms.push(found);
                }
            }
            next += 1;
        }
        forms
    }

    fn inside(&mut self, schema: &'a Json, name: &str, pointer: &str, depth: usize) {
        if depth > DEEPEST || self.rows.len() > MOST_ROWS || !schema.is_object() {
            return;
        }
        for form in self.forms(schema) {
            let is_required = |key: &str| form["required"].as_array().is_some_and(|keys| keys.contains(&key.into()));
            let mut properties = Vec::from_iter(form["properties"].as_object().into_iter().flatten());
            properties.sort_by_key(|(key, _)| !is_required(key));
            for (key, field) in properties {
                let name = if name.is_empty() { key.clone() } else { format!("{name}.{key}") };
                let pointer = child_pointer(pointer, key);
                let default = match &field["default"] {
                    _ if is_required(key) => "required".into(),
                    Json::Null => String::new(),
                    value => code(&value.to_string()),
                };
                self.rows.push(vec![code(&name), self.type_of(field, 0), default, self.meaning(field, &pointer)]);
                self.inside(field, &name, &pointer, depth + 1);
            }
            self.inside(&form["items"], &format!("{name}[]"), &format!("{pointer}/*"), depth + 1);
            self.inside(&form["additionalProperties"], &format!("{name}.NAME"), &format!("{pointer}/*"), depth + 1);
        }
    }

    fn type_of(&self, schema: &'a Json, depth: usize) -> String {
        let mut names: Vec<String> = Vec::new();
        for form in self.forms(schema) {
            let choices = form["enum"].as_array().into_iter().flatten().chain(form.get("const"));
            let spell = |choice: &Json| code(&choice.as_str().map_or_else(|| choice.to_string(), str::to_owned));
            let mut found: Vec<_> = choices.filter(|choice| !choice.is_null()).map(spell).collect();
            if found.is_empty() {
                let types = form["type"].as_array().map_or(std::slice::from_ref(&form["type"]), Vec::as_slice);
                found.extend(types.iter().filter_map(|name| match name.as_str()? {
                    "null" => None,
                    "array" if depth < 2 => Some(format!("list of {}", self.type_of(&form["items"], depth + 1))),
                    "object" if depth < 2 && form["additionalProperties"].is_object() => {
                        Some(format!("map of {}", self.type_of(&form["additionalProperties"], depth + 1)))
                    }
                    name => Some(prose(name)),
                }));
            }
            found.retain(|name| !names.contains(name));
            names.extend(found);
        }
        match names.len() {
            0 => "any".into(),
            2.. if depth > 0 => format!("({})", names.join(" or ")),
            _ => names.join(" or "),
        }
    }

    fn meaning(&self, field: &'a Json, pointer: &str) -> String {
        let forms = self.forms(field);
        let keyword = |key: &str| forms.iter().find_map(|form| form.get(key));
        let text = |key| keyword(key).and_then(Json::as_str);
        let role = self.kind.paths.get(pointer).and_then(|role| match role {
            PathRole::Content | PathRole::Location => Some("A path from the declaring file.".to_owned()),
            PathRole::Template => Some("A template's path, from the declaring file.".to_owned()),
            PathRole::Target => None,
        });
        let sentences = [
            text("description").map(prose),
            role,
            text("pattern").map(|pattern| format!("Must match {}.", code(pattern))),
            keyword("minimum").filter(|least| **least != 0).map(|least| format!("At least {least}.")),
            keyword("maximum").map(|most| format!("At most {most}.")),
        ];
        sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }
}

fn table(headings: &[&str], rows: Vec<Vec<String>>) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let line = |cells: &Vec<String>| {
        format!("| {} |\n", cells.iter().map(|cell| cell.replace('|', "\\|")).collect::<Vec<_>>().join(" | "))
    };
    let body: String = rows.iter().map(line).collect();
    format!("| {} |\n|{}\n{body}\n", headings.join(" | "), "---|".repeat(headings.len()))
}

fn paragraph(text: &str) -> String {
    text.split("\n\n").map(prose).filter(|part| !part.is_empty()).map(|part| part + "\n\n").collect()
}

/// A description on one line. It is Markdown, but may hold no HTML.
fn prose(text: &str) -> String {
    outside_code(text, |part| part.replace('<', "&lt;"))
}

/// A line of access, whose patterns hold stars that are no emphasis.
fn access(text: &str) -> String {
    outside_code(text, |part| part.replace('<', "&lt;").replace('*', "\\*"))
}

fn outside_code(text: &str, convert: impl Fn(&str) -> String) -> String {
    let line = escape(&text.split_whitespace().collect::<Vec<_>>().join(" "));
    if line.matches('`').count() % 2 == 1 || line.contains("``") || line.contains("\\`") {
        return convert(&line);
    }
    let parts = line.split('`').enumerate().map(|(i, part)| if i % 2 == 0 { convert(part) } else { part.into() });
    parts.collect::<Vec<_>>().join("`")
}

fn code(text: &str) -> String {
    format!("`{}`", escape(text).replace('`', "'"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn nested_fields_choices_and_references_get_rows() {
        let schema = json!({
            "required": ["zone"],
            "properties": {
                "zone": {"type": "string", "description": "A <b>|</b>\nname, as `<x>`."},
                "rules": {"type": ["array", "null"], "items": {"$ref": "#/$defs/rule"}},
            },
            "$defs": {"rule": {"type": "object", "properties": {
                "mode": {"enum": ["on", "off"], "default": "on"},
                "next": {"$ref": "#/$defs/rule"},
            }}},
        });
        let page = fields(&schema, &Kind::default());
        assert!(page.contains("| `zone` | string | required | A &lt;b>\\|&lt;/b> name, as `<x>`. |"), "{page}");
        assert!(page.contains("| `rules` | list of object |"), "{page}");
        assert!(page.contains("| `rules[].next.mode` | `on` or `off` | `\"on\"` |"), "{page}");
    }
}
