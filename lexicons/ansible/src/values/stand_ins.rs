//! Hosts for the groups that expressions and templates read, where there is no inventory to give them.

use std::collections::{BTreeMap, BTreeSet};

use lectern_sdk::FileKind;
use regex_lite::Regex;

use crate::is_among;
use crate::read::paths;
use crate::walk::Converter;

/// A group's name in either spelling, a position in the group, and what shows that it may be missing.
const READING: &str = concat!(
    r#"(?:^|[^\w./-])groups(?:\.([A-Za-z_]\w*)|\[['"]([\w.-]+)['"]\])(?:\[(\d)\])?"#,
    r"(\(|\s+is\s|\s*\|\s*d(?:efault)?\b)?"
);
const ASKING: &str = r#"['"]([\w.-]+)['"]\s+(?:not\s+)?in\s+groups\s*(?:[^.\[\s]|$)"#;

impl Converter {
    /// A group that some file allows to be missing gets none, since a host would change what that file does.
    pub fn make_up_members(&mut self, dir: &str) {
        let [reading, asking] = [READING, ASKING].map(|pattern| Regex::new(pattern).expect("it is valid"));
        let entries = self.files.0.walk(if dir.is_empty() { "." } else { dir }, None, false).unwrap_or_default();
        let (mut wanted, mut optional) = (BTreeMap::<String, (usize, String)>::new(), BTreeSet::new());
        for entry in entries.iter().filter(|entry| entry.kind == FileKind::File && may_hold_jinja(&entry.path)) {
            let path = paths::join(dir, &entry.path);
            let text = self.files.text(&path).unwrap_or_default();
            let is_code =
                |line: &str| line.contains("groups") && ["{{", "{%", "when:"].iter().any(|it| line.contains(it));
            for (index, line) in text.lines().enumerate().filter(|(_, line)| is_code(line)) {
                if line.trim_start().starts_with('#') && path.ends_with("ml") {
                    continue;
                }
                optional.extend(asking.captures_iter(line).map(|found| found[1].to_owned()));
                for found in reading.captures_iter(line) {
                    let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
                    optional.extend(found.get(4).map(|_| name.to_owned()));
                    let (size, _) = wanted.entry(name.into()).or_insert((1, format!("{path}:{}", index + 1)));
                    *size =
                        found.get(3).and_then(|at| at.as_str().parse().ok()).map_or(1, |at: usize| at + 1).max(*size);
                }
            }
        }
        wanted.retain(|name, _| !optional.contains(name) && !is_among(name, "all ungrouped"));
        for (name, (size, place)) in wanted {
            let group = self.inventory.group(&name);
            (1..=size)
                .for_each(|number| _ = self.inventory.add_host(group, &format!("{name}-{number}"), place.clone()));
        }
    }
}

fn may_hold_jinja(path: &str) -> bool {
    let is_in = |folders: &str| paths::parent(path).split('/').any(|dir| is_among(dir, folders));
    let has_ending = [".yml", ".yaml", ".j2"].iter().any(|end| path.ends_with(end));
    (has_ending || is_in("templates group_vars host_vars")) && !is_in("molecule tests")
}
