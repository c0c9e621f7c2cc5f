//! `kind: module`.

use serde_json::json;

use super::{file, outputs, project};
use crate::support::{Project, with_root};

const SITE: &str = r#"
inputs:
  name: {type: string}
  port: {type: integer, default: 80}
vars: {suffix: conf}
resources:
  conf:
    kind: machine.file
    with: {path: "../out/${{ inputs.name }}.${{ vars.suffix }}", content: "${{ inputs.port }} ${{ log.path }}"}
  log:
    kind: module
    source: log
    inputs: {name: "${{ inputs.name }}"}
outputs:
  conf: ${{ conf.path }}
"#;

const LOG: &str = r#"
inputs: {name: string}
resources:
  file: {kind: machine.file, with: {path: "../../out/${{ inputs.name }}.log", content: ""}}
outputs: {path: "${{ file.path }}"}
"#;

fn with_modules(yaml: &str) -> Project {
    let project = project(yaml);
    project.write("modules/site.yaml", SITE).write("modules/log/lectern.yaml", LOG);
    project
}

#[test]
fn modules_nest_repeat_and_give_outputs() {
    let project = with_modules(
        r#"resources:
  site:
    kind: module
    for_each: {eu: 8080, us: 9090}
    tags: [sites]
    with:
      source: modules/site.yaml
      inputs: {name: "${{ each.key }}", port: "${{ each.value }}"}
  main: {kind: module, source: modules/site.yaml, inputs: {name: 2024}, vars: {suffix: ini}}
outputs: {eu: "${{ site.eu.conf }}", main: "${{ main }}"}
"#,
    );
    let tagged = ["site[eu].conf", "site[eu].log.file", "site[us].conf", "site[us].log.file"];
    assert_eq!(project.ok("plan --json -t sites").actions(), tagged.map(|address| format!("create {address}")));
    project.apply();
    assert_eq!([project.read("out/us.conf"), project.read("out/2024.ini")], ["9090 out/us.log", "80 out/2024.log"]);
    assert_eq!(outputs(&project, ""), json!({"eu": "out/eu.conf", "main": {"conf": "out/2024.ini"}}));
    project.edit("lectern.yaml", ", us: 9090", "");
    assert_eq!(project.actions(), ["delete site[us].conf", "delete site[us].log.file"]);
}

#[test]
fn depending_on_a_module_or_from_one_covers_all_its_resources() {
    let module = "  site: {kind: module, source: modules/site.yaml, inputs: {name: a}, depends_on: [first]}\n";
    let others = [
        file("last", "depends_on: site,", "last", ""),
        file("inner", "depends_on: site.log,", "inner", ""),
        file("first", "", "first", ""),
    ];
    let plan = with_modules(&format!("resources:\n{}{module}", others.concat())).plan();
    let after = |address: &str| {
        let change = plan["changes"].as_array().unwrap().iter().find(|change| change["address"] == address);
        change.unwrap()["after"].clone()
    };
    assert_eq!(after("last"), json!(["site.conf", "site.log.file"]));
    assert_eq!(after("inner"), json!(["site.log.file"]));
    assert_eq!(after("site.log.file"), json!(["first"]));
}

#[test]
fn a_module_passes_down_its_machine_and_its_earlier_name() {
    let project = project(
        "machines: {box: {container: {command: [env]}}}\nresources:\n  old: {kind: module, source: m.yaml, machine: box}\n",
    );
    let runs = project.path("runs");
    project.write(
        "m.yaml",
        format!("resources:\n  once: {{kind: machine.task, with: {{command: 'echo x >> {}'}}}}\n", runs.display()),
    );
    project.apply();
    project.edit("lectern.yaml", "old: {", "new: {moved_from: old, ");
    assert_eq!(project.actions(), ["move new.once@box"]);
    project.apply();
    assert_eq!(project.read("runs"), "x\n");
}

#[test]
fn outputs_and_secrets_reach_a_module_through_each_value() {
    let project = project(
        r#"secrets: {s: {env: S}}
resources:
  m: {kind: module, source: m.yaml, for_each: {a: "${{ root.echo }} ${{ secrets.s }}"}, inputs: {text: "${{ each.value }}"}}
  root: {kind: terraform.root, with: {dir: root, vars: {text: hi}}}
"#,
    );
    project
        .write("m.yaml", format!("inputs: {{text: string}}\nresources:\n{}", file("f", "", "f", "${{ inputs.text }}")));
    let Some(project) = with_root(project.env("S", "s3cret-text"), "root") else { return };
    project.apply().never_says("s3cret-text");
    assert_eq!(project.read("f"), "hi s3cret-text");
}

#[test]
fn an_id_wins_over_the_inputs_root() {
    let project = project("resources: {m: {kind: module, source: m.yaml}}\n");
    project.write(
        "m.yaml",
        format!("resources:\n{}{}", file("inputs", "", "a", ""), file("b", "", "b", "${{ inputs.path }}")),
    );
    project.apply();
    assert_eq!(project.read("b"), "a");
}

#[test]
fn faulty_uses_of_a_module_are_refused() {
    for (keys, expected) in [
        ("", "needs the input `name`"),
        ("inputs: {name: a, prot: 1}", "did you mean `port`?"),
        ("inputs: {name: a, port: http}", "`m.inputs.port` has the type integer, but this is text"),
        ("inputs: {name: '${{ m.cnf }}'}", "did you mean `conf`?"),
        ("inputs: {name: '${{ m.conf }}'}", "dependency cycle"),
        ("inputs: {name: a}, for_each: '${{ f.path }}'", "must be known before anything is planned"),
    ] {
        let module = format!("  m: {{kind: module, source: modules/site.yaml, {keys}}}\n");
        with_modules(&format!("resources:\n{}{module}", file("f", "", "f", "")))
            .run("validate")
            .exits(1)
            .says(expected);
    }
    let project = project("resources: {m: {kind: module, source: m.yaml}}\n");
    project.run("validate").exits(1).says("cannot read m.yaml");
    project.write("m.yaml", "resources: {again: {kind: module, source: m.yaml}}\n");
    project.run("validate").exits(1).says("module cycle: m.yaml -> m.yaml");
}
