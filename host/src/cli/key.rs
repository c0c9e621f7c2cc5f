//! `lectern key`: the keys that seal values which a server returns only once.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::json;

use super::state::{as_run, columns};
use super::{CommandResult, Session};
use crate::model::{Event, Exit, Json, OrFailed, Problem, Problems, Result, Sealed, Snapshot, Stored};
use crate::project::Draft;
use crate::store::{Database, Edit, KeyRing, SealingKey, Step, Store};
use crate::view::escape;

/// Inspect and rotate the key that seals values which a server returns only once
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: KeyCommand,
}

#[derive(clap::Subcommand)]
enum KeyCommand {
    /// List the stack's sealed values and their keys; fails if one cannot be opened
    Status,
    Rotate(RotateArgs),
}

/// Seal the stack's values under a new key, in every environment
///
/// The new key is LECTERN_KEY if that is set. Otherwise one is made and added to the key file.
#[derive(clap::Args)]
struct RotateArgs {
    /// A file that holds the former value of LECTERN_KEY, or `-` for standard input
    #[arg(long, value_name = "FILE")]
    old_key_file: Option<PathBuf>,
}

/// An environment that has sealed values.
struct SealedEnvironment {
    name: String,
    store: Database,
    state: Snapshot,
}

pub async fn run(args: Args, session: &Session) -> CommandResult {
    let draft = Draft::read(&session.load_options())?;
    let (keys, environments) = (KeyRing::of_project(draft.root()), environments(&draft).await?);
    match args.command {
        KeyCommand::Status => status(&keys, &environments, session),
        KeyCommand::Rotate(args) => rotate(args, &keys, &environments, session).await,
    }
}

async fn environments(draft: &Draft) -> Result<Vec<SealedEnvironment>, Problems> {
    let (dir, url) = (draft.root().join(".lectern"), draft.state_url()?);
    let open = async |name: &str| Database::open(&dir, url.as_deref(), draft.stack(), name).await;
    let others = open(draft.environment()).await?.other_environments().await?;
    let names: BTreeSet<_> = others.into_iter().map(|(name, ..)| name).chain([draft.environment().into()]).collect();
    let mut environments = Vec::new();
    for name in names {
        let store = open(&name).await?;
        let state = store.snapshot().await?;
        if sealed_values(&state).next().is_some() {
            environments.push(SealedEnvironment { name, store, state });
        }
    }
    Ok(environments)
}

/// Each with its record's address and its digest.
fn sealed_values(state: &Snapshot) -> impl Iterator<Item = (&String, &String, &Sealed)> {
    state.records.iter().flat_map(|(address, record)| {
        record.supplement.secrecy.sealed.iter().map(move |(digest, sealed)| (address, digest, sealed))
    })
}

fn status(keys: &KeyRing, environments: &[SealedEnvironment], session: &Session) -> CommandResult {
    let current = keys.current()?;
    let (mut rows, mut listed, mut problems) = (Vec::new(), Vec::new(), BTreeMap::new());
    for SealedEnvironment { name, state, .. } in environments {
        for (address, digest, sealed) in sealed_values(state) {
            let condition = match keys.open(digest, sealed) {
                Ok(_) if current.as_ref().is_some_and(|key| key.id() == sealed.key_id) => "current",
                Ok(_) => "old",
                Err(problem) => {
                    problems.insert((name, address), problem.about(address));
                    "unreadable"
                }
            };
            rows.push([name.clone(), address.clone(), sealed.key_id.clone(), condition.into()]);
            listed.push(json!({"environment": name, "address": address, "key_id": sealed.key_id, "status": condition}));
        }
    }
    let (id, source) = (current.as_ref().map(SealingKey::id), source(keys));
    if session.globals.json {
        session.print_json(&json!({"format": 1, "key_id": id, "source": source, "sealed": listed}));
    } else {
        let key =
            id.map_or_else(|| "There is no key.".into(), |id| format!("The key is {id}, from {}.", escape(&source)));
        let values = if rows.is_empty() { "Nothing is sealed.\n".into() } else { columns("", rows) };
        session.print(&format!("{key}\n{values}"));
    }
    Problems(problems.into_values().collect()).into_result().map(|()| Exit::Done)
}

fn source(keys: &KeyRing) -> String {
    keys.file()
        .filter(|_| keys.given().is_none())
        .map_or_else(|| "LECTERN_KEY".into(), |file| file.display().to_string())
}

async fn rotate(
    args: RotateArgs,
    keys: &KeyRing,
    environments: &[SealedEnvironment],
    session: &Session,
) -> CommandResult {
    let old = args.old_key_file.as_deref().map(|file| read_key(file, session)).transpose()?;
    let open = |address: &str, digest: &str, sealed: &Sealed| {
        let opened = match old.as_ref().filter(|old| old.id() == sealed.key_id) {
            Some(old) => old.open(digest, sealed),
            None => keys.open(digest, sealed),
        };
        let hint = "pass the former LECTERN_KEY with --old-key-file, or add the missing key to the key file";
        let is_missing = keys.find(&sealed.key_id).is_ok_and(|key| key.is_none());
        opened.map_err(|problem| if is_missing { problem.hint(hint) } else { problem }.about(address))
    };
    let all = || environments.iter().flat_map(|environment| sealed_values(&environment.state));
    // Nothing changes, not even the key file, unless every value opens.
    all().try_for_each(|(address, digest, sealed)| open(address, digest, sealed).map(drop))?;
    let new = match keys.given() {
        Some(given)
            if old.as_ref().is_none_or(|old| old.id() == given.id())
                && all().all(|(.., sealed)| sealed.key_id == given.id()) =>
        {
            let hint = "set LECTERN_KEY to the new key, and pass the former one with --old-key-file";
            return Err(Problem::invalid("no value is sealed under a key other than LECTERN_KEY").hint(hint).into());
        }
        Some(given) => given.clone(),
        None if environments.is_empty() && keys.current()?.is_none() => {
            return Err(Problem::invalid("nothing is sealed, and there is no key to rotate").into());
        }
        None => keys.add()?,
    };
    let mut count = 0;
    for SealedEnvironment { store, .. } in environments {
        count += as_run(store, "key rotate", reseal(store, &new, &open, session)).await?;
    }
    if keys.given().is_some() || old.is_some() {
        let message =
            "LECTERN_KEY also keys the digests of secrets, so resources that use secrets may plan as changed once";
        session.events.emit(Event::Warning { address: None, message: message.into() });
    }
    if session.globals.json {
        session.print_json(&json!({"format": 1, "key_id": new.id(), "source": source(keys), "resealed": count}));
    } else {
        let values = if count == 1 { "value" } else { "values" };
        session.print(&format!(
            "Sealed {count} {values} under the key {}, from {}.\n",
            new.id(),
            escape(&source(keys))
        ));
    }
    Ok(Exit::Done)
}

fn read_key(file: &Path, session: &Session) -> Result<SealingKey> {
    let text = match file == Path::new("-") {
        true => std::io::read_to_string(std::io::stdin()),
        false => std::fs::read_to_string(session.path(file)),
    };
    Ok(SealingKey::new(&text.or_failed(|| format!("cannot read the old key from {}", file.display()))?))
}

/// Rewrites one environment's values in one commit, from records read under their locks. Returns how many.
async fn reseal(
    store: &Database,
    new: &SealingKey,
    open: impl Fn(&str, &str, &Sealed) -> Result<Json>,
    session: &Session,
) -> Result<usize> {
    let mut held = BTreeSet::new();
    let (state, stale) = loop {
        let state = store.snapshot().await?;
        let stale = sealed_values(&state).filter(|(.., sealed)| sealed.key_id != new.id());
        let stale: BTreeSet<_> = stale.map(|(address, ..)| address.clone()).collect();
        if stale.is_subset(&held) {
            break (state, stale);
        }
        for message in store.lock(&Vec::from_iter(stale.iter().cloned())).await? {
            session.events.emit(Event::Warning { address: None, message });
        }
        held.extend(stale);
    };
    let (mut edits, mut count) = (Vec::new(), 0);
    for address in stale {
        let mut record = Stored::clone(&state.records[&address]);
        for (digest, sealed) in &mut record.supplement.secrecy.sealed {
            *sealed = new.seal(digest, &open(&address, digest, sealed)?);
            count += 1;
        }
        edits.push(Edit { address, step: Step::Bookkeeping, record: Some(record) });
    }
    store.edit(edits).await.map(|()| count)
}
