use serde_json::json;

use super::{CommandResult, Session};
use crate::engine::Definition;
use crate::model::Exit;
use crate::project::LoadOptions;
use crate::view;

/// Check the project's files, without reading secrets or contacting anything
#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_: Args, session: &Session) -> CommandResult {
    let options = LoadOptions { without_secrets: true, ..session.load_options() };
    let project = Definition::load(&options, &session.events).await?.project;
    let (stack, environment, count) = (&project.stack, &project.environment, project.declarations.len());
    if session.globals.json {
        session.print_json(&json!({
            "format": 1, "valid": true, "stack": stack, "environment": environment, "declarations": count, "errors": [],
        }));
    } else {
        let (name, plural) = (view::escape(&format!("{stack} ({environment})")), if count == 1 { "" } else { "s" });
        session.print(&format!("{name} is valid: {count} declaration{plural}.\n"));
    }
    Ok(Exit::Done)
}
