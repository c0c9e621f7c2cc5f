//! OAuth 2's client credentials grant (RFC 6749) and JWT bearer grant (RFC 7523).

use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderValue, Method, StatusCode};
use percent_encoding::utf8_percent_encode;
use url::Url;

use super::attach::set_basic;
use super::command::token_in;
use super::jwt::AssertionSigner;
use super::renewal::Issued;
use super::{AuthenticatorSetup, CredentialParts};
use crate::broker::http::connection::{EndpointConnection, handshake_hint};
use crate::broker::http::endpoint::{RESERVED, addresses, refuse_plain_http, url_encoded};
use crate::broker::http::network::{innermost_cause, private_address};
use crate::broker::scrub::{BoundCredential, KnownCredentials};
use crate::broker::{Broker, excerpt, not_sent};
use crate::model::{Json, Problem, Result, Scheme};

const TIMEOUT: Duration = Duration::from_secs(30);
const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];
const LONGEST_REPLY: usize = 1 << 20;

#[derive(Clone)]
pub struct TokenServer {
    pub url: Url,
    pub set_by_user: bool,
    pub connection: EndpointConnection,
    /// The endpoint's place in the project file.
    pub setting: String,
}

pub struct TokenGrant {
    server: TokenServer,
    place: String,
    form: Vec<(&'static str, String)>,
    /// The client's id and secret, for HTTP Basic.
    client: Option<String>,
    signer: Option<AssertionSigner>,
}

/// The user's scopes and audience, or else the manifest's.
fn scope_and_audience(scheme: &Scheme, parts: &CredentialParts) -> (Option<String>, Option<String>) {
    let (scopes, audience) = match scheme {
        Scheme::ClientCredentials { scopes, audience, .. } | Scheme::JwtBearer { scopes, audience, .. } => {
            (scopes.join(" "), audience.clone())
        }
        _ => Default::default(),
    };
    let scope = parts.get("scopes").cloned().or(Some(scopes)).filter(|scope| !scope.is_empty());
    (scope, parts.get("audience").cloned().or(audience))
}

impl TokenGrant {
    fn new(setup: &AuthenticatorSetup, grant_type: &str) -> Result<Self> {
        let server = setup.token_server.cloned().ok_or_else(|| {
            not_sent(format!("there is no token URL for `{}`", setup.place()))
                .hint(format!("set `{}.token_url`", setup.setting))
        })?;
        Ok(Self {
            server,
            place: setup.place(),
            form: vec![("grant_type", grant_type.into())],
            client: None,
            signer: None,
        })
    }

    pub fn client(setup: &AuthenticatorSetup, scheme: &Scheme, parts: &CredentialParts) -> Result<Self> {
        let mut grant = Self::new(setup, "client_credentials")?;
        let (scope, audience) = scope_and_audience(scheme, parts);
        grant.form.extend(scope.map(|it| ("scope", it)).into_iter().chain(audience.map(|it| ("audience", it))));
        let by_default = matches!(scheme, Scheme::ClientCredentials { secret_in_body: true, .. });
        let client = ["client_id", "client_secret"].map(|key| (key, parts[key].trim().to_owned()));
        if parts.get("secret_in_body").map_or(by_default, |flag| flag == "true") {
            grant.form.extend(client);
        } else {
            let pair = client.map(|(_, text)| utf8_percent_encode(&text, RESERVED).to_string()).join(":");
            setup.known.learn([BoundCredential::new(&grant.place, &pair)]);
            grant.client = Some(pair);
        }
        Ok(grant)
    }

    pub fn jwt(setup: &AuthenticatorSetup, scheme: &Scheme, parts: CredentialParts) -> Result<Self> {
        let mut grant = Self::new(setup, "urn:ietf:params:oauth:grant-type:jwt-bearer")?;
        let (scope, audience) = scope_and_audience(scheme, &parts);
        // The standard has the scope in the form, and Google in the assertion.
        grant.form.extend(scope.clone().map(|it| ("scope", it)));
        let audience = audience.unwrap_or_else(|| grant.server.url.to_string());
        grant.signer = Some(AssertionSigner::new(setup, parts, audience, scope)?);
        Ok(grant)
    }

    pub async fn request(&self, broker: &Broker, known: &KnownCredentials) -> Result<Issued> {
        let TokenServer { url, set_by_user, connection, .. } = &self.server;
        refuse_plain_http(url, *set_by_user).map_err(|problem| problem.hint(self.url_hint()))?;
        let client = connection.client(&broker.network, url, addresses(url, *set_by_user)).await?;
        let mut pauses = PAUSES.into_iter();
        let answer = loop {
            let answer = post(client, self.prepare(known)?).await;
            let is_passing = match &answer {
                Ok((status, _)) => status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS,
                Err(error) => !error.is_timeout() && private_address(error).is_none(),
            };
            match pauses.next().filter(|_| is_passing) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => break answer,
            }
        };
        let (status, json) = answer.map_err(|error| self.explain(error))?;
        token_in(&json).filter(|_| status.is_success()).ok_or_else(|| {
            let said = ["error", "error_description"].iter().filter_map(|field| json[field].as_str());
            let said: String = said.map(|text| format!(": {}", excerpt(&known.redactor.scrub(text)))).collect();
            not_sent(format!("{url} gave no token for `{}` (status {}){said}", self.place, status.as_u16()))
        })
    }

    fn prepare(&self, known: &KnownCredentials) -> Result<reqwest::Request> {
        let assertion = self.signer.as_ref().map(AssertionSigner::sign).transpose()?;
        known.learn(assertion.iter().map(|text| BoundCredential::new(&self.place, text)));
        let form = self.form.iter().map(|(name, text)| (*name, text.as_str()));
        let mut request = reqwest::Request::new(Method::POST, self.server.url.clone());
        *request.body_mut() = Some(url_encoded(form.chain(assertion.as_deref().map(|it| ("assertion", it)))).into());
        *request.timeout_mut() = Some(TIMEOUT);
        let headers = [(CONTENT_TYPE, "application/x-www-form-urlencoded"), (ACCEPT, "application/json")];
        request.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
        self.client.iter().try_for_each(|pair| set_basic(&mut request, pair)).map_err(not_sent)?;
        Ok(request)
    }

    fn url_hint(&self) -> String {
        format!("if that is the right address, set it yourself as `{}.token_url`", self.server.setting)
    }

    fn explain(&self, error: reqwest::Error) -> Problem {
        let server = self.server.connection.describe(&self.server.url);
        if let Some(private) = private_address(&error) {
            return Problem::denied(format!("the token URL is refused: {server} {private}")).hint(self.url_hint());
        }
        let cause = innermost_cause(&error);
        let mut problem = not_sent(format!("cannot get a token for `{}` from {server}: {cause}", self.place));
        problem.context.hint = handshake_hint(&cause, &self.server.setting);
        problem
    }
}

async fn post(client: &reqwest::Client, request: reqwest::Request) -> reqwest::Result<(StatusCode, Json)> {
    let (mut response, mut body) = (client.execute(request).await?, Vec::new());
    while let Some(chunk) = response.chunk().await?.filter(|_| body.len() < LONGEST_REPLY) {
        body.extend_from_slice(&chunk);
    }
    Ok((response.status(), serde_json::from_slice(&body).unwrap_or_default()))
}
