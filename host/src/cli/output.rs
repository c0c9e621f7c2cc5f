use std::collections::BTreeMap;
use std::io::IsTerminal;

use super::{CommandResult, Session};
use crate::model::{Exit, Json, Problem, REDACTED, Value, did_you_mean};
use crate::view;

/// Print the project's outputs
#[derive(clap::Args)]
pub struct Args {
    /// Print only this one; a string is printed bare
    name: Option<String>,
    /// Print sensitive values, which are otherwise hidden
    #[arg(long)]
    show_sensitive: bool,
}

pub async fn run(args: Args, session: &Session) -> CommandResult {
    let mut outputs = session.workspace(None).await?.outputs().await?;
    if let Some(name) = &args.name {
        if !outputs.contains_key(name) {
            let hint = did_you_mean(name, outputs.keys().map(String::as_str))
                .unwrap_or_else(|| "outputs are declared under `outputs:`".into());
            return Err(Problem::invalid(format!("there is no output `{name}`")).hint(hint).into());
        }
        outputs.retain(|other, _| other == name);
    }
    if args.show_sensitive {
        outputs.values_mut().for_each(|value| value.sensitive.clear());
    }
    let unknown: Vec<_> =
        outputs.extract_if(.., |_, value| !value.is_known()).map(|(name, _)| format!("`{name}`")).collect();
    let plain: BTreeMap<_, _> = outputs.iter().map(|(name, value)| (name, hide(value))).collect();
    match (args.name.as_ref().map(|name| plain.get(name)), session.globals.json) {
        (Some(None), _) => {}
        (Some(Some(Json::String(text))), false) => session.print(&format!("{}\n", for_stdout(text))),
        (Some(Some(json)), _) => session.print_json(json),
        (None, true) if unknown.is_empty() => session.print_json(&plain),
        (None, true) => {}
        (None, false) => session.print(&view::outputs_text(&outputs)),
    }
    if unknown.is_empty() {
        return Ok(Exit::Done);
    }
    Err(Problem::failed(format!("not known yet: {}", unknown.join(", ")))
        .hint("apply the resources that they come from")
        .into())
}

/// A pipe gets the exact text; a terminal gets none of its control characters.
fn for_stdout(text: &str) -> String {
    if std::io::stdout().is_terminal() {
        text.split('\n').map(view::escape).collect::<Vec<_>>().join("\n")
    } else {
        text.into()
    }
}

fn hide(value: &Value) -> Json {
    let Value { mut json, sensitive, .. } = value.without_secrets();
    for mark in &sensitive {
        if let Some(part) = json.pointer_mut(mark) {
            *part = REDACTED.into();
        }
    }
    json
}
