//! `policy:`, the commands that judge a plan.

use std::time::Duration;

use super::eval::Eval;
use super::node::{Entry, Node};
use super::scope::Frame;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Policy {
    pub name: String,
    /// A program and its arguments.
    pub command: Vec<String>,
    /// Where it runs: the declaring file's directory, from the project's root.
    pub dir: String,
    pub timeout: Duration,
}

/// The policies by name, whether they are written as a map or as a list.
pub fn entries(section: &Node) -> Vec<Entry> {
    if section.is_null() || (section.is_map() && section.get("command").is_none()) {
        return section.entries().to_vec();
    }
    let entry = |item: &Node| match item.entries() {
        [only] if !["name", "command", "timeout"].contains(&only.key.as_str()) => only.clone(),
        _ => {
            let named = item.get("name").or(item.get("command")).unwrap_or(item);
            let key = named.as_str().unwrap_or(named.spot.written()).to_owned();
            Entry { key, spot: named.spot.clone(), value: item.clone() }
        }
    };
    section.items().iter().map(entry).collect()
}

impl Eval<'_> {
    pub fn policy(&mut self, entry: &Entry) -> Option<Policy> {
        let (body, frame) = (&entry.value, &Frame::default());
        if body.is_map() {
            body.expect_keys("a policy", &["name", "command", "timeout"], &mut self.problems);
        }
        let timeout = body.get("timeout").map_or(Some(DEFAULT_TIMEOUT), |node| self.duration(node, frame));
        let command = self.command(body.get("command").unwrap_or(body), frame)?;
        Some(Policy { name: entry.key.clone(), command, dir: body.spot.dir().into(), timeout: timeout? })
    }
}
