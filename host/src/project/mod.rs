//! The project file: YAML, expressions, expansion and the graph.

mod conform;
mod document;
mod editor;
mod eval;
mod expand;
mod expression;
mod graph;
mod jinja;
mod lexicon;
mod limits;
mod link;
mod load;
mod lookup;
mod machine;
mod module;
mod node;
mod outline;
mod outputs;
mod paths;
mod policy;
mod recipe;
mod resolve;
mod resource;
mod scope;
mod secret;
mod setting;
mod source;
mod template;
mod write;
mod yaml;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use self::conform::warm_up;
pub use self::editor::editor_schema;
use self::eval::Eval;
pub use self::load::Draft;
pub use self::outputs::Outputs;
pub use self::paths::{find_root, project_file, search_root};
pub use self::policy::Policy;
pub use self::write::{sections_yaml, with_include};
use crate::model::{
    LexiconSetting, LexiconSource, Lifecycle, Location, Machine, Manifest, Problem, Problems, Redactor, Result,
    Rollout, Value,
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

/// A valid project. It is `Send + Sync`.
pub struct Project {
    /// Absolute, with links resolved.
    pub root: PathBuf,
    pub stack: String,
    pub environment: String,
    /// With modules flattened, each after all of its `upstream`, and otherwise in a stable order.
    pub declarations: Vec<Declaration>,
    pub policies: Vec<Policy>,
    definitions: scope::Definitions,
    /// The resource behind each declaration.
    order: Vec<usize>,
    /// The bindings, each after those that it uses.
    binding_order: Vec<usize>,
    lexicons: lexicon::Lexicons,
    state: Option<node::Node>,
    manifests: BTreeMap<String, Arc<Manifest>>,
    /// By `lexicon.kind`.
    schemas: HashMap<String, conform::Schema>,
    /// By lexicon.
    configs: HashMap<String, conform::Schema>,
    machine_reads: Vec<DeclarationIndex>,
    output_reads: Vec<DeclarationIndex>,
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
    each: Option<Arc<expand::Each>>,
    site: Arc<machine::Site>,
    trace: Arc<Mutex<recipe::Trace>>,
}

impl Instance {
    /// From `for_each` or `count`, as written; in the address, `%`, `[`, `]` and `@` are percent-encoded.
    pub fn key(&self) -> Option<&str> {
        self.each.as_ref().map(|each| each.key.as_str())
    }
}

/// Something that may have to wait for an upstream to apply.
#[derive(Clone, Debug)]
pub enum Pending<T> {
    Known(T),
    /// With the reason, in words.
    Unknown(String),
}

impl Project {
    /// The place of a field under `with:`, or of the nearest thing around it that was written.
    pub fn locate(&self, declaration: DeclarationIndex, field: Option<&str>) -> Location {
        self.resource(declaration).field_spot(field.unwrap_or_default(), false).location()
    }

    /// The machine of this name, or none if the project no longer has one.
    pub fn machine(&self, name: &str, outputs: &Outputs) -> Result<Pending<Option<Arc<Machine>>>, Problems> {
        let Some(group) = self.definitions.machines.group_of(name) else { return Ok(Pending::Known(None)) };
        let mut eval = Eval::live(&self.definitions, outputs);
        let sites = eval.group(group);
        let found = sites.map(|sites| sites.iter().map(|site| &site.machine).find(|found| found.name == name).cloned());
        let pending = eval.pending(found);
        eval.finish(pending)
    }

    /// The declarations whose outputs the machines use.
    pub fn machine_reads(&self) -> Vec<DeclarationIndex> {
        self.machine_reads.clone()
    }

    /// The project's `outputs:`.
    pub fn outputs(&self, outputs: &Outputs) -> Result<BTreeMap<String, Value>, Problems> {
        let mut eval = Eval::live(&self.definitions, outputs);
        let mut all = BTreeMap::new();
        for (name, binding) in &self.definitions.scopes[scope::TOP].outputs {
            let reported = eval.problems.len();
            all.insert(name.clone(), Value::clone(&eval.binding(*binding)));
            resolve::about(&mut eval.problems[reported..], &format!("outputs.{name}"));
        }
        eval.finish(all)
    }

    /// The declarations whose outputs the project's `outputs:` use.
    pub fn output_reads(&self) -> Vec<DeclarationIndex> {
        self.output_reads.clone()
    }

    /// Also answers, with defaults, for a lexicon that the project does not mention.
    pub fn lexicon_source(&self, name: &str) -> LexiconSource {
        self.lexicons.source(name)
    }

    /// Also answers, with defaults, for a lexicon that the project does not mention.
    pub fn lexicon_setting(&self, name: &str) -> Result<LexiconSetting, Problems> {
        let mut eval = Eval::new(&self.definitions, eval::Mode::Live);
        let setting = self.setting(&mut eval, name);
        eval.finish(setting)
    }

    fn setting(&self, eval: &mut Eval, name: &str) -> LexiconSetting {
        let linked = self.manifests.get(name).map(Arc::as_ref).zip(self.configs.get(name));
        self.lexicons.entry(name).map_or_else(lexicon::empty_setting, |entry| eval.lexicon_setting(entry, linked))
    }

    /// `state.url`, if set.
    pub fn state_url(&self) -> Result<Option<String>, Problems> {
        self.definitions.state_url(self.state.as_ref())
    }

    /// The absolute paths of the files that back secrets.
    pub fn secret_files(&self) -> Vec<PathBuf> {
        self.definitions.secret_files()
    }
}

/// Puts problems in the order of their files and lines, says each once, and keeps the list readable.
fn tidy(mut problems: Vec<Problem>) -> Problems {
    let place = |problem: &Problem| problem.context.location.as_ref().map(|at| (at.file.clone(), at.line, at.column));
    problems.sort_by_cached_key(|problem| (place(problem), problem.context.address.is_none()));
    let mut seen = HashSet::new();
    problems.retain(|problem| seen.insert((place(problem), problem.message.clone())));
    if problems.len() > limits::PROBLEMS {
        let more = problems.split_off(limits::PROBLEMS).len();
        problems.push(Problem::invalid(format!("{more} more problems are not shown")));
    }
    Problems(problems)
}
