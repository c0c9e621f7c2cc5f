//! A short life of a few free resources, which someone with an account can run against Render itself.

use std::time::{SystemTime, UNIX_EPOCH};

use super::stack::Stack;
use crate::support::Project;

const PROJECT: &str = r#"
stack: NAME
resources:
  project: { kind: render.project, with: { name: NAME } }
  test: { kind: render.environment, with: { name: test, project_id: "${{ project.id }}" } }
  shared: { kind: render.env_group, with: { name: NAME, env: { KEY: { generate: true } } } }
  api:
    kind: render.web_service
    with:
      name: NAME
      image: nginx
      plan: free
      environment_id: ${{ test.id }}
      env_groups: ["${{ shared.id }}"]
      env: { PORT: 80, ROUND: one }
"#;

/// Destroys what it made even when a step fails.
fn exercise(project: &Project) {
    let name = format!("lectern-smoke-{}", SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs());
    project.write("lectern.yaml", PROJECT.replace("NAME", &name));
    let mut runs = vec![project.run("apply --yes"), project.run("plan --detailed-exitcode")];
    project.edit("lectern.yaml", "ROUND: one", "ROUND: two");
    runs.extend(["apply --yes", "plan --prune --detailed-exitcode", "destroy --yes"].map(|args| project.run(args)));
    runs.into_iter().for_each(|run| _ = run.exits(0));
    assert_eq!(project.ok("plan --prune --json").actions().len(), 4);
}

#[test]
fn the_smoke_test_passes_on_the_standin() {
    let stack = Stack::around(Project::empty());
    exercise(&stack);
    assert!(stack.writes().len() > 8 && stack.render.services().is_empty());
}

#[test]
#[ignore = "creates resources in a real Render workspace; see docs/render.md"]
fn against_the_live_service() {
    let variable = |name| std::env::var(name).unwrap_or_else(|_| panic!("set {name} to run this against Render"));
    let project = Project::empty()
        .env("RENDER_API_KEY", variable("LECTERN_SMOKE_RENDER_API_KEY"))
        .env("RENDER_OWNER_ID", variable("LECTERN_SMOKE_RENDER_OWNER_ID"))
        .env("RENDER_API_BASE_URL", "https://api.render.com/v1");
    exercise(&project);
}
