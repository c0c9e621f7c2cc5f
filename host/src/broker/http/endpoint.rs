//! An endpoint with its URL, connection and credentials settled.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Client;
use serde_json::json;
use url::Url;

use super::auth::{Authenticator, AuthenticatorSetup, TokenServer, aws_region};
use super::connection::EndpointConnection;
use super::kubeconfig;
use super::network::{Addresses, is_loopback_literal, is_private_literal};
use crate::broker::environment::variable;
use crate::broker::scrub::KnownCredentials;
use crate::broker::{Broker, not_sent};
use crate::model::{
    Credential, CredentialSetting, Endpoint, EndpointSetup, Json, Mode, Problem, Request, Result, Scheme,
};

pub(super) const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const RESERVED_IN_PATH: &AsciiSet = &RESERVED.remove(b':').remove(b'@');
const RESERVED_IN_S3_KEY: &AsciiSet = &RESERVED.remove(b'/');
const REGION: &str = "{region}";

pub struct BoundEndpoint {
    /// None when the manifest has no default and the user set none, or a faulty file should have given it.
    pub base: Option<Url>,
    pub default: Option<Url>,
    /// The user chose the URL, or a socket that takes its place.
    set_by_user: bool,
    /// Where the project sets this endpoint up, for hints.
    pub(super) setting: String,
    escaped_in_path: &'static AsciiSet,
    /// A file that is missing or damaged fails only the calls that need it.
    logins: Result<Logins>,
    /// For the plan digest: what decides where requests and credentials go, besides the URL.
    pub bindings: BTreeMap<&'static str, Json>,
}

struct Logins {
    main: EndpointLogin,
    for_reads: Option<EndpointLogin>,
}

/// A connection, and who speaks over it.
pub(super) struct EndpointLogin {
    pub connection: EndpointConnection,
    pub authenticator: Authenticator,
}

impl BoundEndpoint {
    /// Reads the files that `given` names, but connects to nothing and runs nothing. `setting` is its place in the project.
    pub(crate) fn bind(
        broker: &Broker,
        known: &KnownCredentials,
        setting: String,
        endpoint: &Endpoint,
        mut given: EndpointSetup,
    ) -> Result<Self> {
        let scheme = endpoint.credential.as_ref().map(Credential::scheme);
        for credential in given.credential.iter().chain(&given.read_credential) {
            credential.fits(scheme.as_ref()).map_err(|flaw| Problem::invalid(format!("`{setting}` {flaw}")))?;
        }
        let written = given.clone();
        let from_context =
            written.kubeconfig.iter().try_for_each(|it| kubeconfig::complete(broker, &mut given, it, &setting));
        given.secret_files().iter().for_each(|file| broker.withhold_file(file));

        let from_variable = || endpoint.url_variable.as_ref().and_then(|name| Some((variable(name)?, name.clone())));
        let origin = format!("`{setting}.{}`", if written.url.is_some() { "url" } else { "kubeconfig" });
        let chosen = given.url.clone().map(|url| (url, origin)).or_else(from_variable);
        let is_regional = chosen.is_some() || endpoint.url.contains(REGION);
        let region = scheme.as_ref().and_then(|scheme| aws_region(broker, scheme, &given, is_regional, &setting));
        // No default stands in for a URL that could not be found out, or it would pass for a move.
        let lacks_region =
            matches!(region, Some(Err(_))) && chosen.as_ref().map_or(&endpoint.url, |(url, _)| url).contains(REGION);
        let is_unknown = lacks_region || (from_context.is_err() && given.url.is_none());
        let parse = |url: &str| match &region {
            Some(Ok(region)) => parse_base(&url.replace(REGION, region)),
            _ => parse_base(url),
        };
        let chosen = chosen
            .map(|(url, origin)| parse(&url).map_err(|flaw| Problem::invalid(format!("the URL in {origin} {flaw}"))));
        let (chosen, default) = (chosen.transpose()?, parse(&endpoint.url).ok());
        let on_socket = || given.socket.as_ref().and_then(|_| parse_base("http://localhost").ok());
        let mut bound = Self {
            set_by_user: chosen.is_some() || given.socket.is_some(),
            base: chosen.or_else(|| default.clone()).or_else(on_socket).filter(|_| !is_unknown),
            default,
            escaped_in_path: match &scheme {
                // The path is signed as the server would spell it, and S3 takes `%2F` for `/`.
                Some(scheme) if scheme.is_s3() => RESERVED_IN_S3_KEY,
                Some(Scheme::Sigv4 { .. }) => RESERVED,
                _ => RESERVED_IN_PATH,
            },
            logins: Err(not_sent("the endpoint is not set up")),
            bindings: BTreeMap::new(),
            setting,
        };
        bound.logins =
            from_context.and_then(|()| bound.log_in(broker, known, scheme, &written, &given, region.transpose()?));
        Ok(bound)
    }

    /// `given` is what the project has `written`, completed from its kubeconfig.
    fn log_in(
        &mut self,
        broker: &Broker,
        known: &KnownCredentials,
        scheme: Option<Scheme>,
        written: &EndpointSetup,
        given: &EndpointSetup,
        region: Option<String>,
    ) -> Result<Logins> {
        let place = |key: &str| {
            let in_context = match key {
                "ca" if written.ca.is_none() => "certificate-authority",
                "client_cert" if written.client_cert.is_none() => "client-certificate",
                "client_key" if written.client_key.is_none() => "client-key",
                "proxy" if written.proxy.is_none() => "proxy-url",
                _ => return format!("`{}.{key}`", self.setting),
            };
            format!("the `{in_context}` in `{}.kubeconfig`", self.setting)
        };
        let connection = EndpointConnection::new(broker, given, &place)?;
        if connection.has_identity() && self.base.as_ref().is_some_and(|base| !connection.speaks_tls(base)) {
            return Err(not_sent(format!("{} cannot be used over plain http", place("client_cert")))
                .hint(format!("set `{}.url` to one that starts with https://", self.setting)));
        }
        known.learn(connection.proxy_password(&self.setting));
        let token_server = self.token_server(scheme.as_ref(), given, &connection)?;
        let token_url = token_server.as_ref().map(|server| server.url.as_str());
        let bindings = [("token_url", json!(token_url)), ("region", json!(region))];
        self.bindings =
            bindings.into_iter().chain(connection.bindings(broker)).filter(|(_, it)| !it.is_null()).collect();

        let login = |key: &str, credential: Option<&CredentialSetting>, connection: EndpointConnection| {
            let setup = AuthenticatorSetup {
                broker,
                known,
                setting: &self.setting,
                key,
                region: region.as_deref(),
                token_server: token_server.as_ref(),
                is_optional: connection.has_identity(),
            };
            EndpointLogin { authenticator: Authenticator::new(&setup, scheme.clone(), credential), connection }
        };
        let for_reads = given.read_credential.as_ref().map(|credential| {
            // A server that gets both would go by the certificate, which is the context's login for writes.
            let connection =
                if written.client_cert.is_none() { connection.without_identity() } else { connection.clone() };
            login("read_credential", Some(credential), connection)
        });
        Ok(Logins { main: login("credential", given.credential.as_ref(), connection), for_reads })
    }

    fn token_server(
        &self,
        scheme: Option<&Scheme>,
        given: &EndpointSetup,
        connection: &EndpointConnection,
    ) -> Result<Option<TokenServer>> {
        let default = scheme.and_then(Scheme::token_url).filter(|url| !url.is_empty());
        // A credential for the user's own server must not go to the manifest's.
        let on_default_server = default.and_then(|url| parse_base(url).ok());
        let on_default_server =
            on_default_server.filter(|url| self.default.as_ref().is_some_and(|api| api.origin() == url.origin()));
        let default = on_default_server.as_ref().map(Url::path).or(default);
        let Some(written) = given.token_url.as_deref().or(default) else { return Ok(None) };
        let is_path = written.starts_with('/');
        let url = match &self.base {
            Some(base) if is_path => parse_base(&(base.origin().ascii_serialization() + written)),
            None if is_path => return Ok(None),
            _ => parse_base(written),
        };
        let url = url.map_err(|flaw| not_sent(format!("the URL in `{}.token_url` {flaw}", self.setting)))?;
        let is_same_server = self.base.as_ref().is_some_and(|base| base.origin() == url.origin());
        Ok(Some(TokenServer {
            set_by_user: (given.token_url.is_some() && !is_path) || (is_same_server && self.set_by_user),
            connection: if is_same_server { connection.clone() } else { connection.for_another_server() },
            setting: self.setting.clone(),
            url,
        }))
    }

    pub(super) fn login(&self, mode: Mode) -> Result<&EndpointLogin> {
        let Logins { main, for_reads } = self.logins.as_ref().map_err(Clone::clone)?;
        Ok(for_reads.as_ref().filter(|_| mode == Mode::Read).unwrap_or(main))
    }

    /// Fails unless the address rules let this login go to `url`.
    pub(super) async fn client<'a>(
        &self,
        broker: &'a Broker,
        login: &'a EndpointLogin,
        url: &Url,
    ) -> Result<&'a Client> {
        if login.authenticator.sends_a_credential() {
            refuse_plain_http(url, self.set_by_user).map_err(|problem| problem.hint(self.url_hint()))?;
        }
        login.connection.client(&broker.network, url, addresses(url, self.set_by_user)).await
    }

    pub(super) fn url_hint(&self) -> String {
        format!("if that is the right address, set it yourself as `{}.url`", self.setting)
    }

    pub(super) fn url(&self, request: &Request) -> Result<Url> {
        let unset = || {
            not_sent(format!("endpoint `{}` has no URL", request.endpoint)).hint(format!("set `{}.url`", self.setting))
        };
        let mut url = self.base.clone().ok_or_else(unset)?;
        if !request.path.is_empty() {
            let segments =
                request.path.iter().map(|segment| format!("/{}", utf8_percent_encode(segment, self.escaped_in_path)));
            url.set_path(&format!("{}{}", url.path().trim_end_matches('/'), segments.collect::<String>()));
        }
        let pairs = url_encoded(request.query.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        url.set_query(Some(pairs.as_str()).filter(|_| !request.query.is_empty()));
        Ok(url)
    }
}

/// For a query or a form, in the one spelling that scrubbing knows.
pub(super) fn url_encoded<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let encode = |text| utf8_percent_encode(text, RESERVED);
    pairs.into_iter().map(|(name, value)| format!("{}={}", encode(name), encode(value))).collect::<Vec<_>>().join("&")
}

/// A private address must be one that the user chose knowingly, by setting or by granting it.
pub(super) fn addresses(url: &Url, set_by_user: bool) -> Addresses {
    if set_by_user || is_private_literal(url) { Addresses::Any } else { Addresses::Public }
}

pub(super) fn refuse_plain_http(url: &Url, set_by_user: bool) -> Result<()> {
    if url.scheme() == "http" && !set_by_user && !is_loopback_literal(url) {
        let host = url.host_str().unwrap_or_default();
        return Err(Problem::denied(format!("a credential is not sent to {host} over plain http")));
    }
    Ok(())
}

/// The error completes "the URL …", and does not repeat it, since it may hold a password.
pub fn parse_base(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|error| format!("cannot be read: {error}"))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("must start with http:// or https://".into());
    }
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
        return Err("may not hold a user, a password, a query or a fragment".into());
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_travels_in_the_clear_only_to_loopback_or_where_the_user_says() {
        let sends = |url: &str, set_by_user| refuse_plain_http(&url.parse().unwrap(), set_by_user).is_ok();
        assert!(
            sends("https://api.example", false)
                && sends("http://127.0.0.1", false)
                && sends("http://api.example", true)
        );
        assert!(!sends("http://api.example", false) && !sends("http://10.0.0.1", false));
    }

    #[test]
    fn only_a_literal_or_the_users_own_url_may_be_private() {
        let may_be_private = |url: &str, set_by_user| addresses(&url.parse().unwrap(), set_by_user) == Addresses::Any;
        assert!(may_be_private("https://10.0.0.1", false) && may_be_private("https://api.example", true));
        assert!(!may_be_private("https://api.example", false));
    }
}
