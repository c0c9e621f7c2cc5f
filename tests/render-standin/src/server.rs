//! HTTP/1.1 with a thread for each connection, so that latency overlaps and a reply can be dropped.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use serde_json::Value as Json;

use crate::exchange::refusal;
use crate::switches::FaultKind;
use crate::{API_KEY, Reply, Request, Shared, State, api};

pub(crate) fn serve(listener: &TcpListener, shared: &Shared) {
    for stream in listener.incoming().flatten() {
        if shared.lock().stopped {
            return;
        }
        let shared = shared.clone();
        std::thread::spawn(move || converse(stream, &shared));
    }
}

struct Incoming {
    method: String,
    target: String,
    authorized: bool,
    body: Vec<u8>,
}

fn converse(stream: TcpStream, shared: &Shared) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(&stream);
    while let Some(incoming) = read(&mut reader)? {
        let mut state = shared.lock();
        if state.stopped {
            break;
        }
        let (bytes, fault) = respond(&mut state, &incoming);
        let latency = state.world.switches.latency;
        drop(state);
        std::thread::sleep(latency);
        match fault {
            Some(FaultKind::DropRequest | FaultKind::DropReply) => break,
            Some(FaultKind::HoldReply) => hold(shared),
            _ => {}
        }
        (&stream).write_all(&bytes)?;
    }
    Ok(())
}

fn hold(shared: &Shared) {
    let holding = |state: &State| !state.stopped && state.faults.iter().any(|fault| fault.kind == FaultKind::HoldReply);
    while holding(&shared.lock()) {
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn read(reader: &mut BufReader<&TcpStream>) -> io::Result<Option<Incoming>> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if reader.read_until(b'\n', &mut head)? == 0 {
            return Ok(None);
        }
    }
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(&head).map_err(io::Error::other)?;
    let header = |name: &str| {
        let header = parsed.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?;
        str::from_utf8(header.value).ok()
    };
    let length = header("content-length").map_or(Ok(0), str::parse).map_err(io::Error::other)?;
    let mut body = vec![0; length];
    reader.read_exact(&mut body)?;
    Ok(Some(Incoming {
        method: parsed.method.unwrap_or_default().into(),
        target: parsed.path.unwrap_or_default().into(),
        authorized: header("authorization").and_then(|value| value.strip_prefix("Bearer ")) == Some(API_KEY),
        body,
    }))
}

fn respond(state: &mut State, incoming: &Incoming) -> (Vec<u8>, Option<FaultKind>) {
    if incoming.target == "/standin/requests" {
        let lines: String = state.log.drain(..).map(|request| request.line() + "\n").collect();
        return (wire(200, "", &lines), None);
    }
    let Some(target) = incoming.target.strip_prefix("/v1").filter(|target| target.starts_with('/')) else {
        return (wire(404, "", "404 page not found"), None);
    };
    let body = if incoming.body.is_empty() { Ok(Json::Null) } else { serde_json::from_slice(&incoming.body) };
    let malformed = body.is_err();
    let mut request = Request::new(&incoming.method, target, body.unwrap_or_default());
    let quota = state.windows.count(&state.world.switches.limits, &request);
    let fault = state.faults.iter_mut().find_map(|fault| fault.strikes(&request).then(|| fault.kind.clone()));
    let reply = match &fault {
        Some(FaultKind::Answer(status, _)) => Reply { status: *status, body: Json::Null },
        Some(FaultKind::DropRequest) => Reply { status: 0, body: Json::Null },
        _ if !incoming.authorized => refusal(401, "Unauthorized"),
        _ if quota.exceeded => refusal(429, "rate limit exceeded"),
        _ if malformed => refusal(400, "invalid JSON"),
        _ => api::answer(&mut state.world, &request),
    };
    let mut headers = format!(
        "Ratelimit-Limit: {}\r\nRatelimit-Remaining: {}\r\nRatelimit-Reset: {}\r\n",
        quota.limit, quota.remaining, quota.reset
    );
    if reply.status == 429 {
        headers += &format!("Retry-After: {}\r\n", if quota.exceeded { quota.reset } else { 1 });
    }
    let text = match &fault {
        Some(FaultKind::Answer(_, text)) => text.clone(),
        _ if matches!(reply.status, 202 | 204) => String::new(),
        _ => reply.body.to_string(),
    };
    let bytes = wire(reply.status, &headers, &text);
    (request.status, request.reply) = (reply.status, reply.body);
    state.log.push(request);
    (bytes, fault)
}

fn wire(status: u16, headers: &str, body: &str) -> Vec<u8> {
    let content = match status {
        204 => String::new(),
        _ => format!("Content-Type: application/json; charset=utf-8\r\nContent-Length: {}\r\n", body.len()),
    };
    format!("HTTP/1.1 {status} \r\n{headers}{content}\r\n{body}").into_bytes()
}
