use lectern_sdk::{Change, Input, Json, Problem, ProblemKind, Result, Subject, json};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::context::{Context, fields, sections};
use crate::draft::Draft;
use crate::fields::Text;
use crate::resource::{Resource, perform};
use crate::script::Parameter::{self, Declared};
use crate::script::{Access, Script, shell};

pub const SHOW_BOOT: Script = Script {
    name: "show-boot",
    description: "read the boot's identity, and whether the system asks for a reboot",
    access: Access::Read,
    parameters: &[Parameter::Text("ask")],
    text: shell!("show-boot"),
};

pub const REBOOT: Script = Script {
    name: "reboot",
    description: "reboot the machine",
    access: Access::Write,
    parameters: &[Declared("command")],
    text: shell!("reboot"),
};

const MILLISECONDS_BETWEEN_LOOKS: u32 = 2000;

/// Reboots the machine when it is triggered, and waits until it has booted anew. It is refused on `local`.
#[derive(Deserialize, JsonSchema)]
#[allow(dead_code)] // The host hands the command to the script.
pub struct Reboot {
    /// Also reboots when the system asks for it, by `/run/reboot-required` or `needs-restarting`.
    #[serde(default)]
    if_required: bool,
    /// Also reboots while this is true.
    needed: Option<Input<bool>>,
    /// What starts the reboot. The default is `reboot`.
    command: Option<Input<Text>>,
}

struct Boot {
    id: String,
    wants_another: bool,
    is_complete: bool,
    /// Why the command that should have ended it failed.
    failure: String,
}

async fn look(cx: &Context<'_>, ask_if_required: bool) -> Result<Boot> {
    let command = SHOW_BOOT.command().text("ask", if ask_if_required { "yes" } else { "" });
    let [id, required, state, failure] = sections(&cx.read(command).await?)?;
    let is_complete = !matches!(&*state, "initializing" | "starting" | "stopping" | "unknown");
    // The shutdown that the command starts can also make it fail.
    let failure = if state == "stopping" { String::new() } else { failure };
    Ok(Boot { id, wants_another: !required.is_empty(), is_complete, failure })
}

impl Resource for Reboot {
    const NAME: &'static str = "reboot";
    const TRACKS_OBJECTS: bool = false;

    fn manifest() -> Json {
        json!({"timeout": "15m", "outputs": {}, "operations": {"run": {"description": "Reboot the machine now."}}})
    }

    fn claims(&self, _: &Context) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let (mut draft, options) = (Draft::default(), cx.subject.options());
        if cx.absent || cx.verifying {
            return Ok(draft);
        }
        if options.machine.local {
            return Err(Problem::invalid("`local` cannot be rebooted, since Lectern runs on it")
                .hint("give the resource a `machine`"));
        }
        let is_due = options.operation.is_some()
            || cx.triggered()
            || self.needed.as_ref().is_some_and(|needed| *needed != Input::Known(false))
            || (self.if_required && (cx.uncertain || look(cx, true).await?.wants_another));
        if is_due {
            draft.run("reboot", fields([("command", cx.subject.desired().marked()["command"].take())]));
            draft.effect(REBOOT.step());
        }
        Ok(draft)
    }

    async fn perform(&self, subject: &Subject, change: &Change) -> Result<()> {
        // A wait ends only once the rest of the batch has nothing left to ask of the machine.
        subject.wait(0, "the machine's other changes").await?;
        let cx = Context::verifying(subject, None);
        let before = look(&cx, false).await?;
        perform(subject, change).await?;
        let mut reason = String::from("the machine to go down");
        loop {
            subject.wait(MILLISECONDS_BETWEEN_LOOKS, &reason).await?;
            reason = match look(&cx, false).await {
                Ok(now) if now.id != before.id && now.is_complete => return Ok(()),
                Ok(now) if now.id != before.id => "the machine to finish booting".into(),
                Ok(now) if now.failure.is_empty() => "the machine to go down".into(),
                Ok(now) => return Err(Problem::failed(format!("the machine did not reboot; {}", now.failure))),
                Err(problem) if matches!(problem.kind, ProblemKind::Cancelled | ProblemKind::Denied) => {
                    return Err(problem);
                }
                Err(problem) => format!("the machine to come back ({})", problem.message),
            };
        }
    }
}
