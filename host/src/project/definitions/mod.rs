//! What a project defines, as data. `load` fills it in, and `evaluate` computes values from it.

pub mod declaration;
pub mod environment;
pub mod expansion;
pub mod frame;
pub mod input;
pub mod lexicon;
pub mod machine;
pub mod policy;
pub mod resource;
pub mod scope;
pub mod secret;
pub mod trust;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use self::declaration::DeclarationIndex;
use self::environment::DeclaredEnvironments;
use self::frame::{EachUse, EvalFrame};
use self::lexicon::LexiconDefinitions;
use self::machine::MachineDefinitions;
use self::policy::Policy;
use self::resource::ResourceDefinition;
use self::scope::{Binding, BindingRole, BindingTable, FLEET_ROOTS, Member, NameScope, ROOT_NAMES, ReferenceRoot, TOP};
use self::secret::{Secret, SecretSource};
use self::trust::TrustedParts;
use crate::model::{Problem, Redactor, Result, SudoPasswords};
use crate::project::ansible::template::JinjaTemplate;
use crate::project::limits;
use crate::project::syntax::expression::{InterpolatedText, Reference};
use crate::project::syntax::node::YamlNode;
use crate::project::syntax::source::{Spot, suggest};

#[derive(Default)]
pub struct Definitions {
    pub root: PathBuf,
    /// The project file, its modules and all that they include.
    pub files: BTreeSet<PathBuf>,
    pub stack: String,
    pub environment: String,
    pub environments: DeclaredEnvironments,
    pub scopes: Vec<NameScope>,
    pub bindings: Vec<Binding>,
    /// The variables that other environments set. Using one is a fault only where it is evaluated.
    pub other_vars: BTreeSet<String>,
    pub secrets: BindingTable,
    pub machines: MachineDefinitions,
    pub lexicons: LexiconDefinitions,
    pub policies: Vec<Policy>,
    /// `state.url`.
    pub state: Option<YamlNode>,
    /// In the order written, with modules flattened.
    pub resources: Vec<ResourceDefinition>,
    /// Each resource's place among the project's declarations, once the graph is built.
    pub positions: Vec<usize>,
    /// The reverse of `positions`: the resource behind each declaration.
    pub order: Vec<usize>,
    /// The bindings, each after those that it uses, once the graph is built.
    pub binding_order: Vec<usize>,
    /// Whether every module has been expanded.
    pub complete: bool,
    pub without_secrets: bool,
    /// Set for a project that nobody has reviewed.
    pub trust: Option<Arc<TrustedParts>>,
    /// The templates that it may therefore not read, each with the reason.
    pub withheld_templates: Mutex<HashMap<String, String>>,
    pub redactor: Redactor,
    pub sudo_passwords: SudoPasswords,
    pub templates: Mutex<HashMap<String, Arc<InterpolatedText>>>,
    /// None for one that cannot be read.
    pub jinja_templates: Mutex<HashMap<String, Option<Arc<JinjaTemplate>>>>,
    pub warnings: Mutex<Vec<Problem>>,
    pub suggestions: AtomicUsize,
}

impl Definitions {
    pub fn bind(&mut self, label: String, node: YamlNode, frame: EvalFrame, role: BindingRole) -> usize {
        self.bindings.push(Binding { label, node, frame, role, constant: OnceLock::new() });
        self.bindings.len() - 1
    }

    pub fn root_of(&self, reference: &Reference, scope: usize, each: EachUse) -> Result<ReferenceRoot<'_>> {
        let (name, here) = (reference.root.as_str(), &self.scopes[scope]);
        Ok(match (name, here.members.get(name)) {
            ("vars", _) => ReferenceRoot::Table { table: &here.vars, noun: "variable" },
            ("locals", _) => ReferenceRoot::Table { table: &here.locals, noun: "local" },
            ("secrets", _) => ReferenceRoot::Table { table: &self.secrets, noun: "secret" },
            ("each", _) if each == EachUse::Allowed => ReferenceRoot::Each,
            ("each", _) => {
                return Err(reference.spot.problem("`each` has a value only beside `for_each` or `count`"));
            }
            ("machine", _) => ReferenceRoot::Machine,
            ("stack", _) => ReferenceRoot::Text(&self.stack),
            ("env", _) if !reference.steps.is_empty() => {
                let problem = reference.spot.problem("`env` is the environment's name, and has no parts");
                return Err(problem.hint("to read an environment variable, declare it under `secrets`"));
            }
            ("env", _) => ReferenceRoot::Text(&self.environment),
            (_, Some(member)) => ReferenceRoot::Member(member),
            ("groups", _) => ReferenceRoot::MachineNames,
            ("machines", _) => ReferenceRoot::Machines,
            ("instances", _) => ReferenceRoot::Instances,
            ("inputs", _) if scope != TOP => ReferenceRoot::Table { table: &here.inputs, noun: "input" },
            _ => {
                let tables = [("vars", &here.vars), ("locals", &here.locals), ("inputs", &here.inputs)];
                let problem = reference.spot.problem(format!("there is no resource `{name}`"));
                let choices = here.members.keys().map(String::as_str).chain(ROOT_NAMES).chain(FLEET_ROOTS);
                return Err(match tables.iter().find(|(_, table)| table.contains_key(name)) {
                    Some((root, _)) => problem.hint(format!("did you mean `{root}.{name}`?")),
                    None => self.suggest(problem, name, choices),
                });
            }
        })
    }

    /// The resource that the step after `instances` names.
    pub fn resource_named(&self, id: Option<&str>, scope: usize, spot: &Spot) -> Result<usize> {
        let members = &self.scopes[scope].members;
        let Some(id) = id else {
            return Err(spot
                .problem("`instances` needs a resource's id")
                .hint("write it out, as in `instances.facts`"));
        };
        match members.get(id) {
            Some(Member::Resource(index)) => Ok(*index),
            Some(_) => Err(spot
                .problem(format!("`{id}` is a module, or cannot be read"))
                .hint("use `instances` inside a module, and pass it on under its `outputs`")),
            None => {
                let problem = spot.problem(format!("there is no resource `{id}`"));
                Err(self.suggest(problem, id, members.keys().map(String::as_str)))
            }
        }
    }

    /// The groups that a machine, a fleet or a tag may be in. Fails if there are none.
    pub fn machine_groups(&self, name: &str, spot: &Spot) -> Result<BTreeSet<usize>> {
        Some(self.machines.groups_for(name)).filter(|groups| !groups.is_empty()).ok_or_else(|| {
            let problem = spot.problem(format!("there is no machine or tag `{name}`"));
            self.suggest(problem, name, self.machines.by_name.keys().map(String::as_str))
        })
    }

    pub fn find(&self, table: &BindingTable, what: &str, name: &str, spot: &Spot) -> Result<usize> {
        table.get(name).copied().ok_or_else(|| {
            self.suggest(spot.problem(format!("there is no {what} `{name}`")), name, table.keys().map(String::as_str))
        })
    }

    /// Like [`suggest`], until there are more problems than anyone will see: each search reads every name.
    pub fn suggest<'a>(&self, problem: Problem, typed: &str, choices: impl Iterator<Item = &'a str>) -> Problem {
        let choices: Vec<_> = match choices.size_hint().1.is_some_and(|most| most < 100) {
            false if self.suggestions.fetch_add(1, Ordering::Relaxed) > limits::PROBLEMS => return problem,
            _ => choices.collect(),
        };
        match typed.split_once('-') {
            Some((left, right)) if choices.contains(&left) && right.starts_with(|c: char| c.is_ascii_digit()) => {
                problem.hint(format!("to subtract, write spaces: `{left} - {right}`"))
            }
            _ => suggest(problem, typed, choices),
        }
    }

    /// The resource behind a declaration, once the graph is built.
    pub fn declared(&self, declaration: DeclarationIndex) -> &ResourceDefinition {
        &self.resources[self.order[declaration]]
    }

    pub fn loaded_template(&self, name: &str) -> Option<Arc<InterpolatedText>> {
        self.templates.lock().unwrap_or_else(PoisonError::into_inner).get(name).cloned()
    }

    pub fn jinja_template(&self, name: &str) -> Option<Arc<JinjaTemplate>> {
        self.jinja_templates.lock().unwrap_or_else(PoisonError::into_inner).get(name).cloned().flatten()
    }

    pub fn withheld_template(&self, name: &str) -> Option<String> {
        self.withheld_templates.lock().unwrap_or_else(PoisonError::into_inner).get(name).cloned()
    }

    pub fn secret_files(&self) -> Vec<PathBuf> {
        let file = |index: &usize| match &self.bindings[*index].role {
            BindingRole::Secret(Secret { origin: Some(SecretSource::File(path)), .. }) => {
                Some(path.canonicalize().unwrap_or_else(|_| path.clone()))
            }
            _ => None,
        };
        self.secrets.values().filter_map(file).collect()
    }
}
