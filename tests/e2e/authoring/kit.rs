//! The conformance kit passes sound lexicons, and each of its checks catches a flaw.

use render_standin::{API_KEY, Standin};

use crate::support::{Project, guest, program};

const ALL_PASS: &str = "8 passed, 0 failed, 0 skipped.";

fn example(rest: &str) -> Project {
    let project = Project::empty();
    let yaml = format!("stack: trial\nsecrets:\n  token: {{ env: LECTERN_TEST_SECRET }}\n{rest}");
    project.write("example/lectern.yaml", yaml);
    // A trial that fails keeps its folder.
    let scratch = project.path("../home");
    project.env("TMPDIR", scratch)
}

fn broken(flaw: &str) -> Project {
    let project = example(&format!(
        "lexicons:\n  broken: {{ config: {{ flaw: {flaw} }} }}\nresources:\n  \
         note: {{ kind: broken.note, with: {{ path: note.txt, text: 'key ${{{{ secrets.token }}}}' }} }}\n"
    ));
    project.write("lexicon.wasm", std::fs::read(guest("broken")).unwrap());
    project
}

#[track_caller]
fn assert_only_failure(flaw: &str, check: &str, why: &str) {
    let report = broken(flaw).run("lexicon test --json").exits(1).json();
    let checks = report["checks"].as_array().unwrap();
    let failed: Vec<_> = checks.iter().filter(|found| found["result"] == "failed").collect();
    assert!(checks.len() == 8 && failed.len() == 1 && failed[0]["check"] == check, "{report:#}");
    assert!(failed[0]["why"].as_str().unwrap().contains(why), "{report:#}");
}

#[test]
fn without_a_flaw_it_passes_and_leaves_the_example_alone() {
    let project = broken("none");
    project.ok("lexicon test").says(ALL_PASS);
    assert_eq!(std::fs::read_dir(project.path("example")).unwrap().count(), 1);
    assert_eq!(std::fs::read_dir(project.path("../home")).unwrap().count(), 0);
}

#[test]
fn a_manifest_that_is_invalid_or_untrue_fails() {
    assert_only_failure("undeclared_output", "manifest", "output `size`");
    let (project, mut bytes) = (broken("none"), std::fs::read(guest("broken")).unwrap());
    let version = bytes.windows(11).position(|window| window == b"1.0.0-sound").unwrap();
    bytes[version + 5] = b' ';
    project.write("lexicon.wasm", bytes).run("lexicon test").exits(1).says("FAILED   the manifest").says("`version`");
}

#[test]
fn a_timestamp_in_a_plan_fails() {
    assert_only_failure("timestamp", "deterministic", "/changes/note/entries/0/details/note");
}

#[test]
fn an_apply_that_gives_up_fails() {
    assert_only_failure("failing_apply", "applies", "it gave up");
}

#[test]
fn a_perpetual_update_fails() {
    assert_only_failure("perpetual_update", "settles", "note is still planned to update");
}

#[test]
fn a_panic_on_an_unknown_input_fails_with_its_message_and_place() {
    assert_only_failure("panic_on_unknown", "unknowns", "the text is always known");
    broken("panic_on_unknown").run("lexicon test").says("with /text unknown").says("src/lib.rs:");
}

#[test]
fn a_destroy_that_leaves_the_object_fails() {
    assert_only_failure("no_delete", "destroys", "note.txt of note is still there");
}

#[test]
fn trusting_the_record_over_the_world_fails() {
    assert_only_failure("trusts_its_record", "recovers", "created a second time");
}

#[test]
fn a_disguised_secret_in_a_warning_fails() {
    assert_only_failure("echoes_secret", "secrets", "reversed");
}

#[test]
fn what_cannot_be_shown_is_not_passed_and_what_is_unsafe_is_not_run() {
    let project = broken("none");
    project.run("lexicon test ./lexicon.wasm").exits(3).says("tee").never_says("ok ");
    project.edit("example/lectern.yaml", "${{ secrets.token }}", "none");
    project.ok("lexicon test ./lexicon.wasm --yes").says("skipped  no secret leaks").says("7 passed");
    project.edit("example/lectern.yaml", "stack: trial", "stack: trial\nstate: { url: 'postgres://127.0.0.1:1/x' }");
    project.run("lexicon test").exits(1).says("shared `state`");
}

#[test]
fn the_machine_lexicon_passes() {
    let project = example(
        r#"
resources:
  folder: { kind: machine.directory, with: { path: out } }
  conf:
    kind: machine.file
    with: { path: "${{ folder.path }}/conf", content: "key=${{ secrets.token }}\n", mode: "0600" }
  job: { kind: machine.task, triggers: [conf], with: { command: "true" } }
"#,
    );
    project.ok("lexicon test machine").says(ALL_PASS).says("not tested: machine.");
}

#[test]
fn the_render_lexicon_passes() {
    let render = Standin::start();
    let project = example(
        r#"
resources:
  api:
    kind: render.web_service
    with: { name: api, image: nginx, plan: starter, env: { TOKEN: "${{ secrets.token }}" } }
"#,
    );
    project
        .env("RENDER_API_BASE_URL", render.url())
        .env("RENDER_API_KEY", API_KEY)
        .ok("lexicon test render")
        .says(ALL_PASS);
    assert!(render.services().is_empty() && !render.writes().is_empty());
}

#[test]
fn the_terraform_lexicon_passes() {
    let Some(_) = program("tofu") else { return };
    let project = example(
        r#"
lexicons:
  terraform: { config: { binary: tofu } }
resources:
  root: { kind: terraform.root, with: { dir: infra, vars: { token: "${{ secrets.token }}" } } }
"#,
    );
    let module = "variable \"token\" { sensitive = true }\nresource \"terraform_data\" \"a\" { input = var.token }\n";
    project.write("example/infra/main.tf", module).ok("lexicon test terraform").says(ALL_PASS);
}
