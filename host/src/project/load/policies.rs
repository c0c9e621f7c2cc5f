//! Reads `policy:`.

use std::time::Duration;

use crate::project::definitions::frame::EvalFrame;
use crate::project::definitions::policy::Policy;
use crate::project::evaluate::evaluator::Evaluator;
use crate::project::evaluate::setting;
use crate::project::syntax::node::{MapEntry, YamlNode};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// The policies by name, whether they are written as a map or as a list.
pub fn entries(section: &YamlNode) -> Vec<MapEntry> {
    if section.is_null() || (section.is_map() && section.get("command").is_none()) {
        return section.entries().to_vec();
    }
    let entry = |item: &YamlNode| match item.entries() {
        [only] if !["name", "command", "timeout"].contains(&only.key.as_str()) => only.clone(),
        _ => {
            let named = item.get("name").or(item.get("command")).unwrap_or(item);
            let key = named.as_str().unwrap_or(named.spot.written()).to_owned();
            MapEntry { key, spot: named.spot.clone(), value: item.clone() }
        }
    };
    section.items().iter().map(entry).collect()
}

pub fn read(eval: &mut Evaluator, entry: &MapEntry) -> Option<Policy> {
    let (body, frame) = (&entry.value, &EvalFrame::default());
    if body.is_map() {
        body.expect_keys("a policy", &["name", "command", "timeout"], &mut eval.problems);
    }
    let timeout = body.get("timeout").map_or(Some(DEFAULT_TIMEOUT), |node| setting::duration(eval, node, frame));
    let command = setting::command(eval, body.get("command").unwrap_or(body), frame)?;
    Some(Policy { name: entry.key.clone(), command, dir: body.spot.dir().into(), timeout: timeout? })
}
