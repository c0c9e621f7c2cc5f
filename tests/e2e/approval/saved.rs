use super::NOTE;
use crate::support::{Project, repository};

#[test]
fn a_saved_plan_applies_with_its_environment_variables_and_selection() {
    let other =
        "  other:\n    kind: machine.file\n    with: { path: out/other, content: x }\nenvironments: { prod: {} }\n";
    let project = Project::new(&format!("{NOTE}{other}"));
    project.ok("plan --env prod --var text=given -r note --out plan.json");
    assert!(!project.exists("out"));
    project.ok("apply plan.json");
    assert_eq!(project.read("out/note"), "given");
    assert!(!project.exists("out/other"));
    project.run("apply plan.json").exits(4);
}

#[test]
fn a_change_in_the_world_moves_a_saved_plan() {
    let project = Project::new(NOTE);
    project.ok("plan --out plan.json");
    project.write("out/note", "written meanwhile");
    project.run("apply plan.json").exits(4).says("note: action");
    assert_eq!(project.read("out/note"), "written meanwhile");
}

#[test]
fn an_edited_newer_or_broken_plan_is_refused() {
    let project = Project::new(NOTE);
    project.ok("plan --out plan.json");
    let saved = project.read("plan.json");
    project
        .write("plan.json", saved.replace("out/note", "out/harmless"))
        .run("apply plan.json")
        .exits(4)
        .says("edited");
    project
        .write("plan.json", saved.replacen("\"format\": 1", "\"format\": 3", 1))
        .run("apply plan.json")
        .exits(1)
        .says("upgrade");
    project.write("plan.json", &saved[..100]).run("apply plan.json").exits(1).says("not a saved plan");
    project.write("plan.json", &saved).run("apply plan.json --approve 00ff").exits(4);
    assert!(!project.exists("out"));
    project.write("plan.json", format!("\u{feff}{}", saved.replace('\n', "\r\n"))).ok("apply plan.json");
}

#[test]
fn secrets_are_compared_under_a_key() {
    let yaml =
        NOTE.replace("vars: { text: one }", "secrets: { text: { env: TEXT } }").replace("vars.text", "secrets.text");
    let checkout = |key: &str, secret: &str| Project::new(&yaml).env("LECTERN_KEY", key.repeat(32)).env("TEXT", secret);
    let planner = checkout("a", "first-secret");
    planner.ok("plan --out plan.json");
    let attempt = |project: &Project| project.write("plan.json", planner.read("plan.json")).run("apply plan.json");
    let (other_key, other_secret, same) =
        (checkout("b", "first-secret"), checkout("a", "other-secret"), checkout("a", "first-secret"));
    attempt(&other_key).exits(4).says("different key");
    attempt(&other_secret).exits(4).says("desired.content (sensitive) changed").never_says("-secret");
    assert!(!other_key.exists("out") && !other_secret.exists("out"));
    attempt(&same).exits(0);
    assert_eq!(same.read("out/note"), "first-secret");
}

#[test]
fn a_plan_saved_in_format_1_opens_whole() {
    let fixture = std::fs::read_to_string(repository().join("tests/fixtures/v1/plan.json")).unwrap();
    let project = Project::empty();
    let shown = project.write("plan.json", &fixture).ok("plan --from plan.json --json").json();
    assert_eq!(shown, serde_json::from_str::<serde_json::Value>(&fixture).unwrap());
    project.ok("plan --from plan.json").says("(known after apply)").says("(sensitive)");
}
