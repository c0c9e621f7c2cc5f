//! Evaluates machines, and the names under a `machine:` key.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::evaluator::{EvalMode, Evaluator};
use super::expand;
use super::setting::{self, WrittenName};
use crate::model::{Json, LOCAL, Machine, Problem, Ssh, Transport, Value};
use crate::project::definitions::frame::EvalFrame;
use crate::project::definitions::machine::{
    MachineContext, MachineGroup, MachineSelection, MachineSelector, empty_map,
};
use crate::project::definitions::scope::TOP;
use crate::project::syntax::json::scalar_text;
use crate::project::syntax::node::YamlNode;
use crate::project::syntax::source::Spot;

/// All that sudo reads.
const LONGEST_PASSWORD: usize = 1023;

pub fn tag_clash(tag: &str, spot: &Spot) -> Problem {
    spot.problem(format!("`{tag}` is both a machine and a tag")).hint("rename one of them")
}

/// Looks up the names under a `machine:` key.
pub fn selectors(eval: &mut Evaluator, names: Vec<WrittenName>) -> Vec<MachineSelector> {
    let mut selector = |WrittenName { name, spot }| {
        let groups = eval.definitions.machine_groups(&name, &spot).map_err(|problem| eval.fail(problem));
        let groups = groups.unwrap_or_default();
        MachineSelector { name, spot, groups }
    };
    names.into_iter().map(&mut selector).collect()
}

pub fn selection(eval: &mut Evaluator, names: Vec<WrittenName>) -> MachineSelection {
    let selectors = selectors(eval, names);
    let several = !matches!(selectors.as_slice(), [only] if eval.definitions.machines.is_one(&only.name));
    MachineSelection::Named { selectors: selectors.into(), may_be_several: several }
}

/// The machines that the selectors name, in the order declared.
pub fn selected(eval: &mut Evaluator, selectors: &[MachineSelector]) -> Option<Vec<Arc<MachineContext>>> {
    let mut found = Vec::new();
    for index in selectors.iter().flat_map(|selector| selector.groups.iter().copied()).collect::<BTreeSet<_>>() {
        let id = &eval.definitions.machines.groups[index].id;
        let is_named = |context: &&Arc<MachineContext>| {
            let Machine { name, tags, .. } = &*context.machine;
            selectors
                .iter()
                .any(|selector| selector.name == *id || selector.name == *name || tags.contains(&selector.name))
        };
        found.extend(in_group(eval, index)?.iter().filter(is_named).cloned());
    }
    for MachineSelector { name, spot, .. } in selectors.iter().filter(|selector| selector.name.contains('[')) {
        if !found.iter().any(|context| context.machine.name == *name) {
            eval.fail(spot.problem(format!("there is no machine `{name}`")));
        }
    }
    Some(found)
}

pub fn in_group(eval: &mut Evaluator, index: usize) -> Option<Arc<[Arc<MachineContext>]>> {
    let group = &eval.definitions.machines.groups[index];
    if let Some(constant) = group.constant.get() {
        return Some(constant.clone());
    }
    eval.in_machine_settings(|eval| evaluate_group(eval, group))
}

fn evaluate_group(eval: &mut Evaluator, group: &MachineGroup) -> Option<Arc<[Arc<MachineContext>]>> {
    let outer = std::mem::take(&mut eval.may_change);
    let frames = expand::frames(eval, &group.expansion, TOP);
    if frames.is_none() {
        evaluate_machine(eval, group, &group.expansion.any_frame(TOP));
    }
    let contexts = frames.and_then(|frames| {
        frames.iter().map(|frame| evaluate_machine(eval, group, frame).map(Arc::new)).collect::<Option<Arc<[_]>>>()
    });
    let is_plain =
        |contexts: &&Arc<[Arc<MachineContext>]>| contexts.iter().all(|context| context.value.sensitive.is_empty());
    if let Some(contexts) = contexts.as_ref().filter(|_| !eval.may_change).filter(is_plain) {
        _ = group.constant.set(contexts.clone());
    }
    eval.may_change |= outer;
    contexts
}

fn evaluate_machine(eval: &mut Evaluator, group: &MachineGroup, frame: &EvalFrame) -> Option<MachineContext> {
    let body = &group.body;
    let transport = match (body.get("ssh"), body.get("container")) {
        (Some(destination), _) => ssh(eval, destination, body, frame).map(Transport::Ssh),
        (_, Some(container)) => container_command(eval, container, frame).map(Transport::Container),
        _ => (group.id == LOCAL).then_some(Transport::Local),
    };
    let sudo = optional(body, "sudo", |node| setting::flag(eval, node, frame));
    let password = optional(body, "sudo_password", |node| sudo_password(eval, node, frame));
    let identity = optional(body, "identity", |node| setting::text(eval, node, frame));
    let tags = optional(body, "tags", |node| setting::names(eval, node, frame));
    let vars = body.get("vars").map_or_else(empty_map, |node| match eval.value(node, frame) {
        vars if vars.json.is_object() || vars.is_unknown_at("") => vars,
        _ => eval.fail(node.spot.problem("a machine's `vars` must be a map")),
    });
    let tags = tags?.unwrap_or_default();
    for tag in tags.iter().filter(|tag| eval.definitions.machines.group_of(&tag.name).is_some()) {
        eval.problems.push(tag_clash(&tag.name, &tag.spot));
    }
    // Secrets are unknown only for the length of a check, which can go on without them.
    if let Some(node) = body.get("vars").filter(|_| !vars.is_known() && eval.mode == EvalMode::Live) {
        eval.wait_for(&node.spot, 0);
        return None;
    }
    let (name, tags) = (frame.name(&group.id), tags.into_iter().map(|tag| tag.name).collect());
    let machine = Machine { name, transport: transport?, sudo: sudo?.unwrap_or(false), tags, identity: identity? };
    if let Some(password) = password?.as_ref().and_then(|password| password.json.as_str()) {
        eval.definitions.sudo_passwords.set(&machine, password);
    }
    Some(MachineContext::new(machine, vars))
}

/// It may be unknown only during a check.
fn sudo_password(eval: &mut Evaluator, node: &YamlNode, frame: &EvalFrame) -> Option<Value> {
    let (reported, password) = (eval.problems.len(), setting::secret_text(eval, node, frame));
    let problem = match password.json.as_str() {
        _ if !password.is_known() && eval.mode != EvalMode::Live => return Some(password),
        _ if !password.is_known() => {
            eval.wait_for(&node.spot, reported);
            return None;
        }
        // What `default('')` gives where the secret is not set.
        Some("") => return Some(Value::default()),
        // With no place, since showing its line would show the password.
        _ if password.sensitive.is_empty() => {
            Problem::invalid(format!("the `sudo_password` at {} is no secret", node.spot.place()))
                .hint("declare it under `secrets`, and write `${{ secrets.NAME }}`")
        }
        Some(text) if text.contains(['\n', '\r', '\0']) || text.len() > LONGEST_PASSWORD => {
            node.spot.problem(format!("a `sudo_password` must be one line of up to {LONGEST_PASSWORD} bytes"))
        }
        _ => return Some(password),
    };
    eval.fail(problem);
    None
}

fn ssh(eval: &mut Evaluator, destination: &YamlNode, body: &YamlNode, frame: &EvalFrame) -> Option<Ssh> {
    let destination = argument(eval, destination, frame, "a destination such as `deploy@example.com`");
    let jump = optional(body, "jump", |node| argument(eval, node, frame, "a host such as `ops@bastion:22`"));
    let port = optional(body, "port", |node| {
        let port = |json: &Json| scalar_text(json)?.parse().ok().filter(|port| *port > 0);
        setting::typed(eval, node, frame, "a port from 1 to 65535", port)
    });
    let [key, ssh_config, known_hosts] =
        ["key", "ssh_config", "known_hosts"].map(|name| optional(body, name, |node| setting::path(eval, node, frame)));
    let (destination, port, key, jump) = (destination?, port?, key?, jump?);
    Some(Ssh { destination, port, key, jump, ssh_config: ssh_config?, known_hosts: known_hosts? })
}

fn container_command(eval: &mut Evaluator, node: &YamlNode, frame: &EvalFrame) -> Option<Vec<String>> {
    if node.is_map() {
        let known: &[_] = if node.get("command").is_some() { &["command"] } else { &["engine", "name"] };
        node.expect_keys("this `container`", known, &mut eval.problems);
    }
    if let Some(command) = node.get("command") {
        return setting::command(eval, command, frame);
    }
    let name = argument(eval, node.get("name").unwrap_or(node), frame, "a container's name");
    let engine = optional(node, "engine", |engine| setting::text(eval, engine, frame))?;
    Some(vec![engine.unwrap_or_else(|| default_engine().into()), "exec".into(), "-i".into(), name?])
}

/// One word that no program can take for an option.
fn argument(eval: &mut Evaluator, node: &YamlNode, frame: &EvalFrame, expected: &str) -> Option<String> {
    let is_word = |text: &String| {
        !text.is_empty()
            && !text.split(['@', ',']).any(|part| part.starts_with('-'))
            && !text.contains(|c: char| c.is_whitespace() || c.is_control())
    };
    let expected = format!("{expected}, with no spaces and no leading dash");
    setting::typed(eval, node, frame, &expected, |json| scalar_text(json).filter(is_word))
}

/// `Some(None)` for a key that is left out, and `None` for one that has no usable value.
fn optional<T>(map: &YamlNode, key: &str, read: impl FnOnce(&YamlNode) -> Option<T>) -> Option<Option<T>> {
    map.get(key).map_or(Some(None), |node| read(node).map(Some))
}

fn default_engine() -> &'static str {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let exists = |program: &&str| std::env::split_paths(&path).any(|dir| dir.join(program).is_file());
    ["docker", "podman"].into_iter().find(exists).unwrap_or("docker")
}
