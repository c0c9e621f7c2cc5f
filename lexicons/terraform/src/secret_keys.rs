//! Hides the `for_each` keys that are computed from a secret, which Terraform prints as they are.

use std::collections::BTreeSet;

use lectern_sdk::{Action, Entry, Json, Subject};

use crate::config::Config;
use crate::flow::{Flow, Mask};

/// The field of the record that lists the blocks, since their instances outlast an edit of the configuration.
pub const RECORDED: &str = "secret_keys";
const SHOWN_DIGITS: usize = 12;

pub struct SecretKeys<'a> {
    subject: &'a Subject,
    /// Each block's or module call's address within its own module.
    blocks: BTreeSet<String>,
}

impl<'a> SecretKeys<'a> {
    /// Those of the configuration as it is now.
    pub fn declared(subject: &'a Subject, config: &Config) -> Self {
        let secrets = Mask::of_vars(subject.desired(), &subject.desired().sensitive);
        let blocks = if secrets.any() { Flow::of_secrets(config, secrets).keyed_blocks() } else { BTreeSet::new() };
        Self { subject, blocks }
    }

    /// Also those of the last apply.
    pub fn all(subject: &'a Subject, config: &Config) -> Self {
        let mut keys = Self::declared(subject, config);
        let recorded = subject.recorded().and_then(|notes| notes.json[RECORDED].as_array());
        keys.blocks.extend(recorded.into_iter().flatten().filter_map(Json::as_str).map(String::from));
        keys
    }

    pub fn blocks(&self) -> &BTreeSet<String> {
        &self.blocks
    }

    /// Puts a keyed digest in the place of each such key, so that the instances can still be told apart.
    pub fn hide(&self, text: &str) -> String {
        let (mut hidden, mut rest) = (String::new(), text);
        while let Some((before, quoted)) = rest.split_once("[\"") {
            let (key, after) = quoted.split_at(closing_quote(quoted));
            hidden += before;
            if self.blocks.iter().any(|block| ends_with_name(before, block)) {
                let digest = self.subject.keyed_digest(key);
                hidden += &format!("[(sensitive {})", &digest[digest.len() - SHOWN_DIGITS..]);
                rest = after.strip_prefix('"').unwrap_or(after);
            } else {
                hidden += &format!("[\"{key}");
                rest = after;
            }
        }
        hidden + rest
    }

    /// Like [`Self::hide_in`]. Keys move along with their instances, to a block that may not be declared yet.
    pub fn hide_in_moves_from(&self, from: &str, entries: &mut [Entry]) {
        for entry in entries.iter_mut().filter(|entry| entry.action == Action::Move) {
            let below = entry.details["previous"].as_str().and_then(|old| old.strip_prefix(from)).unwrap_or("");
            let hidden = self.hide(&format!("{from}{below}"));
            if let (Some(to), Some(hidden)) = (entry.name.strip_suffix(below), hidden.strip_prefix(&self.hide(from))) {
                entry.name = format!("{to}{hidden}");
            }
        }
        self.hide_in(entries);
    }

    pub fn hide_in(&self, entries: &mut [Entry]) {
        for entry in entries {
            entry.name = self.hide(&entry.name);
            for detail in ["module", "previous"] {
                if let Some(Json::String(address)) = entry.details.get_mut(detail) {
                    *address = self.hide(address);
                }
            }
        }
    }
}

fn ends_with_name(text: &str, name: &str) -> bool {
    text.strip_suffix(name).is_some_and(|start| !start.ends_with(|c: char| c.is_alphanumeric() || "_-".contains(c)))
}

/// The position of the first quote that is not escaped, or else the end.
fn closing_quote(text: &str) -> usize {
    let mut is_escaped = false;
    let closes = |c: char| {
        let closes = c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        closes
    };
    text.find(closes).unwrap_or(text.len())
}
