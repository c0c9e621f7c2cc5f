//! Access, as a manifest asks for it and as a user grants it. A grant is a subset of the request.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;

/// Everything that a lexicon may reach.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(transform = super::confinement::add_needs)]
pub struct Access {
    #[serde(skip_serializing_if = "is_default")]
    pub endpoints: BTreeMap<String, Endpoint>,
    #[serde(skip_serializing_if = "is_default")]
    pub commands: BTreeMap<String, CommandTemplate>,
    /// Variables that its local commands inherit, by name or as `PREFIX*`. The lexicon never sees them.
    #[serde(skip_serializing_if = "is_default")]
    pub variables: Vec<String>,
    /// Like `variables`, for credentials: their values are also scrubbed from replies.
    #[serde(skip_serializing_if = "is_default")]
    pub credentials: Vec<String>,
    /// Config fields that default to a variable, which the lexicon thus sees: field to variable.
    #[serde(skip_serializing_if = "is_default")]
    pub config_variables: BTreeMap<String, String>,
    /// Globs of project files that it may read, besides the paths that a declaration names.
    #[serde(skip_serializing_if = "is_default")]
    pub files: Vec<String>,
}

/// A read may be called at any time. A write may only appear as an effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Read,
    Write,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Endpoint {
    /// The default base URL.
    pub url: String,
    /// A variable that replaces the base URL.
    #[serde(default, skip_serializing_if = "is_default")]
    pub url_variable: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub credential: Option<Credential>,
    pub rules: Vec<Rule>,
}

/// How the broker attaches an endpoint's credential. The fields describe a token in one header, and no other scheme.
#[derive(Clone, Debug, PartialEq)]
pub struct Credential {
    /// The variable that holds it, unless the project binds it.
    pub variable: Option<String>,
    /// Such as `Authorization`.
    pub header: String,
    /// Such as `Bearer `.
    pub prefix: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "super::conditions::WrittenRule", into = "super::conditions::WrittenRule")]
pub struct Rule {
    pub access: Mode,
    pub methods: Vec<String>,
    /// Below the base URL. `*` is one segment, and a final `**` is any number. The conditions that a manifest writes
    /// under `when` follow a `?`, as JSON.
    pub path: String,
    pub loses_data: bool,
    pub allowance: Option<Allowance>,
}

/// A quota that rules with the same name share. A plan that exceeds it warns.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Allowance {
    /// What is counted, in the plural: `creates`.
    pub name: String,
    pub count: u32,
    /// The window in a word: `hour`.
    pub per: String,
}

/// A command whose argv and environment the host builds from typed slots.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CommandTemplate {
    pub access: Mode,
    /// What it does, in a few words.
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: String,
    /// Programs to look for on the user's PATH; the first one found is run.
    pub program: Vec<String>,
    /// A declared slot that names the program instead, when it is set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub program_slot: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub args: Vec<Word>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub slots: BTreeMap<String, Slot>,
    /// Variables to set. One whose slot is empty is left alone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, Word>,
    /// A declared slot whose object gives further variables.
    #[serde(default, skip_serializing_if = "is_default")]
    pub env_slot: Option<String>,
    /// The input or declared slot that is sent as standard input, which is otherwise closed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stdin_slot: Option<String>,
    /// The declared, base or workdir slot to run in. Otherwise the project's root, or the
    /// login directory on another machine.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cwd_slot: Option<String>,
    /// Runs on the resource's machine instead of locally.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_machine: bool,
    /// A declared slot whose boolean overrides the machine's `sudo`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sudo_slot: Option<String>,
    /// Holds a lock on the lexicon's cache directory while it runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub locks_cache: bool,
    /// On cancellation it is interrupted once and awaited, never killed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub never_kill: bool,
    /// The file extension under which `--export` saves its output.
    #[serde(default, skip_serializing_if = "is_default")]
    pub export: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub loses_data: bool,
}

/// One argument, or one variable's value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Word {
    Literal(String),
    Slot(SlotWord),
}

/// A slot's value between two literals: left out when the slot is empty or a false flag,
/// repeated for a list, and just the literals for a true flag.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SlotWord {
    pub slot: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub prefix: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub suffix: String,
    /// Left out when one of these variables of the command already holds the option in `prefix`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unless_in: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
#[schemars(transform = super::checks::add_checked_slots)]
pub enum Slot {
    /// A string from the lexicon, as one whole argument. It may start with a dash only behind a
    /// prefix or after a literal `--`.
    Text {
        /// A regular expression that the whole text must match.
        #[serde(default, skip_serializing_if = "is_default")]
        pattern: Option<String>,
        #[serde(default, skip_serializing_if = "is_default")]
        optional: bool,
    },
    /// Any number of texts.
    Texts {
        #[serde(default, skip_serializing_if = "is_default")]
        pattern: Option<String>,
    },
    /// A boolean from the lexicon; false unless given.
    Flag,
    /// A field of the user's own files; empty when unset. The lexicon supplies nothing.
    Declared {
        /// Pointers below `/with`, `/config` or `/args`; the first one set is used.
        from: Vec<String>,
        #[serde(default, rename = "as", skip_serializing_if = "is_default")]
        form: DeclaredForm,
        /// The end of the temporary file's name.
        #[serde(default, skip_serializing_if = "is_default")]
        suffix: String,
    },
    /// A body or a project file: standard input, or else the path of a private temporary file.
    Input {
        #[serde(default, skip_serializing_if = "is_default")]
        suffix: String,
        #[serde(default, skip_serializing_if = "is_default")]
        optional: bool,
    },
    /// The path of a host-owned file that commands share by slot name. It is written once, by a
    /// read command that `creates` it, and an effect that uses it is bound to that call.
    Artifact {
        #[serde(default, skip_serializing_if = "is_default")]
        creates: bool,
    },
    /// A private directory for this resource, kept between runs.
    Workdir {
        /// Pointers below `/with` or `/config`, or `/slots/NAME` of a flag. Other values there give another directory.
        #[serde(default, skip_serializing_if = "is_default")]
        per: Vec<String>,
    },
    /// A private directory for this lexicon, shared between resources and projects.
    Cache,
    /// The directory of the file that declares the resource; empty on another machine.
    Base,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DeclaredForm {
    /// The value itself. A sensitive one is refused as an argument.
    #[default]
    Text,
    /// A path from the project's root, made absolute when the command runs locally.
    Path,
    /// The path of a private temporary file that holds a string's text, or anything else as JSON.
    File,
}

impl Access {
    pub fn digest(&self) -> String {
        super::digest_json("lectern grant 1", &serde_json::json!(self))
    }
}
