//! Everything that a project defines, and what each name means where.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use super::expand::{Each, Shape};
use super::expression::{Reference, Text};
use super::limits;
use super::machine::Machines;
use super::module::InputType;
use super::node::Node;
use super::resource::Resource;
use super::secret::Secret;
use super::source::{Spot, suggest};
use crate::model::{Problem, Redactor, Result, Value};

/// Refused as ids. A root added later, such as `inputs`, must give way to an id instead.
pub const ROOT_NAMES: [&str; 7] = ["vars", "locals", "secrets", "each", "machine", "stack", "env"];

/// The scope of the project's own files.
pub const TOP: usize = 0;

/// Positions in [`Definitions::bindings`], by name.
pub type Table = BTreeMap<String, usize>;

#[derive(Default)]
pub struct Definitions {
    pub root: PathBuf,
    pub stack: String,
    pub environment: String,
    pub scopes: Vec<Scope>,
    pub bindings: Vec<Binding>,
    /// The variables that other environments set. Using one is a fault only where it is evaluated.
    pub other_vars: BTreeSet<String>,
    pub secrets: Table,
    pub machines: Machines,
    /// In the order written, with modules flattened.
    pub resources: Vec<Resource>,
    /// Each resource's place among the project's declarations, once the graph is built.
    pub positions: Vec<usize>,
    /// Whether every module has been expanded.
    pub complete: bool,
    pub without_secrets: bool,
    pub redactor: Redactor,
    pub templates: Mutex<HashMap<String, Arc<Text>>>,
    pub suggestions: AtomicUsize,
}

/// The project's own names, or those of one instance of a module.
#[derive(Default)]
pub struct Scope {
    /// What its ids start with, such as `app[eu].`.
    pub prefix: String,
    pub vars: Table,
    pub locals: Table,
    pub inputs: Table,
    pub outputs: Table,
    pub members: BTreeMap<String, Member>,
    /// Its own and those of the modules inside it.
    pub resources: Range<usize>,
}

pub enum Member {
    /// Not read yet, or too broken to read.
    Unread,
    Resource(usize),
    /// With the scope of each instance.
    Module(Shape, BTreeMap<String, usize>),
}

/// Where an expression stands.
#[derive(Clone, Default)]
pub struct Frame {
    pub scope: usize,
    pub each: Option<Arc<Each>>,
}

/// A named value: a variable, local, secret, input or output.
pub struct Binding {
    /// As an expression would name it.
    pub label: String,
    pub node: Node,
    pub frame: Frame,
    pub role: Role,
    /// Set once it has been computed from nothing that can change.
    pub constant: OnceLock<Arc<Value>>,
}

pub enum Role {
    Value,
    /// From `--var`, with no declaration.
    Undeclared,
    Input(InputType),
    Secret(Secret),
}

pub enum Root<'a> {
    /// With what one of its entries is called.
    Table(&'a Table, &'static str),
    Member(&'a Member),
    Each,
    Machine,
    Text(&'a str),
}

impl Frame {
    pub fn of(scope: usize) -> Self {
        Self { scope, each: None }
    }
}

impl Definitions {
    pub fn bind(&mut self, label: String, node: Node, frame: Frame, role: Role) -> usize {
        self.bindings.push(Binding { label, node, frame, role, constant: OnceLock::new() });
        self.bindings.len() - 1
    }

    pub fn root_of(&self, reference: &Reference, scope: usize, has_each: bool) -> Result<Root<'_>> {
        let (name, here) = (reference.root.as_str(), &self.scopes[scope]);
        Ok(match (name, here.members.get(name)) {
            ("vars", _) => Root::Table(&here.vars, "variable"),
            ("locals", _) => Root::Table(&here.locals, "local"),
            ("secrets", _) => Root::Table(&self.secrets, "secret"),
            ("each", _) if has_each => Root::Each,
            ("each", _) => {
                return Err(reference.spot.problem("`each` has a value only beside `for_each` or `count`"));
            }
            ("machine", _) => Root::Machine,
            ("stack", _) => Root::Text(&self.stack),
            ("env", _) if !reference.steps.is_empty() => {
                let problem = reference.spot.problem("`env` is the environment's name, and has no parts");
                return Err(problem.hint("to read an environment variable, declare it under `secrets`"));
            }
            ("env", _) => Root::Text(&self.environment),
            (_, Some(member)) => Root::Member(member),
            ("inputs", _) if scope != TOP => Root::Table(&here.inputs, "input"),
            _ => {
                let tables = [("vars", &here.vars), ("locals", &here.locals), ("inputs", &here.inputs)];
                let problem = reference.spot.problem(format!("there is no resource `{name}`"));
                let choices = here.members.keys().map(String::as_str).chain(ROOT_NAMES);
                return Err(match tables.iter().find(|(_, table)| table.contains_key(name)) {
                    Some((root, _)) => problem.hint(format!("did you mean `{root}.{name}`?")),
                    None => self.suggest(problem, name, choices),
                });
            }
        })
    }

    pub fn find(&self, table: &Table, what: &str, name: &str, spot: &Spot) -> Result<usize> {
        table.get(name).copied().ok_or_else(|| {
            self.suggest(spot.problem(format!("there is no {what} `{name}`")), name, table.keys().map(String::as_str))
        })
    }

    /// Like [`suggest`], until there are more problems than anyone will see: each search reads every name.
    pub fn suggest<'a>(&self, problem: Problem, typed: &str, choices: impl Iterator<Item = &'a str>) -> Problem {
        let choices: Vec<_> = match choices.size_hint().0 < 100 {
            false if self.suggestions.fetch_add(1, Ordering::Relaxed) > limits::PROBLEMS => return problem,
            _ => choices.collect(),
        };
        match typed.split_once('-') {
            Some((left, right)) if choices.contains(&left) && right.starts_with(|c: char| c.is_ascii_digit()) => {
                problem.hint(format!("to subtract, write spaces: `{left} - {right}`"))
            }
            _ => suggest(problem, typed, choices),
        }
    }
}

/// Checks an id, or the name of a stack, an environment or a machine. `extra` holds further allowed characters.
pub fn check_name(what: &str, name: &str, extra: &str, spot: &Spot) -> Result<()> {
    let allowed = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-') || extra.contains(c);
    if name.chars().all(allowed) && name.starts_with(|c: char| c.is_alphanumeric() || c == '_') && name.len() <= 200 {
        return Ok(());
    }
    let problem = spot.problem(format!("`{name}` cannot be {what}"));
    Err(problem.hint("use up to 200 letters, digits, `_` and `-`, and do not start with `-`"))
}
