//! `lectern run` and `lectern exec`.

use super::{add_first, fleet};

#[test]
fn an_operation_runs_on_each_machine_that_is_selected() {
    let project = fleet("resources:
  flush: { kind: machine.task, machine: [web, lb], with: { manual: true, command: 'echo x >>log; echo at ${{ machine.name }}' } }\n");
    let run = project.ok("run flush -m web --yes");
    let after = |heading: &str| run.stdout.split(heading).nth(1).unwrap().lines().nth(1).unwrap().to_owned();
    assert_eq!([after("\nweb1: ran"), after("\nweb2: ran")], ["  at web1", "  at web2"]);
    assert!(!project.exists("lb/log"));
    project.ok("run flush --yes");
    assert_eq!([project.read("web1/log"), project.read("lb/log")], ["x\nx\n", "x\n"]);
    project.run("run flush -m nowhere --yes").exits(1).says("matches nothing");
}

#[test]
fn an_operation_keeps_to_its_rollout_and_leaves_no_mark() {
    let project = fleet("resources:
  t: { kind: machine.task, machine: web, rollout: { serial: 1 }, with: { manual: true, command: 'touch tried; test -e ../well' } }\n");
    project.run("run t --yes").exits(1).says("rollout of t stopped");
    assert!(project.exists("web1/tried") && !project.exists("web2/tried"));
    project.ok("plan").never_says("rollout");
    project.write("well", "").ok("run t --yes");
    assert!(project.exists("web2/tried"));
}

#[test]
fn a_command_is_approved_once_and_leaves_only_history() {
    let project = fleet("resources:\n  f: { kind: machine.file, machine: web, with: { path: f, content: x } }\n");
    let shown = project.run("exec -m web --json -- 'echo x >>log'").exits(3).events();
    assert!(!project.exists("web1/log"));
    let approve = format!("--approve {}", shown.iter().find_map(|event| event["plan"]["digest"].as_str()).unwrap());
    project.run(&format!("exec -m web {approve} -- 'echo y >>log'")).exits(4);
    project.run(&format!("exec -m web -m lb {approve} -- 'echo x >>log'")).exits(4);
    project.ok(&format!("exec -m web {approve} -- 'echo x >>log'"));
    project.ok("history last").says("on web: echo x >>log").says("(exec)@web2").says("--approve");
    project.run(&format!("exec -m web {approve} -- 'echo x >>log'")).exits(4);
    assert_eq!([project.read("web1/log"), project.read("web2/log")], ["x\n"; 2]);
    assert!(!project.exists("lb/log") && !project.exists("web1/f"));
    project.ok("state list").never_says("exec");
    project.write("state.json", project.ok("state export").stdout).ok("state import state.json");
    assert_eq!(project.actions(), ["create f@web1", "create f@web2"]);
}

#[test]
fn output_is_grouped_and_one_failure_fails_the_run() {
    let project = fleet("");
    add_first(&project, "gone", "tags: [web]");
    let run = project
        .write("web1/ok", "")
        .run("exec -m web --yes -- 'seq 300; echo last >&2; test -e ok || exit 7'")
        .exits(1);
    let lines: String = (1..=300).map(|n| format!("  {n}\n")).collect();
    assert!(run.stdout.contains(&format!("web2: failed\n{lines}  last\n")), "{}", run.stdout);
    assert!(run.stdout.contains(&format!("s\n{lines}  last\n")), "{}", run.stdout);
    run.says("web1: ran in").says("exited with 7").says("cannot reach machine `gone`").says("1 applied, 2 failed");
    project.ok("state list").never_says("exec");
}

#[test]
fn arguments_stay_text_and_a_glob_leaves_this_machine_out() {
    let project = fleet("");
    project.ok("exec -m '*' --yes -- touch 'a b; $(touch c) ${{ env }}'");
    assert!(["web1", "lb"].iter().all(|dir| project.exists(&format!("{dir}/a b; $(touch c) ${{{{ env }}}}"))));
    assert!(!project.exists("lb/c") && !project.exists("a b; $(touch c) ${{ env }}"));
    project.ok(r#"exec -m local --yes -- printf 'a\033[2Jb'"#).never_says("\u{1b}");
    project.run("exec -m lb --yes -- ! false").exits(1).says("exited with 127");
    project.ok("exec -m lb --yes -- echo {a,b}").says("echo '{a,b}'");
    project.run("exec -m wbe --yes -- true").exits(1).says("did you mean `web`");
    add_first(&project, "web0", "when: false");
    project.run("exec -m web0 --yes -- true").exits(1).says("`-m web0` has no machine");
    project.run("exec --yes -- true").exits(1).says("--machine");
}

#[test]
fn a_policy_judges_a_command() {
    let project = fleet("policy: { frozen: [sh, -c, 'exit 1'] }\n");
    project.run("exec -m lb --yes -- touch ran").exits(3).says("policy `frozen` holds");
    assert!(!project.exists("lb/ran"));
}

#[test]
fn the_kind_behind_exec_cannot_be_declared() {
    fleet("resources:\n  e: { kind: machine.exec, with: { command: 'true' } }\n")
        .run("plan")
        .exits(1)
        .says("lectern exec");
}
