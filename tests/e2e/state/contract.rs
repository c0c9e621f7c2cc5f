//! What the engine relies on, checked through the library.

use std::time::Duration;

use futures::future::join_all;
use lectern_host::model::{ApplySummary, Json, ProblemKind, Record};
use lectern_host::store::{Database, Run, RunStatus, Step, Store, Write};
use serde_json::json;

use super::{Backend, on_both_stores};
use crate::support::Project;

on_both_stores!(
    records_come_back_exactly_and_serials_outlive_them,
    a_refused_commit_writes_nothing,
    locks_are_per_address_and_all_or_nothing,
    a_run_whose_locks_are_taken_hears_of_it_and_cannot_write,
    stacks_and_environments_are_kept_apart,
    concurrent_first_opens_and_runs_all_succeed,
    ten_thousand_addresses_go_in_one_call,
);

struct Place {
    project: Project,
    url: Option<String>,
}

impl Place {
    fn new(backend: &Backend) -> Self {
        Self { project: Project::empty(), url: backend.url() }
    }

    async fn open(&self, stack: &str, environment: &str) -> Database {
        Database::open_at(&self.project.path(".lectern"), self.url.as_deref(), stack, environment).await.unwrap()
    }

    async fn holding(&self, addresses: &[&str]) -> (Database, Run) {
        let (store, run) = (self.open("shop", "default").await, Run::new("apply"));
        store.begin(&run).await.unwrap();
        store.lock(&owned(addresses)).await.unwrap();
        (store, run)
    }
}

fn owned(addresses: &[&str]) -> Vec<String> {
    addresses.iter().map(|address| address.to_string()).collect()
}

fn record(outputs: Json) -> Record {
    Record { kind: "machine.file".into(), outputs: outputs.into(), ..Record::default() }
}

fn put(address: &str, outputs: Json) -> Write {
    Write { address: address.into(), step: Step::Applied, record: Some(record(outputs)) }
}

#[tokio::main]
async fn records_come_back_exactly_and_serials_outlive_them(backend: &Backend) {
    let address = "conf[é'); DROP TABLE lectern_records; -- $1 \"\\]@web";
    let outputs: Json =
        serde_json::from_str(r#"{"big": 123456789012345678901234567890.10, "text": "a\u0000🙂\n"}"#).unwrap();
    let place = Place::new(backend);
    let (store, run) = place.holding(&[address, "gone"]).await;
    let intent = Write { step: Step::Intent, ..put(address, json!(1)) };
    store.commit(vec![intent, put("gone", json!(2)), put(address, outputs.clone())]).await.unwrap();
    store.commit(vec![Write { record: None, ..put("gone", json!(0)) }]).await.unwrap();

    let reader = place.open("shop", "default").await;
    let state = reader.load().await.unwrap();
    assert_eq!(state.records, [(address.to_owned(), record(outputs).into())].into());
    assert_eq!((state.serial(address), state.serial("gone"), state.serial("never")), (2, 2, 0));
    let journal = reader.run(&run.id).await.unwrap().journal;
    let steps: Vec<_> = journal.iter().map(|entry| (entry.address.as_str(), entry.step)).collect();
    assert_eq!(
        steps,
        [(address, Step::Intent), ("gone", Step::Applied), (address, Step::Applied), ("gone", Step::Applied)]
    );
}

#[tokio::main]
async fn a_refused_commit_writes_nothing(backend: &Backend) {
    let place = Place::new(backend);
    let (store, _) = place.holding(&["a", "b"]).await;
    let nested = |levels| (0..levels).fold(json!(0), |inner, _| json!([inner]));
    store.commit(vec![put("a", json!(1)), put("unlocked", json!(1))]).await.unwrap_err();
    store.commit(vec![put("a", json!(1)), put("b", nested(121))]).await.unwrap_err();
    assert!(store.load().await.unwrap().serials.is_empty());

    store.commit(vec![put("b", nested(120))]).await.unwrap();
    let export = store.export().await.unwrap();
    assert_eq!(lectern_host::store::Export::parse(&serde_json::to_string(&export).unwrap(), "text").unwrap(), export);
}

#[tokio::main]
async fn locks_are_per_address_and_all_or_nothing(backend: &Backend) {
    let place = Place::new(backend);
    let (first, run) = place.holding(&["a"]).await;
    let (second, _) = place.holding(&["b"]).await;
    let refusal = second.lock(&owned(&["a", "c"])).await.unwrap_err();
    assert_eq!(refusal.kind, ProblemKind::Locked);
    assert!(refusal.message.contains(&run.holder) && refusal.message.contains(&run.id), "{refusal}");
    second.commit(vec![put("c", json!(1))]).await.unwrap_err();

    first.lock(&owned(&["a", "c"])).await.unwrap();
    first.finish(&ApplySummary::default()).await.unwrap();
    assert!(second.lock(&owned(&["a", "c"])).await.unwrap().is_empty());
}

#[tokio::main]
async fn a_run_whose_locks_are_taken_hears_of_it_and_cannot_write(backend: &Backend) {
    let place = Place::new(backend);
    let (victim, run) = place.holding(&["a"]).await;
    let (other, _) = place.holding(&[]).await;
    assert_eq!(other.unlock(None, false).await.unwrap().alive, std::slice::from_ref(&run));
    victim.commit(vec![put("a", json!("before"))]).await.unwrap();
    assert!(!victim.lost().is_cancelled());

    other.unlock(Some(&run.id), true).await.unwrap();
    victim.commit(vec![put("a", json!("after"))]).await.unwrap_err();
    victim.lock(&owned(&["b"])).await.unwrap_err();
    tokio::time::timeout(Duration::from_secs(120), victim.lost().cancelled()).await.unwrap();
    assert_eq!(*other.load().await.unwrap().records["a"], record(json!("before")));
    assert_eq!(other.run(&run.id).await.unwrap().status, RunStatus::Interrupted);
}

#[tokio::main]
async fn stacks_and_environments_are_kept_apart(backend: &Backend) {
    let (place, mut stores) = (Place::new(backend), Vec::new());
    for (stack, environment) in [("shop", "prod"), ("shop", "staging"), ("blog", "prod")] {
        let store = place.open(stack, environment).await;
        store.begin(&Run::new("apply")).await.unwrap();
        store.lock(&owned(&["a"])).await.unwrap();
        store.commit(vec![put("a", json!([stack, environment]))]).await.unwrap();
        stores.push(store);
    }
    assert_eq!(*stores[0].load().await.unwrap().records["a"], record(json!(["shop", "prod"])));
    let others = stores[0].other_environments().await.unwrap();
    assert_eq!(others, [("staging".into(), "a".into(), record(json!(["shop", "staging"])))]);
    assert_eq!(stores[0].runs(10).await.unwrap().len(), 1);
}

#[tokio::main]
async fn concurrent_first_opens_and_runs_all_succeed(backend: &Backend) {
    let place = &Place::new(backend);
    let keys = join_all((0..8).map(|runner| async move {
        let address = format!("r{runner}");
        let (store, _) = place.holding(&[&address]).await;
        for step in 0..10 {
            store.commit(vec![put(&address, json!(step))]).await.unwrap();
        }
        store.finish(&ApplySummary::default()).await.unwrap();
        store.key().id()
    }))
    .await;
    assert!(keys.iter().all(|key| *key == keys[0]));
    let state = place.open("shop", "default").await.load().await.unwrap();
    assert_eq!(state.serials.into_values().collect::<Vec<_>>(), [10; 8]);
}

#[tokio::main]
async fn ten_thousand_addresses_go_in_one_call(backend: &Backend) {
    let place = Place::new(backend);
    let (store, _) = place.holding(&[]).await;
    let addresses: Vec<_> = (0..10_000).map(|index| format!("file[{index}]")).collect();
    store.lock(&addresses).await.unwrap();
    store.commit(addresses.iter().map(|address| put(address, json!(address))).collect()).await.unwrap();
    assert_eq!(store.load().await.unwrap().records.len(), 10_000);
    let (other, _) = place.holding(&[]).await;
    assert_eq!(other.lock(&addresses[9_999..]).await.unwrap_err().kind, ProblemKind::Locked);
}
