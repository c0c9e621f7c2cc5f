//! Chooses the environment.

use std::collections::BTreeSet;

use super::files::FileSet;
use crate::model::{Problem, Result};
use crate::project::syntax::source::suggest;

pub const DEFAULT_ENVIRONMENT: &str = "default";

/// What `--env` must be once the project has environments.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EnvironmentChoice {
    Declared,
    /// Without one, the first is taken.
    DeclaredOrFirst,
    AnyName,
}

pub fn choose_environment(document: &FileSet, chosen: Option<&str>, choice: EnvironmentChoice) -> Result<String> {
    let names: Vec<_> = document.section("environments").iter().map(|entry| entry.key.as_str()).collect();
    match (chosen, names.first()) {
        (None | Some(DEFAULT_ENVIRONMENT), None) => Ok(DEFAULT_ENVIRONMENT.into()),
        (Some(name), _) if names.contains(&name) || choice == EnvironmentChoice::AnyName => Ok(name.into()),
        (None, Some(first)) if choice == EnvironmentChoice::DeclaredOrFirst => Ok((*first).into()),
        (None, Some(_)) => Err(Problem::invalid("the project has environments, so `--env` is required")
            .hint(format!("the choices are: {}", names.join(", ")))),
        (Some(name), _) => {
            let problem = Problem::invalid(format!("there is no environment `{name}`"));
            Err(suggest(problem.hint("declare it under `environments`"), name, names))
        }
    }
}

/// The names that `--env` accepts.
pub fn declared_environments(document: &FileSet) -> Vec<String> {
    match document.section("environments") {
        [] => vec![DEFAULT_ENVIRONMENT.into()],
        entries => entries.iter().map(|entry| entry.key.clone()).collect(),
    }
}

/// The variables that machines, lexicons and secrets use, directly or through locals.
pub fn target_variables(document: &FileSet) -> BTreeSet<String> {
    let entries = ["machines", "lexicons", "secrets"].into_iter().flat_map(|section| document.section(section));
    let mut unread: Vec<_> = entries.map(|entry| &entry.value).collect();
    let (mut variables, mut locals) = (BTreeSet::new(), BTreeSet::new());
    while let Some(node) = unread.pop() {
        node.references(&mut |reference| {
            // A computed name may be any.
            let named = |section| {
                let entries = document.section(section).iter();
                entries.filter(|entry| reference.name(0).is_none_or(|name| name == entry.key))
            };
            match (reference.root.as_str(), reference.name(0)) {
                ("vars", Some(name)) => _ = variables.insert(name.to_owned()),
                ("vars", None) => variables.extend(named("vars").map(|entry| entry.key.clone())),
                ("locals", _) => {
                    unread.extend(named("locals").filter(|entry| locals.insert(&entry.key)).map(|entry| &entry.value));
                }
                _ => {}
            }
        });
    }
    variables
}
