//! One resource, and everything that can be done on its behalf.

use std::rc::Rc;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::objects::Custody;
use crate::value::{escape, is_unknown, overlaps};
use crate::wit::lectern::lexicon::broker;
pub use crate::wit::lectern::lexicon::broker::Child;
use crate::wit::lectern::lexicon::types::Call;
use crate::{Change, Command, File, Intent, Json, Problem, Reply, Result, Value, batch};

/// The run that a resource is part of.
#[derive(Debug)]
pub struct Context {
    pub stack: String,
    pub environment: String,
    /// The name that the project gives this lexicon.
    pub lexicon: String,
    /// `lexicons.NAME.config`.
    pub config: Json,
}

/// A resource's circumstances; `wit/options.schema.json` explains each.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Options {
    pub adopt: bool,
    pub ignore: Vec<String>,
    pub created: bool,
    pub declaration_changed: bool,
    pub interrupted: bool,
    pub triggered: bool,
    pub upstream_changing: bool,
    pub machine_changing: bool,
    pub lexicon_changing: bool,
    pub nested_claims: Vec<String>,
    /// For a kind that tracks objects: what the host has decided about them.
    pub custody: Custody,
    pub exporting: bool,
    /// Set under `lectern validate`, where only project files can be read and every secret is unknown.
    pub validating: bool,
    pub machine: Machine,
    pub operation: Option<Operation>,
    /// For [`Lexicon::convert`](crate::Lexicon::convert): what the user asked to import.
    pub import: Import,
    /// The state version of the record as it is stored. None for the first.
    pub recorded_version: Option<u32>,
}

/// `wit/options.schema.json` explains each field.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Import {
    pub source: ImportSource,
    pub project: Option<String>,
    pub repository: Option<String>,
    pub default_branch: Option<String>,
    pub declared: Vec<String>,
    pub names: Vec<String>,
    pub inputs: std::collections::BTreeMap<String, String>,
    pub refused: std::collections::BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ImportSource {
    /// The user named the path.
    #[default]
    Path,
    /// The user named nothing, and the path is the working directory.
    Unspecified,
    /// The user asked for the live system.
    Live,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Machine {
    pub name: String,
    pub local: bool,
    pub sudo: bool,
}

#[derive(Debug, Deserialize)]
pub struct Operation {
    pub name: String,
    pub args: Json,
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Subject(Rc<Inner>);

struct Inner {
    handle: broker::Subject,
    context: Rc<Context>,
    desired: Value,
    recorded: Option<Value>,
    options: Options,
}

impl Subject {
    pub(crate) fn new(handle: broker::Subject, context: Rc<Context>) -> Self {
        let options = serde_json::from_str(&handle.options()).expect("the host's options follow their schema");
        let (desired, recorded) = (handle.desired().into(), handle.recorded().map(Into::into));
        Self(Rc::new(Inner { handle, context, desired, recorded, options }))
    }

    pub(crate) fn map_record(&mut self, change: impl FnOnce(Value) -> Result<Value>) -> Result<()> {
        let inner = Rc::get_mut(&mut self.0).expect("a subject is not shared before its kind sees it");
        inner.recorded = inner.recorded.take().map(change).transpose()?;
        Ok(())
    }

    pub(crate) fn handle(&self) -> &broker::Subject {
        &self.0.handle
    }

    pub fn address(&self) -> String {
        self.handle().address()
    }

    /// Without the lexicon's name.
    pub fn kind(&self) -> String {
        self.handle().kind()
    }

    pub fn intent(&self) -> Intent {
        self.handle().intent()
    }

    /// Whether the resource is to be deleted instead of converged.
    pub fn is_deleting(&self) -> bool {
        self.intent() != Intent::Converge
    }

    pub fn context(&self) -> &Context {
        &self.0.context
    }

    pub fn desired(&self) -> &Value {
        &self.0.desired
    }

    /// What the last apply or checkpoint recorded.
    pub fn recorded(&self) -> Option<&Value> {
        self.0.recorded.as_ref()
    }

    pub fn options(&self) -> &Options {
        &self.0.options
    }

    /// Whether `lifecycle.ignore` covers the field at `pointer`.
    pub fn ignores(&self, pointer: &str) -> bool {
        self.options().ignore.iter().any(|ignored| ignored.len() <= pointer.len() && overlaps(ignored, pointer))
    }

    /// The declaration as a typed spec. Only [`Input`](crate::Input) and JSON fields can be unknown.
    pub fn spec<T: DeserializeOwned>(&self) -> Result<T> {
        self.spec_with(&Json::Null)
    }

    /// [`Subject::spec`], with the fields of `stand_ins` in place of those that are unknown.
    pub(crate) fn spec_with<T: DeserializeOwned>(&self, stand_ins: &Json) -> Result<T> {
        let mut fields = self.desired().with_unknown_markers();
        for (name, stand_in) in stand_ins.as_object().into_iter().flatten() {
            if let Some(field) = fields.get_mut(name).filter(|field| is_unknown(field)) {
                field.clone_from(stand_in);
            }
        }
        serde_path_to_error::deserialize(fields).map_err(|error| {
            let pointer: String = error
                .path()
                .iter()
                .map(|segment| format!("/{}", escape(segment.to_string().trim_matches(['[', ']']))))
                .collect();
            // serde quotes the value that it refuses.
            let cause = if self.desired().has_sensitive(&pointer) {
                "the sensitive value does not fit".into()
            } else {
                error.inner().to_string()
            };
            Problem::invalid(format!("`{}`: {cause}", error.path())).field(pointer)
        })
    }

    /// What a sensitive string becomes in [`Subject::recorded`], given its bytes.
    pub fn keyed_digest(&self, data: impl AsRef<[u8]>) -> String {
        self.handle().keyed_digest(data.as_ref())
    }

    /// A project file, or none if it does not exist.
    pub fn read_file(&self, path: &str) -> Result<Option<Vec<u8>>> {
        self.handle().read_file(path)
    }

    /// A project path and what may be read under it, down to `depth` levels.
    pub fn walk(&self, path: &str, depth: Option<u32>, hash: bool) -> Result<Vec<File>> {
        self.handle().walk(path, depth, hash)
    }

    /// Makes a read call. Any status or exit code is a reply.
    pub async fn query(&self, call: impl Into<Call>) -> Result<Reply> {
        batch::query(self.clone(), call.into()).await
    }

    /// Has the host carry out one approved effect. Any status or exit code is a reply.
    pub async fn perform(&self, effect: u32) -> Result<Reply> {
        batch::perform(self.clone(), effect).await
    }

    /// Performs all of a change's effects in order, and fails at the first that does not succeed.
    pub async fn perform_all(&self, change: &Change) -> Result<Vec<Reply>> {
        let queued: Vec<_> = (0..)
            .zip(&change.effects)
            .map(|(position, effect)| (effect, batch::perform(self.clone(), position)))
            .collect();
        let mut replies = Vec::new();
        for (effect, reply) in queued {
            let reply = reply.await?;
            if !effect.succeeded(&reply) {
                return Err(effect.failure(&reply));
            }
            replies.push(reply);
        }
        Ok(replies)
    }

    /// Starts a long read command. Reading it holds up the batch, so mark the kind `solo`.
    pub fn spawn(&self, command: &Command) -> Result<Child> {
        self.handle().spawn(command)
    }

    /// Like [`Subject::spawn`], for an approved effect.
    pub fn start(&self, effect: u32) -> Result<Child> {
        self.handle().start(effect)
    }

    /// Sleeps while the batch's other resources go on. Fails when the run is cancelled.
    pub async fn wait(&self, milliseconds: u32, reason: &str) -> Result<()> {
        batch::sleep(self.clone(), milliseconds, reason.into()).await
    }

    pub fn note(&self, message: &str) {
        self.handle().note(message);
    }

    pub fn warn(&self, message: &str) {
        self.handle().warn(message);
    }

    /// Durably records what exists so far, such as the id that a create returned.
    pub fn checkpoint(&self, recorded: impl Into<Value>) -> Result<()> {
        self.handle().checkpoint(&recorded.into().into())
    }
}
