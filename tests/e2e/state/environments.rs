//! Records in an environment that the project no longer declares.

use serde_json::{Value as Json, json};

use super::{Backend, Background, await_children, held_task, on_both_stores};
use crate::support::{Project, with_root};

on_both_stores!(
    adding_environments_warns_and_a_move_keeps_every_record_whole,
    a_move_onto_a_record_moves_nothing,
    a_move_waits_for_runs_in_either_environment,
    an_undeclared_environment_can_be_destroyed,
);

const RESOURCES: &str = "stack: shop
resources:
  seed: { kind: machine.task, with: { command: 'echo ran >> runs' } }
  made: { kind: machine.file, with: { path: made, content: x } }
  found: { kind: machine.file, with: { path: found, content: x } }
";

/// Applied without environments, and then given `prod`.
fn outgrown(backend: &Backend) -> Project {
    let project = backend.project(RESOURCES);
    project.write("found", "x").apply();
    declare(&project, "environments: { prod: {} }");
    project
}

fn declare(project: &Project, yaml: &str) {
    project.write("lectern.yaml", format!("{}\n{yaml}\n", project.read("lectern.yaml")));
}

fn addresses(project: &Project, environment: &str) -> Vec<String> {
    let list = project.ok(&format!("state list --env {environment}")).stdout;
    list.lines().map(|line| line.split(' ').next().unwrap().to_owned()).collect()
}

/// An environment's records and their supplements.
fn stored(project: &Project, environment: &str) -> Json {
    let export = project.ok("state export --env prod").json();
    let slots = export["environments"][environment].as_object().unwrap().values();
    json!([slots.map(|slot| &slot["record"]).collect::<Vec<_>>(), export["supplements"][environment]])
}

fn adding_environments_warns_and_a_move_keeps_every_record_whole(backend: &Backend) {
    let project = outgrown(backend);
    let advice = "lectern state mv --env default --to-env prod";
    project.ok("plan --env prod").says("keeps 3 records").says(advice);
    project.run("apply --env prod").exits(3).says(advice);
    project.ok("plan --env prod --format markdown").says("no longer declared");
    assert_eq!(project.ok("state list --env prod").says(advice).stdout, "");
    assert_eq!(addresses(&project, "default"), ["found", "made", "seed"]);
    project.ok("history --env default").says("apply");
    project.run("apply --yes --env default").exits(1).says("there is no environment `default`");
    project.run("state list --env prdo").exits(1).says("did you mean `prod`?");
    project.run("state mv --env default --to-env prdo").exits(1).says("did you mean `prod`?");
    project.run("state mv --env prod --to-env prod").exits(1).says("already");
    project.ok("state mv --env default --to-env prod --dry-run").says("Would move seed");

    // These records need no supplement, so a harmless one is added.
    let mut export = project.ok("state export --env default").json();
    (export["format"], export["supplements"]["default"]["seed"]["triggers"]) = (json!(2), json!({}));
    project.write("export", export.to_string()).ok("state import --force --env prod export");
    let before = stored(&project, "default");
    assert_eq!(before[1]["seed"]["triggers"], json!({}));
    let moved = project.ok("state mv --env default --to-env prod --json").json();
    assert_eq!((&moved["moved"][0]["to"], &moved["to_environment"]), (&json!("found"), &json!("prod")));
    assert_eq!(stored(&project, "prod"), before);
    assert!(addresses(&project, "default").is_empty());
    for environment in ["default", "prod"] {
        project.ok(&format!("history last --env {environment}")).says("from environment `default` to `prod`");
    }
    assert!(project.ok("plan --env prod --json").never_says("no longer declared").actions().is_empty());
    project.ok("apply --yes --env prod");
    project.ok("destroy --yes --env prod");
    assert!(project.read("runs") == "ran\n" && project.exists("found") && !project.exists("made"));
}

fn a_move_onto_a_record_moves_nothing(backend: &Backend) {
    let project = outgrown(backend);
    project.ok("apply --yes --env prod -r made").says("warning");
    project.ok("plan --env prod").never_says("--to-env prod");
    project.run("state mv --env default --to-env prod").exits(1).says("lectern state rm --env prod made");
    assert_eq!((addresses(&project, "default").len(), addresses(&project, "prod").len()), (3, 1));

    project.ok("state mv --env default --to-env prod 's*'");
    assert_eq!(addresses(&project, "prod"), ["made", "seed"]);
    project.ok("state rm --env prod made");
    project.ok("state mv --env default --to-env prod");
    project.ok("destroy --yes --env prod");
    assert!(!project.exists("made"));
}

fn a_move_waits_for_runs_in_either_environment(backend: &Backend) {
    let project = backend.project(&format!("{RESOURCES}{}environments: {{ a: {{}}, b: {{}} }}", held_task("slow")));
    project.ok("apply --yes --env a -r made");
    project.ok("apply --yes --env b -r seed");
    let run = Background::held_at(&project, "apply --yes --env b -r slow", "slow");
    project.run("state mv --env a --to-env b").exits(5).says(&run.holder());
    project.run("state mv --env b --to-env a seed").exits(5).says(&run.holder());
    assert_eq!(addresses(&project, "a"), ["made"]);

    run.kill();
    backend.await_disconnection();
    for args in ["--to-env a", "slow other"] {
        project.run(&format!("state mv --env b {args}")).exits(5).says("still working");
    }
    await_children(&project);
    project.ok("state mv --env b --to-env a");
    project.ok("state list --env a").says("unfinished");
}

fn an_undeclared_environment_can_be_destroyed(backend: &Backend) {
    let project = outgrown(backend);
    project.edit("lectern.yaml", "path: made", "path: '${{ vars.name }}'");
    project.edit("lectern.yaml", "prod: {}", "prod: { vars: { name: new } }").ok("apply --yes --env prod");
    project.run("destroy --yes --env default").exits(1).says("`--var`");
    project.run("plan --destroy --prune --env default").exits(1).says("there is no environment");
    project.ok("plan --destroy --env default --var name=new --out saved");
    project.ok("apply saved");
    assert!(!project.exists("made") && project.exists("new") && project.exists("found"));
    project.ok("plan --env prod").never_says("no longer declared");
}

#[test]
fn destroying_an_undeclared_environment_spares_what_another_holds() {
    let project = outgrown(&Backend::Sqlite);
    project.ok("apply --yes --env prod");
    project.run("destroy --yes --env default").exits(1).says("what made holds in environment `prod`");

    // Nor does a part of the file go with the whole.
    let line = "part: { kind: machine.line, with: { path: made, line: y } }";
    project.ok("state rm --env prod made");
    project.edit("lectern.yaml", "made: { kind: machine.file, with: { path: made, content: x } }", line);
    project.ok("apply --yes --env prod");
    project.run("destroy --yes --env default").exits(1).says("lectern state rm --env default made");

    project.ok("state rm --env default made");
    project.ok("destroy --yes --env default");
    assert_eq!(project.read("made"), "x\ny\n");
}

#[test]
fn an_environment_that_was_renamed_or_dropped_moves_the_same_way() {
    let project = Project::new(&format!("{RESOURCES}environments: {{ live: {{}} }}"));
    project.ok("apply --yes --env live");
    project.edit("lectern.yaml", "live", "prod").ok("plan --env prod").says("--env live --to-env prod");
    project.ok("state mv --env live --to-env prod");
    project.write("lectern.yaml", RESOURCES).ok("plan").says("--env prod --to-env default").never_says("`live`");
    project.ok("state mv --env prod --to-env default");
    project.assert_converged();
}

#[test]
fn a_removed_environment_is_not_destroyed_on_the_machine_that_the_defaults_name() {
    let project = Project::new(
        "stack: shop
vars: { host: one, unrelated: 1 }
locals: { dir: '${{ vars.host }}' }
environments: { prod: {}, staging: { vars: { host: two } } }
machines: { web: { container: { command: [env, -C, '${{ locals.dir }}'] } } }
resources: { conf: { kind: machine.file, machine: web, with: { path: conf, content: x } } }",
    );
    project.write("one/conf", "x").write("two/other", "").ok("apply --yes --env staging");
    project.edit("lectern.yaml", ", staging: { vars: { host: two } }", "");
    project.run("destroy --yes --env staging").exits(1).says("`vars.host`").never_says("unrelated");
    project.ok("destroy --yes --env staging --var host=two");
    assert!(project.exists("one/conf") && !project.exists("two/conf"));
}

#[test]
fn a_trigger_stays_owed_when_a_move_parts_it_from_its_target() {
    for (moved, owing) in [("conf", "a"), ("reload", "b")] {
        let project = super::small(&Backend::Sqlite);
        declare(&project, "environments: { a: {}, b: {} }");
        project.ok("apply --yes --env a");
        project.edit("lectern.yaml", "one", "two").ok("apply --yes --env a -r conf");
        project.ok(&format!("state mv --env a --to-env b {moved}"));
        assert_eq!(project.ok(&format!("state show reload --env {owing} --json")).json()["record"]["owed"], true);
    }
}

#[test]
fn records_do_not_move_to_an_environment_with_another_store() {
    let Some(server) = Backend::postgres() else { return };
    let project = Project::new(&format!("{RESOURCES}vars: {{ url: '' }}\nstate: {{ url: '${{{{ vars.url }}}}' }}"));
    project.apply();
    declare(&project, &format!("environments: {{ prod: {{ vars: {{ url: '{}' }} }} }}", server.url().unwrap()));
    project.run("state mv --env default --to-env prod").exits(1).says("within one store");
    assert_eq!(addresses(&project, "default").len(), 3);
}

#[test]
fn a_terraform_root_moves_with_its_record() {
    let yaml = "stack: shop
lexicons: { terraform: { config: { binary: tofu } } }
resources: { infra: { kind: terraform.root, with: { dir: infra } } }";
    let Some(project) = with_root(Project::new(yaml), "infra") else { return };
    project.apply();
    let state = project.read("infra/terraform.tfstate");
    declare(&project, "environments: { prod: {} }");
    project.run("plan --env prod").exits(1).says("already claimed").says("--to-env prod");
    project.ok("state mv --env default --to-env prod");
    assert!(project.ok("plan --env prod --json").actions().is_empty());
    assert_eq!(project.read("infra/terraform.tfstate"), state);
}
