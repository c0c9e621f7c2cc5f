//! A name brings no credentials with it, and one lexicon can have two.

use serde_json::json;

use super::fixture::*;
use super::servers::Server;
use crate::support::Project;

const RENDER_KEY: &str = "rnd_real_key_55aa";
const AS_RENDER: &str = "stack: s\nresources:\n  motd: {kind: render.note, with: {text: hello}}\n";
const BOUND: &str = "\
stack: s
secrets:
  key: {env: RENDER_API_KEY}
lexicons:
  render:
    endpoints: {api: {credential: '${{ secrets.key }}'}}
resources:
  motd: {kind: render.note, with: {text: hello}}
";

#[test]
fn a_lexicon_cannot_take_a_built_in_name_by_claiming_it() {
    let project = project(AS_RENDER, &Server::start());
    project.write("notes.wasm", release(|release| release["name"] = json!("render")));
    project.run("lexicon install notes.wasm --yes").exits(1).says("a built-in lexicon").says("--name");
    assert!(!project.exists("lectern.lock"));
}

#[test]
fn a_stranger_installed_as_render_gets_only_what_its_screen_showed() {
    let server = Server::start();
    let project = project(AS_RENDER, &server).env("RENDER_API_KEY", RENDER_KEY);
    let screen = project.ok("lexicon install notes.wasm --yes --name render").says("the built-in lexicon of this name");
    screen.says("NOTES_TOKEN").never_says("RENDER_API_KEY");
    project.apply();
    assert_eq!(server.requests(), [format!("GET /notes/motd {TOKEN}"), format!("PUT /notes/motd {TOKEN}")]);
}

#[test]
fn a_bound_credential_passes_to_another_origin_only_when_the_project_file_says_so() {
    let server = Server::start();
    let project = project(BOUND, &server).env("RENDER_API_KEY", RENDER_KEY);
    project.run("lexicon install notes.wasm --yes --name render").exits(1).says("endpoints.api.credential");
    assert!(!project.exists("lectern.lock"));

    project.edit("lectern.yaml", "  render:\n", "  render:\n    source: notes.wasm\n");
    project.run("lexicon install").exits(3).says("lexicons.render.endpoints.api.credential").never_says(RENDER_KEY);
    project.ok("lexicon install --yes");
    assert_eq!(server.requests(), Vec::<String>::new());
    project.ok("plan");
    assert_eq!(server.requests(), [format!("GET /notes/motd {RENDER_KEY}")]);

    project.write("notes.wasm", patched()).ok("lexicon update").says("lexicons.render.endpoints.api.credential");
}

#[test]
fn another_origin_does_not_replace_an_installed_lexicon_unasked() {
    let project = installed(&Server::start());
    let before = project.read("lectern.lock");
    project.write("other.wasm", patched());
    project.run("lexicon install other.wasm --yes").exits(1).says("the lexicon from notes.wasm");
    project.run("lexicon install other.wasm --name notes").exits(3).says("It asks for");
    assert_eq!(project.read("lectern.lock"), before);
}

#[test]
fn one_lexicon_is_configured_twice_under_two_names() {
    let (home, work) = (Server::start(), Server::start());
    let setting = |server: &Server, token| json!({"source": "./notes.wasm", "endpoints": {"api": {"url": server.url(), "credential": token}}});
    let yaml = json!({
        "stack": "s",
        "lexicons": {"home": setting(&home, "home-token"), "work": setting(&work, "work-token")},
        "resources": {"a": {"kind": "home.note", "with": {"text": "1"}}, "b": {"kind": "work.note", "with": {"text": "2"}}},
    });
    let project = Project::new(&yaml.to_string());
    project.write("notes.wasm", original());
    project.ok("lexicon install notes.wasm --yes").says("installed: home").says("installed: work");
    project.apply();
    assert_eq!(home.requests(), ["GET /notes/a home-token", "PUT /notes/a home-token"]);
    assert_eq!(work.requests(), ["GET /notes/b work-token", "PUT /notes/b work-token"]);
}

#[test]
fn a_built_in_lexicon_takes_a_second_name() {
    let project = Project::new(
        "stack: s\nlexicons:\n  host: {source: 'builtin:machine'}\nresources:\n  f: {kind: host.file, with: {path: f.txt, content: hi}}\n",
    );
    project.apply();
    assert_eq!(project.read("f.txt"), "hi");
    project
        .edit("lectern.yaml", "builtin:machine", "builtin:mashine")
        .run("plan")
        .exits(1)
        .says("did you mean `machine`?");
}
