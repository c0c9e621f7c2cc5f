use serde_json::json;

use crate::state::{Background, await_children, held_task, last_run};
use crate::support::{Project, program};

const AFTER: &str = "  after: { kind: machine.file, depends_on: [slow], with: { path: after, content: x } }\n";

#[test]
fn one_ctrl_c_stops_new_work_and_lets_children_end_cleanly() {
    let project = Project::new(&format!("stack: shop\nresources:\n{}{AFTER}", held_task("slow")));
    // Like Terraform, the child takes its time to stop, and must hear of the interrupt only once.
    let tidy = r#"trap "echo interrupt >> signals; rm -f hold" INT; set +e; touch slow.started"#;
    project.edit("lectern.yaml", "touch slow.started", tidy).edit("lectern.yaml", "echo ran", "sleep 0.5; echo ran");
    let run = Background::held_at(&project, "apply --yes --json", "slow");
    run.ctrl_c();
    let summary = run.wait().exits(1).summary();
    assert_eq!(project.read("signals") + &project.read("slow.log"), "interrupt\nran\n");
    assert_eq!(summary["not_attempted"], json!(["after"]));
    assert!(!project.exists("after"));
    assert_eq!(last_run(&project)["status"], "finished");

    project.apply().never_says("took over");
    project.assert_converged();
}

#[test]
fn a_child_that_outlives_a_killed_run_keeps_the_next_run_off_its_resource() {
    let apart = "  apart: { kind: machine.file, with: { path: apart, content: x } }\n";
    let project = Project::new(&format!("stack: shop\nresources:\n{}{AFTER}{apart}", held_task("slow")));
    project.edit("lectern.yaml", "with: { command:", "with: { creates: slow.log, command:");
    Background::held_at(&project, "apply --yes --exclude apart", "slow").kill();
    std::fs::remove_file(project.path("slow.started")).unwrap();

    Background::start(&project, "apply --yes").wait().exits(5).says("slow");
    assert!(!project.exists("slow.started") && !project.exists("after"));
    project.ok("apply --yes -r apart");

    await_children(&project);
    project.apply();
    assert_eq!(project.read("slow.log"), "ran\n");
    project.assert_converged();
}

#[test]
fn terraform_outlives_a_killed_run_and_its_work_is_not_repeated() {
    let Some(_) = program("tofu") else { return };
    let project = Project::new(
        "stack: shop\nlexicons: { terraform: { config: { binary: tofu } } }
resources: { root: { kind: terraform.root, with: { dir: infra } } }",
    );
    project.write(
        "infra/main.tf",
        r#"resource "terraform_data" "slow" {
          provisioner "local-exec" { command = "cd ..; touch root.started; while [ -e hold ]; do sleep 0.05; done; echo ran | tee -a log" }
        }"#,
    );
    Background::held_at(&project, "apply --yes", "root").kill();
    Background::start(&project, "apply --yes").wait().exits(5).says("root");

    await_children(&project);
    project.apply();
    assert_eq!(project.read("log"), "ran\n");
    project.assert_converged();
}
