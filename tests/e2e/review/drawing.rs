//! The text of a plan.

use serde_json::{Value as Json, json};

use super::samples::{change, digest, files, hostile, saved, update};

/// Without the digest's line.
fn text(changes: Vec<Json>, fields: Json) -> String {
    let printed = saved(changes, fields).ok("plan --from plan.json").stdout;
    printed.lines().filter(|line| !line.starts_with("Digest: ")).map(|line| format!("{line}\n")).collect()
}

#[track_caller]
fn assert_diff(before: Json, after: Json, expected: &str) {
    let text = text(vec![update("a", before, after)], json!({}));
    let lines: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("    ")).collect();
    assert_eq!(lines.join("\n"), expected.trim_matches('\n'), "\n{text}");
}

#[test]
fn nested_fields_show_what_differs_and_count_the_rest() {
    assert_diff(
        json!({"value": {"name": "api", "a": 1, "b": 2, "env": {"OLD": "1", "SAME": "s"}, "ports": [80, 443], "url": "x"}}),
        json!({"unknown": ["/url"], "value": {
            "name": "api", "a": 1, "b": 2, "env": {"NEW": {"x": true}, "SAME": "s"}, "ports": [22, 80, 443], "url": null,
        }}),
        r#"
~ env   = {
    + NEW = {
        + x = true
      }
    - OLD = "1"
      # (1 unchanged field hidden)
  }
  name  = "api"
~ ports = [
    + 22
      # (2 unchanged items hidden)
  ]
~ url   = "x" -> (known after apply)
  # (2 unchanged fields hidden)
"#,
    );
}

#[test]
fn a_block_that_becomes_unknown_is_one_change() {
    assert_diff(
        json!({"value": {"tags": {"a": 1}}}),
        json!({"value": {"tags": null}, "unknown": ["/tags"]}),
        "~ tags = {\n    - a = 1\n  } -> (known after apply)",
    );
}

#[test]
fn text_is_compared_by_line() {
    let before: String = (1..=12).map(|number| format!("{number}\n")).collect();
    let after = before.replace("2\n3", "2\nthree").trim_end().to_owned();
    assert_diff(
        json!({"value": {"text": format!("{before}13\n")}}),
        json!({"value": {"text": format!("{after}\n13")}}),
        "
~ text = <<EOT
      1
      2
    - 3
    + three
      4
      5
      6
      # (3 unchanged lines hidden)
      10
      11
      12
    - 13
    + 13
      # (no newline at the end)
  EOT
",
    );
}

#[test]
fn what_is_sensitive_on_either_side_is_hidden_on_both() {
    assert_diff(
        json!({"sensitive": ["/changed", "/demoted", "/same"], "value": {
            "changed": digest('a'), "demoted": digest('b'), "promoted": "old-secret", "same": digest('c'), "bare": digest('d'),
        }}),
        json!({"sensitive": ["/changed", "/promoted", "/same"], "value": {
            "changed": digest('e'), "demoted": "new-secret", "promoted": digest('f'), "same": digest('c'),
        }}),
        "
- bare     = (sensitive)
~ changed  = (sensitive)
~ demoted  = (sensitive)
~ promoted = (sensitive)
  # (1 unchanged field hidden)
",
    );
}

#[test]
fn each_sort_of_change_says_what_it_is() {
    let entry = json!({
        "name": "disk.main", "action": "replace", "replaces": ["/zone"], "loses_data": true,
        "before": {"value": {"zone": "a"}}, "after": {"value": {"zone": "b"}},
    });
    let effect = json!({"summary": "POST api /disks", "call": {"value": {"method": "POST"}}});
    let changes = vec![
        change("db", "replace", json!({"entries": [entry], "effects": [effect], "loses_data": true})),
        change("conf", "update", json!({"drift": true})),
        change("app", "update", json!({"conditional": true, "after": ["db"]})),
        change("dns", "create", json!({"preview": true, "conditional": true, "after": ["app"]})),
        change("new", "move", json!({"moved_from": "old"})),
        change("fleet", "deferred", json!({"reason": "its keys are not known"})),
    ];
    let fields = json!({
        "outputs": {"url": {"value": null, "unknown": [""]}},
        "warnings": ["the quota is near"],
        "policy": [{"policy": "cost", "decision": "hold", "message": "over budget"}],
    });
    let expected = r#"Changed outside Lectern in shop (prod):

~ conf (demo.thing) has drifted and will be updated

Changes to shop (prod):

± db (demo.thing) must be replaced
      # loses data: needs --allow-data-loss db
    ± disk.main  # loses data
        ~ zone = "a" -> "b"  # forces replacement
      effects: POST api /disks

~ app (demo.thing) may change
      # planned again after db; it can then do no more than is shown here

+ dns (demo.thing) will be created (preview)
      # planned again after app; it can then do no more than is shown here

> new (demo.thing) will be moved
      # moved from old

? fleet (demo.thing) is deferred: it cannot be planned yet
      # its keys are not known
      # it will need an approval of its own

Outputs:
  url = (known after apply)

warning: the quota is near
policy cost holds this plan for a separate approval: over budget

Plan: 1 to create, 2 to update, 1 to replace, 1 to move, 1 deferred. 1 change repairs drift.
Data will be lost in db. Applying needs --allow-data-loss.
"#;
    assert_eq!(text(changes.clone(), fields), expected);
    let spelled_out = saved(changes, json!({})).ok("plan --from plan.json --effects");
    spelled_out.says("effect 1: POST api /disks\n").says("method = \"POST\"");
}

#[test]
fn a_plan_that_failed_in_part_never_claims_that_nothing_changes() {
    assert_eq!(text(vec![], json!({})), "No changes.\n");
    let incomplete = text(vec![], json!({"unplanned": {"web": "no route to host"}}));
    assert_eq!(incomplete, "x web could not be planned: no route to host\n\nPlan: 1 could not be planned.\n");
}

#[test]
fn control_and_direction_characters_are_escaped_in_every_format() {
    let project = hostile();
    for format in ["text", "markdown", "html"] {
        let run = project.ok(&format!("plan --from plan.json --effects --format {format}"));
        run.says(r"\u{1b}[2J\u{202e}").never_says("\u{1b}").never_says("\u{202e}").never_says("\n# loose");
    }
}

#[test]
fn a_real_project_reads_well_through_its_life() {
    let project = files();
    let digest = project.ok("plan --out plan.json").says("+ first (machine.file) will be created");
    let digest = digest.says("(sensitive)").says("effects: ").says("Plan: 2 to create.").never_says("hmac:").stdout;
    assert!(digest.contains(project.plan()["digest"].as_str().unwrap()));
    project.ok("apply --yes --effects").says("Apply complete: 2 applied.").never_says("correct-horse");
    project.ok("plan").says("No changes. 2 resources are up to date.");
    project.write("first.txt", "one\n2\nthree\n").edit("lectern.yaml", "key=", "token=");
    project.run("drift").exits(2).says("first (machine.file) has drifted").says("- 2\n").says("+ two\n");
    project.apply().says("2 applied (1 intended, 1 repaired).").never_says("correct-horse");
}
