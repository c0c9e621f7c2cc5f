use serde_json::json;

use super::consent;
use super::scope::{any_catalog, known, typed_source, unknown};
use crate::broker::describe_access;
use crate::catalog::{BuiltIn, Catalog, Lexicon, Resolved, is_name, while_doing};
use crate::cli::{CommandResult, Session};
use crate::model::{Exit, Limits};

/// Show a lexicon's kinds and access, without installing anything
#[derive(clap::Args)]
pub struct Args {
    /// A built-in or installed lexicon's name, or a source
    lexicon: String,
}

pub async fn run(args: Args, session: &Session) -> CommandResult {
    let catalog = any_catalog(session)?;
    if is_name(&args.lexicon) {
        return show_named(&args.lexicon, &catalog, session).await;
    }
    let source = typed_source(&args.lexicon, &catalog, session)?;
    let examined = catalog.examine(&source, None, Limits::default()).await;
    let lexicon = examined.map_err(while_doing(format!("cannot show {source}")))?.lexicon;
    Shown { name: &lexicon.manifest.name, source: source.to_string(), signer: None, granted: false }
        .print(&lexicon, session)
}

async fn show_named(name: &str, catalog: &Catalog, session: &Session) -> CommandResult {
    let known = known(catalog, session);
    let missing = || unknown(name, known.iter().map(|lexicon| lexicon.name.as_str()));
    let wanted = known.iter().find(|lexicon| lexicon.name == name).ok_or_else(missing)?;
    let (source, signer) = match catalog.resolve(wanted)?.ok_or_else(missing)? {
        Resolved::BuiltIn(own) => (format!("{}{}", BuiltIn::PREFIX, own.name), None),
        Resolved::Pinned(pin) => (pin.source.clone(), pin.signer.as_deref()),
    };
    let lexicon = catalog.load(wanted).await?.ok_or_else(missing)?;
    Shown { name, source, signer, granted: true }.print(&lexicon, session)
}

struct Shown<'a> {
    name: &'a str,
    source: String,
    signer: Option<&'a str>,
    /// False for a source that was only examined.
    granted: bool,
}

impl Shown<'_> {
    fn print(&self, Lexicon { sha256, manifest, grant, .. }: &Lexicon, session: &Session) -> CommandResult {
        if session.globals.json {
            session.print_json(&json!({
                "format": 1,
                "name": self.name,
                "source": self.source,
                "sha256": sha256,
                "signer": self.signer,
                "manifest": manifest,
                "grant": self.granted.then_some(grant),
                "access": describe_access(grant),
            }));
        } else {
            let heading = consent::heading(self.name, manifest, &self.source, sha256, self.signer);
            let access = consent::access(if self.granted { "It is granted" } else { "It asks for" }, grant);
            session.print(&(heading + &access + &consent::withheld(&manifest.access, grant)));
        }
        Ok(Exit::Done)
    }
}
