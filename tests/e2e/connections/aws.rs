//! Where AWS's keys and region come from. `minio` checks the signatures.

use serde_json::{Value as Json, json};

use super::server::Server;
use super::{assert_hidden, caller, declare, read};
use crate::support::Project;

const CREDENTIALS: &str = "\u{feff}# mine\r\n[default]\r\naws_access_key_id=DEFAULTID\r\naws_secret_access_key=default/secret\r\n\r\n\
    [work] ; at the office\r\n  AWS_ACCESS_KEY_ID = WORKID # rotated\r\n  aws_secret_access_key = work/secret\r\n\
    [assumed]\r\naws_access_key_id=BASEID\r\naws_secret_access_key=base/secret\r\n";
const CONFIG: &str = "[default]\nregion = eu-west-1\n[profile work]\nregion = eu-north-1\ns3 =\n  region = nested-1\n\
    [profile assumed]\nrole_arn = arn:aws:iam::1:role/r\n[profile vault]\ncredential_process = cat 'from vault.json'\n";

fn with_profiles() -> Project {
    let project = caller();
    project.write("../home/.aws/credentials", CREDENTIALS).write("../home/.aws/config", CONFIG);
    project
}

/// The key's id and the region of the one request that a plan sends.
#[track_caller]
fn signer(project: &Project, mut setting: Json) -> String {
    let server = Server::echo();
    setting["url"] = server.url.as_str().into();
    let run = read(project, "sts", setting).exits(0);
    let request = server.take().remove(0);
    let signature = request.authorization().rsplit_once("Signature=").unwrap().1;
    assert_hidden(project, &run, &[signature, "/secret", "session/token"]);
    let scope: Vec<_> = request.authorization().split_once("Credential=").unwrap().1.split('/').collect();
    format!("{} {}", scope[0], scope[2])
}

#[test]
fn the_project_wins_over_variables_and_those_over_profiles() {
    let project = with_profiles();
    assert_eq!(signer(&project, json!({})), "DEFAULTID eu-west-1");
    let project = project.env("AWS_PROFILE", "work");
    assert_eq!(signer(&project, json!({})), "WORKID eu-north-1");
    let project = project.env("AWS_ACCESS_KEY_ID", "ENVID").env("AWS_SECRET_ACCESS_KEY", "env/secret");
    let project = project.env("AWS_SESSION_TOKEN", "session/token").env("AWS_REGION", "ap-south-1");
    assert_eq!(signer(&project, json!({})), "ENVID ap-south-1");
    let reader = json!({"profile": "default"});
    assert_eq!(signer(&project, json!({"read_credential": reader, "region": "sa-east-1"})), "DEFAULTID sa-east-1");
    let keys = json!({"access_key_id": "OWNID", "secret_access_key": "own/secret"});
    assert_eq!(signer(&project, json!({"credential": keys})), "OWNID ap-south-1");
}

#[test]
fn keys_come_from_a_profiles_process_or_the_projects_command() {
    let project = with_profiles();
    let keys = json!({"Version": 1, "AccessKeyId": "VAULTID", "SecretAccessKey": "vault/secret", "SessionToken": "session/token"});
    project.write("from vault.json", keys.to_string());
    assert_eq!(signer(&project, json!({"credential": {"profile": "vault"}})), "VAULTID us-east-1");
    assert_eq!(signer(&project, json!({"credential": {"command": "cat from*"}})), "VAULTID eu-west-1");
}

#[test]
fn nothing_is_signed_with_keys_that_the_user_did_not_mean() {
    let (project, server) = (with_profiles(), Server::echo());
    let profile = |name: &str| json!({"url": server.url, "credential": {"profile": name}});
    read(&project, "sts", profile("assumed")).exits(1).says("`role_arn`").says("export-credentials --profile assumed");
    read(&project, "sts", profile("absent")).exits(1).says("profile `absent` is not in");
    read(&project, "sts", json!({"url": server.url, "region": "a/b"})).exits(1).says("not a region's name");
    let project = project.env("AWS_ACCESS_KEY_ID", "ENVID");
    read(&project, "sts", json!(server.url)).exits(1).says("`AWS_SECRET_ACCESS_KEY` is not set");
    let project = project.env("AWS_SECRET_ACCESS_KEY", "env/secret");
    project.ok("lexicon install caller.wasm --yes --deny 'variable:AWS_*'");
    read(&project, "sts", json!(server.url)).exits(1).says("there is no credential");
    assert!(server.take().is_empty());
}

#[test]
fn without_keys_no_metadata_service_is_asked() {
    let (server, metadata) = (Server::echo(), Server::echo());
    let project = caller().env("AWS_EC2_METADATA_SERVICE_ENDPOINT", &metadata.url);
    let project = project.env("AWS_CONTAINER_CREDENTIALS_FULL_URI", &metadata.url);
    read(&project, "sts", json!(server.url)).exits(1).says("there is no credential").says("AWS_ACCESS_KEY_ID");
    assert!(server.take().is_empty() && metadata.take().is_empty());
}

#[test]
fn the_region_fills_a_regional_url_and_joins_the_plan_but_a_global_service_keeps_its_own() {
    let project = caller().env("AWS_DEFAULT_REGION", "eu-west-3");
    let plan = declare(&project, "sts", json!({}), json!({})).plan();
    let bindings = &plan["lexicons"]["caller"]["bindings"]["value"];
    assert_eq!(bindings["endpoints"]["regional"], "https://sts.eu-west-3.invalid/");
    assert_eq!(["regional", "global"].map(|name| &bindings["connections"][name]["region"]), ["eu-west-3", "us-east-1"]);
}

#[test]
fn a_slash_in_a_segment_does_not_hide_that_an_s3_request_loses_data() {
    let (project, server) = (with_profiles(), Server::echo());
    let apply =
        |path: &str| declare(&project, "s3", json!(server.url), json!({"path": [path], "post": ""})).run("apply --yes");
    for path in ["bucket/key", "bucket/folder/key"] {
        assert!(!apply(path).says("--allow-data-loss").all().contains("Apply complete"));
    }
    assert!(server.take().is_empty());
    apply("bucket").exits(0);
    assert_eq!(server.take()[0].target, "/bucket");
}
