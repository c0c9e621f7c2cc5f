//! The lexicon as it is released: packaged, published, documented and put through the conformance kit.

use std::fs;
use std::process::Command;

use super::cluster::*;
use crate::install::servers::{Registry, Security};
use crate::support::{Project, Run, guest, repository};

#[test]
fn it_is_published_by_the_package_script_and_installed_like_any_other() {
    let Some(registry) = Registry::start(Security::Open) else { return };
    let project = Project::new(&format!("stack: s\nresources:\n  {}\n", object("it", &config_map("it", ""), "", "")));
    project.run("validate").exits(1).says("kubernetes");
    project.ok("lexicon keygen ../release.key");
    let mut package = Command::new(repository().join("scripts/package"));
    package.args(["--lexicons-only", "--publish", &format!("oci://{}/lectern", registry.host)]);
    package.arg("--out").arg(project.path("../dist")).arg("--sign").arg(project.path("../release.key"));
    package
        .env("LECTERN", env!("CARGO_BIN_EXE_lectern"))
        .env("LECTERN_PREBUILT", guest("kubernetes").parent().unwrap());
    package
        .env("LECTERN_CACHE_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/cache"))
        .env("DOCKER_CONFIG", project.path(".."));
    let version = env!("CARGO_PKG_VERSION");
    let listed = Run::from(package.output().unwrap()).exits(0).stdout;
    let files: Vec<_> = listed.split_whitespace().skip(1).step_by(2).collect();
    assert_eq!(files, ["wasm", "wasm.minisig"].map(|end| format!("lexicon-kubernetes-{version}.{end}")));

    let signer = project.read("../release.pub").lines().nth(1).unwrap().to_owned();
    project
        .ok(&format!("lexicon install oci://{}/lectern/kubernetes:{version} --signer {signer} --yes", registry.host));
    project.ok("validate");
}

#[test]
fn its_reference_is_current() {
    let page = Project::empty().ok(&format!("lexicon docs '{}'", guest("kubernetes").display())).stdout;
    let file = repository().join("docs/reference/kubernetes.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&file, &page).unwrap();
    }
    assert!(fs::read_to_string(&file).unwrap() == page, "kubernetes.md is stale; run this test with UPDATE_DOCS=1");
}

#[test]
fn it_passes_the_conformance_kit() {
    let Some(cluster) = Cluster::shared() else { return };
    let project = cluster.serve(Project::copy_of("lexicons/kubernetes/example"));
    let run = project.ok(&format!("lexicon test '{}' --example . --yes --json", guest("kubernetes").display()));
    let report = run.json();
    assert!(report["checks"].as_array().unwrap().iter().all(|check| check["result"] == "passed"), "{}", run.all());
}
