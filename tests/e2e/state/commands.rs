use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{Backend, SECRET, last_run, on_both_stores, recorded, small, steps};
use crate::support::{Project, guest};

on_both_stores!(
    list_and_show_tell_what_is_recorded,
    rm_forgets_and_touches_nothing,
    mv_renames_an_id_with_all_of_its_instances,
    history_holds_runs_approvals_journal_and_calls,
    import_refuses_to_clobber_and_never_revives_an_approval,
    a_bad_export_changes_nothing,
);

fn list_and_show_tell_what_is_recorded(backend: &Backend) {
    let project = small(backend);
    assert_eq!(project.ok("state list").stdout, "");
    project.apply();
    assert_eq!(project.ok("state list").stdout, "conf    machine.file\nlogin   machine.file\nreload  machine.task\n");
    assert_eq!(project.ok("state list 'lo*'").stdout, "login  machine.file\n");
    project.ok("state show login").says("out/login").says("(sensitive)").never_says(SECRET);
    let shown = project.ok("state show conf --json").json();
    assert_eq!((&shown["record"]["kind"], &shown["record"]["created"]), (&json!("machine.file"), &json!(true)));
    project.run("state show cnof").exits(1).says("did you mean `conf`?");
    project.run("state show '*'").exits(1).says("names 3 records");
}

fn rm_forgets_and_touches_nothing(backend: &Backend) {
    let project = small(backend);
    project.apply();
    project.ok("state rm login --dry-run").says("Would forget login");
    project.run("state rm login nothing").exits(1).says("no record of `nothing`");
    assert_eq!(recorded(&project), ["conf", "login", "reload"]);

    assert_eq!(project.ok("state rm login --json").json()["removed"], json!(["login"]));
    assert_eq!(recorded(&project), ["conf", "reload"]);
    let run = last_run(&project);
    assert_eq!((&run["command"], steps(&run, "login")), (&json!("state rm"), vec!["bookkeeping"]));
    project.ok("destroy --yes");
    assert!(project.read("out/login") == SECRET && !project.exists("out/conf"));
}

fn mv_renames_an_id_with_all_of_its_instances(backend: &Backend) {
    let project = backend.project(
        "stack: shop\nresources:
  seed: { kind: machine.task, for_each: [a, b], with: { command: 'echo ran >> log' } }
  seeds: { kind: machine.task, depends_on: [seed], with: { command: 'true' } }",
    );
    project.apply();
    project.run("state mv seed[a] seeds").exits(1).says("already has a record of `seeds`");
    project.run("state mv seeds 'no good'").exits(1).says("is not an address");
    project.run("state mv see sow").exits(1).says("no record of `see`");
    project.ok("state mv seed sow").says("Moved seed[b] to sow[b]");
    assert_eq!(recorded(&project), ["seeds", "sow[a]", "sow[b]"]);
    assert_eq!(project.ok("state show seeds --json").json()["record"]["upstream"], json!(["sow"]));

    project.edit("lectern.yaml", "seed:", "sow:").edit("lectern.yaml", "[seed]", "[sow]");
    project.assert_converged();
    project.ok("state mv sow[a] app[eu].sow[a.b]@web1");
    let record = &project.ok("state show app --json").json()["record"];
    assert_eq!((&record["id"], &record["machine"]), (&json!("app[eu].sow"), &json!("web1")));
}

fn history_holds_runs_approvals_journal_and_calls(backend: &Backend) {
    let project = small(backend);
    project.ok("history").says("No runs yet");
    let digest = project.plan()["digest"].as_str().unwrap().to_owned();
    project.ok(&format!("apply --approve {digest}"));
    let run = last_run(&project);
    assert_eq!(run["approvals"], json!([{"digest": digest, "by": "--approve"}]));
    assert_eq!(steps(&run, "conf"), ["intent", "applied"]);
    let calls = run["calls"].as_array().unwrap();
    for access in ["read", "write"] {
        assert!(calls.iter().any(|c| c["address"] == "conf" && c["access"] == access && c["allowed"] == true), "{run}");
    }

    project.edit("lectern.yaml", "cat out/conf >> reloads", "exit 9").run("apply --yes").exits(1);
    project.ok("history").says("exit 0, 3 applied").says("exit 1, 1 failed").says("(--approve)");
    let runs = project.ok("history --json").never_says(SECRET).json();
    assert_eq!(runs["runs"][1], run);
    project.ok("history -n 1").never_says("(--approve)");
    let id = run["id"].as_str().unwrap();
    project.ok(&format!("history {}", &id[..8])).says(&digest).says("intent").says("allowed").never_says(SECRET);
    project.run("history zzz").exits(1).says("no run's id starts with `zzz`");
}

fn import_refuses_to_clobber_and_never_revives_an_approval(backend: &Backend) {
    let project = small(backend);
    project.apply();
    project.ok("state export --out backup.json").says("holds the key");
    assert_eq!(project.path("backup.json").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!project.read("backup.json").contains(SECRET));
    project.edit("lectern.yaml", "cat out/conf", "echo again").ok("plan --out used.plan");
    project.ok("apply used.plan");

    project.run("state import backup.json").exits(1).says("--force");
    project.assert_converged();
    project.ok("state import backup.json --force").says("Imported 3 records");
    assert_eq!(steps(&last_run(&project), "reload"), ["bookkeeping"]);
    assert_eq!(project.actions().len(), 1);
    project.run("apply used.plan").exits(4);
    assert_eq!(project.read("reloads"), "one\nagain\n");
}

fn a_bad_export_changes_nothing(backend: &Backend) {
    let project = small(backend);
    project.apply();
    let good = project.ok("state export").stdout;
    for (bad, complaint) in [
        (String::new(), "is not an export"),
        (good[..good.len() / 2].into(), "is not an export"),
        (project.ok("plan --json").stdout, "is not an export"),
        (good.replacen("\"format\": ", "\"format\": 9", 1), "upgrade Lectern"),
        (good.replacen("\"stack\": \"shop\"", "\"stack\": \"blog\"", 1), "of the stack `blog`"),
        (good.replacen("\"kind\": \"machine.task\"", "\"kind\": \"\"", 1), "has no kind"),
    ] {
        project.write("bad.json", bad).run("state import bad.json --force").exits(1).says(complaint);
    }
    assert_eq!(project.ok("state export").stdout, good);
}

#[test]
fn history_holds_a_denied_call() {
    let project = Project::new("stack: shop");
    project.write("rogue.wasm", std::fs::read(guest("rogue")).unwrap()).ok("lexicon install rogue.wasm --yes");
    let it = json!({"kind": "rogue.act", "with": {"plan": [{"read": "private.txt"}]}});
    project
        .write("private.txt", "mine")
        .write("lectern.yaml", json!({"stack": "shop", "resources": {"it": it}}).to_string());
    project.run("apply --yes").exits(6);
    let run = last_run(&project);
    assert_eq!((&run["summary"]["exit_code"], &run["calls"][0]["allowed"]), (&json!(6), &json!(false)));
    project.ok("history last").says("denied").says("private.txt");
}

#[test]
fn an_export_without_the_key_says_so_on_import() {
    let (source, target) = (small(&Backend::Sqlite), small(&Backend::Sqlite));
    source.apply();
    let key = source.ok("state export").json()["key"].as_str().unwrap().to_owned();
    target.write("export.json", source.ok("state export --without-key").never_says(&key).stdout);
    let mut import = target.command("state import -");
    import.stdin(std::fs::File::open(target.path("export.json")).unwrap());
    crate::support::Run::from(import.output().unwrap()).exits(0).says("another key");
    assert_eq!(recorded(&target), recorded(&source));
}

#[test]
fn lectern_key_is_never_stored_or_exported() {
    let project = small(&Backend::Sqlite).env("LECTERN_KEY", "the-team-key");
    project.apply();
    project.ok("state export --out export.json");
    let stored =
        [project.path("export.json"), project.path(".lectern/state.db")].map(|file| std::fs::read(file).unwrap());
    let stored = String::from_utf8_lossy(&stored.concat()).into_owned();
    assert!(stored.contains("out/login") && !stored.contains("the-team-key") && !stored.contains(SECRET));
    project.ok("state import export.json --force").never_says("another key");
    project.env("LECTERN_KEY", "").ok("state import export.json --force").says("another key");
}

#[test]
fn state_commands_work_while_a_lexicon_and_a_resource_are_broken() {
    let project = small(&Backend::Sqlite);
    project.apply();
    project.edit("lectern.yaml", "machine.task", "gone.task").edit("lectern.yaml", "secrets.token", "no.such");
    project.run("plan").exits(1);
    project.ok("state rm reload");
    assert_eq!(recorded(&project), ["conf", "login"]);
}

#[test]
fn state_commands_need_the_environment_once_there_are_any() {
    let project = Project::new("stack: shop\nenvironments: { prod: {}, staging: {} }\nresources: {}");
    project.run("state list").exits(1).says("--env");
    project.run("history --env prdo").exits(1).says("prod");
    project.ok("state list --env prod");
}
