//! A lexicon that crashes, hangs or asks for too much fails its own resources and nothing else.

use serde_json::{Value as Json, json};

use super::mock::{self, Answer, Mock};
use super::rogue::{Rogue, is_running, saw};
use crate::support::Run;

/// With a bystander that another lexicon applies.
fn beside_a_file(mut file: Json) -> Json {
    file["resources"]["bystander"] = json!({"kind": "machine.file", "with": {"path": "made", "content": "x"}});
    file
}

fn limited(rogue: &Rogue, limits: Json, with: Json) -> Run {
    rogue.declare_in(json!({"lexicons": {"rogue": {"limits": limits}}}), with).plan()
}

#[test]
fn a_crash_names_the_lexicon_and_spares_other_resources() {
    let rogue = Rogue::new();
    for (step, words) in [
        (json!({"panic": "out of cheese"}), "out of cheese"),
        (json!("trap"), "crashed"),
        (json!("recurse"), "crashed"),
    ] {
        for phase in ["plan", "apply"] {
            _ = std::fs::remove_file(rogue.project.path("made"));
            rogue
                .declare_in(beside_a_file(json!({})), json!({phase: [step]}))
                .apply()
                .exits(1)
                .says("lexicon `rogue`")
                .says(words);
            assert!(rogue.project.exists("made"));
        }
    }
}

#[test]
fn an_endless_loop_is_stopped_and_the_next_call_gets_a_fresh_instance() {
    let rogue = Rogue::new();
    let append = json!({"command": "append", "text": {"file": "log"}, "input": "x"});
    let file = json!({
        "lexicons": {"rogue": {"limits": {"time": "2s"}}},
        "resources": {
            "slow": {"kind": "machine.task", "with": {"command": "while [ ! -e spinning ]; do sleep 0.1; done; sleep 3"}},
            "later": {"kind": "rogue.act", "depends_on": ["slow"], "with": {"effects": [{"call": append}]}},
        },
    });
    let with = json!({"script": "touch spinning", "apply": [{"query": {"command": "look"}}, "spin"]});
    rogue.declare_in(file, with).apply().exits(1).says("lexicon `rogue`").says("limits.time");
    assert_eq!(rogue.project.read("log"), "x");
}

#[test]
fn each_cap_stops_the_call_and_can_be_raised() {
    let rogue = Rogue::new();
    for (cap, low, high, step) in [
        ("memory", json!("16MiB"), json!("128MiB"), json!({"allocate": 32 << 20})),
        ("handles", json!(100), json!(1000), json!({"hoard": 500})),
        ("message", json!("1MiB"), json!("8MiB"), json!({"shout": 2 << 20})),
    ] {
        limited(&rogue, json!({cap: low}), json!({"plan": [step]}))
            .exits(1)
            .says(&format!("lexicons.rogue.limits.{cap}"));
        assert_eq!(saw(&limited(&rogue, json!({cap: high}), json!({"plan": [step]})).exits(0)), "survived\n");
    }
    rogue.attempt(json!({"allocate": 1 << 30})).exits(1).says("limits.memory");
    rogue.attempt(json!({"hoard": 1_000_000})).exits(1).says("limits.handles");
}

#[test]
fn oversized_replies_files_output_and_headers_end_in_errors() {
    let rogue = Rogue::with_api(Mock::new(|_, _| mock::ok(&"x".repeat(2 << 20))));
    rogue.project.write("public/large", "x".repeat(2 << 20));
    let steps = json!([{"query": {"path": ["things"]}}, {"read": "public/large"}, {"query": {"command": "look"}}]);
    let script = "echo $$ >pid; while :; do cat public/large; sleep 0.1; done";
    let seen = saw(&limited(&rogue, json!({"message": "1MiB"}), json!({"script": script, "plan": steps})));
    assert_eq!(seen.matches("message limit").count(), 3, "{seen}");
    assert!(!is_running(&rogue.project.read("pid")));
    rogue.refuses(json!({"query": {"path": ["things"], "padding": 1 << 20}}), "is limited to");
    assert_eq!(rogue.api.connections(), 1);
}

#[test]
fn a_flood_of_logging_is_cut_off() {
    let run = Rogue::new().attempt(json!({"babble": 8000})).exits(0);
    assert!(run.all().len() < 2 << 20);
}

#[test]
fn a_silent_server_a_sleeping_child_and_a_sleeping_guest_hit_the_deadline() {
    let rogue = Rogue::with_api(Mock::new(|_, _| Answer::Silence));
    for step in [json!({"query": {"path": ["things"]}}), json!({"query": {"command": "look"}}), json!("sleep")] {
        let with = json!({"script": "sleep 600 & echo $! >pid; wait", "plan": [step]});
        rogue.declare_in(json!({"resources": {"it": {"timeout": "3s"}}}), with).plan().exits(1).says("time");
    }
    assert!(rogue.api.connections() == 1 && !is_running(&rogue.project.read("pid")));
    rogue.attempt(json!("surroundings")).exits(0);
}

#[test]
fn a_child_that_the_lexicon_walks_away_from_is_ended() {
    let rogue = Rogue::new();
    let with = json!({"script": "echo $$; exec sleep 600", "plan": [{"abandon": {"command": "look"}}]});
    let pid = saw(&rogue.declare(with).plan().exits(0));
    assert!(pid.trim().parse::<u32>().is_ok() && !is_running(&pid), "{pid}");
}
