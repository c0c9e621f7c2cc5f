//! Modules that become shell functions. A task's arguments reach those as variables, so none is ever read as code.

use std::collections::BTreeSet;

use lectern_sdk::Json;

use super::commands::{environment, with_own_variables};
use super::{Call, Step};
use crate::Carried;
use crate::values::expr::{Expr, Op, entry};

const COMMON: &str = include_str!("common.sh");
pub const DOCKER: &str = include_str!("docker.sh");
pub const KEYS: &str = include_str!("keys.sh");
pub const MYSQL: &str = include_str!("mysql.sh");
pub const POSTGRESQL: &str = include_str!("postgresql.sh");
pub const SYSTEM: &str = include_str!("system.sh");

/// A file of functions, with the values of their variables. A variable that is empty counts as not given.
#[derive(Clone)]
pub struct Shell {
    library: &'static str,
    variables: Vec<(String, Expr)>,
    environment: Option<Expr>,
    identity: Option<Expr>,
    user: Option<Expr>,
}

impl Shell {
    pub fn new(call: &mut Call, library: &'static str) -> Self {
        Self { library, variables: Vec::new(), environment: None, identity: None, user: call.user.take() }
    }

    /// With the variable that says what the task is about.
    pub fn about(call: &mut Call, library: &'static str, name: &str, identity: Expr) -> Self {
        let mut shell = Self::new(call, library);
        shell.set_text(call, name, identity.clone());
        Self { identity: Some(identity), ..shell }
    }

    /// For a client that the task's `environment` can send to another server.
    pub fn with_environment(self, call: &mut Call) -> Carried<Self> {
        call.has_own_environment = true;
        Ok(Self { environment: environment(call)?, ..self })
    }

    pub fn get(&self, name: &str) -> Option<&Expr> {
        entry(&self.variables, name)
    }

    pub fn set(&mut self, name: &str, value: Expr) {
        self.variables.retain(|(known, _)| known != name);
        self.variables.push((name.into(), value));
    }

    pub fn set_text(&mut self, call: &Call, name: &str, value: Expr) {
        self.set(name, call.converter.printed(call.cx, call.or_else(value, "".into())));
    }

    /// Takes arguments as text. A name may be followed by other spellings, each after a `/`.
    pub fn texts(&mut self, call: &mut Call, arguments: &str) {
        for (name, spellings) in spelled(arguments) {
            if let Some(value) = call.take(&spellings) {
                self.set_text(call, name, value);
            }
        }
    }

    /// The same for booleans, which become `true` or `false`.
    pub fn flags(&mut self, call: &mut Call, arguments: &str) {
        for (name, spellings) in spelled(arguments) {
            if let Some(flag) = call.flag(&spellings) {
                self.set(name, call.or_else(flag, "".into()));
            }
        }
    }

    /// The same for lists, which become [`words`].
    pub fn lists(&mut self, call: &mut Call, arguments: &str) {
        for (name, spellings) in spelled(arguments) {
            if let Some(list) = call.list(&spellings) {
                self.set(name, words(list));
            }
        }
    }

    /// A map, as words `KEY=VALUE`.
    pub fn set_pairs(&mut self, call: &Call, name: &str, map: Expr) {
        let pairs = match map {
            Expr::Map(entries) if entries.iter().all(|(_, it)| !call.possible(it).contains(&Json::Null)) => {
                let pair = |(key, it): (String, Expr)| {
                    Expr::text([format!("{key}=").into(), call.converter.printed(call.cx, it)])
                };
                Expr::list(entries.into_iter().map(pair))
            }
            map => {
                let entries = call.or_else(map, Expr::Map(Vec::new())).filter("dict2items", []);
                let given = entries.filter("rejectattr", ["value".into(), "none".into()]).filter("items2dict", []);
                given.filter("dictsort", []).filter("map", ["join".into(), "=".into()])
            }
        };
        self.set(name, words(pairs));
    }

    /// `line`, after the functions that it needs.
    fn code(&self, line: &str) -> Expr {
        let all: Vec<_> = functions(COMMON).chain(functions(self.library)).collect();
        let (mut needed, mut unread) = (BTreeSet::new(), vec![line]);
        while let Some(text) = unread.pop() {
            for word in text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_') {
                let found = all.iter().position(|(name, _)| *name == word).filter(|at| needed.insert(*at));
                unread.extend(found.map(|at| all[at].1.as_str()));
            }
        }
        needed.into_iter().map(|at| all[at].1.as_str()).chain([line]).collect::<String>().into()
    }

    fn step(&self, kind: &'static str, lines: &[(&'static str, &str)]) -> Step {
        let variables = with_own_variables(self.environment.clone(), self.variables.clone());
        let names = self.variables.iter().map(|(name, _)| name.as_str());
        // A plan does not show the variables of a probe.
        let passwords = names.filter(|name| kind == "task" && name.ends_with("password")).collect();
        Step { identity: self.identity.clone(), ..Step::new(kind) }
            .fields([("env", variables), ("user", self.user.clone())])
            .hiding(passwords)
            .fields(lines.iter().map(|(field, line)| (*field, Some(self.code(line)))))
    }

    /// A task that fails if `is_done` does not hold after it.
    pub fn guarded(&self, change: &str, is_done: &str) -> Step {
        self.step("task", &[("command", change), ("unless", is_done)])
    }

    /// The same for a change that may succeed without lasting, as when a container ends at once.
    pub fn unchecked(&self, change: &str, is_done: &str) -> Step {
        self.step("task", &[("command", change), ("onlyif", &format!("! {is_done}"))])
    }

    pub fn always(&self, call: &mut Call, change: &str) -> Step {
        if !call.is_triggered && !call.conditions.iter().any(|it| call.converter.bindings.sources(it).result) {
            call.note("this runs on every apply, as under Ansible, so no plan is empty");
        }
        Step { is_repeated: true, ..self.step("task", &[("command", change), ("onlyif", "true")]) }
    }

    pub fn probe(&self, line: &str) -> Step {
        self.step("probe", &[("command", line)])
    }
}

/// For a task that runs on every apply, where Ansible finds out only afterwards whether it changed anything.
pub fn check_change_is_unused(call: &Call) -> Carried<()> {
    let is_used = call.cx.keyword("notify").or(call.task.get("register")).is_some();
    match is_used && call.task.get("changed_when").is_none() {
        true => Err("it would count as a change on every apply, so it cannot have `notify` or `register`".into()),
        false => Ok(()),
    }
}

/// Gives the task's result these fields of the JSON that its first step prints.
pub fn publish(call: &mut Call, fields: &str) {
    let json = call.output("json");
    call.result.extend(fields.split_whitespace().map(|name| (name.into(), json.clone().part(name))));
}

/// A list, or one value, as quoted words for `eval "set -- ..."`.
pub fn words(list: Expr) -> Expr {
    let is_whole = |it: &Expr| matches!(it, Expr::Const(Json::String(_) | Json::Number(_)) | Expr::Op(Op::Text, _));
    match list {
        Expr::Op(Op::List, items) if items.iter().all(is_whole) => {
            Expr::text(items.into_iter().flat_map(|item| [" ".into(), item.quoted()]).skip(1))
        }
        other => Expr::list([other]).filter("flatten", []).filter("map", ["quote".into()]).filter("join", [" ".into()]),
    }
}

fn spelled(arguments: &str) -> impl Iterator<Item = (&str, String)> {
    arguments.split_whitespace().map(|names| (names.split('/').next().unwrap_or(names), names.replace('/', " ")))
}

/// The name and the text of each function, without comments. An empty line ends one.
fn functions(library: &'static str) -> impl Iterator<Item = (&'static str, String)> {
    library.split("\n\n").filter_map(|block| {
        let lines: Vec<_> = block.lines().filter(|line| !line.trim_start().starts_with("# ")).collect();
        Some((lines.first()?.split_once("()")?.0, lines.join("\n") + "\n"))
    })
}
