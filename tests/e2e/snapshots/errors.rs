//! Errors: their place, their cause and their hint.

use super::Transcript;
use crate::support::Project;

#[test]
fn no_project() {
    Transcript::of(&Project::empty()).run("plan", 1).assert_matches("error_no_project");
}

#[test]
fn broken_yaml() {
    let project = Project::new("stack: site\nresources:\n  conf: {kind: machine.file\n  motd: {}\n");
    Transcript::of(&project).run("validate", 1).assert_matches("error_yaml");
}

#[test]
fn several_mistakes() {
    let project = Project::new(
        r#"stack: site
vars: {region: eu}
resources:
  conf:
    kind: machine.fil
  motd:
    kind: machine.file
    depends_on: [cnof]
    timeout: 5
    with:
      path: motd
      contnet: ${{ vars.regoin }}
"#,
    );
    Transcript::of(&project).run("plan", 1).assert_matches("error_mistakes");
}

#[test]
fn a_cycle() {
    let project = Project::new(
        r#"stack: site
resources:
  a: {kind: machine.file, with: {path: a, content: "${{ b.path }}"}}
  b: {kind: machine.file, with: {path: b, content: "${{ a.path }}"}}
"#,
    );
    Transcript::of(&project).run("validate", 1).assert_matches("error_cycle");
}

#[test]
fn faulty_keys() {
    let project = Project::new(
        r#"stack: site
resources:
  twice:
    kind: machine.file
    for_each: [{name: a}, {name: a}]
    key: ${{ each.value.name }}
    with: {path: "${{ each.key }}", content: ""}
  constant:
    kind: machine.file
    for_each: [{name: b}]
    key: name
    with: {path: b, content: ""}
"#,
    );
    Transcript::of(&project).run("validate", 1).assert_matches("error_keys");
}

#[test]
fn a_missing_environment_variable_or_secret() {
    let project = Project::new(
        r#"stack: site
environments: {staging: {}, prod: {}}
secrets: {token: {env: TOKEN}}
resources:
  conf: {kind: machine.file, with: {path: conf, content: "${{ secrets.token }}"}}
"#,
    );
    let mut transcript = Transcript::of(&project);
    transcript.run("plan", 1).run("plan --env prd", 1).run("plan --env prod --var size=2", 1).run("plan --env prod", 1);
    transcript.assert_matches("error_missing_settings");
}

#[test]
fn a_failed_task() {
    let project = Project::new(
        r#"stack: site
resources:
  migrate: {kind: machine.task, with: {command: "echo no such table >&2; exit 3"}}
  after: {kind: machine.file, depends_on: [migrate], with: {path: after, content: "", mode: "0644"}}
"#,
    );
    Transcript::of(&project).run("apply --yes", 1).assert_matches("error_failed_task");
    assert!(!project.exists("after"));
}
