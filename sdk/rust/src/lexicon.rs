//! Defining kinds, and gathering them into a lexicon with its manifest.

use std::collections::BTreeMap;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::manifest::{Access, needs_second_format};
pub use crate::wit::exports::lectern::lexicon::reconciler::Inspection;
use crate::{Change, Json, Outcome, Plan, Problem, Result, Subject, Value, json, unknown};

/// A kind of resource. The type is its `with:` fields, and its doc comments describe them.
#[allow(async_fn_in_trait)] // Guests have one thread, so no future needs to be `Send`.
pub trait Kind: DeserializeOwned + JsonSchema + 'static {
    const NAME: &'static str;

    /// The version of what it records. Raise it when that changes its shape, and teach [`Kind::upgrade_record`] the step.
    const STATE_VERSION: u32 = 1;

    /// Turns a record of `version` into one of the next. The SDK takes each step before any other function sees it.
    fn upgrade_record(version: u32, _recorded: Value) -> Result<Value> {
        Err(Problem::failed(format!("this release of the lexicon cannot read a record of state version {version}")))
    }

    /// Further fields of the kind's manifest entry, such as `outputs` and `paths`: a
    /// [`KindManifest`](crate::manifest::KindManifest), or the same as JSON.
    fn manifest() -> Json {
        json!({})
    }

    /// Refuses what the schema cannot, without a live read. It runs under `lectern validate` and before each `plan`,
    /// but never for a deletion, so that a stricter check cannot keep an old resource from being removed.
    fn check_declaration(&self, _subject: &Subject) -> Result<()> {
        Ok(())
    }

    /// Values by field name, which `lectern validate` uses while those fields are unknown, so as to check the others.
    /// No check of another field may depend on them.
    fn stand_ins() -> Json {
        json!({})
    }

    /// The real-world names that the resource holds. Two holders conflict, and a name passed on is a move.
    fn claims(&self, _subject: &Subject) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Project files and folders that decide the resource besides those it names, for `--since`.
    fn sources(&self, _subject: &Subject) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Observes, compares, and spells out every write.
    async fn plan(&self, subject: &Subject) -> Result<Plan>;

    /// By default, performs the effects in order and reports what the plan expected.
    async fn apply(&self, subject: &Subject, change: Change) -> Result<Outcome> {
        subject.perform_all(&change).await?;
        Ok(change.expected)
    }

    /// Current outputs. By default those of a plan, provided that it has nothing to change.
    async fn outputs(&self, subject: &Subject) -> Result<Value> {
        Ok(match self.plan(subject).await? {
            Plan::Change(change) if change.is_keep() => change.expected.outputs,
            _ => unknown().into(),
        })
    }
}

/// A live object that carries this stack's ownership marker.
#[derive(Clone, Debug, PartialEq)]
pub struct Owned {
    pub kind: String,
    pub claim: String,
    /// Enough of a declaration, with `recorded`, to plan its deletion.
    pub declaration: Value,
    pub recorded: Value,
}

type Task<T> = LocalBoxFuture<'static, Result<T>>;
type Discover = Box<dyn Fn(Subject) -> Task<Vec<Owned>>>;
type Convert = Box<dyn Fn(Subject, String) -> Task<Json>>;

/// A [`Kind`] with its type erased.
#[derive(Clone, Copy)]
pub(crate) struct Handlers {
    describe: fn() -> Json,
    state_version: u32,
    upgrade_record: fn(u32, Value) -> Result<Value>,
    pub inspect: fn(&Subject) -> Result<Inspection>,
    pub plan: fn(Subject) -> Task<Plan>,
    pub apply: fn(Subject, Change) -> Task<Outcome>,
    pub outputs: fn(Subject) -> Task<Value>,
}

pub struct Lexicon {
    manifest: Json,
    config: Option<fn() -> Json>,
    access: Option<Box<dyn Fn() -> Json>>,
    /// What kinds add to `access`.
    pub(crate) further_access: Vec<fn(&mut Json)>,
    kinds: BTreeMap<&'static str, Handlers>,
    pub(crate) discover: Option<Discover>,
    pub(crate) convert: Option<Convert>,
}

impl Lexicon {
    pub fn new(name: &str, version: &str, description: &str) -> Self {
        let manifest = json!({"format": 1, "name": name, "version": version, "description": description});
        let (further_access, kinds) = Default::default();
        Self { manifest, config: None, access: None, further_access, kinds, discover: None, convert: None }
    }

    pub fn kind<K: Kind>(mut self) -> Self {
        let handlers = Handlers {
            describe: describe::<K>,
            state_version: K::STATE_VERSION,
            upgrade_record: K::upgrade_record,
            inspect: inspect::<K>,
            plan: |subject| plan::<K>(subject).boxed_local(),
            apply: |subject, change| async move { subject.spec::<K>()?.apply(&subject, change).await }.boxed_local(),
            outputs: |subject| outputs::<K>(subject).boxed_local(),
        };
        self.kinds.insert(K::NAME, handlers);
        self
    }

    /// The type of `lexicons.NAME.config`.
    pub fn config<C: JsonSchema>(self) -> Self {
        Self { config: Some(schema::<C>), ..self }
    }

    /// The access to ask for.
    pub fn asks_for(self, access: fn() -> Access) -> Self {
        Self { access: Some(Box::new(move || access().into())), ..self }
    }

    /// [`Lexicon::asks_for`], as the JSON of `wit/manifest.schema.json`.
    pub fn access(self, access: fn() -> Json) -> Self {
        Self { access: Some(Box::new(access)), ..self }
    }

    /// Sets the manifest's format. Forms, approved reads, and gaps in headers, from headers or over several segments need
    /// format 2, which has an older Lectern ask to be upgraded. It is set for you if the manifest itself needs it.
    pub fn format(mut self, format: u32) -> Self {
        self.manifest["format"] = format.into();
        self
    }

    /// Supports `--prune`: lists what the stack owns, in an order safe to delete in.
    pub fn discover<F: Future<Output = Result<Vec<Owned>>> + 'static>(mut self, discover: fn(Subject) -> F) -> Self {
        self.manifest["discovers"] = true.into();
        Self { discover: Some(Box::new(move |scope| discover(scope).boxed_local())), ..self }
    }

    /// Supports `lectern import` of `what`. The answer follows `wit/conversion.schema.json`.
    pub fn convert<F: Future<Output = Result<Json>> + 'static>(
        mut self,
        what: &str,
        convert: fn(Subject, String) -> F,
    ) -> Self {
        self.manifest["converts"] = what.into();
        Self { convert: Some(Box::new(move |scope, path| convert(scope, path).boxed_local())), ..self }
    }

    pub fn manifest(&self) -> Json {
        let mut manifest = self.manifest.clone();
        manifest["kinds"] = self.kinds.iter().map(|(name, kind)| (*name, (kind.describe)())).collect();
        if let Some(config) = self.config {
            manifest["config"] = config();
        }
        if let Some(access) = &self.access {
            manifest["access"] = access();
        }
        self.further_access.iter().for_each(|add| add(&mut manifest["access"]));
        if manifest["format"] == 1 && needs_second_format(&manifest) {
            manifest["format"] = 2.into();
        }
        manifest
    }

    /// Those of a new subject's kind, once its record is of the version that they know.
    pub(crate) fn handlers(&self, subject: &mut Subject) -> Result<Handlers> {
        let kind = subject.kind();
        let handlers = self.kinds.get(kind.as_str());
        let handlers = *handlers.ok_or_else(|| Problem::invalid(format!("this lexicon has no kind `{kind}`")))?;
        for version in subject.options().recorded_version.unwrap_or(1)..handlers.state_version {
            subject.map_record(|recorded| (handlers.upgrade_record)(version, recorded))?;
        }
        Ok(handlers)
    }
}

pub(crate) fn schema<T: JsonSchema>() -> Json {
    let settings =
        schemars::generate::SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

fn describe<K: Kind>() -> Json {
    let (mut kind, schema) = (K::manifest(), schema::<K>());
    if let (None, Some(description)) = (kind.get("description"), schema.get("description")) {
        kind["description"] = description.clone();
    }
    kind["schema"] = schema;
    if K::STATE_VERSION != 1 {
        kind["state_version"] = K::STATE_VERSION.into();
    }
    kind
}

/// The spec, or none while it waits for a value that it cannot hold as unknown.
fn known_spec<K: Kind>(subject: &Subject) -> Result<Option<K>> {
    let stand_ins = if subject.options().validating { K::stand_ins() } else { Json::Null };
    match subject.spec_with(&stand_ins) {
        Err(problem) if subject.desired().has_unknown(problem.field.as_deref().unwrap_or("")) => Ok(None),
        spec => spec.map(Some),
    }
}

fn inspect<K: Kind>(subject: &Subject) -> Result<Inspection> {
    let Some(spec) = known_spec::<K>(subject)? else {
        return Ok(Inspection { claims: Vec::new(), sources: Vec::new() });
    };
    let claims = spec.claims(subject)?;
    // At other times the host needs the claims even of a declaration that is at fault, to spare what it names.
    if subject.options().validating {
        spec.check_declaration(subject)?;
    }
    Ok(Inspection { claims, sources: spec.sources(subject)? })
}

async fn plan<K: Kind>(subject: Subject) -> Result<Plan> {
    let Some(spec) = known_spec::<K>(&subject)? else {
        let fields: Vec<_> = subject
            .desired()
            .unknown
            .iter()
            .map(|at| format!("`{}`", at.trim_start_matches('/').replace('/', ".")))
            .collect();
        return Ok(Plan::Hole(format!("not known until an upstream applies: {}", fields.join(", "))));
    };
    if !subject.is_deleting() {
        spec.check_declaration(&subject)?;
    }
    let mut plan = spec.plan(&subject).await?;
    if let Plan::Change(change) = &mut plan
        && change.claims.is_empty()
    {
        change.claims = spec.claims(&subject)?;
    }
    Ok(plan)
}

async fn outputs<K: Kind>(subject: Subject) -> Result<Value> {
    match known_spec::<K>(&subject)? {
        Some(spec) => spec.outputs(&subject).await,
        None => Ok(unknown().into()),
    }
}
