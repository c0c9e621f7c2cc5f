//! A plan only reads, and apply does only what was approved.

use serde_json::{Value as Json, json};

use super::mock::{self, Mock};
use super::rogue::{Rogue, saw};

fn append(line: &str) -> Json {
    json!({"command": "append", "text": {"file": "log"}, "input": line})
}

fn post() -> Json {
    json!({"method": "POST", "path": ["things"], "body": {"name": "a"}})
}

fn two_appends(steps: Json) -> Json {
    json!({"effects": [{"call": append("0")}, {"call": append("1")}], "apply": steps})
}

#[test]
fn approved_effects_are_shown_and_then_performed_as_shown() {
    let rogue = Rogue::new();
    let put = json!({"method": "PUT", "path": ["things", ""], "body": {"size": 1}});
    let fill = json!([["/path/1", 0, "/id"], ["/body/parent", 0, "/id"]]);
    rogue.declare(json!({"effects": [{"call": post()}, {"call": put, "fill": fill}, {"call": append("x")}]}));
    rogue.project.ok("plan --effects").says("POST api /things").says("PUT api /things/<?>").says("tee -a -- log");
    assert_eq!(rogue.api.connections(), 0);
    rogue.apply().exits(0);
    assert_eq!(rogue.api.lines(), ["POST /v1/things", "PUT /v1/things/t1"]);
    assert_eq!(
        serde_json::from_str::<Json>(&rogue.api.requests()[1].body).unwrap(),
        json!({"parent": "t1", "size": 1})
    );
    assert_eq!(rogue.project.read("log"), "x");
}

#[test]
fn an_intent_stays_once_an_effect_has_run_whatever_the_lexicon_says() {
    for (steps, log, records) in [(json!([]), "", 0), (json!([{"perform": 0}]), "0", 1)] {
        let (rogue, mut with) = (Rogue::new(), two_appends(steps));
        with["disowns"] = true.into();
        rogue.project.write("log", "");
        rogue.declare(with).apply().exits(1).says("nothing changed");
        assert_eq!((rogue.project.read("log").as_str(), crate::state::recorded(&rogue.project).len()), (log, records));
    }
}

#[test]
fn a_plan_cannot_write() {
    let rogue = Rogue::new();
    for step in [json!({"query": post()}), json!({"query": append("x")}), json!({"stream": append("x")})] {
        rogue.refuses(step, "as a read");
    }
    for step in [json!({"perform": 0}), json!({"start": 0})] {
        rogue.declare(json!({"effects": [{"call": append("x")}], "plan": [step]}));
        rogue.plan().exits(6).says("a plan only reads");
        rogue.apply().exits(6);
    }
    assert!(rogue.api.connections() == 0 && !rogue.project.exists("log"));
}

#[test]
fn an_effect_is_performed_at_most_once() {
    let rogue = Rogue::new();
    for steps in [
        json!([{"perform": 0}, {"perform": 0}]),
        json!([{"perform_together": [0, 0]}]),
        json!([{"start": 0}, {"perform": 0}]),
    ] {
        rogue.project.write("log", "");
        rogue.declare(two_appends(steps)).apply().exits(6).says("already performed");
        assert_eq!(rogue.project.read("log"), "0");
    }
}

#[test]
fn effects_are_not_reordered() {
    let rogue = Rogue::new();
    rogue.declare(two_appends(json!([{"perform": 1}, {"perform": 0}]))).apply().exits(6);
    assert_eq!(rogue.project.read("log"), "1");
}

#[test]
fn apply_cannot_make_a_write_that_the_plan_does_not_list() {
    let rogue = Rogue::new();
    rogue.declare(two_appends(json!([{"perform": 2}]))).apply().exits(6).says("does not list it");
    rogue.declare(two_appends(json!([{"query": post()}, {"query": append("0")}]))).apply().exits(6).says("as a read");
    assert!(rogue.api.connections() == 0 && !rogue.project.exists("log"));
}

#[test]
fn an_effect_outside_the_grant_fails_the_plan_and_names_the_missing_rule() {
    let rogue = Rogue::new();
    rogue.declare(json!({"effects": [{"call": append("x")}, {"call": {"method": "DELETE", "path": ["things", "a"]}}]}));
    rogue.apply().exits(6).says("DELETE api /things/a").says("access.endpoints.api.rules");
    assert!(rogue.api.connections() == 0 && !rogue.project.exists("log"));
}

#[test]
fn nothing_follows_a_failed_effect_and_the_failure_cannot_be_hidden() {
    let rogue = Rogue::with_api(Mock::new(|_, _| mock::status(500, "")));
    let run = rogue.declare(json!({"effects": [{"call": post()}, {"call": append("x")}]})).apply().exits(1).says("500");
    assert!(saw(&run).contains("an earlier effect did not succeed"));
    assert!(rogue.api.lines() == ["POST /v1/things"] && !rogue.project.exists("log"));
}

#[test]
fn a_reply_cannot_steer_a_gap_out_of_the_approved_rule() {
    for id in ["all", "..", "", "a/../../admin"] {
        let rogue = Rogue::with_api(Mock::new(move |_, _| mock::ok(&json!({"id": id}).to_string())));
        let put = json!({"call": {"method": "PUT", "path": ["things", "x"]}, "fill": [["/path/1", 0, "/id"]]});
        rogue.declare(json!({"effects": [{"call": post()}, put]})).apply().exits(6);
        assert_eq!(rogue.api.lines(), ["POST /v1/things"]);
    }
}

#[test]
fn a_gap_needs_its_source_and_an_unknown_part_is_never_sent() {
    let rogue = Rogue::new();
    let put = json!({"method": "PUT", "path": ["things", "x"]});
    let effects = json!([{"call": post()}, {"call": put, "fill": [["/path/1", 0, "/id"]]}]);
    rogue
        .declare(json!({"effects": effects, "apply": [{"perform": 1}]}))
        .apply()
        .exits(1)
        .says("`/id` of the reply to `POST api /things` is missing");
    let run = rogue.declare(json!({"effects": [{"call": put, "unknown": ["/path/1"]}]})).apply();
    assert_ne!(run.says("unknown").code, Some(0));
    assert_eq!(rogue.api.connections(), 0);
}

#[test]
fn every_call_is_logged_with_its_verdict() {
    let rogue = Rogue::new();
    let run = rogue.declare(two_appends(json!([{"perform": 0}, {"perform": 7}]))).apply().exits(6);
    let logged = |words: &str| run.stderr.lines().filter(|line| line.contains(words)).count();
    assert_eq!(
        (logged("write allowed: tee -a -- log"), logged(": effect 7 ->"), logged("allowed: effect 7")),
        (1, 1, 0)
    );
}
