//! Plans a resource: the objects that it declares, and those that the host has released for deletion.

mod contents;
mod observe;
mod removal;
mod storage;
mod write;

use std::collections::BTreeSet;

use lectern_sdk::objects::Report;
use lectern_sdk::{Action, Change, Entry, Problem, Result, Subject, join_all, json};
use serde::{Deserialize, Serialize};

pub use self::contents::held_by;
use self::observe::Observed;
use self::write::Upcoming;
use crate::api::{Target, uid};
use crate::declared::Declared;
use crate::id::Id;
use crate::kinds::Settings;
use crate::ownership::{Origin, tracked_name};
use crate::readiness::{self, Readiness};
use crate::record;

/// What `apply` does about one object. The numbers are the positions of effects.
#[derive(Serialize, Deserialize)]
pub struct Step {
    pub target: Target,
    /// That of the object that the plan saw.
    pub uid: Option<String>,
    pub delete: Option<u32>,
    pub write: Option<u32>,
    pub takeover: Option<u32>,
    /// The cluster fills a new namespace with a few objects, such as the account `default`, so it may exist by then.
    pub is_in_new_namespace: bool,
    /// The server could not try the write during the plan.
    pub is_untried: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Steps {
    pub declared: Vec<Step>,
    pub removed: Vec<Step>,
}

pub async fn plan(subject: &Subject, settings: &Settings, objects: Vec<Declared>) -> Result<(Change, Vec<Observed>)> {
    let observed = observe::observe(subject, settings, objects).await?;
    let upcoming = Upcoming::of(subject, &observed);
    let mut writes =
        all_or_problems(join_all(observed.iter().map(|it| write::plan(subject, settings, it, &upcoming))).await)?;
    let changing: BTreeSet<_> =
        observed.iter().zip(&writes).filter(|(_, write)| write.entry.is_some()).map(|(it, _)| &it.target.id).collect();
    // Only now is it known which definitions change, and so which refusals may not last.
    let excuses = observed.iter().zip(&mut writes).map(|(object, write)| write.excuse(object, &changing));
    all_or_problems(excuses.collect())?;

    let (mut change, mut steps, mut report) = (Change::keep(), Steps::default(), Report::default());
    for (object, write) in observed.iter().zip(writes) {
        let tracked = report.objects.entry(tracked_name(&object.target.id, object.origin)).or_default();
        (tracked.named, tracked.made) = (true, object.origin == Origin::Created);
        if let Some(definition) = object.target.api.definition() {
            report.objects.entry(tracked_name(&Id::of_definition(definition), Origin::Created)).or_default();
        }
        let mut add = |effect| {
            change.effects.push(effect);
            change.effects.len() as u32 - 1
        };
        steps.declared.push(Step {
            target: object.target.clone(),
            uid: object.live.as_ref().map(|live| uid(live).into()),
            delete: write.delete.map(&mut add),
            write: write.effect.map(&mut add),
            takeover: write.takeover.map(&mut add),
            is_in_new_namespace: upcoming.creates_namespace_of(&object.target.id),
            is_untried: write.is_untried,
        });
        change.conditional |= write.is_untried && subject.options().upstream_changing;
        change.entries.extend(write.entry);
        change.claims.push(object.target.id.to_string());
    }
    change.claims.sort();
    for removal in removal::plan(subject, settings, &observed).await? {
        let (delete, uid) = (Some(change.effects.len() as u32), Some(uid(&removal.live).into()));
        change.effects.push(removal.target.delete(&removal.live));
        change.entries.push(removal.entry);
        steps.removed.push(Step {
            target: removal.target,
            uid,
            delete,
            write: None,
            takeover: None,
            is_in_new_namespace: false,
            is_untried: false,
        });
    }
    change.action = action(subject, &change.entries, observed.len());
    if change.is_keep() && owes_a_wait(subject, settings, &observed) {
        let remark = Entry::new("readiness", Action::Update).detail("remark", true).detail("drift", false);
        change.entries.push(remark.detail("note", "nothing is written; the apply waits until every object is ready"));
        change.action = Action::Update;
    }
    record::note_cluster(subject, &mut change).await?;
    change.memo = json!({"objects": report, "steps": steps});
    Ok((change, observed))
}

fn action(subject: &Subject, entries: &[Entry], declared: usize) -> Action {
    let count = |action| entries.iter().filter(|entry| entry.action == action).count();
    let is_all = |action| count(action) == declared;
    match entries.len() {
        0 => Action::Keep,
        _ if subject.is_deleting() => Action::Delete,
        _ if is_all(Action::Replace) || (is_all(Action::Create) && count(Action::Delete) > 0) => Action::Replace,
        _ if is_all(Action::Create) => Action::Create,
        all if is_all(Action::Adopt) && all == declared => Action::Adopt,
        _ => Action::Update,
    }
}

/// An apply that wrote everything and then gave up waiting must not pass for done when it is run again.
fn owes_a_wait(subject: &Subject, settings: &Settings, observed: &[Observed]) -> bool {
    let is_unready = |object: &Observed| {
        let condition = settings.wait_for.get(&object.target.id.kind).map(String::as_str);
        object
            .live
            .as_ref()
            .is_some_and(|live| readiness::judge(&object.target.id, live, condition) != Readiness::Ready)
    };
    let options = subject.options();
    settings.wait
        && !observed.is_empty()
        && (options.interrupted || (options.declaration_changed && observed.iter().any(is_unready)))
}

/// One problem for all, so that a folder's mistakes need not be found one run at a time.
fn all_or_problems<T>(results: Vec<Result<T>>) -> Result<Vec<T>> {
    let problems: Vec<&Problem> = results.iter().filter_map(|result| result.as_ref().err()).collect();
    let Some(first) = problems.first() else { return results.into_iter().collect() };
    let (mut messages, mut hints): (Vec<_>, Vec<_>) = problems.iter().map(|it| (&it.message, it.hint.as_ref())).unzip();
    messages.dedup();
    hints.sort();
    hints.dedup();
    let hint = Some(crate::id::some_of(hints.into_iter().flatten(), "\n")).filter(|hint| !hint.is_empty());
    Err(Problem { message: crate::id::some_of(messages, "\n"), hint, ..(*first).clone() })
}
