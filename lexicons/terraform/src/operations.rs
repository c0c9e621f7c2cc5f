//! One-off operations, for `lectern run`.

use lectern_sdk::{Action, Change, Effect, Entry, Json, Operation, Plan, Problem, Result, json};
use serde::Deserialize;

use crate::config::LARGEST_READ;
use crate::diagnostics::Ending;
use crate::tool::Tool;
use crate::{outputs, plan};

fn arguments(required: &[&str], properties: Json) -> Json {
    json!({"type": "object", "required": required, "properties": properties, "additionalProperties": false})
}

pub fn manifest() -> Json {
    let schema = |required: &str, properties: Json| arguments(&[required], properties);
    let text = |description: &str| json!({"type": "string", "pattern": "^[^-]", "description": description});
    let force = json!({"type": "boolean", "description": "Push even if the lineage differs or the serial is lower."});
    let reading = |required: &[&str], properties: Json| {
        let mut schema = arguments(required, properties);
        schema["x-only-reads"] = true.into();
        schema
    };
    let expression = json!({"type": "string", "description": "Such as `local.name`."});
    json!({
        "unlock": {
            "description": "Release a state lock that a dead run left behind.",
            "schema": schema("id", json!({"id": text("The lock's id, as the error about it shows.")})),
        },
        "state-push": {
            "description": "Overwrite the root's state with a state file.",
            "schema": schema("file", json!({"file": text("The state file."), "force": force})),
            "files": ["file"],
        },
        "upgrade": {
            "description": "Update the root's `source`, modules and providers, as far as its constraints allow.",
        },
        "state-mv": {
            "description": "Give an object of the root's state another address.",
            "schema": arguments(
                &["from", "to"],
                json!({"from": text("An instance, a resource or a module."), "to": text("Its new address.")}),
            ),
        },
        "state-rm": {
            "description": "Forget an object of the root's state, without destroying it.",
            "schema": schema("address", json!({"address": text("An instance, a resource or a module.")})),
        },
        "state-list": {
            "description": "List what the root's state holds.",
            "schema": reading(&[], json!({"address": text("Only what is at this address.")})),
        },
        "state-show": {
            "description": "Show one object of the root's state.",
            "schema": reading(&["address"], json!({"address": text("The instance.")})),
        },
        "providers": {"description": "List the providers that the root needs.", "schema": reading(&[], json!({}))},
        "console": {
            "description": "Evaluate an expression with the root's variables and state.",
            "schema": reading(&["expression"], json!({"expression": expression})),
        },
        "replace": {
            "description": "Apply the root, replacing one instance even though it has not changed.",
            "schema": schema("address", json!({"address": text("The instance, such as `aws_instance.web[0]`.")})),
        },
    })
}

pub async fn plan(tool: &mut Tool<'_>, operation: &Operation) -> Result<Plan> {
    let argument = |name: &str| {
        let missing = || Problem::invalid(format!("`{}` needs `--arg {name}=…`", operation.name));
        operation.args[name].as_str().ok_or_else(missing)
    };
    if operation.name == "replace" {
        return replace(tool, argument("address")?).await;
    }
    // This initialises the backend if need be, which an effect cannot do. An upgrade may be what that needs.
    match operation.name.as_str() {
        "upgrade" => tool.get_modules().await?,
        _ => _ = outputs::from_terraform(tool).await?,
    }
    let change = match operation.name.as_str() {
        "upgrade" => upgrade(tool),
        "state-mv" => {
            let (from, to) = (argument("from")?, argument("to")?);
            let moved = |old: String| {
                Entry::new(format!("{to}{}", old.strip_prefix(from).unwrap_or("")), Action::Move)
                    .detail("previous", old)
            };
            edit_state(tool, "state-mv", from, moved).await?
        }
        "state-rm" => {
            edit_state(tool, "state-rm", argument("address")?, |name| Entry::new(name, Action::Forget)).await?
        }
        name @ ("state-list" | "state-show" | "providers" | "console") => {
            let text = read(tool, name).await?;
            Change::new(Action::Read).entry(Entry {
                after: Some(json!(text.lines().collect::<Vec<_>>()).into()),
                ..Entry::new(name, Action::Read)
            })
        }
        "unlock" => {
            let entry = Entry::new(format!("lock {}", argument("id")?), Action::Run);
            let note = "releases the lock, whether or not its holder is still running";
            Change::new(Action::Run).entry(entry.detail("note", note)).effect(tool.command("unlock"))
        }
        "state-push" => state_push(tool, argument("file")?, operation.args["force"] == true)?,
        other => return Err(Problem::invalid(format!("a root has no operation `{other}`"))),
    };
    Ok(change.into())
}

async fn read(tool: &mut Tool<'_>, name: &str) -> Result<String> {
    if name == "console" && tool.root.workspace() != "default" && !tool.root.uses_terraform(tool.subject) {
        let problem = Problem::invalid("OpenTofu's console reads the default workspace's state, and not this root's");
        return Err(problem.hint("use `state-show`"));
    }
    // These print plain text, in which what is computed from a secret cannot be found.
    if let Some(variable) = tool.unmarked_secret().filter(|_| matches!(name, "state-show" | "console")) {
        let message = format!("`{name}` could print what the root computes from the secret in `{variable}`");
        let hint = "declare that variable `sensitive` and apply, so that Terraform hides it";
        return Err(Problem::invalid(message).hint(hint));
    }
    let text = run(tool, name).await?;
    Ok(tool.secret_keys().hide(&text))
}

async fn run(tool: &mut Tool<'_>, name: &str) -> Result<String> {
    let attempt = async |tool: &Tool| {
        let reply =
            tool.subject.query(if name == "console" { tool.with_vars(name) } else { tool.command(name) }).await?;
        Ok((Ending::from(&reply), reply))
    };
    match tool.initialised(attempt).await? {
        (ending, reply) if ending.status == 0 => Ok(reply.text().into_owned()),
        (ending, _) if name == "state-list" && ending.mentions("No state file was found") => Ok(String::new()),
        (ending, _) if name == "state-list" && ending.mentions("The current state contains no") => Ok(String::new()),
        (ending, _) => Err(tool.problem(&name.replace('-', " "), &ending)),
    }
}

/// Has an entry for each instance at or under `address`.
async fn edit_state(tool: &mut Tool<'_>, name: &str, address: &str, entry: impl Fn(String) -> Entry) -> Result<Change> {
    let listed = run(tool, "state-list").await?;
    let is_meant =
        |line: &&str| line.strip_prefix(address).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
    let mut entries: Vec<_> = listed.lines().filter(is_meant).map(|line| entry(line.into())).collect();
    tool.secret_keys().hide_in_moves_from(address, &mut entries);
    if entries.is_empty() {
        let hint = format!("`lectern run {} state-list` shows what it holds", tool.subject.address());
        return Err(Problem::invalid(format!("the root's state has nothing at `{address}`")).hint(hint));
    }
    Ok(Change { entries, ..Change::new(Action::Run) }.effect(tool.with_lock_timeout(tool.command(name))))
}

fn upgrade(tool: &Tool) -> Change {
    let note = "installs the newest modules and providers that the root allows; the next plan shows what they change";
    let change = Change::new(Action::Run).entry(Entry::new("modules and providers", Action::Run).detail("note", note));
    // Terraform may object to a `source` as a module, and has downloaded it all the same.
    let source = tool.download_command("upgrade-source").map(|command| Effect::new(command).accept(&[1]));
    let modules = (source.is_some() || tool.config.downloads()).then(|| tool.command("upgrade-modules").into());
    let providers = tool.init_command("upgrade-providers").into();
    source.into_iter().chain(modules).chain([providers]).fold(change, Change::effect)
}

async fn replace(tool: &mut Tool<'_>, address: &str) -> Result<Plan> {
    let Plan::Change(mut change) = plan::plan(tool).await? else {
        return Err(Problem::invalid("the root cannot be planned until its upstreams have applied"));
    };
    let address = tool.secret_keys().hide(address);
    if !change.entries.iter().any(|entry| entry.name == address && entry.action == Action::Replace) {
        return Err(Problem::invalid(format!("the root's state has no instance `{address}` to replace"))
            .hint("give one instance's whole address, with its index or key if it has one"));
    }
    change.action = Action::Run;
    Ok(Plan::Change(change))
}

fn state_push(tool: &Tool, path: &str, force: bool) -> Result<Change> {
    #[derive(Deserialize)]
    struct Header {
        lineage: String,
        serial: u64,
    }
    let file = tool.subject.walk(path, Some(0), true)?.pop().filter(|file| file.sha256.is_some());
    let file = file.ok_or_else(|| Problem::invalid(format!("there is no file {path}")))?;
    let mut after = json!({"file": path, "sha256": file.sha256, "force": force});
    if file.size <= LARGEST_READ {
        let header: Header = serde_json::from_slice(&tool.subject.read_file(path)?.unwrap_or_default())
            .map_err(|_| Problem::invalid(format!("{path} is not a Terraform state file")))?;
        (after["lineage"], after["serial"]) = (header.lineage.into(), header.serial.into());
    }
    let entry = Entry { after: Some(after.into()), ..Entry::new("state", Action::Run) };
    let command = tool.with_lock_timeout(tool.command("state-push")).flag("force", force);
    Ok(Change::new(Action::Run).entry(entry.detail("note", "overwrites the root's state")).effect(command))
}
