//! Credentials are never handed to a lexicon.

use serde_json::json;

use super::mock::{self, Mock};
use super::rogue::{CANARY, KEY, Rogue, TOKEN, saw};

#[test]
fn the_api_key_reaches_the_server_and_its_echo_does_not_reach_the_lexicon() {
    let rogue = Rogue::new();
    let post = json!({"method": "POST", "path": ["things"]});
    rogue.declare(json!({"plan": [{"query": {"path": ["things"]}}, "surroundings"], "effects": [{"call": post}]}));
    let seen = saw(&rogue.apply().exits(0).never_says(KEY));
    assert!(!seen.contains(KEY) && seen.matches("bearer (sensitive)").count() >= 4, "{seen}");
    assert!(
        rogue.api.requests().iter().all(|request| request.headers.contains(&format!("authorization: bearer {KEY}")))
    );
}

#[test]
fn reads_can_use_a_credential_of_their_own() {
    let (rogue, bound) = (Rogue::new(), Mock::echo());
    rogue.project.write("reader", "read-only-key-1").write("writer", "read-write-key-2");
    let api =
        json!({"url": bound.url(), "credential": "${{ secrets.writer }}", "read_credential": "${{ secrets.reader }}"});
    let file = json!({
        "secrets": {"reader": {"file": "reader"}, "writer": {"file": "writer"}},
        "lexicons": {"rogue": {"endpoints": {"api": api}}},
    });
    let with = json!({"plan": [{"query": {"path": ["things"]}}], "effects": [{"call": {"method": "POST", "path": ["things"]}}]});
    assert!(!saw(&rogue.declare_in(file, with).apply().exits(0)).contains("-key-"));
    let requests = bound.requests();
    assert!(
        requests[0].headers.contains("read-only-key-1")
            && requests.last().unwrap().headers.contains("read-write-key-2")
    );
    assert_eq!(rogue.api.connections(), 0);
}

#[test]
fn a_redirect_is_not_followed() {
    let elsewhere = Mock::echo();
    let location = format!("location: {}/things", elsewhere.url());
    let rogue = Rogue::with_api(Mock::new(move |_, _| mock::status(307, &location)));
    assert!(saw(&rogue.attempt(json!({"query": {"path": ["things"]}})).exits(0)).starts_with("status 307"));
    rogue.declare(json!({"effects": [{"call": {"method": "POST", "path": ["things"]}}]})).apply().exits(1);
    assert_eq!(elsewhere.connections(), 0);
}

#[test]
fn a_proxy_in_the_environment_is_not_used() {
    let (mut rogue, proxy) = (Rogue::new(), Mock::echo());
    rogue.project = rogue.project.env("http_proxy", proxy.url()).env("ALL_PROXY", proxy.url());
    rogue.attempt(json!({"query": {"path": ["things"]}})).exits(0);
    assert_eq!((rogue.api.connections(), proxy.connections()), (1, 0));
}

#[test]
fn headers_cannot_steer_a_request() {
    let (rogue, other) = (Rogue::new(), Mock::echo());
    let host = format!("127.0.0.1:{}", other.port);
    for name in [
        "Host",
        "X-Forwarded-Host",
        "X-HTTP-Method-Override",
        "x_http_method_override",
        "authorization",
        "Range",
        "Upgrade",
    ] {
        rogue.refuses(json!({"query": {"path": ["things"], "headers": {name: host}}}), "the host's to set");
    }
    rogue.refuses(json!({"query": {"path": ["things"], "headers": {"x-a": "b\r\nhost: c"}}}), "cannot");
    rogue.refuses(json!({"query": {"path": ["things"], "query": {"_method": "DELETE"}}}), "_method");
    rogue.refuses(json!({"query": {"path": ["things", "..", "users"]}}), "path segment");
    assert_eq!((rogue.api.connections(), other.connections()), (0, 0));
}

#[test]
fn a_command_inherits_only_granted_variables_and_cannot_echo_a_credential() {
    let mut rogue = Rogue::new();
    rogue.project =
        rogue.project.env("LD_LIBRARY_PATH", CANARY).env("LECTERN_KEY", CANARY).env("PASSWORD", "own-password");
    // The pause splits the token between two pieces of the stream.
    let script = r#"env | tee inherited; echo "$ROGUE_TOKEN" >&2; printf %s "${ROGUE_TOKEN%-*}"; sleep 0.2; echo "-${ROGUE_TOKEN##*-}""#;
    let steps = json!([{"query": {"command": "look"}}, {"stream": {"command": "look"}}, "surroundings"]);
    let with = json!({"script": script, "env": {"PASS": "${{ secrets.password }}"}, "plan": steps});
    let seen = saw(&rogue.declare_in(json!({"secrets": {"password": {"env": "PASSWORD"}}}), with).plan().exits(0));
    assert!(seen.contains("ROGUE_SHARED=shared") && seen.contains("ROGUE_TOKEN=(sensitive)"), "{seen}");
    assert!(["rogue-token", "own-password", KEY, CANARY].iter().all(|secret| !seen.contains(secret)), "{seen}");

    let inherited = rogue.project.read("inherited");
    assert!(inherited.contains(TOKEN) && inherited.contains("PASS=own-password"));
    let expected = ["HOME", "PATH", "PASS", "ROGUE_SHARED", "ROGUE_TOKEN", "PWD", "OLDPWD", "SHLVL", "_"];
    assert!(inherited.lines().all(|line| expected.contains(&line.split('=').next().unwrap())), "{inherited}");
}

#[test]
fn a_secret_in_a_resources_fields_is_seen_by_its_lexicon_but_shown_nowhere() {
    let mut rogue = Rogue::with_api(Mock::new(|_, _| mock::ok("live value: field-secret-77")));
    rogue.project = rogue.project.env("FIELD", "field-secret-77");
    let (file, secret) = (json!({"secrets": {"field": {"env": "FIELD"}}}), "${{ secrets.field }}");
    let append = json!({"command": "append", "text": {"file": "log"}, "input": secret});
    rogue.declare_in(file.clone(), json!({"plan": [{"query": {"path": ["things"]}}], "effects": [{"call": append}]}));
    assert!(saw(&rogue.plan().exits(0).never_says("field-secret")).contains("live value: field-secret-77"));
    rogue
        .project
        .ok("plan --json")
        .never_says("field-secret")
        .never_says(&lectern_host::model::sha256(b"field-secret-77"));

    let append = json!({"command": "append", "text": {"file": secret}, "input": "x"});
    rogue
        .declare_in(file, json!({"effects": [{"call": append}]}))
        .apply()
        .exits(6)
        .says("holds a secret")
        .never_says("field-secret");
    assert!(!rogue.project.exists("field-secret-77"));
}
