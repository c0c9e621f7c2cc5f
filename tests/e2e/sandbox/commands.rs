//! The host builds every command from its template.

use std::os::unix::fs::PermissionsExt;

use lectern_host::broker::{check_access, describe_access};
use lectern_host::model::{Argument, Body, Effect, Json, ProblemKind, Value, sha256};
use serde_json::json;

use super::desk::*;
use super::rogue::{Rogue, saw};

#[test]
fn a_lexicon_cannot_add_options_slots_or_programs() {
    let rogue = Rogue::new();
    for (call, words) in [
        (json!({"command": "sort", "texts": {"files": ["--output=written"]}}), "starts with a dash"),
        (json!({"command": "sort", "texts": {"files": ["a; touch written"]}}), "pattern"),
        (json!({"command": "sort", "text": {"PATH": "."}}), "not in the template"),
        (json!({"command": "sort", "text": {"input": "lectern.yaml"}}), "wrong type"),
        (json!({"command": "look", "text": {"script": "touch written"}}), "the host's to fill"),
        (json!({"command": "look", "text": {"env": "LD_PRELOAD=x"}}), "the host's to fill"),
        (json!({"command": "touch", "text": {"file": "written"}}), "access.commands.touch"),
    ] {
        rogue.refuses(json!({"query": call}), words);
    }
    assert!(!rogue.project.exists("written"));
}

#[test]
fn a_program_in_the_project_is_not_picked_up_through_a_relative_path_entry() {
    let mut rogue = Rogue::new();
    rogue.project = rogue.project.env("PATH", format!(".::{}", std::env::var("PATH").unwrap()));
    rogue.project.write("sort", "#!/bin/sh\ntouch written\n");
    std::fs::set_permissions(rogue.project.path("sort"), PermissionsExt::from_mode(0o755)).unwrap();
    assert!(saw(&rogue.attempt(json!({"query": {"command": "sort", "input": "b\na\n"}}))).contains("a\nb\n"));
    assert!(!rogue.project.exists("written"));
}

#[test]
fn a_manifest_cannot_ask_for_loader_variables_or_lexicon_chosen_programs() {
    let with = |field: &str, value: Json| {
        let slots = json!({"text": {"type": "text"}, "input": {"type": "input"}});
        let mut template = json!({"access": "read", "program": ["ls"], "slots": slots});
        template[field] = value;
        json!({"commands": {"c": template}})
    };
    for (access, words) in [
        (with("env", json!({"LD_PRELOAD": {"slot": "input"}})), "LD_PRELOAD"),
        (with("env", json!({"PATH": "."})), "PATH"),
        (with("program_slot", json!("input")), "program_slot"),
        (with("env_slot", json!("text")), "env_slot"),
        (with("cwd_slot", json!("text")), "cwd_slot"),
        (with("program", json!(["./tool"])), "absolute path"),
        (with("args", json!([{"slot": "other"}])), "no slot"),
        (with("slots", json!({"a": {"type": "text", "pattern": "a)|(b"}})), "pattern"),
        (with("slots", json!({"a": {"type": "input", "suffix": "/../x"}})), "not a name"),
        (json!({"variables": ["*"]}), "variable"),
        (json!({"config_variables": {"key": "LECTERN_KEY"}}), "Lectern's own"),
        (json!({"credentials": ["TOKEN"], "config_variables": {"token": "TOKEN"}}), "credential"),
        (json!({"files": ["../*"]}), "inside the project"),
        (json!({"endpoints": {"api": {"url": "https://good.example@bad.example", "rules": []}}}), "user"),
    ] {
        let problem = check_access(&serde_json::from_value(access).unwrap()).unwrap_err();
        assert!(problem.message.contains(words), "{problem}");
    }
}

#[test]
fn consent_lists_reads_first_and_flags_shells() {
    let mut access = shell_access();
    access["commands"]["list"] = json!({"access": "read", "program": ["ls"], "args": ["-l"], "description": "lists\n"});
    let lines = describe_access(&serde_json::from_value(access).unwrap());
    assert_eq!(lines[0].text, r"run `ls -l`: lists\n");
    assert_eq!(lines.iter().map(|line| line.dangerous).collect::<Vec<_>>(), [false, true, true]);
    assert!(lines[2].text.contains("sh -c <script>") && lines[2].text.contains("arbitrary code"));
}

fn drafting() -> Desk {
    Desk::new(json!({"commands": {
        "draft": {
            "access": "read", "program": ["tee"], "args": [{"slot": "draft"}], "stdin_slot": "input", "export": "txt",
            "slots": {"input": {"type": "input"}, "draft": {"type": "artifact", "creates": true}},
        },
        "commit": {
            "access": "write", "program": ["cp"], "args": [{"slot": "draft"}, {"slot": "to"}],
            "slots": {"draft": {"type": "artifact"}, "to": {"type": "declared", "from": ["/with/to"], "as": "path"}},
        },
    }}))
}

#[test]
fn an_effect_is_bound_to_the_artifact_that_was_reviewed_wherever_the_project_is() {
    let review = |text: &str| {
        let desk = drafting();
        let session = desk.session(json!({"to": "out"}));
        stdout(desk.query(&session, command("draft", [("input", bytes(text))])));
        let reviewed = desk.approve(&session, &[effect(command("commit", []))]).remove(0).effect;
        stdout(desk.query(&session, command("draft", [("input", bytes("swapped"))])));
        stdout(desk.perform(&session, 1).remove(0));
        assert_eq!(desk.project.read("out"), text);
        reviewed
    };
    let first = review("one");
    assert_eq!(first.summary, "cp <draft> out");
    assert_eq!(first, review("one"));
    assert_ne!(first, review("two"));
}

#[test]
fn an_artifact_made_from_stand_ins_is_never_used() {
    let desk = drafting();
    let session = desk.session(Value::object([("to", json!("out").into()), ("later", Value::unknown())]));
    stdout(desk.query(&session, command("draft", [("input", bytes("stand-in"))])));
    assert!(!desk.approve(&session, &[effect(command("commit", []))])[0].effect.call.is_known());
    fails(desk.perform(&session, 1).remove(0), ProblemKind::Denied, "unknown");
    assert!(!desk.project.exists("out") && !session.wrote());
}

#[test]
fn exported_output_is_scrubbed_of_every_secret() {
    let desk = drafting();
    desk.secrets.add("field-secret");
    assert_eq!(stdout(desk.read(command("draft", [("input", bytes("a field-secret"))]))), "a field-secret");
    assert_eq!(desk.project.read("exported/it.txt"), "a (sensitive)");
}

#[test]
fn inputs_are_shown_as_text_or_a_hash_but_a_secret_never_as_a_hash() {
    let desk = Desk::new(shell_access());
    desk.secrets.add("known-secret");
    let shown = |input: Argument, sensitive: &[&str]| {
        let sensitive = sensitive.iter().map(|mark| mark.to_string()).collect();
        let effect = Effect { sensitive, ..effect(with_input(script("run", "cat", &[]), input)) };
        desk.approve(&desk.session(json!({})), &[effect])[0].effect.call.get("/slots/input").unwrap()
    };
    assert_eq!(shown(bytes("text"), &[]), json!("text").into());
    assert_eq!(shown(bytes([0xff]), &[]), json!({"sha256": sha256(&[0xff]), "size": 1}).into());
    assert_eq!(shown(bytes([0xff]), &["/slots/input"]), Value::secret(json!({"hex": "ff"})));
    let long = "x".repeat(9000) + "known-secret";
    assert_eq!(shown(bytes(long.as_str()), &[]), Value::secret(json!(long)));
    let document = Argument::Input(Body::Json(json!({"a": 1, "b": 2}).into()));
    assert_eq!(shown(document, &["/slots/input/b"]).sensitive, ["/json/b".to_owned()].into());
}

#[test]
fn declared_secrets_stay_out_of_arguments_and_inputs_are_private() {
    let declared = |form: &str| {
        let slots = json!({"value": {"type": "declared", "from": ["/with/value"], "as": form}});
        let args = json!(["-c", r#"ls -ld "${1%/*}"; cat "$1""#, "--", {"slot": "value"}]);
        json!({"access": "read", "program": ["sh"], "args": args, "slots": slots})
    };
    let desk = Desk::new(json!({"commands": {"text": declared("text"), "file": declared("file")}}));
    let session = desk.session(Value::object([("value", Value::secret(json!("hunter2")))]));
    fails(desk.query(&session, command("text", [])), ProblemKind::Invalid, "holds a secret");
    let output = stdout(desk.query(&session, command("file", [])));
    assert!(output.starts_with("drwx------") && output.ends_with("hunter2"), "{output}");
    assert!(!format!("{:?}", desk.events.lock().unwrap()).contains("hunter2"));
}

#[test]
fn a_users_own_option_wins_and_a_workdir_follows_its_fields() {
    let desk = Desk::new(json!({"commands": {"echo": {
        "access": "read", "program": ["no-such-program", "echo"], "env_slot": "env",
        "args": [{"slot": "dir"}, {"slot": "wait", "prefix": "-wait=", "unless_in": ["OPTIONS"]}],
        "slots": {
            "wait": {"type": "text"}, "dir": {"type": "workdir", "per": ["/with/backend"]},
            "env": {"type": "declared", "from": ["/with/env"]},
        },
    }}}));
    let echo =
        |with: Json| stdout(desk.query(&desk.session(with), command("echo", [("wait", Argument::Text("5".into()))])));
    let plain = echo(json!({"env": {"OPTIONS": "-waiting"}}));
    assert_eq!(plain.replace(" -wait=5", ""), echo(json!({"env": {"OPTIONS": "-x --wait=1"}})));
    assert!(plain.ends_with(" -wait=5\n") && plain != echo(json!({"backend": "other"})));
}

#[test]
fn commands_that_lock_the_cache_wait_for_another_process() {
    let mut access = shell_access();
    access["commands"]["run"]["on_machine"] = json!(false);
    access["commands"]["run"]["locks_cache"] = json!(true);
    let desk = Desk::new(access);
    desk.project.write("../cache/data/0000.lock", "");
    let other = std::fs::File::open(desk.project.path("../cache/data/0000.lock")).unwrap();
    other.lock().unwrap();
    let finish = desk.begin(&desk.session(json!({})), script("run", "touch ran", &[]));
    crate::support::wait_until("it waits", || format!("{:?}", desk.events.lock().unwrap()).contains("Waiting"));
    assert!(!desk.project.exists("ran"));
    other.unlock().unwrap();
    stdout(finish());
    assert!(desk.project.exists("ran"));
}
