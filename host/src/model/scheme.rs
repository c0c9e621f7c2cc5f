//! The ways in which an endpoint's credential is attached.
//!
//! [`Credential`] is public and cannot gain fields. One with a `scheme` therefore keeps it as JSON in its `prefix`,
//! behind a character that no header can hold. Manifests, lock files and digests show the scheme itself.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Credential, Json, is_default};

const KEPT_SCHEME: char = '\0';
const AUTHORIZATION: &str = "Authorization";
/// Stands for all of AWS's standard variables and files, where a variable is granted or denied.
pub(crate) const AWS_SOURCES: &str = "AWS_*";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "scheme", rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Scheme {
    /// A token in one header. `scheme` may be left out for this one.
    Header(HeaderCredential),
    /// A secret in each of several headers.
    Headers {
        /// By the name under which a project gives the secret.
        headers: BTreeMap<String, HeaderCredential>,
    },
    /// A token in a query parameter.
    Query {
        parameter: String,
        #[serde(default, skip_serializing_if = "is_default")]
        variable: Option<String>,
    },
    /// HTTP Basic.
    Basic {
        #[serde(default, skip_serializing_if = "is_default")]
        username_variable: Option<String>,
        #[serde(default, skip_serializing_if = "is_default")]
        password_variable: Option<String>,
    },
    /// AWS Signature Version 4. The endpoint's URL may hold `{region}`.
    Sigv4 {
        /// The name that the service is signed for, such as `s3`.
        service: String,
        /// The region of a default URL without `{region}`, and otherwise the last default.
        #[serde(default, skip_serializing_if = "is_default")]
        region: Option<String>,
        /// Whether AWS's standard variables and files are used when the project gives no credential.
        #[serde(default = "yes", skip_serializing_if = "Clone::clone")]
        standard_sources: bool,
    },
    /// A bearer token from OAuth 2's client credentials grant.
    ClientCredentials {
        /// A URL, or a path on the endpoint's server. An empty one leaves it to the user.
        #[serde(default, skip_serializing_if = "is_default")]
        token_url: String,
        #[serde(default, skip_serializing_if = "is_default")]
        scopes: Vec<String>,
        /// Sent as the form field `audience`.
        #[serde(default, skip_serializing_if = "is_default")]
        audience: Option<String>,
        /// Sends the client's id and secret as form fields, instead of by HTTP Basic.
        #[serde(default, skip_serializing_if = "is_default")]
        secret_in_body: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        client_id_variable: Option<String>,
        #[serde(default, skip_serializing_if = "is_default")]
        client_secret_variable: Option<String>,
    },
    /// A bearer token from OAuth 2's JWT bearer grant.
    JwtBearer {
        /// A URL, or a path on the endpoint's server. An empty one leaves it to the user.
        #[serde(default, skip_serializing_if = "is_default")]
        token_url: String,
        #[serde(default, skip_serializing_if = "is_default")]
        scopes: Vec<String>,
        /// The claim `aud`, if it is not the token URL.
        #[serde(default, skip_serializing_if = "is_default")]
        audience: Option<String>,
        /// A variable with the path of a service account's JSON key.
        #[serde(default, skip_serializing_if = "is_default")]
        key_file_variable: Option<String>,
    },
}

/// A secret in a header.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct HeaderCredential {
    /// The variable that holds it, unless the project binds it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub variable: Option<String>,
    /// Such as `Authorization`.
    pub header: String,
    /// Such as `Bearer `.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prefix: String,
}

fn yes() -> bool {
    true
}

impl Scheme {
    /// Each variable's place, with the key under `credential` that replaces it.
    fn variable_places(&mut self) -> Vec<(&str, &mut Option<String>)> {
        match self {
            Self::Header(HeaderCredential { variable, .. }) | Self::Query { variable, .. } => vec![("token", variable)],
            Self::Headers { headers } => headers.iter_mut().map(|(key, it)| (key.as_str(), &mut it.variable)).collect(),
            Self::Basic { username_variable, password_variable } => {
                vec![("username", username_variable), ("password", password_variable)]
            }
            Self::ClientCredentials { client_id_variable, client_secret_variable, .. } => {
                vec![("client_id", client_id_variable), ("client_secret", client_secret_variable)]
            }
            Self::JwtBearer { key_file_variable, .. } => vec![("key_file", key_file_variable)],
            Self::Sigv4 { .. } => Vec::new(),
        }
    }

    /// By the key under `credential` that replaces each.
    pub fn variables_by_key(&self) -> BTreeMap<String, String> {
        let mut scheme = self.clone();
        scheme.variable_places().into_iter().filter_map(|(key, name)| Some((key.into(), name.take()?))).collect()
    }

    pub fn token_url(&self) -> Option<&str> {
        match self {
            Self::ClientCredentials { token_url, .. } | Self::JwtBearer { token_url, .. } => Some(token_url),
            _ => None,
        }
    }

    /// S3 has signing rules of its own, and gets a `/` in a path segment as it is.
    pub fn is_s3(&self) -> bool {
        matches!(self, Self::Sigv4 { service, .. } if service == "s3")
    }

    /// The headers that the host sets for it.
    pub fn headers(&self) -> Vec<&str> {
        match self {
            Self::Header(one) => vec![&one.header],
            Self::Headers { headers } => headers.values().map(|one| one.header.as_str()).collect(),
            Self::Query { .. } => Vec::new(),
            Self::Sigv4 { .. } => {
                vec![AUTHORIZATION, "Date", "X-Amz-Date", "X-Amz-Security-Token", "X-Amz-Content-Sha256"]
            }
            Self::Basic { .. } | Self::ClientCredentials { .. } | Self::JwtBearer { .. } => vec![AUTHORIZATION],
        }
    }
}

impl Credential {
    pub(crate) fn scheme(&self) -> Scheme {
        let kept = self.prefix.strip_prefix(KEPT_SCHEME).and_then(|json| serde_json::from_str(json).ok());
        kept.unwrap_or_else(|| {
            let Self { variable, header, prefix } = self.clone();
            Scheme::Header(HeaderCredential { variable, header, prefix })
        })
    }

    pub(crate) fn has_scheme(&self) -> bool {
        self.prefix.starts_with(KEPT_SCHEME)
    }

    pub(crate) fn variables(&self) -> Vec<String> {
        let mut names = Vec::new();
        self.keeping_variables(|name| {
            names.push(name.clone());
            true
        });
        names
    }

    pub(crate) fn keeping_variables(&self, mut keep: impl FnMut(&String) -> bool) -> Self {
        let mut scheme = self.scheme();
        for (_, place) in scheme.variable_places() {
            place.take_if(|name| !keep(name));
        }
        if let Scheme::Sigv4 { standard_sources, .. } = &mut scheme {
            *standard_sources = *standard_sources && keep(&AWS_SOURCES.into());
        }
        scheme.into()
    }

    /// Whether it is `known`, or that with fewer variables.
    pub(crate) fn is_within(&self, known: &Self) -> bool {
        let variables = self.variables();
        *self == known.keeping_variables(|name| variables.contains(name))
    }
}

impl From<Scheme> for Credential {
    fn from(scheme: Scheme) -> Self {
        match scheme {
            Scheme::Header(HeaderCredential { variable, header, prefix }) => Self { variable, header, prefix },
            scheme => {
                let prefix = format!("{KEPT_SCHEME}{}", serde_json::json!(scheme));
                Self { variable: None, header: scheme.headers().join(", "), prefix }
            }
        }
    }
}

impl Serialize for Credential {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.scheme() {
            Scheme::Header(plain) => plain.serialize(serializer),
            scheme => scheme.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Credential {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Json::deserialize(deserializer)?;
        let read = match json.get("scheme") {
            Some(_) => Scheme::deserialize(json),
            None => HeaderCredential::deserialize(json).map(Scheme::Header),
        };
        match read.map_err(D::Error::custom)? {
            Scheme::Header(plain) if plain.prefix.starts_with(KEPT_SCHEME) => {
                Err(D::Error::custom("its credential's header cannot be sent"))
            }
            scheme => Ok(scheme.into()),
        }
    }
}

impl JsonSchema for Credential {
    fn schema_name() -> Cow<'static, str> {
        "Credential".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "description": "How the broker attaches an endpoint's credential.",
            "anyOf": [generator.subschema_for::<HeaderCredential>(), generator.subschema_for::<Scheme>()],
        })
    }
}
