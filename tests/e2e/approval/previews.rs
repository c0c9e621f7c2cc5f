use serde_json::json;

use super::digest;
use crate::support::{Project, with_root};

fn after_root(resources: &str) -> Option<Project> {
    let yaml =
        format!("stack: demo\nresources:\n  root: {{ kind: terraform.root, with: {{ dir: infra }} }}\n{resources}");
    with_root(Project::new(&yaml), "infra")
}

const FLEET: &str = "
  fleet:
    kind: machine.file
    for_each: ${{ root.keys }}
    with: { path: 'out/${{ each.key }}', content: x }
  last: { kind: machine.task, depends_on: [fleet], with: { command: ls out > listing } }
";

#[test]
fn a_preview_is_covered_by_the_first_approval() {
    let Some(project) = after_root("  id: { kind: machine.file, with: { path: id, content: '${{ root.id }}' } }")
    else {
        return;
    };
    project.ok("plan").says("(known after apply)");
    project.ok(&format!("apply --approve {}", digest(&project, "")));
    assert!(project.read("infra/terraform.tfstate").contains(&project.read("id")));
    project.assert_converged();
}

#[test]
fn a_hole_needs_a_second_approval() {
    let Some(project) = after_root(FLEET) else { return };
    let plan = project.plan();
    assert_eq!(project.actions(), ["create root", "deferred fleet", "deferred last"]);
    assert!(plan["changes"][1]["reason"].as_str().unwrap().contains("root"));
    let summary = project.run(&format!("apply --json --approve {}", digest(&project, ""))).exits(3).summary();
    assert_eq!((&summary["applied"], &summary["deferred"]), (&json!(["root"]), &json!(["fleet", "last"])));
    assert!(!project.exists("out") && !project.exists("listing"));
    project.ok(&format!("apply --approve {}", digest(&project, "")));
    assert_eq!(project.read("listing"), "a\nb\n");
}

#[test]
fn yes_goes_on_through_holes() {
    let Some(project) = after_root(FLEET) else { return };
    assert_eq!(project.ok("apply --yes --json").summary()["applied"], json!(["fleet[a]", "fleet[b]", "last", "root"]));
    project.assert_converged();
}

#[test]
fn a_terminal_asks_again_for_a_hole() {
    let Some(project) = after_root(FLEET) else { return };
    let Some(run) = project.on_terminal("apply", "y\nn\n") else { return };
    assert_eq!(run.exits(3).stdout.matches("Apply this plan?").count(), 2);
    assert!(project.exists("infra/terraform.tfstate") && !project.exists("out"));
}

#[test]
fn a_conditional_change_may_vanish() {
    let project = Project::new(
        "
stack: demo
resources:
  first: { kind: machine.task, with: { command: touch made } }
  second: { kind: machine.task, depends_on: [first], with: { command: touch made ran, creates: made } }
",
    );
    assert_eq!(project.plan()["changes"][1]["conditional"], true);
    let summary = project.ok(&format!("apply --json --approve {}", digest(&project, ""))).summary();
    assert_eq!(summary["applied"], json!(["first"]));
    assert!(!project.exists("ran"));
}

#[test]
fn a_change_that_outgrows_its_approval_is_not_applied() {
    let project = Project::new(
        "
stack: demo
resources:
  swap: { kind: machine.task, with: { command: echo swapped > in.txt } }
  copy: { kind: machine.file, depends_on: [swap], with: { path: out/copy, source: in.txt } }
  last: { kind: machine.task, depends_on: [copy], with: { command: touch last } }
",
    );
    project.write("in.txt", "reviewed");
    project.run(&format!("apply --approve {}", digest(&project, ""))).exits(4).says("in.txt changed");
    assert!(!project.exists("out/copy") && !project.exists("last"));
}
