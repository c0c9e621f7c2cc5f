//! INI and YAML inventories, with `group_vars` and `host_vars`.

use std::collections::BTreeSet;

use lectern_sdk::Json;

use super::arguments::unquoted;
use super::files::{Files, VariableFile};
use super::yaml::{self, Content, Node};
use super::{paths, patterns};
use crate::{Carried, is_among};

pub const ALL: &str = "all";
/// Lectern's name for the machine that it runs on.
pub const LOCAL: &str = "local";
const SKIPPED_ENDINGS: &str = "orig bak cfg retry pyc pyo md txt rst swp rpm";

/// Positions in [`Inventory::hosts`].
pub type Hosts = BTreeSet<usize>;

pub struct Host {
    pub name: String,
    pub place: String,
    /// A `localhost` that no inventory lists, which is in no group.
    pub is_implicit: bool,
    written: Vec<(String, Node)>,
    /// From the lowest precedence to the highest.
    pub variables: Vec<VariableFile>,
}

impl Host {
    pub fn machine(&self) -> &str {
        if self.is_implicit { LOCAL } else { &self.name }
    }
}

#[derive(Default)]
pub struct Group {
    pub name: String,
    own_hosts: Vec<usize>,
    children: Vec<usize>,
    written: Vec<(String, Node)>,
    /// With those of its children, in Ansible's order.
    pub members: Vec<usize>,
}

#[derive(Default)]
pub struct Inventory {
    pub hosts: Vec<Host>,
    pub groups: Vec<Group>,
    /// Where `group_vars` and `host_vars` may be, besides the playbook's folder.
    dirs: Vec<String>,
    /// The variables of the group `all`.
    common: Vec<VariableFile>,
}

impl Inventory {
    pub fn group(&mut self, name: &str) -> usize {
        self.groups.iter().position(|group| group.name == name).unwrap_or_else(|| {
            self.groups.push(Group { name: name.into(), ..Group::default() });
            self.groups.len() - 1
        })
    }

    pub fn add_host(&mut self, group: usize, name: &str, place: String) -> usize {
        let host = self.hosts.iter().position(|host| host.name == name).unwrap_or_else(|| {
            let (written, variables) = Default::default();
            self.hosts.push(Host { name: name.into(), place, is_implicit: false, written, variables });
            self.hosts.len() - 1
        });
        self.groups[group].own_hosts.push(host);
        host
    }

    /// A host that is in no group, and yet gets the variables of `all`.
    pub fn add_outsider(&mut self, name: String, place: String) -> usize {
        self.hosts.push(Host { name, place, is_implicit: false, written: Vec::new(), variables: self.common.clone() });
        self.hosts.len() - 1
    }

    /// A group's name as a tag, which no machine may share.
    pub fn tag(&self, group: &Group) -> String {
        let name = group.name.replace(|c: char| !c.is_alphanumeric() && c != '_' && c != '-', "-");
        if name == LOCAL || self.hosts.iter().any(|host| host.name == name) { name + "-group" } else { name }
    }

    pub fn read(&mut self, files: &Files, path: &str) -> Carried<()> {
        self.group(ALL);
        if !files.is_dir(path) {
            self.dirs.push(paths::parent(path).into());
            return self.read_file(files, path);
        }
        self.dirs.push(path.into());
        for name in files.list(path) {
            let ending = name.rsplit_once('.').map_or("", |(_, ending)| ending);
            match paths::join(path, &name) {
                _ if is_among(&name, "group_vars host_vars vars_plugins") || is_among(ending, SKIPPED_ENDINGS) => {}
                inner if files.is_dir(&inner) => self.read(files, &inner)?,
                inner => self.read_file(files, &inner)?,
            }
        }
        Ok(())
    }

    fn read_file(&mut self, files: &Files, path: &str) -> Carried<()> {
        let (text, is_yaml) = (files.text(path)?, [".yml", ".yaml", ".json"].iter().any(|end| path.ends_with(end)));
        let dynamic =
            || format!("{path}:1: a dynamic inventory cannot be read; save one with `ansible-inventory --list --yaml`");
        match files.yaml(path) {
            _ if text.starts_with("#!") => Err(dynamic()),
            Ok(top) if top.get("plugin").is_some() => Err(dynamic()),
            Ok(top) if is_yaml || top.entries().iter().any(|(_, body)| body.is_map()) => {
                top.entries().iter().try_for_each(|(name, body)| self.yaml_group(name, body).map(drop))
            }
            Err(reason) if is_yaml || files.is_encrypted(path) => Err(reason),
            _ => self.ini(path, &text),
        }
    }

    fn yaml_group(&mut self, name: &str, body: &Node) -> Carried<usize> {
        let group = self.group(name);
        for (key, part) in body.entries() {
            if !is_among(key, "hosts children vars") || !(part.is_map() || part.is_null()) {
                return Err(format!("{}: a group holds only the maps `hosts`, `children` and `vars`", part.place()));
            }
            for (name, inner) in part.entries() {
                match key.as_str() {
                    "hosts" => self.add_hosts(group, name, inner, inner.entries())?,
                    "vars" => self.groups[group].written.push((name.clone(), inner.clone())),
                    _ => {
                        let child = self.yaml_group(name, inner)?;
                        self.groups[group].children.push(child);
                    }
                }
            }
        }
        Ok(group)
    }

    fn ini(&mut self, path: &str, text: &str) -> Carried<()> {
        let (mut group, mut section) = (self.group(ALL), "hosts");
        for (index, line) in text.lines().map(str::trim).enumerate() {
            let at = Node::at(path, index + 1, Json::Null);
            let bare = line.split('#').next().unwrap_or(line).trim();
            let pair = |text: &str| match text.split_once('=') {
                Some((key, value)) => Ok((key.trim().to_owned(), python_literal(&at, value.trim()))),
                None => Err(format!("{}: expected `name=value`", at.place())),
            };
            if bare.is_empty() || line.starts_with(';') {
                continue;
            } else if let Some(title) = bare.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
                let name;
                (name, section) = title.split_once(':').unwrap_or((title, "hosts"));
                if !is_among(section, "hosts vars children") {
                    return Err(format!("{}: a section ends in `:vars`, `:children` or nothing", at.place()));
                }
                group = self.group(name);
            } else if section == "vars" {
                self.groups[group].written.push(pair(line)?);
            } else if section == "children" {
                let child = self.group(bare);
                self.groups[group].children.push(child);
            } else {
                let words = shell_words::split(line).map_err(|error| format!("{}: {error}", at.place()))?;
                let written = words[1..].iter().map(|word| pair(word)).collect::<Carried<Vec<_>>>()?;
                self.add_hosts(group, &words[0], &at, &written)?;
            }
        }
        Ok(())
    }

    fn add_hosts(&mut self, group: usize, pattern: &str, at: &Node, written: &[(String, Node)]) -> Carried<()> {
        let with_port = pattern.rsplit_once(':').and_then(|(name, port)| Some((name, port.parse::<u16>().ok()?)));
        let pattern = with_port.map_or(pattern, |(name, _)| name);
        for name in patterns::expand_ranges(pattern).map_err(|reason| format!("{}: {reason}", at.place()))? {
            if name == LOCAL || !name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c)) {
                let place = at.place();
                return Err(format!("{place}: a machine cannot be called `{name}`; rename it, and set `ansible_host`"));
            }
            let host = self.add_host(group, &name, at.place());
            let port = with_port.map(|(_, port)| ("ansible_port".into(), at.with(Content::Scalar(port.into()))));
            self.hosts[host].written.extend(port.into_iter().chain(written.iter().cloned()));
        }
        Ok(())
    }

    /// Works out the groups' members and each host's variables, and adds `localhost`.
    pub fn complete(&mut self, files: &Files, playbook_dir: &str) -> Carried<()> {
        let (all, ungrouped) = (self.group(ALL), self.group("ungrouped"));
        let named = |host: &usize| {
            self.groups.iter().any(|it| !is_among(&it.name, "all ungrouped") && it.own_hosts.contains(host))
        };
        self.groups[ungrouped].own_hosts = (0..self.hosts.len()).filter(|host| !named(host)).collect();
        let is_top = |index: &usize| *index != all && !self.groups.iter().any(|it| it.children.contains(index));
        let tops: Vec<_> = [ungrouped].into_iter().chain((0..self.groups.len()).filter(is_top)).collect();
        self.groups[all].children.splice(0..0, tops);
        let mut depths = vec![0; self.groups.len()];
        for _ in 0..=self.groups.len() {
            for (index, group) in self.groups.iter().enumerate() {
                group.children.iter().for_each(|child| depths[*child] = depths[*child].max(depths[index] + 1));
            }
        }
        if let Some(index) = depths.iter().position(|depth| *depth > self.groups.len()) {
            return Err(format!("the inventory's group `{}` is among its own children", self.groups[index].name));
        }
        for index in 0..self.groups.len() {
            self.groups[index].members = self.members(index);
        }
        if !self.hosts.iter().any(|host| patterns::is_localhost(&host.name)) {
            let (name, place, written, variables) = Default::default();
            self.hosts.push(Host { name, place, is_implicit: true, written, variables });
            self.hosts.last_mut().into_iter().for_each(|host| host.name = "localhost".into());
        }
        let mut order: Vec<_> = (0..self.groups.len()).collect();
        order.sort_by_key(|index| (depths[*index], self.groups[*index].priority(), &self.groups[*index].name));
        self.dirs.retain(|dir| dir != playbook_dir);
        self.dirs.push(playbook_dir.into());
        self.read_variables(files, &order)
    }

    fn members(&self, group: usize) -> Vec<usize> {
        let (mut groups, mut next) = (vec![group], 0);
        while let Some(group) = groups.get(next) {
            let new: Vec<_> = self.groups[*group].children.iter().filter(|it| !groups.contains(it)).collect();
            groups.extend(new);
            next += 1;
        }
        let mut seen = Hosts::new();
        groups.iter().flat_map(|it| &self.groups[*it].own_hosts).copied().filter(|host| seen.insert(*host)).collect()
    }

    fn read_variables(&mut self, files: &Files, order: &[usize]) -> Carried<()> {
        let inline = |written: &[(String, Node)]| {
            VariableFile::Plain(Node::at("", 0, Json::Null).with(Content::Map(written.into())))
        };
        let under =
            |dir: &str, sort: &str, name: &str| files.variables_under(&paths::join(dir, &format!("{sort}/{name}")));
        let mut layers: Vec<_> = order.iter().map(|group| (*group, inline(&self.groups[*group].written))).collect();
        for groups in [&order[..1], &order[1..]] {
            for (dir, group) in self.dirs.iter().flat_map(|dir| groups.iter().map(move |group| (dir, *group))) {
                layers.extend(under(dir, "group_vars", &self.groups[group].name)?.into_iter().map(|it| (group, it)));
            }
        }
        self.common = layers.iter().filter(|(it, _)| *it == order[0]).map(|(_, file)| file.clone()).collect();
        for (index, host) in self.hosts.iter_mut().enumerate() {
            let own = layers.iter().filter(|(it, _)| *it == order[0] || self.groups[*it].members.contains(&index));
            host.variables = own.map(|(_, file)| file.clone()).chain([inline(&host.written)]).collect();
            for dir in &self.dirs {
                host.variables.extend(under(dir, "host_vars", &host.name)?);
            }
        }
        Ok(())
    }
}

impl Group {
    fn priority(&self) -> i64 {
        let written = self.written.iter().find(|(name, _)| name == "ansible_group_priority");
        written.and_then(|(_, node)| node.text()?.parse().ok()).unwrap_or(1)
    }
}

/// In an INI inventory, whatever is not a literal of Python's is text, such as `yes` and `0644`.
fn python_literal(at: &Node, text: &str) -> Node {
    let is_number = text.parse::<serde_json::Number>().is_ok();
    let value = match text {
        "True" | "False" => Json::from(text == "True"),
        "None" => Json::Null,
        _ if is_number => {
            text.parse::<i64>().map(Json::from).or(text.parse::<f64>().map(Json::from)).unwrap_or_default()
        }
        _ if text.starts_with(['[', '{']) && is_python_collection(text) => match yaml::parse(&at.file, text) {
            Ok(node) => return at.with(node.content),
            Err(_) => text.into(),
        },
        _ => unquoted(text).into(),
    };
    at.with(Content::Scalar(value))
}

/// Whether there are no bare words outside its quotes.
fn is_python_collection(text: &str) -> bool {
    let outside: String = text.split(['"', '\'']).step_by(2).collect();
    !outside.replace("True", "").replace("False", "").contains(char::is_alphabetic)
}
