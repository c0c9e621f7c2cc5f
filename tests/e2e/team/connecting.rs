use super::server::{PASSWORD, Server};
use crate::support::{Project, Run, free_port};

const PROJECT: &str = "stack: shop\nresources:\n  conf: { kind: machine.file, with: { path: conf, content: x } }\n";

fn list(url: &str) -> Run {
    Project::new(PROJECT).env("LECTERN_STATE", url).run("state list -vv").never_says(PASSWORD)
}

#[test]
fn each_sslmode_checks_what_libpq_checks() {
    let Some(server) = Server::shared() else { return };
    let (database, port) = (server.database(), server.port);
    // The server takes only TLS, and its certificate names localhost but not 127.0.0.1.
    for (host, mode, authority, refusal) in [
        ("localhost", "verify-full", "ca.crt", ""),
        ("127.0.0.1", "verify-full", "ca.crt", "not valid for name"),
        ("localhost", "verify-full", "other-ca.crt", "UnknownIssuer"),
        ("localhost", "verify-full", "", "UnknownIssuer"),
        ("127.0.0.1", "verify-ca", "ca.crt", ""),
        ("localhost", "verify-ca", "other-ca.crt", "UnknownIssuer"),
        ("localhost", "verify-ca", "", "sslrootcert"),
        ("localhost", "verify-ca", "absent.crt", "cannot read certificates"),
        ("127.0.0.1", "require", "", ""),
        ("localhost", "require", "other-ca.crt", "UnknownIssuer"),
        ("localhost", "prefer", "", ""),
        ("localhost", "allow", "", ""),
        ("localhost", "disable", "", "no pg_hba.conf entry"),
    ] {
        let mut url = format!("postgres://lectern:{PASSWORD}@{host}:{port}/{database}?sslmode={mode}");
        if !authority.is_empty() {
            url += &format!("&sslrootcert={}", server.file(authority).display());
        }
        list(&url).exits(i32::from(!refusal.is_empty())).says(refusal);
    }
}

#[test]
fn a_client_certificate_logs_in() {
    let Some(server) = Server::shared() else { return };
    server.sql("postgres", "CREATE DATABASE by_certificate");
    let url = server.url("by_certificate").replace(&format!(":{PASSWORD}"), "");
    list(&url).exits(1).says("certificate");
    let [certificate, key] = ["client.crt", "client.key"].map(|name| server.file(name).display().to_string());
    list(&format!("{url}&sslcert={certificate}&sslkey={key}")).exits(0);

    let (Some(openssl), project) = (crate::support::program("openssl"), Project::empty()) else { return };
    let encrypt = format!("pkcs8 -topk8 -v2 aes-256-cbc -passout pass:open-sesame -in {key} -out locked.key");
    assert!(project.command_of(&openssl, &encrypt).status().unwrap().success());
    let url = format!("{url}&sslcert={certificate}&sslkey={}", project.path("locked.key").display());
    list(&url).exits(1).says("sslpassword is not set");
    list(&format!("{url}&sslpassword=shut-sesame")).exits(1).says("cannot be decrypted").never_says("sesame");
    list(&format!("{url}&sslpassword=open-sesame")).exits(0).never_says("sesame");
}

#[test]
fn the_project_file_names_the_store_and_lectern_state_overrides_it() {
    let Some(server) = Server::shared() else { return };
    let (database, port) = (server.database(), server.port);
    let url = format!("postgres://lectern@localhost:{port}/{database}?sslmode=verify-full&sslrootcert=ca.pem");
    let project = Project::new(&format!("{PROJECT}state: {{ url: '{url}' }}\n"));
    project.write("ca.pem", std::fs::read(server.file("ca.crt")).unwrap()).write("below/file", "");
    project.run("apply --yes").exits(1).says("password");

    let project = project.env("PGPASSWORD", PASSWORD);
    project.ok("-C below apply --yes");
    assert_eq!(server.sql(&database, "SELECT address FROM lectern_records"), "conf");
    assert!(!project.exists(".lectern/state.db"));
    project.edit("lectern.yaml", &url, "${{ secrets.url }}").edit(
        "lectern.yaml",
        "state:",
        "secrets: { url: { env: UNSET } }\nstate:",
    );
    project.run("state list").exits(1).says("UNSET");
    assert_eq!(project.env("LECTERN_STATE", server.url(&server.database())).ok("state list").stdout, "");
}

#[test]
fn a_store_that_cannot_be_reached_is_an_error_that_hides_the_password() {
    let Some(server) = Server::shared() else { return };
    let wrong_password = server.url("postgres").replace(PASSWORD, &format!("{PASSWORD}2"));
    let nobody_there = format!("postgres://lectern:{PASSWORD}@127.0.0.1:{}/state", free_port());
    for (url, cause) in
        [(wrong_password, "authentication failed"), (server.url("absent"), "does not exist"), (nobody_there, "refused")]
    {
        let project = Project::new(PROJECT).env("LECTERN_STATE", url);
        project
            .run("apply --yes --json -vv")
            .exits(1)
            .says("cannot open the state at postgres://lectern@")
            .says(cause)
            .never_says(PASSWORD);
        assert!(!project.exists("conf") && !project.exists(".lectern/state.db"));
    }
}
