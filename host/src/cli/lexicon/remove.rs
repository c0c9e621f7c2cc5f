use super::scope::{LexiconReport, ProjectLexicons, warn};
use crate::catalog::BuiltIn;
use crate::cli::{CommandResult, Session};

/// Take lexicons and their grants out of lectern.lock
///
/// Their resources are left as they are, so destroy those first.
#[derive(clap::Args)]
pub struct Args {
    /// The lexicons to remove
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
}

pub fn run(args: Args, session: &Session) -> CommandResult {
    let (mut scope, mut report) = (ProjectLexicons::open(session)?, LexiconReport::new(session));
    for (name, pin) in scope.installed(&args.names)? {
        scope.catalog.remove(&name)?;
        report.add(&name, Ok(("removed", pin)));
        if let Some(used) = scope.draft.lexicons().iter().find(|used| used.name == name) {
            let falls_back = used.source.is_none() && BuiltIn::named(&name).is_some();
            let now = if falls_back { ", which now means the built-in lexicon" } else { "" };
            warn(session, format!("the project file still uses `{name}`{now}"));
        }
    }
    report.finish()
}
