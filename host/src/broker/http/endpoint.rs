//! An endpoint with its URL and credentials settled.

use http::{HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

use super::network::{is_loopback_literal, is_private_literal};
use crate::broker::environment::{scalar_text, variable};
use crate::broker::{not_sent, scrub};
use crate::model::{Credential, Endpoint, EndpointSetting, Mode, Problem, Request, Result, Value};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const RESERVED_IN_PATH: &AsciiSet = &RESERVED.remove(b':').remove(b'@');

pub struct BoundEndpoint {
    /// None when the manifest has no default and the user set none.
    pub base: Option<Url>,
    pub default: Option<Url>,
    set_by_user: bool,
    /// Where the project sets this endpoint up, for hints.
    setting: String,
    attachment: Option<Credential>,
    credential: Option<String>,
    read_credential: Option<String>,
}

impl BoundEndpoint {
    pub fn bind(lexicon: &str, name: &str, endpoint: &Endpoint, given: Option<&EndpointSetting>) -> Result<Self> {
        let setting = format!("lexicons.{lexicon}.endpoints.{name}");
        let given = given.cloned().unwrap_or_default();
        let from_variable = || endpoint.url_variable.as_ref().and_then(|name| Some((variable(name)?, name.clone())));
        let chosen = given.url.map(|url| (url, format!("`{setting}.url`"))).or_else(from_variable);
        let chosen = chosen.map(|(url, origin)| {
            parse_base(&url).map_err(|flaw| Problem::invalid(format!("the URL in {origin} {flaw}")))
        });
        let (chosen, default) = (chosen.transpose()?, parse_base(&endpoint.url).ok());

        let text = |value: Value| match scalar_text(&value.json) {
            _ if endpoint.credential.is_none() => Err(Problem::invalid(format!("`{setting}` takes no credential"))),
            Some(text) => Ok(text),
            None => Err(Problem::invalid(format!("a credential under `{setting}` is not a known text"))),
        };
        let inherited = || variable(endpoint.credential.as_ref()?.variable.as_ref()?);
        Ok(Self {
            set_by_user: chosen.is_some(),
            base: chosen.or_else(|| default.clone()),
            credential: given.credential.map(text).transpose()?.or_else(inherited),
            read_credential: given.read_credential.map(text).transpose()?,
            attachment: endpoint.credential.clone(),
            default,
            setting,
        })
    }

    pub fn credentials(&self) -> Vec<scrub::BoundCredential> {
        let variable = self.attachment.as_ref().and_then(|attachment| attachment.variable.as_ref());
        let named = |text: &String, key: &str| match variable.filter(|name| self::variable(name).as_ref() == Some(text))
        {
            Some(name) => scrub::BoundCredential::new(name, text),
            None => scrub::BoundCredential::new(&format!("{}.{key}", self.setting), text),
        };
        let for_reads = self.read_credential.iter().map(|text| named(text, "read_credential"));
        self.credential.iter().map(|text| named(text, "credential")).chain(for_reads).collect()
    }

    /// Whether the user chose a private address knowingly, by setting or by granting it.
    pub(super) fn may_be_private(&self) -> bool {
        self.set_by_user || self.base.as_ref().is_some_and(is_private_literal)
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
                request.path.iter().map(|segment| format!("/{}", utf8_percent_encode(segment, RESERVED_IN_PATH)));
            url.set_path(&format!("{}{}", url.path().trim_end_matches('/'), segments.collect::<String>()));
        }
        let encode = |text| utf8_percent_encode(text, RESERVED);
        let pairs: Vec<_> =
            request.query.iter().map(|(name, value)| format!("{}={}", encode(name), encode(value))).collect();
        url.set_query((!pairs.is_empty()).then(|| pairs.join("&")).as_deref());
        Ok(url)
    }

    /// The header that carries the credential, if the endpoint takes one.
    pub(super) fn authorization(&self, url: &Url, mode: Mode) -> Result<Option<(HeaderName, HeaderValue)>> {
        let Some(attachment) = &self.attachment else { return Ok(None) };
        let host = url.host_str().unwrap_or_default();
        let secret = self.read_credential.as_ref().filter(|_| mode == Mode::Read).or(self.credential.as_ref());
        let secret = secret.ok_or_else(|| {
            let variable = attachment.variable.as_ref().map(|name| format!("{name} or ")).unwrap_or_default();
            not_sent(format!("there is no credential for {host}"))
                .hint(format!("set {variable}`{}.credential`", self.setting))
        })?;
        if url.scheme() == "http" && !self.set_by_user && !is_loopback_literal(url) {
            return Err(
                Problem::denied(format!("a credential is not sent to {host} over plain http")).hint(self.url_hint())
            );
        }
        let value = HeaderValue::try_from(format!("{}{}", attachment.prefix, secret.trim()));
        let (Ok(name), Ok(mut value)) = (HeaderName::try_from(&attachment.header), value) else {
            return Err(not_sent(format!("the credential for {host} holds characters that a header cannot")));
        };
        value.set_sensitive(true);
        Ok(Some((name, value)))
    }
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
    use serde_json::json;

    use super::*;

    fn bound(url: &str, set_by_user: bool) -> BoundEndpoint {
        let endpoint =
            serde_json::from_value(json!({"url": url, "credential": {"header": "X-Key"}, "rules": []})).unwrap();
        let credential = Some(Value::secret(json!("key")));
        let setting = EndpointSetting { url: set_by_user.then(|| url.into()), credential, read_credential: None };
        BoundEndpoint::bind("test", "api", &endpoint, Some(&setting)).unwrap()
    }

    #[test]
    fn a_credential_travels_in_the_clear_only_to_loopback_or_where_the_user_says() {
        let sends =
            |url: &str, set_by_user| bound(url, set_by_user).authorization(&url.parse().unwrap(), Mode::Read).is_ok();
        assert!(
            sends("https://api.example", false)
                && sends("http://127.0.0.1", false)
                && sends("http://api.example", true)
        );
        assert!(!sends("http://api.example", false) && !sends("http://10.0.0.1", false));
    }

    #[test]
    fn only_a_literal_or_the_users_own_url_may_be_private() {
        assert!(
            bound("https://10.0.0.1", false).may_be_private() && bound("https://api.example", true).may_be_private()
        );
        assert!(!bound("https://api.example", false).may_be_private());
    }
}
