//! What each name means where.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::expansion::{ByKey, Repetition};
use super::frame::EvalFrame;
use super::input::InputType;
use super::secret::Secret;
use crate::model::{Result, Value};
use crate::project::syntax::node::YamlNode;
use crate::project::syntax::source::Spot;

/// Refused as ids. A root added later, such as `inputs`, must give way to an id instead.
pub const ROOT_NAMES: [&str; 7] = ["vars", "locals", "secrets", "each", "machine", "stack", "env"];

/// They lead to other machines, and give way to an id.
pub const FLEET_ROOTS: [&str; 3] = ["groups", "machines", "instances"];

/// The scope of the project's own files.
pub const TOP: usize = 0;

/// Positions in `Definitions::bindings`, by name.
pub type BindingTable = BTreeMap<String, usize>;

/// The project's own names, or those of one instance of a module.
#[derive(Default)]
pub struct NameScope {
    /// What its ids start with, such as `app[eu].`.
    pub prefix: String,
    pub vars: BindingTable,
    pub locals: BindingTable,
    pub inputs: BindingTable,
    pub outputs: BindingTable,
    pub members: BTreeMap<String, Member>,
    /// Its own and those of the modules inside it.
    pub resources: Range<usize>,
}

pub enum Member {
    /// Not read yet, or too broken to read.
    Unread,
    Resource(usize),
    Module {
        repetition: Repetition,
        scopes: ByKey<usize>,
    },
}

/// A named value: a variable, local, secret, input or output.
pub struct Binding {
    /// As an expression would name it.
    pub label: String,
    pub node: YamlNode,
    pub frame: EvalFrame,
    pub role: BindingRole,
    /// Set once it has been computed from nothing that can change.
    pub constant: OnceLock<Arc<Value>>,
}

pub enum BindingRole {
    Value,
    /// From `--var`, with no declaration.
    Undeclared,
    Input(InputType),
    Secret(Secret),
}

/// What the first name of a reference means.
pub enum ReferenceRoot<'a> {
    /// `noun` is what messages call one of its entries.
    Table {
        table: &'a BindingTable,
        noun: &'static str,
    },
    Member(&'a Member),
    Each,
    Machine,
    /// `groups`.
    MachineNames,
    Machines,
    Instances,
    Text(&'a str),
}

/// Checks an id, or the name of a stack, an environment or a machine. `extra` holds further allowed characters.
pub fn check_name(what: &str, name: &str, extra: &str, spot: &Spot) -> Result<()> {
    if is_name(name, extra) {
        return Ok(());
    }
    let problem = spot.problem(format!("`{name}` cannot be {what}"));
    Err(problem.hint(NAME_RULE))
}

pub const NAME_RULE: &str = "use up to 200 letters, digits, `_` and `-`, and do not start with `-`";

/// `extra` holds further characters that may follow the first.
pub fn is_name(name: &str, extra: &str) -> bool {
    let allowed = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-') || extra.contains(c);
    name.chars().all(allowed) && name.starts_with(|c: char| c.is_alphanumeric() || c == '_') && name.len() <= 200
}
