//! The ways that a project file may be written and split.

use serde_json::json;

use super::{errors, file, invalid, outputs, project};
use crate::support::Project;

const PLAIN: &str = "stack: test\nvars:\n  name: Zoë 日本\noutputs:\n  text: |\n    hi ${{ vars.name }}\n    bye\n";

#[test]
fn line_ends_a_byte_order_mark_json_and_the_short_extension_read_alike() {
    let as_json =
        r#"{"stack":"test",	"vars":{"name":"Zo\u00eb 日本"},"outputs":{"text":"hi ${{ vars.name }}\nbye\n"}}"#;
    for (name, text) in [
        ("lectern.yaml", PLAIN.replace('\n', "\r\n")),
        ("lectern.yaml", format!("\u{feff}{PLAIN}")),
        ("lectern.yaml", format!("---\n{PLAIN}...\n")),
        ("lectern.yaml", as_json.into()),
        ("lectern.yml", PLAIN.into()),
    ] {
        let project = Project::empty();
        project.write(name, &text);
        assert_eq!(outputs(&project, ""), json!({"text": "hi Zoë 日本\nbye\n"}), "{text}");
    }
}

#[test]
fn json_may_escape_a_character_as_a_surrogate_pair() {
    let project = Project::new(r#"{"stack": "test", "outputs": {"face": "\ud83d\ude00!", "raw": "\\ud83d\\ude00"}}"#);
    assert_eq!(outputs(&project, ""), json!({"face": "😀!", "raw": r"\ud83d\ude00"}));
}

#[test]
fn anchors_and_merge_keys_work_and_written_keys_win() {
    let project =
        project("x-a: &a {p: 1, q: 1}\nx-b: &b {q: 2, r: 2}\noutputs:\n  merged: {p: 0, <<: [*a, *b]}\n  same: *b\n");
    assert_eq!(outputs(&project, ""), json!({"merged": {"p": 0, "q": 1, "r": 2}, "same": {"q": 2, "r": 2}}));
}

#[test]
fn scalars_keep_the_meaning_of_their_spelling() {
    let project = project("outputs:\n  all: [0644, 0o644, 0x1F, 1234e56, no, on, 2024-01-02, !!str 7, 7, true, ~]\n");
    let expected = json!(["0644", "0o644", "0x1F", "1234e56", "no", "on", "2024-01-02", "7", 7, true, null]);
    assert_eq!(outputs(&project, "")["all"], expected);
}

#[test]
fn a_number_becomes_text_where_a_field_takes_only_text() {
    use std::os::unix::fs::PermissionsExt;
    let project = project("resources:\n  f: {kind: machine.file, with: {path: 2024, content: 1.10, mode: 640}}\n");
    project.apply();
    assert_eq!(project.read("2024"), "1.10");
    assert_eq!(project.path("2024").metadata().unwrap().permissions().mode() & 0o7777, 0o640);
}

#[test]
fn duplicate_keys_are_errors_within_and_across_files() {
    let project = project("include: more.yaml\nvars:\n  a: 1\n  a: 2\n  b: 1\n");
    project.write("more.yaml", "vars: {b: 2}\n");
    assert_eq!(errors(&project), ["lectern.yaml:5:3 duplicate key `a`", "more.yaml:1:8 duplicate key `b` in `vars`"]);
}

#[test]
fn bad_syntax_is_located_and_explained() {
    invalid("vars:\n\ta: 1\n").says("lectern.yaml:3").says("not tabs");
    invalid("vars: {a: ${{ env }}, b: 1}\n").says("quote a value");
    invalid("vars:\n  a:\u{a0}1\n  b: 2\n").says("no-break space");
    invalid("vars:\n  a: {{ env }}\n").says("an expression is written");
    invalid("vars: {a: !Ref b}\n").says("`!Ref` is not supported");
    invalid("---\nvars: {}\n").says("one YAML document");
    invalid("version: 2\n").says("only version 1");
    Project::new("").run("validate").exits(1).says("no `stack`");
    project("").write("lectern.yaml", b"stack: a\n# caf\xe9\n").run("validate").exits(1).says("line 2 is not UTF-8");
    project("").write("lectern.yml", "").run("validate").exits(1).says("both lectern.yaml and lectern.yml");
}

#[test]
fn paths_are_relative_to_the_file_that_names_them() {
    let project = project("include: ['parts/**/*.yaml']\n");
    project.write("parts/web/a.yaml", "resources:\n  a: {kind: machine.file, with: {path: ../a, source: in.txt}}\n");
    project.write("parts/web/in.txt", "from web").write("elsewhere/keep", "");
    project.ok("-C elsewhere apply --yes");
    assert_eq!(project.read("parts/a"), "from web");
    project.assert_converged();
}

#[test]
fn a_file_included_twice_is_read_once() {
    let project = project("include: ['*.yaml', b.yaml]\n");
    project.write("a.yaml", "include: b.yaml\n").write("b.yaml", format!("resources:\n{}", file("b", "", "b", "")));
    assert_eq!(project.actions(), ["create b"]);
}

#[test]
fn an_include_that_is_missing_matches_nothing_or_loops_is_an_error() {
    invalid("include: gone.yaml\n").says("cannot read gone.yaml");
    invalid("include: '*.yml'\n").says("matches no file");
    let project = project("include: a.yaml\n");
    project.write("a.yaml", "include: lectern.yaml\n");
    project.run("validate").exits(1).says("lectern.yaml -> a.yaml -> lectern.yaml");
}
