//! Plans the deletion of the objects that the host has released, or that `--prune` has found.

use lectern_sdk::objects::Duty;
use lectern_sdk::{Action, Entry, Json, Problem, Result, Subject, Value, try_join_all};

use super::observe::Observed;
use super::{contents, storage};
use crate::api::Target;
use crate::id::{Id, some_of};
use crate::kinds::Settings;
use crate::ownership::{self, Origin, Owner};
use crate::record::Record;
use crate::{fields, live, secret, types};

pub struct Removal {
    pub target: Target,
    pub live: Json,
    pub entry: Entry,
}

/// In the order to delete them in.
pub async fn plan(subject: &Subject, settings: &Settings, declared: &[Observed]) -> Result<Vec<Removal>> {
    let mut released = released(subject)?;
    released.retain(|(id, _)| declared.iter().all(|object| object.target.id != *id));
    if released.is_empty() {
        return Ok(Vec::new());
    }
    released.sort_by_key(|(id, _)| std::cmp::Reverse(id.stage()));
    let types =
        try_join_all(released.iter().map(|(id, _)| types::in_any_version(subject, &id.group, &id.kind))).await?;
    // A kind that the server no longer has took its objects along.
    let served =
        released.into_iter().zip(types).filter_map(|((id, origin), api)| Some((Target { id, api: api? }, origin)));
    let (targets, origins): (Vec<_>, Vec<_>) = served.unzip();
    let found = live::read(subject, targets.clone()).await?;
    let (is_stray, mut removals) = (Record::of(subject)?.stray.is_some(), Vec::<Removal>::new());
    for ((target, origin), live) in targets.into_iter().zip(origins).zip(found) {
        let (Some(live), id) = (live, &target.id) else { continue };
        if ownership::owner(subject.context(), &live) != Owner::Us(origin) {
            subject.warn(&format!("{id} stays: it is no longer the object that this stack applied"));
            continue;
        }
        // Without its declaration, nothing says which of its values came from secrets.
        let versions: &[&Json] = if is_stray { &[] } else { &[&live] };
        let mut before = Value { json: fields::managed(&live, versions), ..Value::default() };
        if id.is("", "Secret") {
            secret::hide(&mut before);
        }
        let mut entry = Entry { before: Some(before), ..Entry::new(id.to_string(), Action::Delete) };
        if let Some(note) = storage::mark(subject, id, &live, &mut entry).await? {
            entry = entry.detail("note", note);
        }
        if id.is_container() {
            match others_in(subject, settings, id, &live, &removals).await? {
                Others::None => {}
                Others::GoAlong(note) => entry = entry.detail("note", note),
                Others::KeepIt(held) => {
                    subject.warn(&format!("{id} stays, since it holds what this stack did not create: {held}"));
                    continue;
                }
            }
        }
        removals.push(Removal { target, live, entry });
    }
    Ok(removals)
}

fn released(subject: &Subject) -> Result<Vec<(Id, Origin)>> {
    let released = subject.options().custody.release.iter().filter(|(_, release)| release.duty == Duty::Remove);
    let stray = Record::of(subject)?.stray;
    let names = released.map(|(name, _)| name.as_str()).chain(stray.as_deref());
    let parse = |name| {
        ownership::parse_tracked_name(name).ok_or_else(|| {
            Problem::failed(format!("this version cannot read the recorded object `{name}`")).hint("update the lexicon")
        })
    };
    names.map(parse).collect()
}

/// What a container holds besides what this stack created.
enum Others {
    None,
    GoAlong(String),
    KeepIt(String),
}

async fn others_in(subject: &Subject, settings: &Settings, id: &Id, live: &Json, going: &[Removal]) -> Result<Others> {
    // Once its deletion has begun, nothing in it can be saved.
    if !live["metadata"]["deletionTimestamp"].is_null() {
        return Ok(Others::None);
    }
    let mut contents = contents::held_by(subject, id, live).await?;
    contents
        .objects
        .retain(|(id, owner)| *owner != Owner::Us(Origin::Created) && going.iter().all(|it| it.target.id != *id));
    let held = some_of(contents.objects.iter().map(|(id, _)| id), ", ");
    let has_other_stack = contents.objects.iter().any(|(_, owner)| matches!(owner, Owner::Other(_)));
    if has_other_stack || !(settings.delete_contents || held.is_empty()) {
        return Ok(Others::KeepIt(held));
    }
    match contents.unseen.into_iter().next() {
        Some(problem) if !settings.delete_contents => Err(Problem {
            message: format!("cannot tell what deleting {id} would take along: {}", problem.message),
            ..problem.hint("to delete it all the same, declare it with `delete_contents: true`")
        }),
        Some(_) => Ok(Others::GoAlong(format!("not all that it holds can be seen, and all of it goes too. {held}"))),
        None if held.is_empty() => Ok(Others::None),
        None => Ok(Others::GoAlong(format!("this also deletes {held}"))),
    }
}
