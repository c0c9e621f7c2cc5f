//! How an endpoint's server is reached: its authority, the client's certificate, and a proxy or socket.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use percent_encoding::percent_decode_str;
use reqwest::Client;
use rustls::ClientConfig;
use rustls::pki_types::CertificateDer;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use serde_json::json;
use tokio::sync::OnceCell;
use url::Url;
use x509_cert::Certificate;
use x509_cert::der::Decode;

use super::network::{Addresses, Network, client_builder, provider, refuse_private};
use super::pem;
use crate::broker::scrub::BoundCredential;
use crate::broker::{Broker, blocking, not_sent};
use crate::certificate_check::{Authorities, Verifier};
use crate::model::{EndpointSetup, FileOrText, Json, OrFailed, Result, sha256};

#[derive(Clone, Default)]
pub struct EndpointConnection {
    /// Empty for the system's authorities.
    authorities: Vec<CertificateDer<'static>>,
    trusts_system_too: bool,
    identity: Option<Arc<CertifiedKey>>,
    proxy: Option<Url>,
    socket: Option<PathBuf>,
    /// By their [`Addresses`].
    clients: [OnceCell<Client>; 2],
}

impl EndpointConnection {
    /// `place` says where a key was set, for messages.
    pub fn new(broker: &Broker, setup: &EndpointSetup, place: &dyn Fn(&str) -> String) -> Result<Self> {
        let authorities = setup.ca.as_ref().map(|ca| certificates(broker, ca, &place("ca")));
        let identity = match (&setup.client_cert, &setup.client_key) {
            (Some(certificate), Some(key)) => Some(identity(broker, certificate, key, place)?.into()),
            (None, None) => None,
            (Some(_), None) => return Err(not_sent(format!("{} has no key", place("client_cert")))),
            (None, Some(_)) => return Err(not_sent(format!("{} has no certificate", place("client_key")))),
        };
        let proxy = setup.proxy.as_deref().map(|text| {
            let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            url.ok_or_else(|| not_sent(format!("{} is not a URL that starts with http:// or https://", place("proxy"))))
        });
        Ok(Self {
            authorities: authorities.transpose()?.unwrap_or_default(),
            identity,
            proxy: proxy.transpose()?,
            socket: setup.socket.clone(),
            ..Self::default()
        })
    }

    pub fn without_identity(&self) -> Self {
        Self { identity: None, clients: Default::default(), ..self.clone() }
    }

    /// For a token URL on another server, which may be public or have the same private authority.
    pub fn for_another_server(&self) -> Self {
        Self { socket: None, trusts_system_too: true, ..self.without_identity() }
    }

    pub fn has_identity(&self) -> bool {
        self.identity.is_some()
    }

    pub fn speaks_tls(&self, url: &Url) -> bool {
        self.proxy.iter().chain([url]).any(|url| url.scheme() == "https")
    }

    pub fn proxy_password(&self, setting: &str) -> Option<BoundCredential> {
        let password = percent_decode_str(self.proxy.as_ref()?.password()?).decode_utf8_lossy();
        Some(BoundCredential::new(&format!("{setting}.proxy"), &password))
    }

    /// What decides which server answers, for the plan digest. The client's certificate is a credential.
    pub fn bindings(&self, broker: &Broker) -> [(&'static str, Json); 3] {
        let authorities = self.authorities.iter().flat_map(|certificate| certificate.iter().copied());
        let ca = (!self.authorities.is_empty()).then(|| sha256(&Vec::from_iter(authorities)));
        let socket = self.socket.as_ref().map(|path| path.strip_prefix(broker.trusted_root()).unwrap_or(path));
        [
            ("ca", json!(ca)),
            ("proxy", json!(self.proxy_origin())),
            ("socket", json!(socket.map(|it| it.to_string_lossy()))),
        ]
    }

    fn proxy_origin(&self) -> Option<String> {
        self.proxy.as_ref().map(|proxy| proxy.origin().ascii_serialization())
    }

    /// The server at `url` and the way to it, for messages.
    pub fn describe(&self, url: &Url) -> String {
        let proxy = self.proxy_origin().map(|proxy| format!(" through the proxy {proxy}"));
        let socket = self.socket.as_ref().map(|socket| format!(" through the socket {}", socket.display()));
        url.origin().ascii_serialization() + &proxy.or(socket).unwrap_or_default()
    }

    pub async fn client<'a>(&'a self, network: &'a Network, url: &Url, addresses: Addresses) -> Result<&'a Client> {
        if self.authorities.is_empty() && self.identity.is_none() && self.proxy.is_none() && self.socket.is_none() {
            return network.client(url, addresses).await;
        }
        let build = || {
            let (connection, is_tls) = (self.clone(), self.speaks_tls(url));
            let url = url.clone();
            async move {
                if connection.proxy.is_some() && addresses == Addresses::Public {
                    refuse_private(&url).await?;
                }
                blocking(move || connection.build(is_tls, addresses)).await
            }
        };
        self.clients[addresses as usize].get_or_try_init(build).await
    }

    fn build(&self, is_tls: bool, addresses: Addresses) -> Result<Client> {
        let failure = || "cannot set up the HTTP client".to_owned();
        // The only name that is then looked up here is that of the user's proxy.
        let mut builder = client_builder(is_tls, if self.proxy.is_some() { Addresses::Any } else { addresses });
        if let Some(proxy) = &self.proxy {
            builder = builder.proxy(reqwest::Proxy::all(proxy.clone()).or_failed(failure)?);
        }
        if let Some(socket) = &self.socket {
            builder = builder.unix_socket(socket.clone());
        }
        if is_tls {
            builder = builder.tls_backend_preconfigured(self.tls().or_failed(failure)?);
        }
        builder.build().or_failed(failure)
    }

    fn tls(&self) -> Result<ClientConfig, rustls::Error> {
        let provider = Arc::new(provider());
        let mut authorities = Authorities::new(self.authorities.clone(), true, Vec::new());
        if self.authorities.is_empty() || self.trusts_system_too {
            authorities.add_public(rustls_native_certs::load_native_certs().certs);
        }
        let algorithms = provider.signature_verification_algorithms;
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier {
                authorities: Some(authorities),
                checks_name: true,
                algorithms,
            }));
        let mut config = match &self.identity {
            Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity.clone()))),
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(config)
    }
}

fn certificates(broker: &Broker, content: &FileOrText, what: &str) -> Result<Vec<CertificateDer<'static>>> {
    pem::certificates(&broker.read_content(content, what)?, what)
}

fn identity(
    broker: &Broker,
    certificate: &FileOrText,
    key: &FileOrText,
    place: &dyn Fn(&str) -> String,
) -> Result<CertifiedKey> {
    let chain = certificates(broker, certificate, &place("client_cert"))?;
    // Kubernetes and others would only answer 401.
    let end = Certificate::from_der(&chain[0]).ok().map(|own| own.tbs_certificate.validity.not_after);
    if let Some(end) = end.filter(|end| end.to_system_time() < SystemTime::now()) {
        return Err(not_sent(format!("{} expired at {end}", place("client_cert"))).hint("have a new one issued"));
    }
    let what = place("client_key");
    let signer = pem::private_key(&broker.read_content(key, &what)?, &what)?;
    // Unlike `from_der`, this takes a certificate of version 1, although it cannot be compared with its key.
    let identity = CertifiedKey::new(chain, signer);
    match identity.keys_match() {
        Err(rustls::Error::InconsistentKeys(rustls::InconsistentKeys::KeyMismatch)) => {
            Err(not_sent(format!("{what} is not the key of the client certificate")))
        }
        _ => Ok(identity),
    }
}

/// What to do about a failed handshake. rustls's error arrives wrapped, so only its words are left to go by.
pub fn handshake_hint(cause: &str, setting: &str) -> Option<String> {
    let says = |words: &[&str]| words.iter().any(|word| cause.contains(word));
    Some(match () {
        _ if cause.contains("alert") && says(&["Certificate", "UnknownCA", "HandshakeFailure"]) => {
            format!(
                "the server may want a client certificate that it trusts; see `{setting}.client_cert` and `client_key`"
            )
        }
        _ if says(&["UnknownIssuer", "CaUsedAsEndEntity", "UnsupportedCertVersion", "BadSignature"]) => {
            format!(
                "the server's certificate is from an unknown authority; if you trust that, give it as `{setting}.ca`"
            )
        }
        _ if says(&["NotValidForName", "not valid for name"]) => {
            format!("set `{setting}.url` to a name or address that the certificate has")
        }
        _ => return None,
    })
}
