//! The credentials that are kept from one lexicon. Tokens join them as they are issued.

use std::sync::{Arc, Mutex};

use super::BoundCredential;
use crate::broker::lock;
use crate::model::Redactor;

/// Clones share the set.
#[derive(Clone)]
pub struct KnownCredentials {
    current: Arc<Mutex<Arc<CredentialSet>>>,
    /// Finds these only.
    pub redactor: Redactor,
    /// Also knows secrets that the lexicon may see.
    of_run: Redactor,
}

/// Never changes, so its redactor finds exactly its credentials.
#[derive(Default)]
pub struct CredentialSet {
    pub all: Vec<BoundCredential>,
    pub redactor: Redactor,
}

impl CredentialSet {
    pub fn new(all: Vec<BoundCredential>) -> Self {
        let redactor = Redactor::default();
        all.iter().for_each(|credential| redactor.add(credential.text()));
        Self { all, redactor }
    }
}

impl KnownCredentials {
    pub fn new(of_run: &Redactor) -> Self {
        Self { current: Arc::default(), redactor: Redactor::default(), of_run: of_run.clone() }
    }

    pub fn current(&self) -> Arc<CredentialSet> {
        lock(&self.current).clone()
    }

    /// Call this before a credential is sent anywhere.
    pub fn learn(&self, credentials: impl IntoIterator<Item = BoundCredential>) {
        let mut current = lock(&self.current);
        let mut all = current.all.clone();
        for credential in credentials {
            if !credential.text().is_empty() && !all.iter().any(|known| known.text() == credential.text()) {
                self.redactor.add(credential.text());
                self.of_run.add_credential(credential.text());
                all.push(credential);
            }
        }
        if all.len() > current.all.len() {
            *current = CredentialSet::new(all).into();
        }
    }
}
