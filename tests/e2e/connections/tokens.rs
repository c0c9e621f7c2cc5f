//! Tokens from the user's commands and files.

use serde_json::json;

use super::server::Server;
use super::{assert_hidden, caller, declare, read, read_and_write};

/// Sets `$n` to the number of this run.
const COUNT: &str = "echo >> runs; n=$(grep -c '' runs)";

#[test]
fn a_commands_token_is_shared_by_all_requests_and_hidden() {
    let (project, server) = (caller().env("CALLER_TOKEN", "unused-token"), Server::echo());
    let setting = json!({"url": server.url, "credential": {"command": format!("{COUNT}; echo minted-$n")}});
    let run = declare(&project, "bearer", setting, json!({"reads": [8, 2], "post": ""})).ok("apply --yes -vv");
    let sent = server.take_authorizations();
    assert!(sent.len() > 10 && sent.iter().all(|it| it == "Bearer minted-1"), "{sent:?}");
    assert_hidden(&project, &run, &["minted-1"]);
    project.ok("validate");
    assert_eq!(project.read("runs"), "\n");
}

#[test]
fn a_token_that_has_expired_is_replaced_and_the_old_one_stays_hidden() {
    let server = Server::new(|_, earlier| (200, json!(Vec::from_iter(earlier.iter().map(|it| it.authorization())))));
    for (expiry, last) in [
        (r#""expires_in": 0"#, 3),
        (r#""expires_on": 1000000000"#, 3),
        (r#""expiry": "2001-01-01T02:00:00+02:00""#, 3),
        (r#""expires_at": "2999-01-01T00:00:00Z""#, 1),
    ] {
        let (project, command) =
            (caller(), format!(r#"{COUNT}; printf '{{"accessToken": "minted-%s", {expiry}}}' $n"#));
        let setting = json!({"url": server.url, "credential": {"command": command}});
        let run = declare(&project, "bearer", setting, json!({"reads": [1, 1, 1]})).ok("plan -v");
        assert_eq!(server.take_authorizations()[2], format!("Bearer minted-{last}"), "{expiry}");
        assert_hidden(&project, &run, &["minted-"]);
    }
}

#[test]
fn a_write_that_gets_a_401_is_sent_once_more_with_a_new_token() {
    let project = caller();
    let server =
        Server::new(|request, _| (if request.authorization() == "Bearer minted-1" { 401 } else { 200 }, json!({})));
    let setting = json!({"url": server.url, "credential": {"command": format!("{COUNT}; echo minted-$n")}});
    declare(&project, "bearer", setting, json!({"post": "a=b"})).apply();
    assert_eq!(server.take_authorizations(), ["Bearer minted-1", "Bearer minted-2"]);

    declare(&project, "bearer", json!({"url": server.url, "credential": "minted-1"}), json!({"post": "a=c"}));
    project.run("apply --yes").exits(1).says("401");
    assert_eq!(server.take().len(), 1);
}

#[test]
fn a_server_that_refuses_every_token_costs_one_renewal() {
    let (project, server) = (caller(), Server::new(|_, _| (401, json!({}))));
    let setting = json!({"url": server.url, "credential": {"command": format!("{COUNT}; echo minted-$n")}});
    declare(&project, "bearer", setting, json!({"reads": [1, 6, 6]})).ok("plan");
    assert_eq!((project.read("runs").len(), server.take().len()), (2, 14));
}

#[test]
fn a_failing_command_is_explained_to_the_user_alone_and_run_once() {
    let (project, server) = (caller(), Server::echo());
    let command = format!("{COUNT}; echo half-a-token; echo please log in, half-a-token >&2; exit 3");
    declare(&project, "bearer", json!({"url": server.url, "credential": {"command": command}}), json!({"reads": [5]}));
    let run = project.run("plan -v").exits(1).says("please log in, (sensitive)").says("endpoints.bearer.credential");
    assert!(!super::saw(&run).contains("log in"));
    assert_eq!(project.read("runs"), "\n");
    for (command, words) in [
        (json!("true"), "printed nothing"),
        (json!("echo Welcome; echo token"), "several lines"),
        (json!("echo null"), "printed `null`"),
        (json!(["yes"]), "printed too much"),
        (json!("echo ERROR: no account >&2; echo to choose one. >&2; false"), ": ERROR: no account"),
        (json!("echo {}"), "JSON without"),
        (json!(["./absent"]), "cannot run `./absent`"),
    ] {
        read(&project, "bearer", json!({"url": server.url, "credential": {"command": command}})).exits(1).says(words);
    }
    project.write("token", "# the lab\nfiled-token\n");
    let setting = json!({"url": server.url, "credential": {"token_file": "token"}});
    read(&project, "bearer", setting).exits(1).says("has several lines").never_says("filed-token");
    assert!(server.take().is_empty());
}

#[test]
fn a_token_file_is_read_again_after_a_401_and_reads_can_have_their_own_source() {
    let project = caller();
    let file = project.write("keys/token", "\u{feff}stale-token\r\n").path("keys/token");
    let server = Server::new(move |request, _| match request.authorization() {
        "Bearer stale-token" => (401, json!(std::fs::write(&file, "rotated-token").is_ok())),
        _ => request.echo(),
    });
    let reader = json!({"command": ["echo", "reading-token"]});
    let setting = json!({"url": server.url, "credential": {"token_file": "keys/token"}, "read_credential": reader});
    read_and_write(&project, "bearer", setting.clone()).exits(0);
    let mut sent = server.take_authorizations();
    sent.dedup();
    assert_eq!(sent, ["Bearer reading-token", "Bearer stale-token", "Bearer rotated-token"]);
    declare(&project, "bearer", setting, json!({"file": "keys/token"})).run("plan -v").exits(6).never_says("saw:");
}

#[test]
fn a_command_may_quote_its_token_and_leave_an_agent_running() {
    let (project, server) = (caller(), Server::echo());
    // The agent holds the command's pipes until the project is removed.
    let command = r#"echo '"minted-1"'; while [ -e lectern.yaml ]; do sleep 1; done &"#;
    read(&project, "bearer", json!({"url": server.url, "credential": {"command": command}})).exits(0);
    assert_eq!(server.take_authorizations(), ["Bearer minted-1"]);
}
