//! All that a project says about one endpoint. [`EndpointSetting`] is public, and holds only a part of it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use super::{EndpointSetting, Problem, Result, Scheme, Value, leaf_text};

/// Under `credential`, these say where a token comes from, whatever the scheme.
pub(crate) const SOURCE_KEYS: [&str; 3] = ["command", "lifetime", "token_file"];
pub(crate) const CLIENT_KEYS: [&str; 5] = ["client_id", "client_secret", "scopes", "audience", "secret_in_body"];
pub(crate) const JWT_KEYS: [&str; 7] = ["key_file", "private_key", "key_id", "issuer", "subject", "scopes", "audience"];
const AWS_KEYS: [&str; 3] = ["access_key_id", "secret_access_key", "session_token"];

/// Paths are absolute.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct EndpointSetup {
    pub url: Option<String>,
    pub credential: Option<CredentialSetting>,
    pub read_credential: Option<CredentialSetting>,
    pub token_url: Option<String>,
    pub region: Option<String>,
    pub ca: Option<FileOrText>,
    pub client_cert: Option<FileOrText>,
    pub client_key: Option<FileOrText>,
    pub proxy: Option<String>,
    pub socket: Option<PathBuf>,
    pub kubeconfig: Option<KubeconfigSetting>,
}

#[derive(Clone, PartialEq)]
pub(crate) enum CredentialSetting {
    /// The server needs none.
    None,
    Text(String),
    /// Named texts, such as `username` and `password`. The scheme says which there are.
    Parts(BTreeMap<String, String>),
    Command(CredentialCommand),
    TokenFile(PathBuf),
}

#[derive(Clone, PartialEq)]
pub(crate) struct CredentialCommand {
    pub words: Vec<String>,
    pub dir: PathBuf,
    pub env: BTreeMap<String, String>,
    /// The longest that its output is used.
    pub lifetime: Option<Duration>,
}

#[derive(Clone, PartialEq)]
pub(crate) enum FileOrText {
    File(PathBuf),
    Text(String),
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct KubeconfigSetting {
    /// None for the files that kubectl would read.
    pub content: Option<FileOrText>,
    pub context: Option<String>,
}

impl EndpointSetup {
    /// `setting` is its place in the project file.
    pub fn from_setting(given: &EndpointSetting, setting: &str) -> Result<Self> {
        let text = |value: &Option<Value>| match value.as_ref().map(|value| leaf_text(&value.json)) {
            Some(None) => Err(Problem::invalid(format!("a credential under `{setting}` is not a known text"))),
            text => Ok(text.flatten().map(|text| CredentialSetting::Text(text.into()))),
        };
        let (credential, read_credential) = (text(&given.credential)?, text(&given.read_credential)?);
        Ok(Self { url: given.url.clone(), credential, read_credential, ..Self::default() })
    }

    pub fn to_setting(&self) -> EndpointSetting {
        let text = |credential: &Option<CredentialSetting>| match credential {
            Some(CredentialSetting::Text(text)) => Some(Value::secret(text.as_str().into())),
            _ => None,
        };
        let (credential, read_credential) = (text(&self.credential), text(&self.read_credential));
        EndpointSetting { url: self.url.clone(), credential, read_credential }
    }

    /// The files that it names and that hold a secret.
    pub fn secret_files(&self) -> Vec<PathBuf> {
        let kubeconfig = self.kubeconfig.iter().flat_map(|kubeconfig| &kubeconfig.content);
        let files = self.client_key.iter().chain(kubeconfig).filter_map(|content| match content {
            FileOrText::File(path) => Some(path.clone()),
            FileOrText::Text(_) => None,
        });
        let of_credentials = self.credential.iter().chain(&self.read_credential).filter_map(|it| match it {
            CredentialSetting::TokenFile(path) => Some(path.clone()),
            CredentialSetting::Parts(parts) => parts.get("key_file").map(PathBuf::from),
            _ => None,
        });
        files.chain(of_credentials).collect()
    }
}

impl CredentialSetting {
    /// The error completes "the endpoint …". `scheme` is None if its manifest names no credential.
    pub fn fits(&self, scheme: Option<&Scheme>) -> Result<(), String> {
        let Some(scheme) = scheme else {
            return if *self == Self::None { Ok(()) } else { Err("takes no credential".into()) };
        };
        let for_tokens = || vec![vec!["token"], CLIENT_KEYS.into(), JWT_KEYS.into()];
        let (key_sets, wanted) = match scheme {
            Scheme::Header(_) | Scheme::Query { .. } => {
                (for_tokens(), "a token as text, or `command` or `token_file`".into())
            }
            Scheme::ClientCredentials { .. } => {
                (for_tokens(), "`client_id` and `client_secret`, or `token`, `command` or `token_file`".into())
            }
            Scheme::JwtBearer { .. } => (
                for_tokens(),
                "`key_file`, or `issuer` and `private_key`, or `token`, `command` or `token_file`".into(),
            ),
            Scheme::Basic { .. } => (vec![vec!["username", "password"]], "`username` and `password`".into()),
            Scheme::Sigv4 { .. } => (
                vec![AWS_KEYS.into(), vec!["profile"]],
                "`access_key_id`, `secret_access_key` and any `session_token`, or `profile`, or `command`".into(),
            ),
            Scheme::Headers { headers } => {
                let keys: Vec<_> = headers.keys().map(String::as_str).collect();
                (vec![keys.clone()], format!("`{}`", keys.join("` and `")))
            }
        };
        let is_plain = matches!(scheme, Scheme::Header(_) | Scheme::Query { .. });
        let takes_token = is_plain || scheme.token_url().is_some();
        let fits = match self {
            Self::None => true,
            Self::Text(_) => is_plain || matches!(scheme, Scheme::JwtBearer { .. }),
            Self::TokenFile(_) => takes_token,
            Self::Command(_) => takes_token || matches!(scheme, Scheme::Sigv4 { .. }),
            Self::Parts(parts) => key_sets.iter().any(|keys| parts.keys().all(|key| keys.contains(&key.as_str()))),
        };
        if fits { Ok(()) } else { Err(format!("takes a credential with {wanted}")) }
    }
}
