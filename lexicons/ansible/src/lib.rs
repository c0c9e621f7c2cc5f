//! Converts Ansible playbooks, for `lectern import`. It has no kinds, and only reads project files.
//!
//! `walk` goes through a playbook in the order that Ansible would run it. `values` turns each variable and Jinja
//! expression that it meets into a Lectern expression, `modules` turns each task into resources, and `write` lays
//! them out as a project.

mod modules;
mod read;
mod report;
mod values;
mod walk;
mod write;

use lectern_sdk::{Json, Lexicon, Problem, Subject, json};

/// The error says why something cannot be carried over.
type Carried<T> = Result<T, String>;

async fn convert(subject: Subject, path: String) -> lectern_sdk::Result<Json> {
    let mut converter = walk::Converter::new(subject, &path).map_err(Problem::invalid)?;
    converter.playbook(&path, &walk::Context::default()).map_err(Problem::invalid)?;
    converter.finish();
    Ok(write::conversion(converter))
}

/// Whether `word` is one of the words of `list`.
fn is_among(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

fn lexicon() -> Lexicon {
    Lexicon::new("ansible", env!("CARGO_PKG_VERSION"), "Imports Ansible playbooks")
        .access(|| json!({"files": ["**"]}))
        .convert("an Ansible playbook", convert)
}

lectern_sdk::export!(lexicon);
