//! What the SDKs offer in the second format of the manifest, through the kinds `relay` and
//! `site` of the probes.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::tools::{shell, with_compilers};
use crate::sandbox::mock::{self, Answer, Mock};
use crate::support::{Project, program, repository};

fn serve() -> Mock {
    let has_site = AtomicBool::new(false);
    Mock::new(move |request, _| {
        let site = json!({"id": 4, "name": "blog"});
        match request.line.as_str() {
            "POST /v1/things" => {
                Answer::Reply(201, "Location: /v1/things/t1?rev=7".into(), r#"{"name": "things/t1"}"#.into())
            }
            "GET /v1/things/t1?rev=7" => mock::status(200, "ETag: \"v7\""),
            "POST /v1/sites/" if !has_site.swap(true, Ordering::SeqCst) => mock::ok(&site.to_string()),
            "GET /v1/sites/4/" => mock::ok(&site.to_string()),
            "GET /v1/sites/" => {
                mock::ok(&json!(Vec::from_iter(has_site.load(Ordering::SeqCst).then_some(site))).to_string())
            }
            line if line.contains("sites") => mock::status(301, ""),
            _ => mock::ok(""),
        }
    })
}

fn the_helpers_spell_credentials_and_rules(project: &Project) {
    let manifest = project.ok("lexicon show dav --json").json()["manifest"].take();
    assert_eq!(manifest["format"], 2);
    let endpoints = &manifest["access"]["endpoints"];
    let credentials = json!({
        "bearer": {"header": "Authorization", "prefix": "Bearer ", "variable": "V"},
        "headers": {"scheme": "headers", "headers": {"one": {"header": "A", "variable": "V"}, "two": {"header": "B", "prefix": "p "}}},
        "query": {"scheme": "query", "parameter": "key", "variable": "V"},
        "basic": {"scheme": "basic", "username_variable": "U", "password_variable": "V"},
        "sigv4": {"scheme": "sigv4", "service": "s3", "region": "r", "standard_sources": false},
        "client": {
            "scheme": "client_credentials", "token_url": "/token", "scopes": ["s"], "audience": "a",
            "secret_in_body": true, "client_id_variable": "U", "client_secret_variable": "V",
        },
        "jwt": {"scheme": "jwt_bearer", "token_url": "/token", "scopes": ["s"], "audience": "a", "key_file_variable": "F"},
    });
    for (name, credential) in credentials.as_object().unwrap() {
        assert_eq!(endpoints[name]["credential"], *credential);
    }
    let rules = &endpoints["api"]["rules"];
    assert_eq!(rules[0]["when"], json!({"query": {"rev": "*"}}));
    assert_eq!(rules[2]["when"], json!({"headers": {"X-Team": ["a", "b"]}, "graphql": "query"}));
    assert_eq!((&rules[3]["when"], &rules[6]["loses_data"]), (&json!({"form": {"Action": "Make"}}), &json!(true)));
}

/// `relay` is a preview, so that its effects must also pass as what was approved when it is planned again.
fn effects_are_shown_and_sent(project: &Project, api: &Mock) {
    let resources = json!({
        "tool": {"kind": "dav.tool", "with": {"act": "fill"}},
        "relay": {"kind": "dav.relay", "with": {"text": "a/b${{ tool.started }}"}},
        "site": {"kind": "dav.site", "with": {"name": "blog"}},
    });
    project.write("lectern.yaml", json!({"stack": "site", "resources": resources}).to_string());
    let plan = project.ok("plan --effects --out saved.json").never_says("hush");
    plan.says("url comes from the header Location of the reply to effect 1")
        .says("path.0-1 comes from name in the reply to effect 1")
        .says("POST api /things/<?>:start")
        .says("PUT api /tree/<?>/…")
        .says("\"Make\"")
        .says("\"a.bin\"");
    assert!(!project.read("saved.json").contains("hush"));
    project.ok("apply saved.json -v").never_says("hush").says("read allowed: GET api /things/<?>");

    let sent: Vec<_> = api.requests().into_iter().filter(|request| !request.line.contains("sites")).collect();
    assert_eq!(
        Vec::from_iter(sent.iter().map(|request| &request.line)),
        [
            "POST /v1/things",
            "GET /v1/things/t1?rev=7",
            "PUT /v1/things/t1",
            "POST /v1/things/t1:start",
            "PUT /v1/tree/a/b"
        ]
    );
    assert_eq!(sent[0].body, "Action=Make&password=hush-hush");
    assert!(sent[2].headers.contains("if-match: \"v7\""));
    let boundary = sent[2].headers.split_once("multipart/form-data; boundary=").unwrap().1.lines().next().unwrap();
    let parts = [
        "name=\"n\"\r\n\r\n1",
        "name=\"file\"; filename=\"a.bin\"\r\nContent-Type: image/png\r\n\r\n\0\u{1}",
        "name=\"key\"; filename=\"k\"\r\nContent-Type: text/plain\r\n\r\nhush-hush",
    ];
    let parts = parts.map(|part| format!("--{boundary}\r\nContent-Disposition: form-data; {part}\r\n"));
    assert_eq!(sent[2].body, format!("{}--{boundary}--\r\n", parts.concat()));
    // `tool` changes on every run.
    assert_eq!(project.actions(), ["create tool"]);
    assert!(api.lines().contains(&"GET /v1/sites/4/".into()));
}

fn an_older_record_is_upgraded_once_and_a_newer_one_refused(project: &Project) {
    let current = project.ok("state export").stdout;
    let written = regex::Regex::new(r#""state_version": ?3"#).unwrap();
    let as_of = |version: u32| {
        let edited = written.replace(&current, format!("\"state_version\": {version}"));
        project.write("old.json", &*edited).ok("state import old.json --force");
    };
    let steps = || project.ok("state show relay --json").json()["record"]["recorded"]["value"]["steps"].take();
    as_of(1);
    for _ in 0..2 {
        project.apply();
        assert_eq!(steps(), json!([1, 2]));
    }
    as_of(4);
    project.run("apply --yes").exits(1).says("state version 4").says("reads only up to 3");
    assert_eq!(steps(), json!([]));
}

fn check(language: &str) {
    let Some((project, _dav)) = super::functions::start(language) else { return };
    let api = serve();
    let project = project.env("PROBE_URL", api.url());
    the_helpers_spell_credentials_and_rules(&project);
    effects_are_shown_and_sent(&project, &api);
    an_older_record_is_upgraded_once_and_a_newer_one_refused(&project);
}

#[test]
fn rust() {
    check("rust");
}

#[test]
fn python() {
    check("python");
}

#[test]
fn js() {
    check("js");
}

#[test]
fn an_upgrade_that_gives_no_record_fails_the_resource() {
    let (Some(_), Some(_)) = (program("python3"), program("node")) else { return };
    let python = r#"
import sys
sys.path.append("SDK/python")
from lectern_sdk import Change, Kind, Lexicon, testing

class It(Kind, state_version=2):
    @classmethod
    def upgrade_record(cls, version, recorded):
        recorded["new"] = recorded.pop("old")

    async def plan(self, subject):
        return Change("create")

testing.plan(Lexicon(name="a", version="1", description="", kinds=[It]), "it", {}, None, recorded={"old": 1})
"#;
    let js = r#"
import { lexicon } from "SDK/js/src/index.js";
import { plan } from "SDK/js/src/testing.js";
const upgradeRecord = process.argv[2] ? async (_, recorded) => recorded : () => {};
const it = { fields: {}, stateVersion: 2, upgradeRecord, plan: async () => ({ action: "create" }) };
await plan(lexicon({ kinds: { it } }), "it", {}, null, { recorded: { old: 1 } });
"#;
    let (project, sdk) = (with_compilers(Project::empty()), repository().join("sdk").display().to_string());
    project.write("it.py", python.replace("SDK", &sdk)).write("it.mjs", js.replace("SDK", &sdk));
    for line in ["python3 -B it.py", "node it.mjs", "node it.mjs async"] {
        shell(&project, ".", line).exits(1).says("returned no record for state version 1");
    }
}

#[test]
fn go_and_c_spell_it_as_their_guides_say() {
    for (project, dav) in ["go", "c"].into_iter().filter_map(super::functions::start) {
        dav.put("source", "seven b");
        project
            .write("lectern.yaml", "stack: site\nresources:\n  tool: {kind: dav.tool, with: {act: relay}}\n")
            .apply();
        assert_eq!(dav.file("form").unwrap(), "a=b+c");
        assert!(dav.logged("PUT /form ").contains("\"7\""));
    }
}
