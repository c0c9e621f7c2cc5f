//! Which deletions lose data.

use lectern_sdk::{Entry, Json, Result, Subject};

use crate::api::{self, Detail, items, uid};
use crate::id::{Id, Stage, some_of};
use crate::types;

/// Marks the entry that deletes or replaces `live`, and gives a note on the storage that goes along.
pub async fn mark(subject: &Subject, id: &Id, live: &Json, entry: &mut Entry) -> Result<Option<String>> {
    let owned = if id.stage() == Stage::CustomResources { owned_by(subject, id, live).await? } else { Vec::new() };
    entry.loses_data = holds_data(id, live) || !owned.is_empty();
    Ok((!owned.is_empty()).then(|| format!("this also deletes {}", some_of(owned, ", "))))
}

fn holds_data(id: &Id, live: &Json) -> bool {
    id.is_container()
        || id.is("", "PersistentVolumeClaim")
        || id.is("", "PersistentVolume")
        || (id.is("apps", "StatefulSet")
            && live["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete")
}

/// An operator makes a database the owner of its claims, and the cluster deletes those with it.
async fn owned_by(subject: &Subject, owner: &Id, live: &Json) -> Result<Vec<Id>> {
    let is_owned =
        |object: &Json| items(&object["metadata"]["ownerReferences"]).iter().any(|it| it["uid"] == uid(live));
    let mut owned = Vec::new();
    for (group, kind) in [("", "PersistentVolumeClaim"), ("apps", "StatefulSet")] {
        let Some(api) = types::served(subject, group, "v1", kind).await? else { continue };
        match api::list(subject, &api.collection(owner.namespace.as_deref()), "", Detail::Whole).await {
            Ok(list) => {
                let holding = list.iter().filter(|it| is_owned(it) && holds_data(&api.id_of(it), it));
                owned.extend(holding.map(|it| api.id_of(it)));
            }
            Err(refusal) if refusal.status == 403 => {
                subject.warn(&format!("storage may go with {owner}, but the credential may not list {}", api.plural));
                break;
            }
            Err(refusal) => return Err(refusal.problem(&format!("cannot tell what goes with {owner}"))),
        }
    }
    Ok(owned)
}
