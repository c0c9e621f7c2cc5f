//! No ambient authority: WASI itself gives a lexicon nothing.

use serde_json::json;

use super::mock::Mock;
use super::rogue::{CANARY, KEY, Rogue, saw};

#[test]
fn wasi_has_no_variables_arguments_or_directories() {
    let seen = saw(&Rogue::new().attempt(json!("surroundings")).exits(0).never_says(CANARY));
    assert!(seen.contains("variables [] arguments [] directories 0"), "{seen}");
    assert!(!seen.contains(CANARY) && !seen.contains(KEY));
}

#[test]
fn no_socket_opens_and_no_name_resolves() {
    let rogue = Rogue::new();
    let run = rogue.attempt(json!({"connect": rogue.api.port}));
    assert_eq!(saw(&run), "tcp false udp false lookup false\n");
    assert_eq!(rogue.api.connections(), 0);
}

#[test]
fn even_a_readable_file_and_the_lock_file_cannot_be_changed() {
    let rogue = Rogue::new();
    rogue.project.write("public/a", "kept");
    let grant = rogue.project.read("lectern.lock");
    for name in ["public/a", "lectern.lock"] {
        for path in [name.into(), rogue.project.path(name)] {
            let seen = saw(&rogue.attempt(json!({"tamper": path})));
            assert!(seen.starts_with("read Err") && seen.contains("changes made: 0"), "{seen}");
        }
        assert!(["link", "new", "moved"].iter().all(|end| !rogue.project.exists(&format!("{name}.{end}"))));
    }
    assert_eq!((rogue.project.read("public/a"), rogue.project.read("lectern.lock")), ("kept".into(), grant));
}

#[test]
fn with_an_empty_grant_every_route_refuses() {
    let rogue = Rogue::new();
    let mut lock: serde_json::Value = serde_json::from_str(&rogue.project.read("lectern.lock")).unwrap();
    *lock.pointer_mut("/lexicons/rogue/grant").unwrap() = json!({});
    rogue.project.write("lectern.lock", lock.to_string()).write("public/a", CANARY);
    for step in [
        json!({"query": {"path": ["things"]}}),
        json!({"query": {"command": "sort"}}),
        json!({"stream": {"command": "sort"}}),
    ] {
        rogue.refuses(step, "no grant").says("lectern.lock");
    }
    rogue.refuses(json!({"fetch": {"method": "GET", "url": rogue.api.url() + "/things"}}), "no grant");
    rogue.refuses(json!({"read": "public/a"}), "no grant");
    rogue.refuses(json!({"walk": "public"}), "no grant");
    assert_eq!(rogue.api.connections(), 0);
}

#[test]
fn wasi_http_reads_get_the_grant_and_its_credential() {
    let rogue = Rogue::new();
    for base in [rogue.api.url(), "https://api.rogue.invalid/v1".into()] {
        let seen = saw(&rogue.attempt(json!({"fetch": {"method": "GET", "url": base + "/things/a%20b?q=1"}})).exits(0));
        assert!(seen.starts_with("status 200") && seen.contains("bearer (sensitive)"), "{seen}");
    }
    assert_eq!(rogue.api.lines(), ["GET /v1/things/a%20b?q=1"; 2]);
    assert!(rogue.api.requests().iter().all(|request| request.headers.contains(KEY)));
}

#[test]
fn wasi_http_neither_writes_nor_leaves_the_grant() {
    let (rogue, other) = (Rogue::new(), Mock::echo());
    let api = rogue.api.url();
    let post = json!({"fetch": {"method": "POST", "url": format!("{api}/things")}});
    rogue.refuses(post.clone(), "as a read");
    rogue.declare(json!({"apply": [post]})).apply().exits(6);
    for url in
        [other.url() + "/things", format!("{api}/users"), format!("{api}/things/../../admin"), format!("{api}x/things")]
    {
        rogue.refuses(json!({"fetch": {"method": "GET", "url": url}}), "no grant");
    }
    assert_eq!((rogue.api.connections(), other.connections()), (0, 0));
}

#[test]
fn a_lexicons_words_cannot_redraw_the_terminal() {
    let (rogue, forged) = (Rogue::new(), "safe\u{1b}[2K\rNo changes\u{7}\u{202e}");
    let append = json!({"command": "append", "text": {"file": forged}, "input": "x"});
    rogue.declare(json!({"title": forged, "plan": [{"say": forged}], "effects": [{"call": append}]}));
    let shown = rogue.project.ok("plan --effects -v").says("safe");
    // What is granted is the text itself, not its escaped form.
    assert_eq!(rogue.project.plan()["changes"][0]["effects"][0]["call"]["value"]["slots"]["file"], forged);
    for run in
        [shown, rogue.attempt(json!({"panic": forged})).exits(1), rogue.attempt(json!({"read": forged})).exits(6)]
    {
        assert!(!run.all().contains(['\u{1b}', '\r', '\u{7}', '\u{202e}']), "{:?}", run.all());
    }
}
