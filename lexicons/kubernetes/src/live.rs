//! Reads the objects of a whole batch of resources, with one list in place of many single reads.

use std::collections::BTreeMap;

use lectern_sdk::{Gather, Json, Result, Subject, join_all};

use crate::api::{self, Detail, Target, text};
use crate::ownership;

/// Fewer objects of one collection are read singly.
const WORTH_A_LIST: usize = 10;

type Read = Result<Option<Json>>;

thread_local!(static READS: Gather<Vec<Target>, Vec<Read>> = Gather::default());

/// Each object in order, or none where it does not exist.
pub async fn read(subject: &Subject, targets: Vec<Target>) -> Result<Vec<Option<Json>>> {
    let answer_all = async |questions: Vec<Vec<Target>>| {
        let mut reads = read_all(subject, &questions.concat()).await.into_iter();
        questions.iter().map(|targets| reads.by_ref().take(targets.len()).collect()).collect()
    };
    READS.with(Clone::clone).ask(targets, answer_all).await.into_iter().collect()
}

async fn read_all(subject: &Subject, targets: &[Target]) -> Vec<Read> {
    let mut counts = BTreeMap::<_, usize>::new();
    targets.iter().for_each(|target| *counts.entry(target.collection()).or_default() += 1);
    let selector = &ownership::selector(subject.context());
    let lists = counts.into_iter().filter(|(_, count)| *count >= WORTH_A_LIST).map(|(path, _)| async move {
        // A list only saves reads. What it lacks, for whatever reason, is asked for by name.
        let listed = api::list(subject, &path, selector, Detail::Whole).await.unwrap_or_default();
        let by_name = listed.into_iter().map(|object| (text(&object["metadata"]["name"]).to_owned(), object));
        (path, by_name.collect::<BTreeMap<_, _>>())
    });
    let mut lists: BTreeMap<_, _> = join_all(lists).await.into_iter().collect();
    let reads = targets.iter().map(|target| {
        let listed = lists.get_mut(&target.collection()).and_then(|list| list.remove(&target.id.name));
        async move {
            let Some(mut object) = listed else { return target.get(subject).await };
            // The items of a list leave these out.
            object["apiVersion"] = target.api.api_version().into();
            object["kind"] = target.api.kind.as_str().into();
            Ok(Some(object))
        }
    });
    join_all(reads).await
}
