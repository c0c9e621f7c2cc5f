//! The grant language: its well-formedness, its path rules, its wording for consent, and its binding to a project.

mod bound;
mod check;
mod describe;
mod host_checks;
mod paths;
mod scheme;
mod summary;

pub use bound::BoundGrant;
pub(crate) use bound::Safeguards;
pub use check::check_access;
pub use describe::describe_access;
pub(crate) use host_checks::{check_host_checks, describe_checks};
pub use paths::{RuleFit, path_fit, rule_parts};
use regex::Regex;
pub use summary::summarize_access;

use crate::model::{CommandTemplate, SlotWord, Word};

/// Variables that no grant passes on.
pub const OWN_VARIABLES: [&str; 1] = ["LECTERN_KEY"];

/// A slot's pattern, anchored at both ends.
pub fn whole_match(pattern: &str) -> Result<Regex, String> {
    // Alone first: an unbalanced pattern could otherwise close the group and escape the anchors.
    let anchored = Regex::new(pattern).and_then(|_| Regex::new(&format!(r"\A(?:{pattern})\z")));
    anchored.map_err(|error| format!("bad pattern `{}`: {error}", super::excerpt(pattern)))
}

pub fn slot_word(word: &Word) -> Option<&SlotWord> {
    match word {
        Word::Slot(word) => Some(word),
        Word::Literal(_) => None,
    }
}

/// Whether the command is a shell, whose arguments say little about what it does.
pub fn is_shell(template: &CommandTemplate) -> bool {
    runs_any(template, &["sh", "bash", "dash", "ash", "ksh", "zsh"])
}

fn runs_any(template: &CommandTemplate, names: &[&str]) -> bool {
    let stem = |program: &'_ str| {
        let name = program.rsplit('/').next().unwrap_or(program);
        name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').to_owned()
    };
    template.program.iter().any(|program| names.contains(&stem(program).as_str()))
}
