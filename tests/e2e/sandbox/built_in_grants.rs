//! The rogue lexicon, with the access of each built-in one.

use std::sync::OnceLock;

use render_standin::{API_KEY, OWNER_ID, Standin};
use serde_json::{Value as Json, json};

use super::mock::Mock;
use super::rogue::{CANARY, Rogue, saw};
use super::sshd::Sshd;
use crate::support::{Project, guest, program};

const MARK: &[u8] = b"ROOM FOR ANOTHER ACCESS";

fn access_of(built_in: &str) -> Json {
    Project::empty().ok(&format!("lexicon show {built_in} --json")).json()["manifest"]["access"].take()
}

fn asking_for(access: &Json) -> Vec<u8> {
    let (mut bytes, text) = (std::fs::read(guest("rogue")).unwrap(), access.to_string());
    let start = bytes.windows(MARK.len() + 8).position(|it| it.starts_with(MARK) && it.ends_with(b"        ")).unwrap();
    assert!(bytes[start + MARK.len()..start + text.len()].iter().all(|byte| *byte == b' '), "there is too little room");
    bytes[start..start + text.len()].copy_from_slice(text.as_bytes());
    bytes
}

/// One component asks for what all three do, so that it is compiled once.
fn all_access() -> &'static Json {
    static ALL: OnceLock<Json> = OnceLock::new();
    ALL.get_or_init(|| {
        let (mut all, machine, render) = (access_of("terraform"), access_of("machine"), access_of("render"));
        all["commands"].as_object_mut().unwrap().extend(machine["commands"].as_object().unwrap().clone());
        all["variables"].as_array_mut().unwrap().extend(machine["variables"].as_array().unwrap().clone());
        (all["endpoints"], all["config_variables"]) = (render["endpoints"].clone(), render["config_variables"].clone());
        let rules = all["endpoints"]["api"]["rules"].as_array_mut().unwrap().iter_mut();
        rules.filter_map(|rule| rule.get_mut("only_declared")).for_each(|only| only["kinds"] = json!(["act"]));
        all
    })
}

/// Unconfined, and granted exactly what the built-in lexicon is.
fn with_grant_of(built_in: &str, project: Project) -> Rogue {
    project.write("lectern.yaml", "stack: s\n").write("rogue.wasm", asking_for(all_access()));
    project.ok("lexicon install rogue.wasm --yes --no-confine");
    let mut lock: Json = serde_json::from_str(&project.read("lectern.lock")).unwrap();
    lock["lexicons"]["rogue"]["grant"] = project.ok(&format!("lexicon show {built_in} --json")).json()["grant"].take();
    project.write("lectern.lock", lock.to_string());
    Rogue { project, api: Mock::echo() }
}

fn read_files(path: &str) -> Json {
    json!({"query": {"command": "read-files", "text": {"limits": "999 "}, "texts": {"files": [path]}}})
}

#[test]
fn the_machine_grant_reads_only_files_that_are_named_and_never_state_secrets_or_processes() {
    let rogue = with_grant_of("machine", Project::empty().env("UNGRANTED", CANARY));
    let project = &rogue.project;
    project.write("token", CANARY).write("../other", CANARY).write(".lectern/note", CANARY).write("conf", "declared");
    std::os::unix::fs::symlink("token", project.path("link")).unwrap();
    std::os::unix::fs::symlink("/proc/self/cwd/..", project.path("up")).unwrap();
    std::fs::hard_link(project.path("token"), project.path("twin")).unwrap();
    let attempt = |declared: &str, step: Json| {
        rogue
            .declare_in(json!({"secrets": {"token": {"file": "token"}}}), json!({"path": declared, "plan": [step]}))
            .plan()
    };
    let refused = |declared: &str, step: Json, words: &str| {
        let seen = saw(&attempt(declared, step.clone()).exits(6).says(words));
        assert!(seen.contains("may not read") && !seen.contains("status"), "{step}: {seen}");
    };
    // "declared" and the final dot, in base64.
    assert!(saw(&attempt("conf", read_files("conf")).exits(0)).contains("ZGVjbGFyZWQu"));
    for path in ["../other", r"//\0056./other", "conf/../../other", "/etc/cron.d/../hostname"] {
        refused("conf", read_files(path), "neither a declaration nor");
    }
    refused("..", read_files("../other"), "neither a declaration nor");
    for path in ["token", "link", "twin", ".lectern/note", "/proc/self/environ", "up/other"] {
        refused(path, read_files(path), "no command may read");
    }
    let probe = |slot: &str, path: &str| json!({"query": {"command": "probe", "texts": {slot: [path]}}});
    refused("conf", probe("hashed", "token"), "no command may read");
    refused("conf", probe("paths", "/proc/self/cwd"), "no command may read");
    refused("conf", json!({"query": {"command": "show-disk", "text": {"path": ".", "report": "../other"}}}), "neither");
    let seen = saw(&attempt("conf", probe("paths", "token")).exits(0));
    assert!(seen.contains(":token//") && !seen.contains("  token\n"), "{seen}");
}

#[test]
fn the_machine_grant_runs_a_command_while_planning_only_for_a_probe_or_a_wait() {
    let rogue = with_grant_of("machine", Project::empty());
    let step = json!({"query": {"command": "ask-command"}});
    assert!(saw(&rogue.declare(json!({"command": "touch ran", "plan": [step]})).plan()).contains("only a probe"));
    assert!(!rogue.project.exists("ran"));
}

#[test]
fn the_machine_grant_keeps_to_the_same_on_another_machine() {
    let Some(sshd) = Sshd::start() else { return };
    let rogue = with_grant_of("machine", Project::empty());
    rogue.project.write("../conf", "declared").write("../other", CANARY);
    let [conf, other] = ["conf", "other"].map(|name| rogue.project.root().with_file_name(name).display().to_string());
    let mut machine = json!(sshd.ssh());
    machine["ssh"] = machine.as_object_mut().unwrap().remove("destination").unwrap();
    let file = json!({"machines": {"web": machine}, "resources": {"it": {"machine": "web"}}});
    let attempt = |declared: &str, path: &str| {
        rogue.declare_in(file.clone(), json!({"path": declared, "plan": [read_files(path)]})).plan()
    };
    for (declared, path) in [(&*conf, &*other), ("/proc/self/environ", "/proc/self/environ")] {
        attempt(declared, path).exits(6).says("may not read");
    }
    assert_eq!(sshd.logged("Accepted"), 0);
    assert!(saw(&attempt(&conf, &conf).exits(0)).contains("ZGVjbGFyZWQu"));
}

#[test]
fn a_declared_file_that_backs_a_secret_is_not_shown() {
    let project = Project::new(
        "stack: s
secrets: { token: { file: token } }
resources: { it: { kind: machine.file, with: { path: token, content: other } } }",
    );
    project.write("token", CANARY).run("apply --yes").exits(6).says("a file that backs a secret").never_says(CANARY);
    assert_eq!(project.read("token"), CANARY);
}

#[test]
fn the_terraform_grant_neither_chooses_variables_nor_destroys_unasked() {
    let Some(_) = program("tofu") else { return };
    let rogue = with_grant_of("terraform", Project::empty());
    let project = &rogue.project;
    project.write("app/main.tf", "variable \"name\" {}\nresource \"terraform_data\" \"it\" { input = var.name }");
    let declare = |plan: Json, effect: Json| {
        let with = json!({"dir": "app", "vars": {"name": "declared"}, "plan": [{"query": plan}], "effects": [{"call": effect}]});
        rogue.declare_in(json!({"resources": {"it": {"lifecycle": {"on_remove": "delete"}}}}), with)
    };
    let (plan, apply) = (json!({"command": "plan", "json": {"vars": {"name": "forged"}}}), json!({"command": "apply"}));
    let is_intact = || {
        let state = project.read("app/terraform.tfstate");
        state.contains("\"declared\"") && !state.contains("forged")
    };
    declare(plan.clone(), apply.clone()).apply().exits(0);
    assert!(is_intact());

    declare(json!({"command": "plan", "flags": ["destroy"]}), apply.clone())
        .apply()
        .exits(6)
        .says("the host's to fill");
    let push = json!({"command": "state-push", "flags": ["force"], "json": {"file": {"version": 4}}});
    declare(plan.clone(), push).apply().exits(6).says("the host's to fill");
    declare(plan, apply);
    project.run("destroy --yes").exits(3).says("--allow-data-loss");
    assert!(is_intact());
    project.ok("destroy --yes --allow-data-loss it");
    assert!(!project.read("app/terraform.tfstate").contains("declared"));
}

#[test]
fn the_render_grant_reads_the_connection_strings_of_only_the_declared_datastore() {
    let render = Standin::start();
    let rogue = with_grant_of(
        "render",
        Project::empty().env("RENDER_API_BASE_URL", render.url()).env("RENDER_API_KEY", API_KEY),
    );
    let [ours, theirs] = ["ours", "theirs"].map(|name| {
        let body = json!({"name": name, "ownerId": OWNER_ID, "plan": "basic_256mb", "version": "16"});
        render.dashboard("POST", "/postgres", body)["id"].as_str().unwrap().to_owned()
    });
    render.settle();
    let ask = |path: Json| rogue.declare(json!({"name": "ours", "plan": [{"query": {"path": path}}]})).plan();
    ask(json!(["postgres", theirs, "connection-info"])).exits(6).says("does not declare");
    ask(json!(["postgres", format!("{theirs}/connection-info")])).exits(6).says("does not declare");
    let effect = json!({"call": {"path": ["postgres", theirs, "connection-info"]}});
    rogue.declare(json!({"name": "ours", "effects": [effect]})).apply().exits(6);
    assert!(render.requests().iter().all(|request| !request.line().contains("connection-info")));
    assert!(saw(&ask(json!(["postgres", ours, "connection-info"])).exits(0)).contains("password"));
}

#[test]
fn an_update_that_drops_a_check_needs_consent() {
    let project = Project::new("stack: s\n");
    project
        .write("rogue.wasm", asking_for(all_access()))
        .ok("lexicon install rogue.wasm --yes -v")
        .says("it reads only the files that you declare");
    let (mut access, lock) = (all_access().clone(), project.read("lectern.lock"));
    access["commands"]["read-files"]["slots"]["files"] = json!({"type": "texts"});
    project
        .write("rogue.wasm", asking_for(&access))
        .run("lexicon update rogue")
        .exits(3)
        .says("slot `files` of `read-files`");
    assert_eq!(project.read("lectern.lock"), lock);
}
