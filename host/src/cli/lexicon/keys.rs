//! Signing keys on disk, and their passwords.

use std::path::Path;

use crate::catalog::signature::SigningKey;
use crate::catalog::{Candidate, while_doing};
use crate::cli::prompt;
use crate::model::{OrFailed, Problem, Result};
use crate::view;

const PASSWORD_VARIABLE: &str = "LECTERN_SIGNING_PASSWORD";

pub struct Signed {
    pub signer: String,
    pub signature: String,
}

pub fn sign(candidate: &Candidate, key_file: &Path) -> Result<Signed> {
    let text = std::fs::read_to_string(key_file).or_failed(|| format!("cannot read {}", key_file.display()))?;
    let password = || {
        ask_password("Password: ")?.ok_or_else(|| {
            Problem::invalid("it needs a password, and there is no terminal to ask on")
                .hint(format!("set {PASSWORD_VARIABLE}"))
        })
    };
    let key = SigningKey::parse(&text, password).map_err(while_doing(format!("cannot use {}", key_file.display())))?;
    let manifest = &candidate.lexicon.manifest;
    let label = format!("lexicon {} {}", manifest.name, manifest.version);
    Ok(Signed { signer: key.signer()?, signature: key.sign(&candidate.bytes, &label)? })
}

/// None for a key without one.
pub fn new_password() -> Result<Option<String>> {
    let Some(password) = ask_password("Password (empty for none): ")?.filter(|password| !password.is_empty()) else {
        return Ok(None);
    };
    if ask_password("Once more: ")?.as_ref() != Some(&password) {
        return Err(Problem::invalid("the passwords differ"));
    }
    Ok(Some(password))
}

/// From the environment or the terminal; None with neither.
fn ask_password(question: &str) -> Result<Option<String>> {
    let given = std::env::var(PASSWORD_VARIABLE).ok();
    if given.is_some() || !prompt::is_interactive() {
        return Ok(given);
    }
    view::print_stderr(question);
    console::Term::stderr().read_secure_line().map(Some).or_failed(|| "cannot read the password".into())
}
