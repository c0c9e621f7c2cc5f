//! Authenticated encryption of one value: ChaCha20-Poly1305 under a key derived with HKDF-SHA-256.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hkdf::{HKDF_SHA256, Salt};

use super::location::newer_format;
use crate::model::{Json, Problem, Result, Sealed};

const FORMAT: u32 = 1;
/// Values are padded to a multiple of this, so that state does not tell their exact length.
const PADDING: usize = 64;

#[derive(Clone)]
pub(crate) struct SealingKey {
    id: String,
    cipher: Box<LessSafeKey>,
}

impl SealingKey {
    /// `LECTERN_KEY` also keys the digests that lexicons can ask for, so it is never used as it is.
    pub fn new(text: &str) -> Self {
        let secret = Salt::new(HKDF_SHA256, b"lectern sealing 1").extract(text.trim().as_bytes());
        let derive = |purpose: &[u8]| {
            let mut bytes = [0; 32];
            let filled = secret.expand(&[purpose], HKDF_SHA256).and_then(|output| output.fill(&mut bytes));
            filled.expect("32 bytes is one block of HKDF");
            bytes
        };
        let key = UnboundKey::new(&CHACHA20_POLY1305, &derive(b"key")).expect("the cipher takes 32 bytes");
        Self { id: hex::encode(&derive(b"id")[..8]), cipher: LessSafeKey::new(key).into() }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// The result is bound to the digest that stands for the value, and to no address, so that records can move.
    pub fn seal(&self, digest: &str, value: &Json) -> Sealed {
        let mut nonce = [0; NONCE_LEN];
        getrandom::fill(&mut nonce).expect("the system has a source of randomness");
        let mut bytes = value.to_string().into_bytes();
        bytes.resize(bytes.len().next_multiple_of(PADDING), b' ');
        self.cipher
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(digest), &mut bytes)
            .expect("a value is far smaller than the cipher's limit");
        Sealed { format: FORMAT, key_id: self.id.clone(), data: STANDARD.encode([&nonce[..], &bytes].concat()) }
    }

    pub fn open(&self, digest: &str, sealed: &Sealed) -> Result<Json> {
        if sealed.format > FORMAT {
            return Err(newer_format("a sealed value", sealed.format.into(), FORMAT));
        }
        let open = || {
            let mut bytes = STANDARD.decode(&sealed.data).ok()?;
            let (nonce, rest) = bytes.split_first_chunk_mut()?;
            let plain = self.cipher.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(digest), rest);
            serde_json::from_slice(plain.ok()?).ok()
        };
        open().ok_or_else(|| {
            Problem::invalid("a sealed value in its record is damaged, or was altered")
                .hint("restore state from an export, or have the value issued anew with `lectern destroy -r`")
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_opens_only_unaltered_under_its_key_and_digest() {
        let (key, value) = (SealingKey::new("one"), json!({"secret": "hunter2"}));
        let sealed = key.seal("digest", &value);
        assert_eq!(key.open("digest", &sealed), Ok(value.clone()));
        assert_ne!(key.seal("digest", &value), sealed);
        assert!(key.open("another digest", &sealed).is_err());
        assert!(SealingKey::new("two").open("digest", &sealed).is_err());
        let bytes = STANDARD.decode(&sealed.data).unwrap();
        for position in 0..bytes.len() {
            let mut altered = bytes.clone();
            altered[position] ^= 1;
            for data in [&altered[..], &bytes[..position]] {
                assert!(key.open("digest", &Sealed { data: STANDARD.encode(data), ..sealed.clone() }).is_err());
            }
        }
        assert!(key.open("digest", &Sealed { format: 2, ..sealed }).unwrap_err().message.contains("newer"));
    }

    #[test]
    fn a_value_of_format_1_opens() {
        let data = concat!(
            "AAECAwQFBgcICQoLWMk04fw+wIhe+BLBxOLsFi1I3sIGUewQjGyOppQB/9A8sS0v",
            "oUR/rF/SFFqIkuuJhcaqWtIRX3KoW9WV1EvAVTw2yncpAf/bTQfc5DZh5IA="
        );
        let sealed = Sealed { format: 1, key_id: "443d8dfa964a396f".into(), data: data.into() };
        let key = SealingKey::new("the fixture's key");
        assert_eq!((key.id(), key.open("digest", &sealed)), (&*sealed.key_id, Ok(json!("hunter2"))));
    }
}
