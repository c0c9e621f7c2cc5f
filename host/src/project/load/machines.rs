//! Reads `machines:`.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use crate::model::{Json, LOCAL, Problem};
use crate::project::definitions::Definitions;
use crate::project::definitions::expansion::{Expansion, FLEET_KEY, key_expression};
use crate::project::definitions::machine::{MachineDefinitions, MachineGroup};
use crate::project::definitions::scope::{TOP, check_name};
use crate::project::evaluate::evaluator::{EvalMode, Evaluator};
use crate::project::evaluate::machines::tag_clash;
use crate::project::evaluate::{expand, setting};
use crate::project::syntax::json::texts;
use crate::project::syntax::node::{MapEntry, YamlNode};
use crate::project::syntax::source::Spot;

const SSH_KEYS: [&str; 5] = ["port", "key", "jump", "ssh_config", "known_hosts"];

const OTHER_KEYS: [&str; 11] =
    ["ssh", "container", "tags", "sudo", "sudo_password", "vars", "identity", "when", "count", "for_each", FLEET_KEY];

pub fn read(
    definitions: &Definitions,
    entries: &[MapEntry],
    top: &Spot,
    problems: &mut Vec<Problem>,
) -> MachineDefinitions {
    let built_in = MapEntry { key: LOCAL.into(), spot: top.clone(), value: YamlNode::literal(Json::Null, top.clone()) };
    let local = entries.iter().find(|entry| entry.key == LOCAL).unwrap_or(&built_in);
    let mut machines = MachineDefinitions::default();
    for entry in std::iter::once(local).chain(entries.iter().filter(|entry| entry.key != LOCAL)) {
        check_shape(entry, problems);
        machines.by_name.entry(entry.key.clone()).or_default().insert(machines.groups.len());
        let (id, spot, body) = (entry.key.clone(), entry.spot.clone(), entry.value.clone());
        let expansion = Expansion::read(&body, FLEET_KEY, problems);
        machines.groups.push(MachineGroup { id, spot, body, expansion, constant: OnceLock::new() });
    }
    let ids: BTreeSet<_> = machines.by_name.keys().cloned().collect();
    for (index, group) in machines.groups.iter().enumerate() {
        let Some(node) = group.body.get("tags") else { continue };
        // Faults are reported when the machines are checked.
        let mut eval = Evaluator::new(definitions, EvalMode::Checking);
        let frames = expand::keys(&mut eval, &group.expansion, TOP).filter(|frames| !frames.is_empty());
        for frame in frames.unwrap_or_else(|| vec![group.expansion.any_frame(TOP)]) {
            for item in node.items() {
                let tags = setting::plain(&mut eval, item, &frame).as_ref().and_then(texts);
                machines.with_unknown_tags.extend(tags.is_none().then_some(index));
                for tag in tags.unwrap_or_default() {
                    problems.extend(ids.contains(&tag).then(|| tag_clash(&tag, &item.spot)));
                    machines.by_name.entry(tag).or_default().insert(index);
                }
            }
        }
    }
    machines
}

fn check_shape(entry: &MapEntry, problems: &mut Vec<Problem>) {
    let body = &entry.value;
    if entry.key == LOCAL {
        return body.expect_keys("the built-in machine `local`", &["tags", "vars", "sudo", "sudo_password"], problems);
    }
    problems.extend(check_name("a machine's name", &entry.key, ".", &entry.spot).err());
    body.expect_keys("a machine", &[&SSH_KEYS[..], &OTHER_KEYS[..]].concat(), problems);
    problems.extend(key_expression(body, FLEET_KEY).err());
    match (body.get("ssh"), body.get("container")) {
        (Some(_), None) => {}
        (None, Some(_)) => {
            for misplaced in SSH_KEYS.iter().filter_map(|key| body.entry(key)) {
                let problem = misplaced.spot.problem(format!("`{}` needs `ssh`", misplaced.key));
                problems.push(match misplaced.key == "key" && body.get("for_each").is_some() {
                    true => problem.hint(format!("it is an SSH key; `{FLEET_KEY}` names the members of a fleet")),
                    false => problem,
                });
            }
        }
        _ => {
            let problem = entry.spot.problem(format!("the machine `{}` needs either `ssh` or `container`", entry.key));
            problems.push(problem.hint("for example: `ssh: deploy@web1.example.com`"));
        }
    }
}
