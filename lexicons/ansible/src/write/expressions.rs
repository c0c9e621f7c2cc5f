//! Spells values as a project file has them, and declares the names that they use.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use lectern_sdk::Json;

use super::document::{Document, Tree};
use super::project::Project;
use crate::is_among;
use crate::values::bindings::{Bindings, ROOT, Sort, free_name, identifier};
use crate::values::expr::{Expr, Op};
use crate::values::facts::PROJECT;

/// Filters that an expression has too, with a meaning that may differ from Ansible's.
const SHARED_FILTERS: &str = "abs batch bool capitalize count dictsort e escape float format groupby indent int items join map \
    max min quote reject rejectattr replace reverse round safe select selectattr sort split string sum title tojson \
    unique urlencode zip";
const SAME_TESTS: &str = "defined none string mapping version match search regex truthy falsy contains subset superset";

/// How tightly each sort of expression binds.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Level {
    If,
    Or,
    And,
    Not,
    Comparison,
    Arithmetic,
    Filter,
    Atom,
}

pub struct Writer<'a> {
    pub bindings: &'a mut Bindings,
    pub project: &'a Project,
    /// By scope.
    pub documents: Vec<Document>,
    /// For each module, the inputs that its declaration gives.
    pub given: BTreeMap<usize, Vec<(String, Tree)>>,
    pub used_secrets: BTreeSet<String>,
    /// Names of the project that the import is added to.
    pub taken: &'a [String],
    /// How each binding is referred to in each scope.
    pub references: HashMap<(usize, usize), String>,
}

fn plain(text: &str) -> String {
    text.replace(PROJECT, ".").replace("${{", "$${{")
}

impl Writer<'_> {
    pub fn tree(&mut self, scope: usize, value: &Expr) -> Tree {
        match value {
            Expr::Const(Json::String(text)) => plain(text).into(),
            Expr::Const(json) => json.clone().into(),
            Expr::Missing => Json::Null.into(),
            Expr::Map(entries) => {
                Tree::Map(entries.iter().map(|(key, part)| (plain(key), self.tree(scope, part))).collect())
            }
            Expr::Op(Op::List, items) => Tree::List(items.iter().map(|item| self.tree(scope, item)).collect()),
            Expr::Op(Op::Text, parts) if parts.len() > 1 => {
                let mut text = String::new();
                for part in parts {
                    let expression = match part.literal() {
                        // A `$` just before an expression would escape it, so it becomes one itself.
                        Some(literal) => {
                            let (before, dollars) = literal.split_at(literal.trim_end_matches('$').len());
                            let is_last = parts.last().is_some_and(|last| std::ptr::eq(last, part));
                            text += &plain(if is_last { &literal } else { before });
                            (!is_last && !dollars.is_empty()).then(|| quoted(dollars))
                        }
                        None => Some(self.spelled(scope, part, Level::If)),
                    };
                    text.extend(expression.map(|it| format!("${{{{ {it} }}}}")));
                }
                text.into()
            }
            _ => format!("${{{{ {} }}}}", self.spelled(scope, value, Level::If)).into(),
        }
    }

    fn spelled(&mut self, scope: usize, value: &Expr, least: Level) -> String {
        let (text, level) = match value {
            Expr::Const(Json::String(text)) => (quoted(&text.replace(PROJECT, ".")), Level::Atom),
            Expr::Const(json) if !json.is_null() => (
                json.to_string(),
                if json.as_f64() < Some(0.0) && json.is_number() { Level::Arithmetic } else { Level::Atom },
            ),
            Expr::Map(entries) => {
                let entry = |(key, part): &(String, Expr)| {
                    format!("{}: {}", quoted(&key.replace(PROJECT, ".")), self.spelled(scope, part, Level::If))
                };
                (format!("{{ {} }}", entries.iter().map(entry).collect::<Vec<_>>().join(", ")), Level::Atom)
            }
            Expr::Op(op, operands) => self.operation(scope, op, operands),
            Expr::Name(name) => (name.replace("each.entry", "each.value"), Level::Atom),
            Expr::Secret(name) => {
                self.used_secrets.insert(name.clone());
                (format!("secrets.{name}"), Level::Atom)
            }
            Expr::Bound(index) => (self.reference(scope, *index), Level::Atom),
            Expr::Output(address, "") if address.scope == scope => (address.id.clone(), Level::Atom),
            Expr::Output(address, output) if address.scope == scope => {
                (format!("{}.{output}", address.id), Level::Atom)
            }
            Expr::Output(address, output) => {
                let bound = self.bindings.bind(
                    address.scope,
                    &format!("{}_{output}", address.id),
                    Sort::Computed,
                    "",
                    value.clone(),
                );
                return self.spelled(scope, &bound, least);
            }
            _ => ("none".into(), Level::Atom),
        };
        if level < least { format!("({text})") } else { text }
    }

    fn listed(&mut self, scope: usize, values: &[Expr]) -> String {
        values.iter().map(|value| self.spelled(scope, value, Level::If)).collect::<Vec<_>>().join(", ")
    }

    fn operation(&mut self, scope: usize, op: &Op, operands: &[Expr]) -> (String, Level) {
        let mut operand = |index: usize, least| self.spelled(scope, &operands[index], least);
        match op {
            Op::List => (format!("[{}]", self.listed(scope, operands)), Level::Atom),
            Op::Range => (format!("range({})", self.listed(scope, operands)), Level::Atom),
            Op::Named(name) => (format!("{name}={}", operand(0, Level::Or)), Level::If),
            Op::Text if operands.len() == 1 => (format!("{} | string", operand(0, Level::Filter)), Level::Filter),
            Op::Text => (
                Vec::from_iter((0..operands.len()).map(|it| operand(it, Level::Filter))).join(" ~ "),
                Level::Arithmetic,
            ),
            Op::Part => match operands[1]
                .literal()
                .filter(|key| identifier(key) == *key && key.starts_with(char::is_alphabetic))
            {
                Some(key) => (format!("{}.{key}", operand(0, Level::Atom)), Level::Atom),
                None => (format!("{}[{}]", operand(0, Level::Atom), operand(1, Level::If)), Level::Atom),
            },
            Op::Slice => {
                let bounds =
                    [1, 2, 3].map(|it| Some(operand(it, Level::Or)).filter(|text| text != "none").unwrap_or_default());
                (
                    format!(
                        "{}[{}]",
                        operand(0, Level::Atom),
                        bounds.join(":").strip_suffix(':').unwrap_or(&bounds.join(":"))
                    ),
                    Level::Atom,
                )
            }
            Op::If => (
                format!("{} if {} else {}", operand(1, Level::Or), operand(0, Level::Or), operand(2, Level::If)),
                Level::If,
            ),
            Op::Not => (format!("not {}", operand(0, Level::Filter)), Level::Not),
            Op::Binary(operator) => {
                let (level, sides) = match *operator {
                    "or" => (Level::Or, Level::Or),
                    "and" => (Level::And, Level::And),
                    _ if crate::values::possible::is_boolean(op) => (Level::Comparison, Level::Arithmetic),
                    _ => (Level::Arithmetic, Level::Filter),
                };
                (format!("{} {operator} {}", operand(0, sides), operand(1, sides)), level)
            }
            Op::Filter(name) | Op::Test(name) => {
                let (value, is_filter) = (operand(0, Level::Filter), matches!(op, Op::Filter(_)));
                let is_shared = if is_filter { is_among(name, SHARED_FILTERS) } else { !is_among(name, SAME_TESTS) };
                let arguments = if operands.len() > 1 {
                    format!("({})", self.listed(scope, &operands[1..]))
                } else {
                    String::new()
                };
                let call = format!("{}{name}{arguments}", if is_shared { "ansible.builtin." } else { "" });
                if is_filter {
                    (format!("{value} | {call}"), Level::Filter)
                } else {
                    (format!("{value} is {call}"), Level::Comparison)
                }
            }
        }
    }

    /// Declares a binding when it is first used, and passes it between the project and its modules.
    fn reference(&mut self, scope: usize, index: usize) -> String {
        if let Some(known) = self.references.get(&(scope, index)) {
            return known.clone();
        }
        let binding = &self.bindings.all[index];
        let (owner, sort, origin, value) = (binding.scope, binding.sort, binding.origin.clone(), binding.value.clone());
        let (home, section) = match sort {
            _ if scope == ROOT && owner != ROOT => (owner, "outputs"),
            _ if scope != owner => (scope, "inputs"),
            Sort::Computed => (scope, "locals"),
            _ if scope == ROOT => (scope, "vars"),
            _ => (scope, "inputs"),
        };
        let mut taken = self.documents[home].names(section);
        taken.extend(self.taken.iter().filter(|_| home == ROOT).cloned());
        let name = free_name(&identifier(&binding.name), '_', &mut taken);
        let reference =
            format!("{}.{name}", if section == "outputs" { &self.project.scopes[owner].id } else { section });
        self.references.insert((scope, index), reference.clone());
        self.documents[home].set(section, &name, Json::Null.into(), if scope == owner { &origin } else { "" });
        let tree = match section {
            "outputs" => self.tree(owner, &Expr::Bound(index)),
            "inputs" if scope == owner && sort == Sort::Setting => {
                Tree::Map(vec![("default".into(), self.tree(scope, &value))])
            }
            "inputs" => {
                let given = self.tree(ROOT, &if scope == owner { value } else { Expr::Bound(index) });
                self.given.entry(scope).or_default().push((name.clone(), given));
                "any".into()
            }
            _ => self.tree(scope, &value),
        };
        self.documents[home].set(section, &name, tree, "");
        reference
    }
}

fn quoted(text: &str) -> String {
    let escaped = Json::from(text).to_string();
    if text.contains('\'') { escaped } else { format!("'{}'", escaped[1..escaped.len() - 1].replace("\\\"", "\"")) }
}
