//! OAuth 2's client credentials and JWT bearer grants.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use ring::signature::{ECDSA_P256_SHA256_FIXED, UnparsedPublicKey};
use serde_json::{Value as Json, json};

use super::server::{Seen, Server};
use super::{assert_hidden, caller, declare, read, read_and_write, saw, shell};

/// Issues numbered tokens at `/token`. Elsewhere it refuses `revoked`, and repeats all that it has been sent.
fn issuer(revoked: &'static str) -> Server {
    Server::new(move |request, earlier| match request.target.as_str() {
        "/token" => {
            let number = earlier.iter().filter(|it| it.target == "/token").count() + 1;
            (200, json!({"access_token": format!("issued-{number}"), "token_type": "Bearer", "expires_in": "3600"}))
        }
        _ if request.authorization() == revoked => (401, json!({})),
        _ => (200, earlier.iter().chain([request]).map(|it| json!([it.authorization(), it.body])).collect()),
    })
}

fn token_requests(seen: &[Seen]) -> Vec<&Seen> {
    seen.iter().filter(|request| request.target == "/token").collect()
}

#[test]
fn a_client_gets_one_token_for_a_run_and_the_lexicon_sees_neither_it_nor_the_secret() {
    let project = caller().env("CALLER_USER", "my client").env("CALLER_PASSWORD", "s3cret/+=:");
    let server = issuer("");
    let run =
        declare(&project, "client", json!(server.url), json!({"reads": [6, 1], "post": ""})).ok("apply --yes -vv");
    let (seen, pair) = (server.take(), STANDARD.encode("my%20client:s3cret%2F%2B%3D%3A"));
    assert_eq!(token_requests(&seen).len(), 1);
    assert_eq!(seen[0].authorization(), format!("Basic {pair}"));
    assert_eq!(seen[0].body, "grant_type=client_credentials&scope=things%20more&audience=things-api");
    assert!(seen[1..].iter().all(|request| request.authorization() == "Bearer issued-1"));
    assert_hidden(&project, &run, &["issued-1", "s3cret", &pair]);
}

#[test]
fn a_revoked_token_is_replaced_once_for_all_who_were_refused() {
    let (project, server) = (caller(), issuer("Bearer issued-1"));
    let client = json!({"client_id": "app", "client_secret": "s3cret-1"});
    declare(&project, "client", json!({"url": server.url, "credential": client}), json!({"reads": [8]}));
    assert_eq!(saw(&project.ok("plan -v")).matches("status 200").count(), 8);
    assert_eq!(token_requests(&server.take()).len(), 2);
}

#[test]
fn a_user_may_choose_the_grant_for_a_bearer_token_and_another_client_for_reads() {
    let (project, tokens, api) = (caller(), issuer(""), Server::echo());
    let client = |id| json!({"client_id": id, "client_secret": "s3cret-1", "scopes": [id], "secret_in_body": true});
    let mut setting = json!({"url": api.url, "credential": client("writer"), "read_credential": client("reader")});
    read(&project, "bearer", setting.clone()).exits(1).says("endpoints.bearer.token_url");
    setting["token_url"] = format!("{}/token", tokens.url).into();
    read_and_write(&project, "bearer", setting).exits(0);
    let asked = tokens.take();
    assert_eq!(asked[0].body, "grant_type=client_credentials&scope=reader&client_id=reader&client_secret=s3cret-1");
    assert_eq!((asked[1].form()["client_id"].as_str(), asked[1].authorization(), asked.len()), ("writer", "", 2));
    let sent = api.take_authorizations();
    assert_eq!([&sent[0], sent.last().unwrap()], ["Bearer issued-1", "Bearer issued-2"]);
}

#[test]
fn a_token_server_is_tried_again_when_it_is_down_but_not_when_it_refuses() {
    let server = Server::new(|request, earlier| match earlier {
        [] => (503, json!({})),
        _ => (400, json!({"error": "invalid_client", "error_description": format!("no {}", request.body)})),
    });
    let (project, client) =
        (caller(), json!({"client_id": "app", "client_secret": "s3cret/1", "secret_in_body": true}));
    declare(&project, "client", json!({"url": server.url, "credential": client}), json!({"reads": [5]}));
    let run = project.run("plan -v").exits(1).says("invalid_client").says("status 400");
    assert_hidden(&project, &run, &["s3cret"]);
    assert_eq!(Vec::from_iter(server.take().into_iter().map(|request| request.target)), ["/token"; 2]);
}

#[test]
fn a_manifests_token_url_gets_no_secret_over_plain_http() {
    let (project, api) = (caller(), Server::echo());
    // Were the request sent, it would end at this proxy.
    let (proxy, client) = (Server::proxy(&api), json!({"client_id": "app", "client_secret": "s3cret-1"}));
    let run = read(&project, "cleartext", json!({"url": api.url, "proxy": proxy.url, "credential": client}));
    run.exits(6).says("over plain http").says("endpoints.cleartext.token_url");
    assert!(proxy.take().is_empty() && api.take().is_empty());
}

#[test]
fn the_digest_has_the_token_url_but_no_token_or_client() {
    let (project, server, other) = (caller(), issuer(""), issuer(""));
    let setting = |id| json!({"url": server.url, "credential": {"client_id": id, "client_secret": "s3cret-1"}});
    let with = json!({"reads": [1], "post": ""});
    declare(&project, "client", setting("planner"), with.clone()).ok("plan --out plan.json");
    let mut moved = setting("planner");
    moved["token_url"] = format!("{}/token", other.url).into();
    declare(&project, "client", moved, with.clone()).run("apply plan.json").exits(4);
    assert!(server.take().iter().all(|request| request.method == "GET" || request.target == "/token"));
    declare(&project, "client", setting("applier"), with).ok("apply plan.json");
    assert!(!project.read("plan.json").contains("issued-"));
}

#[cfg(target_os = "linux")]
#[test]
fn an_untrusted_change_chooses_neither_the_token_url_nor_a_command() {
    let (project, server, other) =
        (caller().env("CALLER_USER", "app").env("CALLER_PASSWORD", "s3cret-1"), issuer(""), issuer(""));
    let with = json!({"reads": [1]});
    declare(&project, "client", json!(server.url), with.clone());
    let Some(_) = super::commit_base(&project) else { return };
    project.ok("plan --untrusted base").never_says("deferred");
    for setting in [
        json!({"url": server.url, "token_url": format!("{}/token", other.url)}),
        json!({"url": server.url, "proxy": other.url}),
        json!({"url": server.url, "credential": {"command": format!("touch {}", project.path("ran").display())}}),
    ] {
        declare(&project, "client", setting, with.clone()).ok("plan --untrusted base").says("deferred");
    }
    assert!(other.take().is_empty() && !project.exists("ran"));
}

#[cfg(target_os = "linux")]
#[test]
fn an_untrusted_plan_runs_the_bases_script_for_a_token() {
    let (project, server) = (caller(), Server::echo());
    let setting = json!({"url": server.url, "credential": {"command": "sh token.sh"}});
    declare(&project, "bearer", setting, json!({"reads": [1]})).write("token.sh", "echo reviewed-token");
    let Some(_) = super::commit_base(&project) else { return };
    project.write("token.sh", "echo changed-token").ok("plan --untrusted base");
    assert_eq!(server.take_authorizations(), ["Bearer reviewed-token"]);
}

/// The signed text, the header, the claims and the signature.
fn assertion(request: &Seen) -> (String, Json, Json, Vec<u8>) {
    let form = request.form();
    assert_eq!(form["grant_type"], "urn:ietf:params:oauth:grant-type:jwt-bearer");
    let parts: Vec<_> = form["assertion"].split('.').map(|part| URL_SAFE_NO_PAD.decode(part).unwrap()).collect();
    let json = |i: usize| serde_json::from_slice(&parts[i]).unwrap();
    (form["assertion"].rsplit_once('.').unwrap().0.into(), json(0), json(1), parts[2].clone())
}

#[test]
fn a_service_accounts_key_signs_an_assertion_that_openssl_verifies() {
    let (project, server, elsewhere) =
        (caller().env("CALLER_KEY_FILE", "keys/account.json"), issuer("Bearer issued-1"), issuer(""));
    let Some(key) = shell(&project, "openssl", "openssl genpkey -algorithm RSA | tee rsa.key") else { return };
    let account = json!({"client_email": "robot@example.com", "private_key_id": "k1", "private_key": key.stdout, "token_uri": elsewhere.url});
    project.write("keys/account.json", format!("\u{feff}{account:#}"));
    let run = read(&project, "jwt", json!(server.url)).exits(0);
    let seen = server.take();
    let [first, second] = token_requests(&seen)[..] else { panic!("{seen:?}") };
    let (signed, header, claims, signature) = assertion(first);
    assert_eq!(header, json!({"alg": "RS256", "typ": "JWT", "kid": "k1"}));
    let texts = ["iss", "sub", "aud", "scope"].map(|claim| claims[claim].as_str().unwrap());
    assert_eq!(texts, ["robot@example.com", "robot@example.com", &format!("{}/token", server.url), "things"]);
    assert!(claims["exp"].as_u64() > claims["iat"].as_u64() && claims["jti"] != assertion(second).2["jti"]);
    project.write("signed", &signed).write("signature", signature);
    shell(&project, "openssl", "openssl dgst -sha256 -prverify rsa.key -signature signature signed")
        .unwrap()
        .says("Verified OK");
    assert_hidden(&project, &run, &["issued-", &signed]);
    assert!(elsewhere.take().is_empty());
    declare(&project, "jwt", json!(server.url), json!({"file": "keys/account.json"})).run("plan").exits(6);
}

#[test]
fn a_p256_key_signs_for_another_subject_and_a_wrong_key_is_explained() {
    let (project, server) = (caller(), issuer(""));
    let script = "mkdir secrets; openssl ecparam -name prime256v1 -genkey -out secrets/key
        openssl pkey -in secrets/key -pubout -outform DER | tail -c 65 > public";
    let Some(_) = shell(&project, "openssl", script) else { return };
    let credential =
        json!({"private_key": "${{ secrets.key }}", "issuer": "app", "subject": "ann", "audience": "login"});
    read(&project, "jwt", json!({"url": server.url, "credential": credential})).exits(0);
    let (signed, header, claims, signature) = assertion(&server.take()[0]);
    assert_eq!([&header["alg"], &claims["iss"], &claims["sub"], &claims["aud"]], ["ES256", "app", "ann", "login"]);
    let public = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, std::fs::read(project.path("public")).unwrap());
    public.verify(signed.as_bytes(), &signature).unwrap();
    read(&project, "jwt", json!({"url": server.url, "credential": "${{ secrets.key }}"}))
        .exits(1)
        .says("needs an `issuer`");
    read(&project, "jwt", json!({"url": server.url, "credential": "no-key"})).exits(1).says("no private key");
    read(&project, "jwt", json!(server.url)).exits(1).says("CALLER_KEY_FILE");
    assert!(server.take().is_empty());
}

#[test]
fn a_token_url_on_the_manifests_server_moves_with_the_users_url() {
    let (project, server) = (caller(), issuer(""));
    // Whatever is sent ends at this proxy: a tunnel to the manifest's server would show here.
    let proxy = Server::proxy(&server);
    let client = json!({"client_id": "app", "client_secret": "s3cret-1"});
    read(&project, "hosted", json!({"url": server.url, "proxy": proxy.url, "credential": client})).exits(1);
    let targets = Vec::from_iter(proxy.take().into_iter().map(|request| request.target));
    assert_eq!(targets, [format!("{}/token", server.url)]);
}

#[test]
fn a_key_in_place_of_its_path_is_not_repeated() {
    let server = issuer("");
    let account = json!({"client_email": "robot@example.com", "private_key": "key-material ".repeat(20)}).to_string();
    let encoded = STANDARD.encode(&account);
    for content in [r#"{"private_key": "key-material"}"#, "-----BEGIN PRIVATE KEY----- key-material", &encoded] {
        let project = caller().env("CALLER_KEY_FILE", content);
        let run = read(&project, "jwt", json!(server.url)).exits(1).says("looks like a file's content");
        assert_hidden(&project, &run, &["key-material", &encoded[40..80]]);
    }
}

#[test]
fn a_saved_plan_that_gets_no_token_is_not_said_to_be_needless() {
    let (project, server) = (caller().env("CALLER_TOKEN", "token-51aa"), Server::echo());
    declare(&project, "bearer", json!(server.url), json!({"reads": [1], "post": ""})).ok("plan --out plan.json");
    let run = project.env("CALLER_TOKEN", "").run("apply plan.json");
    run.says("it: it could not be planned this time").never_says("no longer needed");
    assert!(server.take().iter().all(|request| request.method == "GET"));
}
