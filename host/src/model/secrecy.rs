//! What state remembers about a resource's sensitive parts, none of it readable without a key.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::is_default;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Secrecy {
    /// Keyed digests of the secrets that it was declared with, oldest first.
    #[serde(skip_serializing_if = "is_default")]
    pub declared: Vec<String>,
    /// By entry and pointer, the parts that were applied as sensitive, with their keyed digests where known.
    #[serde(skip_serializing_if = "is_default")]
    pub entries: BTreeMap<String, BTreeMap<String, Option<String>>>,
    /// The digests in the lexicon's notes that hide text which the lexicon had not marked, and so expects back.
    #[serde(skip_serializing_if = "is_default")]
    pub masked: BTreeSet<String>,
    /// The values that cannot be read again, by the digests that stand for them in the lexicon's notes.
    #[serde(skip_serializing_if = "is_default")]
    pub sealed: BTreeMap<String, Sealed>,
}

/// An encrypted JSON value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Sealed {
    /// The version of the encryption.
    pub format: u32,
    /// Names the key without revealing it.
    pub key_id: String,
    /// Base64 of the nonce, the ciphertext and the tag.
    pub data: String,
}
