//! Private authorities, client certificates, proxies and sockets.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value as Json, json};

use super::server::{Server, make_certificates};
use super::{assert_hidden, caller, declare, read, saw};

fn mutual(server: &Server) -> Json {
    json!({"url": server.url, "ca": "keys/ca.crt", "client_cert": "keys/client.crt", "client_key": "keys/client.key"})
}

#[test]
fn a_private_authority_is_trusted_once_it_is_given_and_no_other() {
    let project = caller().env("CALLER_TOKEN", "token-51aa");
    let Some(()) = make_certificates(&project) else { return };
    let (server, own) = (Server::tls(&project, "server", false), Server::tls(&project, "own", false));
    // The only authority of this system, whatever it really has.
    let project = project.env("SSL_CERT_FILE", "keys/client.crt");
    for setting in [json!(server.url), json!(own.url), json!({"url": server.url, "ca": "keys/own.crt"})] {
        read(&project, "bearer", setting).exits(1).says("unknown authority").says("endpoints.bearer.ca");
    }
    let by_name = format!("https://localhost:{}", server.port);
    read(&project, "bearer", json!({"url": by_name, "ca": "keys/ca.crt"})).exits(1).says("that the certificate has");
    assert!(server.take().is_empty() && own.take().is_empty());

    let pem = project.read("keys/ca.crt");
    project
        .write("bundle.pem", format!("\u{feff}{}# the lab\n{pem}", project.read("keys/own.crt")).replace('\n', "\r\n"));
    for ca in ["keys/ca.crt", "bundle.pem", &pem, &STANDARD.encode(&pem)] {
        read(&project, "bearer", json!({"url": server.url, "ca": ca})).exits(0);
        assert_eq!(server.take_authorizations(), ["Bearer token-51aa"]);
    }
    read(&project, "bearer", json!({"url": own.url, "ca": "keys/own.crt"})).exits(0);
}

#[test]
fn a_client_certificate_is_enough_and_may_go_with_a_token() {
    let project = caller();
    let Some(()) = make_certificates(&project) else { return };
    let server = Server::tls(&project, "server", true);
    read(&project, "open", json!({"url": server.url, "ca": "keys/ca.crt"})).exits(1).says("endpoints.open.client_cert");
    assert!(server.take().is_empty());
    read(&project, "bearer", mutual(&server)).exits(0);
    assert_eq!(server.take_authorizations(), [""]);

    project.write("secrets/key", project.read("keys/client.key"));
    let mut setting = mutual(&server);
    (setting["client_key"], setting["credential"]) = (json!("${{ secrets.key }}"), json!("token-51aa"));
    let run = read(&project, "bearer", setting).exits(0);
    assert_eq!(server.take_authorizations(), ["Bearer token-51aa"]);
    assert_hidden(&project, &run, &[project.read("keys/client.key").lines().nth(1).unwrap()]);
}

#[test]
fn a_faulty_file_is_explained_and_fails_only_the_calls_that_need_it() {
    let project = caller();
    let Some(()) = make_certificates(&project) else { return };
    let server = Server::tls(&project, "server", false);
    project.write("secrets/word", "not-a-key-at-all");
    project.write("secrets/escaped", project.read("keys/client.key").replace('\n', "\\n"));
    let script = "cd keys; openssl x509 -in ca.crt -outform DER -out ca.der
        openssl pkey -in client.key -aes128 -passout pass:word -out locked.key
        openssl req -new -key client.key -subj /CN=old | openssl x509 -req -CA ca.crt -CAkey ca.key -days 0 -out old.crt";
    super::shell(&project, "openssl", script);
    for (key, value, words) in [
        ("ca", "keys/ca.der", "is not text in UTF-8"),
        ("client_cert", "keys/old.crt", "client_cert` expired at 2"),
        ("client_key", "keys/locked.key", "is an encrypted key"),
        ("client_key", "${{ secrets.escaped }}", "where its lines should end"),
        ("url", &server.url.replace("https", "http"), "cannot be used over plain http"),
        ("ca", "keys/absent.crt", "cannot read keys/absent.crt"),
        ("ca", "keys/ca.key", "holds no certificate"),
        ("client_key", "keys/client.crt", "no private key"),
        ("client_key", "keys/own.key", "not the key of the client certificate"),
        ("client_key", "${{ secrets.word }}", "neither PEM text nor a path"),
        ("proxy", "socks5://127.0.0.1", "starts with http://"),
    ] {
        let mut setting = mutual(&server);
        setting[key] = value.into();
        read(&project, "open", setting).exits(1).says(words).never_says("not-a-key-at-all");
    }
    assert!(server.take().is_empty());
    declare(&project, "open", json!({"ca": "keys/absent.crt"}), json!({})).ok("plan");
}

#[test]
fn a_key_file_is_kept_from_the_lexicon_and_its_confined_commands() {
    let project = caller();
    let Some(()) = make_certificates(&project) else { return };
    let (setting, second_line) =
        (mutual(&Server::echo()), |file| project.read(file).lines().nth(1).unwrap().to_owned());
    let run = declare(&project, "open", setting.clone(), json!({"file": "keys/own.key"})).ok("plan -v");
    assert!(saw(&run).contains(&second_line("keys/own.key")));
    declare(&project, "open", setting.clone(), json!({"file": "keys/client.key"}))
        .run("plan -v")
        .exits(6)
        .never_says("saw:");
    if cfg!(target_os = "linux") {
        let seen = saw(&declare(&project, "open", setting, json!({"show": true})).run("plan -v"));
        assert!(
            seen.contains(&second_line("keys/own.key")) && !seen.contains(&second_line("keys/client.key")),
            "{seen}"
        );
    }
}

#[test]
fn a_proxy_tunnels_tls_without_seeing_the_credential_and_its_password_is_hidden() {
    let project = caller().env("CALLER_TOKEN", "token-51aa");
    let Some(()) = make_certificates(&project) else { return };
    let server = Server::tls(&project, "server", true);
    let (proxy, mut setting) = (Server::proxy(&server), mutual(&server));
    setting["proxy"] = format!("http://ann:pr0xy%2Fpass@127.0.0.1:{}", proxy.port).into();
    declare(&project, "bearer", setting.clone(), json!({"reads": [1]})).ok("plan --out plan.json");
    let (tunnel, login) = (proxy.take().remove(0), STANDARD.encode("ann:pr0xy/pass"));
    assert_eq!((tunnel.target.as_str(), tunnel.authorization()), (&*format!("127.0.0.1:{}", server.port), ""));
    assert_eq!(tunnel.headers["proxy-authorization"], format!("Basic {login}"));
    assert_eq!(server.take_authorizations(), ["Bearer token-51aa"]);
    assert!(project.read("plan.json").contains(&proxy.url) && !project.read("plan.json").contains("pr0xy"));

    let setting = json!({"url": format!("http://127.0.0.1:{}/v1", server.port), "proxy": setting["proxy"]});
    let run = read(&project, "bearer", setting.clone()).exits(0);
    assert_eq!(proxy.take()[0].target, setting["url"]);
    assert_hidden(&project, &run, &[&login, "pr0xy"]);
}

#[test]
fn an_output_cannot_name_a_key_file() {
    let project = caller();
    let Some(()) = make_certificates(&project) else { return };
    let server = Server::tls(&project, "server", true);
    let mut setting = mutual(&server);
    setting["client_key"] = json!("${{ chooser.path }}");
    let chooser =
        r#""resources": {"chooser": {"kind": "machine.file", "with": {"path": "chosen.key", "content": "x"}},"#;
    declare(&project, "open", setting, json!({"reads": [1]})).edit("lectern.yaml", r#""resources": {"#, chooser);
    project.run("apply --yes").exits(1).says("an output cannot be a path");
    assert!(server.take().is_empty());
}

#[test]
fn a_socket_takes_the_place_of_the_address() {
    let (project, unused) = (caller().env("CALLER_TOKEN", "token-51aa"), Server::echo());
    read(&project, "open", json!({"socket": "api.sock"})).exits(1).says("through the socket");
    let server = Server::on_socket(&project.path("api.sock"));
    declare(&project, "bearer", json!({"socket": "api.sock"}), json!({"path": ["things"], "post": "a=b"})).apply();
    let request = server.take().remove(0);
    assert_eq!([&request.target, &request.headers["host"], &request.body], ["/things", "localhost", "a=b"]);
    assert_eq!(request.authorization(), "Bearer token-51aa");
    read(&project, "open", json!({"url": format!("{}/v2", unused.url), "socket": "api.sock"})).exits(0);
    assert_eq!((server.take()[0].target.as_str(), unused.take().len()), ("/v2", 0));
}

#[test]
fn a_saved_plan_is_bound_to_the_authority_but_not_to_the_client() {
    let project = caller();
    let Some(()) = make_certificates(&project) else { return };
    let (server, with) = (Server::tls(&project, "server", false), json!({"post": ""}));
    declare(&project, "open", mutual(&server), with.clone()).ok("plan --out plan.json");
    project.write("more.crt", project.read("keys/ca.crt") + &project.read("keys/own.crt"));
    declare(&project, "open", json!({"url": server.url, "ca": "more.crt"}), with.clone())
        .run("apply plan.json")
        .exits(4);
    assert!(server.take().is_empty());
    declare(&project, "open", json!({"url": server.url, "ca": project.read("keys/ca.crt")}), with)
        .ok("apply plan.json");
}

#[cfg(target_os = "linux")]
#[test]
fn an_untrusted_plan_takes_the_authority_from_the_base_and_has_the_ordinary_digest() {
    let project = caller();
    let Some(()) = make_certificates(&project) else { return };
    let server = Server::tls(&project, "server", true);
    declare(&project, "open", mutual(&server), json!({"reads": [1]})).write(".gitignore", "*.key\n");
    let Some(_) = super::commit_base(&project) else { return };
    project.ok("plan --untrusted base --out ../plan.json").never_says("deferred");
    project.ok("apply ../plan.json");
    server.take();
    project.write("keys/ca.crt", project.read("keys/own.crt")).ok("plan --untrusted base");
    assert_eq!(server.take().len(), 1);
}
