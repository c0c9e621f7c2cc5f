//! What every SDK offers besides planning with reads, through the kind `tool` of `tests/lexicons/probes`.

use std::fs;

use serde_json::{Value as Json, json};

use super::languages::{component, installed};
use super::tools::Dav;
use crate::support::{Project, guest};

pub fn start(language: &str) -> Option<(Project, Dav)> {
    let component = if language == "rust" { fs::read(guest("probe")).unwrap() } else { component(language)?.to_vec() };
    let dav = Dav::start()?;
    Some((installed(&component, &dav), dav))
}

fn declare(project: &Project, resources: Json) -> &Project {
    let (secrets, outputs) = (json!({"token": {"env": "LECTERN_TEST_SECRET"}}), json!({"it": "${{ tool.started }}"}));
    let document = json!({"stack": "site", "secrets": secrets, "resources": resources, "outputs": outputs});
    project.write("lectern.yaml", document.to_string())
}

fn acting<'a>(project: &'a Project, act: &str) -> &'a Project {
    declare(project, json!({"tool": {"kind": "dav.tool", "with": {"act": act}}}))
}

/// What the kind saw while it planned.
fn seen(project: &Project) -> Json {
    project.plan()["changes"][0]["entries"][0]["after"]["value"].take()
}

fn fill_takes_parts_of_a_call_from_an_earlier_reply(project: &Project, dav: &Dav) {
    acting(project, "fill").apply();
    assert_eq!(dav.file("made/k7").unwrap(), r#"{"id":"k7"}"#);
    dav.logged("PUT /made/k7?id=k7 ");
}

fn spawn_and_start_stream_a_commands_output(project: &Project, _: &Dav) {
    let size = (1..=100_000).map(|line: u32| line.to_string().len() + 1).sum::<usize>();
    assert_eq!(seen(acting(project, "spawn")), json!({"size": size, "status": 0}));
    project.apply();
    assert_eq!(project.ok("output").stdout, "it = \"{\\\"id\\\": \\\"k7\\\"}\\n\"\n");
}

fn walk_lists_project_files(project: &Project, _: &Dav) {
    project.write("data/é.txt", "abc").write("data/deep/er/file", "");
    std::os::unix::fs::symlink("é.txt", project.path("data/link")).unwrap();
    let abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    let files = json!([
        ["", "directory", null, null],
        ["deep", "directory", null, null],
        ["link", "symlink", null, "é.txt"],
        ["é.txt", "file", abc, null],
    ]);
    assert_eq!(seen(acting(project, "walk")), json!({"files": files, "counts": [6, 0], "absent": true}));
}

fn discover_lets_strays_be_pruned(project: &Project, dav: &Dav) {
    project.apply();
    dav.put("stray.txt", "ours");
    dav.put("foreign.txt", "theirs");
    // The list is missing, which must not pass for an empty one.
    project.run("apply --prune --yes").exits(1).says("JSON");
    dav.put("site.json", r#"["stray.txt", "site/index.html"]"#);
    assert_eq!(project.ok("plan --prune --json").actions(), ["delete dav.file[stray.txt]"]);
    project.ok("apply --prune --yes");
    assert_eq!((dav.file("stray.txt"), dav.file("foreign.txt")), (None, Some("theirs".into())));
    assert!(dav.file("site/index.html").is_some());
}

fn convert_gives_declarations_that_apply(project: &Project, dav: &Dav) {
    let text = "a \"quoted\"\tline\\ é 🙂\n";
    project.write("data/readme", text).ok("import dav data").says("modes are not kept");
    project.apply();
    assert_eq!(dav.file("readme").unwrap(), text);
    project.assert_converged();
}

/// The lexicon marks `hush-hush` itself, so the host has nothing but the SDK's marks to go by.
fn a_sensitive_value_works_wherever_a_call_takes_text(project: &Project, dav: &Dav) {
    acting(project, "hide").write("data/hush-hush", "streamed").write("out/copied", "");
    assert_eq!(seen(project), json!({"status": 404, "same": true, "sizes": [8, 8]}));
    project.ok("plan --json").never_says("hush");
    // The interface has no marks for a read, so the log of reads on standard error is left out.
    assert!(!project.ok("plan -v --out saved.json").stdout.contains("hush"));
    assert!(!project.read("saved.json").contains("hush"));
    project.apply().never_says("hush");
    for request in ["GET /read/hush-hush?q=hush-hush ", "PUT /kept/hush-hush?q=hush-hush "] {
        assert!(dav.logged(request).contains("\"hush-hush\""), "the header of {request}");
    }
    assert_eq!(dav.file("kept/hush-hush").unwrap(), "hush-hush");
    assert_eq!(project.read("out/copied"), "hush-hush\nhush-hushhush-hush\nstreamed");

    acting(project, "stumble").run("apply --yes").exits(1).says("/absent/(sensitive) answered 404").never_says("hush");
}

fn a_secret_or_an_unknown_input_can_be_a_header(project: &Project, dav: &Dav) {
    let forward =
        json!({"kind": "dav.tool", "with": {"act": "forward", "text": "${{ tool.started }}${{ secrets.token }}"}});
    declare(project, json!({"tool": {"kind": "dav.tool", "with": {"act": "fill"}}, "forward": forward}));
    assert_eq!(project.actions(), ["create forward", "create tool"]);
    project.apply().never_says("sesame");
    assert!(dav.logged("PUT /forwarded ").contains("\"sesame-street\""));
    assert_eq!(dav.file("forwarded").unwrap(), "sesame-street");
}

macro_rules! in_each_language {
    ($($test:ident),*) => {$(
        mod $test {
            in_each_language!(@ $test: rust, python, js, go, c);
        }
    )*};
    (@ $test:ident: $($language:ident),*) => {$(
        #[test]
        fn $language() {
            let Some((project, dav)) = super::start(stringify!($language)) else { return };
            super::$test(&project, &dav);
        }
    )*};
}

in_each_language!(
    fill_takes_parts_of_a_call_from_an_earlier_reply,
    spawn_and_start_stream_a_commands_output,
    walk_lists_project_files,
    discover_lets_strays_be_pruned,
    convert_gives_declarations_that_apply,
    a_sensitive_value_works_wherever_a_call_takes_text,
    a_secret_or_an_unknown_input_can_be_a_header
);
