//! A project between reading and checking.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use super::check::link;
use super::check::values::check_values;
use super::checked::Project;
use super::definitions::Definitions;
use super::definitions::environment::DeclaredEnvironments;
use super::definitions::resource::ResourceDefinition;
use super::definitions::scope::TOP;
use super::definitions::trust::TrustedParts;
use super::evaluate::state;
use super::load::environment::EnvironmentChoice;
use super::load::{self, LoadOptions, LoadedProject};
use super::problems::sorted_for_display;
use super::untrusted::placeholder_manifest;
use crate::model::{ConfineSetting, Json, LexiconSource, Manifest, Problems};

/// A project that has been read, but not yet checked against its lexicons.
pub struct Draft {
    loaded: LoadedProject,
}

impl Draft {
    /// Fails only when reading cannot go on; `link` reports all other problems together.
    pub fn read(options: &LoadOptions) -> Result<Self, Problems> {
        Ok(Self { loaded: load::read(options, EnvironmentChoice::Declared, None)? })
    }

    /// Like [`Draft::read`], but takes the first environment when none is chosen.
    pub fn read_any(options: &LoadOptions) -> Result<Self, Problems> {
        Ok(Self { loaded: load::read(options, EnvironmentChoice::DeclaredOrFirst, None)? })
    }

    /// Like [`Draft::read`], but accepts an environment that is not declared.
    pub(crate) fn read_undeclared(options: &LoadOptions) -> Result<Self, Problems> {
        Ok(Self { loaded: load::read(options, EnvironmentChoice::AnyName, None)? })
    }

    /// Like [`Draft::read`], for a project that nobody has reviewed.
    pub(crate) fn read_untrusted(options: &LoadOptions, trust: TrustedParts) -> Result<Self, Problems> {
        Ok(Self { loaded: load::read(options, EnvironmentChoice::Declared, Some(trust.into()))? })
    }

    /// Drops the settings of a lexicon that will not be loaded, and gives a manifest to link with in its place.
    pub(crate) fn leave_out_lexicon(&mut self, name: &str) -> Arc<Manifest> {
        self.loaded.definitions.lexicons.by_name.remove(name);
        placeholder_manifest(&self.loaded.definitions, name)
    }

    /// Declares a resource of this kind, as [`ONE_OFF_ID`](super::ONE_OFF_ID), on the machines that are named.
    pub(crate) fn add_one_off(&mut self, kind: &str, machines: &[String], fields: Json) {
        let problems = load::one_off::add_one_off(&mut self.loaded.definitions, kind, machines, fields);
        self.loaded.other_problems.extend(problems);
    }

    pub fn root(&self) -> &Path {
        &self.loaded.definitions.root
    }

    pub fn stack(&self) -> &str {
        &self.loaded.definitions.stack
    }

    pub fn environment(&self) -> &str {
        &self.loaded.definitions.environment
    }

    pub(crate) fn environments(&self) -> &DeclaredEnvironments {
        &self.loaded.definitions.environments
    }

    /// Fails if an entry under `environments` is faulty.
    pub(crate) fn check_environments(&self) -> Result<(), Problems> {
        Problems(self.loaded.environment_problems.clone()).into_result()
    }

    /// The variables that decide which machines and accounts a run reaches.
    pub(crate) fn target_variables(&self) -> &BTreeSet<String> {
        &self.loaded.target_variables
    }

    /// Whether the project's own files have this name under `resources`, `vars`, `locals`, `machines` or `secrets`.
    pub fn declares(&self, section: &str, name: &str) -> bool {
        let Definitions { scopes, secrets, machines, .. } = &self.loaded.definitions;
        match section {
            "resources" => scopes[TOP].members.contains_key(name),
            "vars" => scopes[TOP].vars.contains_key(name),
            "locals" => scopes[TOP].locals.contains_key(name),
            "machines" => machines.groups.iter().any(|group| group.id == name && !group.body.is_null()),
            _ => secrets.contains_key(name),
        }
    }

    /// Whether a machine has this name, or has it written among its tags.
    pub(crate) fn selects_machines(&self, name: &str) -> bool {
        self.loaded.definitions.machines.by_name.contains_key(name)
    }

    /// The names under the project's own `vars`, `locals` and `secrets`.
    pub(crate) fn value_names(&self) -> Vec<String> {
        let Definitions { scopes, secrets, .. } = &self.loaded.definitions;
        [&scopes[TOP].vars, &scopes[TOP].locals, secrets].into_iter().flat_map(|table| table.keys().cloned()).collect()
    }

    /// The ids under the project's own `resources`.
    pub(crate) fn ids(&self) -> Vec<String> {
        self.loaded.definitions.scopes[TOP].members.keys().cloned().collect()
    }

    /// `state.url`, if set. Fails if it, or the stack's name, is faulty.
    pub fn state_url(&self) -> Result<Option<String>, Problems> {
        Problems(self.loaded.state_problems.clone()).into_result()?;
        state::state_url(&self.loaded.definitions)
    }

    /// The dotted keys under `lexicons.NAME` that hand the lexicon something, such as `env.TOKEN`.
    pub(crate) fn passed_settings(&self, name: &str) -> Vec<String> {
        self.loaded.definitions.lexicons.passed_settings(name)
    }

    /// What the project says under `lexicons.NAME.confine`.
    pub(crate) fn lexicon_confinement(&self, name: &str) -> ConfineSetting {
        self.loaded.definitions.lexicons.confine(name)
    }

    /// The released name of `passed_settings`: the keys under `lexicons.NAME` that hand the lexicon something.
    pub fn lexicon_gifts(&self, name: &str) -> Vec<String> {
        self.passed_settings(name)
    }

    /// Every lexicon that a kind or `lexicons:` names.
    pub fn lexicons(&self) -> Vec<LexiconSource> {
        let used = self.loaded.definitions.resources.iter().filter_map(ResourceDefinition::lexicon);
        let names: BTreeSet<_> = used.chain(self.loaded.definitions.lexicons.names()).collect();
        names.into_iter().map(|name| self.loaded.definitions.lexicons.source(name)).collect()
    }

    /// Checks kinds, fields and references, and builds the graph. `manifests` holds, by name,
    /// those of `lexicons()` that exist; `available` names every lexicon, for suggestions.
    pub fn link(self, manifests: &BTreeMap<String, Arc<Manifest>>, available: &[String]) -> Result<Project, Problems> {
        let LoadedProject { mut definitions, state_problems, environment_problems, other_problems, .. } = self.loaded;
        let mut problems = [state_problems, environment_problems, other_problems].concat();
        let Some(links) = link::link(&mut definitions, manifests, available, &mut problems) else {
            return Err(sorted_for_display(problems));
        };
        check_values(&definitions, &links.lexicons, &mut problems);
        if problems.is_empty() { Ok(Project::new(definitions, links)) } else { Err(sorted_for_display(problems)) }
    }
}
