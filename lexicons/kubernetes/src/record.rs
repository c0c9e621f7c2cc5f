//! What state keeps for a resource, besides the host's own list of its objects.

use lectern_sdk::{Action, Change, Problem, Result, Subject, json};
use serde::{Deserialize, Serialize};

use crate::api::{Target, uid};
use crate::id::Id;
use crate::types::Type;

const FORMAT: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    format: u32,
    /// The uid of `kube-system` where it was applied, if the credential could read that.
    #[serde(skip_serializing_if = "Option::is_none")]
    cluster: Option<String>,
    /// For a resource that stands for an object which `--prune` found: its tracked name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stray: Option<String>,
}

impl Record {
    pub fn of(subject: &Subject) -> Result<Self> {
        match subject.recorded() {
            None => Ok(Self::default()),
            Some(record) if record.json["format"] == FORMAT => Ok(Self::deserialize(&record.json)?),
            Some(_) => {
                Err(Problem::failed("a newer version of the lexicon wrote its record").hint("update the lexicon"))
            }
        }
    }

    pub fn of_stray(tracked_name: String) -> Self {
        Self { format: FORMAT, cluster: None, stray: Some(tracked_name) }
    }
}

/// Notices an endpoint that leads to another cluster than before. Objects that are missing there are not gone, and
/// those that have this stack's labels are a sibling deployment's.
pub async fn note_cluster(subject: &Subject, change: &mut Change) -> Result<()> {
    let earlier = Record::of(subject)?.cluster;
    let deletes = change.entries.iter().any(|entry| matches!(entry.action, Action::Delete | Action::Replace));
    let current = match earlier.is_some() && subject.is_deleting() && change.is_keep() {
        // Its record is about to go, on the word of a server that has none of its objects.
        true => cluster(subject).await?,
        false => cluster(subject).await.unwrap_or_default(),
    };
    if earlier.is_some() && current.is_some() && earlier != current {
        let message = "the endpoint leads to another cluster than the one that it was applied to";
        if subject.is_deleting() || deletes {
            return Err(Problem::failed(format!("{message}, so nothing is deleted")).hint(
                "check the endpoint; if this is the right cluster, first apply the resource as it was, \
                 or forget it with `lectern state rm`",
            ));
        }
        subject.warn(&format!("{message}; its objects there stay"));
    }
    if !subject.is_deleting() {
        change.expected.recorded =
            Some(json!(Record { format: FORMAT, cluster: current.or(earlier), stray: None }).into());
    }
    Ok(())
}

/// Records another cluster before anything is written to it, since the apply may not get to its end.
pub fn note_move(subject: &Subject, change: &Change) -> Result<()> {
    match (subject.recorded(), &change.expected.recorded) {
        (Some(earlier), Some(next)) if earlier.json != next.json => subject.checkpoint(next.clone()),
        _ => Ok(()),
    }
}

async fn cluster(subject: &Subject) -> Result<Option<String>> {
    let kind = String::from("Namespace");
    let id = Id { group: String::new(), kind: kind.clone(), namespace: None, name: "kube-system".into() };
    let api = Type { group: String::new(), version: "v1".into(), kind, plural: "namespaces".into(), namespaced: false };
    Ok(Target { id, api }.get(subject).await?.map(|namespace| uid(&namespace).into()))
}
