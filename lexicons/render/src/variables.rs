//! Environment variables and secret files, of services and of groups. Both are written key by key.

use std::collections::{BTreeMap, BTreeSet};

use lectern_sdk::{Json, Problem, Result, json, sensitive, unknown};

use crate::api::{List, items, text};
use crate::declared::{Declared, concealed, pointer, scalar_text};
use crate::draft::{Draft, Path};
use crate::field::{Field, boolean, described, map, object, string};
use crate::ownership::{INLINE_DISK_MARKER, MARKERS, markers};
use crate::resource::{Job, Output};

const MOST_FILE_BYTES: usize = 1 << 20;

/// A map field, and how Render spells it.
#[derive(PartialEq)]
pub struct Bag {
    pub field: &'static str,
    exclusive_field: &'static str,
    endpoint: &'static str,
    envelope: &'static str,
    /// Where a create takes the items, and a live object holds them.
    pub list: &'static str,
    key: &'static str,
    value: &'static str,
}

pub const ENV: Bag = Bag {
    field: "env",
    exclusive_field: "env_exclusive",
    endpoint: "env-vars",
    envelope: "envVar",
    list: "envVars",
    key: "key",
    value: "value",
};

pub const FILES: Bag = Bag {
    field: "secret_files",
    exclusive_field: "secret_files_exclusive",
    endpoint: "secret-files",
    envelope: "secretFile",
    list: "secretFiles",
    key: "name",
    value: "content",
};

pub fn fields() -> [Field; 4] {
    let generate = described(json!({"const": true}), "Has Render make a random value, once.");
    let mut value = object(json!({"generate": generate}), &["generate"]);
    value["type"] = json!(["string", "number", "boolean", "object"]);
    [
        Field::new(
            "env",
            map(value),
            "Environment variables. A value is text, a number, a boolean, or `{ generate: true }` for a random one \
             that is made once. A key that you stop declaring is removed.",
        ),
        Field::new("env_exclusive", boolean(), "Also removes variables that were entered in the dashboard."),
        Field::new("secret_files", map(string()), "Files under `/etc/secrets`, as name and content; 1 MB in all."),
        Field::new(
            "secret_files_exclusive",
            boolean(),
            "Also removes secret files that were entered in the dashboard.",
        ),
    ]
}

pub fn output_name() -> Output {
    Output::plain(
        "env",
        "The declared variables by key. Generated values are sensitive, and so are all under `lookup`.",
    )
}

pub fn check(declared: &Declared) -> Result<()> {
    for bag in [ENV, FILES] {
        for (key, _) in bag.declared(declared) {
            let refuse = |why: &str| Err(Problem::invalid(format!("`{key}` {why}")).field(pointer(bag.field, key)));
            if bag == ENV && is_marker(key) {
                return refuse("is an ownership marker, which Lectern sets itself");
            }
            if key.trim_matches('.').is_empty() || key.contains(['=', '/']) || key.contains(char::is_control) {
                return refuse("cannot be a name: it is empty or holds `=`, `/` or a control character");
            }
        }
    }
    match FILES.declared(declared).map(|(_, content)| text(content).len()).sum::<usize>() {
        0..=MOST_FILE_BYTES => Ok(()),
        size => Err(Problem::invalid(format!("the secret files hold {size} bytes, and Render takes at most 1 MB"))
            .field("/secret_files")),
    }
}

fn is_marker(key: &str) -> bool {
    MARKERS.contains(&key) || key == INLINE_DISK_MARKER
}

struct Wanted {
    /// None while it is unknown, or when Render is to generate it.
    text: Option<String>,
    is_generated: bool,
    marked: Json,
}

impl Wanted {
    fn body(&self, bag: &Bag) -> Json {
        if self.is_generated { json!({"generateValue": true}) } else { json!({bag.value: self.marked}) }
    }

    fn output(&self) -> Json {
        if self.is_generated { sensitive(unknown()) } else { self.marked.clone() }
    }
}

impl Bag {
    fn declared<'a>(&self, declared: &'a Declared) -> impl Iterator<Item = (&'a String, &'a Json)> + use<'a> {
        declared.get(self.field).as_object().into_iter().flatten()
    }

    fn wanted(&self, job: &Job) -> BTreeMap<String, Wanted> {
        let mut wanted = BTreeMap::new();
        for (key, value) in self.declared(&job.declared) {
            let is_generated = value.is_object();
            let marked = match job.declared.derive(&pointer(self.field, key), |value| scalar_text(value).into()) {
                _ if is_generated => json!({"generate": true}),
                marked if *self == FILES && !job.declared.has_sensitive(&pointer(self.field, key)[1..]) => {
                    sensitive(marked)
                }
                marked => marked,
            };
            let text = (!is_generated && !value.is_null()).then(|| scalar_text(value));
            wanted.insert(key.clone(), Wanted { text, is_generated, marked });
        }
        if *self == ENV {
            let inline_disk = job.declared.has("disk").then_some((INLINE_DISK_MARKER, "true"));
            for (key, value) in markers(job.subject.context()).chain(inline_disk) {
                wanted
                    .insert(key.into(), Wanted { text: Some(value.into()), is_generated: false, marked: value.into() });
            }
        }
        wanted
    }

    fn live<'a>(&self, live: &'a Json) -> BTreeMap<&'a str, &'a Json> {
        items(&live[self.list]).iter().map(|item| (text(&item[self.key]), &item[self.value])).collect()
    }

    pub fn of_service(&self, id: &str) -> List {
        List::new(&["services", id, self.endpoint], self.envelope)
    }

    /// Reads as many of a service's items as it takes to see every key that matters, or to know that it is absent.
    pub async fn read(&self, job: &Job, id: &str) -> Result<Json> {
        let needs_all = job.declared.is_true(self.exclusive_field) || (job.is_lookup() && *self == ENV);
        let keys: BTreeSet<_> = self.wanted(job).into_keys().chain(job.record.keys(self.field).cloned()).collect();
        if keys.is_empty() && !needs_all {
            return Ok(Json::Null);
        }
        let enough =
            |seen: &[Json]| !needs_all && keys.iter().all(|key| seen.iter().any(|item| item[self.key] == *key));
        Ok(job.api.list_until(&self.of_service(id), enough).await?.into())
    }

    /// The items for a create. A replacement inherits what only Render knows: generated and dashboard values.
    pub fn initial(&self, job: &Job, draft: &mut Draft, replaced: Option<&Json>) -> Json {
        let mut inherited = replaced.map(|live| self.live(live)).unwrap_or_default();
        let wanted = self.wanted(job);
        let mut bodies = BTreeMap::new();
        for (key, wanted) in &wanted {
            let kept = inherited.remove(key.as_str()).filter(|_| wanted.is_generated);
            bodies
                .insert(key.as_str(), kept.map_or_else(|| wanted.body(self), |it| json!({self.value: sensitive(it)})));
            draft.after[self.field][key] = wanted.marked.clone();
            self.expect(draft, key, wanted);
        }
        for (key, value) in inherited.into_iter().filter(|(key, _)| !self.removes(job, key)) {
            bodies.insert(key, json!({self.value: sensitive(value)}));
        }
        self.manage(draft, wanted.keys());
        let item = |(key, mut body): (&str, Json)| {
            body[self.key] = key.into();
            body
        };
        bodies.into_iter().map(item).collect()
    }

    /// Adds the writes that turn the live items into the declared ones. Says whether a program would notice.
    pub fn reconcile(&self, job: &Job, draft: &mut Draft, holder: &Path, live: &Json) -> bool {
        let (wanted, had, endpoint) = (self.wanted(job), self.live(live), holder.join(self.endpoint));
        let shown =
            |key: &str, value: &Json| if is_marker(key) { value.clone() } else { concealed(&job.subject, value) };
        let mut is_noticed = false;
        for (key, wanted) in wanted.iter().filter(|(key, _)| !self.ignores(job, key)) {
            let value = had.get(key.as_str());
            draft.after[self.field][key] = wanted.marked.clone();
            if value.is_some_and(|value| wanted.is_generated || wanted.text.as_deref() == Some(text(value))) {
                draft.before[self.field][key] = wanted.marked.clone();
                continue;
            }
            if let Some(value) = value {
                draft.before[self.field][key] = shown(key, value);
            }
            draft.add(endpoint.join(key.as_str()).call("PUT", wanted.body(self)));
            self.expect(draft, key, wanted);
            is_noticed |= !is_marker(key);
        }
        for (key, value) in had.iter().filter(|(key, _)| !wanted.contains_key(**key) && self.removes(job, key)) {
            draft.before[self.field][key] = shown(key, value);
            draft.add(endpoint.join(*key).delete());
            is_noticed |= !is_marker(key);
        }
        self.manage(draft, wanted.keys());
        is_noticed
    }

    fn ignores(&self, job: &Job, key: &str) -> bool {
        !is_marker(key) && job.subject.ignores(&pointer(self.field, key))
    }

    /// Whether a live key that is not declared has to go.
    fn removes(&self, job: &Job, key: &str) -> bool {
        let was_declared = job.record.keys(self.field).any(|recorded| recorded == key);
        (was_declared || is_marker(key) || job.declared.is_true(self.exclusive_field)) && !self.ignores(job, key)
    }

    fn expect(&self, draft: &mut Draft, key: &str, wanted: &Wanted) {
        if *self == ENV && !is_marker(key) {
            draft.outputs.push((pointer(self.field, key), wanted.output()));
        }
    }

    fn manage<'a>(&self, draft: &mut Draft, keys: impl Iterator<Item = &'a String>) {
        let keys: Vec<_> = keys.filter(|key| !MARKERS.contains(&key.as_str())).cloned().collect();
        if !keys.is_empty() {
            draft.manage(self.field, keys);
        }
    }

    /// All items, in a form that does not depend on their order.
    pub fn contents(&self, live: &Json) -> Json {
        json!(self.live(live).into_iter().filter(|(key, _)| !is_marker(key)).collect::<BTreeMap<_, _>>())
    }
}

/// The `env` output of a live object. Only a value that was declared in the open is not sensitive.
pub fn output(job: &Job, live: &Json) -> Json {
    let had = ENV.live(live);
    if job.is_lookup() {
        return had
            .into_iter()
            .filter(|(key, _)| !is_marker(key))
            .map(|(key, value)| (key, sensitive(value)))
            .collect();
    }
    let current = |(key, wanted): (String, Wanted)| {
        let value = match had.get(key.as_str()) {
            Some(value) if wanted.text.as_deref() == Some(text(value)) => wanted.marked,
            Some(value) => sensitive(value),
            None => Json::Null,
        };
        (key, value)
    };
    ENV.wanted(job).into_iter().filter(|(key, _)| !is_marker(key)).map(current).collect()
}
