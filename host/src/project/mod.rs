//! The project file: YAML, expressions, expansion and the graph.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::model::{
    Json, LexiconSetting, LexiconSource, Lifecycle, Location, Machine, Manifest, Problems, Redactor, Result, Rollout,
    Value,
};

#[derive(Clone, Default)]
pub struct LoadOptions {
    /// The directory that holds the project file, or one below it.
    pub dir: PathBuf,
    pub environment: Option<String>,
    /// From `--var K=V`.
    pub vars: Vec<(String, String)>,
    /// Treats every secret as unknown and reads none, as `validate` does.
    pub without_secrets: bool,
    /// Learns each secret when it is first read.
    pub redactor: Redactor,
}

/// The directory at or above `dir` that holds a project file.
pub fn find_root(dir: &Path) -> Result<PathBuf> {
    todo!()
}

/// A project that has been read, but not yet checked against its lexicons.
pub struct Draft {}

impl Draft {
    /// Fails only when reading cannot go on; `link` reports all other problems together.
    pub fn read(options: &LoadOptions) -> Result<Self, Problems> {
        todo!()
    }

    pub fn root(&self) -> &Path {
        todo!()
    }

    /// Every lexicon that a kind or `lexicons:` names.
    pub fn lexicons(&self) -> Vec<LexiconSource> {
        todo!()
    }

    /// Checks kinds, fields and references, and builds the graph. `manifests` holds, by name,
    /// those of `lexicons()` that exist; `available` names every lexicon, for suggestions.
    pub fn link(self, manifests: &BTreeMap<String, Arc<Manifest>>, available: &[String]) -> Result<Project, Problems> {
        todo!()
    }
}

/// A valid project. It is `Send + Sync`.
pub struct Project {
    /// Absolute, with links resolved.
    pub root: PathBuf,
    pub stack: String,
    pub environment: String,
    /// With modules flattened, each after all of its `upstream`, and otherwise in a stable order.
    pub declarations: Vec<Declaration>,
    pub policies: Vec<Policy>,
}

/// A position in [`Project::declarations`].
pub type DeclarationIndex = usize;

/// One entry under `resources:`, before expansion.
pub struct Declaration {
    /// `db`; inside modules, `app.db` or `app[eu].db`.
    pub id: String,
    pub lexicon: String,
    /// Without the lexicon's name.
    pub kind: String,
    /// Its own and its modules'.
    pub tags: Vec<String>,
    /// All that it directly follows: `reads`, `triggers` and `depends_on`.
    pub upstream: Vec<DeclarationIndex>,
    /// Those whose outputs it uses, also through locals, templates, module inputs and machines.
    pub reads: Vec<DeclarationIndex>,
    /// Those of `reads` that `when`, `count`, `for_each` or its machines use.
    pub expansion_reads: Vec<DeclarationIndex>,
    pub triggers: Vec<DeclarationIndex>,
    pub lifecycle: Lifecycle,
    pub timeout: Option<Duration>,
    pub rollout: Option<Rollout>,
    /// Earlier ids (instances keep their key and machine) or whole addresses, with modules applied.
    pub moved_from: Vec<String>,
    /// The declaring file's directory from the project's root; `.` for the root itself.
    pub base: String,
}

/// One resource: a declaration with one key, on one machine. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Instance {
    pub declaration: DeclarationIndex,
    /// `id`, then `[key]`, then `@machine` unless that is `local`.
    pub address: String,
    pub machine: Arc<Machine>,
}

/// Something that may have to wait for an upstream to apply.
#[derive(Clone, Debug)]
pub enum Pending<T> {
    Known(T),
    /// With the reason, in words.
    Unknown(String),
}

/// The outputs known so far. Anything not set reads as unknown.
#[derive(Clone, Default)]
pub struct Outputs {}

impl Outputs {
    /// Says which instances a declaration has; their outputs start unknown.
    pub fn expanded(&mut self, declaration: DeclarationIndex, instances: &[Instance]) {
        todo!()
    }

    pub fn set(&mut self, instance: &Instance, outputs: Value) {
        todo!()
    }
}

pub struct Policy {
    pub name: String,
    /// A program and its arguments, run in the project's root.
    pub command: Vec<String>,
    pub timeout: Duration,
}

impl Project {
    /// A declaration's instances in a stable order; none when `when` is false. Unknown while its
    /// keys, its condition or anything about its machines is.
    pub fn expand(&self, declaration: DeclarationIndex, outputs: &Outputs) -> Result<Pending<Vec<Instance>>, Problems> {
        todo!()
    }

    /// An instance's `with:` as an object: evaluated, checked against the kind's schema as far as
    /// it is known, and with each path treated as its `PathRole` says.
    pub fn resolve(&self, instance: &Instance, outputs: &Outputs) -> Result<Value, Problems> {
        todo!()
    }

    /// The place of a field under `with:`, or of the nearest thing around it that was written.
    pub fn locate(&self, declaration: DeclarationIndex, field: Option<&str>) -> Location {
        todo!()
    }

    /// Secret-free notes from which `restore` can compute `desired`'s sensitive parts after the
    /// declaration is gone. Null when there are none.
    pub fn recipe(&self, instance: &Instance, desired: &Value) -> Json {
        todo!()
    }

    /// Puts the sensitive parts back into a recorded declaration. One that can no longer be
    /// computed becomes unknown.
    pub fn restore(&self, declaration: &Value, recipe: &Json, outputs: &Outputs) -> Value {
        todo!()
    }

    /// The machine of this name, or none if the project no longer has one.
    pub fn machine(&self, name: &str, outputs: &Outputs) -> Result<Pending<Option<Arc<Machine>>>, Problems> {
        todo!()
    }

    /// The declarations whose outputs the machines use.
    pub fn machine_reads(&self) -> Vec<DeclarationIndex> {
        todo!()
    }

    /// The project's `outputs:`.
    pub fn outputs(&self, outputs: &Outputs) -> Result<BTreeMap<String, Value>, Problems> {
        todo!()
    }

    /// The declarations whose outputs the project's `outputs:` use.
    pub fn output_reads(&self) -> Vec<DeclarationIndex> {
        todo!()
    }

    /// Also answers, with defaults, for a lexicon that the project does not mention.
    pub fn lexicon_source(&self, name: &str) -> LexiconSource {
        todo!()
    }

    /// Also answers, with defaults, for a lexicon that the project does not mention.
    pub fn lexicon_setting(&self, name: &str) -> Result<LexiconSetting, Problems> {
        todo!()
    }

    /// `state.url`, if set.
    pub fn state_url(&self) -> Result<Option<String>, Problems> {
        todo!()
    }

    /// The absolute paths of the files that back secrets.
    pub fn secret_files(&self) -> Vec<PathBuf> {
        todo!()
    }
}
