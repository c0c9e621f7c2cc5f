//! One resource that a task becomes, before it gets its place in the project.

use crate::Carried;
use crate::values::expr::{Expr, NULL};

pub struct Step {
    pub kind: &'static str,
    pub with: Vec<(String, Expr)>,
    /// Besides the task's own condition.
    pub when: Expr,
    /// What it is about, such as a path.
    pub identity: Option<Expr>,
    /// Set where it does not follow `become`.
    pub sudo: Option<Expr>,
    /// A field that only decides what a new file holds.
    pub seeded: Option<&'static str>,
    /// Whether it is done for each item even if it does not use the item.
    pub is_repeated: bool,
    /// Whether its instances are known by their positions.
    pub is_numbered: bool,
    /// Whether it only prepares for the others, so that its change is not one of the task.
    pub is_preparation: bool,
}

impl Step {
    pub fn new(kind: &'static str) -> Self {
        Self {
            kind,
            with: Vec::new(),
            when: true.into(),
            identity: None,
            sudo: None,
            seeded: None,
            is_repeated: false,
            is_numbered: false,
            is_preparation: false,
        }
    }

    /// With the field that says what it is about.
    pub fn about(kind: &'static str, field: &str, identity: Expr) -> Self {
        Self { identity: Some(identity.clone()), ..Self::new(kind) }.field(field, Some(identity))
    }

    pub fn command(command: Expr) -> Self {
        Self::new("task").field("command", Some(command))
    }

    /// A command for what no kind does. `is_done` is its guard.
    pub fn guarded(identity: Expr, command: Expr, is_done: Expr) -> Self {
        Self { identity: Some(identity), ..Self::command(command) }.field("unless", Some(is_done))
    }

    pub fn always(command: Expr) -> Self {
        Self::command(command).field("onlyif", Some("true".into()))
    }

    pub fn field(mut self, name: &str, value: Option<Expr>) -> Self {
        self.with.extend(value.filter(|value| *value != NULL).map(|value| (name.into(), value)));
        self
    }

    pub fn fields(self, fields: impl IntoIterator<Item = (&'static str, Option<Expr>)>) -> Self {
        fields.into_iter().fold(self, |step, (name, value)| step.field(name, value))
    }

    /// For a command that needs `--allow-data-loss` where the condition holds.
    pub fn loses_data(self, condition: impl Into<Expr>) -> Self {
        self.field("loses_data", Some(condition.into()).filter(|it| *it != false.into()))
    }

    /// Keeps these variables of a command out of the printed plan.
    pub fn hiding(self, variables: Vec<&str>) -> Self {
        self.field("sensitive_env", (!variables.is_empty()).then(|| variables.into()))
    }

    pub fn only_if(self, condition: Expr) -> Self {
        Self { when: self.when.clone().binary("and", condition), ..self }
    }

    fn remove(&mut self, name: &str) -> Option<Expr> {
        Some(self.with.remove(self.with.iter().position(|(known, _)| known == name)?).1)
    }

    pub fn run_only_when_triggered(&mut self) -> Carried<()> {
        match self.kind {
            "reboot" => drop(self.remove("needed")),
            "assert" | "wait" | "probe" => return Err("a check cannot be made only after a change".into()),
            "task" => {
                // A trigger overrides these guards, but not `onlyif`.
                let is_missing = self.remove("creates").map(|path| Expr::fill("! test -e @", [path.quoted()]));
                let is_undone = self.remove("unless").map(|guard| Expr::fill("! { @; }", [guard]));
                let own = self.remove("onlyif").filter(|guard| *guard != "true".into());
                let guards = [own, is_missing, is_undone].into_iter().flatten();
                let all = guards.reduce(|all, next| Expr::fill("@ && @", [all, next]));
                self.with
                    .extend([("unless".into(), "true".into())].into_iter().chain(all.map(|it| ("onlyif".into(), it))));
            }
            kind => return Err(format!("`machine.{kind}` cannot be applied only after a change; only a command can")),
        }
        Ok(())
    }
}
