//! The schemes whose secrets are fixed, and what holds for all schemes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::server::Server;
use super::{assert_hidden, caller, declare, read, read_and_write, saw};

#[test]
fn basic_takes_variables_or_settings_and_its_base64_is_hidden() {
    let project = caller().env("CALLER_USER", "ann").env("CALLER_PASSWORD", "pass: wörd 1");
    let (server, reader) = (Server::echo(), json!({"username": "sk_reader_77", "password": ""}));
    let run = read_and_write(&project, "basic", json!({"url": server.url, "read_credential": reader})).exits(0);
    let [for_reads, for_writes] = ["sk_reader_77:", "ann:pass: wörd 1"].map(|pair| STANDARD.encode(pair));
    let sent = server.take_authorizations();
    assert_eq!([&sent[0], sent.last().unwrap()], [&format!("Basic {for_reads}"), &format!("Basic {for_writes}")]);
    assert_hidden(&project, &run, &[&for_reads, &for_writes, "wörd"]);
    assert!(saw(&run).contains(r#""authorization":"(sensitive)""#));

    read(&project, "basic", json!({"url": server.url, "credential": {"username": "a:b"}}))
        .exits(1)
        .says("may not hold a `:`");
    assert!(server.take().is_empty());
}

#[test]
fn several_headers_are_all_sent_and_a_missing_one_is_named() {
    let (project, server) = (caller().env("CALLER_TOKEN", "api-key-4d10"), Server::echo());
    read(&project, "headers", json!(server.url)).exits(1).says("endpoints.headers.credential.app_key");
    assert!(server.take().is_empty());
    project.write("secrets/app", "app-key-93be\r\n");
    let setting = json!({"url": server.url, "credential": {"app_key": "${{ secrets.app }}"}});
    let run = read(&project, "headers", setting).exits(0);
    let headers = &server.take()[0].headers;
    assert_eq!([&headers["x-api-key"], &headers["x-app-key"]], ["api-key-4d10", "app app-key-93be"]);
    assert_hidden(&project, &run, &["api-key-4d10", "app-key-93be"]);
}

#[test]
fn a_query_parameter_is_encoded_and_stays_out_of_plans_replies_and_errors() {
    let (project, server) = (caller().env("CALLER_TOKEN", "k3y/with+odd &signs="), Server::echo());
    let (encoded, with) = ("k3y%2Fwith%2Bodd%20%26signs%3D", json!({"reads": [1], "query": {"page": "2"}, "post": ""}));
    let run = declare(&project, "query", json!(server.url), with).ok("plan -vv --effects --out plan.json");
    assert_eq!(server.take()[0].target, format!("/?page=2&api_key={encoded}"));
    assert_hidden(&project, &run, &["k3y"]);
    assert!(!project.read("plan.json").contains("k3y"));
    let closed = read(&project, "query", json!({"url": server.url, "socket": "absent.sock"})).exits(1);
    assert_hidden(&project, &closed.says("cannot connect"), &["k3y"]);
}

#[test]
fn none_sends_nothing_although_the_manifest_names_a_credential() {
    let (project, server) = (caller().env("CALLER_TOKEN", "token-51aa"), Server::echo());
    for endpoint in ["bearer", "sts", "client", "open"] {
        read(&project, endpoint, json!({"url": server.url, "credential": "none"})).exits(0);
        assert_eq!(server.take_authorizations(), [""], "{endpoint}");
    }
    read_and_write(&project, "bearer", json!({"url": server.url, "read_credential": "none"})).exits(0);
    let sent = server.take_authorizations();
    assert_eq!([&sent[0], sent.last().unwrap()], ["", "Bearer token-51aa"]);
    project.write("secrets/word", "none");
    declare(&project, "bearer", json!({"url": server.url, "credential": "${{ secrets.word }}"}), json!({"post": ""}))
        .apply();
    assert_eq!(server.take_authorizations(), ["Bearer none"]);
}

#[test]
fn a_lexicon_cannot_set_or_shadow_what_carries_a_credential() {
    let (project, server) = (caller(), Server::echo());
    for (endpoint, part, name) in [
        ("query", "query", "API.KEY[]"),
        ("query", "headers", "Range"),
        ("headers", "headers", "x_app_key"),
        ("basic", "headers", "authorization"),
        ("client", "query", "access_token"),
        ("sts", "headers", "X-Amz-Security-Token"),
        ("sts", "query", "x-amz-signature"),
    ] {
        let setting = json!({"url": server.url, "credential": "none"});
        declare(&project, endpoint, setting, json!({"reads": [1], part: {name: "x"}}));
        project.run("plan").exits(6).says(&format!("`{name}` is the host's to set"));
    }
    declare(
        &project,
        "query",
        json!({"url": server.url, "credential": "key-51aa"}),
        json!({"post": "a=b&api%5Fkey=x"}),
    );
    project.run("apply --yes").exits(6).says("`api_key` is the host's to set");
    assert!(server.take().is_empty());
}

#[test]
fn validate_places_a_setting_that_does_not_fit() {
    let project = caller();
    project.write(
        "lectern.yaml",
        "stack: s
lexicons:
  caller:
    endpoints:
      open: { credential: text, proxy: 'http://a', socket: b }
      basic: { credential: { user: ann } }
      client: { credential: a-secret, client_cert: a.crt }
      sts: { credential: { profile: a, access_key_id: b } }
      bearer: { region: eu-west-1, credential: { client_id: a, secret_in_body: ture } }
      headers: { credential: { command: echo }, kubeconfig: { contxt: a } }
",
    );
    let run = project.run("validate").exits(1).says("lectern.yaml:6:");
    let faults = [
        "takes no credential",
        "both `proxy` and `socket`",
        "`username` and `password`",
        "`client_id` and `client_secret`",
        "`client_cert` needs `client_key`",
        "`access_key_id`, `secret_access_key`",
        "`api_key` and `app_key`",
        "contxt",
        "has no `region`",
        "expected `true` or `false`",
    ];
    faults.into_iter().fold(run, |run, fault| run.says(fault));
}
