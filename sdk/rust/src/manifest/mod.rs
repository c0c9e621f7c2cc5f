//! The manifest as types. `wit/manifest.schema.json` describes what each part means.
//!
//! Give an [`Access`] to [`Lexicon::asks_for`](crate::Lexicon::asks_for). Each type also converts into the JSON that it
//! stands for, so that the two ways of writing a manifest can be mixed.

/// Defines a builder around a JSON object.
macro_rules! builder {
    ($(#[$about:meta])* $name:ident) => {
        $(#[$about])*
        #[derive(Clone, Debug, PartialEq)]
        #[must_use]
        pub struct $name(crate::Json);

        impl From<$name> for crate::Json {
            fn from(built: $name) -> Self {
                built.0
            }
        }
    };
}

mod command;
mod credential;
mod endpoint;

pub use command::{Argument, Need, NeededPath, PathRead, Slot, Template};
pub use credential::{Basic, ClientCredentials, Credential, Header, JwtBearer, QueryParameter, SigV4};
pub use endpoint::{Endpoint, Graphql, Rule};

use crate::{Json, json};

fn with(mut object: Json, key: &str, value: impl Into<Json>) -> Json {
    object[key] = value.into();
    object
}

/// Adds a member to the map at `key`.
fn with_member(mut object: Json, key: &str, name: &str, value: impl Into<Json>) -> Json {
    object[key][name] = value.into();
    object
}

/// Adds an item to the list at `key`.
fn with_item(mut object: Json, key: &str, item: impl Into<Json>) -> Json {
    match &mut object[key] {
        Json::Array(items) => items.push(item.into()),
        absent => *absent = Json::Array(vec![item.into()]),
    }
    object
}

builder! {
    /// Everything that a lexicon may reach.
    Access
}

impl Default for Access {
    fn default() -> Self {
        Self::new()
    }
}

impl Access {
    pub fn new() -> Self {
        Self(json!({}))
    }

    pub fn endpoint(self, name: &str, endpoint: Endpoint) -> Self {
        Self(with_member(self.0, "endpoints", name, endpoint))
    }

    pub fn command(self, name: &str, template: Template) -> Self {
        Self(with_member(self.0, "commands", name, template))
    }

    /// A variable, or `PREFIX*`, that its local commands inherit.
    pub fn variable(self, name: &str) -> Self {
        Self(with_item(self.0, "variables", name))
    }

    /// Like [`Access::variable`], for one whose value is scrubbed from replies.
    pub fn credential_variable(self, name: &str) -> Self {
        Self(with_item(self.0, "credentials", name))
    }

    /// Has a config field default to a variable, which the lexicon thus sees.
    pub fn config_variable(self, field: &str, name: &str) -> Self {
        Self(with_member(self.0, "config_variables", field, name))
    }

    /// A glob of project files that it may read.
    pub fn files(self, glob: &str) -> Self {
        Self(with_item(self.0, "files", glob))
    }

    pub fn confine(self, need: Need) -> Self {
        Self(with_item(self.0, "confine", need))
    }
}

builder! {
    /// The rest of a kind's entry, for [`Kind::manifest`](crate::Kind::manifest).
    KindManifest
}

/// What the host does with a path in a declaration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PathRole {
    /// It is readable, and its bytes decide the resource.
    Content,
    /// It is readable.
    Location,
    /// It is replaced by the file's text, with its expressions evaluated.
    Template,
    /// It is on the resource's machine.
    Target,
}

impl Default for KindManifest {
    fn default() -> Self {
        Self::new()
    }
}

impl KindManifest {
    pub fn new() -> Self {
        Self(json!({}))
    }

    pub fn output(self, name: &str, meaning: &str) -> Self {
        Self(with_member(self.0, "outputs", name, meaning))
    }

    /// `field` is a pointer, in which `*` stands for every item.
    pub fn path(self, field: &str, role: PathRole) -> Self {
        Self(with_member(self.0, "paths", field, json!(role)))
    }

    /// A field that only commands need. Its sensitive parts reach the lexicon as keyed digests.
    pub fn withheld(self, field: &str) -> Self {
        Self(with_item(self.0, "withheld", field))
    }

    /// A name of the files and folders in which its tools keep state.
    pub fn state_file(self, name: &str) -> Self {
        Self(with_item(self.0, "state_files", name))
    }

    /// The default for a resource's `timeout`, such as `30m`.
    pub fn timeout(self, time: &str) -> Self {
        Self(with(self.0, "timeout", time))
    }

    /// It lives on a machine, and so takes the `machine` key.
    pub fn on_machine(self) -> Self {
        Self(with(self.0, "on_machine", true))
    }

    /// Each resource gets a call of its own.
    pub fn solo(self) -> Self {
        Self(with(self.0, "solo", true))
    }

    /// Its claims also conflict with those of the stack's other environments.
    pub fn exclusive(self) -> Self {
        Self(with(self.0, "exclusive", true))
    }

    /// It clears away what it does not know.
    pub fn sweeps(self) -> Self {
        Self(with(self.0, "sweeps", true))
    }

    /// An operation for `lectern run`, with the type of its arguments. `files` are those that name a file.
    pub fn operation<A: schemars::JsonSchema>(self, name: &str, description: &str, files: &[&str]) -> Self {
        let operation = json!({"description": description, "schema": crate::lexicon::schema::<A>(), "files": files});
        Self(with_member(self.0, "operations", name, operation))
    }
}

/// Whether a manifest holds something that a Lectern which reads only the first format does not understand.
pub(crate) fn needs_second_format(manifest: &Json) -> bool {
    fn members(map: &Json) -> impl Iterator<Item = &Json> {
        map.as_object().into_iter().flat_map(|map| map.values())
    }
    let is_new_rule = |rule: &Json| {
        let path = rule["path"].as_str().unwrap_or_default();
        rule.get("when").is_some() || path.contains("*:") || (path.len() > 1 && path.ends_with('/'))
    };
    let is_new_endpoint = |endpoint: &Json| {
        endpoint["credential"].get("scheme").is_some()
            || endpoint["rules"].as_array().into_iter().flatten().any(is_new_rule)
    };
    members(&manifest["access"]["endpoints"]).any(is_new_endpoint)
        || members(&manifest["kinds"]).any(|kind| kind.get("state_version").is_some())
}
