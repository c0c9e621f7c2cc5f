//! Properties of the grant matcher, slot substitution, gap filling and shell quoting.

use lectern_host::model::{Argument, Body, Call, Json, ProblemKind, Request, Transport};
use percent_encoding::percent_decode_str;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use serde_json::json;

use super::desk::*;
use super::mock::{self, Mock};
use super::{http, sshd, transports};

fn for_all<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let config = Config { cases, failure_persistence: None, max_shrink_iters: 200, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let holds = |value| {
        test(value);
        Ok(())
    };
    runner.run(&strategy, holds).unwrap();
}

/// Text full of what shells, URLs, `printf` and option parsers care about.
fn awkward() -> impl Strategy<Value = String> {
    let parts = [
        "'",
        "\"",
        "\\",
        "$(echo x)",
        "`echo x`",
        "$HOME",
        "\n",
        " ",
        "\t",
        "*",
        ";",
        "&",
        "|",
        "#",
        "?",
        "%",
        "%s",
        "%2e",
        "/",
        ".",
        "..",
        "-",
        "--",
        "=",
        "~",
        "!",
        "}",
        "a",
        "é",
        "\u{1}",
        "\u{81}",
        "\u{7f}",
    ];
    vec(select(parts.to_vec()), 0..6).prop_map(|parts| parts.concat())
}

#[test]
fn a_rule_allows_exactly_what_the_same_regular_expression_matches() {
    let rule = (vec(select(vec!["a", "ab", "*"]), 0..4), any::<bool>(), any::<bool>());
    let paths = vec(vec(select(vec!["a", "ab", "A", "*", "**"]), 0..5), 24);
    let api = Mock::echo();
    for_all(48, (rule, paths), |((mut parts, open, writes), paths)| {
        let pattern: String = parts.iter().map(|part| format!("/{}", part.replace('*', "[^/]+"))).collect();
        let oracle = regex::Regex::new(&format!("^{pattern}{}$", if open { "(/[^/]+)*" } else { "" })).unwrap();
        parts.extend(open.then_some("**"));
        let rule = json!({"access": if writes { "write" } else { "read" }, "methods": ["GET"], "path": format!("/{}", parts.join("/"))});
        let desk = Desk::new(json!({"endpoints": {"api": {"url": api.url(), "rules": [rule]}}}));
        for path in paths {
            let matches = oracle.is_match(&path.iter().map(|segment| format!("/{segment}")).collect::<String>());
            let call = |method| Call::Http(request(method, &path));
            let reviews =
                |method| desk.runtime.block_on(desk.session(json!({})).review(&[effect(call(method))])).is_ok();
            assert_eq!((reviews("GET"), reviews("PUT")), (matches, false), "{path:?}");
            let before = api.connections();
            assert_eq!(desk.read(call("GET")).is_ok(), matches && !writes, "{path:?}");
            assert_eq!(api.connections() - before, usize::from(matches && !writes));
        }
    });
}

#[test]
fn a_filled_gap_changes_its_own_place_and_nothing_else() {
    // The first reply is the first request's body.
    let api = Mock::new(|request, _| mock::ok(&request.body));
    let desk = http::desk(&api);
    let places = select(vec!["/path/1", "/query/q", "/body/inner/id"]);
    for_all(96, (awkward(), places), |(text, at)| {
        let first = Request { body: Body::Json(json!({"id": text}).into()), ..request("POST", &["source"]) };
        let body = Body::Json(json!({"inner": {"id": "old"}, "kept": 1}).into());
        let second =
            Request { query: vec![("q".into(), "old".into())], body, ..request("POST", &["things", "old", "end"]) };
        let (session, before) = (desk.session(json!({})), api.requests().len());
        desk.approve(&session, &[effect(Call::Http(first)), filled(Call::Http(second), at, "/id")]);
        let refused = desk.perform(&session, 2).remove(1).err();
        let sent = api.requests().split_off(before + 1);
        let is_dots = |part: &str| [".", ".."].contains(&part.split(';').next().unwrap());
        if at == "/path/1" && (text.is_empty() || text.split(['/', '\\']).any(is_dots)) {
            return assert!(sent.is_empty() && refused.unwrap().kind == ProblemKind::Denied);
        }
        let value = |place| if place == at { text.as_str() } else { "old" };
        let parts =
            sent[0].line.split(['/', '?', '=', '&', '#']).map(|part| percent_decode_str(part).decode_utf8().unwrap());
        assert_eq!(
            parts.collect::<Vec<_>>(),
            ["POST ", "v1", "things", value("/path/1"), "end", "q", value("/query/q")]
        );
        let body: Json = serde_json::from_str(&sent[0].body).unwrap();
        assert_eq!(body, json!({"inner": {"id": value("/body/inner/id")}, "kept": 1}));
    });
}

#[test]
fn a_slot_becomes_whole_arguments_and_never_an_option() {
    let args =
        json!([r"%s\0", {"slot": "bare"}, {"slot": "option", "prefix": "--o=", "suffix": "!"}, "--", {"slot": "rest"}]);
    let slots = json!({"bare": {"type": "text"}, "option": {"type": "text"}, "rest": {"type": "texts"}});
    let desk = Desk::new(
        json!({"commands": {"show": {"access": "read", "program": ["printf"], "args": args, "slots": slots}}}),
    );
    for_all(96, (awkward(), awkward(), vec(awkward(), 0..3)), |(bare, option, rest)| {
        let expected = [vec![bare.clone(), format!("--o={option}!"), "--".into()], rest.clone()].concat();
        let slots = [
            ("bare", Argument::Text(bare.clone())),
            ("option", Argument::Text(option)),
            ("rest", Argument::Texts(rest)),
        ];
        match desk.read(command("show", slots)) {
            reply if bare.starts_with('-') => fails(reply, ProblemKind::Denied, "starts with a dash"),
            reply => assert_eq!(stdout(reply), expected.join("\0") + "\0"),
        }
    });
}

#[test]
fn arguments_variables_and_input_survive_real_shells() {
    let mut plain = Desk::new(shell_access());
    plain.machine = sshd::machine(Transport::Container(vec!["env".into()]));
    for desk in [Some(plain), transports::busybox(), transports::bash()].into_iter().flatten() {
        for_all(64, (awkward(), awkward(), vec(any::<u8>(), 0..64)), |(argument, variable, input)| {
            let long = argument.repeat(100);
            let call = with_input(
                script("look", r#"printf '%s\0' "$@" "$V"; cat"#, &[&argument, &long]),
                bytes(input.clone()),
            );
            let reply = desk.query(&desk.session(json!({"env": {"V": variable}})), call).unwrap();
            assert_eq!(reply.body, [format!("{argument}\0{long}\0{variable}\0").into_bytes(), input].concat());
        });
    }
}
