use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::keys;
use crate::catalog::signature;
use crate::cli::{CommandResult, Session};
use crate::model::{Exit, OrFailed, Problem, Result};

/// Make a minisign key pair for signing lexicons
///
/// The password comes from LECTERN_SIGNING_PASSWORD or the terminal; with neither, the key has none.
#[derive(clap::Args)]
pub struct Args {
    /// Where to write the secret key; the public key goes beside it, as a .pub file
    file: PathBuf,
}

pub fn run(args: Args, session: &Session) -> CommandResult {
    let public_file = args.file.with_extension("pub");
    let (secret, public) = (session.path(&args.file), session.path(&public_file));
    if let Some(taken) = [&secret, &public].into_iter().find(|file| file.symlink_metadata().is_ok()) {
        let problem = Problem::invalid(format!("{} already exists", taken.display()));
        return Err(problem.hint("a key is never overwritten; choose another file").into());
    }
    let key = signature::generate(keys::new_password()?)?;
    create(&secret, &key.secret_file, 0o600)?;
    create(&public, &key.public_file, 0o666).inspect_err(|_| _ = fs::remove_file(&secret))?;

    if session.globals.json {
        let [secret, public] = [&args.file, &public_file].map(|file| file.display().to_string());
        session.print_json(&json!({"format": 1, "secret_key": secret, "public_key": public, "signer": key.signer}));
    } else {
        session.print(&format!(
            "Wrote {}, to keep secret, and {}. Projects pin the key with:\nsigner: {}\n",
            args.file.display(),
            public_file.display(),
            key.signer
        ));
    }
    Ok(Exit::Done)
}

fn create(path: &Path, text: &str, mode: u32) -> Result<()> {
    let file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes())).or_failed(|| format!("cannot write {}", path.display()))
}
