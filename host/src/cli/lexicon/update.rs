use super::consent::Consent;
use super::scope::{Report, Scope};
use crate::catalog::{BuiltIn, while_doing};
use crate::cli::{Outcome, Session};

/// Pin what each lexicon's source holds now, asking again if its access widens
#[derive(clap::Args)]
pub struct Args {
    /// The lexicons to update; all by default
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    consent: Consent,
}

pub async fn run(args: Args, session: &Session) -> Outcome {
    let (mut scope, mut report) = (Scope::open(session)?, Report::new(session));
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
