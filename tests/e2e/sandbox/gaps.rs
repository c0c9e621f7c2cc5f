//! Gaps in headers, from headers and over several segments; approved reads; forms.

use lectern_host::model::{Body, Call, Effect, Json, ProblemKind, Request, Result};
use serde_json::json;

use super::desk::*;
use super::mock::{self, Answer, Mock};
use super::rogue::Rogue;

fn desk(api: &Mock) -> Desk {
    let rules = json!([
        {"access": "read", "methods": ["GET"], "path": "/things/*"},
        {"access": "write", "methods": ["POST"], "path": "/things"},
        {"access": "write", "methods": ["PUT"], "path": "/things/*"},
        {"access": "write", "methods": ["PUT"], "path": "/users/*"},
        {"access": "write", "methods": ["PUT"], "path": "/tree/**"},
        {"access": "write", "methods": ["PUT"], "path": "/tree/root", "loses_data": true},
    ]);
    Desk::new(json!({"endpoints": {"api": {"url": api.url(), "rules": rules}}}))
}

fn with_header(mut request: Request, name: &str, value: &str) -> Request {
    request.headers.push((name.into(), value.into()));
    request
}

fn post(encoding: &str, fields: Json) -> Call {
    let request = Request { body: Body::Json(fields.into()), ..request("POST", &["things"]) };
    Call::Http(with_header(request, ":body", encoding))
}

/// Answers a POST with its body as the `Location`.
fn locating() -> Mock {
    Mock::new(|request, _| mock::status(201, &format!("Location: {}", request.body)))
}

/// The request that follows one whose reply has this `Location`.
fn follow(desk: &Desk, api: &Mock, shape: &[&str], at: &str, location: &str) -> Result<String> {
    let first = Request { body: Body::Bytes(location.into()), ..request("POST", &["things"]) };
    let (session, before) = (desk.session(json!({})), api.connections());
    desk.approve(
        &session,
        &[effect(Call::Http(first)), filled(Call::Http(request("PUT", shape)), at, "header:location")],
    );
    let reply = desk.perform(&session, 2).remove(1);
    assert_eq!(api.connections() - before, 1 + usize::from(reply.is_ok()), "{location}");
    reply.map(|_| api.lines().pop().unwrap())
}

#[test]
fn a_location_leads_only_to_the_shape_that_was_approved() {
    let (api, elsewhere) = (locating(), Mock::echo());
    let desk = desk(&api);
    let to = |location: &str| follow(&desk, &api, &["things", "*"], "/url", location);
    assert_eq!(to(&format!("{}/things/a%20b", api.url())).unwrap(), "PUT /v1/things/a%20b");
    assert_eq!(to("/v1/things/t1?upload=a+b").unwrap(), "PUT /v1/things/t1?upload=a%20b");
    for relative in ["things/t1", "./things/t1#part", "../v1/things/t1"] {
        assert_eq!(to(relative).unwrap(), "PUT /v1/things/t1");
    }
    assert!(to("").unwrap_err().message.ends_with("is empty"));
    let outside = format!("{}/things/t1", elsewhere.url());
    for location in [
        &outside,
        outside.trim_start_matches("http:"),
        &format!("{}/things/t1", api.url().replace("//", "//user@")),
        "/v2/things/t1",
        "/v1x/things/t1",
        "/v1/users/u1",
        "/v1/things/../users/u1",
        "/v1/things/%2e%2e/users/u1",
        "/v1/things/..%2Fusers",
        "/v1/things/t1/keys",
        "/v1/things/",
        "/v1/things/t1?_method=DELETE",
        "t1",
        "../things/t1",
        "things/../users/u1",
    ] {
        assert_eq!(to(location).unwrap_err().kind, ProblemKind::Denied, "{location}");
    }
    assert_eq!(elsewhere.connections(), 0);
}

#[test]
fn a_relative_location_starts_from_the_request_that_it_answers() {
    let (api, other) = (locating(), locating());
    let endpoint =
        |api: &Mock| json!({"url": api.url(), "rules": [{"access": "write", "methods": ["POST"], "path": "/**"}]});
    let desk = Desk::new(json!({"endpoints": {"api": endpoint(&api), "other": endpoint(&other)}}));
    let post = |location: &str| Request { body: Body::Bytes(location.into()), ..request("POST", &["**"]) };
    let follows = |source: u32, request: Request| {
        let mut effect = filled(Call::Http(request), "/url", "header:Location");
        effect.gaps[0].source.as_mut().unwrap().effect = source;
        effect
    };
    let session = desk.session(json!({}));
    let effects = [
        effect(Call::Http(Request { path: vec!["sites".into(), String::new()], ..post("7/") })),
        follows(0, post("pages/1?v=2")),
        follows(1, post("/v1/sites")),
        follows(2, Request { endpoint: "other".into(), ..post("") }),
    ];
    desk.approve(&session, &effects);
    fails(desk.perform(&session, 4).remove(3), ProblemKind::Denied, "is no URL of the endpoint");
    assert_eq!(api.lines(), ["POST /v1/sites/", "POST /v1/sites/7/", "POST /v1/sites/7/pages/1?v=2"]);
    assert_eq!(other.connections(), 0);
}

#[test]
fn a_gap_over_several_segments_stays_within_its_shape_and_rule() {
    let api = locating();
    let desk = desk(&api);
    let to = |shape: &[&str], at, name| follow(&desk, &api, shape, at, name);
    let thing = ["tree", "projects", "*", "things", "*:start"];
    assert_eq!(to(&thing, "/path/1-4", "projects/p/things/t1").unwrap(), "PUT /v1/tree/projects/p/things/t1:start");
    assert_eq!(to(&["tree", "**"], "/path/1-1", "a/b?/c").unwrap(), "PUT /v1/tree/a/b%3F/c");
    for name in ["projects/p/keys/t1", "projects/p/things", "projects/p/things/t1/x", "projects/../things/t1"] {
        assert_eq!(to(&thing, "/path/1-4", name).unwrap_err().kind, ProblemKind::Denied, "{name}");
    }
    for name in ["root", "root/", "a//b", "a/../../users/u1", ""] {
        assert_eq!(to(&["tree", "**"], "/path/1-1", name).unwrap_err().kind, ProblemKind::Denied, "{name}");
    }
    assert_eq!(to(&["tree", "x"], "/path/1", "").unwrap_err().kind, ProblemKind::Denied);

    for (shape, at, words) in [
        (&["things", "**"][..], "/path/1-1", "no grant"),
        (&["*", "*"], "/url", "no grant"),
        (&["tree", "**", "x"], "/path/1-1", "before the end"),
        (&["tree", "*"], "/path/1-2", "no part of its call"),
        (&["tree", "x"], "/headers/Host", "the host's to set"),
    ] {
        let effects = [effect(post("form", json!({}))), filled(Call::Http(request("PUT", shape)), at, "/id")];
        let refusal = desk.runtime.block_on(desk.session(json!({})).review(&effects)).err().unwrap();
        assert!(refusal.message.contains(words), "{refusal:?}");
    }
}

fn read_then_put() -> [Effect; 2] {
    let put = with_header(request("PUT", &["things", "t1"]), "if-match", "stale");
    [
        effect(Call::Http(with_header(request("GET", &["things", "t1"]), ":access", "read"))),
        filled(Call::Http(put), "/headers/If-Match", "header:ETag"),
    ]
}

#[test]
fn an_approved_read_is_retried_fills_a_precondition_and_is_no_write() {
    let api = Mock::new(|_, earlier| if earlier == 0 { Answer::HangUp } else { mock::status(200, "ETag: \"v7\"") });
    let desk = desk(&api);
    let session = desk.session(json!({}));
    let shown = desk.approve(&session, &read_then_put());
    assert_eq!(shown[0].effect.call.json["access"], "read");
    assert_eq!(shown[1].effect.call.json["gaps"], json!({"/headers/If-Match": {"effect": 0, "header": "ETag"}}));
    assert_eq!(api.connections(), 0);
    desk.perform(&session, 1).remove(0).unwrap();
    assert!(!session.wrote());
    desk.runtime.block_on(lectern_host::broker::perform(vec![(session.clone(), 1)], LIMIT)).remove(0).unwrap();
    let headers = api.requests().pop().unwrap().headers;
    assert!(session.wrote() && headers.contains("if-match: \"v7\"") && !headers.contains("stale"), "{headers}");

    let disguised = effect(Call::Http(with_header(request("PUT", &["things", "t1"]), ":access", "read")));
    let refusal = desk.runtime.block_on(desk.session(json!({})).review(&[disguised])).err().unwrap();
    assert!(refusal.message.contains("as a read"), "{refusal:?}");
}

#[test]
fn no_write_follows_a_read_that_gives_no_single_value() {
    for (status, headers, kind, words) in [
        (404, "ETag: a", ProblemKind::NotSent, "an earlier effect did not succeed"),
        (200, "", ProblemKind::NotSent, "the header `ETag` of the reply to `GET api /things/t1` is missing"),
        (200, "ETag: a\nETag: b", ProblemKind::NotSent, "has two different values"),
        (200, "ETag: ", ProblemKind::Denied, "is empty"),
    ] {
        let api = Mock::new(move |_, _| mock::status(status, headers));
        let desk = desk(&api);
        let session = desk.session(json!({}));
        desk.approve(&session, &read_then_put());
        fails(desk.perform(&session, 2).remove(1), kind, words);
        assert!(api.lines() == ["GET /v1/things/t1"] && !session.wrote() && session.failure().is_some());
    }
}

#[test]
fn an_empty_body_has_a_length() {
    let api = Mock::echo();
    let desk = desk(&api);
    desk.write(Call::Http(request("POST", &["things"]))).unwrap();
    desk.write(Call::Http(Request { body: Body::Bytes(Vec::new()), ..request("PUT", &["things", "a"]) })).unwrap();
    desk.write(post("form", json!({}))).unwrap();
    desk.read(Call::Http(request("GET", &["things", "a"]))).unwrap();
    let lengths: Vec<_> = api.requests().iter().map(|it| it.headers.matches("content-length: 0").count()).collect();
    assert_eq!(lengths, [1, 1, 1, 0]);
}

#[test]
fn a_form_hides_only_its_secret_fields() {
    let api = Mock::echo();
    let desk = desk(&api);
    desk.secrets.add("known-secret-1");
    let fields = json!({"a": "known-secret-1", "b": "marked", "c": ["x&y=é", 2], "d": null});
    let marked = Effect { sensitive: vec!["/body/b".into()], ..effect(post("form", fields)) };
    let session = desk.session(json!({}));
    let shown = desk.approve(&session, &[marked]).remove(0).effect.call;
    assert_eq!(Vec::from_iter(&shown.sensitive), ["/form/a", "/form/b"]);
    desk.perform(&session, 1).remove(0).unwrap();
    let sent = api.requests().remove(0);
    assert_eq!(sent.body, "a=known-secret-1&b=marked&c=x%26y%3D%C3%A9&c=2");
    assert!(sent.headers.contains("content-type: application/x-www-form-urlencoded"));
}

#[test]
fn a_secret_is_known_in_every_spelling_that_the_host_sends() {
    let (api, secret) = (Mock::echo(), "hush: a@b/é ~*");
    let desk = desk(&api);
    desk.secrets.add(secret);
    let request = Request {
        query: vec![("q".into(), secret.into())],
        body: Body::Json(json!({"a": secret}).into()),
        ..request("PUT", &["things", secret])
    };
    desk.write(Call::Http(with_header(request, ":body", "form"))).unwrap();
    let sent = api.requests().remove(0);
    // Servers quote a request in their errors, which the terminal and the history then get.
    assert_eq!(
        desk.secrets.scrub(&format!("{} {}", sent.line, sent.body)),
        "PUT /v1/things/(sensitive)?q=(sensitive) a=(sensitive)"
    );
}

#[test]
fn a_reply_that_does_not_fit_is_named_as_the_cause() {
    let api = Mock::new(|_, _| mock::ok(r#"{"list": [], "lines": "a\nb"}"#));
    let desk = desk(&api);
    let refusal = |field| {
        let (session, put) = (desk.session(json!({})), Call::Http(request("PUT", &["things", "t1"])));
        desk.approve(&session, &[effect(post("form", json!({}))), filled(put, "/headers/A", field)]);
        desk.perform(&session, 2).remove(1).unwrap_err()
    };
    assert!(
        refusal("/list").message.ends_with("`/list` of the reply to `POST api /things` does not fit at `/headers/A`")
    );
    assert!(refusal("/lines").context.hint.unwrap().contains("a value from an earlier reply"));
    assert_eq!(api.lines(), ["POST /v1/things"; 2]);
}

#[test]
fn a_form_that_servers_could_read_in_two_ways_is_refused() {
    let api = Mock::echo();
    let desk = desk(&api);
    let Call::Http(plain) = post("form", json!({})) else { unreachable!() };
    for (call, words) in [
        (post("form", json!({"a": {"b": 1}})), "no text, number"),
        (post("form", json!(["a"])), "must be a JSON object"),
        (post("form", json!({"_method": "DELETE"})), "could change the method"),
        (post("xml", json!({})), "a header holds"),
        (Call::Http(with_header(plain, "Content-Type", "text/plain")), "the host's to set"),
        (post("multipart", json!({"a\"; name=\"b": 1})), "has a quote"),
        (post("multipart", json!({"a": {"filename": "x\r\ny", "text": ""}})), "control character"),
        (post("multipart", json!({"a": {"base64": "!"}})), "not valid base64"),
        (post("multipart", json!({"a": {"content": ""}})), "takes only"),
    ] {
        let refusal = desk.runtime.block_on(desk.session(json!({})).review(&[effect(call)])).err().unwrap();
        assert!(refusal.message.contains(words), "{refusal:?}");
    }
}

#[test]
fn a_manifest_of_the_first_format_cannot_use_what_an_older_host_lacks() {
    let rogue = Rogue::new();
    let first = json!({"call": {"method": "POST", "path": ["things"]}});
    let put = json!({"method": "PUT", "path": ["things", "*"]});
    for second in [
        json!({"call": {"method": "POST", "path": ["things"], "headers": {":body": "form"}, "body": {}}}),
        json!({"call": {"path": ["things"], "headers": {":access": "read"}}}),
        json!({"call": put, "fill": [["/headers/If-Match", 0, "/id"]]}),
        json!({"call": put, "fill": [["/path/1", 0, "header:etag"]]}),
        json!({"call": put, "fill": [["/path/0-1", 0, "/id"]]}),
    ] {
        rogue.declare(json!({"effects": [first, second]})).apply().exits(1).says("needs `format: 2`");
    }
    assert_eq!(rogue.api.connections(), 0);
}
