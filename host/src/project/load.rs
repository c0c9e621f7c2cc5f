//! Reads a project's files into [`Definitions`].

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use super::document::{Document, Purpose};
use super::eval::{Eval, Mode, scalar_text, type_name};
use super::lexicon::Lexicons;
use super::machine::Machines;
use super::node::{Entry, Node};
use super::policy::Policy;
use super::resource::{Inherited, Resource};
use super::scope::{Definitions, Frame, Member, ROOT_NAMES, Role, Scope, TOP, Table, check_name};
use super::secret::{Origin, Secret};
use super::source::{Source, suggest};
use super::{LoadOptions, Outputs, limits, paths, tidy, yaml};
use crate::model::{Json, LexiconSource, Problem, Problems, Result};

const DEFAULT_ENVIRONMENT: &str = "default";

/// A project that has been read, but not yet checked against its lexicons.
pub struct Draft {
    pub(super) definitions: Definitions,
    pub(super) lexicons: Lexicons,
    pub(super) policies: Vec<Policy>,
    pub(super) state: Option<Node>,
    pub(super) problems: Vec<Problem>,
    /// How many of `problems` leave it unclear which state is meant.
    basic_problems: usize,
}

pub struct Loader {
    pub definitions: Definitions,
    pub problems: Vec<Problem>,
    pub module_files: HashMap<String, Arc<Document>>,
    /// The files being expanded, outermost first.
    pub open_modules: Vec<String>,
}

impl Draft {
    /// Fails only when reading cannot go on; `link` reports all other problems together.
    pub fn read(options: &LoadOptions) -> Result<Self, Problems> {
        Self::read_in(options, false)
    }

    /// Like [`Draft::read`], but takes the first environment when none is chosen.
    pub fn read_any(options: &LoadOptions) -> Result<Self, Problems> {
        Self::read_in(options, true)
    }

    fn read_in(options: &LoadOptions, any_environment: bool) -> Result<Self, Problems> {
        let root = paths::find_root(&options.dir)?;
        let name = paths::project_file(&root)?.unwrap_or_default();
        let mut problems = Vec::new();
        let read = Document::read(&root, name, Purpose::Project, None, &mut problems).and_then(|document| {
            Ok((choose_environment(&document, options.environment.as_deref(), any_environment)?, document))
        });
        let (environment, document) = match read {
            Ok(read) => read,
            Err(problem) => return Err(tidy([problems, vec![problem]].concat())),
        };
        let mut basic = Vec::new();
        let definitions = Definitions {
            root,
            stack: stack_name(&document.top).map_err(|problem| basic.push(problem)).unwrap_or_default(),
            environment,
            scopes: vec![Scope::default()],
            without_secrets: options.without_secrets,
            redactor: options.redactor.clone(),
            ..Definitions::default()
        };
        let state = state_url(&document.top, &mut basic);
        let mut loader =
            Loader { definitions, problems, module_files: HashMap::new(), open_modules: vec![name.into()] };
        loader.project(&document, &options.vars);
        let lexicons = loader.early(|eval| Lexicons::read(eval, document.section("lexicons")));
        let policies = loader.early(|eval| document.section("policy").iter().filter_map(|e| eval.policy(e)).collect());
        loader.definitions.complete = true;
        Ok(Self {
            definitions: loader.definitions,
            lexicons,
            policies,
            state,
            basic_problems: basic.len(),
            problems: [basic, loader.problems].concat(),
        })
    }

    pub fn root(&self) -> &Path {
        &self.definitions.root
    }

    pub fn stack(&self) -> &str {
        &self.definitions.stack
    }

    pub fn environment(&self) -> &str {
        &self.definitions.environment
    }

    /// Whether the project's own files have this name under `resources`, `vars` or `secrets`.
    pub fn declares(&self, section: &str, name: &str) -> bool {
        let Definitions { scopes, secrets, .. } = &self.definitions;
        match section {
            "resources" => scopes[TOP].members.contains_key(name),
            "vars" => scopes[TOP].vars.contains_key(name),
            _ => secrets.contains_key(name),
        }
    }

    /// `state.url`, if set. Fails if it, or the stack's name, is faulty.
    pub fn state_url(&self) -> Result<Option<String>, Problems> {
        Problems(self.problems[..self.basic_problems].to_vec()).into_result()?;
        self.definitions.state_url(self.state.as_ref())
    }

    /// The dotted keys under `lexicons.NAME` that hand the lexicon something, such as `env.TOKEN`.
    pub fn lexicon_gifts(&self, name: &str) -> Vec<String> {
        self.lexicons.gifts(name)
    }

    /// Every lexicon that a kind or `lexicons:` names.
    pub fn lexicons(&self) -> Vec<LexiconSource> {
        let used = self.definitions.resources.iter().map(|resource| resource.lexicon_and_kind().0);
        let names: BTreeSet<_> = used.filter(|name| !name.is_empty()).chain(self.lexicons.names()).collect();
        names.into_iter().map(|name| self.lexicons.source(name)).collect()
    }
}

impl Definitions {
    pub fn state_url(&self, node: Option<&Node>) -> Result<Option<String>, Problems> {
        // A URL that is overridden must not ask for its secrets.
        let is_overridden =
            !self.without_secrets && std::env::var_os("LECTERN_STATE").is_some_and(|url| !url.is_empty());
        let Some(node) = node.filter(|_| !is_overridden) else { return Ok(None) };
        let outputs = Outputs::default();
        let mut eval = Eval::live(self, &outputs);
        let url = eval.secret_text(node, &Frame::default());
        if !url.is_known() && eval.problems.is_empty() && eval.mode == Mode::Live {
            eval.fail(node.spot.problem("`state.url` cannot depend on a resource's outputs"));
        }
        // Empty, it means the local state, so that one environment can use a server and another not.
        eval.finish(url.json.as_str().filter(|url| !url.is_empty()).map(str::to_owned))
    }
}

fn state_url(top: &Node, problems: &mut Vec<Problem>) -> Option<Node> {
    let state = top.get("state")?;
    state.expect_keys("`state`", &["url"], problems);
    state.get("url").cloned()
}

fn stack_name(top: &Node) -> Result<String> {
    let Some(node) = top.get("stack") else {
        let problem = top.spot.source.spot(0..0).problem("the project has no `stack`");
        return Err(problem.hint("name it on the first line, as in `stack: shop`"));
    };
    let name = node.as_literal().and_then(scalar_text);
    let name = name.ok_or_else(|| node.spot.problem("`stack` must be a plain name, with no expressions"))?;
    check_name("a stack's name", &name, ".", &node.spot).map(|()| name)
}

fn choose_environment(document: &Document, chosen: Option<&str>, any: bool) -> Result<String> {
    let names: Vec<_> = document.section("environments").iter().map(|entry| entry.key.as_str()).collect();
    match (chosen, names.first()) {
        (None | Some(DEFAULT_ENVIRONMENT), None) => Ok(DEFAULT_ENVIRONMENT.into()),
        (Some(name), _) if names.contains(&name) => Ok(name.into()),
        (None, Some(first)) if any => Ok((*first).into()),
        (None, Some(_)) => Err(Problem::invalid("the project has environments, so `--env` is required")
            .hint(format!("the choices are: {}", names.join(", ")))),
        (Some(name), _) => {
            let problem = Problem::invalid(format!("there is no environment `{name}`"));
            Err(suggest(problem.hint("declare it under `environments`"), name, names))
        }
    }
}

impl Loader {
    fn project(&mut self, document: &Document, overrides: &[(String, String)]) {
        self.declare(document, TOP);
        document.section("environments").iter().for_each(|entry| self.environment(entry));
        for (name, text) in overrides {
            self.override_variable(name, text);
        }
        for Entry { key, value, .. } in document.section("secrets") {
            let role = Role::Secret(Secret::default());
            let index = self.definitions.bind(format!("secrets.{key}"), value.clone(), Frame::default(), role);
            self.definitions.secrets.insert(key.clone(), index);
        }
        for Entry { key, value, .. } in document.section("secrets") {
            let origin = self.early(|eval| eval.secret_origin(value));
            if let Some(Origin::Variable(name)) = origin.as_ref().filter(|_| !self.definitions.without_secrets) {
                // A tool may inherit the variable and echo it, whether or not an expression uses it.
                self.definitions.redactor.add(&std::env::var(name).unwrap_or_default());
            }
            if let Role::Secret(secret) = &mut self.definitions.bindings[self.definitions.secrets[key]].role {
                secret.origin = origin;
            }
        }
        let top = document.top.spot.source.spot(0..0);
        self.definitions.machines =
            Machines::read(&self.definitions, document.section("machines"), &top, &mut self.problems);
        self.resources(document, TOP, &Inherited::default());
    }

    fn environment(&mut self, entry: &Entry) {
        self.problems.extend(check_name("an environment's name", &entry.key, ".", &entry.spot).err());
        entry.value.expect_keys("an environment", &["vars"], &mut self.problems);
        let vars = entry.value.get("vars").map(|vars| vars.map("`vars`", &mut self.problems)).unwrap_or_default();
        if entry.key == self.definitions.environment {
            vars.iter().for_each(|var| self.set_variable(&var.key, var.value.clone(), Role::Value));
        } else {
            self.definitions.other_vars.extend(vars.iter().map(|var| var.key.clone()));
        }
    }

    fn set_variable(&mut self, name: &str, node: Node, role: Role) {
        match self.definitions.scopes[TOP].vars.get(name) {
            Some(index) => self.definitions.bindings[*index].node = node,
            None => {
                let index = self.definitions.bind(format!("vars.{name}"), node, Frame::default(), role);
                self.definitions.scopes[TOP].vars.insert(name.into(), index);
            }
        }
    }

    /// The text takes the type of the value that it replaces.
    fn override_variable(&mut self, name: &str, text: &str) {
        let label = format!("--var {name}");
        let declared = self.definitions.scopes[TOP].vars.get(name).map(|index| &self.definitions.bindings[*index].node);
        let mut eval = Eval::new(&self.definitions, Mode::Checking);
        let current = declared.map(|node| eval.value(node, &Frame::default()).json).unwrap_or_default();
        let structured = || {
            let mut problems = Vec::new();
            let node = yaml::parse(&label, &text.replace("${{", "$${{"), &mut problems).ok()?;
            problems
                .is_empty()
                .then(|| Eval::new(&self.definitions, Mode::Checking).value(&node, &Frame::default()).json)
        };
        let json = match &current {
            Json::String(_) => Some(text.into()),
            Json::Bool(_) => Some(yaml::plain_scalar(text)).filter(Json::is_boolean),
            Json::Array(_) => structured().filter(Json::is_array),
            Json::Object(_) => structured().filter(Json::is_object),
            Json::Null if text.starts_with(['[', '{']) => structured().or_else(|| Some(text.into())),
            _ if text.is_empty() => Some(text.into()),
            _ => Some(yaml::plain_scalar(text)),
        };
        let Some(json) = json else {
            let problem = Problem::invalid(format!("`{label}` must be {}, like its default", type_name(&current)));
            return self.problems.push(problem.hint("write it as in YAML: `true`, `[a, b]` or `{size: 2}`"));
        };
        self.set_variable(name, Node::literal(json, Source::new(&label, text).spot(0..text.len())), Role::Undeclared);
    }

    /// Makes a document's names known in its scope, before anything is evaluated.
    pub fn declare(&mut self, document: &Document, scope: usize) {
        let prefix = self.definitions.scopes[scope].prefix.clone();
        let [vars, locals, outputs] = ["vars", "locals", "outputs"].map(|section| -> Table {
            let mut bind = |Entry { key, value, .. }: &Entry| {
                let label = format!("{prefix}{section}.{key}");
                (key.clone(), self.definitions.bind(label, value.clone(), Frame::of(scope), Role::Value))
            };
            document.section(section).iter().map(&mut bind).collect()
        });
        let members: BTreeMap<_, _> =
            document.section("resources").iter().map(|entry| (entry.key.clone(), Member::Unread)).collect();
        self.definitions.scopes[scope] = Scope { prefix, vars, locals, outputs, members, ..Scope::default() };
    }

    pub fn resources(&mut self, document: &Document, scope: usize, inherited: &Inherited) {
        let first = self.definitions.resources.len();
        for entry in document.section("resources") {
            if self.is_full() {
                self.problems.push(super::expand::too_many(&entry.spot));
                break;
            }
            let member = match kind_of(entry) {
                Ok("module") => self.module(entry, scope, inherited),
                Ok(kind) => {
                    let resource = Resource::read(&self.definitions, entry, kind, scope, inherited, &mut self.problems);
                    self.definitions.resources.push(resource);
                    Some(Member::Resource(self.definitions.resources.len() - 1))
                }
                Err(problem) => {
                    self.problems.push(problem);
                    None
                }
            };
            self.definitions.scopes[scope].members.extend(member.map(|member| (entry.key.clone(), member)));
        }
        self.definitions.scopes[scope].resources = first..self.definitions.resources.len();
    }

    pub fn is_full(&self) -> bool {
        let Definitions { resources, scopes, bindings, .. } = &self.definitions;
        resources.len().max(scopes.len()).max(bindings.len() / 10) > limits::INSTANCES
    }
}

fn kind_of(Entry { key, spot, value }: &Entry) -> Result<&str> {
    check_name("an id", key, "", spot)?;
    if ROOT_NAMES.contains(&key.as_str()) {
        let problem = spot.problem(format!("`{key}` cannot be an id: the name is reserved for expressions"));
        return Err(problem.hint(format!("the reserved names are: {}", ROOT_NAMES.join(", "))));
    }
    match value.get("kind") {
        Some(kind) => {
            kind.as_str().ok_or_else(|| kind.spot.problem("`kind` must be a plain name such as `LEXICON.KIND`"))
        }
        None => {
            let keys = value.entries().iter().map(|entry| entry.key.as_str());
            let mistyped = keys.into_iter().find(|key| crate::model::did_you_mean(key, ["kind"]).is_some());
            Err(match mistyped.filter(|key| *key != "kind").and_then(|key| value.entry(key)) {
                Some(entry) => entry.unknown_key("a resource", &["kind"]),
                None => spot.problem(format!("`{key}` has no `kind`")).hint("add `kind: LEXICON.KIND`"),
            })
        }
    }
}
