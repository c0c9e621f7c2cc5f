use std::path::PathBuf;

use serde_json::json;

use super::keys;
use super::scope::any_catalog;
use crate::catalog::signature;
use crate::cli::{CommandResult, Session};
use crate::model::{Exit, OrFailed};

/// Write FILE.minisig, for a lexicon that is shared as a file or over HTTPS
#[derive(clap::Args)]
pub struct Args {
    /// The component
    file: PathBuf,
    /// A minisign secret key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
}

pub async fn run(args: Args, session: &Session) -> CommandResult {
    let candidate = any_catalog(session)?.examine_file(&session.path(&args.file)).await?;
    let signed = keys::sign(&candidate, &session.path(&args.key))?;
    let file = signature::beside(&args.file);
    std::fs::write(session.path(&file), signed.signature).or_failed(|| format!("cannot write {}", file.display()))?;
    if session.globals.json {
        session.print_json(&json!({"format": 1, "signature": file.display().to_string(), "signer": signed.signer}));
    } else {
        session.print(&format!("Wrote {}\nsigner: {}\n", file.display(), signed.signer));
    }
    Ok(Exit::Done)
}
