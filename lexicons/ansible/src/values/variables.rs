//! Finds a variable's value by Ansible's precedence.

use std::collections::BTreeMap;
use std::rc::Rc;

use lectern_sdk::{Json, json};

use super::bindings::{ROOT, Sort};
use super::expr::{Expr, IS_REGISTERED, MACHINE_NAME, entry};
use super::syntax::has_jinja;
use crate::Carried;
use crate::read::files::VariableFile;
use crate::read::inventory::Hosts;
use crate::read::yaml::{Content, Node};
use crate::walk::{Context, Converter};

const LONGEST_CHAIN: usize = 48;
/// A shell or a CI runner sets these, so a secret that read one would have a wrong value instead of none.
const PRESET_VARIABLES: &str =
    "CI DISPLAY EDITOR EMAIL GROUP HOME HOST HOSTNAME LANG LOGNAME MAIL NAME PATH PWD SHELL TERM TZ UID USER USERNAME";
const SECRET_WORDS: [&str; 6] = ["pass", "secret", "token", "key", "salt", "vault"];

/// From the lowest precedence to the highest. Within one, the later layer wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    RoleDefaults,
    Inventory,
    Facts,
    Play,
    RoleVars,
    Task,
    IncludeVars,
    SetFact,
    Parameters,
    IncludeParameters,
    Extra,
    Loop,
}

pub enum Values {
    File(VariableFile),
    Inventory,
    Computed(Vec<(String, Carried<Expr>)>),
    /// Files, of which the key chooses one.
    ByFile(Expr, Vec<(String, Node)>),
    /// They could be any, for this reason.
    Unknown(String),
}

impl Values {
    /// None unless they are all written out.
    pub fn names(&self) -> Option<Vec<String>> {
        let nodes = match self {
            Self::File(VariableFile::Plain(node)) => vec![node],
            Self::ByFile(_, files) => files.iter().map(|(_, node)| node).collect(),
            _ => return None,
        };
        Some(nodes.into_iter().flat_map(Node::entries).map(|(name, _)| name.clone()).collect())
    }
}

pub struct Layer {
    pub rank: Rank,
    /// The file that its bindings go to.
    pub scope: usize,
    pub values: Values,
    /// For what a task has set: where it stands, its condition, and the hosts that ran it.
    pub set_by: Option<(String, Expr, Hosts)>,
}

impl Layer {
    pub fn new(rank: Rank, scope: usize, values: Values) -> Rc<Self> {
        Rc::new(Self { rank, scope, values, set_by: None })
    }

    pub fn written(rank: Rank, scope: usize, node: &Node) -> Rc<Self> {
        Self::new(rank, scope, Values::File(VariableFile::Plain(node.clone())))
    }

    pub fn one(rank: Rank, name: &str, value: Carried<Expr>) -> Rc<Self> {
        Self::new(rank, ROOT, Values::Computed(vec![(name.into(), value)]))
    }

    /// Those that are written out.
    pub fn entries(&self) -> &[(String, Node)] {
        if let Values::File(VariableFile::Plain(node)) = &self.values { node.entries() } else { &[] }
    }

    fn sets(&self, name: &str) -> bool {
        match &self.values {
            Values::File(VariableFile::Plain(node)) => node.get(name).is_some(),
            Values::Computed(entries) => entry(entries, name).is_some(),
            Values::ByFile(_, files) => files.iter().any(|(_, node)| node.get(name).is_some()),
            _ => false,
        }
    }
}

/// A value, and when a variable has it.
type Case = (Expr, Expr);

fn looks_secret(name: &str) -> bool {
    SECRET_WORDS.iter().any(|word| name.to_lowercase().contains(word))
}

impl Converter {
    /// `is_optional` says that the reader allows for it to be undefined.
    pub fn variable(&mut self, cx: &Context, name: &str, is_optional: bool) -> Carried<Expr> {
        if self.resolving.iter().any(|open| open == name) || self.resolving.len() > LONGEST_CHAIN {
            return Err(format!("`{name}` is defined by way of itself"));
        }
        self.resolving.push(name.into());
        let value = self.resolve(cx, name, is_optional);
        self.resolving.pop();
        value
    }

    fn resolve(&mut self, cx: &Context, name: &str, is_optional: bool) -> Carried<Expr> {
        if let Some(value) = self.special_variable(cx, name) {
            return value;
        }
        let mut layers: Vec<_> = self.shared.iter().chain(&cx.layers).chain(&self.lasting).cloned().collect();
        layers.retain(|layer| !cx.is_other_host || !matches!(layer.rank, Rank::RoleDefaults | Rank::RoleVars));
        layers.sort_by_key(|layer| layer.rank);
        let (mut cases, mut owner, mut vaults) = (Vec::new(), None, Vec::new());
        for layer in layers.iter().rev() {
            let applies = match &layer.set_by {
                Some((_, _, hosts)) if hosts.is_disjoint(&cx.hosts) => continue,
                Some((_, condition, hosts)) => self.only_on(cx, hosts).binary("and", condition.clone()),
                None => true.into(),
            };
            let mut found = self.cases(cx, layer, name, &mut vaults)?;
            if layer.set_by.as_ref().is_some_and(|(.., hosts)| !cx.hosts.is_subset(hosts)) {
                found = found.into_iter().map(|(when, value)| (when, self.bindings.inlined(value))).collect();
            }
            let origin = layer.set_by.as_ref().map(|(place, ..)| place.clone());
            owner = owner.or((!found.is_empty()).then(|| (layer.scope, origin.unwrap_or_default())));
            cases.extend(found.into_iter().map(|(when, value)| {
                (Expr::all([applies.clone(), when].into_iter().flat_map(Expr::conjuncts)), value)
            }));
            if cases.last().is_some_and(|(when, _)| *when == true.into()) {
                break;
            }
        }
        let last = match cases.pop_if(|(when, _)| *when == true.into()) {
            Some((_, value)) => value,
            None => match self.connection_variable(cx, name) {
                Some(value) => value?,
                None if name.starts_with("ansible_") && cases.is_empty() => self.fact(cx, name)?,
                None => Expr::Undefined(name.into()),
            },
        };
        let last = self.unless_in_vault(cx, name, last, &vaults, is_optional);
        if cases.is_empty() {
            return Ok(last);
        }
        let present = |value| if matches!(value, Expr::Undefined(_)) { Expr::Missing } else { value };
        let (scope, origin) = owner.unwrap_or_default();
        let mut chain = present(last);
        for (count, (when, value)) in cases.into_iter().rev().enumerate() {
            // One expression can hold only so much.
            if count % 4 == 3 {
                chain = self.bindings.bind(scope, name, Sort::Computed, &origin, chain);
            }
            chain = Expr::choose(when, present(value), chain);
        }
        self.check_accepted(&origin)?;
        Ok(self.bindings.bind(scope, name, Sort::Computed, &origin, chain))
    }

    /// The condition that a variable has been given a value, even one that cannot be worked out.
    pub fn is_set(&mut self, cx: &Context, name: &str) -> Carried<Expr> {
        if name.starts_with("ansible_") || self.special_variable(cx, name).is_some() {
            return Err(format!("whether Ansible itself sets `{name}` is not known"));
        }
        let (mut any, mut doubt) = (Expr::from(false), None);
        for layer in self.shared.iter().chain(&cx.layers).chain(&self.lasting) {
            let applies = match &layer.set_by {
                Some((_, _, hosts)) if hosts.is_disjoint(&cx.hosts) => continue,
                Some((_, condition, hosts)) => self.only_on(cx, hosts).binary("and", condition.clone()),
                None => true.into(),
            };
            match self.is_set_in(cx, &layer.values, name) {
                Ok(found) if found == false.into() => {}
                Ok(found) if found == true.into() && applies == true.into() => return Ok(found),
                Ok(found) => any = any.binary("or", Expr::all([applies, found].into_iter().flat_map(Expr::conjuncts))),
                Err(reason) => doubt = Some(reason),
            }
        }
        doubt.map_or(Ok(any), Err)
    }

    fn is_set_in(&self, cx: &Context, values: &Values, name: &str) -> Carried<Expr> {
        let is_in = |file: &VariableFile| match file {
            VariableFile::Plain(node) => Ok(node.get(name).is_some()),
            VariableFile::Encrypted(file) => Err(format!("`{name}` may be set by {file}, which is encrypted")),
        };
        Ok(match values {
            Values::Unknown(reason) => return Err(format!("`{name}` may be set by {reason}")),
            Values::File(file) => is_in(file)?.into(),
            Values::Computed(entries) => match entry(entries, name).cloned().transpose()? {
                Some(Expr::Record(_, fields)) => entry(&fields, IS_REGISTERED).cloned().unwrap_or(true.into()),
                found => found.is_some().into(),
            },
            Values::ByFile(key, files) => {
                let files = files.iter().filter(|(_, node)| node.get(name).is_some());
                let files: Vec<_> = files.map(|(file, _)| file.as_str()).collect();
                if files.is_empty() { false.into() } else { key.clone().binary("in", files) }
            }
            Values::Inventory => {
                let mut hosts = Hosts::new();
                for host in &cx.hosts {
                    let found: Vec<_> = self.inventory.hosts[*host].variables.iter().map(is_in).collect();
                    if found.contains(&Ok(true)) {
                        hosts.insert(*host);
                    } else {
                        found.into_iter().collect::<Carried<Vec<_>>>()?;
                    }
                }
                if hosts.is_empty() { false.into() } else { self.only_on(cx, &hosts) }
            }
        })
    }

    /// An encrypted file hides even its names, so whether it sets a variable has to be judged by the variable.
    fn unless_in_vault(
        &mut self,
        cx: &Context,
        name: &str,
        value: Expr,
        vaults: &[(Expr, String)],
        is_optional: bool,
    ) -> Expr {
        let is_undefined = value == Expr::Undefined(name.into());
        let is_text = || {
            self.possible(cx, &value).iter().all(|it| {
                it.is_null()
                    || it.as_str().is_some_and(|text| !text.starts_with('/') && super::possible::as_flag(it).is_none())
            })
        };
        let is_needed = is_undefined && !is_optional;
        let is_likely = looks_secret(name) && !self.bindings.sources(&value).secret && (is_undefined || is_text());
        if vaults.is_empty() || name.starts_with("ansible_") || !(is_needed || is_likely) {
            return value;
        }
        let rest = if is_undefined { Expr::Missing } else { value };
        vaults.iter().rfold(rest, |rest, (when, file)| {
            let place = format!("{file}:1");
            if !is_needed {
                self.report.note(
                    &place,
                    format!("`{name}` is taken to be in this file, by its name; if it is not, replace the secret"),
                );
            }
            Expr::choose(when.clone(), self.supplied_secret(name, &place), rest)
        })
    }

    /// A secret that the user has to put in a variable of the environment.
    pub fn supplied_secret(&mut self, name: &str, place: &str) -> Expr {
        let taken = &self.files.0.options().import.names;
        self.bindings.secret(name, place, taken, |name| {
            let variable = name.to_uppercase();
            let is_preset = crate::is_among(&variable, PRESET_VARIABLES);
            json!({"env": if is_preset { format!("SECRET_{variable}") } else { variable }})
        })
    }

    fn cases(
        &mut self,
        cx: &Context,
        layer: &Layer,
        name: &str,
        vaults: &mut Vec<(Expr, String)>,
    ) -> Carried<Vec<Case>> {
        let value = match &layer.values {
            Values::Inventory => return self.inventory_cases(cx, name, vaults),
            Values::Unknown(reason) => return Err(format!("`{name}` may be set by {reason}")),
            Values::File(VariableFile::Encrypted(file)) => {
                self.note_vault(file);
                vaults.push((layer.set_by.as_ref().map_or(true.into(), |(_, when, _)| when.clone()), file.clone()));
                None
            }
            Values::File(VariableFile::Plain(node)) => {
                let sort = match layer.rank {
                    Rank::Parameters if layer.scope != ROOT => Sort::Parameter,
                    Rank::RoleVars | Rank::Task | Rank::IncludeVars | Rank::IncludeParameters => Sort::Computed,
                    _ => Sort::Setting,
                };
                node.get(name).map(|node| self.bound(cx, layer.scope, name, sort, node)).transpose()?
            }
            Values::Computed(entries) => entry(entries, name).cloned().transpose()?,
            Values::ByFile(..) if !layer.sets(name) => None,
            Values::ByFile(key, files) => {
                let origin = layer.set_by.as_ref().map(|(place, ..)| place.clone()).unwrap_or_default();
                self.check_accepted(&origin)?;
                let mut entries = Vec::new();
                for (file, node) in files.iter().filter_map(|(file, node)| Some((file, node.get(name)?))) {
                    let value = self.value(cx, node, name)?;
                    entries.push((file, if matches!(value, Expr::Undefined(_)) { Expr::Missing } else { value }));
                }
                let is_in_all = entries.len() == files.len();
                let table = self.bindings.bind(
                    layer.scope,
                    &format!("{name}_by_file"),
                    Sort::Computed,
                    &origin,
                    Expr::map(entries),
                );
                let value = table.clone().part(key.clone());
                if !is_in_all {
                    return Ok(vec![(key.clone().binary("in", table), value)]);
                }
                let is_final = layer.set_by.as_ref().is_none_or(|(_, when, _)| *when == true.into());
                Some(if is_final {
                    self.bindings.bind(layer.scope, name, Sort::Computed, &origin, value)
                } else {
                    value
                })
            }
        };
        Ok(value.map(|value| (true.into(), value)).into_iter().collect())
    }

    fn note_vault(&mut self, file: &str) {
        self.report.note(
            &format!("{file}:1"),
            "this file is encrypted, so its names are unknown. A variable is taken from it if it is needed and set \
             nowhere else, or is named like a secret; compare the secrets with `ansible-vault view`",
        );
    }

    fn bound(&mut self, cx: &Context, scope: usize, name: &str, sort: Sort, node: &Node) -> Carried<Expr> {
        let within = |reason| format!("`{name}` at {}: {reason}", node.place());
        let is_lacking_key = self.refusal(&node.place()).is_some_and(|reason| reason.contains("` has no key `"));
        if is_lacking_key {
            // Lectern computes every named value. Written where it is read, it is computed only if that task is due.
            self.report.note(&node.place(), format!("`{name}` reads a missing key, so it is written out in each use"));
            return self.value(cx, node, name).map_err(within);
        }
        self.check_accepted(&node.place()).map_err(within)?;
        let value = self.value(cx, node, name).map_err(within)?;
        Ok(self.bindings.bind(scope, name, sort, &node.place(), value))
    }

    /// The condition that the machine is one of `hosts`.
    fn only_on(&self, cx: &Context, hosts: &Hosts) -> Expr {
        if cx.hosts.is_subset(hosts) {
            return true.into();
        }
        let names: Json = cx.hosts.intersection(hosts).map(|host| self.inventory.hosts[*host].machine()).collect();
        MACHINE_NAME.binary("in", names)
    }

    fn inventory_cases(&mut self, cx: &Context, name: &str, vaults: &mut Vec<(Expr, String)>) -> Carried<Vec<Case>> {
        let (mut by_place, mut by_vault) = (BTreeMap::<_, (Node, Hosts)>::new(), BTreeMap::<_, Hosts>::new());
        for host in &cx.hosts {
            let mut vault = None;
            for file in self.inventory.hosts[*host].variables.iter().rev() {
                match file {
                    VariableFile::Encrypted(file) => vault = vault.or(Some(file.clone())),
                    VariableFile::Plain(all) => {
                        let Some(node) = all.get(name) else { continue };
                        by_place.entry(node.place()).or_insert((node.clone(), Hosts::new())).1.insert(*host);
                        break;
                    }
                }
            }
            vault.into_iter().for_each(|file| _ = by_vault.entry(file).or_default().insert(*host));
        }
        for (file, hosts) in by_vault {
            self.note_vault(&file);
            vaults.push((self.only_on(cx, &hosts), file));
        }
        let is_everywhere = by_place.values().map(|(_, hosts)| hosts.len()).sum::<usize>() == cx.hosts.len();
        let is_shared = is_everywhere
            && by_place.len() == 1
            && by_place.values().all(|(_, hosts)| hosts.len() > 1 || cx.is_other_host);
        if !is_shared
            && !by_place.is_empty()
            && by_place.values().all(|(node, _)| suits_machine(node))
            && !cx.is_other_host
        {
            for (node, hosts) in by_place.values() {
                let value = self.value(cx, node, name)?;
                hosts.iter().for_each(|host| {
                    _ = self.machine_vars.entry(*host).or_default().insert(name.into(), value.clone())
                });
            }
            let value = Expr::Name("machine.vars").part(name);
            return Ok(vec![(if is_everywhere { true.into() } else { value.clone().test("defined") }, value)]);
        }
        let mut cases = Vec::new();
        for (node, hosts) in by_place.values() {
            let narrowed = Context { hosts: hosts.clone(), ..cx.clone() };
            let value = self.bound(&narrowed, ROOT, name, Sort::Setting, node)?;
            cases
                .push((self.only_on(cx, hosts), if *hosts == cx.hosts { value } else { self.bindings.inlined(value) }));
        }
        cases.last_mut().filter(|_| is_everywhere).into_iter().for_each(|(when, _)| *when = true.into());
        Ok(cases)
    }

    /// A variable of the host that `host` names.
    pub fn host_variable(&mut self, cx: &Context, host: Expr, name: &str) -> Carried<Expr> {
        if name == "ansible_facts" {
            return Ok(Expr::Facts(Some(host.into())));
        }
        let names = self.possible(cx, &host);
        let is_wanted = |host: &str| names.iter().any(|it| it == host || !super::possible::is_known(it));
        let mut entries = Vec::new();
        for index in 0..self.inventory.hosts.len() {
            let other = self.inventory.hosts[index].name.clone();
            if is_wanted(&other) {
                entries.push((other, self.variable_on(index, name)?));
            }
        }
        entries.retain(|(_, value)| !matches!(value, Expr::Undefined(_)));
        Ok(self.by_host(&host, name, &format!("hostvars[...].{name}"), entries))
    }

    /// The entry that `host` chooses. A fact with fields gets a table for each of them.
    fn by_host(&mut self, host: &Expr, name: &str, title: &str, entries: Vec<(String, Expr)>) -> Expr {
        let Some((_, Expr::Record(_, fields))) = entries.first() else {
            let table = match host.literal() {
                Some(_) => Expr::map(entries),
                None => self.bindings.bind(ROOT, &format!("{name}_by_host"), Sort::Computed, "", Expr::map(entries)),
            };
            return table.part(host.clone());
        };
        let column = |(field, _): &(String, Expr)| {
            let cell = |(host, record): &(String, Expr)| match record {
                Expr::Record(_, fields) => Some((host.clone(), entry(fields, field)?.clone())),
                _ => None,
            };
            let cells = entries.iter().filter_map(cell).collect();
            (field.clone(), self.by_host(host, name, &format!("{title}.{field}"), cells))
        };
        Expr::Record(title.into(), fields.iter().map(column).collect())
    }

    /// As `hostvars` has it, which is without the variables of the play and its roles.
    pub fn variable_on(&mut self, host: usize, name: &str) -> Carried<Expr> {
        let setters = self.lasting.iter().filter(|layer| layer.sets(name));
        for (layer, (place, _, hosts)) in setters.filter_map(|layer| Some((layer, layer.set_by.as_ref()?))) {
            if !hosts.contains(&host) {
                continue;
            } else if name.starts_with("ansible_") || !matches!(layer.values, Values::Computed(_)) {
                return Err(format!("`hostvars` cannot give `{name}`, which a task sets; put it in the inventory"));
            }
            let note =
                format!("`hostvars` gives `{name}` of every host that runs this, even before its turn in `serial`");
            self.report.note(place, note);
        }
        let resolving = std::mem::take(&mut self.resolving);
        self.resolving = resolving.iter().map(|name| format!("{name} elsewhere")).collect();
        let value =
            self.variable(&Context { hosts: [host].into(), is_other_host: true, ..Context::default() }, name, true);
        self.resolving = resolving;
        self.as_on(host, &value?).ok_or_else(|| {
            format!("`hostvars` cannot give `{name}`, which depends on a task's result; put it in the inventory")
        })
    }
}

/// A machine's `vars` cannot use its facts, and do not keep the order of a map.
fn suits_machine(node: &Node) -> bool {
    match &node.content {
        Content::Scalar(json) => !json.as_str().is_some_and(has_jinja),
        Content::List(items) => items.iter().all(suits_machine),
        _ => false,
    }
}
