use std::path::PathBuf;

use serde_json::json;

use crate::authoring;
use crate::catalog::Catalog;
use crate::cli::{CommandResult, Session};
use crate::model::Exit;
use crate::view::escape;

/// Make a lexicon's component, lexicon.wasm, from its source
#[derive(clap::Args)]
pub struct Args {
    /// The lexicon's folder
    #[arg(default_value = ".")]
    folder: PathBuf,
}

pub async fn run(args: Args, session: &Session) -> CommandResult {
    let component = authoring::build(&session.path(args.folder), &session.events)?;
    // This finds a bad manifest now, and leaves the compiled code in the cache for what comes next.
    let lexicon = Catalog::without_project(session.events.clone())?.examine_file(&component).await?.lexicon;
    let (name, version, path) = (&lexicon.manifest.name, &lexicon.manifest.version, component.to_string_lossy());
    if session.globals.json {
        let sha256 = &lexicon.sha256;
        session.print_json(&json!({"format": 1, "name": name, "version": version, "path": path, "sha256": sha256}));
    } else {
        session.print(&format!("Built {name} {version}: {}\n", escape(&path)));
    }
    Ok(Exit::Done)
}
