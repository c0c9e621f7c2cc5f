//! A task's arguments, as a module takes them one by one. One that is left over keeps the task from being converted.

use lectern_sdk::{Json, json};

use super::Step;
use crate::read::yaml::Node;
use crate::values::bindings::ROOT;
use crate::values::expr::{Address, Expr, NULL, Op};
use crate::values::possible::{ANYTHING, as_flag, as_text, is_known, is_text};
use crate::walk::{Action, Context, Converter, Gate};
use crate::write::project::Resource;
use crate::{Carried, is_among};

/// The steps of a task, the fields of its result, and its conditions.
type Converted = (Vec<Step>, Vec<(String, Expr)>, Vec<Expr>);

pub struct Call<'a> {
    pub converter: &'a mut Converter,
    pub cx: &'a Context,
    pub task: &'a Node,
    pub module: &'a str,
    pub address: &'a Address,
    arguments: Vec<(String, Expr)>,
    pub free_form: Option<Expr>,
    /// `become_user`, until the module takes it.
    pub user: Option<Expr>,
    pub conditions: Vec<Expr>,
    /// Whether it runs only after a change, as a handler does.
    pub is_triggered: bool,
    /// Whether the module has seen to `failed_when`, `until`, `ignore_errors` and `environment`.
    pub has_own_outcome: bool,
    pub has_own_environment: bool,
    pub steps: Vec<Step>,
    pub result: Vec<(String, Expr)>,
}

impl<'a> Call<'a> {
    pub fn new(
        converter: &'a mut Converter,
        cx: &'a Context,
        task: &'a Node,
        action: &'a Action,
        address: &'a Address,
        gate: &Gate,
        user: Option<Expr>,
    ) -> Carried<Self> {
        let mut arguments = Vec::new();
        // These hold conditions, which have no braces.
        for (name, node) in action.arguments.entries() {
            let value =
                if name == "that" { converter.conditions(cx, node)? } else { converter.value(cx, node, name)? };
            let value = converter.with_changes_marked(value);
            arguments.retain(|(known, _)| known != name);
            arguments.extend((value != NULL).then(|| (name.clone(), value)));
        }
        arguments.iter().try_for_each(|(_, value)| value.check_writable())?;
        let free_form = action.free_form.as_ref().map(|node| converter.value(cx, node, "command")).transpose()?;
        let free_form = free_form.map(|it| converter.with_changes_marked(it));
        let (module, conditions, is_triggered) = (&action.module, gate.conditions.clone(), gate.triggers.is_some());
        let (steps, result) = Default::default();
        Ok(Self {
            converter,
            cx,
            task,
            module,
            address,
            arguments,
            free_form,
            user,
            conditions,
            is_triggered,
            has_own_outcome: false,
            has_own_environment: false,
            steps,
            result,
        })
    }

    pub fn finish(mut self) -> Carried<Converted> {
        let is_empty = |value: &Json| [json!(null), json!(""), json!([]), json!({})].contains(value);
        if let Some((name, _)) = self.arguments.iter().find(|(_, value)| !self.possible(value).iter().all(is_empty)) {
            return Err(format!("the argument `{name}` of `{}` has no counterpart", self.module));
        } else if self.free_form.is_some() {
            return Err("its arguments are not written out as `name=value`".into());
        } else if self.user.is_some() {
            return Err(format!("`become_user` has no counterpart for `{}`", self.module));
        }
        for (name, _) in
            std::mem::take(&mut self.arguments).iter().filter(|(_, value)| !matches!(value, Expr::Const(_)))
        {
            self.note(format!("`{name}` is empty with these variables, and is left out"));
        }
        if !self.has_own_outcome {
            self.check_outcome()?;
        }
        Ok((self.steps, self.result, self.conditions))
    }

    fn check_outcome(&mut self) -> Carried<()> {
        // What a probe finds can decide whether it counts as a change.
        let is_declared = self.steps.iter().all(|it| it.kind == "probe")
            && is_among(self.module, "stat slurp find")
            && self.cx.items.is_none()
            && super::outcomes::own_condition(self, "changed_when").is_ok();
        let mut is_constant = |key: &str| {
            self.task.get(key).map(|it| matches!(self.converter.conditions(self.cx, it), Ok(Expr::Const(_))))
        };
        let failure = is_constant("failed_when");
        let keys = if is_declared { &["failed_when"][..] } else { &["failed_when", "changed_when"] };
        if let Some(key) = keys.iter().find(|key| is_constant(key) == Some(false)) {
            return Err(format!("`{key}` has no counterpart for `{}`", self.module));
        }
        if failure.is_some() || self.ignores_errors()? {
            self.note("a failure stops the apply here, where Ansible goes on");
            let cause = format!(
                "it asks whether the task at {} failed, but a failure of `{}` stops the apply; ask a `command` or \
                 `stat` instead, and import again",
                self.cx.place, self.module
            );
            let unknown = vec![(crate::values::expr::WHY_UNKNOWN.into(), cause.into())];
            self.result.push(("failed".into(), Expr::Record("failed".into(), unknown)));
        }
        if self.task.get("until").or(self.task.get("retries")).is_some() {
            self.note("this is tried once; `until` and `retries` are not carried over");
        }
        if self.cx.keyword("environment").is_some() && !self.has_own_environment {
            self.note("`environment` is carried over only for commands");
        }
        Ok(())
    }

    pub fn ignores_errors(&mut self) -> Carried<bool> {
        self.converter.switch(self.cx, self.cx.keyword("ignore_errors"))
    }

    pub fn note(&mut self, text: impl Into<String>) {
        self.converter.note(self.cx, text);
    }

    pub fn add(&mut self, step: Step) -> Carried<()> {
        self.steps.push(step);
        Ok(())
    }

    /// An output of the first step.
    pub fn output(&self, name: &'static str) -> Expr {
        Expr::Output(self.address.clone(), name)
    }

    pub fn possible(&self, value: &Expr) -> Vec<Json> {
        self.converter.possible(self.cx, value)
    }

    /// Whether `test` holds for every text that the value can be.
    pub fn is_always(&self, value: &Expr, test: impl Fn(&str) -> bool) -> bool {
        self.possible(value).iter().all(|it| test(&as_text(it)))
    }

    pub fn constant(&self, value: &Expr, name: &str) -> Carried<String> {
        self.converter.constant_text(self.cx, value, &format!("`{name}`"))
    }

    /// The origin of an earlier resource of one of `kinds` that is about the same thing.
    pub fn holder(&self, kinds: &str, identity: &Expr, when: &Expr) -> Option<&Resource> {
        self.holders(kinds, identity, when).first().map(|(_, earlier)| *earlier)
    }

    /// A project file, as the declaring file names it.
    pub fn project_path(&self, path: &str) -> String {
        if self.cx.scope == ROOT { path.into() } else { format!("../{path}") }
    }

    /// `names` are the spellings of one argument.
    pub fn take(&mut self, names: &str) -> Option<Expr> {
        self.arguments.extract_if(.., |(name, _)| is_among(name, names)).last().map(|(_, value)| value)
    }

    /// Looks at arguments without taking them.
    pub fn given(&self, names: &str) -> impl Iterator<Item = &Expr> {
        self.arguments.iter().filter(move |(name, _)| is_among(name, names)).map(|(_, value)| value)
    }

    pub fn needed(&mut self, names: &str) -> Carried<Expr> {
        self.take(names).ok_or_else(|| format!("`{}` is missing", names.split(' ').next().unwrap_or(names)))
    }

    /// For arguments that do not change the result.
    pub fn ignore(&mut self, names: &str) {
        self.take(names);
    }

    /// For arguments without which the task is still worth having.
    pub fn leave(&mut self, names: &str) {
        for name in names.split_whitespace() {
            if self.take(name).is_some_and(|value| self.possible(&value).iter().any(|it| !it.is_null() && it != "")) {
                self.note(format!("the argument `{name}` is not carried over"));
            }
        }
    }

    /// Fields that have the names of their arguments. A name may be followed by other spellings, each after a `/`.
    pub fn pass(&mut self, step: Step, fields: &str) -> Step {
        fields.split_whitespace().fold(step, |step, names| {
            step.field(names.split('/').next().unwrap_or(names), self.take(&names.replace('/', " ")))
        })
    }

    /// The same for booleans, which Ansible also takes as text.
    pub fn pass_flags(&mut self, step: Step, fields: &str) -> Step {
        fields.split_whitespace().fold(step, |step, names| {
            let flag = self.flag(&names.replace('/', " ")).map(|flag| self.or_else(flag, false.into()));
            step.field(names.split('/').next().unwrap_or(names), flag)
        })
    }

    pub fn flag(&mut self, names: &str) -> Option<Expr> {
        let value = self.take(names)?;
        let possible = self.possible(&value);
        Some(match &value {
            Expr::Const(json) => as_flag(json).map_or(value, Expr::from),
            _ if possible.iter().all(|it| it.is_boolean() || it.is_null()) => value,
            _ if possible.contains(&Json::Null) => {
                Expr::choose(value.clone().test("none"), NULL, value.filter("bool", []))
            }
            _ => value.filter("bool", []),
        })
    }

    pub fn number(&mut self, names: &str) -> Option<Expr> {
        let value = self.take(names)?;
        let possible = self.possible(&value);
        Some(match value.literal().and_then(|text| text.parse::<i64>().ok()) {
            Some(number) => number.into(),
            None if possible.iter().all(|it| it.is_number() || it.is_null()) => value,
            None if possible.contains(&Json::Null) => {
                Expr::choose(value.clone().test("none"), NULL, value.filter("int", []))
            }
            None => value.filter("int", []),
        })
    }

    /// A boolean that decides what the task becomes.
    pub fn switch(&mut self, names: &str, default: bool) -> Carried<bool> {
        let Some(value) = self.take(names) else { return Ok(default) };
        let flags: Vec<_> =
            self.possible(&value).iter().map(|it| if it.is_null() { Some(default) } else { as_flag(it) }).collect();
        let first =
            flags.first().copied().unwrap_or(Some(default)).filter(|first| flags.iter().all(|it| *it == Some(*first)));
        first.ok_or_else(|| {
            format!(
                "`{}` must be the same everywhere, and known before the run",
                names.split(' ').next().unwrap_or(names)
            )
        })
    }

    /// The value, or `fallback` where it is `omit`.
    pub fn or_else(&self, value: Expr, fallback: Expr) -> Expr {
        match value {
            Expr::Op(Op::Filter(name), mut parts) if name == "default" && parts.get(1) == Some(&NULL) => {
                parts[1] = fallback;
                Expr::Op(Op::Filter(name), parts)
            }
            _ if self.possible(&value).contains(&Json::Null) => {
                Expr::choose(value.clone().test("none"), fallback, value)
            }
            _ => value,
        }
    }

    /// Each word that an argument can be, with the condition that it is.
    pub fn cases(&mut self, name: &str, default: &str) -> Carried<Vec<(String, Expr)>> {
        let value = self.take(name).map_or(default.into(), |value| self.or_else(value, default.into()));
        let possible = self.converter.possible_if(self.cx, Expr::all(self.conditions.clone()), &value);
        let possible = if possible.is_empty() { self.possible(&value) } else { possible };
        if possible.is_empty() || !possible.iter().all(is_known) {
            return Err(format!("`{name}` must be known before the run"));
        }
        let is_open = possible.len() > 1 || value.uses_item();
        if value.uses_item() {
            let words = possible.iter().map(as_text).collect::<Vec<_>>().join("` or `");
            self.note(format!("an item that is added later is skipped unless its `{name}` is `{words}`"));
        }
        let case =
            |word: &Json| (as_text(word), if is_open { value.clone().binary("==", word.clone()) } else { true.into() });
        Ok(possible.iter().map(case).collect())
    }

    /// `state`, in Lectern's words. `words` lists those allowed, as `ours` or `theirs=ours`.
    pub fn state(&mut self, words: &str) -> Carried<Option<Expr>> {
        let Some(value) = self.take("state") else { return Ok(None) };
        let value = self.or_else(value, "present".into());
        let table: Vec<_> = words.split(' ').map(|word| word.split_once('=').unwrap_or((word, word))).collect();
        let mut is_renamed = false;
        for word in self.possible(&value).iter().filter(|it| is_known(it)).map(as_text) {
            let ours = table.iter().find(|(theirs, _)| *theirs == word);
            is_renamed |=
                ours.ok_or_else(|| format!("`state: {word}` of `{}` has no counterpart", self.module))?.1 != word;
        }
        let value = if is_renamed {
            Expr::map(table.into_iter().map(|(theirs, ours)| (theirs, ours.into()))).part(value)
        } else {
            value
        };
        Ok((value != "present".into()).then_some(value))
    }

    /// A list, which Ansible also takes as text with commas.
    pub fn list(&mut self, names: &str) -> Option<Expr> {
        let value = self.take(names)?;
        let possible = self.possible(&value);
        let split = |value: Expr| {
            value
                .filter("split", [",".into()])
                .filter("map", ["trim".into()])
                .filter("reject", ["eq".into(), "".into()])
        };
        Some(match value.literal() {
            Some(text) => text.split(',').map(str::trim).filter(|it| !it.is_empty()).collect::<Vec<_>>().into(),
            None if possible.iter().all(|it| it.is_array() || it.is_null()) => value,
            None if possible.iter().all(is_text) => split(value),
            None => Expr::choose(value.clone().test("string"), split(value.clone()), value),
        })
    }

    /// Names, of which one may also stand alone.
    pub fn names(&mut self, names: &str) -> Option<Expr> {
        let value = self.take(names)?;
        if self.possible(&value).iter().any(|it| it != ANYTHING && it.as_str().is_some_and(|text| text.contains(','))) {
            self.arguments.push((names.split(' ').next()?.into(), value));
            return self.list(names);
        }
        Some(value)
    }

    /// A number is taken as Ansible takes it: `0644` in YAML is 420, and `644` is not the same mode.
    pub fn mode(&mut self, name: &str) -> Option<Expr> {
        let value = self.take(name)?;
        let possible = self.possible(&value);
        let is_odd = |it: &u64| *it > 0o777 && *it < 800 && it.to_string().bytes().all(|digit| digit < b'8');
        if let Some(number) = possible.iter().filter_map(Json::as_u64).find(is_odd) {
            self.note(format!(
                "Ansible reads the mode {number} as {number:04o}, which is kept; `0{number}` was probably meant"
            ));
        }
        Some(match &value {
            Expr::Const(Json::Number(number)) => format!("{:04o}", number.as_u64().unwrap_or_default()).into(),
            Expr::Const(Json::String(text)) => absolute_mode(text).map_or(value, Expr::from),
            _ if !value.uses_item() && possible.iter().all(is_text) => value,
            _ => value.filter("file_mode", []),
        })
    }
}

/// The digits for a mode such as `u=rw,g=r,o=`, if it leaves nothing as it was.
fn absolute_mode(text: &str) -> Option<String> {
    let mut digits = [None; 3];
    for clause in text.split(',') {
        let (who, rights) = clause.split_once('=')?;
        let bits =
            rights.chars().map(|right| Some(4 >> "rwx".find(right)?)).try_fold(0, |all, bit| Some(all | bit?))?;
        for class in who.replace('a', "ugo").chars() {
            digits["ugo".find(class)?] = Some(bits);
        }
    }
    Some(format!("0{}{}{}", digits[0]?, digits[1]?, digits[2]?))
}
