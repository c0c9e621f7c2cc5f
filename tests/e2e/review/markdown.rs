//! A plan as a pull-request comment.

use serde_json::json;

use super::samples::{change, files, hostile, saved, update};

const SHOW: &str = "plan --from plan.json --format markdown";

/// The lines outside fenced blocks, by CommonMark's rule for closing one.
fn unfenced(markdown: &str) -> Vec<&str> {
    let (mut open, mut outside) = (None, Vec::new());
    for line in markdown.lines() {
        let ticks = line.trim_start().chars().take_while(|c| *c == '`').count();
        match open {
            None if ticks >= 3 => open = Some(ticks),
            None => outside.push(line),
            Some(needed) if ticks >= needed && line.trim().len() == ticks => open = None,
            Some(_) => {}
        }
    }
    assert_eq!(open, None, "a fence is left open");
    outside
}

#[test]
fn a_comment_has_totals_diffs_and_the_digest() {
    let project = files();
    let run = project.ok("plan --out plan.json --format markdown").says("**Plan: 2 to create.**").says("```diff\n+ ");
    run.says(project.plan()["digest"].as_str().unwrap()).says("(sensitive)").never_says("correct-horse");
}

#[test]
fn resource_text_stays_inside_code() {
    let comment = hostile().ok(SHOW).stdout;
    let outside = unfenced(&comment);
    assert!(outside.iter().any(|line| line.contains("<img")));
    for line in outside.iter().filter(|line| line.contains("<img")) {
        // The text holds three backticks, so only four can fence it in.
        let spans: Vec<_> = line.split("````").collect();
        assert!(
            spans.len() == 3 && spans[1].contains("<img") && !spans[0].contains('<') && spans[2].is_empty(),
            "{line}"
        );
    }
}

#[test]
fn a_huge_plan_is_cut_to_fit_and_keeps_its_gravest_change() {
    let edit = |number| update(&format!("é{number}"), json!({"value": {"n": 1}}), json!({"value": {"n": 2}}));
    let mut changes: Vec<_> = (0..10_000).map(edit).collect();
    changes.push(change("database", "delete", json!({"loses_data": true})));
    let comment = saved(changes, json!({})).ok(SHOW).says("<code>- database</code>").says("Digest: ").stdout;
    let listed = unfenced(&comment).iter().filter(|line| line.contains("demo.thing")).count();
    assert!(comment.len() < 65_000 && listed > 100);
    assert!(comment.contains(&format!("{} changes not listed", 10_001 - listed)), "{}", &comment[..600]);
}

#[test]
fn one_huge_diff_is_cut_and_leaves_room_for_the_others() {
    let big = update("big", json!({"value": {"text": ""}}), json!({"value": {"text": "``` line\n".repeat(50_000)}}));
    let small = update("small", json!({"value": {"n": 1}}), json!({"value": {"n": 2}}));
    let run = saved(vec![big, small], json!({})).ok(SHOW).says("more lines cut)").says("n = 1 -> 2");
    let comment = run.says("0 changes not listed, 1 diff shortened").stdout;
    assert!(comment.len() < 65_000 && unfenced(&comment).last().unwrap().starts_with("Digest: "));
}
