use lectern_sdk::{Change, Input, Json, Problem, Result, Subject, Value, json, sensitive};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::context::{Context, fields};
use crate::draft::Draft;
use crate::fields::{Account, Path, Seconds, Text};
use crate::files::{self, Detail};
use crate::output::{Accept, Output, Variables, check_variables};
use crate::resource::{Resource, perform};
use crate::script::Parameter::{Declared, Hidden, Surroundings};
use crate::script::{Access, Script, Step, shell};

pub const RUN_TASK: Script = Script {
    name: "run-task",
    description: "run the task's `command`",
    access: Access::Write,
    parameters: &[
        Declared("command"),
        Declared("user"),
        Surroundings,
        Hidden("accept"),
        Hidden("retries"),
        Hidden("interval"),
        Hidden("capture"),
        Hidden("secret"),
    ],
    text: shell!("lib/as-user", "lib/task", "run-task"),
};

pub const CHECK_UNLESS: Script = Script {
    name: "check-unless",
    description: "run the task's `unless` guard",
    access: Access::Read,
    parameters: &[Declared("unless"), Declared("user"), Surroundings],
    text: shell!("lib/as-user", "lib/task", "check-unless"),
};

pub const CHECK_ONLYIF: Script = Script {
    name: "check-onlyif",
    description: "run the task's `onlyif` guard",
    access: Access::Read,
    parameters: &[Declared("onlyif"), Declared("user"), Surroundings],
    text: shell!("lib/as-user", "lib/task", "check-onlyif"),
};

/// How much of the end of a command's output is passed on.
const LINES_SHOWN: usize = 200;
const USUAL_INTERVAL: &str = "5";

/// A shell command. With no guard it runs once, and again when its declaration changes or it is triggered.
/// With `state: absent` it never runs. It has outputs only with `capture`.
#[derive(Deserialize, JsonSchema)]
#[allow(dead_code)] // The host hands the command and its surroundings to the scripts.
pub struct Task {
    /// Run by `sh -e`, with standard input closed.
    command: Input<Text>,
    /// A path that the command makes. While it exists, only a trigger runs the task.
    creates: Option<Path>,
    /// A command that succeeds once the work is done; then only a trigger runs the task. It runs while planning,
    /// so it must change nothing.
    unless: Option<Input<Text>>,
    /// A command that must succeed for the task to run at all. It runs while planning, so it must change nothing.
    onlyif: Option<Input<Text>>,
    /// Where the command and its guards run. The default is the declaring file's folder on `local`, and the login
    /// directory elsewhere. A `user` who cannot enter that starts at home.
    cwd: Option<Input<Path>>,
    /// Variables for the command and its guards.
    env: Variables,
    /// The names in `env` whose values the printed plan hides, even if they are no secrets.
    #[serde(default)]
    sensitive_env: Vec<String>,
    /// Who runs the command and its guards. Needs root, or `sudo`.
    user: Option<Input<Account>>,
    /// Runs only through `lectern run`.
    #[serde(default)]
    manual: bool,
    /// The exit codes that count as success, or `any`. The default is `[0]`.
    accept: Option<Accept>,
    /// How often to run the command again while it does not succeed.
    retries: Option<Input<u32>>,
    /// The seconds between those runs. The default is 5.
    interval: Option<Input<Seconds>>,
    /// Gives what the command prints as outputs, and keeps them in state until it runs again.
    #[serde(default)]
    capture: bool,
    /// Hides what the command prints, here and in the resources that use it.
    #[serde(default)]
    sensitive: bool,
    /// Says that the command destroys data, so that running it needs `--allow-data-loss`.
    loses_data: Option<Input<bool>>,
}

impl Task {
    fn has_guards(&self) -> bool {
        self.creates.is_some() || self.unless.is_some() || self.onlyif.is_some()
    }

    fn step(&self) -> Step {
        let step = RUN_TASK.step().optional("accept", self.accept.as_ref().map(Accept::words));
        let step = match (&self.retries, &self.interval) {
            (Some(_), None) => step.text("interval", USUAL_INTERVAL),
            _ => step.input("interval", &self.interval),
        };
        step.input("retries", &self.retries).flag("capture", self.capture).flag("secret", self.sensitive)
    }

    /// Those of its last run.
    fn remembered_outputs(&self, cx: &Context, draft: &mut Draft) {
        Output::publish_all_as(draft, &Json::Null);
        if let Json::Object(outputs) = cx.recorded_with_marks("outputs") {
            draft.outputs.extend(outputs);
        }
        // It may have become sensitive since.
        if self.sensitive && !cx.subject.recorded().is_some_and(|recorded| recorded.has_sensitive("/outputs")) {
            Output::hide(draft);
        }
    }

    /// Whether `creates` or `unless` says that the work is done.
    async fn is_done(&self, cx: &Context<'_>) -> Result<bool> {
        if let Some(path) = &self.creates
            && files::stat(cx, path, Detail::default()).await?.exists()
        {
            return Ok(true);
        }
        Ok(self.unless.is_some() && guard(cx, &CHECK_UNLESS, "unless").await?)
    }

    /// What the plan shows of it.
    fn shown(&self, cx: &Context) -> Json {
        let mut declared = cx.subject.desired().marked();
        for name in &self.sensitive_env {
            if let Some(value) = declared.get_mut("env").and_then(|env| env.get_mut(name)) {
                *value = sensitive(value.take());
            }
        }
        fields(["command", "cwd", "env", "user"].map(|field| (field, declared[field].clone())))
    }

    /// For a task that is due. One that is planned only because an upstream changes loses nothing if its work is done
    /// now. Should the upstream undo that, the task needs another approval.
    async fn may_lose_data(&self, cx: &Context<'_>) -> bool {
        if matches!(self.loses_data, None | Some(Input::Known(false))) {
            return false;
        }
        let is_forced = cx.triggered() || cx.subject.options().operation.is_some();
        let can_ask = cx.uncertain && !is_forced && !cx.subject.desired().has_unknown("");
        !(can_ask && self.is_done(cx).await.unwrap_or(false))
    }

    async fn is_due(&self, cx: &Context<'_>) -> Result<bool> {
        let options = cx.subject.options();
        if cx.absent || (self.manual && options.operation.is_none()) {
            Ok(false)
        } else if options.operation.is_some() {
            Ok(true)
        } else if !self.has_guards() {
            Ok(options.declaration_changed
                || options.interrupted
                || cx.triggered()
                || cx.subject.desired().has_unknown(""))
        } else if cx.uncertain {
            Ok(true)
        } else if !cx.triggered() && self.is_done(cx).await? {
            Ok(false)
        } else {
            Ok(self.onlyif.is_none() || guard(cx, &CHECK_ONLYIF, "onlyif").await?)
        }
    }
}

async fn guard(cx: &Context<'_>, script: &Script, field: &str) -> Result<bool> {
    let reply = cx.subject.query(script.command()).await?;
    // The script prints the guard's exit code, so that a failure of sudo is not taken for one.
    match reply.text().trim().parse::<u8>() {
        Ok(code @ ..126) if reply.status == 0 => Ok(code == 0),
        _ => {
            Err(Problem::failed(format!("`{field}` could not be run: {}", reply.complaint()))
                .field(format!("/{field}")))
        }
    }
}

impl Resource for Task {
    const NAME: &'static str = "task";
    const TRACKS_OBJECTS: bool = false;
    const SECRET_FIELDS: &'static [&'static str] = &["/command", "/unless", "/onlyif", "/env"];

    fn manifest() -> Json {
        json!({
            "paths": {"/creates": "target", "/cwd": "target"},
            "withheld": Self::SECRET_FIELDS,
            "timeout": "1h",
            "solo": true,
            "outputs": Output::described(),
            "operations": {"run": {"description": "Run the command now, whatever its guards say."}},
        })
    }

    fn claims(&self, _: &Context) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn check(&self, _: &Subject) -> Result<()> {
        check_variables(&self.env)
    }

    fn is_uncertain(&self, cx: &Context) -> bool {
        let options = cx.subject.options();
        let forced = options.operation.is_some() || options.declaration_changed || options.interrupted;
        cx.subject.desired().has_unknown("") || (options.upstream_changing && (self.has_guards() || !forced))
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let mut draft = Draft::default();
        if cx.verifying {
            if (self.creates.is_some() || self.unless.is_some()) && !self.is_done(cx).await? {
                let problem = match &self.creates {
                    Some(path) => Problem::failed(format!("the command succeeded but did not create {path}")),
                    None => Problem::failed("the command succeeded but `unless` still fails"),
                };
                return Err(problem.hint("it would run on every apply; if that is meant, guard it with `onlyif` alone"));
            }
        } else if self.is_due(cx).await? {
            draft.run("command", self.shown(cx));
            draft.entries[0].loses_data = self.may_lose_data(cx).await;
            draft.effect(self.step());
        }
        match self.capture {
            true if draft.effects.is_empty() => self.remembered_outputs(cx, &mut draft),
            true => Output::publish_unknown(&mut draft, self.sensitive),
            false => {}
        }
        Ok(draft)
    }

    async fn perform_and_learn(&self, subject: &Subject, change: &Change) -> Result<Option<Value>> {
        let Some(reply) = perform(subject, change).await?.pop() else { return Ok(None) };
        if !self.capture {
            show(subject, &reply.text());
            return Ok(None);
        }
        let (output, mut draft) = (Output::of(subject, &reply)?, Draft::default());
        if !self.sensitive {
            [&output.stdout, &output.stderr].into_iter().for_each(|text| show(subject, text));
        }
        output.publish(subject, &mut draft, self.sensitive);
        let record = Value::from(json!({"outputs": draft.outputs}));
        // The command may not run again, and the outcome of `lectern run` is not recorded.
        subject.checkpoint(record.clone())?;
        Ok(Some(record))
    }
}

fn show(subject: &Subject, output: &str) {
    let lines: Vec<_> = output.lines().collect();
    lines[lines.len().saturating_sub(LINES_SHOWN)..].iter().for_each(|line| subject.note(line));
}
