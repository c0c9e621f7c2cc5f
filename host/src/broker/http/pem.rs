//! Certificates and private keys in PEM. `what` names the setting, for messages.

use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::SigningKey;

use super::network::provider;
use crate::broker::not_sent;
use crate::model::{Problem, Result};

pub fn certificates(pem: &str, what: &str) -> Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
    all.ok().filter(|all| !all.is_empty()).ok_or_else(|| unreadable(pem, what, "certificate"))
}

pub fn private_key(pem: &str, what: &str) -> Result<Arc<dyn SigningKey>> {
    if pem.contains("ENCRYPTED") {
        return Err(not_sent(format!("{what} is an encrypted key"))
            .hint("`openssl pkey -in KEY -out COPY` writes a copy without a password"));
    }
    let key = PrivateKeyDer::from_pem_slice(pem.as_bytes()).map_err(|_| unreadable(pem, what, "private key"))?;
    provider().key_provider.load_private_key(key).map_err(|_| {
        not_sent(format!("{what} is a damaged key, or of a kind that is not supported"))
            .hint("use RSA of 2048 to 4096 bits, or P-256")
    })
}

fn unreadable(pem: &str, what: &str, wanted: &str) -> Problem {
    not_sent(format!("{what} holds no {wanted}, or a damaged one")).hint(if pem.contains("-----\\n") {
        "it has `\\n` where its lines should end".to_owned()
    } else {
        format!("give PEM, with a line such as `-----BEGIN {}-----` that is not indented", wanted.to_uppercase())
    })
}
