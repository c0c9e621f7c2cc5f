//! Plans and applies Terraform and OpenTofu roots.

mod access;
mod apply;
mod check;
mod config;
mod diagnostics;
mod flow;
mod import;
mod install;
mod kinds;
mod location;
mod notes;
mod operations;
mod outputs;
mod paths;
mod plan;
mod secret_keys;
mod tool;

use lectern_sdk::Lexicon;
use schemars::JsonSchema;
use sha2::{Digest, Sha256};

/// Settings for every root.
#[derive(JsonSchema, serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    /// The program for roots that set no `binary`: `tofu`, `terraform`, `choudoufu` or a path.
    binary: Option<String>,
}

fn lexicon() -> Lexicon {
    Lexicon::new("terraform", env!("CARGO_PKG_VERSION"), "Plans and applies Terraform and OpenTofu roots")
        .config::<Settings>()
        .kind::<kinds::Root>()
        .kind::<kinds::Outputs>()
        .access(access::request)
        .convert("a folder of Terraform roots", import::convert)
}

fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

lectern_sdk::export!(lexicon);
