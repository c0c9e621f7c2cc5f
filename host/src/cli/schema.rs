use std::collections::BTreeMap;

use futures::future::try_join_all;

use super::{CommandResult, Session};
use crate::catalog::Catalog;
use crate::model::{Exit, LexiconSource};
use crate::project::{self, Draft, LoadOptions};

/// Print a JSON Schema of lectern.yaml for editors, with every available lexicon's kinds
#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_: Args, session: &Session) -> CommandResult {
    let root = project::search_root(&session.globals.dir)?.unwrap_or_else(|| session.globals.dir.clone());
    let catalog = Catalog::open(&root, session.events.clone())?;
    let default = |name: String| (name.clone(), LexiconSource { name, ..LexiconSource::default() });
    let mut sources: BTreeMap<_, _> = catalog.names().into_iter().map(default).collect();
    // The schema is most wanted while the project is missing or broken.
    if let Ok(draft) = Draft::read_any(&LoadOptions { without_secrets: true, ..session.load_options() }) {
        sources.extend(draft.lexicons().into_iter().map(|source| (source.name.clone(), source)));
    }
    let lexicons = try_join_all(sources.values().map(|source| catalog.load(source))).await?;
    let manifests = sources.into_keys().zip(lexicons).filter_map(|(name, found)| Some((name, found?.manifest.clone())));
    session.print_json(&project::editor_schema(&manifests.collect()));
    Ok(Exit::Done)
}
