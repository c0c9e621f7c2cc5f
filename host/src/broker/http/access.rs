//! A grant's endpoints, bound to the project's settings.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use url::Url;

use super::endpoint::BoundEndpoint;
use crate::broker::scrub::KnownCredentials;
use crate::broker::{Broker, ResourceSession};
use crate::model::{Access, Body, EndpointSetup, Json, LexiconSetting, Mode, Problem, Request, Result, did_you_mean};

type QueryPairs = Vec<(String, String)>;

pub struct HttpAccess {
    endpoints: BTreeMap<String, BoundEndpoint>,
}

impl HttpAccess {
    /// `setups` replace the endpoints of the same names in `setting`. `known` learns each credential.
    pub(crate) fn bind(
        broker: &Broker,
        known: &KnownCredentials,
        lexicon: &str,
        asked: &Access,
        granted: &Access,
        setting: &LexiconSetting,
        mut setups: BTreeMap<String, EndpointSetup>,
    ) -> Result<Self> {
        if let Some(name) = setting.endpoints.keys().find(|name| !asked.endpoints.contains_key(*name)) {
            let hint = did_you_mean(name, asked.endpoints.keys().map(String::as_str));
            return Err(Problem::invalid(format!("lexicon `{lexicon}` has no endpoint `{name}`"))
                .hint(hint.unwrap_or_else(|| format!("`lectern lexicon show {lexicon}` lists its endpoints"))));
        }
        let endpoints = granted.endpoints.iter().map(|(name, endpoint)| {
            let place = format!("lexicons.{lexicon}.endpoints.{name}");
            let given = match (setups.remove(name), setting.endpoints.get(name)) {
                (None, Some(given)) => EndpointSetup::from_setting(given, &place)?,
                (setup, _) => setup.unwrap_or_default(),
            };
            Ok((name.clone(), BoundEndpoint::bind(broker, known, place, endpoint, given)?))
        });
        Ok(Self { endpoints: endpoints.collect::<Result<_>>()? })
    }

    /// For the plan digest: what else decides where the requests and credentials of each endpoint go.
    pub fn connections(&self) -> BTreeMap<&String, &BTreeMap<&'static str, Json>> {
        self.endpoints
            .iter()
            .map(|(name, endpoint)| (name, &endpoint.bindings))
            .filter(|(_, it)| !it.is_empty())
            .collect()
    }

    pub fn base_urls(&self) -> BTreeMap<&String, Option<&str>> {
        self.endpoints.iter().map(|(name, endpoint)| (name, endpoint.base.as_ref().map(Url::as_str))).collect()
    }

    pub(super) fn endpoint(&self, name: &str) -> Option<&BoundEndpoint> {
        self.endpoints.get(name)
    }

    /// Where a request is sent, without a credential.
    pub(in crate::broker) fn url_of(&self, request: &Request) -> Option<Url> {
        self.endpoint(&request.endpoint)?.url(request).ok()
    }

    /// The path and query of a URL in the reply from `source`, or in a command's output. None unless it lies under the
    /// endpoint's base.
    pub(in crate::broker) fn locate(
        &self,
        endpoint: &str,
        source: Option<&Url>,
        url: &str,
    ) -> Option<(Vec<String>, QueryPairs)> {
        let base = self.endpoint(endpoint)?.base.as_ref()?;
        let url = Url::options().base_url(source.or(url.starts_with('/').then_some(base))).parse(url);
        let url = url.ok().filter(|url| url.username().is_empty() && url.password().is_none())?;
        Some((segments_below(base, &url)?, url.query_pairs().into_owned().collect()))
    }

    /// None unless `url` lies under an endpoint's default or resolved base.
    pub fn request_for_url(&self, method: &str, url: &str) -> Option<Request> {
        let url = &Url::parse(url).ok().filter(|url| url.username().is_empty() && url.password().is_none())?;
        let under = self.endpoints.iter().flat_map(|(name, endpoint)| {
            let bases = endpoint.base.iter().chain(&endpoint.default);
            bases.filter_map(|base| segments_below(base, url)).map(move |path| (name, path))
        });
        let (endpoint, path) = under.min_by_key(|(_, path)| path.len())?;
        Some(Request {
            endpoint: endpoint.clone(),
            method: method.into(),
            path,
            query: url.query_pairs().into_owned().collect(),
            headers: Vec::new(),
            body: Body::Empty,
        })
    }
}

/// Records the refusal of a URL that lies under no endpoint.
pub fn refuse_url(session: &ResourceSession, method: &str, url: &str) -> Problem {
    let call = session.quote(&format!("{method} {url}"));
    session.reject(Mode::Read, &call, session.grant.lacks(&call, false, "that URL under `access.endpoints`"))
}

fn segments_below(base: &Url, url: &Url) -> Option<Vec<String>> {
    let rest = url.path().strip_prefix(base.path().trim_end_matches('/')).filter(|_| url.origin() == base.origin())?;
    if matches!(rest, "" | "/") {
        return Some(Vec::new());
    }
    rest.strip_prefix('/')?
        .split('/')
        .map(|segment| Some(percent_decode_str(segment).decode_utf8().ok()?.into_owned()))
        .collect()
}
