//! Lexicons at a URL.

use std::fs;

use lectern_host::model::sha256;

use super::fixture::*;
use super::servers::{Registry, Security, Server};

#[test]
fn a_fresh_clone_fetches_the_pinned_bytes_and_then_works_offline() {
    let (api, site) = (Server::start(), Server::start());
    let project = project(PROJECT, &api);
    let url = site.redirect("/latest", &site.put("/notes.wasm", original()));
    project.ok(&format!("lexicon install {url} --yes"));
    assert_eq!(pin(&project, "notes")["source"], url);

    let clone = fresh_clone(&project, &api);
    site.put("/notes.wasm", patched());
    clone.run("apply --yes").exits(1).says("has changed");
    project.run("lexicon verify").exits(1).says("has changed");
    assert_eq!(api.requests(), Vec::<String>::new());

    site.put("/notes.wasm", original());
    clone.apply();
    site.forget_all();
    clone.assert_converged();
    assert_eq!(site.requests(), Vec::<String>::new());

    let stored = format!("../cache/components/{}.wasm", sha256(&original()));
    clone.write(&stored, patched()).run("lexicon verify").exits(1).says("has nothing at");
    site.redirect("/latest", &site.put("/notes.wasm", original()));
    clone.ok("lexicon verify");
    assert!(fs::read(clone.path(stored)).unwrap() == original());
}

#[test]
fn a_missing_or_endlessly_redirected_url_is_refused() {
    let site = Server::start();
    let project = project(PROJECT, &site);
    project.run(&format!("lexicon install {}/absent.wasm --yes", site.url())).exits(1).says("has nothing at");
    project
        .run(&format!("lexicon install {} --yes", site.redirect("/loop", "/loop")))
        .exits(1)
        .says("too many redirects");
    assert!(!project.exists("lectern.lock"));
}

#[test]
fn an_oversized_download_is_cut_off() {
    let site = Server::start();
    let project = project(PROJECT, &site);
    let url = site.put("/huge.wasm", vec![0; (100 << 20) + 1]);
    project.run(&format!("lexicon install {url} --yes")).exits(1).says("too large");
    assert!(!project.exists("lectern.lock"));
}

#[test]
fn https_needs_a_trusted_certificate_and_never_falls_back_to_http() {
    let Some(registry) = Registry::start(Security::Tls) else { return };
    let (api, source) = (Server::start(), registry.source("1"));
    let url = format!("https://{}/v2/acme/notes/blobs/sha256:{}", registry.host, sha256(&original()));
    let trusting = project(PROJECT, &api).env("SSL_CERT_FILE", registry.authority());
    trusting.ok(&format!("lexicon publish notes.wasm {source}"));

    let wary = project(PROJECT, &api);
    for source in [&url, &source] {
        wary.run(&format!("lexicon install {source} --yes")).exits(1).says("certificate");
        trusting.ok(&format!("lexicon install {source} --yes --name notes"));
        assert_eq!(pin(&trusting, "notes")["source"], *source);
    }
    assert!(!wary.exists("lectern.lock"));
}
