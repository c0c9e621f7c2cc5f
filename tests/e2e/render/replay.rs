//! Replays Render's recorded exchanges against the stand-in.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use render_standin::{Limits, Standin};
use serde_json::{Value as Json, json};

use crate::support::outside_data;

static ID: LazyLock<Regex> = LazyLock::new(|| Regex::new("([a-z]{3})-[a-z0-9]{20}(-[ab])?").unwrap());

/// Differ between any two runs, workspaces or backends. They must be there, but their text is not compared.
const INCIDENTAL: [&str; 13] = [
    "createdAt",
    "updatedAt",
    "cursor",
    "dashboardUrl",
    "sshAddress",
    "email",
    "sha",
    "secret",
    "password",
    "psqlCommand",
    "cliCommand",
    "externalConnectionString",
    "notifyOnFail",
];
/// Only some of the recorded versions of the API have them.
const OF_SOME_VERSIONS: [&str; 3] = ["autoDeployTrigger", "startedAt", "finishedAt"];

pub fn recordings() -> Option<Vec<Json>> {
    let text = std::fs::read_to_string(outside_data("render/recorded.jsonl")?).unwrap();
    Some(text.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
}

/// Takes out of a reply what is random or names a backend.
fn mask(key: &str, value: &mut Json) {
    static RANDOM: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
        let patterns = [
            (r"^[A-Za-z0-9+/]{43}=$", "generated"),
            (r"^[0-9a-f]{40}$", "commit"),
            (r"\.(localhost\.)?onrender(-staging)?\.com(:9443)?$", ".onrender.com"),
            (r":[A-Za-z0-9]{20,}@", ":password@"),
            (r"_(x[0-9a-f]{3}|ehyv|jmvr|agfj)\b|_(x[0-9a-f]{3}|agfj)_", "_suffix"),
        ];
        patterns.map(|(pattern, mask)| (Regex::new(pattern).unwrap(), mask)).into()
    });
    match value {
        Json::String(text) if INCIDENTAL.contains(&key) || key == "message" => text.clear(),
        Json::String(text) => RANDOM.iter().for_each(|(pattern, mask)| *text = pattern.replace_all(text, *mask).into()),
        Json::Array(items) => {
            items.iter_mut().for_each(|item| mask(key, item));
            // Routes carry their order as `priority`. Everything else comes back in any order.
            items.sort_by_cached_key(|item| ID.replace_all(&item.to_string(), "$1$2").into_owned());
        }
        Json::Object(object) => {
            object.retain(|key, _| !OF_SOME_VERSIONS.contains(&key.as_str()));
            if key == "owner" {
                object["name"] = "".into();
            }
            // Recordings from before environments had allow lists.
            if object.contains_key("projectId") {
                object.remove("ipAllowList");
            }
            object.iter_mut().for_each(|(key, value)| mask(key, value));
        }
        _ => {}
    }
}

/// One scenario, with the stand-in's ids and cursors by the recorded ones.
struct Replay {
    render: Standin,
    ours: BTreeMap<String, String>,
}

impl Replay {
    fn new() -> Self {
        let render = Standin::start();
        render.switch(|switches| {
            switches.owners = vec!["some-owner-id".into()];
            (switches.deploy_time, switches.datastore_time) = (Duration::MAX, Duration::MAX);
        });
        Self { render, ours: BTreeMap::new() }
    }

    fn translate(&self, text: &str) -> String {
        self.ours.iter().fold(text.into(), |text, (theirs, ours)| text.replace(theirs, ours))
    }

    /// Sets what the recording shows of things outside the API: the time that passed, and whether a slug was taken.
    fn prepare(&self, row: &Json) {
        let response = &row["response"];
        if response["status"] == "available"
            || (row["status"] == 201 && row["path"].as_str().unwrap().ends_with("/deploys"))
        {
            self.render.settle();
        }
        self.render
            .switch(|switches| switches.suffix_slugs = response["service"]["slug"] != response["service"]["name"]);
    }

    fn exchange(&mut self, row: &Json) -> Result<(), String> {
        self.prepare(row);
        let target = self.translate(&row["path"].as_str().unwrap()["/v1".len()..]);
        let body = serde_json::from_str(&self.translate(&row["request"].to_string())).unwrap();
        let reply = self.render.call(row["method"].as_str().unwrap(), &target, body);
        if row["status"] != reply.status {
            return Err(format!("answered {} {}", reply.status, reply.body));
        }
        let (mut theirs, mut ours) = (row["response"].clone(), reply.body);
        let last_cursor = |page: &Json| Some(page.as_array()?.last()?["cursor"].as_str()?.to_owned());
        self.ours.extend(last_cursor(&theirs).zip(last_cursor(&ours)));
        if let (Some(theirs), Some(ours)) = (theirs["service"]["slug"].as_str(), ours["service"]["slug"].as_str()) {
            assert_eq!(theirs.len(), ours.len());
            self.ours.insert(theirs.into(), ours.into());
        }
        mask("", &mut theirs);
        mask("", &mut ours);
        let (theirs, ours) = (theirs.to_string(), ours.to_string());
        for (theirs, ours) in ID.find_iter(&theirs).zip(ID.find_iter(&ours)) {
            self.ours.entry(theirs.as_str().into()).or_insert(ours.as_str().into());
        }
        if self.translate(&theirs) == ours { Ok(()) } else { Err(format!("\n  recorded {theirs}\n  stand-in {ours}")) }
    }
}

#[test]
fn the_standin_answers_as_render_did() {
    let Some(rows) = recordings() else { return };
    let mut differences = Vec::new();
    for scenario in rows.chunk_by(|a, b| a["scenario"] == b["scenario"]) {
        let mut replay = Replay::new();
        for row in scenario {
            let place = format!("{} {} {} {}", row["scenario"], row["seq"], row["method"], row["path"]);
            differences.extend(replay.exchange(row).err().map(|difference| format!("{place}: {difference}")));
        }
    }
    assert!(rows.len() > 400);
    assert!(
        differences.is_empty(),
        "{} differ:\n{}",
        differences.len(),
        differences[..differences.len().min(8)].join("\n")
    );
}

#[test]
fn the_standin_has_the_recorded_rate_limits() {
    let Some(rows) = recordings() else { return };
    let limited: Vec<_> = rows.iter().filter(|row| row["status"] != 404).collect();
    assert!(limited.len() > 400);
    for row in limited {
        let limit = Limits::real().of(row["method"].as_str().unwrap(), &row["path"].as_str().unwrap()["/v1".len()..]);
        assert_eq!(json!(limit.requests.to_string()), row["headers"]["Ratelimit-Limit"], "{}", row["path"]);
        let reset: u64 = row["headers"]["Ratelimit-Reset"].as_str().unwrap().parse().unwrap();
        assert!(reset <= limit.seconds, "{} resets in {reset}", row["path"]);
    }
}
