use super::consent::GrantArgs;
use super::scope::{LexiconReport, ProjectLexicons};
use crate::catalog::{BuiltIn, while_doing};
use crate::cli::{CommandResult, Session};

/// Pin what each lexicon's source holds now, asking again if its access widens
#[derive(clap::Args)]
pub struct Args {
    /// The lexicons to update; all by default
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    consent: GrantArgs,
}

pub async fn run(args: Args, session: &Session) -> CommandResult {
    let (mut scope, mut report) = (ProjectLexicons::open(session)?, LexiconReport::new(session));
    for (name, pin) in scope.installed(&args.names)? {
        let declared = scope.declared(&name);
        let source = declared.source.filter(|source| !source.starts_with(BuiltIn::PREFIX)).unwrap_or(pin.source);
        let updated = async {
            let source = scope.catalog.source(&source)?;
            let candidate = scope.catalog.examine(&source, scope.signer(&name).as_deref(), declared.limits).await?;
            args.consent.install(&name, &candidate, &pin.restrictions, &mut scope, session).await
        };
        report.add(&name, updated.await.map_err(while_doing(format!("cannot update `{name}`"))));
    }
    report.finish()
}
