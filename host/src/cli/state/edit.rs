//! `state rm` and `state mv`. Both change records only, never what they describe.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::json;

use super::{as_run, matching, no_record, relocate};
use crate::broker::check_orphans;
use crate::cli::{CommandResult, Session};
use crate::engine::work_dir;
use crate::model::{Event, Exit, LOCAL, Problem, Record, Result, Snapshot, Stored, split_address};
use crate::project::Draft;
use crate::store::{Database, Edit, Step, Store};
use crate::view::escape;

/// Forget resources, and leave what they manage in place
#[derive(clap::Args)]
pub struct RemoveArgs {
    /// Addresses, ids or globs
    #[arg(value_name = "ADDRESS", required = true)]
    patterns: Vec<String>,
    /// Only say what would be forgotten
    #[arg(long)]
    dry_run: bool,
}

/// Give a record, or all of an id's, a module's or a machine's, another address or environment
#[derive(clap::Args)]
pub struct MoveArgs {
    /// An address, an id, a module, or @MACHINE
    #[arg(required_unless_present = "to_env")]
    from: Option<String>,
    /// What takes its place in each address
    #[arg(required_unless_present = "to_env")]
    to: Option<String>,
    /// Move all records, or those of FROM, out of the environment of --env and into this one
    #[arg(long, value_name = "NAME", conflicts_with = "to")]
    to_env: Option<String>,
    /// Only say what would move
    #[arg(long)]
    dry_run: bool,
}

/// The new record for each address that changes; none deletes it.
pub(super) type Edits = BTreeMap<String, Option<Stored>>;

pub async fn remove(args: RemoveArgs, store: &Database, session: &Session) -> CommandResult {
    let decide = |state: &Snapshot| {
        let addresses = matching(state, &args.patterns)?;
        Ok((removal(state, &addresses), addresses))
    };
    let removed = edit(store, session, "state rm", args.dry_run, decide).await?;
    if session.globals.json {
        session.print_json(&json!({"format": 1, "removed": removed, "dry_run": args.dry_run}));
    } else {
        let verb = if args.dry_run { "Would forget" } else { "Forgot" };
        session.print(&removed.iter().map(|address| format!("{verb} {}\n", escape(address))).collect::<String>());
    }
    Ok(Exit::Done)
}

pub async fn rename(args: MoveArgs, draft: &Draft, store: &Database, session: &Session) -> CommandResult {
    if let Some(target) = args.to_env {
        let request = relocate::Move { source: draft.environment().into(), target, pattern: args.from };
        return relocate::run(request, args.dry_run, draft, store, session).await;
    }
    let (from, to) = args.from.zip(args.to).expect("both are required without --to-env");
    let work = work_dir(draft.root(), draft.stack(), draft.environment());
    let decide = |state: &Snapshot| {
        let (edits, moves) = match from.strip_prefix('@') {
            Some(machine) => renaming_machine(state, machine, &to)?,
            None => moves(state, &from, &to).and_then(|moves| Ok((renaming(state, &moves)?, moves)))?,
        };
        check_orphans(&work, &moves.keys().cloned().collect::<Vec<_>>())?;
        Ok((edits, moves))
    };
    let moves = edit(store, session, "state mv", args.dry_run, decide).await?;
    if session.globals.json {
        let moved: Vec<_> = moves.iter().map(|(from, to)| json!({"from": from, "to": to})).collect();
        session.print_json(&json!({"format": 1, "moved": moved, "dry_run": args.dry_run}));
    } else {
        let verb = if args.dry_run { "Would move" } else { "Moved" };
        // A record that only runs on a renamed machine keeps its address.
        let line = |(old, new): (&String, &String)| {
            format!("{verb} {} to {}\n", escape(old), escape(if new == old { &to } else { new }))
        };
        session.print(&moves.iter().map(line).collect::<String>());
    }
    Ok(Exit::Done)
}

/// Commits the edits that `decide` makes from records that were read under their locks.
async fn edit<T>(
    store: &Database,
    session: &Session,
    command: &str,
    dry_run: bool,
    decide: impl Fn(&Snapshot) -> Result<(Edits, T)>,
) -> Result<T> {
    let (mut edits, mut report) = decide(&store.snapshot().await?)?;
    if dry_run {
        return Ok(report);
    }
    let work = async {
        let mut held = BTreeSet::new();
        while !edits.keys().all(|address| held.contains(address)) {
            let addresses: Vec<_> = edits.into_keys().collect();
            for message in store.lock(&addresses).await? {
                session.events.emit(Event::Warning { address: None, message });
            }
            held.extend(addresses);
            (edits, report) = decide(&store.snapshot().await?)?;
        }
        store.edit(bookkeeping(edits)).await.map(|()| report)
    };
    as_run(store, command, work).await
}

pub(super) fn bookkeeping(edits: Edits) -> Vec<Edit> {
    edits.into_iter().map(|(address, record)| Edit { address, step: Step::Bookkeeping, record }).collect()
}

/// A trigger that a forgotten resource still owes stays owed.
pub(super) fn removal(state: &Snapshot, addresses: &[String]) -> Edits {
    let mut edits: Edits = addresses.iter().map(|address| (address.clone(), None)).collect();
    let sources = addresses.iter().map(|address| (split_address(address).1, &state.records[address]));
    for (origin, source) in sources.filter(|(_, source)| !source.notifies.is_empty()) {
        for (address, record) in &state.records {
            let place = split_address(address).1;
            let joined = origin == place || origin == LOCAL || place == LOCAL;
            if joined && source.notifies.get(&record.id).is_some_and(|token| !record.seen.contains(token)) {
                edits
                    .entry(address.clone())
                    .or_insert_with(|| Some(record.with(Record { owed: true, ..record.record.clone() })));
            }
        }
    }
    edits
}

/// Old address to new.
fn moves(state: &Snapshot, from: &str, to: &str) -> Result<BTreeMap<String, String>> {
    let whole_only = split(to)?.1.is_some() || split(from).is_ok_and(|(_, machine)| machine.is_some());
    let renamed = |address: &String| {
        let rest = address.strip_prefix(from)?;
        let new = format!("{}{rest}", to.strip_suffix("@local").unwrap_or(to));
        (rest.is_empty() || (!whole_only && rest.starts_with(['.', '[', '@']))).then(|| (address.clone(), new))
    };
    let moves: BTreeMap<_, _> = state.records.keys().filter_map(renamed).collect();
    if let Some(taken) = moves.values().find(|address| state.records.contains_key(*address)) {
        return Err(already_recorded(taken));
    }
    if moves.is_empty() { Err(no_record(state, from)) } else { Ok(moves) }
}

fn already_recorded(address: &str) -> Problem {
    let hint = format!("choose another address, or first run `lectern state rm {}`", shell_words::quote(address));
    Problem::invalid(format!("state already has a record of `{address}`")).hint(hint)
}

/// Renames a machine, or all of a fleet, in each record that is on it or for it. Gives their old and new addresses too.
fn renaming_machine(state: &Snapshot, old: &str, to: &str) -> Result<(Edits, BTreeMap<String, String>)> {
    let is_allowed = |new: &&str| split(&format!("id@{new}")).is_ok() && ![old, *new].contains(&LOCAL) && *new != old;
    let new = to.strip_prefix('@').filter(is_allowed).ok_or_else(|| {
        Problem::invalid(format!("cannot rename `@{old}` to `{to}`"))
            .hint("name two machines other than `local`, as in `lectern state mv @web1 @app1`")
    })?;
    let renamed = |name: &str| {
        let key = name.strip_prefix(old).filter(|key| key.is_empty() || (key.starts_with('[') && !new.contains('[')));
        key.map(|key| format!("{new}{key}"))
    };
    let (mut edits, mut moves) = (Edits::new(), BTreeMap::new());
    for (address, stored) in &state.records {
        let (machine, member) = (renamed(&stored.machine), renamed(stored.member()));
        if machine.is_none() && member.is_none() {
            continue;
        }
        let mut record = Stored::clone(stored);
        record.machine = machine.unwrap_or_else(|| stored.machine.clone());
        record.supplement.member = member.or(record.supplement.member).filter(|name| *name != record.record.machine);
        let (stem, place) = split_address(address);
        let target = renamed(place).map_or_else(|| address.clone(), |place| format!("{stem}@{place}"));
        if target != *address && state.records.contains_key(&target) {
            return Err(already_recorded(&target));
        }
        edits.extend([(address.clone(), None), (target.clone(), Some(record))]);
        moves.insert(address.clone(), target);
    }
    if moves.is_empty() {
        let problem = Problem::invalid(format!("state has no record on machine `{old}`"));
        return Err(problem.hint("`lectern state list` shows the records"));
    }
    Ok((edits, moves))
}

/// Other records follow along, so that deletions keep their order and owed triggers their target.
fn renaming(state: &Snapshot, moves: &BTreeMap<String, String>) -> Result<Edits> {
    let mut records: BTreeMap<_, _> =
        state.records.iter().map(|(address, record)| (address.clone(), Stored::clone(record))).collect();
    let mut new_ids = BTreeSet::new();
    for (from, to) in moves {
        let (id, machine) = split(to)?;
        let mut record = records.remove(from).expect("only records move");
        new_ids.insert((record.id.clone(), id));
        record.id = id.into();
        // With `once` or `run_on`, the machine in an address is not the one that it ran on.
        if split_address(from).1 == record.machine {
            record.machine = machine.unwrap_or(LOCAL).into();
        } else if let Some(member) = machine {
            record.supplement.member = Some(member.to_owned()).filter(|member| *member != record.machine);
        }
        records.insert(to.clone(), record);
    }
    for (old, new) in new_ids.into_iter().filter(|(old, new)| old != new) {
        let old_remains = records.values().any(|record| record.id == old);
        for record in records.values_mut() {
            if record.upstream.contains(&old) && record.id != new && !record.upstream.iter().any(|id| id == new) {
                record.upstream.push(new.into());
            }
            if let Some(token) = record.notifies.get(&old).cloned() {
                record.notifies.entry(new.into()).or_insert(token);
            }
            if let Some(triggers) = &mut record.supplement.triggers {
                let scope = if old_remains { triggers.get(&old).copied() } else { triggers.remove(&old) };
                triggers.extend(scope.map(|scope| (new.to_owned(), scope)));
            }
            if let Some(mark) = record.supplement.rollout.as_mut().filter(|mark| mark.awaited.contains(&old)) {
                mark.awaited.insert(new.into());
            }
            if !old_remains {
                record.upstream.retain(|id| *id != old);
                record.notifies.remove(&old);
            }
        }
    }
    let changed = records
        .into_iter()
        .filter(|(address, record)| state.records.get(address).is_none_or(|stored| **stored != *record));
    let vacated = moves.keys().map(|from| (from.clone(), None));
    Ok(changed.map(|(address, record)| (address, Some(record))).chain(vacated).collect())
}

/// An address's id, and its machine if it names one.
fn split(address: &str) -> Result<(&str, Option<&str>)> {
    static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
        let (name, key) = (r"[\w-]+", r"(?:\[[^\[\]@]*\])?");
        Regex::new(&format!(r"^({name}(?:{key}\.{name})*){key}(?:@([\w.-]+{key}))?$")).expect("the pattern is valid")
    });
    let parts = ADDRESS.captures(address).ok_or_else(|| {
        Problem::invalid(format!("`{address}` is not an address"))
            .hint("write it as id, id[key] or id[key]@machine, with `%`, `[`, `]` and `@` in a key percent-encoded")
    })?;
    Ok((parts.get(1).map_or("", |id| id.as_str()), parts.get(2).map(|machine| machine.as_str())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_splits_outside_its_keys() {
        assert_eq!(split("app[e.u].conf[a%40b.c]@web[x]").unwrap(), ("app[e.u].conf", Some("web[x]")));
        assert_eq!(split("my-db[ann%40example.com]").unwrap(), ("my-db", None));
        for wrong in ["", "a b", "a[", "a[b][c]", "a@", "a[b@c]", "@web", "a.", "*"] {
            assert!(split(wrong).is_err(), "{wrong}");
        }
    }
}
