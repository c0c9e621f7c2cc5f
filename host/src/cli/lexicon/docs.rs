use std::path::PathBuf;

use serde_json::json;

use super::scope::{any_catalog, known, unknown};
use super::target::LexiconChoice;
use crate::authoring::reference;
use crate::catalog::BuiltIn;
use crate::cli::{CommandResult, Session};
use crate::model::{Exit, LexiconSource, OrFailed};

/// Write a lexicon's reference in Markdown, from its schemas
#[derive(clap::Args)]
pub struct Args {
    /// A built-in or installed lexicon's name, or a component file [default: lexicon.wasm]
    lexicon: Option<String>,
    /// Write to this file instead of standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub async fn run(args: Args, session: &Session) -> CommandResult {
    let catalog = any_catalog(session)?;
    let manifest = match LexiconChoice::parse(args.lexicon.as_deref(), session)? {
        LexiconChoice::File(file) => catalog.examine_file(&file).await?.lexicon.manifest,
        LexiconChoice::Named(name) => {
            let known = known(&catalog, session);
            let source = name.starts_with(BuiltIn::PREFIX).then(|| name.clone());
            let fallback = LexiconSource { name: name.clone(), source, ..LexiconSource::default() };
            let found = catalog.load(known.iter().find(|lexicon| lexicon.name == name).unwrap_or(&fallback)).await?;
            found.ok_or_else(|| unknown(&name, known.iter().map(|lexicon| lexicon.name.as_str())))?.manifest.clone()
        }
    };
    let page = reference(&manifest);
    if let Some(file) = &args.out {
        std::fs::write(session.path(file), &page).or_failed(|| format!("cannot write {}", file.display()))?;
    }
    if session.globals.json {
        session.print_json(&json!({"format": 1, "name": manifest.name, "markdown": page}));
    } else if args.out.is_none() {
        session.print(&page);
    }
    Ok(Exit::Done)
}
