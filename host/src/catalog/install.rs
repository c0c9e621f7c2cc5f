//! Examines a component without touching the project, and pins one that the user accepted.

use std::path::Path;

use super::grant::Restrictions;
use super::oci::Repository;
use super::{Catalog, Lexicon, Pin, Place, Source, download, lock, signature, while_doing};
use crate::model::{Event, Limits, OrFailed, Result, sha256};

/// A valid lexicon that is not installed yet.
pub struct Candidate {
    pub source: Source,
    pub bytes: Vec<u8>,
    /// Granted all that it asks for.
    pub lexicon: Lexicon,
    /// The key that was required, and the signature that it was found to have made.
    signed: Option<(String, String)>,
}

impl Candidate {
    pub fn pin(&self, restrictions: Restrictions) -> Pin {
        let (signer, signature) = self.signed.clone().unzip();
        Pin {
            source: self.source.to_string(),
            version: self.lexicon.manifest.version.clone(),
            sha256: self.lexicon.sha256.clone(),
            signer,
            signature,
            grant: restrictions.apply(&self.lexicon.manifest.access),
            restrictions,
        }
    }
}

impl Catalog {
    /// Fetches, checks, compiles and describes what a source holds now. With a `signer`, nothing
    /// that it did not sign is even compiled. A refusal speaks of the component as "it".
    pub async fn examine(&self, source: &Source, signer: Option<&str>, limits: Limits) -> Result<Candidate> {
        if !matches!(source.place, Place::File(_)) {
            self.events.emit(Event::Status { message: format!("fetching {source}") });
        }
        let (bytes, signature) = match &source.place {
            Place::File(path) if signer.is_some() => (download::read_file(path)?, download::file_signature(path)?),
            Place::File(path) => (download::read_file(path)?, None),
            Place::Web(url) if signer.is_some() => {
                (download::read_url(url).await?, download::url_signature(url).await?)
            }
            Place::Web(url) => (download::read_url(url).await?, None),
            Place::Registry(reference) => Repository::open(reference).await?.pull().await?,
        };
        let signer = signer.map(|signer| signer.trim().to_owned());
        if let Some(signer) = &signer {
            signature::verify(signer, signature.as_deref(), &bytes)?;
        }
        let lexicon = self.prepare(&source.to_string(), &sha256(&bytes), limits, async { Ok(bytes.clone()) }).await?;
        Ok(Candidate { source: source.clone(), bytes, lexicon, signed: signer.zip(signature) })
    }

    /// Loads any component file, whether installed or not.
    pub async fn examine_file(&self, path: &Path) -> Result<Candidate> {
        let here = std::env::current_dir().or_failed(|| "cannot find the working directory".into())?;
        let source = Source::file(path, &here, &here);
        self.examine(&source, None, Limits::default()).await.map_err(while_doing(format!("cannot use {source}")))
    }

    /// Keeps the bytes, then writes the lock file in one step.
    pub fn install(&mut self, name: &str, candidate: &Candidate, restrictions: Restrictions) -> Result<()> {
        self.store(&candidate.lexicon.sha256, &candidate.bytes)?;
        self.pins = lock::update(&self.root, name, Some(candidate.pin(restrictions)))?;
        Ok(())
    }

    pub fn remove(&mut self, name: &str) -> Result<()> {
        self.pins = lock::update(&self.root, name, None)?;
        Ok(())
    }
}
