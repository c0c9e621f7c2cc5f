//! libpq's `ssl*` parameters, over rustls.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use pkcs8::{Document, EncryptedPrivateKeyInfo};
use rustls::ClientConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use tokio_postgres::config::SslMode;
use x509_cert::crl::CertificateList;
use x509_cert::der::Decode;

use super::parameters::{Parameters, in_home, wrong};
use crate::certificate_check::{Authorities, Verifier};
use crate::model::{OrFailed, Problem, Result};

const SYSTEM: &str = "system";

pub struct Tls {
    /// The ways to connect, in the order in which they are tried.
    pub modes: &'static [SslMode],
    pub config: ClientConfig,
}

impl Tls {
    /// None when TLS is disabled.
    pub fn new(parameters: &Parameters, root: &Path) -> Result<Option<Self>> {
        let names = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"].map(|name| (name, name));
        let default = if parameters.get("sslrootcert") == Some(SYSTEM) { "verify-full" } else { "prefer" };
        let mode = parameters.choice("sslmode", &names)?.unwrap_or(default);
        let modes: &[_] = match mode {
            "disable" => return Ok(None),
            "allow" => &[SslMode::Disable, SslMode::Require],
            "prefer" => &[SslMode::Prefer, SslMode::Disable],
            _ => &[SslMode::Require],
        };
        #[allow(deprecated, reason = "ring is the provider that all of the host uses")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let verifier = Verifier {
            authorities: authorities(parameters, mode, root)?,
            checks_name: mode == "verify-full",
            algorithms: provider.signature_verification_algorithms,
        };
        let identity = identity(parameters, root, &provider)?;
        let builder = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&versions(parameters)?)
            .or_failed(|| "cannot set up TLS".into())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match identity {
            Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"postgresql".into()];
        config.enable_sni = parameters.get("sslsni").is_none_or(|value| value.starts_with('1'));
        Ok(Some(Self { modes, config }))
    }
}

fn versions(parameters: &Parameters) -> Result<Vec<&'static rustls::SupportedProtocolVersion>> {
    let names = [("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];
    let allowed = parameters.choice("ssl_min_protocol_version", &names)?.unwrap_or(2)
        ..=parameters.choice("ssl_max_protocol_version", &names)?.unwrap_or(3);
    let known = [(3, &TLS13), (2, &TLS12)].into_iter();
    let versions: Vec<_> = known.filter(|(minor, _)| allowed.contains(minor)).map(|(_, version)| version).collect();
    if versions.is_empty() {
        return Err(wrong("ssl_max_protocol_version", "at least TLSv1.2, and at least ssl_min_protocol_version"));
    }
    Ok(versions)
}

/// The file that a parameter names, else the default one if it exists.
fn file(parameters: &Parameters, name: &str, default: &str, root: &Path) -> Option<PathBuf> {
    parameters.get(name).map(|file| root.join(file)).or_else(|| in_home(&format!(".postgresql/{default}")))
}

/// libpq goes on without a file that is missing.
fn is_there(file: &Path) -> bool {
    let exists = file.exists();
    if !exists {
        tracing::warn!("{} does not exist, so the state's connection does without it", file.display());
    }
    exists
}

fn read_all<T: PemObject>(file: &Path) -> Result<Vec<T>> {
    let read = T::pem_file_iter(file).and_then(Iterator::collect);
    read.or_failed(|| format!("cannot read certificates from {}", file.display()))
}

fn authorities(parameters: &Parameters, mode: &str, root: &Path) -> Result<Option<Authorities>> {
    let is_system = parameters.get("sslrootcert") == Some(SYSTEM);
    let (certificates, private) = match (mode, file(parameters, "sslrootcert", "root.crt", root)) {
        ("verify-full", file) if is_system || file.is_none() => (rustls_native_certs::load_native_certs().certs, false),
        // A public authority signs for anyone, so its signature alone proves nothing.
        (_, file) if is_system || (mode == "verify-ca" && file.is_none()) => {
            return Err(Problem::invalid(format!("sslmode={mode} cannot use the system's certificate authorities"))
                .hint("use sslmode=verify-full, or name your own authority's file in sslrootcert"));
        }
        (_, Some(file)) if mode.starts_with("verify") || is_there(&file) => (read_all(&file)?, true),
        _ => return Ok(None),
    };
    if certificates.is_empty() {
        return Err(Problem::invalid("sslrootcert holds no certificate")
            .hint("name a PEM file with the authority that signed the server's certificate"));
    }
    Ok(Some(Authorities::new(certificates, private, revocation_lists(parameters, root)?)))
}

fn revocation_lists(parameters: &Parameters, root: &Path) -> Result<Vec<CertificateList>> {
    let folder = parameters.get("sslcrldir").map(|folder| root.join(folder));
    let single = file(parameters, "sslcrl", "root.crl", root);
    let single = single.filter(|file| (folder.is_none() || parameters.get("sslcrl").is_some()) && is_there(file));
    let mut files = Vec::from_iter(single);
    if let Some(folder) = folder {
        let entries = folder.read_dir().or_failed(|| format!("cannot read {}", folder.display()))?;
        files.extend(entries.flatten().map(|entry| entry.path()).filter(|file| file.is_file()));
    }
    let mut lists = Vec::new();
    for file in files {
        for list in read_all::<CertificateRevocationListDer>(&file)? {
            let list = CertificateList::from_der(&list);
            lists.push(list.or_failed(|| format!("{} is not a revocation list of version 2", file.display()))?);
        }
    }
    Ok(lists)
}

fn identity(parameters: &Parameters, root: &Path, provider: &CryptoProvider) -> Result<Option<CertifiedKey>> {
    let wanted = parameters.choice("sslcertmode", &[("disable", false), ("allow", true)])?.unwrap_or(true);
    let Some(certificate) = file(parameters, "sslcert", "postgresql.crt", root).filter(|file| wanted && is_there(file))
    else {
        return Ok(None);
    };
    let load = || {
        let key = file(parameters, "sslkey", "postgresql.key", root)
            .ok_or_else(|| Problem::invalid(format!("{} has no key", certificate.display())).hint("set sslkey"))?;
        let signer = provider.key_provider.load_private_key(private_key(&key, parameters.get("sslpassword"))?);
        let signer = signer.or_failed(|| format!("cannot use sslkey {}", key.display()))?;
        let chain: Vec<CertificateDer> = read_all(&certificate)?;
        if chain.is_empty() {
            return Err(Problem::invalid(format!("sslcert {} holds no certificate", certificate.display())));
        }
        // Unlike `from_der`, this takes a certificate of version 1.
        Ok(CertifiedKey::new(chain, signer))
    };
    match load() {
        // The default certificate may be meant for another server.
        Err(problem) if parameters.get("sslcert").is_none() => {
            tracing::warn!("{}, so the state's connection does without it", problem.message);
            Ok(None)
        }
        loaded => loaded.map(Some),
    }
}

fn private_key(file: &Path, password: Option<&str>) -> Result<PrivateKeyDer<'static>> {
    let bytes = std::fs::read(file).or_failed(|| format!("cannot read sslkey {}", file.display()))?;
    let fault = |cause: &str| {
        Problem::invalid(format!("sslkey {} {cause}", file.display()))
            .hint("`openssl pkey -in KEY -out COPY` writes a copy without a password")
    };
    let labelled = std::str::from_utf8(&bytes).ok().and_then(|text| Document::from_pem(text).ok());
    let der = labelled.as_ref().map_or(&bytes[..], |(_, document)| document.as_bytes());
    if let Ok(encrypted) = EncryptedPrivateKeyInfo::try_from(der) {
        let password = password.ok_or_else(|| fault("is encrypted, and sslpassword is not set"))?;
        let key = encrypted.decrypt(password).map_err(|_| fault("cannot be decrypted with sslpassword"))?;
        return Ok(PrivateKeyDer::Pkcs8(key.as_bytes().to_vec().into()));
    }
    let plain = PrivateKeyDer::from_pem_slice(&bytes).ok().or_else(|| PrivateKeyDer::try_from(bytes).ok());
    plain.ok_or_else(|| fault("is no private key, or is encrypted in another way than PKCS #8 with AES"))
}
