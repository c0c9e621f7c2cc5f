//! Sends a guest's `wasi:http` requests through the broker, as reads.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use tokio::sync::Semaphore;
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks};

use crate::broker::{self, ResourceSession};
use crate::model::{Body, Call, Limits, Problem, ProblemKind, Reply};

/// Requests run in the background, so this bounds the bodies being read at once.
const IN_FLIGHT: usize = 8;

type Io = Box<dyn Future<Output = Result<(), Error>> + Send>;

pub struct BrokeredHttp {
    /// None when there is no subject to act for, as under `describe`.
    pub session: Option<Arc<ResourceSession>>,
    allowance: Arc<HttpAllowance>,
}

struct HttpAllowance {
    limits: Limits,
    in_flight: Semaphore,
    /// Bytes of the responses that the guest has yet to read.
    unread: AtomicU64,
}

impl BrokeredHttp {
    pub fn new(limits: Limits) -> Self {
        Self {
            session: None,
            allowance: Arc::new(HttpAllowance { limits, in_flight: Semaphore::new(IN_FLIGHT), unread: 0.into() }),
        }
    }
}

impl WasiHttpHooks for BrokeredHttp {
    fn set_host_header(&mut self) -> bool {
        false
    }

    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        _: Option<RequestOptions>,
        _: Io,
    ) -> Box<dyn Future<Output = Result<(http::Response<WasiBody>, Io), Error>> + Send> {
        let (session, allowance) = (self.session.clone(), self.allowance.clone());
        Box::new(async move {
            let reply = send(session.ok_or(Error::HttpRequestDenied)?, request, &allowance).await?;
            Ok((respond(reply, allowance)?, Box::new(async { Ok(()) }) as Io))
        })
    }
}

async fn send(
    session: Arc<ResourceSession>,
    outgoing: http::Request<WasiBody>,
    allowance: &HttpAllowance,
) -> Result<Reply, Error> {
    let (head, body) = outgoing.into_parts();
    let mut request = session.request_for_url(head.method.as_str(), &head.uri.to_string()).map_err(error)?;
    for (name, value) in head.headers.iter().filter(|(name, _)| *name != http::header::CONTENT_LENGTH) {
        request.headers.push((name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned()));
    }
    let _turn = allowance.in_flight.acquire().await;
    let limit = allowance.limits.message;
    let body = Limited::new(body, limit.try_into().unwrap_or(usize::MAX)).collect().await;
    let body = body.map_err(|_| Error::HttpRequestBodySize(Some(limit)))?.to_bytes();
    if !body.is_empty() {
        request.body = Body::Bytes(body.into());
    }
    let reply = broker::query(vec![(session, Call::Http(request))], limit).await.pop();
    reply.ok_or(Error::InternalError(None))?.map_err(error)
}

fn respond(reply: Reply, allowance: Arc<HttpAllowance>) -> Result<http::Response<WasiBody>, Error> {
    let mut response = http::Response::builder().status(u16::try_from(reply.status).unwrap_or_default());
    // Scrubbing may have changed the body's length.
    for (name, value) in reply.headers.iter().filter(|(name, _)| name != "content-length") {
        response = response.header(name, value);
    }
    let body = Full::new(Bytes::from_owner(UnreadBody::hold(reply.body, allowance)?));
    let body = body.map_err(|never| match never {}).boxed_unsync();
    response.body(body).map_err(|error| Error::InternalError(Some(error.to_string())))
}

fn error(problem: Problem) -> Error {
    match problem.kind {
        ProblemKind::Denied => Error::HttpRequestDenied,
        _ => Error::InternalError(Some(problem.message)),
    }
}

/// A response body that the host keeps for the guest. Together they may not exceed its memory limit.
struct UnreadBody {
    body: Vec<u8>,
    allowance: Arc<HttpAllowance>,
}

impl UnreadBody {
    fn hold(body: Vec<u8>, allowance: Arc<HttpAllowance>) -> Result<Self, Error> {
        let size = body.len() as u64;
        let fits = allowance.unread.fetch_add(size, Ordering::Relaxed) + size <= allowance.limits.memory;
        let held = Self { body, allowance };
        if fits { Ok(held) } else { Err(Error::HttpResponseBodySize(Some(size))) }
    }
}

impl AsRef<[u8]> for UnreadBody {
    fn as_ref(&self) -> &[u8] {
        &self.body
    }
}

impl Drop for UnreadBody {
    fn drop(&mut self) {
        self.allowance.unread.fetch_sub(self.body.len() as u64, Ordering::Relaxed);
    }
}
