//! Components in OCI registries, in the CNCF's Wasm artifact layout.

use std::collections::BTreeMap;
use std::time::SystemTime;

use docker_credential::{CredentialRetrievalError, DockerCredential};
use oci_client::client::{ClientConfig, ClientProtocol, Config, ImageLayer};
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciImageManifest, OciManifest, WASM_LAYER_MEDIA_TYPE};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use reqwest::StatusCode;
use reqwest::header::HeaderValue;
use serde_json::json;
use url::Url;

use super::Candidate;
use super::download::{self, CONNECT_TIMEOUT, READ_TIMEOUT, USER_AGENT};
use super::source::is_loopback;
use crate::model::{OrFailed, Problem, Result};
use crate::sandbox::WIT_VERSION;

const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";
const LAYER_TYPE: &str = "application/wasm";
/// An annotation rather than a layer, because the layout allows only one.
const SIGNATURE: &str = "lectern.signature.minisign";

pub struct Repository<'a> {
    reference: &'a Reference,
    client: Client,
    auth: RegistryAuth,
    /// Docker is set to use a credential helper that cannot be run.
    lacks_helper: bool,
}

impl<'a> Repository<'a> {
    pub async fn open(reference: &'a Reference) -> Result<Self> {
        let registry = reference.resolve_registry();
        let mut config = ClientConfig {
            user_agent: USER_AGENT,
            connect_timeout: Some(CONNECT_TIMEOUT),
            use_monolithic_push: true,
            // An upload gets no answer until it is complete.
            read_timeout: Some(READ_TIMEOUT * 10),
            ..ClientConfig::default()
        };
        if let Some(url) = Url::parse(&format!("http://{registry}/v2/")).ok().filter(is_loopback) {
            // The client ignores the environment's proxies only once it has one of its own to skip.
            config.http_proxy = Some(url.to_string());
            config.no_proxy = Some("localhost,127.0.0.0/8,::1".into());
            if speaks_plain_http(url).await? {
                config.protocol = ClientProtocol::HttpsExcept(vec![registry.into()]);
            }
        }
        let client = Client::try_from(config).or_failed(|| "cannot set up HTTPS".into())?;
        let stored = stored_credentials(registry)?;
        let (lacks_helper, auth) = (stored.is_none(), stored.unwrap_or(RegistryAuth::Anonymous));
        client.store_auth_if_needed(registry, &auth).await;
        Ok(Self { reference, client, auth, lacks_helper })
    }

    /// The component that the reference names now, and its signature.
    pub async fn pull(&self) -> Result<(Vec<u8>, Option<String>)> {
        let (manifest, _) = self.client.pull_manifest(self.reference, &self.auth).await.map_err(|e| self.explain(e))?;
        let other = || Problem::invalid("it is not a Wasm artifact, which has one layer of type application/wasm");
        let OciManifest::Image(manifest) = manifest else { return Err(other()) };
        let mut layers =
            manifest.layers.iter().filter(|layer| [LAYER_TYPE, WASM_LAYER_MEDIA_TYPE].contains(&&*layer.media_type));
        let (Some(layer), None) = (layers.next(), layers.next()) else { return Err(other()) };
        download::check_size(layer.size.unsigned_abs())?;
        let signature = manifest.annotations.and_then(|mut annotations| annotations.remove(SIGNATURE));
        Ok((self.blob(&layer.digest).await?, signature))
    }

    /// A component by its digest, wherever the tag has moved since.
    pub async fn blob(&self, digest: &str) -> Result<Vec<u8>> {
        let blob = self.client.pull_blob_stream(self.reference, digest).await.map_err(|error| self.explain(error))?;
        download::collect(blob.stream).await
    }

    pub async fn push(&self, candidate: &Candidate, signature: Option<String>) -> Result<()> {
        let (about, (imports, exports)) = (&candidate.lexicon.manifest, candidate.lexicon.guest.interfaces());
        let layers = [ImageLayer::new(candidate.bytes.clone(), LAYER_TYPE.into(), None)];
        let config = json!({
            "created": humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            "architecture": "wasm",
            "os": "wasip2",
            "layerDigests": [layers[0].sha256_digest()],
            "component": {"imports": imports, "exports": exports, "target": format!("lectern:lexicon/lexicon@{WIT_VERSION}")},
        });
        let config = Config::new(config.to_string(), CONFIG_TYPE.into(), None);
        let facts = [("title", &about.name), ("version", &about.version), ("description", &about.description)];
        let mut annotations =
            BTreeMap::from(facts.map(|(key, text)| (format!("org.opencontainers.image.{key}"), text.clone())));
        annotations.extend(signature.map(|signature| (SIGNATURE.into(), signature)));
        let mut manifest = OciImageManifest::build(&layers, &config, Some(annotations));
        manifest.media_type = Some(OCI_IMAGE_MEDIA_TYPE.into());
        // The client's own encoding leaves line breaks in annotations unescaped, which registries refuse.
        let encoded = serde_json::to_vec(&manifest).or_failed(|| "cannot encode the manifest".into())?;
        let pushed = async {
            self.client.push_blob(self.reference, layers[0].data.clone(), &manifest.layers[0].digest).await?;
            self.client.push_blob(self.reference, config.data, &manifest.config.digest).await?;
            self.client.push_manifest_raw(self.reference, encoded, HeaderValue::from_static(OCI_IMAGE_MEDIA_TYPE)).await
        };
        pushed.await.map(drop).map_err(|error| self.explain(error))
    }

    fn explain(&self, error: OciDistributionError) -> Problem {
        let registry = self.reference.registry();
        match status(&error) {
            Some(401 | 403) if self.lacks_helper => Problem::failed(format!(
                "the registry {registry} needs credentials, and Docker's credential helper cannot be run"
            ))
            .hint("install the docker-credential-* program that `credsStore` or `credHelpers` names in Docker's config.json"),
            Some(401 | 403) => {
                let anonymous = self.auth == RegistryAuth::Anonymous;
                let what = if anonymous { "needs credentials" } else { "refused Docker's stored credentials" };
                Problem::failed(format!("the registry {registry} {what}"))
                    .hint(format!("run `docker login {registry}`"))
            }
            Some(404) => Problem::failed(format!("the registry {registry} does not have it")),
            _ => Problem::failed(format!("cannot use the registry {registry}: {:#}", anyhow::Error::from(error))),
        }
    }
}

/// The HTTP status behind the client's several forms of one.
fn status(error: &OciDistributionError) -> Option<u16> {
    match error {
        OciDistributionError::UnauthorizedError { .. } | OciDistributionError::AuthenticationFailure(_) => Some(401),
        OciDistributionError::ServerError { code, .. } => Some(*code),
        OciDistributionError::RequestError(error) => error.status().map(|status| status.as_u16()),
        OciDistributionError::RegistryError { envelope, .. } => match envelope.errors.first()?.code {
            OciErrorCode::Unauthorized | OciErrorCode::Denied => Some(403),
            OciErrorCode::BlobUnknown | OciErrorCode::ManifestUnknown | OciErrorCode::NameUnknown => Some(404),
            _ => None,
        },
        _ => None,
    }
}

/// A TLS server drops a plain request, or answers it with 400.
async fn speaks_plain_http(url: Url) -> Result<bool> {
    let answer = download::client(&url)?.get(url).send().await;
    Ok(answer.is_ok_and(|answer| answer.status() != StatusCode::BAD_REQUEST && answer.url().scheme() == "http"))
}

/// None if the helper that would know cannot be run, which matters only if the registry is private.
fn stored_credentials(registry: &str) -> Result<Option<RegistryAuth>> {
    use CredentialRetrievalError::{
        ConfigNotFound, ConfigReadError, CredentialDecodingError, HelperCommunicationError, HelperFailure,
        NoCredentialConfigured,
    };
    // Docker Hub's credentials are stored under this name, and no other.
    let key = if registry == "index.docker.io" { "https://index.docker.io/v1/" } else { registry };
    match docker_credential::get_credential(key) {
        Ok(DockerCredential::UsernamePassword(user, password)) => Ok(Some(RegistryAuth::Basic(user, password))),
        // Registries that issue identity tokens take them as the password of this placeholder.
        Ok(DockerCredential::IdentityToken(token)) => {
            Ok(Some(RegistryAuth::Basic("00000000-0000-0000-0000-000000000000".into(), token)))
        }
        // A helper also fails when it has nothing for this registry, which may well be public. An empty `auth` does
        // not decode.
        Err(
            ConfigNotFound | ConfigReadError | CredentialDecodingError | NoCredentialConfigured | HelperFailure { .. },
        ) => Ok(Some(RegistryAuth::Anonymous)),
        Err(HelperCommunicationError) => Ok(None),
        Err(error) => Err(Problem::failed(format!("cannot read Docker's credentials for {registry}: {error}"))
            .hint(format!("run `docker login {registry}`, or point DOCKER_CONFIG at another folder"))),
    }
}
