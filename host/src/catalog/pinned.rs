//! Gets exactly the bytes that the lock file pins, and keeps them for working offline.

use std::path::PathBuf;

use super::cache::replace_file;
use super::oci::Repository;
use super::{Catalog, LOCK_FILE, Lexicon, Pin, Place, download, grant, signature};
use crate::broker;
use crate::model::{Access, Event, LexiconSource, OrFailed, Problem, ProblemKind, Result, sha256};

const FOLDER: &str = "components";

impl Catalog {
    pub(super) async fn load_pinned(&self, wanted: &LexiconSource, pin: &Pin) -> Result<Lexicon> {
        let name = &wanted.name;
        // Running the cached copy of a file that has since been rebuilt would only confuse.
        if let Place::File(path) = self.source(&pin.source)?.place
            && path.exists()
        {
            self.fetch(name, pin).await?;
        }
        let lexicon = self.prepare(name, &pin.sha256, wanted.limits, self.obtain(name, pin)).await?;
        if pin.grant != *lexicon.grant {
            let again = format!("run `lectern lexicon update {name}` to grant it afresh");
            if grant::beyond(&pin.grant, &lexicon.manifest.access) != Access::default() {
                return Err(Problem::invalid(format!("{LOCK_FILE} grants it more than it asks for")).hint(again));
            }
            broker::check_access(&pin.grant).map_err(|problem| problem.hint(again))?;
        }
        Ok(Lexicon { grant: pin.grant.clone().into(), ..lexicon })
    }

    /// The pinned bytes: from the cache, or else from their source.
    pub async fn obtain(&self, name: &str, pin: &Pin) -> Result<Vec<u8>> {
        let stored = std::fs::read(self.stored(&pin.sha256)).ok().filter(|bytes| sha256(bytes) == pin.sha256);
        if let Some(bytes) = stored {
            return check_signature(pin, bytes);
        }
        self.events.emit(Event::Status { message: format!("fetching lexicon `{name}` from {}", pin.source) });
        let bytes = self.fetch(name, pin).await?;
        self.store(&pin.sha256, &bytes)?;
        Ok(bytes)
    }

    /// Checks that the source still gives the pinned bytes. When it cannot be reached but the cache
    /// has them, the answer is why it could not.
    pub async fn verify(&self, name: &str, pin: &Pin) -> Result<Option<Problem>> {
        self.obtain(name, pin).await?;
        match self.fetch(name, pin).await {
            Err(unreachable) if unreachable.kind == ProblemKind::Failed => Ok(Some(unreachable)),
            fetched => fetched.map(|_| None),
        }
    }

    async fn fetch(&self, name: &str, pin: &Pin) -> Result<Vec<u8>> {
        let bytes = match &self.source(&pin.source)?.place {
            Place::File(path) => download::read_file(path)?,
            Place::Web(url) => download::read_url(url).await?,
            Place::Registry(reference) => {
                Repository::open(reference).await?.blob(&format!("sha256:{}", pin.sha256)).await?
            }
        };
        pin.check_digest(name, &sha256(&bytes))?;
        check_signature(pin, bytes)
    }

    pub(super) fn store(&self, sha256: &str, bytes: &[u8]) -> Result<()> {
        let stored = self.cache.folder(FOLDER).and_then(|_| replace_file(&self.stored(sha256), bytes, 0o600));
        stored.or_failed(|| format!("cannot keep it in {}", self.cache.dir().display()))
    }

    fn stored(&self, sha256: &str) -> PathBuf {
        self.cache.dir().join(FOLDER).join(format!("{sha256}.wasm"))
    }
}

impl Pin {
    pub fn check_digest(&self, name: &str, found: &str) -> Result<()> {
        if found == self.sha256 {
            return Ok(());
        }
        let message =
            format!("{} has changed: its SHA-256 is {found}, but {LOCK_FILE} pins {}", self.source, self.sha256);
        Err(Problem::invalid(message)
            .hint(format!("if you expected that, review it with `lectern lexicon update {name}`")))
    }
}

fn check_signature(pin: &Pin, bytes: Vec<u8>) -> Result<Vec<u8>> {
    if let Some(signer) = &pin.signer {
        signature::verify(signer, pin.signature.as_deref(), &bytes)?;
    }
    Ok(bytes)
}
