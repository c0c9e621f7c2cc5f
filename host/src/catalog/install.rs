//! Examines a component without touching the project.

use super::grant::Restrictions;
use super::oci::Repository;
use super::{Catalog, ComponentLocation, ComponentSource, Lexicon, Pin, compiled, download, signature};
use crate::model::{Event, Limits, Result, sha256};

/// A valid lexicon that is not installed yet.
pub struct Candidate {
    pub source: ComponentSource,
    pub bytes: Vec<u8>,
    /// Granted all that it asks for.
    pub lexicon: Lexicon,
    signed: Option<VerifiedSignature>,
}

/// The key that was required, and the signature that it was found to have made.
#[derive(Clone)]
struct VerifiedSignature {
    signer: String,
    signature: String,
}

impl Candidate {
    pub fn pin(&self, restrictions: Restrictions) -> Pin {
        let (signer, signature) = self.signed.clone().map(|signed| (signed.signer, signed.signature)).unzip();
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

pub async fn examine(
    catalog: &Catalog,
    source: &ComponentSource,
    signer: Option<&str>,
    limits: Limits,
) -> Result<Candidate> {
    if !matches!(source.place, ComponentLocation::File(_)) {
        catalog.events.emit(Event::Status { message: format!("fetching {source}") });
    }
    let (bytes, signature) = match &source.place {
        ComponentLocation::File(path) if signer.is_some() => {
            (download::read_file(path)?, download::file_signature(path)?)
        }
        ComponentLocation::File(path) => (download::read_file(path)?, None),
        ComponentLocation::Web(url) if signer.is_some() => {
            (download::read_url(url).await?, download::url_signature(url).await?)
        }
        ComponentLocation::Web(url) => (download::read_url(url).await?, None),
        ComponentLocation::Registry(reference) => Repository::open(reference).await?.pull().await?,
    };
    let signer = signer.map(|signer| signer.trim().to_owned());
    if let Some(signer) = &signer {
        signature::verify(signer, signature.as_deref(), &bytes)?;
    }
    let lexicon =
        compiled::prepare(catalog, &source.to_string(), &sha256(&bytes), limits, async { Ok(bytes.clone()) }).await?;
    let signed = signer.zip(signature).map(|(signer, signature)| VerifiedSignature { signer, signature });
    Ok(Candidate { source: source.clone(), bytes, lexicon, signed })
}
