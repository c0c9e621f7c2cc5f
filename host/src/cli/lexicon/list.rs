use serde::Serialize;
use serde_json::json;

use super::scope::{any_catalog, known};
use crate::catalog::{BuiltIn, Catalog, Resolved};
use crate::cli::{CommandResult, Session};
use crate::model::{Exit, LexiconSource};
use crate::view::escape;

/// List the built-in and installed lexicons
#[derive(clap::Args)]
pub struct Args {}

#[derive(Serialize)]
struct LexiconRow {
    name: String,
    /// None, like the digest, while it is not installed.
    version: Option<String>,
    sha256: Option<String>,
    source: String,
    signer: Option<String>,
}

pub fn run(_: Args, session: &Session) -> CommandResult {
    let catalog = any_catalog(session)?;
    let rows: Vec<_> = known(&catalog, session).into_iter().filter_map(|wanted| row(&catalog, wanted)).collect();
    if session.globals.json {
        session.print_json(&json!({"format": 1, "lexicons": rows}));
    } else {
        session.print(&table(&rows));
    }
    Ok(Exit::Done)
}

fn row(catalog: &Catalog, wanted: LexiconSource) -> Option<LexiconRow> {
    let (version, sha256, source, signer) = match catalog.resolve(&wanted) {
        Ok(Some(Resolved::BuiltIn(own))) => {
            (Some(env!("CARGO_PKG_VERSION")), Some(own.sha256), format!("{}{}", BuiltIn::PREFIX, own.name), None)
        }
        Ok(Some(Resolved::Pinned(pin))) => {
            (Some(&*pin.version), Some(&*pin.sha256), pin.source.clone(), pin.signer.clone())
        }
        Ok(None) => return None,
        Err(_) => (None, None, wanted.source.unwrap_or_default(), wanted.signer),
    };
    Some(LexiconRow {
        name: wanted.name,
        version: version.map(Into::into),
        sha256: sha256.map(Into::into),
        source,
        signer,
    })
}

fn table(rows: &[LexiconRow]) -> String {
    let cells = |row: &LexiconRow| {
        let sha256 = row.sha256.as_ref().map_or("-", |sha256| &sha256[..12]);
        [&*row.name, row.version.as_deref().unwrap_or("not installed"), sha256, &row.source].map(escape)
    };
    let lines: Vec<_> =
        [["NAME", "VERSION", "SHA256", "SOURCE"].map(escape)].into_iter().chain(rows.iter().map(cells)).collect();
    let [names, versions] = [0, 1].map(|column| lines.iter().map(|line| line[column].len()).max().unwrap_or(0));
    let line = |[name, version, sha256, source]: &[String; 4]| {
        format!("{name:names$}  {version:versions$}  {sha256:12}  {source}\n")
    };
    lines.iter().map(line).collect()
}
