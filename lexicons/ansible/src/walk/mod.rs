//! Goes through a playbook in the order that Ansible would run it.

mod accumulation;
mod assignments;
mod blocks;
mod changes;
mod handlers;
mod includes;
mod inline_loops;
mod keywords;
mod loops;
mod markers;
mod playbook;
mod resources;
mod results;
mod roles;
mod spread;
mod stops;
mod tasks;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use lectern_sdk::{Json, Subject};

pub use self::tasks::{Action, Gate};
use crate::Carried;
use crate::read::files::Files;
use crate::read::inventory::{Hosts, Inventory};
use crate::read::paths;
use crate::read::settings::Settings;
use crate::read::yaml::Node;
use crate::report::Report;
use crate::values::bindings::Bindings;
use crate::values::expr::{Expr, entry};
use crate::values::facts::Gatherer;
use crate::values::variables::Layer;
use crate::write::project::Project;

/// Aliases and variables can multiply without bound.
const MOST_STEPS: usize = 5_000_000;

pub struct Converter {
    pub files: Files,
    pub settings: Settings,
    pub inventory: Inventory,
    pub report: Report,
    pub project: Project,
    pub bindings: Bindings,
    /// The variables that outlast a play: the inventory's, and those that tasks set.
    pub lasting: Vec<Rc<Layer>>,
    /// By host.
    pub machine_vars: BTreeMap<usize, BTreeMap<String, Expr>>,
    /// For each host, the `remote_user` and `port` of the first play that has one.
    pub logins: BTreeMap<(usize, &'static str), String>,
    pub gatherers: Vec<Gatherer>,
    /// The variables whose values are being worked out.
    pub resolving: Vec<String>,
    /// The templates that lookups are reading.
    pub open_templates: Vec<String>,
    /// By binding and host.
    pub known_values: RefCell<HashMap<(usize, usize), Vec<Json>>>,
    /// Whether the hosts are made up, for want of an inventory.
    pub has_stand_ins: bool,
    /// Whether a task has asked for a fresh package index.
    pub wants_index: bool,
    markers: Vec<markers::Marker>,
    /// Hosts that only `delegate_to` names, each with its place and a host of the play.
    outsiders: Vec<(String, String, Option<usize>)>,
    /// Whether the inventory grows during the run.
    adds_hosts: bool,
    /// The rest belongs to the current play.
    handlers: Vec<handlers::Handler>,
    /// That no `meta` task has ended it.
    play_goes_on: Vec<Condition>,
    /// What roles have made visible to the whole play.
    pub shared: Vec<Rc<Layer>>,
    /// The roles that have run, with their parameters.
    used_roles: Vec<String>,
    /// The same for those that an outer condition may have skipped, with the condition that they ran.
    tried_roles: Vec<(String, Carried<Expr>)>,
    steps: usize,
}

pub struct Role {
    pub name: String,
    pub dir: String,
    /// The role that depends on it or includes it.
    pub parent: Option<Rc<Role>>,
}

#[derive(Clone)]
pub enum Condition {
    /// Ansible evaluates it anew for each task.
    Written(Node),
    Translated(Carried<Expr>),
}

/// What a task inherits from all that it is inside.
#[derive(Clone, Default)]
pub struct Context {
    /// The file that its resources go to.
    pub scope: usize,
    pub place: String,
    pub hosts: Hosts,
    /// Whether it is read through `hostvars`, from another machine.
    pub is_other_host: bool,
    pub layers: Vec<Rc<Layer>>,
    pub role: Option<Rc<Role>>,
    pub playbook_dir: String,
    /// The files that are being read, the innermost last.
    pub open_files: Vec<String>,
    /// Where a role keeps the sort of file that the task's module takes.
    pub file_folder: &'static str,
    /// What its loop runs over.
    pub items: Option<Expr>,
    pub conditions: Vec<Condition>,
    /// The innermost last.
    pub keywords: Vec<(String, Node)>,
    pub gathers_as_root: bool,
    /// Whether a command has to run whenever its `when` holds, and so cannot wait for a trigger.
    pub needs_fresh_status: bool,
    /// Whether a fact without a counterpart counts as some unknown value. Nothing made from that may be written.
    pub allows_any_fact: bool,
}

impl Context {
    pub fn with(&self, layer: Rc<Layer>) -> Self {
        let mut inner = self.clone();
        inner.layers.push(layer);
        inner
    }

    pub fn only_if(&self, condition: Carried<Expr>) -> Self {
        let mut inner = self.clone();
        inner.conditions.push(Condition::Translated(condition));
        inner
    }

    fn is_unconditional(&self) -> bool {
        self.conditions.iter().all(|it| matches!(it, Condition::Translated(Ok(holds)) if *holds == true.into()))
    }

    pub fn keyword(&self, name: &str) -> Option<&Node> {
        entry(&self.keywords, name)
    }

    /// Where Ansible looks for a file that a role would keep in `folder`.
    pub fn search_path(&self, folder: &str) -> Vec<String> {
        let roles = std::iter::successors(self.role.as_ref(), |role| role.parent.as_ref()).map(|role| &*role.dir);
        let own = self.open_files.last().map(|file| paths::parent(file));
        let dirs = roles.chain(own).chain([&*self.playbook_dir]).flat_map(|dir| [paths::join(dir, folder), dir.into()]);
        own.filter(|_| folder == "tasks").map(String::from).into_iter().chain(dirs).collect()
    }
}

impl Converter {
    pub fn new(subject: Subject, path: &str) -> Carried<Self> {
        let (files, mut report) = (Files(subject), Report::default());
        if files.is_dir(&paths::join("", path)) {
            return Err("name a playbook, as in `lectern import ansible site.yml`".into());
        }
        let mut converter = Self {
            settings: Settings::read(&files, paths::parent(path), &mut report)?,
            project: Project::new(&files.0.options().import.declared),
            files,
            report,
            inventory: Inventory::default(),
            bindings: Bindings::default(),
            lasting: Vec::new(),
            machine_vars: BTreeMap::new(),
            logins: BTreeMap::new(),
            gatherers: Vec::new(),
            resolving: Vec::new(),
            open_templates: Vec::new(),
            known_values: RefCell::default(),
            has_stand_ins: false,
            wants_index: false,
            markers: Vec::new(),
            outsiders: Vec::new(),
            adds_hosts: false,
            handlers: Vec::new(),
            play_goes_on: Vec::new(),
            shared: Vec::new(),
            used_roles: Vec::new(),
            tried_roles: Vec::new(),
            steps: 0,
        };
        converter.read_inputs(path)?;
        Ok(converter)
    }

    /// Adds what is known only at the end of the playbook.
    pub fn finish(&mut self) {
        self.add_markers();
        self.add_outsiders();
    }

    pub fn note(&mut self, cx: &Context, text: impl Into<String>) {
        self.report.note(&cx.place, text);
    }

    pub fn spend(&mut self) -> Carried<()> {
        self.steps += 1;
        if self.steps > MOST_STEPS {
            Err("the playbook and its variables are too large to go through".into())
        } else {
            Ok(())
        }
    }

    /// Why the host found this part of an earlier answer invalid.
    pub fn refusal(&self, origin: &str) -> Option<&String> {
        self.files.0.options().import.refused.get(origin)
    }

    /// Fails for what has a refusal, in the playbook's terms where those are known.
    pub fn check_accepted(&self, origin: &str) -> Carried<()> {
        let Some(reason) = self.refusal(origin) else { return Ok(()) };
        Err(match reason.split_once("groups` has no key ") {
            Some((_, group)) => format!("the inventory has no group {group}; add it, and import again"),
            None if reason.contains("a sensitive value cannot be a `for_each` key") => {
                "its loop is computed from a list that holds a secret, so every item counts as one; keep the secrets \
                 in a variable of their own, and import again"
                    .into()
            }
            None if reason.contains("a sensitive value cannot be used here") => {
                "its condition or a keyword reads a secret, which is also what `lookup('env')` gives; set that \
                 variable to a plain value with `--input vars=FILE`, and import again"
                    .into()
            }
            None => format!("Lectern refuses it: {reason}"),
        })
    }
}
