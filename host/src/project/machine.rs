//! `machines:`, and which of them a resource is on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock, OnceLock};

use super::eval::{Eval, Mode};
use super::expand::Expansion;
use super::node::{Entry, Node};
use super::scope::{Definitions, Frame, TOP, check_name};
use super::setting::texts;
use super::source::Spot;
use crate::model::{Json, LOCAL, Machine, Problem, Ssh, Transport, Value};

const SSH_KEYS: [&str; 5] = ["port", "key", "jump", "ssh_config", "known_hosts"];
const OTHER_KEYS: [&str; 9] = ["ssh", "container", "tags", "sudo", "vars", "identity", "when", "count", "for_each"];

#[derive(Default)]
pub struct Machines {
    pub groups: Vec<Group>,
    /// The groups that each id or tag can mean.
    by_name: BTreeMap<String, BTreeSet<usize>>,
    /// The groups whose tags are not known until they are expanded.
    openly_tagged: BTreeSet<usize>,
}

/// One entry under `machines:`: a machine, or with `for_each` or `count` a fleet.
pub struct Group {
    pub id: String,
    pub spot: Spot,
    pub body: Node,
    pub expansion: Expansion,
    constant: OnceLock<Arc<[Arc<Site>]>>,
}

/// A machine, and the value of `machine` on it.
#[derive(Debug)]
pub struct Site {
    pub machine: Arc<Machine>,
    pub value: Value,
}

/// One name under a resource's `machine:`.
#[derive(Clone)]
pub struct Target {
    name: String,
    spot: Spot,
    groups: BTreeSet<usize>,
}

#[derive(Clone)]
pub enum Targets {
    /// Its kind does not live on a machine.
    Nowhere,
    /// With whether they can come to more than one machine.
    Named(Arc<[Target]>, bool),
    /// The names depend on `each` or on outputs.
    Computed(Node),
}

impl Site {
    fn new(machine: Machine, vars: Value) -> Self {
        let (name, tags) = (Json::from(machine.name.as_str()), Json::from(machine.tags.clone()));
        Self {
            value: Value::object([("name", name.into()), ("tags", tags.into()), ("vars", vars)]),
            machine: machine.into(),
        }
    }

    pub fn local() -> Arc<Self> {
        static SITE: LazyLock<Arc<Site>> = LazyLock::new(|| Arc::new(Site::new(Machine::local(), empty_map())));
        SITE.clone()
    }

    /// A machine of which only the name is known, if that.
    pub fn unknown(name: &str) -> Self {
        Self { machine: Arc::new(Machine { name: name.into(), ..Machine::local() }), value: Value::unknown() }
    }
}

fn empty_map() -> Value {
    Json::Object(Default::default()).into()
}

impl Targets {
    pub fn may_be_several(&self) -> bool {
        matches!(self, Self::Named(_, true) | Self::Computed(_))
    }

    pub fn names(&self) -> Vec<&str> {
        match self {
            Self::Named(targets, _) => targets.iter().map(|target| target.name.as_str()).collect(),
            _ => Vec::new(),
        }
    }

    pub fn groups(&self, machines: &Machines) -> Vec<usize> {
        match self {
            Self::Nowhere => Vec::new(),
            Self::Named(targets, _) => targets.iter().flat_map(|target| target.groups.iter().copied()).collect(),
            Self::Computed(_) => (0..machines.groups.len()).collect(),
        }
    }
}

impl Machines {
    pub fn read(definitions: &Definitions, entries: &[Entry], top: &Spot, problems: &mut Vec<Problem>) -> Self {
        let built_in = Entry { key: LOCAL.into(), spot: top.clone(), value: Node::literal(Json::Null, top.clone()) };
        let local = entries.iter().find(|entry| entry.key == LOCAL).unwrap_or(&built_in);
        let mut machines = Self::default();
        for entry in std::iter::once(local).chain(entries.iter().filter(|entry| entry.key != LOCAL)) {
            check_shape(entry, problems);
            machines.by_name.entry(entry.key.clone()).or_default().insert(machines.groups.len());
            let (id, spot, body) = (entry.key.clone(), entry.spot.clone(), entry.value.clone());
            let expansion = Expansion::read(&body, problems);
            machines.groups.push(Group { id, spot, body, expansion, constant: OnceLock::new() });
        }
        let ids: BTreeSet<_> = machines.by_name.keys().cloned().collect();
        for (index, group) in machines.groups.iter().enumerate() {
            let Some(node) = group.body.get("tags") else { continue };
            // Faults are reported when the machines are checked.
            let mut eval = Eval::new(definitions, Mode::Checking);
            let frames = eval.keys(&group.expansion, TOP).filter(|frames| !frames.is_empty());
            for frame in frames.unwrap_or_else(|| vec![group.expansion.any_frame(TOP)]) {
                for item in node.items() {
                    let tags = eval.plain(item, &frame).as_ref().and_then(texts);
                    machines.openly_tagged.extend(tags.is_none().then_some(index));
                    for tag in tags.unwrap_or_default() {
                        problems.extend(ids.contains(&tag).then(|| tag_clash(&tag, &item.spot)));
                        machines.by_name.entry(tag).or_default().insert(index);
                    }
                }
            }
        }
        machines
    }

    /// The group that a machine of this name would belong to.
    pub fn group_of(&self, name: &str) -> Option<usize> {
        let id = name.split_once('[').map_or(name, |(id, _)| id);
        self.by_name.get(id)?.first().copied().filter(|index| self.groups[*index].id == id)
    }
}

fn tag_clash(tag: &str, spot: &Spot) -> Problem {
    spot.problem(format!("`{tag}` is both a machine and a tag")).hint("rename one of them")
}

fn check_shape(entry: &Entry, problems: &mut Vec<Problem>) {
    let body = &entry.value;
    if entry.key == LOCAL {
        return body.expect_keys("the built-in machine `local`", &["tags", "vars", "sudo"], problems);
    }
    problems.extend(check_name("a machine's name", &entry.key, ".", &entry.spot).err());
    body.expect_keys("a machine", &[&SSH_KEYS[..], &OTHER_KEYS[..]].concat(), problems);
    match (body.get("ssh"), body.get("container")) {
        (Some(_), None) => {}
        (None, Some(_)) => {
            let misplaced = SSH_KEYS.iter().filter_map(|key| body.entry(key));
            problems.extend(misplaced.map(|entry| entry.spot.problem(format!("`{}` needs `ssh`", entry.key))));
        }
        _ => {
            let problem = entry.spot.problem(format!("the machine `{}` needs either `ssh` or `container`", entry.key));
            problems.push(problem.hint("for example: `ssh: deploy@web1.example.com`"));
        }
    }
}

impl Eval<'_> {
    /// Looks up the names under a `machine:` key.
    pub fn targets(&mut self, names: Vec<(String, Spot)>) -> Vec<Target> {
        let machines = &self.definitions.machines;
        let mut target = |(name, spot): (String, Spot)| {
            let groups: BTreeSet<_> = match machines.group_of(&name) {
                Some(group) => [group].into(),
                None => {
                    machines.by_name.get(&name).into_iter().flatten().chain(&machines.openly_tagged).copied().collect()
                }
            };
            if groups.is_empty() {
                let problem = spot.problem(format!("there is no machine or tag `{name}`"));
                self.fail(self.definitions.suggest(problem, &name, machines.by_name.keys().map(String::as_str)));
            }
            Target { name, spot, groups }
        };
        names.into_iter().map(&mut target).collect()
    }

    pub fn named_targets(&mut self, names: Vec<(String, Spot)>) -> Targets {
        let (targets, machines) = (self.targets(names), &self.definitions.machines);
        let is_one = |name: &str| {
            machines
                .group_of(name)
                .is_some_and(|i| name.contains('[') || machines.groups[i].expansion.repeater().is_none())
        };
        let several = !matches!(targets.as_slice(), [only] if is_one(&only.name));
        Targets::Named(targets.into(), several)
    }

    /// The machines that the targets name, in the order declared.
    pub fn sites(&mut self, targets: &[Target]) -> Option<Vec<Arc<Site>>> {
        let mut found = Vec::new();
        for index in targets.iter().flat_map(|target| target.groups.iter().copied()).collect::<BTreeSet<_>>() {
            let id = &self.definitions.machines.groups[index].id;
            let is_named = |site: &&Arc<Site>| {
                let Machine { name, tags, .. } = &*site.machine;
                targets.iter().any(|target| target.name == *id || target.name == *name || tags.contains(&target.name))
            };
            found.extend(self.group(index)?.iter().filter(is_named).cloned());
        }
        for Target { name, spot, .. } in targets.iter().filter(|target| target.name.contains('[')) {
            if !found.iter().any(|site| site.machine.name == *name) {
                self.fail(spot.problem(format!("there is no machine `{name}`")));
            }
        }
        Some(found)
    }

    pub fn group(&mut self, index: usize) -> Option<Arc<[Arc<Site>]>> {
        let group = &self.definitions.machines.groups[index];
        if let Some(constant) = group.constant.get() {
            return Some(constant.clone());
        }
        self.move_to(None);
        let outer = std::mem::take(&mut self.volatile);
        let frames = self.frames(&group.expansion, TOP);
        if frames.is_none() {
            self.evaluate_machine(group, &group.expansion.any_frame(TOP));
        }
        let sites = frames.and_then(|frames| {
            frames.iter().map(|frame| self.evaluate_machine(group, frame).map(Arc::new)).collect::<Option<Arc<[_]>>>()
        });
        let is_plain = |sites: &&Arc<[Arc<Site>]>| sites.iter().all(|site| site.value.sensitive.is_empty());
        if let Some(sites) = sites.as_ref().filter(|_| !self.volatile).filter(is_plain) {
            _ = group.constant.set(sites.clone());
        }
        self.volatile |= outer;
        sites
    }

    fn evaluate_machine(&mut self, group: &Group, frame: &Frame) -> Option<Site> {
        let body = &group.body;
        let transport = match (body.get("ssh"), body.get("container")) {
            (Some(destination), _) => self.ssh(destination, body, frame).map(Transport::Ssh),
            (_, Some(container)) => self.container(container, frame).map(Transport::Container),
            _ => (group.id == LOCAL).then_some(Transport::Local),
        };
        let sudo = optional(body, "sudo", |node| self.flag(node, frame));
        let identity = optional(body, "identity", |node| self.text(node, frame));
        let tags = optional(body, "tags", |node| self.names(node, frame));
        let vars = body.get("vars").map_or_else(empty_map, |node| match self.value(node, frame) {
            vars if vars.json.is_object() || vars.is_unknown_at("") => vars,
            _ => self.fail(node.spot.problem("a machine's `vars` must be a map")),
        });
        let tags = tags?.unwrap_or_default();
        for (tag, spot) in tags.iter().filter(|(tag, _)| self.definitions.machines.group_of(tag).is_some()) {
            self.problems.push(tag_clash(tag, spot));
        }
        // Secrets are unknown only for the length of a check, which can go on without them.
        if let Some(node) = body.get("vars").filter(|_| !vars.is_known() && self.mode == Mode::Live) {
            self.wait_for(&node.spot, 0);
            return None;
        }
        let (name, tags) = (frame.name(&group.id), tags.into_iter().map(|(tag, _)| tag).collect());
        let machine = Machine { name, transport: transport?, sudo: sudo?.unwrap_or(false), tags, identity: identity? };
        Some(Site::new(machine, vars))
    }

    fn ssh(&mut self, destination: &Node, body: &Node, frame: &Frame) -> Option<Ssh> {
        let destination = self.argument(destination, frame, "a destination such as `deploy@example.com`");
        let jump = optional(body, "jump", |node| self.argument(node, frame, "a host such as `ops@bastion:22`"));
        let port = optional(body, "port", |node| {
            let port = |json: &Json| super::eval::scalar_text(json)?.parse().ok().filter(|port| *port > 0);
            self.typed(node, frame, "a port from 1 to 65535", port)
        });
        let [key, ssh_config, known_hosts] =
            ["key", "ssh_config", "known_hosts"].map(|name| optional(body, name, |node| self.path(node, frame)));
        let (destination, port, key, jump) = (destination?, port?, key?, jump?);
        Some(Ssh { destination, port, key, jump, ssh_config: ssh_config?, known_hosts: known_hosts? })
    }

    fn container(&mut self, node: &Node, frame: &Frame) -> Option<Vec<String>> {
        if node.is_map() {
            let known: &[_] = if node.get("command").is_some() { &["command"] } else { &["engine", "name"] };
            node.expect_keys("this `container`", known, &mut self.problems);
        }
        if let Some(command) = node.get("command") {
            return self.command(command, frame);
        }
        let name = self.argument(node.get("name").unwrap_or(node), frame, "a container's name");
        let engine = optional(node, "engine", |engine| self.text(engine, frame))?;
        Some(vec![engine.unwrap_or_else(|| default_engine().into()), "exec".into(), "-i".into(), name?])
    }

    /// One word that no program can take for an option.
    fn argument(&mut self, node: &Node, frame: &Frame, expected: &str) -> Option<String> {
        let is_word = |text: &String| {
            !text.is_empty()
                && !text.split(['@', ',']).any(|part| part.starts_with('-'))
                && !text.contains(|c: char| c.is_whitespace() || c.is_control())
        };
        let expected = format!("{expected}, with no spaces and no leading dash");
        self.typed(node, frame, &expected, |json| super::eval::scalar_text(json).filter(is_word))
    }
}

/// `Some(None)` for a key that is left out, and `None` for one that has no usable value.
fn optional<T>(map: &Node, key: &str, read: impl FnOnce(&Node) -> Option<T>) -> Option<Option<T>> {
    map.get(key).map_or(Some(None), |node| read(node).map(Some))
}

fn default_engine() -> &'static str {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let exists = |program: &&str| std::env::split_paths(&path).any(|dir| dir.join(program).is_file());
    ["docker", "podman"].into_iter().find(exists).unwrap_or("docker")
}
