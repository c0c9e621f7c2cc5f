//! Rules that look at more than a method and a path.

use lectern_host::broker::check_access;
use lectern_host::model::{Body, Call, Effect, Gap, Json, ProblemKind, Request};
use serde_json::json;

use super::desk::*;
use super::mock::{self, Mock};

const FORM: &str = "application/x-www-form-urlencoded";

struct Ruled {
    api: Mock,
    desk: Desk,
}

impl Ruled {
    fn by(rules: Json) -> Self {
        let api = Mock::new(|_, _| mock::ok(""));
        Self { desk: Desk::new(json!({"endpoints": {"api": {"url": api.url(), "rules": rules}}})), api }
    }

    /// Any request to `/it` is a write, and one that meets `when` also a read.
    fn reading(when: Json) -> Self {
        Self::by(json!([
            {"access": "read", "methods": ["GET", "POST"], "path": "/it", "when": when},
            {"access": "write", "methods": ["GET", "POST"], "path": "/it"},
        ]))
    }

    /// Checks that exactly the allowed ones reach the server.
    #[track_caller]
    fn reads(&self, allowed: &[Request], refused: &[Request]) {
        for (request, is_allowed) in allowed.iter().map(|it| (it, true)).chain(refused.iter().map(|it| (it, false))) {
            let before = self.api.connections();
            let refusal = self.desk.read(Call::Http(request.clone())).err().map(|problem| problem.kind);
            let expected = if is_allowed { (None, 1) } else { (Some(ProblemKind::Denied), 0) };
            assert_eq!((refusal, self.api.connections() - before), expected, "{request:?}");
        }
    }

    /// None if it is refused as an effect.
    fn loses_data(&self, effect: Effect) -> Option<bool> {
        let session = self.desk.session(json!({}));
        Some(self.desk.runtime.block_on(session.review(&[effect])).ok()?[0].effect.loses_data)
    }
}

fn pairs(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

fn with_query(query: &[(&str, &str)]) -> Request {
    Request { query: pairs(query), ..request("POST", &["it"]) }
}

fn with_headers(headers: &[(&str, &str)]) -> Request {
    Request { headers: pairs(headers), ..request("POST", &["it"]) }
}

fn typed(media_type: &str, body: &str) -> Request {
    Request { body: Body::Bytes(body.into()), ..with_headers(&[("Content-Type", media_type)]) }
}

fn json_body(body: Json) -> Request {
    Request { body: Body::Json(body.into()), ..with_headers(&[]) }
}

fn form(fields: Json) -> Request {
    Request { headers: pairs(&[(":body", "form")]), ..json_body(fields) }
}

fn unknown_at(at: &str, request: Request) -> Effect {
    Effect { gaps: vec![Gap { at: at.into(), source: None }], ..effect(Call::Http(request)) }
}

#[test]
fn a_query_condition_holds_under_every_spelling_and_in_the_body() {
    let ruled = Ruled::reading(json!({"query": {"dryRun": "All"}}));
    let dry = |request| Request { query: pairs(&[("dryRun", "All")]), ..request };
    let also = |name, value| with_query(&[("dryRun", "All"), (name, value)]);
    let crowd = [vec![("x", ""); 1000], vec![("dryRun", "All")]].concat();
    ruled.reads(
        &[
            also("force", "true"),
            also("dryRun", "All"),
            dry(json_body(json!({"spec": {"dryRun": false}}))),
            dry(typed("application/apply-patch+yaml", "url: ?a&dryRun=no")),
        ],
        &[
            with_query(&[]),
            with_query(&[("dryRun", "all")]),
            with_query(&[("dryrun", "All")]),
            with_query(&[("x", "&dryRun=All")]),
            with_query(&crowd),
            also("dryRun", ""),
            also("DRYRUN", "None"),
            also("dry_run", "None"),
            also("dryRun[]", "None"),
            dry(json_body(json!({"dryRun": []}))),
            dry(typed("application/json", r#"{"dryRun": "", "dryRun": "All"}"#)),
            dry(typed("text/plain", r#"{"dryRun": []}"#)),
            dry(typed(FORM, r#"{"dryRun": []}"#)),
            dry(Request { headers: Vec::new(), ..typed("", r#"{"dryRun": []}"#) }),
            dry(typed("application/json", "{")),
            dry(typed(FORM, "a=1;dry%52un=")),
            dry(Request { headers: Vec::new(), ..typed("", "dryRun=") }),
            dry(typed("multipart/form-data; boundary=x", "--x--")),
            form(json!({"dryRun": "All"})),
        ],
    );
    let words = "may send `POST api /it` as a read only with the query parameter dryRun=All";
    fails(ruled.desk.read(Call::Http(with_query(&[]))), ProblemKind::Denied, words);
    ruled.desk.write(Call::Http(with_query(&[]))).unwrap();
}

#[test]
fn a_header_condition_takes_one_of_its_values_and_no_second() {
    let target = |value| with_headers(&[("x-amz-target", value)]);
    let also = |name, value| with_headers(&[("X-Amz-Target", "Db.List"), (name, value)]);
    Ruled::reading(json!({"headers": {"X-Amz-Target": ["Db.Describe*", "Db.List"]}})).reads(
        &[target("Db.DescribeTable"), target("Db.List"), also("Accept", "*/*")],
        &[
            with_headers(&[]),
            target("Db.ListAndDelete"),
            target("Db.Describe, Db.DeleteTable"),
            target("Db.Describe.DeleteTable"),
            with_headers(&[("X_Amz_Target", "Db.List")]),
            also("x-amz-target", "Db.DeleteTable"),
            also("X_Amz_Target", "Db.DeleteTable"),
            Request { query: pairs(&[("X-Amz-Target", "Db.DeleteTable")]), ..target("Db.List") },
        ],
    );
}

#[test]
fn a_condition_sees_the_type_that_the_host_gives_a_body() {
    let when = |media_type| json!({"headers": {"Content-Type": media_type}});
    Ruled::reading(when(FORM)).reads(&[form(json!({}))], &[json_body(json!({})), with_headers(&[])]);
    let ruled = Ruled::by(json!([
        {"access": "write", "methods": ["POST"], "path": "/it"},
        {"access": "write", "methods": ["POST"], "path": "/it", "when": when("application/json"), "loses_data": true},
    ]));
    let loses = |request| ruled.loses_data(effect(Call::Http(request))).unwrap();
    assert!(loses(json_body(json!({}))) && !loses(typed("application/merge-patch+json", "{}")));
}

#[test]
fn a_form_condition_holds_for_fields_and_for_bytes() {
    let get = || form(json!({"Action": "GetUser"}));
    let with_header = |name, value| {
        let plain = typed(FORM, "Action=GetUser");
        Request { headers: [plain.headers.clone(), pairs(&[(name, value)])].concat(), ..plain }
    };
    Ruled::reading(json!({"form": {"Action": "Get*"}})).reads(
        &[
            get(),
            Request { headers: pairs(&[(":body", "multipart")]), ..get() },
            typed(&format!("{FORM}; charset=UTF-8"), "Version=1&Action=Get%55ser"),
        ],
        &[
            form(json!({"Action": ["GetUser", "DeleteUser"]})),
            form(json!({"Action": "GetUser", "action": "DeleteUser"})),
            form(json!({"Action": "GetUser", "_method": "DELETE"})),
            Request { query: pairs(&[("Action", "DeleteUser")]), ..get() },
            Request { method: "GET".into(), ..get() },
            typed(FORM, "Action=GetUser&Action=DeleteUser"),
            typed(FORM, "Action=GetUser&x=1;Action=DeleteUser"),
            typed(FORM, "Action=GetUser&_method=DELETE"),
            typed(&format!("{FORM}; charset=utf-16"), "Action=GetUser"),
            typed("text/plain", "Action=GetUser"),
            with_header("Content-Encoding", "gzip"),
            with_header("content-type", "application/json"),
            json_body(json!({"Action": "GetUser"})),
        ],
    );
}

#[test]
fn graphql_is_a_read_only_if_every_operation_in_it_is_a_query() {
    let document = |text: &str| json_body(json!({"query": text}));
    let by_get = |query: &[(&str, &str)]| Request { method: "GET".into(), ..with_query(query) };
    Ruled::reading(json!({"graphql": "query"})).reads(
        &[
            document("{ mutation }"),
            document("# mutation {\r\nquery Q { a(b: \"} mutation {\") { ...F } } fragment F on A { id }"),
            json_body(
                json!({"query": "query Q { a }", "operationName": "Q", "variables": {"query": "mutation { a }"}}),
            ),
            json_body(json!([{"query": "{ a }"}, {"query": "{ b }"}])),
            typed("application/json", r#"{"query": "{ a }"}"#),
            typed("application/graphql", "{ a }"),
            by_get(&[("query", "{ a }"), ("variables", "{}")]),
            form(json!({"query": "{ a }"})),
        ],
        &[
            document("mutation { a }"),
            document("subscription { a }"),
            document("{ a } # \rmutation { b }"),
            document("{ a } # \u{2028}mutation { b }"),
            document("{ a "),
            document("fragment F on A { id }"),
            document(&format!("{}{}", "{a".repeat(50_000), "}".repeat(50_000))),
            json_body(json!({"query": "query Q { a } mutation M { b }", "operationName": "Q"})),
            json_body(json!([{"query": "{ a }"}, {"query": "mutation { b }"}])),
            json_body(json!([])),
            json_body(json!({"query": "{ a }", "Query": "mutation { b }"})),
            json_body(json!({"query": "{ a }", "extensions": {"persistedQuery": {"sha256Hash": "00"}}})),
            typed("application/json", r#"{"query": "mutation { b }", "qu\u0065ry": "{ a }"}"#),
            typed("application/json", r#"{"query": "{ a }"} {"query": "mutation { b }"}"#),
            typed(FORM, r#"{"query": "{ a }", "variables": {"x": "&query=mutation{b}&"}}"#),
            typed("application/graphql", "mutation { b }"),
            Request { query: pairs(&[("query", "mutation { b }")]), ..document("{ a }") },
            by_get(&[("query", "mutation { b }")]),
            by_get(&[("query", "{ a }"), ("documentId", "7")]),
            by_get(&[]),
        ],
    );
}

#[test]
fn a_verb_must_be_the_only_one_in_its_segment() {
    let post = |name| request("POST", &["things", name]);
    Ruled::by(json!([{"access": "read", "methods": ["POST"], "path": "/things/*:getPolicy"}])).reads(
        &[post("t1:getPolicy")],
        &["t1", ":getPolicy", "t1:setPolicy", "t1:delete:getPolicy", "t1:getPolicy:delete", "t1;x:getPolicy"].map(post),
    );
}

#[test]
fn a_path_ends_in_a_slash_where_its_rule_does() {
    let rule = |path| json!({"access": "read", "methods": ["GET"], "path": path});
    let ruled = Ruled::by(json!(["/sites/", "/users/*", "/tree/**"].map(rule)));
    let get = |path: &[&str]| request("GET", path);
    ruled.reads(
        &[get(&["sites", ""]), get(&["sites"]), get(&["tree", "a", ""])],
        &[get(&["users", ""]), get(&["users", "u1", ""]), get(&["sites", "", ""]), get(&["tree", "", "a"])],
    );
    assert_eq!(ruled.api.lines(), ["GET /v1/sites/", "GET /v1/sites", "GET /v1/tree/a/"]);
}

#[test]
fn what_may_lose_data_on_some_server_is_marked() {
    let ruled = Ruled::by(json!([
        {"access": "write", "methods": ["POST"], "path": "/**"},
        {"access": "write", "methods": ["POST"], "path": "/it", "when": {"form": {"Action": "Delete*"}}, "loses_data": true},
        {"access": "write", "methods": ["POST"], "path": "/*:purge", "loses_data": true},
    ]));
    let loses = |request| ruled.loses_data(effect(Call::Http(request))).unwrap();
    assert!(!loses(form(json!({"Action": "CreateUser"}))) && !loses(request("POST", &["a:start"])));
    for request in [
        form(json!({"Action": "DeleteUser"})),
        form(json!({"Action": ["CreateUser", "DeleteUser"]})),
        with_query(&[("action", "deleteuser")]),
        Request { path: vec!["it".into(), String::new()], ..form(json!({"Action": "DeleteUser"})) },
        request("POST", &["a:b:purge"]),
    ] {
        assert!(loses(request.clone()), "{request:?}");
    }
    assert_eq!(ruled.loses_data(unknown_at("/body/Action", form(json!({})))), Some(true));
}

#[test]
fn a_gap_meets_no_condition_and_cannot_undo_one() {
    let only = |when| Ruled::by(json!([{"access": "write", "methods": ["POST"], "path": "/it", "when": when}]));
    let graphql = json_body(json!({"query": "mutation { a }", "variables": {"id": 1}}));
    for (when, request, conditioned, other) in [
        (json!({"query": {"a": "*"}}), with_query(&[("a", "1")]), "/query/a", "/query/b"),
        (json!({"headers": {"A": "*"}}), with_headers(&[("A", "1")]), "/headers/a", "/headers/b"),
        (json!({"form": {"a": "*"}}), form(json!({"a": 1})), "/body/a", "/body/b"),
        (json!({"graphql": "mutation"}), graphql, "/body/query", "/body/variables/id"),
    ] {
        let ruled = only(when);
        assert_eq!(ruled.loses_data(unknown_at(conditioned, request.clone())), None, "{conditioned}");
        assert_eq!(ruled.loses_data(unknown_at(other, request)), Some(false), "{other}");
    }

    let api = Mock::new(|_, _| mock::ok(r#"{"a": "other"}"#));
    let rules = json!([{"access": "write", "methods": ["POST"], "path": "/it", "when": {"query": {"a": "1"}}}]);
    let desk = Desk::new(json!({"endpoints": {"api": {"url": api.url(), "rules": rules}}}));
    let (session, first) = (desk.session(json!({})), with_query(&[("a", "1")]));
    let second = Request { body: Body::Json(json!({}).into()), ..first.clone() };
    desk.approve(&session, &[effect(Call::Http(first)), filled(Call::Http(second), "/body", "")]);
    fails(desk.perform(&session, 2).remove(1), ProblemKind::Denied, "only with the query parameter a=1");
    assert_eq!(api.connections(), 1);
}

#[test]
fn a_malformed_condition_is_refused() {
    for (path, when, words) in [
        ("/it?a=1", json!({}), "conditions go under `when`"),
        ("/it?a=1", json!({"graphql": "query"}), "conditions go under `when`"),
        ("/a*:get", json!({}), "`*:VERB`"),
        ("/it", json!({"query": {"a": []}}), "at least one value"),
        ("/it", json!({"form": {"a": "*Get"}}), "can only end one"),
        ("/it", json!({"headers": {"a b": "1"}}), "is not a name"),
        ("/it", json!({"query": {"a": true}}), "a string, or a list of strings"),
        ("/it", json!({"header": {"a": "1"}}), "unknown field `header`"),
    ] {
        let rule = json!({"access": "read", "methods": ["GET"], "path": path, "when": when});
        let access = serde_json::from_value(json!({"endpoints": {"api": {"url": "", "rules": [rule]}}}));
        let refusal = access.map_or_else(|error| error.to_string(), |it| check_access(&it).unwrap_err().message);
        assert!(refusal.contains(words), "{refusal}");
    }
}
