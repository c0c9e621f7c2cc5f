//! Attaches a credential to each attempt at a request, so that no plan or digest holds a token or a time.
//!
//! `sources` finds where the secrets come from: they are fixed, or `renewal` keeps what a `command`, a file or an
//! `oauth` server issues. `attach` puts them on a request, and `guarded` keeps the lexicon out of those places.

mod attach;
mod aws;
mod command;
mod guarded;
mod jwt;
mod oauth;
mod renewal;
mod sources;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(super) use self::aws::aws_region;
pub(super) use self::guarded::check_unguarded;
pub(super) use self::oauth::TokenServer;
use self::renewal::{Lease, Renewal};
use crate::broker::Broker;
use crate::broker::scrub::{BoundCredential, KnownCredentials};
use crate::model::{CredentialSetting, Problem, Result, Scheme};

/// What a scheme attaches, by its keys under `credential`: `token`, or `username` and `password`, and so on.
type CredentialParts = BTreeMap<String, String>;

const TOKEN: &str = "token";

pub(super) struct AuthenticatorSetup<'a> {
    pub broker: &'a Broker,
    pub known: &'a KnownCredentials,
    /// The endpoint's place in the project file.
    pub setting: &'a str,
    /// `credential` or `read_credential`.
    pub key: &'a str,
    pub region: Option<&'a str>,
    pub token_server: Option<&'a TokenServer>,
    /// A client certificate may be all that the server wants.
    pub is_optional: bool,
}

impl AuthenticatorSetup<'_> {
    fn place(&self) -> String {
        format!("{}.{}", self.setting, self.key)
    }
}

enum SecretsSource {
    Fixed(CredentialParts),
    Renewed(Box<Renewal>),
    /// Nobody gave any. Holds the hint.
    Missing(String),
    Faulty(Problem),
}

pub(super) struct Authenticator {
    /// None if requests go without a credential.
    credential: Option<(Scheme, SecretsSource)>,
    region: String,
    place: String,
}

/// What one attempt carried.
#[derive(Default)]
pub(super) struct Attached {
    lease: Option<Arc<Lease>>,
    /// Good for this request alone, so it is hidden in this reply alone.
    pub signature: Option<BoundCredential>,
}

impl Authenticator {
    pub fn new(setup: &AuthenticatorSetup, scheme: Option<Scheme>, given: Option<&CredentialSetting>) -> Self {
        let credential = scheme.filter(|_| given != Some(&CredentialSetting::None)).and_then(|scheme| {
            match sources::find(setup, &scheme, given).unwrap_or_else(SecretsSource::Faulty) {
                SecretsSource::Missing(_) if setup.is_optional && given.is_none() => None,
                source => Some((scheme, source)),
            }
        });
        Self { credential, region: setup.region.unwrap_or_default().into(), place: setup.place() }
    }

    pub fn sends_a_credential(&self) -> bool {
        self.credential.is_some()
    }

    /// Fails if nobody gave the credential that a request to `host` needs.
    pub fn require(&self, host: &str) -> Result<()> {
        match &self.credential {
            Some((_, SecretsSource::Missing(hint))) => {
                Err(crate::broker::not_sent(format!("there is no credential for {host}")).hint(hint))
            }
            _ => Ok(()),
        }
    }

    /// A failure may quote a command or a token server, and is not for the lexicon.
    pub async fn attach(&self, broker: &Broker, request: &mut reqwest::Request) -> Result<Attached> {
        let Some((scheme, source)) = &self.credential else { return Ok(Attached::default()) };
        let mut lease = None;
        let secrets = match source {
            SecretsSource::Fixed(secrets) => secrets,
            SecretsSource::Renewed(renewal) => &lease.insert(renewal.current(broker).await?).secrets,
            SecretsSource::Missing(_) => return self.require("the endpoint").map(|()| Attached::default()),
            SecretsSource::Faulty(problem) => return Err(problem.clone()),
        };
        let signature = attach::attach(scheme, secrets, &self.region, request).map_err(|flaw| {
            crate::broker::not_sent(format!(
                "the credential for {} {flaw}",
                request.url().host_str().unwrap_or_default()
            ))
        })?;
        Ok(Attached { lease, signature: signature.map(|text| BoundCredential::new(&self.place, &text)) })
    }
}

impl Attached {
    /// Notes the server's verdict. Returns whether another attempt would carry a new token.
    pub fn is_worth_renewing(&self, status: u16) -> bool {
        self.lease.as_ref().is_some_and(|lease| lease.is_worth_renewing(status))
    }
}
