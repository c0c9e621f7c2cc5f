//! A MySQL user's privileges, as they are declared and as `SHOW GRANTS` prints them.

use std::collections::{BTreeMap, BTreeSet};

use lectern_sdk::Json;

use super::mysql::identifier;
use crate::fields::is_word;

pub const ALL: &str = "ALL";
pub const GRANT_OPTION: &str = "GRANT OPTION";

/// By what they are on, such as `` `shop`.* ``. Both are SQL, in one spelling, with one privilege for each column.
#[derive(Default)]
pub struct Grants(pub BTreeMap<String, BTreeSet<String>>);

/// Splits at each `separator` that is outside backquotes and parentheses.
fn split<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let (mut parts, mut start, mut quoted, mut nested) = (Vec::new(), 0, false, false);
    for (at, character) in text.char_indices() {
        match character {
            '`' => quoted = !quoted,
            '(' | ')' if !quoted => nested = character == '(',
            _ if !quoted && !nested && at >= start && text[at..].starts_with(separator) => {
                parts.push(&text[start..at]);
                start = at + separator.len();
            }
            _ => {}
        }
    }
    parts.push(&text[start..]);
    parts
}

/// A name with or without backquotes, as SQL.
fn quoted(name: &str) -> Option<String> {
    match name.trim() {
        "*" => Some("*".into()),
        name if name.is_empty() || name.contains('\0') => None,
        name => Some(match name.strip_prefix('`').and_then(|name| name.strip_suffix('`')) {
            Some(inner) => identifier(&inner.replace("``", "`")),
            None => identifier(name),
        }),
    }
}

fn target(text: &str) -> Option<String> {
    let routine = ["PROCEDURE ", "FUNCTION ", "PACKAGE BODY ", "PACKAGE "].into_iter().find(|it| text.starts_with(it));
    let routine = routine.unwrap_or_default();
    let parts = split(&text[routine.len()..], ".");
    let (table, database) = parts.split_last()?;
    Some(format!("{routine}{}.{}", quoted(&database.join("."))?, quoted(table)?))
}

fn privileges(list: &str) -> Option<BTreeSet<String>> {
    let mut found = BTreeSet::new();
    for item in split(list, ",") {
        let (name, columns) = item.split_once('(').map_or((item, None), |(name, columns)| (name, Some(columns)));
        let words: Vec<_> = name.split_whitespace().map(str::to_uppercase).collect();
        if words.is_empty() || !words.iter().all(|word| is_word(word, "_") && !matches!(&**word, "ON" | "TO" | "FROM"))
        {
            return None;
        }
        let name = match &*words.join(" ") {
            "USAGE" => continue,
            "ALL PRIVILEGES" => ALL.into(),
            "GRANT" => GRANT_OPTION.into(),
            // MariaDB takes the older names, and shows the newer.
            "BINLOG MONITOR" => "REPLICATION CLIENT".into(),
            "REPLICATION REPLICA" => "REPLICATION SLAVE".into(),
            "REPLICA MONITOR" => "SLAVE MONITOR".into(),
            name => name.to_string(),
        };
        let Some(columns) = columns else {
            found.insert(name);
            continue;
        };
        for column in split(columns.trim_end().strip_suffix(')')?, ",") {
            found.insert(format!("{name} ({})", quoted(&column.to_lowercase())?));
        }
    }
    Some(found)
}

impl Grants {
    /// From `DATABASE.TABLE:PRIVILEGES`, several with `/` between them, or from a map of the same.
    pub fn declared(field: &Json) -> Result<Self, String> {
        let mut pairs = Vec::new();
        match field {
            Json::String(text) => {
                for part in split(text, "/").into_iter().filter(|part| !part.trim().is_empty()) {
                    let (on, list) =
                        part.rsplit_once(':').ok_or(format!("{part:?} has no `:` before its privileges"))?;
                    pairs.push((on, list.to_string()));
                }
            }
            Json::Object(map) => pairs.extend(map.iter().map(|(on, list)| {
                let items = list.as_array().map_or(std::slice::from_ref(list), Vec::as_slice);
                (on.as_str(), items.iter().map(|it| it.as_str().unwrap_or("?")).collect::<Vec<_>>().join(","))
            })),
            _ => return Err("expected text or a map".into()),
        }
        let mut grants = Self::default();
        for (on, list) in pairs {
            let on = target(on.trim()).ok_or(format!("{on:?} is not DATABASE.TABLE"))?;
            grants.add(on, privileges(&list).ok_or(format!("{list:?} is not a list of privileges"))?);
        }
        Ok(grants)
    }

    /// Takes in a line of `SHOW GRANTS`. Those of roles and proxies are not managed.
    pub fn add_shown(&mut self, statement: &str) {
        let parse = || {
            let sides = split(statement.strip_prefix("GRANT ")?, " ON ");
            let mut list = privileges(sides[0]).filter(|list| !list.contains("PROXY"))?;
            let rest = split(sides.get(1)?, " TO ");
            list.extend((split(rest.get(1)?, " WITH GRANT OPTION").len() > 1).then(|| GRANT_OPTION.into()));
            Some((target(rest[0])?, list))
        };
        if let Some((on, list)) = parse() {
            self.add(on, list);
        }
    }

    fn add(&mut self, on: String, list: BTreeSet<String>) {
        if !list.is_empty() {
            let all = self.0.entry(on).or_default();
            all.extend(list);
            // MySQL 8 spells out what `ALL` is on the whole server.
            if all.contains(ALL) || SIGNS_OF_ALL.iter().all(|privilege| all.contains(*privilege)) {
                all.retain(|privilege| privilege == GRANT_OPTION);
                all.insert(ALL.into());
            }
        }
    }

    pub fn has(&self, on: &str, privilege: &str) -> bool {
        self.0.get(on).is_some_and(|all| all.contains(privilege) || (all.contains(ALL) && privilege != GRANT_OPTION))
    }

    pub fn each(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().flat_map(|(on, all)| all.iter().map(move |privilege| (on.as_str(), privilege.as_str())))
    }
}

/// Every privilege of MySQL 8 that is not a plugin's.
const SIGNS_OF_ALL: [&str; 30] = [
    "SELECT",
    "INSERT",
    "UPDATE",
    "DELETE",
    "CREATE",
    "DROP",
    "RELOAD",
    "SHUTDOWN",
    "PROCESS",
    "FILE",
    "REFERENCES",
    "INDEX",
    "ALTER",
    "SHOW DATABASES",
    "SUPER",
    "CREATE TEMPORARY TABLES",
    "LOCK TABLES",
    "EXECUTE",
    "REPLICATION SLAVE",
    "REPLICATION CLIENT",
    "CREATE VIEW",
    "SHOW VIEW",
    "CREATE ROUTINE",
    "ALTER ROUTINE",
    "CREATE USER",
    "EVENT",
    "TRIGGER",
    "CREATE TABLESPACE",
    "CREATE ROLE",
    "DROP ROLE",
];
