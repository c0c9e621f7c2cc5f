//! Plans, and the applies that follow them.

use super::Transcript;
use crate::support::{Project, with_root};

const SITE: &str = r#"stack: site
resources:
  conf:
    kind: machine.file
    with: {path: app.conf, content: "port = 80\nworkers = 2\n", mode: "0644"}
  motd:
    kind: machine.file
    depends_on: [conf]
    with: {path: motd, content: "hello\n", mode: "0644"}
outputs:
  conf: ${{ conf.path }}
"#;

fn applied() -> Project {
    let project = Project::new(SITE);
    project.apply();
    project
}

#[test]
fn a_first_apply() {
    let project = Project::new(SITE);
    let mut transcript = Transcript::of(&project);
    transcript.run("validate", 0).run("plan", 0).run("apply --yes", 0).run("plan", 0).run("output", 0);
    transcript.assert_matches("plan_first_apply");
}

#[test]
fn an_update_and_a_removal() {
    let project = applied();
    project.edit("lectern.yaml", "port = 80", "port = 8080");
    project.edit("lectern.yaml", "depends_on: [conf]", "when: false");
    Transcript::of(&project).run("plan --detailed-exitcode", 2).assert_matches("plan_update_and_removal");
}

#[test]
fn a_rename() {
    let project = applied();
    project.edit("lectern.yaml", "  motd:\n", "  greeting:\n    moved_from: motd\n");
    Transcript::of(&project).run("plan", 0).assert_matches("plan_rename");
}

#[test]
fn drift() {
    let project = applied();
    project.write("motd", "edited by hand\n");
    Transcript::of(&project).run("drift", 2).run("plan", 0).assert_matches("plan_drift");
}

#[test]
fn a_destroy() {
    Transcript::of(&applied()).run("destroy --yes", 0).assert_matches("plan_destroy");
}

#[test]
fn a_secret() {
    let yaml = SITE.replace("hello", "${{ secrets.token }}") + "secrets: {token: {env: TOKEN}}\n";
    let project = Project::new(&yaml).env("TOKEN", "hunter-2000");
    let mut transcript = Transcript::of(&project);
    transcript.add("plan", project.ok("plan").never_says("hunter")).assert_matches("plan_secret");
}

#[test]
fn a_preview_and_a_hole() {
    let yaml = r#"stack: site
resources:
  root: {kind: terraform.root, with: {dir: root}}
  id: {kind: machine.file, with: {path: id, content: "${{ root.id }}", mode: "0644"}}
  each-key: {kind: machine.file, for_each: "${{ root.keys }}", with: {path: "${{ each.key }}", content: ""}}
"#;
    let Some(project) = with_root(Project::new(yaml), "root") else { return };
    Transcript::of(&project).run("plan", 0).assert_matches("plan_preview_and_hole");
}
