//! The resources of the project and its modules, in order.

use std::collections::BTreeSet;

use lectern_sdk::Json;

use crate::read::files::Files;
use crate::read::inventory::Hosts;
use crate::values::bindings::{ROOT, free_name};
use crate::values::expr::{Address, Expr, Op, entry};
use crate::values::possible::is_known;
use crate::walk::Context;

const RESERVED_IDS: &str = "vars locals secrets each machine stack env inputs groups machines instances";
const LONGEST_ID: usize = 48;
/// Kinds of which a second declaration only adds fields to the first.
const MERGED_KINDS: &str = "postgresql_user postgresql_db mysql_db mysql_user";

/// The machines on which a resource has instances.
#[derive(Clone, Default, PartialEq)]
pub struct Presence {
    pub hosts: Hosts,
    /// What may leave it out on some of them only.
    pub varies_with: Vec<Expr>,
}

#[derive(Default)]
pub struct Resource {
    pub id: String,
    pub origin: String,
    /// Of the machine lexicon.
    pub kind: &'static str,
    /// Set instead for a module: its scope.
    pub module: Option<usize>,
    pub presence: Presence,
    pub conditions: Vec<Expr>,
    /// Further keys beside `kind`.
    pub keys: Vec<(&'static str, Expr)>,
    pub with: Vec<(String, Expr)>,
    pub sudo: Option<Expr>,
    pub depends_on: Vec<String>,
    pub triggers: Vec<String>,
    /// What it is about, and the values that this can have.
    pub identity: Option<Expr>,
    pub held: Vec<Json>,
}

#[derive(Default)]
pub struct Scope {
    pub id: String,
    pub file: String,
    pub resources: Vec<Resource>,
    ids: BTreeSet<String>,
    /// What the next resource has to follow. An edge only passes through a resource that is left out on all machines,
    /// so one that may be left out on some does not stand for those before it.
    latest: Vec<(String, Presence)>,
}

pub struct Project {
    pub scopes: Vec<Scope>,
}

impl Resource {
    pub fn set_lifecycle(&mut self, name: &str, value: Expr) {
        match self.keys.iter_mut().find(|(key, _)| *key == "lifecycle") {
            Some((_, Expr::Map(entries))) => {
                entries.retain(|(other, _)| other != name);
                entries.push((name.into(), value));
            }
            _ => self.keys.push(("lifecycle", Expr::map([(name, value)]))),
        }
    }

    /// Leaves what it made on the machine once its condition stops holding, as Ansible does.
    pub fn forget_on_removal(&mut self) {
        if !crate::is_among(self.kind, "task probe wait assert") {
            self.set_lifecycle("on_remove", "forget".into());
        }
    }

    /// Whether it only makes a missing file, so that what the file holds later is not the playbook's.
    pub fn only_starts_a_file(&self) -> bool {
        let has_any = |names| self.with.iter().any(|(name, _)| crate::is_among(name, names));
        self.kind == "file" && (self.is_seeded() || !has_any("content source template state"))
    }

    pub fn is_seeded(&self) -> bool {
        matches!(entry(&self.keys, "lifecycle"), Some(Expr::Map(keys)) if entry(keys, "ignore").is_some())
    }
}

impl Scope {
    fn new(id: String, file: String) -> Self {
        Self { id, file, ids: RESERVED_IDS.split(' ').map(String::from).collect(), ..Self::default() }
    }
}

impl Project {
    pub fn new(declared: &[String]) -> Self {
        let mut root = Scope::new(String::new(), String::new());
        root.ids.extend(declared.iter().cloned());
        Self { scopes: vec![root] }
    }

    pub fn add_scope(&mut self, role: &str, files: &Files) -> usize {
        let id = self.take_id(ROOT, role);
        let is_free = |file: &String| !files.exists(file) && self.scopes.iter().all(|scope| scope.file != *file);
        let numbered = (2..).map(|number| format!("modules/{id}-{number}.yaml"));
        let file = [format!("modules/{id}.yaml")].into_iter().chain(numbered).find(is_free).unwrap_or_default();
        self.scopes.push(Scope::new(id, file));
        self.scopes.len() - 1
    }

    pub fn take_id(&mut self, scope: usize, title: &str) -> String {
        let plain: String = title.split("{{").map(|part| part.rsplit("}}").next().unwrap_or(part)).collect();
        let mut id = String::new();
        for word in
            plain.to_lowercase().split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty())
        {
            if id.len() + word.len() > LONGEST_ID {
                break;
            }
            id = if id.is_empty() { word.into() } else { format!("{id}-{word}") };
        }
        if !id.starts_with(|c: char| c.is_ascii_alphabetic()) {
            id = format!("task-{id}").trim_end_matches('-').into();
        }
        free_name(&id, '-', &mut self.scopes[scope].ids)
    }

    pub fn release_id(&mut self, address: &Address) {
        self.scopes[address.scope].ids.remove(&address.id);
    }

    pub fn add(&mut self, scope: usize, mut resource: Resource) -> Address {
        let Scope { latest, resources, .. } = &mut self.scopes[scope];
        let mut presence = resource.presence.clone();
        resource.depends_on =
            latest.iter().map(|(id, _)| id.clone()).filter(|id| !resource.triggers.contains(id)).collect();
        if entry(&resource.keys, "once").is_some() && presence.hosts.len() > 1 {
            presence.hosts.clear();
        }
        let is_covered = |earlier: &Presence| {
            earlier.hosts.is_subset(&presence.hosts)
                && presence.varies_with.iter().all(|it| earlier.varies_with.contains(it))
        };
        latest.retain(|(_, earlier)| !is_covered(earlier));
        latest.push((resource.id.clone(), presence));
        let id = resource.id.clone();
        resources.push(resource);
        Address { scope, id }
    }

    pub fn add_module(&mut self, scope: usize, cx: &Context) {
        let inner = &self.scopes[scope];
        let is_everywhere =
            inner.resources.iter().any(|it| it.presence.varies_with.is_empty() && entry(&it.keys, "once").is_none());
        let varies_with = Vec::from_iter((!is_everywhere).then(|| inner.id.as_str().into()));
        let presence = Presence { hosts: cx.hosts.clone(), varies_with };
        let module = Resource {
            id: inner.id.clone(),
            origin: cx.place.clone(),
            module: Some(scope),
            presence,
            ..Resource::default()
        };
        match inner.resources.is_empty() {
            true => self.scopes[ROOT].resources.push(module),
            false => drop(self.add(ROOT, module)),
        }
    }

    pub fn find(&self, address: &Address) -> Option<&Resource> {
        self.scopes[address.scope].resources.iter().find(|resource| resource.id == address.id)
    }

    pub fn find_mut(&mut self, address: &Address) -> Option<&mut Resource> {
        self.scopes[address.scope].resources.iter_mut().find(|resource| resource.id == address.id)
    }

    pub fn resources(&self) -> impl Iterator<Item = (Address, &Resource)> {
        let scopes = self.scopes.iter().enumerate();
        scopes.flat_map(|(scope, it)| it.resources.iter().map(move |it| (Address { scope, id: it.id.clone() }, it)))
    }

    /// The earlier resources of one of `kinds` that may be about the same thing on the same machine.
    pub fn holders(
        &self,
        kinds: &str,
        identity: &Expr,
        held: &[Json],
        conditions: &[Expr],
        hosts: &Hosts,
    ) -> Vec<(Address, &Resource)> {
        let is_holder = |(_, earlier): &(Address, &Resource)| {
            let is_same = |value: &Json| {
                earlier.held.iter().any(|held| bare(held) == bare(value))
                    && (is_known(value) || earlier.identity.as_ref() == Some(identity))
            };
            crate::is_among(earlier.kind, kinds)
                && held.iter().any(is_same)
                && !earlier.presence.hosts.is_disjoint(hosts)
                && !earlier.conditions.iter().any(|one| conditions.iter().any(|other| exclude_each_other(one, other)))
        };
        self.resources().filter(is_holder).collect()
    }

    /// Gives its fields to an earlier resource that is about the very same things, and says which that is.
    pub fn merge(&mut self, later: &Resource) -> Option<(Address, String)> {
        let is_same = |earlier: &&mut Resource| {
            (earlier.kind, &earlier.identity, &earlier.conditions) == (later.kind, &later.identity, &later.conditions)
                && entry(&earlier.keys, "for_each") == entry(&later.keys, "for_each")
                && earlier.presence == later.presence
                && crate::is_among(later.kind, MERGED_KINDS)
                && ["priv", "state"]
                    .iter()
                    .all(|field| entry(&earlier.with, field).is_none_or(|it| entry(&later.with, field) == Some(it)))
        };
        self.scopes.iter_mut().enumerate().find_map(|(scope, inner)| {
            let earlier = inner.resources.iter_mut().find(is_same)?;
            earlier.with.retain(|(name, _)| entry(&later.with, name).is_none());
            earlier.with.extend(later.with.iter().cloned());
            Some((Address { scope, id: earlier.id.clone() }, earlier.origin.clone()))
        })
    }
}

/// A path may be written with a final slash.
fn bare(value: &Json) -> Json {
    value.as_str().map_or_else(|| value.clone(), |text| text.trim_end_matches('/').into())
}

fn exclude_each_other(one: &Expr, other: &Expr) -> bool {
    match (one, other) {
        (Expr::Op(Op::Binary("=="), left), Expr::Op(Op::Binary("=="), right)) => {
            left[0] == right[0] && left[1] != right[1]
        }
        _ => *one == other.clone().negated() || *other == one.clone().negated(),
    }
}
