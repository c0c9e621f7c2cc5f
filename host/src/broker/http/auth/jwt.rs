//! Signs the assertions of the JWT bearer grant.

use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::json;

use super::{AuthenticatorSetup, Secrets};
use crate::broker::not_sent;
use crate::model::{Json, Result};

/// Some servers allow three minutes at most. It starts early, for a server whose clock is behind.
const VALID_SECONDS: u64 = 170;
const SECONDS_EARLY: u64 = 10;
/// The keys under `credential`, by their names in a service account's JSON key.
const ACCOUNT_FIELDS: [(&str, &str); 2] = [("client_email", "issuer"), ("private_key_id", "key_id")];

enum AssertionKey {
    Rsa(RsaKeyPair),
    P256(EcdsaKeyPair),
}

pub struct AssertionSigner {
    key: AssertionKey,
    header: Json,
    claims: Json,
}

impl AssertionSigner {
    /// The key is PEM, or a service account's JSON. The `token_uri` in that is not used, since nobody consented to it.
    pub fn new(
        setup: &AuthenticatorSetup,
        mut parts: Secrets,
        audience: String,
        scope: Option<String>,
    ) -> Result<Self> {
        let place = format!("`{}`", setup.place());
        let mut pem = match parts.remove("private_key") {
            Some(text) => text,
            None => {
                let file = std::path::absolute(&parts["key_file"]).unwrap_or_default();
                setup.broker.read_secret_file(&file, &place)?
            }
        };
        if let Ok(account) = serde_json::from_str::<Json>(pem.trim_start_matches('\u{feff}')) {
            pem = account["private_key"].as_str().unwrap_or_default().into();
            for (field, key) in ACCOUNT_FIELDS {
                account[field].as_str().inspect(|text| _ = parts.entry(key.into()).or_insert((*text).into()));
            }
        }
        let key = AssertionKey::parse(&pem).ok_or_else(|| {
            not_sent(format!("{place} has no private key that can sign an assertion")).hint(
                "give a service account's JSON key, or an RSA or P-256 key as `openssl pkcs8 -topk8 -nocrypt` writes it",
            )
        })?;
        let issuer =
            parts.get("issuer").ok_or_else(|| not_sent(format!("{place} needs an `issuer` beside its key")))?;
        let algorithm = if matches!(key, AssertionKey::Rsa(_)) { "RS256" } else { "ES256" };
        let mut header = json!({"alg": algorithm, "typ": "JWT", "kid": parts.get("key_id")});
        let subject = parts.get("subject").unwrap_or(issuer);
        let mut claims = json!({"iss": issuer, "sub": subject, "aud": audience, "scope": scope});
        for fields in [&mut header, &mut claims].into_iter().filter_map(Json::as_object_mut) {
            fields.retain(|_, value| !value.is_null());
        }
        Ok(Self { key, header, claims })
    }

    pub fn sign(&self) -> Result<String> {
        let (random, failure) = (SystemRandom::new(), |_| not_sent("cannot sign an assertion"));
        let start = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().saturating_sub(SECONDS_EARLY);
        let id: [u8; 16] = ring::rand::generate(&random).map_err(failure)?.expose();
        let mut claims = self.claims.clone();
        (claims["iat"], claims["exp"], claims["jti"]) =
            (start.into(), (start + VALID_SECONDS).into(), hex::encode(id).into());
        let signed = [&self.header, &claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let signature = match &self.key {
            AssertionKey::P256(key) => key.sign(&random, signed.as_bytes()).map_err(failure)?.as_ref().to_vec(),
            AssertionKey::Rsa(key) => {
                let mut signature = vec![0; key.public().modulus_len()];
                key.sign(&RSA_PKCS1_SHA256, &random, signed.as_bytes(), &mut signature).map_err(failure)?;
                signature
            }
        };
        Ok(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)))
    }
}

impl AssertionKey {
    fn parse(pem: &str) -> Option<Self> {
        let key = PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok()?;
        let der = key.secret_der();
        let rsa = RsaKeyPair::from_pkcs8(der).or_else(|_| RsaKeyPair::from_der(der)).map(Self::Rsa);
        let p256 = |_| EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, der, &SystemRandom::new());
        rsa.or_else(|error| p256(error).map(Self::P256)).ok()
    }
}
