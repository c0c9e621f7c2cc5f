//! What the package modules share where no kind does their work: a fixed script, with its values in variables.

use lectern_sdk::Json;

use crate::Carried;
use crate::modules::commands::{environment, with_own_variables};
use crate::modules::{Call, Step, files};
use crate::values::expr::{Expr, Op};
use crate::values::possible::{as_flag, as_text, is_known};

pub type Variables = Vec<(&'static str, Expr)>;

/// How some states are reached.
#[derive(Clone, Copy)]
pub struct Way {
    /// With `|` between them.
    pub states: &'static str,
    /// Only reads, and fails if it cannot tell. It has no `exit`, since a trigger negates it.
    pub is_done: &'static str,
    pub change: &'static str,
}

pub struct Script<'a> {
    /// Settings and functions for the guard and the command. A function stands before those that call it.
    pub shared: &'a str,
    /// The first has the default state.
    pub ways: &'a [Way],
}

impl Script<'_> {
    /// A `state` that is a variable is decided on the machine, so that an edit of it takes effect.
    pub fn step(&self, call: &mut Call, identity: Expr, state: Expr, mut variables: Variables) -> Carried<Step> {
        let find = |word: &str| self.ways.iter().find(|way| way.states.split('|').any(|it| it == word));
        let words: Vec<_> = call.possible(&state).iter().filter(|it| is_known(it)).map(as_text).collect();
        if let Some(word) = words.iter().find(|word| find(word).is_none()) {
            return Err(format!("`state: {word}` of `{}` has no counterpart", call.module));
        }
        let only = state.literal().and_then(|word| find(&word));
        let text = |part: fn(&Way) -> &'static str| {
            let arm = |way: &Way| format!("{})\n{} ;;\n", way.states, part(way));
            let body = only.map(|way| part(way).to_owned()).unwrap_or_else(|| {
                let arms: String = self.ways.iter().map(arm).collect();
                format!("case $STATE in\n{arms}*) echo \"unknown state: $STATE\" >&2; false ;;\nesac")
            });
            self.with_shared(body)
        };
        let (command, guard) = (text(|way| way.change), text(|way| way.is_done));
        variables.push(("STATE", state));
        variables.retain(|(name, _)| mentions(&command, name) || mentions(&guard, name));
        with_variables(call, Step::guarded(identity, command.into(), guard.into()), variables)
    }

    /// Puts `shared` before a script, without the functions that it does not call.
    fn with_shared(&self, mut script: String) -> String {
        let mut statement = String::new();
        for line in self.shared.lines().rev() {
            statement.insert_str(0, &format!("{line}\n"));
            if !line.starts_with([' ', '}', ')']) {
                let function = line.split_once("() ").map(|(name, _)| name).filter(|name| !name.contains([' ', '=']));
                if function.is_none_or(|name| mentions(&script, name)) {
                    script.insert_str(0, &statement);
                }
                statement.clear();
            }
        }
        script
    }

    pub fn add(&self, call: &mut Call, identity: Expr, variables: Variables) -> Carried<()> {
        let state = text(call, "state", self.ways[0].states.split('|').next().unwrap_or_default());
        let step = self.step(call, identity, state, variables)?;
        call.add(step)
    }
}

fn mentions(script: &str, name: &str) -> bool {
    script.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').any(|word| word == name)
}

/// Gives a command these variables, and those of the task's `environment`.
pub fn with_variables(call: &mut Call, step: Step, variables: Variables) -> Carried<Step> {
    let own = variables.into_iter().map(|(name, value)| (name.into(), call.converter.printed(call.cx, value)));
    let own = own.collect();
    call.has_own_environment = true;
    Ok(step.field("env", with_own_variables(environment(call)?, own)))
}

/// An argument, or its default where it is missing or `omit`.
pub fn text(call: &mut Call, names: &str, default: &str) -> Expr {
    call.take(names).map_or(default.into(), |it| call.or_else(it, default.into()))
}

/// The same for a path, which may start with `~/`.
pub fn path(call: &mut Call, names: &str, default: &str) -> Carried<Expr> {
    if call.given(names).next().is_none() {
        return Ok(default.into());
    }
    let path = files::path(call, names)?;
    Ok(call.or_else(path, default.into()))
}

/// The items of a list with spaces between them, for a script that has turned off patterns with `set -f`.
pub fn words(call: &mut Call, names: &str) -> Option<Expr> {
    let list = call.list(names)?;
    let list = call.or_else(list, Expr::list([]));
    Some(joined(list, " "))
}

pub fn joined(list: Expr, glue: &str) -> Expr {
    let literals = match &list {
        Expr::Op(Op::List, items) => items.iter().map(Expr::literal).collect::<Option<Vec<_>>>(),
        _ => None,
    };
    literals.map_or_else(|| list.filter("join", [glue.into()]), |items| items.join(glue).into())
}

/// Every text that a value can be or list.
pub fn possible_items(call: &Call, value: &Expr) -> Vec<String> {
    let items = |it: Json| if let Json::Array(items) = it { items } else { vec![it] };
    call.possible(value).into_iter().flat_map(items).map(|it| as_text(&it)).collect()
}

/// One of two texts, by a boolean argument.
pub fn either(call: &mut Call, names: &str, default: bool, then: &str, otherwise: &str) -> Expr {
    let flag = call.flag(names).map_or(default.into(), |it| call.or_else(it, default.into()));
    Expr::choose(flag, then.into(), otherwise.into())
}

/// A program's options, from arguments that are false by default. Other spellings of one follow it after a space.
pub fn switches(call: &mut Call, table: &[(&str, &str)]) -> Expr {
    Expr::text(table.iter().map(|(names, option)| either(call, names, false, &format!(" {option}"), "")))
}

/// Whether any of these arguments can be something other than empty or false.
pub fn uses_any(call: &Call, names: &str) -> bool {
    let is_set =
        |it: &Json| !(it.is_null() || it == "" || *it == Json::Array(Vec::new()) || as_flag(it) == Some(false));
    call.given(names).any(|value| call.possible(value).iter().any(is_set))
}

/// Takes arguments for which [`uses_any`] does not hold.
pub fn drop_unused(call: &mut Call, names: &str) {
    for name in names.split_whitespace() {
        if call.take(name).is_some_and(|value| !matches!(value, Expr::Const(_))) {
            call.note(format!("`{name}` is off or empty with these variables, and is left out"));
        }
    }
}

/// Refreshes an index once it is an hour old, or `sources` have changed, so that `latest` can be told while planning.
/// `key` tells apart the refreshes that have different options.
pub fn refresh(call: &mut Call, command: &str, sources: &str, key: &str, when: Expr) -> Step {
    if call.possible(&when).contains(&true.into()) {
        call.note("`latest` compares with an index that is refreshed once it is an hour old, not on every apply");
    }
    let stamp = format!("stamp=/var/cache/lectern-index-{key}");
    let is_fresh =
        format!("{stamp}\ntest -n \"$(find \"$stamp\" -mmin -60)\" && test -z \"$(find {sources} -newer \"$stamp\")\"");
    let step = Step::command(format!("{stamp}\n{command}\ntouch \"$stamp\"").into());
    Step { is_preparation: true, ..step.field("unless", Some(is_fresh.into())).only_if(when) }
}

/// Whether a state is `latest`, as far as that can be told now.
pub fn is_latest(state: &Expr) -> Expr {
    match state.literal() {
        Some(word) => (word == "latest" || word == "dist-upgrade").into(),
        None => state.clone().binary("in", vec!["latest", "dist-upgrade"]),
    }
}
