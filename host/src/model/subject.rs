//! What the host tells a lexicon about a resource. The doc comments become `wit/options.schema.json`.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde::Serialize;

use super::{ImportRequest, Json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Converge,
    Destroy,
    Remove,
}

/// The circumstances of one resource. Later versions add fields, so ignore unknown ones.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[schemars(transform = describe_further_options)]
pub struct SubjectOptions {
    /// The user allows taking over an object that someone else made.
    pub adopt: bool,
    /// Pointers to fields whose differences are left alone once the object exists.
    pub ignore: Vec<String>,
    /// Lectern made the object, or began to, rather than finding it.
    pub created: bool,
    /// The declaration or its files differ from those last applied, or none was applied yet.
    pub declaration_changed: bool,
    /// The last apply failed or was cut short, so the object may be half made.
    pub interrupted: bool,
    /// One of its `triggers` changed, or is about to.
    pub triggered: bool,
    /// Something that it depends on, directly or not, has yet to change.
    pub upstream_changing: bool,
    /// Like `upstream_changing`, for resources that live on the same machine.
    pub machine_changing: bool,
    /// For a kind that `sweeps`: at least the claims of the lexicon's other resources on its machine
    /// that start with one of its own and a `/`.
    pub nested_claims: Vec<String>,
    /// The output of commands marked `export` is being saved, so run them even where they could be spared.
    pub exporting: bool,
    pub machine: MachineOptions,
    /// Set under `lectern run`: plan this instead of converging.
    pub operation: Option<OperationCall>,
}

/// Adds the options that the public type cannot hold.
fn describe_further_options(options: &mut Schema) {
    let mut generator = SchemaSettings::default().with(|settings| settings.inline_subschemas = true).into_generator();
    if let Some(properties) = options.get_mut("properties") {
        properties["import"] = ImportRequest::json_schema(&mut generator).to_value();
        let about = "Like `upstream_changing`, for resources of the same lexicon.";
        properties["lexicon_changing"] = serde_json::json!({"description": about, "type": "boolean"});
        let about = "The kind's `state_version` when `recorded` was stored. Left out for the first.";
        properties["recorded_version"] = serde_json::json!({"description": about, "type": "integer"});
        let about = "Set under `lectern validate`, where only project files can be read and every secret is unknown.";
        properties["validating"] = serde_json::json!({"description": about, "type": "boolean"});
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct MachineOptions {
    pub name: String,
    pub local: bool,
    /// Whether commands use sudo unless the resource says otherwise.
    pub sudo: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, serde::Deserialize, JsonSchema)]
pub struct OperationCall {
    pub name: String,
    pub args: Json,
}
