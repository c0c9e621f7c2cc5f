//! Chooses the environment.

use super::files::FileSet;
use crate::model::{Problem, Result};
use crate::project::syntax::source::suggest;

const DEFAULT_ENVIRONMENT: &str = "default";

/// What happens when the project has environments and none is chosen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfUnchosen {
    Fail,
    TakeFirst,
}

pub fn choose_environment(document: &FileSet, chosen: Option<&str>, if_unchosen: IfUnchosen) -> Result<String> {
    let names: Vec<_> = document.section("environments").iter().map(|entry| entry.key.as_str()).collect();
    match (chosen, names.first()) {
        (None | Some(DEFAULT_ENVIRONMENT), None) => Ok(DEFAULT_ENVIRONMENT.into()),
        (Some(name), _) if names.contains(&name) => Ok(name.into()),
        (None, Some(first)) if if_unchosen == IfUnchosen::TakeFirst => Ok((*first).into()),
        (None, Some(_)) => Err(Problem::invalid("the project has environments, so `--env` is required")
            .hint(format!("the choices are: {}", names.join(", ")))),
        (Some(name), _) => {
            let problem = Problem::invalid(format!("there is no environment `{name}`"));
            Err(suggest(problem.hint("declare it under `environments`"), name, names))
        }
    }
}
