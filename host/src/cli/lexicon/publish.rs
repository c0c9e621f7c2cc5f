use std::path::PathBuf;

use serde_json::json;

use super::keys;
use super::scope::{any_catalog, typed_source};
use crate::catalog::oci::Repository;
use crate::catalog::{ComponentLocation, while_doing};
use crate::cli::{CommandResult, Session};
use crate::model::{Exit, Problem};

/// Push a lexicon to an OCI registry, with Docker's stored credentials
#[derive(clap::Args)]
pub struct Args {
    /// The component
    file: PathBuf,
    /// oci://REGISTRY/REPOSITORY:TAG
    destination: String,
    /// Sign it with this minisign secret key
    #[arg(long, value_name = "KEY")]
    sign: Option<PathBuf>,
}

pub async fn run(args: Args, session: &Session) -> CommandResult {
    let catalog = any_catalog(session)?;
    let destination = typed_source(&args.destination, &catalog, session)?;
    let ComponentLocation::Registry(reference) = &destination.place else {
        let problem = Problem::invalid(format!("{} is not in a registry", args.destination));
        return Err(problem.hint("write it as oci://REGISTRY/REPOSITORY:TAG").into());
    };
    let candidate = catalog.examine_file(&session.path(&args.file)).await?;
    let signed = args.sign.map(|key| keys::sign(&candidate, &session.path(key))).transpose()?;
    let (signer, signature) = signed.map(|signed| (signed.signer, signed.signature)).unzip();
    let pushed = async { Repository::open(reference).await?.push(&candidate, signature).await };
    pushed.await.map_err(while_doing(format!("cannot publish to {destination}")))?;

    let (manifest, sha256) = (&candidate.lexicon.manifest, &candidate.lexicon.sha256);
    if session.globals.json {
        session
            .print_json(&json!({"format": 1, "source": destination.to_string(), "sha256": sha256, "signer": signer}));
    } else {
        let (name, version) = (&manifest.name, &manifest.version);
        let signer = signer.map(|signer| format!("signer: {signer}\n")).unwrap_or_default();
        session.print(&format!("Published {name} {version}\nsource: {destination}\nsha256: {sha256}\n{signer}"));
    }
    Ok(Exit::Done)
}
