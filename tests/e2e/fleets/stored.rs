//! State with members, and with endpoints from outputs. Never change the fixture.

use render_standin::{API_KEY, OWNER_ID, Standin};
use serde_json::json;

use crate::support::{Project, repository};

/// The fixture comes from applying its project with these in the place of the server and of the project's folder.
const RECORDED_URL: &str = "http://127.0.0.1:42083/v1";
const RECORDED_ROOT: &str = "/srv/project";

fn fixture(name: &str) -> String {
    std::fs::read_to_string(repository().join("tests/fixtures/v2/fleet").join(name)).unwrap()
}

#[test]
fn stored_members_and_endpoints_lead_to_what_was_made() {
    let (server, bystander) = (Standin::start(), Standin::start());
    server.dashboard("POST", "/env-groups", json!({"name": "app", "ownerId": OWNER_ID, "envVars": []}));
    let project = Project::new(&fixture("lectern.yaml"));
    let project = project.env("FIXTURE_KEY", API_KEY).env("RENDER_API_BASE_URL", bystander.url());
    project.write("url", server.url()).write("lb/backends", "theirs\none\ntwo\n");
    let root = project.path("lb").parent().unwrap().display().to_string();
    let export = fixture("export.json").replace(RECORDED_URL, &server.url()).replace(RECORDED_ROOT, &root);
    project.write("export.json", export).ok("state import export.json");

    let yaml = fixture("lectern.yaml").replace("{ dir: one }, ", "");
    let kept = yaml.lines().filter(|line| !["lexicons:", "  render:", "  app:"].iter().any(|it| line.starts_with(it)));
    project.write("lectern.yaml", Vec::from_iter(kept).join("\n")).apply();
    assert_eq!(project.read("lb/backends"), "theirs\ntwo\n");
    assert!(!project.exists("lb/greeted"), "`two` has been greeted, as `node[1]`");
    assert!(server.all("env-groups").is_empty() && bystander.requests().is_empty());
}
