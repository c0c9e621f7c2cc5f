use super::scope::{LexiconReport, ProjectLexicons, warn};
use crate::catalog::while_doing;
use crate::cli::{CommandResult, Session};

/// Check each lexicon's bytes, signature and grant against lectern.lock
#[derive(clap::Args)]
pub struct Args {
    /// The lexicons to check; all by default
    #[arg(value_name = "NAME")]
    names: Vec<String>,
}

pub async fn run(args: Args, session: &Session) -> CommandResult {
    let (scope, mut report) = (ProjectLexicons::open(session)?, LexiconReport::new(session));
    for (name, pin) in scope.installed(&args.names)? {
        let verified = async {
            let verifying = while_doing(format!("lexicon `{name}` fails verification"));
            if let Some(unreachable) = scope.catalog.verify(&name, &pin).await.map_err(verifying)? {
                warn(session, format!("only the cached copy of `{name}` was checked: {unreachable}"));
            }
            scope.catalog.load(&scope.declared(&name)).await
        };
        report.add(&name, verified.await.map(|_| ("verified", pin.clone())));
    }
    if args.names.is_empty() {
        for unpinned in scope.draft.lexicons().iter().filter(|wanted| !scope.catalog.pins().contains_key(&wanted.name))
        {
            if let Err(problem) = scope.catalog.resolve(unpinned) {
                report.add(&unpinned.name, Err(problem));
            }
        }
    }
    report.finish()
}
