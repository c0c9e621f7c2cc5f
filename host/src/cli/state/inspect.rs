//! `state list` and `state show`.

use serde_json::json;

use super::{columns, matching};
use crate::cli::{CommandResult, Session};
use crate::engine::undeclared_environments;
use crate::model::{Event, Exit, Json, Problem, Record, Value};
use crate::project::Draft;
use crate::store::Database;
use crate::view;

/// List the recorded resources
#[derive(clap::Args)]
pub struct ListArgs {
    /// Only these addresses, ids or globs
    #[arg(value_name = "ADDRESS")]
    patterns: Vec<String>,
}

/// Show what is recorded of one resource
#[derive(clap::Args)]
pub struct ShowArgs {
    /// As `state list` prints it
    address: String,
}

pub async fn list(args: ListArgs, draft: &Draft, store: &Database, session: &Session) -> CommandResult {
    for message in undeclared_environments(store, draft.environments(), draft.environment()).await? {
        session.events.emit(Event::Warning { address: None, message });
    }
    let state = store.snapshot().await?;
    let addresses = if args.patterns.is_empty() {
        state.records.keys().cloned().collect()
    } else {
        matching(&state, &args.patterns)?
    };
    let records = addresses.iter().map(|address| (address, &state.records[address].record));
    if session.globals.json {
        let brief = |(address, record): (&String, &Record)| {
            json!({
                "address": address, "kind": record.kind, "machine": record.machine, "tags": record.tags,
                "serial": state.serial(address), "created": record.created, "pending": record.pending,
            })
        };
        session.print_json(&json!({"format": 1, "resources": records.map(brief).collect::<Vec<_>>()}));
    } else {
        let row = |(address, record): (&String, &Record)| [address.clone(), record.kind.clone(), unfinished(record)];
        session.print(&columns("", records.map(row)));
    }
    Ok(Exit::Done)
}

pub async fn show(args: ShowArgs, store: &Database, session: &Session) -> CommandResult {
    let state = store.snapshot().await?;
    let address = match matching(&state, std::slice::from_ref(&args.address))?.as_slice() {
        _ if state.records.contains_key(&args.address) => args.address,
        [only] => only.clone(),
        several => {
            let message = format!("`{}` names {} records", args.address, several.len());
            return Err(Problem::invalid(message).hint(format!("name one, such as `{}`", several[0])).into());
        }
    };
    let (record, serial) = (&state.records[&address], state.serial(&address));
    if session.globals.json {
        session.print_json(&json!({"format": 1, "address": address, "serial": serial, "record": record}));
        return Ok(Exit::Done);
    }
    let facts = [
        ("Address:", address),
        ("Kind:", record.kind.clone()),
        ("Machine:", record.machine.clone()),
        ("Origin:", if record.created { "created by Lectern" } else { "taken over" }.into()),
        ("Status:", unfinished(record)),
        ("Serial:", serial.to_string()),
        ("Approval:", record.approval.clone()),
        ("Tags:", record.tags.join(", ")),
        ("Follows:", record.upstream.join(", ")),
        ("Claims:", record.claims.join(", ")),
    ];
    let mut text =
        columns("", facts.into_iter().filter(|(_, fact)| !fact.is_empty()).map(|(name, fact)| [name.into(), fact]));
    text += &section("Declaration", &record.declaration);
    text += &section("Outputs", &record.outputs);
    text += &section("Lexicon's notes", &record.recorded.clone().unwrap_or_default());
    session.print(&text);
    Ok(Exit::Done)
}

fn unfinished(record: &Record) -> String {
    let pending = record.pending.as_ref();
    pending.map(|pending| format!("unfinished {} (run {})", pending.action.name(), pending.run)).unwrap_or_default()
}

fn section(title: &str, value: &Value) -> String {
    let fields = match &value.json {
        Json::Null if value.sensitive.is_empty() => return String::new(),
        Json::Object(map) if map.is_empty() => return String::new(),
        Json::Object(map) => {
            let field = |name: &String| Some((name.clone(), value.get(&crate::model::child_pointer("", name))?));
            map.keys().filter_map(field).collect()
        }
        _ => [("value".to_owned(), value.clone())].into(),
    };
    let lines: String = view::outputs_text(&fields).lines().map(|line| format!("  {line}\n")).collect();
    format!("\n{title}:\n{lines}")
}
