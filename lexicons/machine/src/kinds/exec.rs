use lectern_sdk::{Change, Json, Problem, Result, Subject, json};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::context::Context;
use crate::draft::Draft;
use crate::fields::Text;
use crate::resource::Resource;
use crate::script::Parameter::{Declared, Surroundings};
use crate::script::{Access, Script, shell};

pub const RUN_COMMAND: Script = Script {
    name: "run-command",
    description: "run the command given to `lectern exec`",
    access: Access::Write,
    parameters: &[Declared("command"), Surroundings],
    text: shell!("lib/as-user", "lib/task", "run-command"),
};

/// The command that `lectern exec` runs. In a project file, use a `task` with `manual: true`.
#[derive(Deserialize, JsonSchema)]
#[schemars(extend("x-one-off" = true))]
#[allow(dead_code)] // The host hands the command to the script.
pub struct Exec {
    /// Run by `sh`, with standard input closed.
    command: Text,
}

impl Resource for Exec {
    const NAME: &'static str = "exec";
    const TRACKS_OBJECTS: bool = false;

    fn manifest() -> Json {
        json!({"timeout": "1h", "solo": true, "outputs": {}, "operations": {"run": {"description": "Run the command."}}})
    }

    fn claims(&self, _: &Context) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn check(&self, subject: &Subject) -> Result<()> {
        let problem = Problem::invalid("this kind is for `lectern exec`, and an apply would never run it");
        subject.options().operation.as_ref().map(drop).ok_or(problem.hint("use the kind `task`"))
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let mut draft = Draft::default();
        if !cx.verifying {
            draft.run("command", cx.subject.desired().marked());
            draft.effect(RUN_COMMAND.step());
        }
        Ok(draft)
    }

    /// Unlike a task, it shows all of its output, whether or not it fails.
    async fn perform(&self, subject: &Subject, _: &Change) -> Result<()> {
        let reply = subject.perform(0).await?;
        reply.text().lines().chain(String::from_utf8_lossy(&reply.stderr).lines()).for_each(|line| subject.note(line));
        match reply.status {
            0 => Ok(()),
            status => Err(Problem::failed(format!("the command exited with {status}"))),
        }
    }
}
