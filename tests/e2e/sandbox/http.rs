//! Retries, rate limits and unanswered requests.

use std::time::{Duration, Instant};

use lectern_host::model::{Call, Event, Json, ProblemKind};
use serde_json::json;

use super::desk::*;
use super::mock::{self, Answer, Mock};
use crate::support::wait_until;

fn access(url: &str) -> Json {
    let rules = json!([{"access": "read", "methods": ["GET"], "path": "/**"}, {"access": "write", "methods": ["POST"], "path": "/**"}]);
    json!({"endpoints": {"api": {"url": url, "rules": rules}}})
}

pub fn desk(api: &Mock) -> Desk {
    Desk::new(access(&api.url()))
}

fn get() -> Call {
    Call::Http(request("GET", &["things"]))
}

fn post(path: &str) -> Call {
    Call::Http(request("POST", &[path]))
}

fn waits(desk: &Desk) -> Vec<u64> {
    let events = desk.events.lock().unwrap();
    events
        .iter()
        .filter_map(|event| if let Event::Waiting { milliseconds, .. } = event { Some(*milliseconds) } else { None })
        .collect()
}

#[test]
fn a_read_is_retried_but_not_for_ever() {
    let api = Mock::new(|_, earlier| match earlier {
        0 => Answer::HangUp,
        2 => mock::ok("there"),
        _ => mock::status(503, ""),
    });
    let desk = desk(&api);
    assert_eq!(desk.read(get()).unwrap().body, b"there");
    assert_eq!(desk.read(get()).unwrap().status, 503);
    assert_eq!(api.requests().len(), 7);
}

#[test]
fn a_write_is_never_sent_again() {
    let api = Mock::new(|_, earlier| if earlier == 0 { mock::status(503, "") } else { Answer::HangUp });
    let desk = desk(&api);
    assert_eq!(desk.write(post("a")).unwrap().status, 503);
    let session = desk.session(json!({}));
    fails(desk.begin(&session, post("b"))(), ProblemKind::OutcomeUnknown, "may or may not");
    assert!(session.wrote());
    assert_eq!(api.lines(), ["POST /v1/a", "POST /v1/b"]);
}

#[test]
fn a_write_that_cannot_connect_is_not_sent() {
    // Bound but not listening, so the port stays this test's own.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let desk = Desk::new(access(&format!("http://{}", closed.local_addr().unwrap())));
    let session = desk.session(json!({}));
    fails(desk.begin(&session, post("a"))(), ProblemKind::NotSent, "cannot connect");
    assert!(!session.wrote());
}

#[test]
fn a_429_is_waited_out_for_reads_and_writes() {
    let api = Mock::new(|_, earlier| match earlier {
        0 => mock::status(429, "retry-after: 1\nratelimit-reset: 50"),
        2 => mock::status(429, "ratelimit-reset: 2"),
        _ => mock::ok(""),
    });
    let (desk, began) = (desk(&api), Instant::now());
    assert_eq!((desk.read(get()).unwrap().status, desk.write(post("a")).unwrap().status), (200, 200));
    assert!(waits(&desk) == [1000, 2000] && began.elapsed() >= Duration::from_secs(3));
}

#[test]
fn an_exhausted_class_holds_up_only_itself_and_no_longer_than_allowed() {
    let exhausted = "ratelimit-remaining: 0\nratelimit-reset: 3600";
    let api = Mock::new(|request, _| mock::status(200, if request.line == "POST /v1/a" { exhausted } else { "" }));
    let desk = desk(&api);
    desk.write(post("a")).unwrap();
    fails(desk.write(post("a")), ProblemKind::NotSent, "rate limit");
    desk.write(post("b")).unwrap();
    desk.read(get()).unwrap();
    assert!(api.lines() == ["POST /v1/a", "POST /v1/b", "GET /v1/things"] && waits(&desk).is_empty());
}

#[test]
fn pacing_waits_before_sending_and_ctrl_c_ends_the_wait() {
    let api = Mock::new(|_, _| mock::status(200, "ratelimit-remaining: 0\nratelimit-reset: 59"));
    let desk = desk(&api);
    desk.write(post("a")).unwrap();
    let finish = desk.begin(&desk.session(json!({})), post("a"));
    wait_until("the wait is shown", || !waits(&desk).is_empty());
    desk.stop.cancel();
    fails(finish(), ProblemKind::Cancelled, "interrupted");
    assert_eq!(api.requests().len(), 1);
}

#[test]
fn a_batch_of_reads_is_in_flight_together() {
    let all_arrived = std::sync::Barrier::new(32);
    let api = Mock::new(move |request, _| {
        all_arrived.wait();
        mock::ok(&request.line)
    });
    let desk = desk(&api);
    let calls = (0..32).map(|i| (desk.session(json!({})), Call::Http(request("GET", &[&i.to_string()])))).collect();
    for (i, reply) in desk.runtime.block_on(lectern_host::broker::query(calls, LIMIT)).into_iter().enumerate() {
        assert_eq!(reply.unwrap().body, format!("GET /v1/{i}").as_bytes());
    }
}

#[test]
fn a_missing_credential_matters_only_to_a_call() {
    let api = Mock::echo();
    let mut access = access(&api.url());
    access["endpoints"]["api"]["credential"] = json!({"header": "X-Key"});
    fails(Desk::new(access).read(get()), ProblemKind::NotSent, "no credential");
    assert_eq!(api.connections(), 0);
}
