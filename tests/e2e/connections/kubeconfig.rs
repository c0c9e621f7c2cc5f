//! A kubeconfig's context as the source of an endpoint's settings.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value as Json, json};

use super::server::{Server, make_certificates};
use super::{assert_hidden, caller, declare, read, read_and_write, saw};
use crate::support::Project;

/// `keys/config` has a context for each user, and `token` is the current one.
fn cluster() -> Option<(Project, Server)> {
    let project = caller().env("CALLER_TOKEN", "for-another-cluster");
    make_certificates(&project)?;
    let server = Server::tls(&project, "server", false);
    let data = |file: &str| STANDARD.encode(project.read(&format!("keys/{file}")));
    let plugin = json!({
        "apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["plugin.sh", "made"],
        "env": [{"name": "BY", "value": "plugin"}], "provideClusterInfo": true,
    });
    let users = json!({
        "token": {"token": "inline-token-1"},
        "file": {"tokenFile": "token"},
        "data": {"client-certificate-data": data("client.crt"), "client-key-data": data("client.key")},
        "paths": {"client-certificate": "client.crt", "client-key": "client.key"},
        "plugin": {"exec": plugin},
        "other": {"token": "inline-token-2", "as": "someone"},
    });
    let users = users.as_object()?;
    let contexts = users.keys().map(|user| format!("- name: {user}\n  context: {{cluster: lab, user: {user}}}\n"));
    let config = format!(
        "\u{feff}apiVersion: v1\ncurrent-context: token\nclusters:\n- name: lab\n  cluster:\n    server: {}\n    \
         certificate-authority-data: {}\ncontexts:\n{}users:\n{}",
        server.url,
        data("ca.crt"),
        String::from_iter(contexts),
        String::from_iter(users.iter().map(|(name, user)| format!("- name: {name}\n  user: {user}\n"))),
    );
    project.write("keys/config", config.replace('\n', "\r\n")).write("keys/token", "filed-token-3\n");
    let script = r#"echo "$KUBERNETES_EXEC_INFO" > info; printf '{"status": {"token": "%s-by-%s"}}' "$1" "$BY""#;
    project.write("plugin.sh", script);
    Some((project, server))
}

fn context(name: &str) -> Json {
    json!({"kubeconfig": {"path": "keys/config", "context": name}})
}

fn logins(server: &Server) -> Vec<(String, bool)> {
    let mut all: Vec<_> = server.take().iter().map(|it| (it.authorization().into(), it.has_certificate)).collect();
    all.dedup();
    all
}

#[test]
fn each_kind_of_user_logs_in_and_the_lexicon_sees_none_of_it() {
    let Some((project, server)) = cluster() else { return };
    for (setting, token) in [
        (json!({"kubeconfig": "keys/config"}), "Bearer inline-token-1"),
        (context("file"), "Bearer filed-token-3"),
        (context("plugin"), "Bearer made-by-plugin"),
        (context("data"), ""),
        (context("paths"), ""),
    ] {
        let run = read(&project, "bearer", setting).exits(0);
        assert_eq!(logins(&server), [(token.into(), token.is_empty())]);
        assert_hidden(&project, &run, &["-token-", "by-plugin"]);
    }
    let info: Json = serde_json::from_str(&project.read("info")).unwrap();
    assert_eq!([&info["kind"], &info["spec"]["cluster"]["server"]], ["ExecCredential", &server.url]);
    for file in ["keys/config", "keys/token", "keys/client.key"] {
        declare(&project, "bearer", context("token"), json!({"file": file})).run("plan -v").exits(6).never_says("saw:");
    }
    if cfg!(target_os = "linux") {
        let seen = saw(&declare(&project, "bearer", context("token"), json!({"show": true})).run("plan -v"));
        assert!(seen.contains("BEGIN CERTIFICATE") && !seen.contains("-token-"), "{seen}");
    }
}

#[test]
fn the_standard_files_are_merged_and_settings_beside_them_win() {
    let Some((project, server)) = cluster() else { return };
    read(&project, "bearer", json!({"kubeconfig": {}})).exits(1).says("~/.kube/config");
    project.write("../home/.kube/config", project.read("keys/config"));
    read(&project, "bearer", json!({"kubeconfig": {}})).exits(0);
    assert_eq!(logins(&server), [("Bearer inline-token-1".into(), false)]);

    project.write("first", "current-context: paths\n");
    let project = project.env("KUBECONFIG", "absent:first:keys/config");
    read_and_write(&project, "bearer", json!({"kubeconfig": {}, "read_credential": "reading-token"})).exits(0);
    assert_eq!(logins(&server), [("Bearer reading-token".into(), false), (String::new(), true)]);
    read(&project, "bearer", json!({"kubeconfig": {}, "credential": "own-token"})).exits(0);
    assert_eq!(logins(&server), [("Bearer own-token".into(), false)]);
}

#[test]
fn what_cannot_be_followed_is_refused_and_text_runs_no_command() {
    let Some((project, server)) = cluster() else { return };
    read(&project, "bearer", context("absent")).exits(1).says("no context `absent`").says("data, file");
    read(&project, "bearer", context("other")).exits(1).says("sets `as`");
    let text = |name: &str| json!({"kubeconfig": {"text": project.read("keys/config"), "context": name}});
    for name in ["plugin", "file", "paths"] {
        read(&project, "bearer", text(name)).exits(1).says("may name no file or command");
    }
    assert!(server.take().is_empty() && !project.exists("info"));
    read(&project, "bearer", text("data")).exits(0);
    assert_eq!(logins(&server), [(String::new(), true)]);

    project.edit("keys/config", "    server:", "    insecure-skip-tls-verify: true\r\n    server:");
    read(&project, "bearer", context("token")).exits(1).says("sets `insecure-skip-tls-verify`");
    project.write("keys/config", "users:\n- user: {token: inline-token-1, ]\n");
    read(&project, "bearer", context("token")).exits(1).says("not valid YAML at line 2").never_says("inline-token");
    assert!(server.take().is_empty());
}

#[test]
fn the_contexts_user_stays_away_from_plain_http_and_a_fault_is_placed_in_the_context() {
    let Some((project, _server)) = cluster() else { return };
    let plain = Server::echo();
    read(&project, "bearer", json!({"kubeconfig": "keys/config", "url": plain.url})).exits(0);
    assert_eq!(plain.take_authorizations(), [""]);
    project.write("keys/client.key", "");
    read(&project, "bearer", context("paths"))
        .exits(1)
        .says("the `client-key` in `lexicons.caller.endpoints.bearer.kube");
}

#[test]
fn an_output_cannot_choose_a_context_a_file_or_a_command() {
    let Some((project, server)) = cluster() else { return };
    project.write("secrets/config", project.read("keys/config"));
    let (chosen, chooser) = (
        "${{ chooser.path }}",
        r#""resources": {"chooser": {"kind": "machine.file", "with": {"path": "data", "content": "x"}},"#,
    );
    for setting in [
        json!({"kubeconfig": {"text": "${{ secrets.config }}", "context": chosen}}),
        context(chosen),
        json!({"kubeconfig": {"path": chosen}}),
        json!({"kubeconfig": chosen}),
        json!({"url": server.url, "read_credential": {"command": ["cat", chosen]}}),
        json!({"url": server.url, "credential": {"key_file": chosen}}),
        json!({"socket": chosen}),
    ] {
        declare(&project, "bearer", setting, json!({"reads": [1]})).edit("lectern.yaml", r#""resources": {"#, chooser);
        project.run("apply --yes").exits(1).says("an output cannot choose");
    }
    assert!(server.take().is_empty());
}

#[test]
fn a_faulty_kubeconfig_is_not_taken_for_another_server_whose_records_may_be_forgotten() {
    let Some((project, server)) = cluster() else { return };
    project.write("secrets/config", project.read("keys/config"));
    let upstream = r#""resources": {"up": {"kind": "machine.file", "with": {"path": "up", "content": "x"}},"#;
    let setting = json!({"kubeconfig": {"text": "${{ secrets.config }}"}, "read_credential": "for-${{ up.path }}"});
    declare(&project, "bearer", setting, json!({"reads": [1], "post": "", "creates": true}));
    project.edit("lectern.yaml", r#""resources": {"#, upstream).apply();
    assert!(server.take().iter().any(|request| request.method == "POST"));
    project.write("secrets/config", "clusters: []\n");
    project.run("destroy --yes").exits(1).says("has no current context").never_says("no longer");
    project.ok("state show it");
}
