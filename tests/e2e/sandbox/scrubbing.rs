//! Hiding a credential never changes data.

use lectern_host::model::{ProblemKind, Value};
use serde_json::{Value as Json, json};

use super::desk::{effect, fails, script, stdout};
use super::mock::{self, Mock};
use super::rogue::{KEY, Rogue, saw};
use super::transports::on_every_transport;
use crate::support::Project;

const WORD: &str = "the credential in `ROGUE_KEY` is a common word";

/// Its API takes `key`, and gives `body` for every request.
fn answering(key: &str, body: impl ToString) -> Rogue {
    let body = body.to_string();
    let mut rogue = Rogue::with_api(Mock::new(move |_, _| mock::ok(&body)));
    rogue.project = rogue.project.env("ROGUE_KEY", key);
    rogue
}

fn holding_the_key() -> Rogue {
    answering(KEY, json!({"id": "t1", "text": format!("key={KEY}")}))
}

fn get() -> Json {
    json!({"query": {"path": ["things"]}})
}

fn only_listed(rogue: &Rogue) -> bool {
    rogue.api.lines().iter().all(|line| line == "GET /v1/things")
}

#[test]
fn a_common_word_leaves_the_structure_of_a_reply_alone() {
    let body = r#"{"root": {"root_id": "chroot", "auth": "bearer root"}}"#;
    let seen = saw(&answering("root", body).attempt(get()).exits(0));
    let scrubbed = body.replace("bearer root", "bearer (sensitive)");
    assert!(
        seen.contains(&scrubbed) && seen.contains(&format!("\"content-length\", \"{}\"", scrubbed.len())),
        "{seen}"
    );
}

#[test]
fn a_reply_that_scrubbing_would_change_is_withheld_with_the_cause() {
    let pair = r#"{"user":"a1"}"#;
    for (key, body, place) in [
        ("root", r#"{"mark": "m1", "owner": "root"}"#.to_owned(), "as a whole value"),
        ("root", "m1 root 644\n".to_owned(), "that is not JSON"),
        ("5432", r#"{"mark": "m1", "port": 5432}"#.to_owned(), "as a number"),
        (KEY, json!({"mark": "m1", KEY: 1}).to_string(), "as part of a key"),
        (pair, format!(r#"{{"mark": "m1", "login": {pair}}}"#), "as part of its syntax"),
        (KEY, "m1 cm9ndWUtYXBpLWtleS01MWM3ZTA=\n".to_owned(), "in base64"),
        (KEY, "m1 cm9ndWUtYXBpLWtl\neS01MWM3ZTA=\n".to_owned(), "in base64"),
    ] {
        let run = answering(key, &body).attempt(get()).exits(1).says("`ROGUE_KEY`").says(place);
        assert!(!saw(&run).contains("m1"), "{body}");
    }
}

#[test]
fn a_common_word_that_the_project_also_uses_is_not_compared_with_its_placeholder() {
    let rogue = answering("test", json!([{"name": "my test"}]));
    rogue.attempt(get()).exits(0);
    rogue.declare(json!({"title": "my test", "plan": [get()]})).plan().exits(1).says(WORD).says("cannot be compared");
    rogue.project.write("public/name", "my test");
    rogue.declare(json!({"plan": [get(), {"read": "public/name"}]})).plan().exits(1).says("cannot be compared");
}

#[test]
fn a_placeholder_is_never_sent_claimed_or_recorded() {
    let rogue = holding_the_key();
    for to in ["effect", "encoded_effect", "query", "claim", "record"] {
        rogue.declare(json!({"copy": to})).apply().exits(1).says("`ROGUE_KEY` was hidden in a reply").never_says(KEY);
        assert!(only_listed(&rogue), "{to}");
        rogue.project.ok("state export").never_says("key=");
    }
}

#[test]
fn the_placeholders_text_is_ordinary_where_nothing_was_scrubbed() {
    let rogue = answering(KEY, json!({"text": "(sensitive)"}));
    rogue.declare(json!({"copy": "effect"})).apply().exits(0);
    assert_eq!(rogue.api.requests().pop().unwrap().body, r#"{"text":"(sensitive)"}"#);
}

#[test]
fn a_placeholder_does_not_fill_a_gap() {
    let rogue = holding_the_key();
    let put =
        json!({"call": {"method": "PUT", "path": ["things", "t1"], "body": {}}, "fill": [["/body/text", 0, "/text"]]});
    let effects = json!([{"call": {"method": "POST", "path": ["things"]}}, put]);
    rogue.declare(json!({"effects": effects})).apply().exits(1).says("`ROGUE_KEY` was hidden in a reply");
    assert_eq!(rogue.api.lines(), ["POST /v1/things"]);
}

#[test]
fn a_refused_record_keeps_the_id_of_what_was_made() {
    let rogue = holding_the_key();
    rogue.declare(json!({"copy": "record_of_reply"})).apply().exits(1).says("the resource's record would hold");
    rogue.project.ok("state export").says("\"t1\"").never_says("key=");
}

#[test]
fn a_scrubbed_value_is_marked_in_a_plan_and_unknown_as_an_output() {
    let rogue = holding_the_key();
    let plan = rogue.declare(json!({"copy": "entry"})).project.plan();
    assert_eq!(plan["changes"][0]["entries"][1]["before"]["sensitive"], json!(["/text"]));

    let file = |output: &str| {
        let with = json!({"path": output, "content": format!("${{{{ it.{output} }}}}")});
        json!({"kind": "machine.file", "with": with})
    };
    rogue.declare_in(json!({"resources": {"a": file("id"), "b": file("text")}}), json!({"copy": "output"}));
    rogue.apply().exits(3).says("the output `text` holds a credential, that in `ROGUE_KEY`");
    assert!(rogue.project.read("id") == "t1" && !rogue.project.exists("text"));

    let rogue = answering("test", json!({"text": "a test"}));
    for to in ["entry", "output"] {
        rogue.declare(json!({"copy": to})).plan().exits(1).says(WORD);
    }
}

#[test]
fn a_keyed_digest_is_never_sent() {
    let rogue = answering(KEY, json!({"text": "given-once"}));
    rogue.declare(json!({"copy": "record_then_effect"})).apply().exits(0);
    rogue.apply().exits(1).says("the keyed digest of a secret");
    assert!(only_listed(&rogue));
}

#[test]
fn a_secret_that_is_a_common_word_does_not_spoil_a_record() {
    let mut rogue = answering(KEY, json!({"text": "text-1"}));
    rogue.project = rogue.project.env("UNRELATED", "text");
    rogue.declare_in(json!({"secrets": {"other": {"env": "UNRELATED"}}}), json!({"copy": "record"})).apply().exits(0);
    rogue.project.ok("state export").says("\"text-1\"");
}

#[test]
fn a_commands_output_is_withheld_from_a_read_and_scrubbed_for_a_write() {
    on_every_transport(|desk| {
        let session =
            || desk.session(Value::object([("env", Value::object([("PASS", Value::secret(json!("root")))]))]));
        let print = r#"echo '{"root": "a root"}'; echo "$PASS" >&2"#;
        let reply = desk.query(&session(), script("look", print, &[])).unwrap();
        assert_eq!((&*reply.body, &*reply.stderr), (&b"{\"root\": \"a (sensitive)\"}\n"[..], &b"(sensitive)\n"[..]));

        let (reader, writer) = (session(), session());
        fails(desk.query(&reader, script("look", "echo $PASS 644", &[])), ProblemKind::Failed, "`with.env.PASS`");
        assert!(reader.refusal().is_some());
        desk.approve(&writer, &[effect(script("run", "echo $PASS 644", &[]))]);
        assert_eq!(stdout(desk.perform(&writer, 1).remove(0)), "(sensitive) 644\n");
        assert!(writer.refusal().is_none());
    });
}

#[test]
fn an_edit_of_a_file_that_holds_a_credential_works_or_stops_with_the_cause() {
    let project = |secret: &str, line: &str| {
        let yaml = format!(
            "stack: s\nsecrets: {{ s: {{ env: S }} }}\nlexicons: {{ machine: {{ env: {{ PASS: '${{{{ secrets.s }}}}' }} }} }}\n\
             resources:\n  l: {{ kind: machine.line, with: {{ path: conf, match: ^port, line: '{line}' }} }}"
        );
        Project::new(&yaml).env("S", secret)
    };
    // The file is read as base64, in which the credential may straddle two lines.
    let stopped = project(KEY, "port=2");
    for padding in [0, 1, 2, 45] {
        let text = format!("{}={KEY}\nport=1\n", "k".repeat(padding));
        stopped.write("conf", &text).run("apply --yes").exits(1).says("`lexicons.machine.env.PASS`").never_says(KEY);
        assert_eq!(stopped.read("conf"), text);
    }
    for (secret, line, written) in
        [("pass", "port=2", "port=2"), (KEY, "port=${{ secrets.s }}", &format!("port={KEY}"))]
    {
        let edited = project(secret, line);
        edited.write("conf", format!("a={secret}\nport=1 # {secret}\n")).apply();
        assert_eq!(edited.read("conf"), format!("a={secret}\n{written}\n"));
        edited.assert_converged();
    }
}
