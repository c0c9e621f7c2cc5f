use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::json;

use super::{with_resources, yaml};
use crate::support::Project;

const FILES: &str = "
  a: { kind: machine.file, with: { path: a, content: one, mode: '0644' } }
  b: { kind: machine.file, depends_on: [a], with: { path: b, content: one } }
  c: { kind: machine.file, with: { path: c, content: old } }
";

fn chmod(project: &Project, path: &str, mode: u32) {
    std::fs::set_permissions(project.path(path), std::os::unix::fs::PermissionsExt::from_mode(mode)).unwrap();
}

#[test]
fn drift_is_told_from_intended_change_and_counted_by_resource() {
    let project = with_resources(FILES);
    project.apply();
    project.ok("drift");
    chmod(project.write("a", "tampered"), "a", 0o600);
    project.edit("lectern.yaml", "content: old", "content: new");
    let state = project.ok("state list --json").stdout;

    assert_eq!(project.run("drift --json").exits(2).actions(), ["update a"]);
    let plan = project.plan();
    let drifted = plan["changes"].as_array().unwrap().iter().filter(|change| change["drift"] == true);
    assert_eq!(drifted.map(|change| &change["address"]).collect::<Vec<_>>(), ["a"]);
    assert_eq!((project.read("a").as_str(), project.ok("state list --json").stdout), ("tampered", state));

    let summary = project.ok("apply --yes --json").summary();
    assert_eq!((&summary["applied"], &summary["repaired"]), (&json!(["a", "c"]), &json!(["a"])));
    project.ok("drift");
}

#[test]
fn drift_behind_other_drift_is_found_and_repaired() {
    let project = with_resources(FILES);
    project.apply();
    std::fs::remove_file(project.write("a", "tampered").path("b")).unwrap();
    assert_eq!(project.run("drift --json").exits(2).actions(), ["create b", "update a"]);
    assert_eq!(project.ok("apply --yes --json").summary()["repaired"], json!(["a", "b"]));
}

#[test]
fn a_repair_that_fails_is_not_counted() {
    let project =
        with_resources("  t: { kind: machine.task, with: { command: test ! -e broken && touch made, creates: made } }");
    project.apply();
    std::fs::rename(project.path("made"), project.path("broken")).unwrap();
    project.run("drift").exits(2);
    let summary = project.run("apply --yes --json").exits(1).summary();
    assert_eq!((&summary["repaired"], &summary["failed"]), (&json!([]), &json!(["t"])));
}

#[test]
fn ignored_fields_are_set_once_and_then_left_alone() {
    let project = with_resources(
        "
  a: { kind: machine.file, lifecycle: { ignore: [content] }, with: { path: a, content: one, mode: '0644' } }
  b: { kind: machine.file, lifecycle: { ignore: ['*'] }, with: { path: b, content: one, mode: '0644' } }
",
    );
    project.apply();
    assert_eq!(project.read("a"), "one");
    chmod(project.write("a", "theirs").write("b", "theirs"), "b", 0o600);
    project.ok("drift");
    chmod(&project, "a", 0o600);
    assert_eq!(project.actions(), ["update a"]);
    project.apply();
    assert_eq!([project.read("a"), project.read("b")], ["theirs", "theirs"]);
}

/// The target is tampered with, so a change is drift exactly when the desired-state hash is the recorded one.
#[test]
fn fields_and_source_bytes_move_the_hash_but_key_order_and_host_keys_do_not() {
    const SOURCE: &[u8] = b"source\n\0";
    let fields = ["path: target", "source: in", "mode: '0640'", "backup: false", "validate: 'true'"];
    let edits = ["path: other", "source: twin", "mode: '0600'", "backup: true", "validate: exit 0"];
    let host_keys = vec!["tags: [x]", "timeout: 1m", "when: true", "depends_on: [z]", "lifecycle: { adopt: true }"];
    let project = Project::empty();
    let is_drift = |keys: &[&str], fields: &[&str], source: &[u8]| {
        let keys: String = keys.iter().map(|key| format!("{key}, ")).collect();
        let file = format!("  f: {{ {keys}kind: machine.file, with: {{ {} }} }}\n", fields.join(", "));
        project.write("lectern.yaml", yaml(&format!("{file}  z: {{ kind: machine.directory, with: {{ path: z }} }}")));
        let plan = project.write("in", source).write("twin", source).plan();
        plan["changes"].as_array().unwrap().iter().find(|change| change["address"] == "f").unwrap()["drift"] == true
    };
    assert!(!is_drift(&[], &fields, SOURCE));
    project.apply();
    project.write("target", "tampered");

    let arrangement =
        (proptest::sample::subsequence(host_keys, 0..=5), Just((0..fields.len()).collect::<Vec<_>>()).prop_shuffle());
    let config = Config { cases: 3, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() };
    let check = |((keys, order), flip): ((Vec<&str>, Vec<usize>), u8)| {
        let with = |edited: Option<usize>| {
            order.iter().map(|&i| if Some(i) == edited { edits[i] } else { fields[i] }).collect::<Vec<_>>()
        };
        prop_assert!(is_drift(&keys, &with(None), SOURCE));
        for (field, edit) in edits.iter().enumerate() {
            prop_assert!(!is_drift(&keys, &with(Some(field)), SOURCE), "{edit}");
        }
        for byte in 0..SOURCE.len() {
            let mut source = SOURCE.to_vec();
            source[byte] ^= flip;
            prop_assert!(!is_drift(&keys, &with(None), &source), "byte {byte}");
        }
        Ok(())
    };
    TestRunner::new(config).run(&(arrangement, 1..=u8::MAX), check).unwrap();
}
