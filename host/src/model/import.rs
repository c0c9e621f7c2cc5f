//! What `lectern import` asks a lexicon, and its answer. The doc comments become parts of the schemas in `wit/`.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use super::Json;

/// Set for `convert`: what the user asked to import.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct ImportRequest {
    pub source: ImportSource,
    /// The one project of the live system to read.
    pub project: Option<String>,
    /// The remote of the git repository that holds the path, without any user or password.
    pub repository: Option<String>,
    /// That remote's default branch, if the clone knows it.
    pub default_branch: Option<String>,
    /// The ids that the project has already.
    pub declared: Vec<String>,
    /// The names that it has under `vars`, `locals` and `secrets`.
    pub names: Vec<String>,
    /// Further files and folders to read, from the project's root, by the names that the user gave to `--input`.
    pub inputs: BTreeMap<String, String>,
    /// Why earlier answers were invalid, by the entry's origin, or by the path of a file that an entry names. The
    /// host asks again for as long as this grows, so that the lexicon can leave those parts out.
    pub refused: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ImportSource {
    /// The user named the path.
    #[default]
    Path,
    /// The user named nothing, and the path is the working directory.
    Unspecified,
    /// The user asked for the live system.
    Live,
}

/// Another tool's configuration, or a live system, as parts of a project file.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Import {
    pub vars: BTreeMap<String, Json>,
    pub locals: BTreeMap<String, Json>,
    pub machines: BTreeMap<String, Json>,
    /// As written under `environments:`.
    pub environments: BTreeMap<String, Json>,
    pub secrets: BTreeMap<String, Json>,
    /// Declarations by id, as written under `resources:`, with paths relative to the project's root. Where the
    /// option `adopt` is set and none of them has `lifecycle.adopt`, the host gives it to all.
    pub resources: BTreeMap<String, Json>,
    /// What could not be carried over, and what the user must still supply.
    pub notes: Vec<String>,
    /// It was read from the live system instead of the path.
    pub live: bool,
    /// New module files, by their paths from the project's root. A path must be free, and end in `.yaml`.
    pub modules: BTreeMap<String, ImportedModule>,
    /// The order in which to write a map's keys, by a JSON pointer such as `/resources`.
    pub order: BTreeMap<String, Vec<String>>,
    /// Where an entry comes from, by a pointer such as `/resources/web`. It is written as a comment.
    pub origins: BTreeMap<String, String>,
    pub share: Option<ConvertedShare>,
}

/// The sections of a module's file, with paths relative to it, and its own `order` and `origins`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ImportedModule {
    pub inputs: BTreeMap<String, Json>,
    pub locals: BTreeMap<String, Json>,
    pub resources: BTreeMap<String, Json>,
    pub outputs: BTreeMap<String, Json>,
    pub order: BTreeMap<String, Vec<String>>,
    pub origins: BTreeMap<String, String>,
}

/// How much was carried over.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ConvertedShare {
    pub converted: u32,
    pub total: u32,
    /// What is counted, such as `tasks`.
    pub of: String,
}

/// The variables, secrets, resources and notes of a lexicon's answer to `convert`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Conversion {
    pub vars: BTreeMap<String, Json>,
    pub secrets: BTreeMap<String, Json>,
    /// Declarations by id, as written under `resources:`, with paths relative to the project's root.
    pub resources: BTreeMap<String, Json>,
    /// What could not be carried over, and what the user must still supply.
    pub notes: Vec<String>,
}

impl From<Import> for Conversion {
    fn from(Import { vars, secrets, resources, mut notes, locals, machines, modules, .. }: Import) -> Self {
        if !(locals.is_empty() && machines.is_empty() && modules.is_empty()) {
            notes.push("its locals, machines and modules are missing here; `lectern import` writes them".into());
        }
        Self { vars, secrets, resources, notes }
    }
}

/// The schema is that of the whole answer.
impl JsonSchema for Conversion {
    fn schema_name() -> Cow<'static, str> {
        "Conversion".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Import::json_schema(generator)
    }
}
