//! Where secrets come from, and how they spread.

use serde_json::json;

use super::{file, invalid, outputs, project};

const SECRETS: &str = r#"vars: {name: TOKEN}
secrets:
  variable: {env: "${{ vars.name }}"}
  line: {file: ../line}
  lines: {file: ../lines}
  command: {command: "echo run >> ../runs; printf 'from-%s\\n' command"}
  unused: {command: [touch, ../unused]}
"#;

#[test]
fn secrets_are_read_once_and_only_when_used() {
    let all = "${{ secrets.variable }}|${{ secrets.line }}|${{ secrets.command }}|${{ secrets.lines }}";
    let project = project(&format!("{SECRETS}resources:\n{}", file("f", "count: 2,", "f${{ each.key }}", all)));
    project.ok("validate");
    assert!(!project.exists("../runs"));
    project.write("../line", "from-file\r\n").write("../lines", "first-line\nsecond-line\n");
    project.run("plan").exits(1).says("TOKEN is not set");
    project.write("../runs", "");
    let project = project.env("TOKEN", "from-variable");
    project.apply().never_says("from-").never_says("first-line");
    assert_eq!(project.read("f1"), "from-variable|from-file|from-command|first-line\nsecond-line\n");
    assert_eq!(project.read("../runs"), "run\n");
    assert!(!project.exists("../unused"));
}

#[test]
fn sensitivity_spreads_to_what_is_computed_and_no_further() {
    let project = project(
        r#"secrets: {s: {env: S}}
locals: {login: {user: ann, password: "${{ secrets.s }}"}}
outputs:
  all: ["${{ locals.login }}", "${{ locals.login.user | upper }}", "${{ secrets.s | length }}", "x${{ secrets.s }}"]
"#,
    );
    let hidden = "(sensitive)";
    let expected = json!([{"user": "ann", "password": hidden}, "ANN", hidden, hidden]);
    assert_eq!(outputs(&project.env("S", "abc"), "")["all"], expected);
}

#[test]
fn errors_never_quote_a_sensitive_value() {
    for with in ["state: '${{ secrets.s }}'", "sudo: '${{ secrets.s }}'", "content: '${{ secrets.s | int }}'"] {
        let resource = format!("  f: {{kind: machine.file, with: {{path: f, {with}}}}}");
        // Too short for the redactor to catch.
        let project = project(&format!("secrets: {{s: {{env: S}}}}\nresources:\n{resource}\n")).env("S", "q7z");
        project.run("plan").exits(1).says("lectern.yaml:4").never_says("q7z");
        project.run("plan --json").exits(1).never_says("q7z");
    }
    invalid("secrets:\n  s: typed-in-by-mistake\n").says("lectern.yaml:3").never_says("typed-in");
}

#[test]
fn a_secret_variable_is_hidden_even_if_no_expression_uses_it() {
    let project = project(&format!("secrets: {{s: {{env: S}}}}\nresources:\n{}", file("f", "", "f", "new")));
    project.write("f", "old s3cret-text");
    project.env("S", "s3cret-text").ok("plan").says("(sensitive)").never_says("s3cret-text");
}

#[test]
fn a_secret_cannot_be_a_key() {
    let resource = file("f", "for_each: ['${{ secrets.s }}'],", "f", "");
    invalid(&format!("secrets: {{s: {{env: S}}}}\nresources:\n{resource}")).says("cannot be a `for_each` key");
}

#[test]
fn only_an_absent_secret_takes_a_default() {
    let with = |origin: &str| {
        project(&format!("secrets: {{s: {origin}}}\noutputs: {{s: \"${{{{ secrets.s | default('d') }}}}\"}}\n"))
    };
    assert_eq!(outputs(&with("{env: UNSET}"), ""), json!({"s": "d"}));
    with("{command: 'echo locked >&2; exit 3'}")
        .run("output")
        .exits(1)
        .says("cannot read the secret `s`")
        .says(": locked");
    project("secrets: {s: {env: S}}\noutputs: {s: '${{ secrets.s }}'}\n")
        .env("S", "")
        .run("output")
        .exits(1)
        .says("S is empty");
}

#[test]
fn a_removed_declarations_secrets_are_computed_again_to_delete_it() {
    let head = "stack: test\nsecrets: {s: {env: S}}\n";
    let project = project("").env("S", "left,right-hand-side");
    let declaration = r#"locals: {parts: "${{ secrets.s | split(',') }}"}
resources:
  root:
    kind: terraform.root
    with: {dir: root, env: {GIVEN: "<${{ locals.parts[1] | upper }}>"}}
"#;
    let main = r#"resource "terraform_data" "it" {
  provisioner "local-exec" {
    when    = destroy
    command = "printf %s \"$GIVEN\" > ../../given"
  }
}"#;
    if crate::support::program("tofu").is_none() {
        return;
    }
    project.write("root/main.tf", main).write("lectern.yaml", format!("{head}{declaration}")).apply();
    project.ok("state export").never_says("right-hand").never_says("RIGHT-HAND");
    project.write("lectern.yaml", head).ok("apply --yes --allow-data-loss root");
    assert_eq!(project.read("../given"), "<RIGHT-HAND-SIDE>");
}
