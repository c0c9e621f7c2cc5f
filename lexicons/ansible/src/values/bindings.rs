//! Named values and secrets. A variable gets a binding for each value that it has in the course of a playbook.

use std::collections::{BTreeSet, HashMap};

use lectern_sdk::Json;

use super::expr::{Expr, Op};
use super::possible::TEXT;

/// The project's own file. Other scopes are modules.
pub const ROOT: usize = 0;

#[derive(Clone, Copy, PartialEq)]
pub enum Sort {
    /// Something to set: a variable of the project, or an input with a default.
    Setting,
    /// An input that is given where the module is used.
    Parameter,
    Computed,
}

/// What a value is made from.
#[derive(Clone, Copy, Default)]
pub struct Sources {
    pub secret: bool,
    pub output: bool,
    /// An output that is no fact, and so may differ after an apply.
    pub result: bool,
    /// Anything that may differ between machines.
    pub machine: bool,
    pub clock: bool,
}

pub struct Binding {
    pub scope: usize,
    pub name: String,
    pub sort: Sort,
    pub origin: String,
    pub value: Expr,
    pub may_be_missing: bool,
    sources: Sources,
    /// For a fact: the values that it can have.
    pub choices: Option<Vec<Json>>,
}

pub struct Secret {
    pub name: String,
    pub origin: String,
    /// As under `secrets:`.
    pub source: Json,
}

#[derive(Default)]
pub struct Bindings {
    pub all: Vec<Binding>,
    by_name: HashMap<String, Vec<usize>>,
    pub secrets: Vec<Secret>,
}

impl Bindings {
    /// What cannot stand under a name is given back as it is.
    pub fn bind(&mut self, scope: usize, name: &str, sort: Sort, origin: &str, value: Expr) -> Expr {
        let is_alias = matches!(value, Expr::Secret(_)) || (sort == Sort::Computed && matches!(value, Expr::Bound(_)));
        if is_alias || value.uses_item() || value.check_writable().is_err() {
            return value;
        }
        let value = self.guarded(value);
        let (may_be_missing, sources) = (self.may_be_missing(&value), self.sources(&value));
        let known = self.by_name.entry(name.into()).or_default();
        let same = |it: &Binding| it.scope == scope && it.sort == sort && it.origin == origin && it.value == value;
        Expr::Bound(known.iter().copied().find(|index| same(&self.all[*index])).unwrap_or_else(|| {
            let (name, origin) = (name.into(), origin.into());
            self.all.push(Binding { scope, name, sort, origin, value, may_be_missing, sources, choices: None });
            known.push(self.all.len() - 1);
            self.all.len() - 1
        }))
    }

    pub fn bind_fact(&mut self, name: &str, value: Expr, choices: &[&str]) -> Expr {
        let bound = self.bind(ROOT, name, Sort::Computed, "", value);
        if let Expr::Bound(index) = bound {
            let fact = &mut self.all[index];
            fact.choices =
                Some(if choices.is_empty() { &[TEXT] } else { choices }.iter().map(|it| (*it).into()).collect());
            fact.sources.result = false;
        }
        bound
    }

    /// For a fact that may be another in the next run.
    pub fn mark_changing(&mut self, fact: &Expr, is_clock: bool) {
        if let Expr::Bound(index) = fact {
            let sources = &mut self.all[*index].sources;
            (sources.result, sources.clock) = (true, is_clock);
        }
    }

    /// Lectern computes a binding even where it is not needed, so what is made of a missing value must not fail.
    fn guarded(&self, value: Expr) -> Expr {
        match value {
            Expr::Map(entries) => Expr::map(entries.into_iter().map(|(key, part)| (key, self.guarded(part)))),
            Expr::Op(Op::List, items) => Expr::list(items.into_iter().map(|item| self.guarded(item))),
            Expr::Op(Op::If, mut operands) => {
                let branches: Vec<_> = operands.drain(1..).map(|branch| self.guarded(branch)).collect();
                Expr::Op(Op::If, [operands, branches].concat())
            }
            _ => {
                let mut needed = Vec::new();
                self.needed(&value, &mut needed);
                let absent = needed.into_iter().filter(|it| **it != value).map(|it| it.clone().test("none"));
                Expr::choose(
                    absent.fold(false.into(), |any: Expr, next| any.binary("or", next)),
                    Expr::Missing,
                    value.clone(),
                )
            }
        }
    }

    fn needed<'a>(&self, value: &'a Expr, found: &mut Vec<&'a Expr>) {
        match value {
            Expr::Bound(index) if self.all[*index].may_be_missing && !found.contains(&value) => found.push(value),
            Expr::Op(Op::Filter(name), _) if name == "default" => {}
            Expr::Op(Op::Binary("and" | "or"), _) => {}
            Expr::Op(Op::Text | Op::Part | Op::Filter(_) | Op::Binary(_), operands) => {
                operands.iter().for_each(|operand| self.needed(operand, found));
            }
            _ => {}
        }
    }

    pub fn may_be_missing(&self, value: &Expr) -> bool {
        match value {
            Expr::Missing => true,
            Expr::Bound(index) => self.all[*index].may_be_missing,
            // This is how `default` is written.
            Expr::Op(Op::If, parts) if parts[0] == parts[2].clone().test("none") => self.may_be_missing(&parts[1]),
            Expr::Op(Op::If, parts) => parts[1..].iter().any(|branch| self.may_be_missing(branch)),
            Expr::Op(Op::Filter(name), parts) if name == "default" => {
                parts.get(1).is_some_and(|it| self.may_be_missing(it))
            }
            Expr::Op(Op::Part, parts) => match self.behind(&parts[0]) {
                Expr::Map(entries) if parts[1].literal().is_none() => {
                    entries.iter().any(|(_, it)| self.may_be_missing(it))
                }
                _ => false,
            },
            _ => false,
        }
    }

    /// Without the names of what differs between machines, for a value that only some machines have. Lectern computes
    /// every name in an expression, also in a branch that is not taken.
    pub fn inlined(&self, value: Expr) -> Expr {
        match value {
            Expr::Bound(index) if self.all[index].sources.machine && self.all[index].choices.is_none() => {
                self.inlined(self.all[index].value.clone())
            }
            Expr::Map(entries) => Expr::map(entries.into_iter().map(|(key, part)| (key, self.inlined(part)))),
            Expr::Op(op, operands) => Expr::Op(op, operands.into_iter().map(|it| self.inlined(it)).collect()),
            other => other,
        }
    }

    /// The value that a name stands for.
    pub fn behind<'a>(&'a self, value: &'a Expr) -> &'a Expr {
        if let Expr::Bound(index) = value { self.behind(&self.all[*index].value) } else { value }
    }

    pub fn sources(&self, value: &Expr) -> Sources {
        let mut all = Sources::default();
        value.any(&mut |it| {
            let own = if let Expr::Bound(index) = it { self.all[*index].sources } else { Sources::default() };
            let is_output = matches!(it, Expr::Output(..));
            all.secret |= own.secret || matches!(it, Expr::Secret(_));
            all.clock |= own.clock;
            all.output |= own.output || is_output;
            all.result |= own.result || is_output;
            all.machine |= own.machine || is_output || matches!(it, Expr::Name(name) if name.starts_with("machine."));
            false
        });
        all
    }

    /// One secret for each name and origin. `source` is given the name that it gets.
    pub fn secret(&mut self, name: &str, origin: &str, taken: &[String], source: impl Fn(&str) -> Json) -> Expr {
        let origin = format!("{origin}: {name}");
        if !self.secrets.iter().any(|secret| secret.origin == origin) {
            let mut taken = self.secrets.iter().map(|secret| &secret.name).chain(taken).cloned().collect();
            let name = free_name(&identifier(name), '_', &mut taken);
            self.secrets.push(Secret { source: source(&name), name, origin: origin.clone() });
        }
        let secret = self.secrets.iter().find(|secret| secret.origin == origin);
        Expr::Secret(secret.map(|secret| secret.name.clone()).unwrap_or_default())
    }
}

pub fn identifier(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

/// Takes `name`, or else the first numbered form of it that is free.
pub fn free_name(name: &str, separator: char, taken: &mut BTreeSet<String>) -> String {
    let numbered = (2..).map(|number| format!("{name}{separator}{number}"));
    [name.to_owned()].into_iter().chain(numbered).find(|name| taken.insert(name.clone())).unwrap_or_default()
}
