//! `lectern graph`.

use serde_json::json;

use crate::support::{Project, program};

fn project() -> Project {
    Project::new(
        r#"
stack: drawn
secrets:
  token: { env: NEVER_SET }
resources:
  base: { kind: machine.directory, tags: [core], with: { path: out } }
  conf: { kind: machine.file, with: { path: "${{ base.path }}/conf", content: "${{ secrets.token }}" } }
  reload: { kind: machine.task, triggers: [conf], depends_on: [base], with: { command: "true" } }
"#,
    )
}

#[test]
fn the_graph_needs_no_secret_and_leaves_no_state() {
    let project = project();
    let graph = project.ok("graph --json").json();
    assert_eq!(graph, project.ok("graph --format json").json());
    assert_eq!(graph["nodes"][0], json!({"id": "base", "kind": "machine.directory", "tags": ["core"]}));
    let edge = |from, to, reason| json!({"from": from, "to": to, "reason": reason});
    let edges =
        [edge("base", "conf", "reads"), edge("base", "reload", "depends_on"), edge("conf", "reload", "triggers")];
    assert_eq!(graph["edges"], json!(edges));
    project
        .ok("graph")
        .says("digraph lectern {")
        .says(r#""base" -> "conf";"#)
        .says(r#""conf" -> "reload" [style=dashed"#);
    let mermaid = project.ok("graph --format mermaid").says("n0[\"base<br>machine.directory\"]");
    mermaid.says("n0 --> n1\n").says("n1 -. triggers .-> n2\n");
    assert!(!project.exists(".lectern"));
}

#[test]
fn instances_lie_under_their_declarations_and_blocks() {
    let Some(_) = program("tofu") else { return };
    let project = Project::new(
        "stack: drawn\nlexicons:\n  terraform: { config: { binary: tofu } }\nresources:\n  \
         root: { kind: terraform.root, with: { dir: infra } }\n  \
         note: { kind: machine.file, count: 2, with: { path: 'n${{ each.index }}', content: '' } }\n",
    );
    project.write("infra/main.tf", r#"resource "terraform_data" "node" { for_each = toset(["a", "b<c"]) }"#);
    let graph = project.ok("graph --instances --json").json();
    let node = |id: &str| graph["nodes"].as_array().unwrap().iter().find(|node| node["id"] == id).unwrap();
    let instance = |key| json!({"id": format!("terraform_data.node[\"{key}\"]"), "action": "create"});
    let block = json!({"id": "terraform_data.node", "children": [instance("a"), instance("b<c")]});
    assert_eq!(node("root")["children"], json!([block]));
    assert_eq!(node("note")["children"][1]["id"], "note[1]");
    project.ok("graph --instances").says(r#"label="terraform_data.node[\"a\"]\ncreate""#);
    project.ok("graph --instances --format mermaid").says("terraform_data.node[#34;b#60;c#34;]").says("subgraph n");
}
