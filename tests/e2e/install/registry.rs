//! Lexicons in an OCI registry.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use lectern_host::model::sha256;
use serde_json::{Value as Json, json};

use super::fixture::*;
use super::servers::{PASSWORD, Registry, Security, Server};

#[test]
fn publish_writes_the_standard_wasm_artifact_layout() {
    let Some(registry) = Registry::start(Security::Open) else { return };
    let project = project(PROJECT, &Server::start());
    project.write("junk.wasm", "junk").run(&format!("lexicon publish junk.wasm {}", registry.source("1"))).exits(1);
    assert_eq!(registry.tagged("1"), None);

    let published = project.ok(&format!("lexicon publish notes.wasm {} --json", registry.source("1"))).json();
    assert_eq!(published["sha256"], sha256(&original()));
    let read = |digest: &str| serde_json::from_slice::<Json>(&registry.stored(digest)).unwrap();
    let (manifest, digest) = (read(&registry.tagged("1").unwrap()), format!("sha256:{}", sha256(&original())));
    assert_eq!(manifest["mediaType"], "application/vnd.oci.image.manifest.v1+json");
    assert_eq!(manifest["config"]["mediaType"], "application/vnd.wasm.config.v0+json");
    assert_eq!(
        manifest["layers"],
        json!([{"mediaType": "application/wasm", "digest": digest, "size": original().len()}])
    );
    let config = read(manifest["config"]["digest"].as_str().unwrap());
    assert_eq!((&config["architecture"], &config["os"]), (&json!("wasm"), &json!("wasip2")));
    assert_eq!(config["layerDigests"], json!([digest]));
    assert_eq!(config["component"]["exports"], json!(["lectern:lexicon/reconciler@0.1.0"]));
}

#[test]
fn a_fresh_clone_gets_the_pinned_bytes_after_the_tag_has_moved() {
    let Some(registry) = Registry::start(Security::Open) else { return };
    let (api, source) = (Server::start(), registry.source("1"));
    let project = project(PROJECT, &api);
    project.run(&format!("lexicon install {source} --yes")).exits(1).says("does not have it");
    project.ok(&format!("lexicon publish notes.wasm {source}"));
    project.ok(&format!("lexicon install {source} --yes"));
    project.write("notes.wasm", greedy()).ok(&format!("lexicon publish notes.wasm {source}"));

    let clone = fresh_clone(&project, &api);
    clone.ok("lexicon install").says("unchanged: notes 1.0");
    project.run("lexicon update").exits(3).says("New or wider access");

    project.write("notes.wasm", patched()).ok(&format!("lexicon publish notes.wasm {}", registry.source("1.1")));
    project.ok(&format!("lexicon install {}", registry.source("1.1"))).says("updated: notes 1.1");

    drop(registry);
    assert_eq!(clone.ok("lexicon show notes --json").json()["sha256"], sha256(&original()));
    clone.apply();
    assert_eq!(api.text("/notes/motd").as_deref(), Some("hello"));
}

#[test]
fn a_private_registry_takes_dockers_stored_credentials() {
    let Some(registry) = Registry::start(Security::Password) else { return };
    let (project, source) = (project(PROJECT, &Server::start()), registry.source("1"));
    let (publish, install) =
        (format!("lexicon publish notes.wasm {source}"), format!("lexicon install {source} --yes -vv"));
    project.run(&publish).exits(1).says("needs credentials").says(&format!("docker login {}", registry.host));
    registry.log_in(&project, "wrong");
    project.run(&publish).exits(1).says("refused Docker's stored credentials");
    assert_eq!(registry.tagged("1"), None);

    registry.log_in(&project, PASSWORD);
    project.ok(&publish);
    project.ok(&install).never_says(PASSWORD);
    assert!(!project.read("lectern.lock").contains(PASSWORD));

    let clone = fresh_clone(&project, &Server::start());
    clone.run("validate").exits(1).says("needs credentials");
    let login = json!({"Username": "ann", "Secret": PASSWORD});
    clone.write("../bin/docker-credential-keyring", format!("#!/bin/sh\nread -r server\necho '{login}'\n"));
    fs::set_permissions(clone.path("../bin/docker-credential-keyring"), fs::Permissions::from_mode(0o755)).unwrap();
    clone.write("../home/.docker/config.json", json!({"credsStore": "keyring"}).to_string());
    let bin = clone.path("../bin");
    clone.env("PATH", bin).ok("validate");
}

#[test]
fn a_registry_that_wants_bearer_tokens_serves_public_pulls_even_without_dockers_helper() {
    let Some(registry) = Registry::start(Security::Tokens) else { return };
    let (project, public) = (project(PROJECT, &Server::start()), registry.source("1"));
    let private = public.replace("acme/", "private/");
    let publish = |source: &str| project.run(&format!("lexicon publish notes.wasm {source}"));
    let install = |source: &str| project.run(&format!("lexicon install {source} --name notes --yes -vv"));
    publish(&public).exits(1).says("needs credentials");
    registry.log_in(&project, "wrong");
    publish(&public).exits(1).says("refused Docker's stored credentials");
    assert_eq!(registry.tagged("1"), None);

    registry.log_in(&project, PASSWORD);
    publish(&public).exits(0);
    publish(&private).exits(0);
    assert!(registry.tagged("1").is_some());

    project.write("../home/.docker/config.json", json!({"credsStore": "uninstalled"}).to_string());
    install(&private).exits(1).says("credential helper cannot be run");
    assert!(!project.exists("lectern.lock"));
    install(&public).exits(0);
    assert_eq!(pin(&project, "notes")["sha256"], sha256(&original()));
    let host = public.trim_start_matches("oci://").split('/').next().unwrap();
    project.write("../home/.docker/config.json", json!({"auths": {host: {"auth": ""}}}).to_string());
    install(&public).exits(0);
    install(&private).exits(1).says("needs credentials");

    registry.log_in(&project, PASSWORD);
    // Every token starts with the encoding of `{"`.
    install(&private).exits(0).never_says(PASSWORD).never_says("eyJ");
}
