use super::with_resources;

const MANUAL: &str = "
  migrate: { kind: machine.task, with: { command: echo x >> log, manual: true } }
  other: { kind: machine.file, with: { path: other, content: x } }
";

#[test]
fn an_operation_is_planned_and_approved_once() {
    let project = with_resources(MANUAL);
    let shown = project.run("run migrate run --json").exits(3).events();
    assert!(!project.exists("log"));
    let approve = format!("run migrate --approve {}", shown[0]["plan"]["digest"].as_str().unwrap());
    project.ok(&approve);
    project.run(&approve).exits(4);
    assert_eq!(project.read("log"), "x\n");
    assert!(!project.exists("other"));
    project.apply();
    assert_eq!(project.read("log"), "x\n");
}

#[test]
fn a_wrong_operation_says_what_there_is() {
    let project = with_resources(MANUAL);
    project.run("run migrat --yes").exits(1).says("did you mean `migrate`");
    project.run("run migrate walk --yes").exits(1).says("machine.task has: run");
    project.run("run other --yes").exits(1).says("has: none");
    project.run("run migrate run speed=1 --yes").exits(1).says("speed");
    assert!(!project.exists("log"));
}

#[test]
fn an_operation_on_several_instances_is_refused() {
    let project = with_resources(&MANUAL.replace("migrate: {", "migrate: { count: 2,"));
    project.run("run migrate --yes").exits(1).says("one resource");
    assert!(!project.exists("log"));
    project.ok("run migrate[1] --yes");
    assert_eq!(project.read("log"), "x\n");
}
