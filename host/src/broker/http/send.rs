//! Sends a checked request: retries reads, waits out rate limits, and never repeats a write that may have landed.

use std::time::Duration;

use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method};

use super::auth::Attached;
use super::connection::handshake_hint;
use super::endpoint::{BoundEndpoint, EndpointLogin};
use super::network::{innermost_cause, private_address};
use super::pace::{self, Admission, InFlight};
use crate::broker::call::AdmittedCall;
use crate::broker::output::Budget;
use crate::broker::scrub::Scrubber;
use crate::broker::{not_sent, outcome_unknown};
use crate::model::{Body, Mode, OrFailed, Problem, ProblemKind, Reply, Request, Result};

const READ_RETRIES: u32 = 3;
const FIRST_BACKOFF: Duration = Duration::from_millis(200);
const READ_TIMEOUT: Duration = Duration::from_secs(120);
const WRITE_TIMEOUT: Duration = Duration::from_secs(600);
const PACE_POLL: Duration = Duration::from_millis(20);

struct Exchange<'a> {
    admitted: &'a AdmittedCall,
    endpoint: &'a BoundEndpoint,
    login: &'a EndpointLogin,
    /// What the latest attempt carried.
    attached: Attached,
    budget: &'a Budget,
    /// Servers count reads together, but writes by what they act on.
    class: String,
    waited: Duration,
}

pub(super) struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

enum SendError {
    Transport(reqwest::Error),
    Other(Problem),
}

pub(in crate::broker) async fn send(admitted: &AdmittedCall, request: &Request, budget: &Budget) -> Result<Reply> {
    let (grant, mode) = (&admitted.session.grant, admitted.attempt.mode);
    let request = &*super::body::encoded(request)?;
    let endpoint = grant.http.endpoint(&request.endpoint).ok_or_else(|| not_sent("the endpoint is not granted"))?;
    let login = endpoint.login(mode).map_err(|problem| for_the_user(admitted, problem))?;
    let prepared = prepare(endpoint, request, mode)?;
    login.authenticator.require(prepared.url().host_str().unwrap_or_default())?;
    let client = endpoint.client(&grant.broker, login, prepared.url()).await?;
    let action =
        if mode == Mode::Read { String::new() } else { format!("{} {}", request.method, prepared.url().path()) };
    let class = format!("{} {} {action}", grant.lexicon, request.endpoint);
    let mut exchange =
        Exchange { admitted, endpoint, login, attached: Attached::default(), budget, class, waited: Duration::ZERO };

    let (mut retries, mut refusals, mut has_renewed) = (0, 0, false);
    loop {
        let copy = prepared.try_clone().ok_or_else(|| not_sent("the request cannot be repeated"))?;
        let may_retry = mode == Mode::Read && retries < READ_RETRIES;
        let mut answer = exchange.once(client, copy).await;
        if let (Ok(answer), Mode::Read) = (&mut answer, mode) {
            grant.broker.network.faults.spoil(prepared.url().as_str(), &admitted.attempt.summary, answer);
        }
        // A 401 says that nothing was done, so a write may be sent again too.
        if answer.as_ref().is_ok_and(|answer| exchange.attached.is_worth_renewing(answer.status)) && !has_renewed {
            has_renewed = true;
            continue;
        }
        let asked = match answer {
            Ok(answer) if answer.status == 429 => {
                let backoff = FIRST_BACKOFF * 2u32.pow(refusals.min(7));
                let asked = pace::retry_after(&answer.headers).or_else(|| pace::reset(&answer.headers));
                exchange.wait_out(asked.map_or(backoff, |asked| asked.max(FIRST_BACKOFF))).await?;
                refusals += 1;
                continue;
            }
            Ok(answer) if may_retry && answer.status >= 500 && answer.status != 501 => {
                pace::retry_after(&answer.headers)
            }
            Ok(answer) => return exchange.reply(answer),
            Err(SendError::Transport(error)) if may_retry && may_pass(&error) => None,
            Err(SendError::Transport(error)) => return Err(exchange.explain(&error, prepared.url())),
            Err(SendError::Other(problem)) => return Err(problem),
        };
        let time = asked.map_or(FIRST_BACKOFF * 2u32.pow(retries), |asked| asked.min(grant.broker.setup.max_wait));
        admitted.session.pause(&admitted.cancellation, time, &format!("retrying {}", admitted.attempt.summary)).await?;
        retries += 1;
    }
}

fn may_pass(error: &reqwest::Error) -> bool {
    !error.is_timeout() && private_address(error).is_none() && handshake_hint(&innermost_cause(error), "").is_none()
}

/// Fails the resource with `problem`, which may quote the user's files or commands. The lexicon gets only the gist.
fn for_the_user(admitted: &AdmittedCall, mut problem: Problem) -> Problem {
    if problem.kind == ProblemKind::Denied {
        return problem;
    }
    admitted.session.grant.redactor.scrub_problem(&mut problem);
    _ = admitted.session.login_failure.set(problem);
    not_sent("the endpoint's credential or connection cannot be set up")
}

fn prepare(endpoint: &BoundEndpoint, request: &Request, mode: Mode) -> Result<reqwest::Request> {
    let invalid = || "the request is malformed".to_owned();
    let url = endpoint.url(request)?;
    let mut prepared = reqwest::Request::new(Method::try_from(request.method.as_str()).or_failed(invalid)?, url);
    let headers = prepared.headers_mut();
    for (name, value) in &request.headers {
        headers
            .append(HeaderName::try_from(name).or_failed(invalid)?, HeaderValue::try_from(value).or_failed(invalid)?);
    }
    // A compressed reply could not be scrubbed.
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    *prepared.body_mut() = match &request.body {
        Body::Empty => None,
        Body::Bytes(bytes) => Some(bytes.clone().into()),
        Body::Json(document) => {
            headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
            Some(document.json.to_string().into())
        }
    };
    *prepared.timeout_mut() = Some(if mode == Mode::Read { READ_TIMEOUT } else { WRITE_TIMEOUT });
    Ok(prepared)
}

impl Exchange<'_> {
    async fn once(&mut self, client: &reqwest::Client, mut request: reqwest::Request) -> Result<Response, SendError> {
        let (admitted, class) = (self.admitted, self.class.clone());
        let (network, cancellation) = (&admitted.session.broker().network, &admitted.cancellation);
        let (_permit, in_flight) = loop {
            let permit = cancellation.unless_cancelled(network.in_flight.acquire()).await.map_err(SendError::Other)?;
            let wait = match network.pacer.enter(&class) {
                Admission::Now(in_flight) => break (permit, in_flight),
                Admission::Shortly => None,
                Admission::After(time) => Some(time),
            };
            drop(permit);
            match wait {
                Some(time) => self.wait_out(time).await.map_err(SendError::Other)?,
                None => tokio::time::sleep(PACE_POLL).await,
            }
        };
        // Only now, since a token or a signature could expire during those waits.
        let attaching = self.login.authenticator.attach(admitted.session.broker(), &mut request);
        let attached = cancellation.unless_cancelled(attaching).await.map_err(SendError::Other)?;
        self.attached = attached.map_err(|problem| SendError::Other(for_the_user(admitted, problem)))?;
        let fetch = self.fetch(client, request, in_flight);
        if !admitted.is_write() {
            return cancellation.unless_cancelled(fetch).await.map_err(SendError::Other)?;
        }
        // A Ctrl-C lets a write finish, so that its outcome is known.
        let answer = cancellation.ended.run_until_cancelled(fetch).await;
        answer.ok_or_else(|| SendError::Other(self.unanswered(cancellation.reason())))?
    }

    async fn fetch(
        &self,
        client: &reqwest::Client,
        request: reqwest::Request,
        in_flight: InFlight<'_>,
    ) -> Result<Response, SendError> {
        let mut response = client.execute(request).await.map_err(SendError::Transport)?;
        in_flight.observe(response.headers());
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(SendError::Transport)? {
            body.extend_from_slice(&chunk);
            if body.len() > self.budget.left() {
                return Err(SendError::Other(self.too_large(self.budget.exceeded())));
            }
        }
        Ok(Response { status: response.status().as_u16(), headers: std::mem::take(response.headers_mut()), body })
    }

    async fn wait_out(&mut self, time: Duration) -> Result<()> {
        let AdmittedCall { session, cancellation, attempt, .. } = self.admitted;
        self.waited += time;
        if self.waited > session.broker().setup.max_wait {
            let time = humantime::format_duration(Duration::from_secs(time.as_secs_f64().ceil() as u64));
            return Err(not_sent(format!("`{}` is held by a rate limit for another {time}", attempt.summary))
                .hint("run again later, or allow a longer wait with --max-wait"));
        }
        session.pause(cancellation, time, &format!("rate limit on {}", attempt.summary)).await
    }

    fn reply(&self, answer: Response) -> Result<Reply> {
        let filter =
            self.admitted.session.filter(self.attached.signature.as_slice()).for_reply(self.admitted.attempt.mode);
        let (sent, body) = (answer.body.len(), Scrubber::whole(filter.clone(), answer.body));
        let header = |(name, value): (&HeaderName, &HeaderValue)| {
            if name == CONTENT_LENGTH && body.len() != sent {
                return (name.to_string(), body.len().to_string());
            }
            let (name, value) = (name.as_str(), String::from_utf8_lossy(value.as_bytes()));
            (filter.key(name).unwrap_or_else(|| name.into()), filter.value(&value).unwrap_or_else(|| value.into()))
        };
        let headers: Vec<_> = answer.headers.iter().map(header).collect();
        let size = body.len() + headers.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>();
        self.budget.take(size).map_err(|problem| self.too_large(problem))?;
        Ok(Reply { status: answer.status.into(), headers, body, stderr: Vec::new() })
    }

    fn too_large(&self, problem: Problem) -> Problem {
        if self.admitted.is_write() {
            Problem { context: problem.context, ..self.unanswered(&problem.message) }
        } else {
            problem
        }
    }

    fn unanswered(&self, cause: &str) -> Problem {
        outcome_unknown(format!("`{}` may or may not have been carried out: {cause}", self.admitted.attempt.summary))
    }

    fn explain(&self, error: &reqwest::Error, url: &url::Url) -> Problem {
        let (summary, server) = (&self.admitted.attempt.summary, self.login.connection.describe(url));
        if let Some(private) = private_address(error) {
            return Problem::denied(format!("`{summary}` is refused: {server} {private}"))
                .hint(self.endpoint.url_hint());
        }
        let cause = innermost_cause(error);
        let mut problem = match (error.is_connect(), self.admitted.is_write()) {
            (true, _) => not_sent(format!("cannot connect to {server} for `{summary}`: {cause}")),
            (false, true) => self.unanswered(&cause),
            (false, false) => Problem::failed(format!("`{summary}` got no reply from {server}: {cause}")),
        };
        problem.context.hint = handshake_hint(&cause, &self.endpoint.setting);
        problem
    }
}
