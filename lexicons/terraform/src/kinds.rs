//! The two kinds, as they are declared.

use std::collections::BTreeMap;

use lectern_sdk::{Change, Json, Kind, Outcome, Plan, Result, Subject, Value, json, unknown};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::{ANYTHING, Config};
use crate::tool::Tool;
use crate::{apply, check, location, operations, outputs, plan};

const STATE_FILES: [&str; 2] = [".terraform", "*.tfstate*"];

/// A Terraform or OpenTofu directory and its state. Its outputs are those of the configuration.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("x-leaves-behind" = true))]
pub struct Root {
    /// The folder that holds the root's `.tf` files. With `source` or `generate` it is optional: its files are added to
    /// theirs, and it keeps the lock file and any local state.
    #[schemars(length(min = 1))]
    pub dir: Option<String>,
    /// A module to use as the root: a folder, a URL such as `git::https://host/repo.git//folder?ref=v1`, or
    /// `{ registry: NAME, version: VERSION }`.
    pub source: Option<Source>,
    /// Files to add to the root, by name. Each is text, or data for a name that ends in `.json`.
    #[serde(default)]
    pub generate: BTreeMap<String, Json>,
    /// Values for the root's variables, of any type. They win over `var_files`, `terraform.tfvars` and `TF_VAR_*`.
    #[serde(default)]
    pub vars: BTreeMap<String, Json>,
    /// Examples of variables, whose shape a preview uses while they are not known. They are never applied.
    #[serde(default)]
    pub stand_ins: BTreeMap<String, Json>,
    /// Variable files, in order. Like `dir`, each is relative to the file that declares the resource.
    #[serde(default)]
    pub var_files: Vec<String>,
    /// Settings that complete the root's `backend` block, as `-backend-config` would.
    #[serde(default)]
    pub backend: BTreeMap<String, Json>,
    /// The workspace, which is made when it does not exist. Default: `default`.
    #[schemars(pattern(r"^[A-Za-z0-9_][A-Za-z0-9_.-]*$"))]
    pub workspace: Option<String>,
    /// Addresses to limit the plan to, as `-target` would. One that matches nothing is an error.
    #[serde(default)]
    pub targets: Vec<String>,
    /// How long to wait for the state lock, such as `30s`; `false` leaves it to Terraform. Default: `5m`.
    /// A `-lock-timeout` in `TF_CLI_ARGS` wins.
    pub lock_timeout: Option<LockTimeout>,
    /// Further environment variables for Terraform and its providers. The lexicon never sees the secret ones.
    #[serde(default)]
    #[schemars(extend("additionalProperties" = {"type": ["string", "number", "boolean"]}))]
    pub env: BTreeMap<String, Json>,
    /// The program: `tofu`, `terraform`, `choudoufu` or a path. Default: `lexicons.terraform.config.binary`, else
    /// `tofu` if it is on PATH, else `terraform`.
    pub binary: Option<String>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
pub enum Source {
    Address(#[schemars(length(min = 1))] String),
    Registry { registry: String, version: Option<String> },
}

impl Source {
    /// The folder, unless it is to be downloaded. The host tells the two apart in the same way.
    pub fn local(&self) -> Option<&str> {
        let Self::Address(address) = self else { return None };
        let start = address.split('/').next().unwrap_or_default();
        let has_scheme = start.ends_with(':') && address[start.len()..].starts_with("//");
        let is_url =
            has_scheme || start.contains("::") || start.split_once('@').is_some_and(|(_, host)| host.contains(':'));
        (!is_url).then_some(address)
    }

    pub fn address(&self) -> &str {
        let (Self::Address(address) | Self::Registry { registry: address, .. }) = self;
        address
    }

    pub fn version(&self) -> Option<&str> {
        let Self::Registry { version, .. } = self else { return None };
        version.as_deref()
    }

    /// Each address is downloaded into a data directory of its own, so that no other is taken for it.
    pub fn data_folder(&self) -> String {
        crate::sha256(json!([self.address(), self.version()]).to_string())[..16].into()
    }
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum LockTimeout {
    Duration(#[schemars(pattern(r"^([0-9]+(ms|s|m|h))+$"))] String),
    Default(bool),
}

/// The outputs of a root that Lectern does not manage. Readers of a value that is not there yet are deferred.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Outputs {
    /// The folder that holds the root's `.tf` files, or just its `backend` block.
    #[schemars(length(min = 1))]
    dir: String,
    /// Settings that complete the root's `backend` block, as `-backend-config` would.
    #[serde(default)]
    backend: BTreeMap<String, Json>,
    /// The workspace to read. Default: `default`.
    #[schemars(pattern(r"^[A-Za-z0-9_][A-Za-z0-9_.-]*$"))]
    workspace: Option<String>,
    /// Values for variables that OpenTofu needs to reach the state: those in its backend or encryption settings.
    #[serde(default)]
    vars: BTreeMap<String, Json>,
    /// Further environment variables for Terraform. The lexicon never sees the secret ones.
    #[serde(default)]
    #[schemars(extend("additionalProperties" = {"type": ["string", "number", "boolean"]}))]
    env: BTreeMap<String, Json>,
    /// The program, as for `terraform.root`.
    binary: Option<String>,
}

impl Root {
    pub fn lock_timeout(&self) -> Option<&str> {
        match &self.lock_timeout {
            Some(LockTimeout::Duration(duration)) => Some(duration),
            Some(LockTimeout::Default(false)) => None,
            Some(LockTimeout::Default(true)) | None => Some("5m"),
        }
    }

    pub fn workspace(&self) -> &str {
        self.workspace.as_deref().unwrap_or("default")
    }

    /// False too where PATH decides.
    pub fn uses_terraform(&self, subject: &Subject) -> bool {
        let settings: Option<crate::Settings> = serde_json::from_value(subject.context().config.clone()).ok();
        let binary = self.binary.clone().or(settings.and_then(|settings| settings.binary));
        binary.is_some_and(|path| path.rsplit('/').next().unwrap_or("").starts_with("terraform"))
    }

    pub fn config(&self, subject: &Subject) -> Result<Config> {
        Config::load(subject, self, !self.uses_terraform(subject))
    }
}

/// The tool, or why nothing can be run yet. Only single variables can be stood in for.
async fn ready<'a>(root: &'a Root, subject: &'a Subject) -> Result<Result<Tool<'a>, String>> {
    if let Some(at) =
        subject.desired().unknown.iter().find(|at| !(at.starts_with("/vars/") || at.starts_with("/stand_ins/")))
    {
        let field = at.trim_start_matches('/').replace('/', ".");
        return Ok(Err(format!("`{field}` is not known until an upstream applies")));
    }
    check::reserved_variables(root)?;
    let mut tool = Tool::new(root, subject)?;
    if tool.config.layout.awaits_download {
        tool.download_source().await?;
        tool.is_at_head = tool.config.installed.is_empty();
    }
    Ok(tool.awaited().map_or(Ok(tool), Err))
}

impl Kind for Root {
    const NAME: &'static str = "root";

    fn manifest() -> Json {
        json!({
            "solo": true,
            "exclusive": true,
            "timeout": "3h",
            "paths": {"/dir": "location", "/source": "location", "/var_files/*": "content"},
            "withheld": ["/env"],
            "state_files": STATE_FILES,
            "operations": operations::manifest(),
        })
    }

    fn check_declaration(&self, subject: &Subject) -> Result<()> {
        check::declaration(self, subject)
    }

    fn claims(&self, subject: &Subject) -> Result<Vec<String>> {
        Ok(location::claims(self, subject, &self.config(subject)?))
    }

    fn sources(&self, subject: &Subject) -> Result<Vec<String>> {
        let config = self.config(subject)?;
        let noted = subject.recorded().and_then(|notes| notes.json["reads"].as_array());
        let has_unknown_files = ["/source", "/generate"].iter().any(|at| subject.desired().has_unknown(at));
        let unknown = has_unknown_files.then(|| ANYTHING.to_owned());
        let possible = [config.possible_sources(subject, noted), config.sources_in_variables(subject, self)?].concat();
        Ok([config.sources(subject)?, config.loaded_files(), possible, Vec::from_iter(unknown)].concat())
    }

    async fn plan(&self, subject: &Subject) -> Result<Plan> {
        let mut tool = match ready(self, subject).await? {
            Ok(tool) => tool,
            Err(reason) => return Ok(Plan::Hole(reason)),
        };
        let mut planned = match &subject.options().operation {
            Some(operation) => operations::plan(&mut tool, operation).await?,
            None => plan::plan(&mut tool).await?,
        };
        if let Plan::Change(change) = &mut planned {
            change.claims.extend(location::claims(self, subject, &tool.config));
            change.fingerprint = tool.config.fingerprint(subject)?;
        }
        Ok(planned)
    }

    async fn apply(&self, subject: &Subject, change: Change) -> Result<Outcome> {
        apply::apply(&mut Tool::new(self, subject)?, change).await
    }

    async fn outputs(&self, subject: &Subject) -> Result<Value> {
        match ready(self, subject).await? {
            Ok(mut tool) => outputs::last_applied(&mut tool).await,
            Err(_) => Ok(unknown().into()),
        }
    }
}

impl Outputs {
    fn root(&self) -> Root {
        Root {
            dir: Some(self.dir.clone()),
            backend: self.backend.clone(),
            workspace: self.workspace.clone(),
            vars: self.vars.clone(),
            env: self.env.clone(),
            binary: self.binary.clone(),
            ..Root::default()
        }
    }
}

impl Kind for Outputs {
    const NAME: &'static str = "outputs";

    fn manifest() -> Json {
        json!({"solo": true, "paths": {"/dir": "location"}, "withheld": ["/env"], "state_files": STATE_FILES})
    }

    fn check_declaration(&self, subject: &Subject) -> Result<()> {
        check::declaration(&self.root(), subject)
    }

    fn sources(&self, subject: &Subject) -> Result<Vec<String>> {
        self.root().config(subject)?.sources(subject)
    }

    async fn plan(&self, subject: &Subject) -> Result<Plan> {
        if subject.is_deleting() {
            return Ok(Change::keep().into());
        }
        let root = self.root();
        let mut tool = match ready(&root, subject).await? {
            Ok(tool) => tool,
            Err(reason) => return Ok(Plan::Hole(reason)),
        };
        let mut found = outputs::read(&mut tool).await?;
        if found.is_empty() {
            return Ok(Plan::Hole(format!("the root in {} has no outputs yet", self.dir)));
        }
        // Whoever manages the root may yet add any other name.
        found.insert("*".into(), unknown());
        let found = outputs::with_secrets_marked(&tool, Json::Object(found).into());
        let change = Change::keep().outputs(found).recorded(json!({}));
        Ok(Change { conditional: subject.options().upstream_changing, ..change }.into())
    }
}
