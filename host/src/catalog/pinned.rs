//! Gets exactly the bytes that the lock file pins, and keeps them for working offline.

use std::path::PathBuf;

use super::cache::replace_file;
use super::oci::Repository;
use super::{Catalog, ComponentLocation, LOCK_FILE, Lexicon, Pin, compiled, download, grant, signature};
use crate::broker;
use crate::model::{Access, Event, LexiconSource, OrFailed, Problem, ProblemKind, Result, sha256};

const FOLDER: &str = "components";

pub async fn load(catalog: &Catalog, wanted: &LexiconSource, pin: &Pin) -> Result<Lexicon> {
    let name = &wanted.name;
    // Running the cached copy of a file that has since been rebuilt would only confuse.
    if let ComponentLocation::File(path) = catalog.source(&pin.source)?.place
        && path.exists()
    {
        fetch(catalog, name, pin).await?;
    }
    let lexicon = compiled::prepare(catalog, name, &pin.sha256, wanted.limits, obtain(catalog, name, pin)).await?;
    if pin.grant != *lexicon.grant {
        let again = format!("run `lectern lexicon update {name}` to grant it afresh");
        if grant::beyond(&pin.grant, &lexicon.manifest.access) != Access::default() {
            return Err(Problem::invalid(format!("{LOCK_FILE} grants it more than it asks for")).hint(again));
        }
        broker::check_access(&pin.grant).map_err(|problem| problem.hint(again))?;
    }
    Ok(Lexicon { grant: pin.grant.clone().into(), ..lexicon })
}

pub async fn obtain(catalog: &Catalog, name: &str, pin: &Pin) -> Result<Vec<u8>> {
    let stored = std::fs::read(stored(catalog, &pin.sha256)).ok().filter(|bytes| sha256(bytes) == pin.sha256);
    if let Some(bytes) = stored {
        return check_signature(pin, bytes);
    }
    catalog.events.emit(Event::Status { message: format!("fetching lexicon `{name}` from {}", pin.source) });
    let bytes = fetch(catalog, name, pin).await?;
    store(catalog, &pin.sha256, &bytes)?;
    Ok(bytes)
}

pub async fn verify(catalog: &Catalog, name: &str, pin: &Pin) -> Result<Option<Problem>> {
    obtain(catalog, name, pin).await?;
    match fetch(catalog, name, pin).await {
        Err(unreachable) if unreachable.kind == ProblemKind::Failed => Ok(Some(unreachable)),
        fetched => fetched.map(|_| None),
    }
}

async fn fetch(catalog: &Catalog, name: &str, pin: &Pin) -> Result<Vec<u8>> {
    let bytes = match &catalog.source(&pin.source)?.place {
        ComponentLocation::File(path) => download::read_file(path)?,
        ComponentLocation::Web(url) => download::read_url(url).await?,
        ComponentLocation::Registry(reference) => {
            Repository::open(reference).await?.blob(&format!("sha256:{}", pin.sha256)).await?
        }
    };
    pin.check_digest(name, &sha256(&bytes))?;
    check_signature(pin, bytes)
}

pub fn store(catalog: &Catalog, sha256: &str, bytes: &[u8]) -> Result<()> {
    let stored = catalog.cache.folder(FOLDER).and_then(|_| replace_file(&stored(catalog, sha256), bytes, 0o600));
    stored.or_failed(|| format!("cannot keep it in {}", catalog.cache.dir().display()))
}

fn stored(catalog: &Catalog, sha256: &str) -> PathBuf {
    catalog.cache.dir().join(FOLDER).join(format!("{sha256}.wasm"))
}

fn check_signature(pin: &Pin, bytes: Vec<u8>) -> Result<Vec<u8>> {
    if let Some(signer) = &pin.signer {
        signature::verify(signer, pin.signature.as_deref(), &bytes)?;
    }
    Ok(bytes)
}
