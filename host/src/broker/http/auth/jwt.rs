//! Signs the assertions of the JWT bearer grant.

use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::rand::SystemRandom;
use rustls::SignatureScheme::{ECDSA_NISTP256_SHA256, RSA_PKCS1_SHA256};
use rustls::sign::Signer;
use serde_json::json;
use x509_cert::der::Decode;
use x509_cert::der::asn1::UintRef;

use super::{AuthenticatorSetup, CredentialParts};
use crate::broker::http::pem::private_key;
use crate::broker::not_sent;
use crate::model::{Json, Result};

/// Some servers allow three minutes at most. It starts early, for a server whose clock is behind.
const VALID_SECONDS: u64 = 170;
const SECONDS_EARLY: u64 = 10;
/// The keys under `credential`, by their names in a service account's JSON key.
const ACCOUNT_FIELDS: [(&str, &str); 2] = [("client_email", "issuer"), ("private_key_id", "key_id")];

pub struct AssertionSigner {
    key: Box<dyn Signer>,
    header: Json,
    claims: Json,
}

impl AssertionSigner {
    /// The key is PEM, or a service account's JSON. The `token_uri` in that is not used, since nobody consented to it.
    pub fn new(
        setup: &AuthenticatorSetup,
        mut parts: CredentialParts,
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
            let lacking = || not_sent(format!("{place} is JSON, but not a service account's key with a `private_key`"));
            pem = account["private_key"].as_str().ok_or_else(lacking)?.into();
            for (field, key) in ACCOUNT_FIELDS {
                account[field].as_str().inspect(|text| _ = parts.entry(key.into()).or_insert((*text).into()));
            }
        }
        let key = private_key(&pem, &place)?.choose_scheme(&[RSA_PKCS1_SHA256, ECDSA_NISTP256_SHA256]);
        let key = key.ok_or_else(|| not_sent(format!("the key of {place} is neither RSA nor P-256")))?;
        let issuer =
            parts.get("issuer").ok_or_else(|| not_sent(format!("{place} needs an `issuer` beside its key")))?;
        let algorithm = if key.scheme() == RSA_PKCS1_SHA256 { "RS256" } else { "ES256" };
        let mut header = json!({"alg": algorithm, "typ": "JWT", "kid": parts.get("key_id")});
        let subject = parts.get("subject").unwrap_or(issuer);
        let mut claims = json!({"iss": issuer, "sub": subject, "aud": audience, "scope": scope});
        for fields in [&mut header, &mut claims].into_iter().filter_map(Json::as_object_mut) {
            fields.retain(|_, value| !value.is_null());
        }
        Ok(Self { key, header, claims })
    }

    pub fn sign(&self) -> Result<String> {
        let failure = || not_sent("cannot sign an assertion");
        let start = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().saturating_sub(SECONDS_EARLY);
        let id: [u8; 16] = ring::rand::generate(&SystemRandom::new()).map_err(|_| failure())?.expose();
        let mut claims = self.claims.clone();
        (claims["iat"], claims["exp"], claims["jti"]) =
            (start.into(), (start + VALID_SECONDS).into(), hex::encode(id).into());
        let signed = [&self.header, &claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let mut signature = self.key.sign(signed.as_bytes()).map_err(|_| failure())?;
        if self.key.scheme() == ECDSA_NISTP256_SHA256 {
            signature = fixed_width(&signature).ok_or_else(failure)?;
        }
        Ok(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)))
    }
}

/// TLS writes the two numbers of a P-256 signature in DER, and a JWT in 32 bytes each.
fn fixed_width(der: &[u8]) -> Option<Vec<u8>> {
    let mut fixed = Vec::new();
    for number in <[UintRef; 2]>::from_der(der).ok()? {
        fixed.extend(std::iter::repeat_n(0, 32usize.checked_sub(number.as_bytes().len())?));
        fixed.extend(number.as_bytes());
    }
    Some(fixed)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_short_number_is_padded_and_a_sign_byte_is_dropped() {
        let der = [&[0x30, 38, 2, 1, 7, 2, 33, 0][..], &[0xff; 32]].concat();
        assert_eq!(super::fixed_width(&der), Some([&[0; 31][..], &[7], &[0xff; 32]].concat()));
    }
}
