use serde_json::json;

use super::{with_resources, yaml};
use crate::support::Project;

#[test]
fn the_readme_example_applies_and_then_plans_empty() {
    let project = Project::copy_of("examples/hello");
    project.run("plan --detailed-exitcode").exits(2);
    project.apply();
    project.ok("plan --detailed-exitcode").says("No changes");
    project.ok("apply");
    project.ok("destroy --yes");
    assert_eq!(project.ok("plan --destroy --json").actions(), [""; 0]);
}

#[test]
fn plan_json_has_the_promised_shape() {
    let project = with_resources("  a: { kind: machine.file, with: { path: a, content: text } }");
    let plan = project.plan();
    assert_eq!((&plan["format"], &plan["summary"]["create"]), (&json!(1), &json!(1)));
    let change = &plan["changes"][0];
    let named = json!([change["address"], change["kind"], change["action"], change["drift"]]);
    assert_eq!(named, json!(["a", "machine.file", "create", false]));
    assert_eq!((change["entries"].as_array().unwrap().len(), change["effects"].as_array().unwrap().len()), (1, 1));
    assert!(!project.exists("a"));
}

#[test]
fn a_usage_error_exits_1() {
    with_resources("").run("plan --no-such-flag").exits(1).says("--no-such-flag");
}

#[test]
fn independent_work_runs_at_once_and_dependents_after_it() {
    // Each of the two can end only once the other has started.
    let project = with_resources(
        "
  last: { kind: machine.task, depends_on: [left, right], with: { command: cat left.done right.done > last } }
  left:
    kind: machine.task
    timeout: 2m
    with: { command: 'touch left; until [ -e right ]; do sleep 0.05; done; echo l > left.done' }
  right:
    kind: machine.task
    timeout: 2m
    with: { command: 'touch right; until [ -e left ]; do sleep 0.05; done; echo r > right.done' }
",
    );
    project.apply();
    assert_eq!(project.read("last"), "l\nr\n");
}

#[test]
fn order_holds_through_unchanged_and_disabled_resources() {
    let project = with_resources(
        "
  first: { kind: machine.task, with: { command: 'sleep 0.3; echo first v1 >> log' } }
  off: { kind: machine.task, when: false, depends_on: [first], with: { command: exit 1 } }
  same: { kind: machine.task, depends_on: [off], with: { command: 'true' } }
  last: { kind: machine.task, depends_on: [same], with: { command: echo last v1 >> log } }
",
    );
    project.apply();
    project.edit("lectern.yaml", "v1", "v2").apply();
    assert_eq!(project.read("log"), "first v1\nlast v1\nfirst v2\nlast v2\n");
}

#[test]
fn a_failure_stops_only_its_dependents_and_the_next_run_does_the_rest() {
    let project = with_resources(
        "
  bad: { kind: machine.task, with: { command: test -e fixed } }
  child: { kind: machine.task, depends_on: [bad], with: { command: echo child >> log } }
  other: { kind: machine.task, with: { command: echo other >> log } }
",
    );
    let summary = project.run("apply --yes --json").exits(1).summary();
    let lists = json!([summary["applied"], summary["failed"], summary["not_attempted"]]);
    assert_eq!(lists, json!([["other"], ["bad"], ["child"]]));
    project.write("fixed", "");
    assert_eq!(project.ok("apply --yes --json").summary()["applied"], json!(["bad", "child"]));
    assert_eq!(project.read("log"), "other\nchild\n");
}

#[test]
fn deletion_runs_in_reverse_order_without_the_declarations() {
    let project = with_resources(
        "
  dir: { kind: machine.directory, with: { path: out } }
  sub: { kind: machine.directory, depends_on: [dir], with: { path: out/sub } }
  file: { kind: machine.file, depends_on: [sub], with: { path: out/sub/file, content: x } }
",
    );
    project.apply();
    let events = project.write("lectern.yaml", "stack: demo\n").ok("apply --yes --json").events();
    let applied: Vec<_> =
        events.iter().filter(|event| event["event"] == "applied").map(|event| &event["address"]).collect();
    assert_eq!(applied, ["file", "sub", "dir"]);
    assert!(!project.exists("out"));
    project.assert_converged();
}

#[test]
fn removal_deletes_what_was_created_and_forgets_what_was_found() {
    let project = with_resources(
        "
  made: { kind: machine.file, with: { path: made, content: x } }
  found: { kind: machine.file, with: { path: found, content: x } }
  spared: { kind: machine.file, lifecycle: { on_remove: forget }, with: { path: spared, content: x } }
  taken: { kind: machine.file, lifecycle: { on_remove: delete }, with: { path: taken, content: x } }
",
    );
    project.write("found", "older").write("taken", "x").apply();
    project.write("lectern.yaml", "stack: demo\n");
    assert_eq!(project.actions(), ["delete made", "delete taken", "forget found", "forget spared"]);
    project.apply();
    assert_eq!(["made", "taken", "found", "spared"].map(|path| project.exists(path)), [false, false, true, true]);
    project.assert_converged();
}

#[test]
fn a_trigger_that_is_switched_off_fires_after_its_deletion() {
    let resources = "
  conf: { kind: machine.file, when: true, with: { path: conf, content: x } }
  reload: { kind: machine.task, triggers: [conf], with: { command: 'if [ -e conf ]; then echo with; else echo without; fi >> log' } }
";
    let project = with_resources(resources);
    project.apply();
    project.edit("lectern.yaml", "when: true", "when: false").apply();
    assert_eq!(project.read("log"), "with\nwithout\n");
    project.assert_converged();
}

#[test]
fn a_removed_machine_is_forgotten_and_a_new_identity_starts_afresh() {
    let machine = "machines: { box: { container: { command: [env] }, identity: one } }\n";
    let project = Project::empty();
    let log = project.path("log");
    let resources = yaml(&format!(
        "  once: {{ kind: machine.task, machine: box, with: {{ command: echo x >> {} }} }}\n",
        log.display()
    ));
    project.write("lectern.yaml", format!("{machine}{resources}")).apply();
    project.assert_converged();
    project.edit("lectern.yaml", "identity: one", "identity: two").apply();
    assert_eq!(project.read("log"), "x\nx\n");
    project.write("lectern.yaml", "stack: demo\n").ok("plan").says("no longer in the project");
    assert_eq!(project.actions(), ["forget once@box"]);
}

#[test]
fn destroy_deletes_what_was_applied_and_not_what_is_declared_since() {
    let project = with_resources("  a: { kind: machine.file, with: { path: applied, content: x } }");
    project.apply();
    project.write("precious", "x").edit("lectern.yaml", "path: applied", "path: precious").ok("destroy --yes");
    assert!(!project.exists("applied") && project.exists("precious"));
}

#[test]
fn outputs_are_printed_once_they_are_known() {
    let outputs = "\noutputs: { where: '${{ a.path }}', size: 3 }";
    let project =
        with_resources(&format!("  a: {{ kind: machine.file, with: {{ path: a.txt, content: x }} }}{outputs}"));
    project.run("output where").exits(1).says("not known yet");
    project.apply();
    assert_eq!(project.ok("output where").stdout, "a.txt\n");
    assert_eq!(project.ok("output --json").json(), json!({"where": "a.txt", "size": 3}));
    project.run("output were").exits(1).says("did you mean `where`");
}

#[test]
fn the_lifecycle_of_today_decides_for_an_instance_that_goes() {
    let project =
        with_resources("  f: { kind: machine.file, for_each: [a, b], with: { path: '${{ each.key }}', content: x } }");
    project.apply();
    project.edit("lectern.yaml", "[a, b],", "[a], lifecycle: { on_remove: forget },");
    assert_eq!(project.actions(), ["forget f[b]"]);
}
