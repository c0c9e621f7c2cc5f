//! The two kinds, and their fields.

use std::collections::BTreeMap;
use std::time::Duration;

use lectern_sdk::{Action, Change, Intent, Json, Kind, Outcome, Plan, Problem, Result, Subject, json, unknown};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::declared::Declared;
use crate::{apply, files, plan, secret};

const DEFAULT_WAIT: Duration = Duration::from_secs(5 * 60);

#[derive(Default, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Config {
    /// The only namespaces that `--prune` looks in, for a credential that cannot list the whole cluster.
    pub prune_namespaces: Option<Vec<String>>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Settings {
    /// The namespace of the objects that name none. Without it, that is `default`.
    pub namespace: Option<String>,
    /// Takes over fields that another manager has set to other values.
    #[serde(default)]
    pub force_conflicts: bool,
    /// Deletes an object and creates it again when a field that cannot be updated changes.
    #[serde(default)]
    pub recreate: bool,
    /// Lets a Namespace or a CustomResourceDefinition be deleted with objects in it that Lectern did not create.
    #[serde(default)]
    pub delete_contents: bool,
    /// Whether an apply waits until the objects are ready.
    #[serde(default = "yes")]
    pub wait: bool,
    /// By kind, the condition that makes an object ready, such as `{ Gateway: Programmed }`.
    #[serde(default)]
    pub wait_for: BTreeMap<String, String>,
    /// How long an apply waits in all, for objects to be ready or gone. The default is `5m`.
    wait_timeout: Option<String>,
}

fn yes() -> bool {
    true
}

impl Settings {
    pub fn wait_timeout(&self) -> Result<Duration> {
        self.wait_timeout.as_deref().map_or(Ok(DEFAULT_WAIT), humantime::parse_duration).map_err(|error| {
            Problem::invalid(format!("`wait_timeout`: {error}")).field("/wait_timeout").hint("write it like `90s`")
        })
    }

    fn check(&self, objects: &[Declared]) -> Result<()> {
        self.wait_timeout()?;
        match self.wait_for.keys().find(|kind| objects.iter().all(|object| object.kind != **kind)) {
            Some(kind) => {
                Err(Problem::invalid(format!("`wait_for` names `{kind}`, and no object here is of that kind"))
                    .field("/wait_for"))
            }
            None => Ok(()),
        }
    }

    /// A guess where only the server knows whether a kind has namespaces. A plan gives the real claims.
    fn claims(&self, subject: &Subject, objects: impl FnOnce() -> Result<Vec<Declared>>) -> Result<Vec<String>> {
        let objects = match subject.intent() {
            Intent::Converge => objects()?,
            // With them the host uses today's settings, but a deletion must not depend on the files.
            Intent::Destroy => objects().unwrap_or_default(),
            Intent::Remove => Vec::new(),
        };
        let claim = |object: &Declared| object.id(self, object.seems_namespaced(&objects)).to_string();
        let mut claims: Vec<_> = objects.iter().map(claim).collect();
        claims.sort();
        Ok(claims)
    }
}

/// One Kubernetes object, written in the project file.
#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields, extend("x-tracks-objects" = true))]
pub struct Object {
    /// The object, with its `apiVersion`, `kind` and `metadata.name`.
    #[schemars(with = "serde_json::Map<String, Json>")]
    #[expect(dead_code, reason = "it is read with its marks, from the subject")]
    manifest: Json,
    /// The keys of a Secret whose values are not secret, and so need not come from `secrets`.
    #[serde(default)]
    plain_keys: Vec<String>,
    #[serde(flatten)]
    settings: Settings,
}

impl Object {
    /// None while it is not known which object it is.
    fn objects(&self, subject: &Subject) -> Result<Option<Vec<Declared>>> {
        let Some(mut object) = Declared::inline(subject.desired())? else { return Ok(None) };
        if object.is_secret() {
            secret::show_plain_values(&mut object.body, subject.desired(), &self.plain_keys);
        }
        Ok(Some(vec![object]))
    }
}

impl Kind for Object {
    const NAME: &str = "object";

    fn manifest() -> Json {
        json!({"outputs": {
            "name": "Its name.",
            "namespace": "Its namespace, or null.",
            "uid": "The id that the server gave it.",
            "status": "Its `status`, once it is ready.",
        }})
    }

    fn check_declaration(&self, subject: &Subject) -> Result<()> {
        let Some(objects) = self.objects(subject)? else { return Ok(()) };
        if objects.iter().any(Declared::is_secret) {
            secret::refuse_plain_values(subject.desired(), &self.plain_keys)?;
        }
        self.settings.check(&objects)
    }

    fn claims(&self, subject: &Subject) -> Result<Vec<String>> {
        self.settings.claims(subject, || Ok(self.objects(subject)?.unwrap_or_default()))
    }

    async fn plan(&self, subject: &Subject) -> Result<Plan> {
        let Some(objects) = (if subject.is_deleting() { Some(Vec::new()) } else { self.objects(subject)? }) else {
            return Ok(Plan::Hole("its kind, name or namespace is not known until an upstream applies".into()));
        };
        let (change, observed) = plan::plan(subject, &self.settings, objects).await?;
        let Some(object) = observed.first() else { return Ok(change.into()) };
        let live = object.live.as_ref().unwrap_or(&Json::Null);
        let is_same_object = !live.is_null() && change.action != Action::Replace;
        let outputs = json!({
            "name": object.target.id.name,
            "namespace": object.target.id.namespace,
            "uid": if is_same_object { live["metadata"]["uid"].clone() } else { unknown() },
            "status": if change.is_keep() { live["status"].clone() } else { unknown() },
        });
        Ok(change.outputs(outputs).into())
    }

    async fn apply(&self, subject: &Subject, change: Change) -> Result<Outcome> {
        let applied = apply::apply(subject, &self.settings, &change).await?;
        let Some(live) = applied.first() else { return Ok(change.expected) };
        let metadata = &live["metadata"];
        let (name, namespace) = (&metadata["name"], &metadata["namespace"]);
        let outputs = json!({"name": name, "namespace": namespace, "uid": metadata["uid"], "status": live["status"]});
        Ok(Outcome { outputs: outputs.into(), ..change.expected })
    }
}

/// The Kubernetes objects in a file or folder of manifests.
#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields, extend("x-tracks-objects" = true))]
pub struct Manifests {
    /// A YAML or JSON file, or a folder of `*.yaml`, `*.yml` and `*.json` files.
    path: String,
    /// Reads the folder's subfolders too.
    #[serde(default)]
    recursive: bool,
    #[serde(flatten)]
    settings: Settings,
}

impl Manifests {
    fn objects(&self, subject: &Subject) -> Result<Vec<Declared>> {
        files::read(subject, &self.path, self.recursive).map_err(|problem| problem.field("/path"))
    }
}

impl Kind for Manifests {
    const NAME: &str = "manifests";

    fn manifest() -> Json {
        json!({
            "paths": {"/path": "content"},
            "outputs": {"objects": "The names of its objects, such as `Deployment.apps/shop/web`."},
        })
    }

    fn check_declaration(&self, subject: &Subject) -> Result<()> {
        // A plan checks them itself, and so reads the files only once.
        if subject.options().validating { self.settings.check(&self.objects(subject)?) } else { Ok(()) }
    }

    fn claims(&self, subject: &Subject) -> Result<Vec<String>> {
        self.settings.claims(subject, || self.objects(subject))
    }

    async fn plan(&self, subject: &Subject) -> Result<Plan> {
        let mut objects = Vec::new();
        if !subject.is_deleting() {
            objects = self.objects(subject)?;
            self.settings.check(&objects)?;
        }
        let (change, _) = plan::plan(subject, &self.settings, objects).await?;
        let outputs = json!({"objects": change.claims});
        Ok(change.outputs(outputs).into())
    }

    async fn apply(&self, subject: &Subject, change: Change) -> Result<Outcome> {
        apply::apply(subject, &self.settings, &change).await?;
        Ok(change.expected)
    }
}
