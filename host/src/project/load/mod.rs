//! Reads a project's files into its definitions, with includes and modules flattened.

pub mod environment;
mod files;
mod lexicons;
mod loader;
mod machines;
mod modules;
pub mod one_off;
mod policies;
mod resources;
mod secrets;
mod variables;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use self::environment::{EnvironmentChoice, choose_environment, declared_environments, target_variables};
use self::files::{FileRole, FileSet};
use self::loader::Loader;
use self::resources::Inherited;
use crate::model::{Problem, Problems, Redactor, Result};
use crate::project::definitions::Definitions;
use crate::project::definitions::scope::{NameScope, TOP, check_name};
use crate::project::definitions::trust::TrustedParts;
use crate::project::paths;
use crate::project::problems::sorted_for_display;
use crate::project::syntax::json::scalar_text;
use crate::project::syntax::node::YamlNode;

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

pub struct LoadedProject {
    pub definitions: Definitions,
    /// Those that leave it unclear which state is meant.
    pub state_problems: Vec<Problem>,
    /// Those that leave it unclear which environments there are, and when they expire.
    pub environment_problems: Vec<Problem>,
    pub other_problems: Vec<Problem>,
    pub target_variables: BTreeSet<String>,
}

/// Fails only when reading cannot go on.
pub fn read(
    options: &LoadOptions,
    choice: EnvironmentChoice,
    trust: Option<Arc<TrustedParts>>,
) -> Result<LoadedProject, Problems> {
    let root = paths::find_root(&options.dir)?;
    let name = paths::project_file(&root)?.unwrap_or_default();
    let (mut problems, mut environment_problems) = (Vec::new(), Vec::new());
    let read =
        FileSet::read(&root, trust.as_deref(), name, FileRole::Project, None, &mut problems).and_then(|document| {
            let declared = declared_environments(&document, &mut environment_problems);
            Ok((choose_environment(&document, &declared, options.environment.as_deref(), choice)?, declared, document))
        });
    let (environment, environments, document) = match read {
        Ok(read) => read,
        Err(problem) => return Err(sorted_for_display([problems, environment_problems, vec![problem]].concat())),
    };
    let mut state_problems = Vec::new();
    let definitions = Definitions {
        root,
        stack: stack_name(&document.top).map_err(|problem| state_problems.push(problem)).unwrap_or_default(),
        state: state_node(&document.top, &mut state_problems),
        environment,
        environments,
        scopes: vec![NameScope::default()],
        without_secrets: options.without_secrets,
        redactor: options.redactor.clone(),
        trust,
        ..Definitions::default()
    };

    let mut loader = Loader { definitions, problems, module_files: HashMap::new(), open_modules: vec![name.into()] };
    loader.declare(&document, TOP);
    variables::apply_overrides(&mut loader, &document, &options.vars);
    secrets::read(&mut loader, document.section("secrets"));
    let top = document.top.spot.source.spot(0..0);
    loader.definitions.machines =
        machines::read(&loader.definitions, document.section("machines"), &top, &mut loader.problems);
    modules::read_members(&mut loader, &document, TOP, &Inherited::default());
    loader.definitions.lexicons = loader.evaluate(|eval| lexicons::read(eval, document.section("lexicons")));
    loader.definitions.policies =
        loader.evaluate(|eval| document.section("policy").iter().filter_map(|e| policies::read(eval, e)).collect());
    let documents = loader.module_files.values().map(|module| &**module).chain([&document]);
    loader.definitions.files = documents.flat_map(|document| document.paths.iter().cloned()).collect();
    loader.definitions.complete = true;
    Ok(LoadedProject {
        definitions: loader.definitions,
        state_problems,
        environment_problems,
        other_problems: loader.problems,
        target_variables: target_variables(&document),
    })
}

fn stack_name(top: &YamlNode) -> Result<String> {
    let Some(node) = top.get("stack") else {
        let problem = top.spot.source.spot(0..0).problem("the project has no `stack`");
        return Err(problem.hint("name it on the first line, as in `stack: shop`"));
    };
    let name = node.as_literal().and_then(scalar_text);
    let name = name.ok_or_else(|| node.spot.problem("`stack` must be a plain name, with no expressions"))?;
    check_name("a stack's name", &name, ".", &node.spot).map(|()| name)
}

fn state_node(top: &YamlNode, problems: &mut Vec<Problem>) -> Option<YamlNode> {
    let state = top.get("state")?;
    state.expect_keys("`state`", &["url"], problems);
    state.get("url").cloned()
}
