//! libpq's `sslmode`, `sslrootcert`, `sslcert` and `sslkey`, over rustls.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;

use crate::model::{OrFailed, Problem, Result};
use crate::store::variable;

const SYSTEM: &str = "system";

pub struct TlsOptions {
    mode: Option<String>,
    roots: Option<String>,
    certificate: Option<String>,
    key: Option<String>,
}

impl TlsOptions {
    pub fn from_environment() -> Self {
        let home_roots = dirs::home_dir().map(|home| home.join(".postgresql/root.crt")).filter(|file| file.exists());
        Self {
            mode: variable("PGSSLMODE"),
            roots: variable("PGSSLROOTCERT").or_else(|| Some(home_roots?.to_str()?.into())),
            certificate: variable("PGSSLCERT"),
            key: variable("PGSSLKEY"),
        }
    }

    /// The option that a URL's parameter of this name sets.
    pub fn field(&mut self, name: &str) -> Option<&mut Option<String>> {
        match name {
            "sslmode" => Some(&mut self.mode),
            "sslrootcert" => Some(&mut self.roots),
            "sslcert" => Some(&mut self.certificate),
            "sslkey" => Some(&mut self.key),
            _ => None,
        }
    }
}

pub struct Tls {
    pub mode: SslMode,
    pub config: ClientConfig,
}

impl Tls {
    pub fn new(options: TlsOptions, root: &Path) -> Result<Self> {
        let roots = options.roots.as_deref();
        let name = options.mode.as_deref().unwrap_or(if roots == Some(SYSTEM) { "verify-full" } else { "prefer" });
        let (mode, roots) = match (name, roots) {
            ("disable", _) => (SslMode::Disable, None),
            ("verify-full", _) => (SslMode::Require, roots.or(Some(SYSTEM))),
            // A public authority signs for anyone, so its signature alone proves nothing.
            ("allow" | "prefer" | "require" | "verify-ca", Some(SYSTEM)) | ("verify-ca", None) => {
                return Err(Problem::invalid(format!(
                    "sslmode={name} cannot use the system's certificate authorities"
                ))
                .hint("use sslmode=verify-full, or name your own authority's file in sslrootcert"));
            }
            ("allow" | "prefer", _) => (SslMode::Prefer, roots),
            ("require" | "verify-ca", _) => (SslMode::Require, roots),
            _ => {
                return Err(Problem::invalid(format!("`{name}` is not an sslmode"))
                    .hint("use disable, allow, prefer, require, verify-ca or verify-full"));
            }
        };
        #[allow(deprecated, reason = "ring is the provider that all of the host uses")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let verifier = Verifier {
            roots: roots.map(|roots| authorities(roots, root)).transpose()?,
            checks_name: name == "verify-full",
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .or_failed(|| "cannot set up TLS".into())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match (&options.certificate, &options.key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(key)) => {
                let key =
                    PrivateKeyDer::from_pem_file(root.join(key)).or_failed(|| format!("cannot read sslkey {key}"))?;
                let chain = certificates(&root.join(certificate))?;
                builder.with_client_auth_cert(chain, key).or_failed(|| format!("cannot use sslcert {certificate}"))?
            }
            _ => return Err(Problem::invalid("only one of sslcert and sslkey is set").hint("set both or neither")),
        };
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(Self { mode, config })
    }
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let read = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
    read.or_failed(|| format!("cannot read certificates from {}", file.display()))
}

fn authorities(source: &str, root: &Path) -> Result<RootCertStore> {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(match source {
        SYSTEM => rustls_native_certs::load_native_certs().certs,
        file => certificates(&root.join(file))?,
    });
    if store.is_empty() {
        return Err(Problem::invalid(format!("sslrootcert={source} holds no certificate"))
            .hint("name a PEM file with the authority that signed the server's certificate"));
    }
    Ok(store)
}

/// Checks the chain when there are authorities to check it against, and the name when asked to.
#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let certificate = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(&certificate, roots, intermediates, now, self.algorithms.all)?;
            if self.checks_name {
                verify_server_name(&certificate, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
