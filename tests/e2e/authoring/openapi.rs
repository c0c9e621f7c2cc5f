//! `lexicon new --openapi`: with the document that a real Gitea serves, and with an awkward one.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};
use similar::{ChangeTag, TextDiff};

use super::gitea::Gitea;
use super::kit::checks_with;
use super::rest::api::Api;
use super::tools::{rust_target, shell, tool, with_compilers};
use crate::support::{Project, program};

const AWKWARD: &str = include_str!("openapi.yaml");
const FIVE_KINDS: &str = "-r org -r repo -r label=/repos/{owner}/{repo}/labels -r milestone -r hook=repo_hook";

/// What an author changes in the example, in any language.
const EXAMPLE_EDITS: [(&str, &str); 3] = [
    ("      branch_filter: \"lectern-test-hook\"\n", "      authorization_header: ${{ secrets.token }}\n"),
    ("config: {}", "config: { url: 'http://127.0.0.1:1/hook', content_type: json }"),
    ("type: \"dingtalk\"", "type: gitea"),
];

/// Returns how many lines that added, changed or removed.
fn edit(project: &Project, file: &str, edits: &[(&str, &str)]) -> usize {
    let before = project.read(file);
    edits.iter().for_each(|(from, to)| _ = project.edit(file, from, to));
    let after = project.read(file);
    TextDiff::from_lines(&before, &after).iter_all_changes().filter(|change| change.tag() != ChangeTag::Equal).count()
}

fn five_kinds_work_against_gitea(language: &str, source: &str, edits: &[(&str, &str)]) {
    let Some(gitea) = Gitea::start() else { return };
    let project = gitea.serve(with_compilers(Project::empty())).env("LECTERN_TEST_SECRET", "Bearer sesame");
    project.write("swagger.json", gitea.document());
    let made = project.ok(&format!("lexicon new gitea --lang {language} --openapi swagger.json {FIVE_KINDS}"));
    made.says("users must set GITEA_URL").says("Does the list show every object without `state`?");
    let example = "gitea/example/lectern.yaml";
    let lines = edit(&project, &format!("gitea/{source}"), edits) + edit(&project, example, &EXAMPLE_EDITS);
    assert!(lines < 30, "{lines} lines were edited");
    project.ok("lexicon build gitea");

    let changed = [
        ("username: \"lectern-test-org\"", "username: \"lectern-test-org\"\n      location: here"),
        ("lectern-test-label", "renamed"),
        ("#00aabb", "#FF0000"),
        ("title: \"lectern-test-milestone\"", "title: \"lectern-test-milestone\"\n      state: closed"),
        ("/hook'", "/other'"),
    ];
    project.write("lectern.yaml", project.read(example)).ok("lexicon install gitea/lexicon.wasm --yes");
    project.apply();
    project.assert_converged();
    gitea.call("PATCH", "/orgs/lectern-test-org", json!({"description": "by hand"}));
    edit(&project, "lectern.yaml", &changed);
    project.apply();
    project.assert_converged();
    let org = gitea.get("/orgs/lectern-test-org");
    assert_eq!([&org["location"], &org["description"]], ["here", "by hand"]);
    let only = |list: &str| {
        let Json::Array(all) = gitea.get(&format!("/repos/lectern-test-org/lectern-test-repo/{list}")) else {
            panic!()
        };
        <[Json; 1]>::try_from(all).map(|[only]| only).unwrap()
    };
    assert_eq!([&only("labels")["name"], &only("labels")["color"]], ["renamed", "ff0000"]);
    assert_eq!(only("milestones?state=all")["state"], "closed");
    assert_eq!(
        [&only("hooks")["config"]["url"], &only("hooks")["authorization_header"]],
        ["http://127.0.0.1:1/other", "Bearer sesame"]
    );
    // Gitea clears a header that an update leaves out.
    let declared = project.read("lectern.yaml");
    edit(&project, "lectern.yaml", &[("authorization_header: ${{ secrets.token }}", "branch_filter: main")]);
    project.apply().never_says("sesame");
    assert_eq!([&only("hooks")["branch_filter"], &only("hooks")["authorization_header"]], ["main", "Bearer sesame"]);
    project.write("lectern.yaml", declared);
    project.ok("destroy --yes --allow-data-loss '*'");
    assert_eq!(gitea.get("/orgs"), json!([]));

    project.write("gitea/example/changed/lectern.yaml", project.read("lectern.yaml"));
    let report = project.ok("-C gitea lexicon test --json").json();
    assert_eq!(checks_with(&report, "passed").len(), 15, "{report:#}");
    assert_eq!(gitea.get("/orgs"), json!([]));
}

#[test]
#[ignore = "it takes minutes; scripts/test-slow runs it"]
fn five_kinds_in_python_work_against_gitea() {
    let Some(_) = tool("componentize-py") else { return };
    let edits = [
        ("key=\"username\",\n", "key=\"username\",\n        whole=True,\n"),
        ("labels\",\n", "labels\",\n        normalise={\"color\": lambda color: color.lstrip(\"#\").lower()},\n"),
        ("key=\"title\",\n", "key=\"title\",\n        query={\"state\": \"all\"},\n"),
        ("key=\"branch_filter\"", "key=\"config.url\", whole=True"),
        ("branch_filter: Annotated[str, ", "branch_filter: Annotated[str | None, "),
        ("trigger the webhook\"]\n", "trigger the webhook\"] = None\n"),
    ];
    five_kinds_work_against_gitea("python", "lexicon.py", &edits);
}

#[test]
fn five_kinds_in_rust_work_against_gitea() {
    let Some(()) = rust_target() else { return };
    let edits = [
        ("&[\"username\"])\n", "&[\"username\"])\n            .whole(true)\n"),
        (
            "labels\", &[\"name\"])\n",
            "labels\", &[\"name\"])\n            .normalise_text(\"color\", |it| it.trim_start_matches('#').to_lowercase())\n",
        ),
        ("&[\"title\"])\n", "&[\"title\"])\n            .query(\"state\", \"all\")\n"),
        ("&[\"branch_filter\"])", "&[\"config.url\"]).whole(true)"),
        ("branch_filter: String", "branch_filter: Option<String>"),
    ];
    five_kinds_work_against_gitea("rust", "src/lib.rs", &edits);
}

/// The manifest of a generated lexicon, without building it.
fn manifest(project: &Project, language: &str, document: &str) -> Json {
    project.ok(&format!("lexicon new in-{language} --lang {language} --openapi {document}"));
    let line = match language {
        "python" => {
            "mypy --no-error-summary && ruff check -q lexicon.py && PYTHONPATH=sdk python3 -c 'import json, lexicon; print(json.dumps(lexicon.lexicon.manifest()))'"
        }
        _ => "node -e 'import(\"./lexicon.js\").then((it) => console.log(JSON.stringify(it.default.manifest())))'",
    };
    shell(project, &format!("in-{language}"), line).exits(0).json()
}

#[test]
fn every_resource_of_gitea_gives_the_same_kind_in_python_and_javascript() {
    let (Some(gitea), Some(_), Some(_)) = (Gitea::start(), tool("mypy"), program("node")) else { return };
    let project = with_compilers(Project::empty());
    project.write("swagger.json", gitea.document());
    let [python, js] = ["python", "js"].map(|language| manifest(&project, language, "swagger.json"));
    let names = |manifest: &Json| Vec::from_iter(manifest["kinds"].as_object().unwrap().keys().cloned());
    assert!(names(&python).len() > 25 && names(&python) == names(&js), "{:?}", names(&python));
    let rules = |manifest: &Json| manifest["access"]["endpoints"]["api"]["rules"].clone();
    assert_eq!(rules(&python), rules(&js));
    // A fork is a repository too, but no path of a repository is that of a fork.
    assert!(!names(&python).contains(&"fork".into()));
}

#[test]
fn an_awkward_document_in_yaml_gives_kinds_that_work() {
    let (Some(()), Some(_), Some(_)) = (rust_target(), tool("mypy"), program("node")) else { return };
    let api = Api::start();
    let project =
        with_compilers(Project::empty()).env("MOCK_URL", api.url()).env("LECTERN_TEST_SECRET", "sesame-street");
    project.write("api.yaml", format!("\u{feff}{}", AWKWARD.replace('\n', "\r\n")));
    let made = project.ok("lexicon new mock --openapi api.yaml --json").json();
    let questions = made["questions"].to_string();
    for question in
        ["need a `credential`", "Replies lack `token`", "does not take `region`", "`dotted.name`", "may need `polling`"]
    {
        assert!(questions.contains(question), "{question} is not among {questions}");
    }
    project.ok("lexicon build mock").never_says("warning");
    project
        .write("lectern.yaml", project.read("mock/example/lectern.yaml"))
        .ok("lexicon install mock/lexicon.wasm --yes");
    project.apply();
    project.assert_converged();
    let sent = api.writes().into_iter().map(|(request, body)| format!("{request} {body}"));
    let mut sent = Vec::from_iter(sent.map(|line| line.replace(&api.only("/projects")["id"].to_string(), "ID")));
    sent.sort();
    let expected = [
        r#"POST /buckets {"bucket":{"name":"lectern-test-bucket"}}"#,
        r#"POST /projects {"name":"lectern-test-project","token":"sesame-street"}"#,
        r#"POST /projects/ID/hooks {"title":"lectern-test-hook"}"#,
        r#"POST /servers {"name":"lectern-test-server"}"#,
        r#"PUT /settings/lectern-test-setting {"value":"lectern-test-setting"}"#,
    ];
    assert_eq!(sent, expected);

    let rust = project.ok("lexicon show mock --json").json()["manifest"].take();
    for manifest in [manifest(&project, "python", "api.yaml"), manifest(&project, "js", "api.yaml"), rust] {
        let kind = &manifest["kinds"]["project"];
        assert_eq!(kind["description"], "Ends in a quote\", a backslash \\ and [2J import os oops\"");
        assert_eq!(manifest["description"], "Manages resources of A \"mock\" \\ API \"\"\" */ ${{ secrets.token }}");
        let fields =
            json!({"name": "a", "class": "a\"b", "type": 0.5, "plan": true, "displayName": "b", "labels": {"c": "d"}});
        assert!(jsonschema::is_valid(&kind["schema"], &fields), "{kind:#}");
        assert!(!jsonschema::is_valid(&kind["schema"], &json!({"name": "a", "class": "other"})));
    }
}

#[test]
fn a_list_of_envelopes_is_pointed_out_and_a_name_may_end_in_s() {
    let content = |schema: Json| json!({"content": {"application/json": {"schema": schema}}});
    let object = json!({"properties": {"id": {"type": "string", "readOnly": true}, "name": {"type": "string"}}});
    let mut paths = json!({"/version": {"get": {}}});
    for (path, item) in [("/postgres", json!({"properties": {"postgres": object}})), ("/{team}/redis", object.clone())]
    {
        let list = json!({"responses": {"200": content(json!({"type": "array", "items": item}))}});
        paths[path] = json!({"get": list, "post": {"requestBody": content(object.clone())}});
        paths[format!("{path}/{{id}}")] = json!({"get": {"responses": {"200": content(object.clone())}}, "delete": {}});
    }
    let project = Project::empty();
    project.write("api.json", json!({"openapi": "3.0.0", "paths": paths}).to_string());
    assert_eq!(
        project.ok("lexicon new it --openapi api.json --list").stdout,
        "postgres  /postgres  (write by hand: each item of its list is in an envelope)\nredis     /{team}/redis\n"
    );
    project.ok("lexicon new it --openapi api.json -r redis");
    assert!(project.read("it/src/lib.rs").contains(".probe(\"/version\")"));
}

#[test]
fn paths_keep_their_final_slash() {
    let Some(_) = program("node") else { return };
    let content = |schema: &Json| json!({"content": {"application/json": {"schema": schema}}});
    let object = json!({"properties": {"id": {"type": "string", "readOnly": true}, "name": {"type": "string"}}});
    let (body, list) = (content(&object), content(&json!({"type": "array", "items": object})));
    let collection = json!({"get": {"responses": {"200": list}}, "post": {"requestBody": body}});
    let item = json!({"get": {"responses": {"200": body}}, "put": {"requestBody": body}, "delete": {}});
    let paths = json!({
        "/": {"get": {}}, "/health/": {"get": {}}, "/flags/{name}/": item,
        "/sites/": collection, "/sites/{id}/": item,
        "/sites/{site}/pages/": collection, "/sites/{site}/pages/{id}": item,
        "/users": collection, "/users/": collection, "/users/{id}": item, "/users/{id}/": item,
    });
    let project = with_compilers(Project::empty());
    project.write("api.json", json!({"openapi": "3.0.0", "paths": paths}).to_string());
    let manifest = manifest(&project, "js", "api.json");
    assert_eq!(Vec::from_iter(manifest["kinds"].as_object().unwrap().keys()), ["flag", "page", "site", "user"]);
    let rules = manifest["access"]["endpoints"]["api"]["rules"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(BTreeSet::from_iter(rules.iter().map(|rule| rule["path"].as_str().unwrap()))),
        ["/flags/*/", "/health/", "/sites/", "/sites/*/", "/sites/*/pages/", "/sites/*/pages/*", "/users", "/users/*"]
    );
    assert_eq!(manifest["format"], 2);
    assert!(project.read("in-js/example/lectern.yaml").contains("${{ my_site.id }}"));
}

#[test]
fn resources_are_listed_and_chosen_and_a_mistake_writes_nothing() {
    let project = Project::empty();
    project.write("api.yaml", AWKWARD).write("cut.json", "{\n\"swagger\": ").write("other.yaml", "stack: a\n");
    project.write("bad.yaml", "openapi: 3.0.0\npaths:\n\t/a: {}\n").write("bare.yaml", "swagger: 2.0\npaths: [1]\n");
    let listed = project.ok("lexicon new it --openapi api.yaml --list").stdout;
    assert_eq!(listed.lines().count(), 5);
    assert!(listed.contains("hook     /projects/{id}/hooks\n"), "{listed}");
    for (args, why) in [
        ("--openapi api.yaml -r projcet", "did you mean `project`"),
        ("--openapi api.yaml -r 'a b=project'", "a kind cannot be called `a b`"),
        ("--openapi api.yaml -r project -r /projects", "repeats"),
        ("--openapi api.yaml --lang c", "Rust, Python or JavaScript"),
        ("--openapi absent.yaml", "cannot read"),
        ("--openapi cut.json", "at line 2"),
        ("--openapi bad.yaml", "bad.yaml:3"),
        ("--openapi other.yaml", "not an OpenAPI 2 or 3 document"),
        ("--openapi bare.yaml", "has no resource"),
        ("-r project", "--openapi"),
    ] {
        project.run(&format!("lexicon new it {args}")).exits(1).says(why);
    }
    assert!(!project.exists("it"));
    let made = project.ok("lexicon new it --openapi api.yaml -r site=/projects -r bucket --json").json();
    assert_eq!(made["kinds"], json!([{"kind": "site", "path": "/projects"}, {"kind": "bucket", "path": "/buckets"}]));
    assert!(!project.read("it/src/lib.rs").contains("/servers"));
}
