use serde_json::json;

use super::approve::ApproveArgs;
use super::{CommandResult, Session};
use crate::engine::Definition;
use crate::model::{Json, Problem};
use crate::project::ONE_OFF_ID;

/// Plan, approve and run a command on some machines
#[derive(clap::Args)]
pub struct Args {
    /// On this machine, or on machines with this tag
    #[arg(short = 'm', long = "machine", value_name = "MACHINE", required = true)]
    machines: Vec<String>,
    /// Use sudo, whatever the machines' `sudo` says
    #[arg(long, conflicts_with = "no_sudo")]
    sudo: bool,
    /// Do not use sudo
    #[arg(long)]
    no_sudo: bool,
    /// A program and its arguments, or one argument that is a line for `sh`
    #[arg(value_name = "COMMAND", required = true, last = true)]
    command: Vec<String>,
    #[command(flatten)]
    approval: ApproveArgs,
}

pub async fn run(args: Args, session: &Session) -> CommandResult {
    let command = match args.command.as_slice() {
        [line] if line.trim().is_empty() => return Err(Problem::invalid("the command is empty").into()),
        [line] => line.clone(),
        words => Vec::from_iter(words.iter().map(|word| as_one_word(word))).join(" "),
    };
    let mut fields = json!({"command": command});
    if args.sudo || args.no_sudo {
        fields["sudo"] = Json::from(args.sudo);
    }
    let options = session.load_options();
    let definition = Definition::with_one_off(&options, &args.machines, fields, &session.events).await?;
    let workspace = session.open(definition, None, &options, None).await?;
    let request = workspace.operation_request(ONE_OFF_ID, None, &[], &session.globals.dir)?;
    workspace.note_in_history(&format!("on {}: {command}", args.machines.join(", ")));
    session.progress.group_by_machine();
    let consent = args.approval.consent();
    args.approval.execute(request, consent, &workspace, session).await
}

/// Also quotes what `shell_words` leaves bare: a `!`, and the braces that bash expands even where it is `sh`.
fn as_one_word(word: &str) -> String {
    let quoted = shell_words::quote(word);
    if quoted == word && word.contains(['!', '{']) { format!("'{word}'") } else { quoted.into() }
}
