//! `init`, `validate`, `schema` and `completions`.

use serde_json::json;

use super::project;
use crate::support::Project;

#[test]
fn init_writes_a_project_that_applies_and_never_overwrites() {
    let project = Project::empty();
    project.run("plan").exits(1).says("lectern init");
    project.ok("init");
    project.ok("apply --yes --var name=you");
    assert_eq!(project.read("hello.txt"), "Hello, you!\n");
    project.write("lectern.yaml", "mine").run("init").exits(1).says("already exists");
    assert_eq!(project.read("lectern.yaml"), "mine");
    assert_eq!(project.ok("init 'new/My Shop!' --json").json()["stack"], "my-shop");
    project.ok("-C 'new/My Shop!' validate");
}

#[test]
fn validate_leaves_no_state_behind() {
    let project = project("state: {url: 'postgres://127.0.0.1:1/none'}\n");
    assert_eq!(project.ok("validate --json").json()["valid"], true);
    assert!(!project.exists(".lectern"));
}

#[test]
fn the_editor_schema_knows_every_kind_even_outside_a_project() {
    let validator = jsonschema::validator_for(&Project::empty().ok("schema").json()).unwrap();
    let accepts = |resource| validator.is_valid(&json!({"stack": "s", "resources": {"r": resource}}));
    assert!(accepts(json!({"kind": "machine.file", "machine": ["a"], "with": {"path": 1, "sudo": "${{ vars.x }}"}})));
    assert!(accepts(json!({"kind": "render.web_service", "with": {"name": "a", "env": {"PORT": 80}}})));
    assert!(accepts(json!({"kind": "terraform.root", "count": 2, "with": {"dir": "."}})));
    assert!(accepts(json!({"kind": "module", "source": "m.yaml", "inputs": {"a": 1}})));
    assert!(accepts(json!({"kind": "module", "source": "m.yaml", "for_each": [], "key": "${{ each.value.a }}"})));
    assert!(!accepts(json!({"kind": "module", "source": "m.yaml", "for_each": [], "key": "a"})));
    assert!(!accepts(json!({"kind": "module", "source": "m.yaml", "key": "${{ each.value.a }}"})));
    let fleet = json!({"ssh": "h", "key": "id_ed25519", "for_each": [], "fleet_key": "${{ each.value.a }}"});
    assert!(validator.is_valid(&json!({"stack": "s", "machines": {"m": fleet}})));
    assert!(!accepts(json!({"kind": "machine.fil"})));
    assert!(!accepts(json!({"kind": "machine.file", "with": {"path": "a", "contnet": ""}})));
    assert!(!accepts(json!({"kind": "machine.file", "with": {"path": "a", "state": "absnt"}})));
    assert!(!accepts(json!({"kind": "terraform.root", "machine": "a", "with": {"dir": "."}})));
    assert!(!validator.is_valid(&json!({"stack": "s", "resouces": {}})));
    Project::new("{broken").ok("schema").says("machine.file");
}

#[test]
fn completions_cover_the_commands() {
    let project = Project::empty();
    for shell in ["bash", "zsh", "fish"] {
        project.ok(&format!("completions {shell}")).says("validate").says("allow-data-loss");
    }
    project.run("completions nosuch").exits(1);
}
