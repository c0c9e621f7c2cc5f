//! What a manifest may say of a credential, and what the user is shown of it.

use serde_json::{Value as Json, json};

use crate::install::fixture::release;
use crate::support::{Project, guest};

fn one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[test]
fn the_install_screen_says_where_each_credential_goes() {
    let project = Project::new("stack: s\n");
    project.write("caller.wasm", std::fs::read(guest("caller")).unwrap());
    let screen = one_line(&project.run("lexicon install caller.wasm").exits(3).all());
    for words in [
        "CALLER_USER and CALLER_PASSWORD, sent to <basic> by HTTP Basic",
        "in the query parameter api_key",
        "in the headers X-Api-Key and X-App-Key",
        "the credential goes to http://203.0.113.1/token",
        "goes to /token on the same server, with the scopes things more, for the audience things-api",
        "the file that CALLER_KEY_FILE names",
        "your AWS_* variables or AWS profile, sent to sts.{region}.invalid as a signature for the AWS service sts",
    ] {
        assert!(screen.contains(words), "{words}\n{screen}");
    }
    project.ok("lexicon install caller.wasm --yes --deny variable:CALLER_PASSWORD");
    let lock: Json = serde_json::from_str(&project.read("lectern.lock")).unwrap();
    let endpoints = &lock["lexicons"]["caller"]["grant"]["endpoints"];
    assert_eq!(endpoints["basic"]["credential"], json!({"scheme": "basic", "username_variable": "CALLER_USER"}));
    assert_eq!(
        endpoints["bearer"]["credential"],
        json!({"variable": "CALLER_TOKEN", "header": "Authorization", "prefix": "Bearer "})
    );
}

#[test]
fn an_update_that_moves_the_token_url_needs_consent() {
    let project = Project::new("stack: s\n");
    let with_token_url = |url: &str| {
        release(|it| {
            it["access"]["endpoints"]["api"]["credential"] = json!({"scheme": "client_credentials", "token_url": url})
        })
    };
    project.write("notes.wasm", with_token_url("/token")).ok("lexicon install notes.wasm --yes");
    let lock = project.read("lectern.lock");
    assert!(lock.contains("\"format\": 2"));
    project.write("notes.wasm", with_token_url("https://tokens.invalid/token"));
    project.run("lexicon update").exits(3).says("New or wider access").says("https://tokens.invalid/token");
    assert_eq!(project.read("lectern.lock"), lock);
}

#[test]
fn a_manifest_can_name_no_command_file_or_connection_and_cannot_see_a_secret() {
    let is_accepted = |endpoint: &Json| {
        let mut endpoint = endpoint.clone();
        (endpoint["url"], endpoint["rules"]) = (json!(""), json!([]));
        let access = json!({"endpoints": {"api": endpoint}, "config_variables": {"seen": "AWS_SESSION_TOKEN"}});
        serde_json::from_value(access).is_ok_and(|access| lectern_host::broker::check_access(&access).is_ok())
    };
    assert!(is_accepted(&json!({"credential": {"scheme": "basic"}})));
    let credentials = [
        json!({"scheme": "command", "command": "id"}),
        json!({"header": "Authorization", "command": "id"}),
        json!({"header": "Authorization", "prefix": "\0{\"scheme\": \"basic\"}"}),
        json!({"scheme": "jwt_bearer", "key_file": "key"}),
        json!({"scheme": "headers", "headers": {"command": {"header": "X-Key"}}}),
        json!({"scheme": "headers", "headers": {"key": {"header": "Host"}}}),
        json!({"scheme": "headers", "headers": {}}),
        json!({"scheme": "client_credentials", "token_url": "file:///token"}),
        json!({"scheme": "query", "parameter": "key", "variable": "LECTERN_KEY"}),
        json!({"scheme": "basic", "password_variable": "AWS_SESSION_TOKEN"}),
        json!({"scheme": "sigv4", "service": "s3"}),
    ];
    let connections = ["ca", "client_key", "proxy", "socket", "kubeconfig"].map(|key| json!({key: "x"}));
    for endpoint in credentials.map(|it| json!({"credential": it})).iter().chain(&connections) {
        assert!(!is_accepted(endpoint), "{endpoint}");
    }
}
