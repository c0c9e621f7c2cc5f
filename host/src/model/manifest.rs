//! What a lexicon says about itself. The doc comments become `wit/manifest.schema.json`.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Access, Json};

/// The format that every Lectern reads.
pub const MANIFEST_FORMAT: u32 = 1;
/// Says that the lexicon uses what a Lectern that reads only the first format does not understand.
pub(crate) const NEWEST_MANIFEST_FORMAT: u32 = 2;

/// A lexicon's kinds and the access that it asks for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    /// The version of this format: 1, or 2 if it uses forms, approved reads or the further kinds of gap.
    pub format: u32,
    /// The name that it is installed under by default. A name grants nothing.
    pub name: String,
    pub version: String,
    #[serde(default)]
    pub description: String,
    /// The JSON Schema of `lexicons.NAME.config`. Without one, no config is accepted.
    #[serde(default)]
    pub config: Option<Json>,
    pub kinds: BTreeMap<String, Kind>,
    #[serde(default)]
    pub access: Arc<Access>,
    /// Whether `discover` can list what a stack owns, for `--prune`.
    #[serde(default)]
    pub discovers: bool,
    /// What `lectern import` can convert, in a few words.
    #[serde(default)]
    pub converts: Option<String>,
}

/// One kind of resource.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = add_state_files, transform = add_state_version)]
pub struct Kind {
    #[serde(default)]
    pub description: String,
    /// The JSON Schema of `with:`.
    pub schema: Json,
    /// Each output's name and meaning. Without this, the names depend on the resource.
    #[serde(default)]
    pub outputs: Option<BTreeMap<String, String>>,
    /// Whether it lives on a machine, and so takes the `machine` key.
    #[serde(default)]
    pub on_machine: bool,
    /// Whether each resource gets a call of its own, as one that runs long commands should.
    #[serde(default)]
    pub solo: bool,
    /// Whether its claims also conflict with those of the stack's other environments.
    #[serde(default)]
    pub exclusive: bool,
    /// Whether it clears away what it does not know, and so needs `nested_claims` to spare what others hold.
    #[serde(default)]
    pub sweeps: bool,
    /// The default for a resource's `timeout`, such as `30m`.
    #[serde(default)]
    pub timeout: Option<String>,
    /// The fields that hold paths, as pointers in which `*` stands for every item.
    #[serde(default)]
    pub paths: BTreeMap<String, PathRole>,
    /// Fields that only commands need. Their sensitive parts reach the lexicon as keyed digests.
    #[serde(default)]
    pub withheld: Vec<String>,
    /// One-off operations for `lectern run`.
    #[serde(default)]
    pub operations: BTreeMap<String, Operation>,
}

/// [`Kind`] is public and cannot gain this field, so it is kept in the kind's schema.
const STATE_FILES: &str = "state_files";
const KEPT_STATE_FILES: &str = "x-state-files";

fn add_state_files(kind: &mut schemars::Schema) {
    let description = "Names of the files and folders in which its tools keep state, with `*` and `?` as wildcards. \
                       The conformance kit does not copy them from an example.";
    if let Some(properties) = kind.get_mut("properties") {
        properties[STATE_FILES] = json!({"description": description, "type": "array", "items": {"type": "string"}});
    }
}

/// Moves each kind's `state_files` to where they are kept. Returns whether there were any.
pub(crate) fn keep_state_files(manifest: &mut Json) -> Result<bool, String> {
    let mut is_any = false;
    for (name, kind) in manifest.get_mut("kinds").and_then(Json::as_object_mut).into_iter().flatten() {
        let Some(names) = kind.as_object_mut().and_then(|kind| kind.remove(STATE_FILES)) else { continue };
        let is_valid = Vec::<String>::deserialize(&names).is_ok_and(|all| all.iter().all(|it| !it.contains('/')));
        let schema = kind.get_mut("schema").and_then(Json::as_object_mut).filter(|_| is_valid);
        let rule = || format!("kind `{name}`: `{STATE_FILES}` must list names without a `/`, beside an object schema");
        schema.ok_or_else(rule)?.insert(KEPT_STATE_FILES.into(), names);
        is_any = true;
    }
    Ok(is_any)
}

pub(crate) fn state_files(manifest: &Manifest) -> Vec<String> {
    manifest
        .kinds
        .values()
        .flat_map(|kind| Vec::deserialize(&kind.schema[KEPT_STATE_FILES]).unwrap_or_default())
        .collect()
}

/// Kept like [`STATE_FILES`].
const STATE_VERSION: &str = "state_version";
const KEPT_STATE_VERSION: &str = "x-state-version";

fn add_state_version(kind: &mut schemars::Schema) {
    let description = "The version of what it records; 1 by default. The host notes it with each record, tells the \
                       lexicon of an older one, and refuses a newer one.";
    if let Some(properties) = kind.get_mut("properties") {
        properties[STATE_VERSION] = json!({"description": description, "type": "integer", "minimum": 1});
    }
}

/// Moves each kind's `state_version` to where it is kept. Returns whether there were any.
pub(crate) fn keep_state_versions(manifest: &mut Json) -> Result<bool, String> {
    let mut is_any = false;
    for (name, kind) in manifest.get_mut("kinds").and_then(Json::as_object_mut).into_iter().flatten() {
        let Some(version) = kind.as_object_mut().and_then(|kind| kind.remove(STATE_VERSION)) else { continue };
        let is_valid = u32::deserialize(&version).is_ok_and(|version| version >= 1);
        let schema = kind.get_mut("schema").and_then(Json::as_object_mut).filter(|_| is_valid);
        let rule =
            || format!("kind `{name}`: `{STATE_VERSION}` must be a whole number from 1, beside an object schema");
        schema.ok_or_else(rule)?.insert(KEPT_STATE_VERSION.into(), version);
        is_any = true;
    }
    Ok(is_any)
}

impl Kind {
    /// The version of what it records. None for the first.
    pub(crate) fn state_version(&self) -> Option<u32> {
        u32::deserialize(self.schema.get(KEPT_STATE_VERSION)?).ok().filter(|version| *version > 1)
    }
}

/// What the host does with a path in a declaration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PathRole {
    /// Made relative to the project's root and readable; its bytes join the desired-state hash.
    Content,
    /// Made relative to the project's root and readable.
    Location,
    /// Replaced by the file's text, with its `${{ }}` expressions evaluated.
    Template,
    /// A path on the resource's machine. On `local`, a relative one is made relative to the
    /// project's root, where local commands run. Not readable.
    Target,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Operation {
    #[serde(default)]
    pub description: String,
    /// The JSON Schema of the object that `--arg NAME=VALUE` builds.
    #[serde(default)]
    pub schema: Option<Json>,
    /// The arguments that name a file: readable, and bound by its bytes.
    #[serde(default)]
    pub files: Vec<String>,
}
