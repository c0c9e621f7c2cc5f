use serde_json::json;

use crate::support::{Project, with_root};

const DIAMOND: &str = "
stack: demo
resources:
  root: { kind: terraform.root, with: { dir: infra } }
  left: { kind: machine.file, with: { path: left, content: '${{ root.id }}' } }
  right: { kind: machine.file, depends_on: [root], with: { path: right, content: fixed } }
  needless: { kind: machine.task, depends_on: [right], with: { command: exit 1, creates: right } }
  reload: { kind: machine.task, triggers: [left], depends_on: [needless], with: { command: echo x >> reloads } }
";

#[test]
fn parts_apply_in_order_under_one_digest() {
    let Some(project) = with_root(Project::new(DIAMOND), "infra") else { return };
    let waves = project.ok("plan --out plan.json --format waves").json();
    let second = json!([{"part": "2.1", "addresses": ["left"]}, {"part": "2.2", "addresses": ["right"]}]);
    assert_eq!(waves["waves"][1]["parts"], second);
    assert_eq!(project.ok("plan --from plan.json --format waves").json(), waves);
    let part = |name: &str| {
        project.run(&format!("apply plan.json --part {name} --approve {}", waves["digest"].as_str().unwrap()))
    };

    part("2.2").exits(4).says("waits for root");
    part("9.9").exits(1).says("its parts are 1.1");
    assert!(!project.exists("right"));
    part("1.1").exits(0);
    part("1.1").exits(4).says("only once");
    part("2.2").exits(0);
    assert!(project.exists("right") && !project.exists("left"));
    for name in ["2.1", "3.1", "4.1"] {
        part(name).exits(0);
    }
    assert_eq!(project.read("reloads"), "x\n");
    project.assert_converged();
}

#[test]
fn a_part_that_moved_is_refused() {
    let Some(project) = with_root(Project::new(DIAMOND), "infra") else { return };
    project.ok("plan --out plan.json");
    project.ok("apply plan.json --part 1.1");
    project.edit("lectern.yaml", "content: fixed", "content: other").edit(
        "lectern.yaml",
        "path: left",
        "path: elsewhere",
    );
    project.run("apply plan.json --part 2.1").exits(4).says("path");
    project.run("apply plan.json --part 2.2").exits(4).says("content");
    assert!(!project.exists("right") && !project.exists("elsewhere"));
}
