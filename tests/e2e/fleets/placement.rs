//! `once` and `run_on`.

use super::{add_first, drop_machine, fleet};
use crate::support::Project;

const MIGRATION: &str = "defaults: { machine: web }
vars: { version: 1 }
resources:
  code: { kind: machine.file, with: { path: code, content: '${{ vars.version }}' } }
  migrate:
    kind: machine.task
    once: true
    depends_on: [code]
    with: { command: 'echo $(basename $PWD) $(cat ../web[12]/code) ${{ vars.version }} >>../migrations' }
  restart: { kind: machine.task, triggers: [migrate], with: { command: 'wc -l <../migrations >>restarts' } }
";

#[test]
fn what_runs_once_does_so_after_all_machines_and_before_them() {
    let project = fleet(MIGRATION);
    assert_eq!(
        project.actions(),
        ["create code@web1", "create code@web2", "run migrate", "run restart@web1", "run restart@web2"]
    );
    project.apply();
    project.ok("apply --yes --var version=2");
    assert_eq!(project.read("migrations"), "web2 11 1\nweb2 22 2\n");
    assert_eq!([project.read("web1/restarts"), project.read("web2/restarts")], ["1\n2\n"; 2]);
}

#[test]
fn machines_come_and_go_without_a_second_run() {
    let project = fleet(MIGRATION);
    project.apply();
    add_first(&project, "web0", "tags: [web]");
    project.apply();
    project.edit("lectern.yaml", "web2] }, tags", "web2] }, identity: rebuilt, tags").apply();
    drop_machine(&project, "web2");
    project.apply();
    project.assert_converged();
    assert_eq!(project.read("migrations"), "web2 11 1\n");
    project.ok("apply --yes --var version=2");
    assert_eq!(project.read("migrations"), "web2 11 1\nweb0 21 2\n");
}

#[test]
fn an_object_made_once_stays_on_its_machine_until_that_leaves_the_group() {
    let project = fleet(
        "resources:
  job: { kind: machine.file, machine: web, once: true, with: { path: job, content: '${{ machine.name }}' } }
  note: { kind: machine.file, machine: web1, with: { path: note, content: '${{ job.path }}' } }\n",
    );
    project.apply();
    add_first(&project, "web0", "tags: [web]");
    project.assert_converged();
    project.ok("state mv job cron");
    project.edit("lectern.yaml", "  job:", "  cron:").edit("lectern.yaml", "job.path", "cron.path").assert_converged();

    project.write("web0/job", "web0");
    project.edit("lectern.yaml", "web2] }, tags: [web]", "web2] }, tags: [idle]").apply();
    assert!(!project.exists("web2/job"));
    project.ok("destroy --yes");
    assert_eq!(project.read("web0/job"), "web0", "it was found there, not made");
}

#[test]
fn once_follows_its_machine_through_a_list_that_shifts() {
    let project = fleet(
        "  node:
    for_each: [{ dir: web0 }, { dir: lb2 }]
    container: { command: [env, -C, '${{ each.value.dir }}'] }
resources:
  job: { kind: machine.file, machine: node, once: true, with: { path: job, content: x } }\n",
    );
    project.apply();
    project.edit("lectern.yaml", "[{ dir: web0 }, { dir: lb2 }]", "[{ dir: lb2 }, { dir: web0 }]").apply();
    project.assert_converged();
    assert!(project.exists("web0/job") && !project.exists("lb2/job"));
    project.ok("destroy --yes");
    assert!(!project.exists("web0/job"));
}

#[test]
fn turning_once_on_or_off_repeats_nothing() {
    let project = fleet(
        "defaults: { machine: web }
resources:
  code: { kind: machine.file, with: { path: code, content: one } }
  migrate: { kind: machine.task, once: false, triggers: [code], with: { command: 'basename $PWD >>../log' } }\n",
    );
    let runs = |machine: &str| project.read("log").matches(machine).count();
    project.apply();
    add_first(&project, "web0", "tags: [idle]");
    project.edit("lectern.yaml", "once: false", "once: true");
    assert_eq!(project.actions(), ["forget migrate@web1", "move migrate"]);
    project.apply();
    project.assert_converged();
    project.edit("lectern.yaml", "once: true", "once: false").ok("plan --out plan.json");
    project.ok("apply plan.json --part 1.1");
    project.ok("apply plan.json --part 1.2");
    project.assert_converged();
    assert_eq!([runs("web2"), runs("web1")], [1, 2], "web1 has no record left, and web2 has");

    project.edit("lectern.yaml", "once: false", "once: true").edit("lectern.yaml", "[idle]", "[web]").apply();
    assert_eq!([runs("web0"), runs("web2")], [0, 2], "the new machine's code sets it off, where it has run before");
}

#[test]
fn what_runs_elsewhere_follows_its_member_through_a_list_that_shifts() {
    let project = fleet(
        "  node:
    for_each: [{ dir: web0 }, { dir: lb2 }]
    container: { command: [env, -C, '${{ each.value.dir }}'] }
    vars: { dir: '${{ each.value.dir }}' }
defaults: { machine: node }
resources:
  line: { kind: machine.line, run_on: lb, with: { path: backends, line: '${{ machine.vars.dir }}' } }
  greet: { kind: machine.task, run_on: lb, with: { command: 'echo ${{ machine.vars.dir }} >>log' } }\n",
    );
    project.apply();
    project.edit("lectern.yaml", "{ dir: web0 }, ", "").apply();
    project.assert_converged();
    assert_eq!(project.read("lb/backends"), "lb2\n");
    assert_eq!(project.read("lb/log").matches("lb2").count(), 1);
}

#[test]
fn a_renamed_machine_keeps_all_that_is_on_it_or_for_it() {
    let project = fleet(
        "defaults: { machine: web }
resources:
  app: { kind: machine.file, with: { path: app, content: x } }
  job: { kind: machine.file, once: true, with: { path: job, content: x } }
  greet: { kind: machine.task, run_on: lb, with: { command: 'echo hello >>log' } }\n",
    );
    project.apply();
    project.run("state mv @web2 @web1").exits(1).says("already has a record of `app@web1`");
    project.run("state mv @web2 @local").exits(1).says("other than `local`");
    project.run("state mv @web @app").exits(1).says("no record on machine `web`");
    project.edit("lectern.yaml", "  web2:", "  app2:").edit("lectern.yaml", "  lb:", "  proxy:");
    project.edit("lectern.yaml", "run_on: lb", "run_on: proxy");
    project.ok("state mv @web2 @app2").says("Moved greet@web2 to greet@app2").says("Moved job to @app2");
    project.ok("state mv @lb @proxy");
    project.assert_converged();
    project.ok("destroy --yes");
    assert!(!project.exists("web2/job") && !project.exists("web2/app"));
}

fn balanced() -> Project {
    fleet("defaults: { machine: web }
resources:
  app: { kind: machine.file, with: { path: 'app${{ machine.vars.port }}', content: x } }
  enlist:
    kind: machine.line
    run_on: lb
    with: { path: backends, line: '${{ machine.name }} ${{ app.path }}' }
  announce: { kind: machine.task, run_on: local, triggers: [app], with: { command: 'echo ${{ machine.name }} >>announced' } }\n")
}

#[test]
fn a_resource_runs_on_another_machine_for_each_member() {
    let project = balanced();
    project.write("lb/backends", "").ok("apply --yes -m web1");
    assert_eq!([project.read("lb/backends"), project.read("announced")], ["web1 app81\n", "web1\n"]);
    project.apply();
    project.write("web2/app82", "tampered").apply();
    assert_eq!(project.read("announced"), "web1\nweb2\nweb2\n");
    assert!(!project.exists("web1/backends"));

    drop_machine(&project, "web1");
    project.apply();
    assert_eq!(project.read("lb/backends"), "web2 app82\n");
    project.ok("destroy --yes -m web2");
    assert_eq!(project.read("lb/backends"), "");
}

#[test]
fn another_run_on_moves_what_was_made() {
    let project = balanced();
    project.write("lb/backends", "").write("lb2/backends", "web1 app81\n").apply();
    add_first(&project, "lb2", "");
    project
        .edit("lectern.yaml", "run_on: lb\n", "run_on: lb2\n")
        .ok("plan --out plan.json")
        .says("enlist@web2 (machine.line) will be created\n      # on machine lb2\n")
        .says("enlist[~old]@web2 (machine.line) will be deleted\n      # on machine lb\n");
    project.ok("apply plan.json");
    project.assert_converged();
    assert_eq!([project.read("lb/backends"), project.read("lb2/backends")], ["", "web1 app81\nweb2 app82\n"]);
    project.ok("destroy --yes");
    assert_eq!(project.read("lb2/backends"), "web1 app81\n");
}

#[test]
fn a_rollout_counts_members_and_not_the_machine_that_serves_them() {
    let project = fleet("defaults: { machine: web }
resources:
  drain: { kind: machine.task, run_on: lb, rollout: { serial: 1 }, with: { command: 'echo drain ${{ machine.name }} >>../log' } }
  deploy: { kind: machine.task, depends_on: [drain], with: { command: 'echo deploy ${{ machine.name }} >>../log' } }\n");
    project.apply();
    assert_eq!(project.read("log"), "drain web1\ndeploy web1\ndrain web2\ndeploy web2\n");
}

#[test]
fn once_and_run_on_go_together_and_may_be_computed() {
    let project = fleet("resources:
  t: { kind: machine.task, machine: web, once: true, run_on: '${{ groups.front[0] }}', with: { command: 'echo ${{ machine.name }} >>once' } }
  peer:
    kind: machine.file
    machine: web
    run_on: \"${{ groups.web | reject('eq', machine.name) | first }}\"
    with: { path: 'from-${{ machine.name }}', content: x }\n");
    project.apply();
    assert!(project.exists("web1/from-web2") && project.exists("web2/from-web1"));
    add_first(&project, "web0", "tags: [web]");
    project.apply();
    assert_eq!(project.read("lb/once"), "web2\n");
}

#[test]
fn mistakes_are_named() {
    for (resource, message) in [
        ("kind: machine.task, run_on: web, with: { command: x }", "`run_on` takes one machine"),
        ("kind: machine.task, run_on: bl, with: { command: x }", "no machine or tag `bl`"),
        ("kind: machine.task, run_on: , with: { command: x }", "a name or a list of names"),
        ("kind: machine.task, run_on: [bl], with: { command: x }", "no machine or tag `bl`"),
        ("kind: machine.task, run_once: true, with: { command: x }", "did you mean `once`?"),
        ("kind: machine.task, once: yes, with: { command: x }", "`true` or `false`"),
        ("kind: terraform.root, once: true, with: { dir: lb }", "takes no `once`"),
    ] {
        let run = fleet(&format!("resources:\n  r: {{ {resource} }}\n")).run("validate");
        let printed = run.exits(1).says(message).says("lectern.yaml:7").all();
        assert_eq!(printed.matches("error: ").count(), 1, "{printed}");
    }
}
