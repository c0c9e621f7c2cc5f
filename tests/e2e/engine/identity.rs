use std::os::unix::fs::MetadataExt;

use super::{with_resources, yaml};

fn file(id: &str, path: &str) -> String {
    format!("  {id}: {{ kind: machine.file, with: {{ path: {path}, content: x }} }}\n")
}

#[test]
fn two_holders_of_one_name_are_refused() {
    let project = with_resources(&(file("one", "same") + &file("two", "./same") + &file("other", "other")));
    project.run("apply --yes").exits(1).says("one and two both claim");
    assert!(!project.exists("same") && !project.exists("other"));
}

#[test]
fn an_unselected_holder_counts_too() {
    let project = with_resources(&file("one", "same"));
    project.apply();
    project
        .write("lectern.yaml", yaml(&(file("one", "same") + &file("two", "same"))))
        .run("apply --yes -r two")
        .exits(1)
        .says("which one holds");
}

#[test]
fn a_renamed_id_is_a_move_that_touches_nothing() {
    let project = with_resources(&file("old", "kept"));
    project.apply();
    let stamp = || project.path("kept").metadata().map(|file| (file.ino(), file.ctime(), file.ctime_nsec())).unwrap();
    let before = stamp();
    let plan = project.edit("lectern.yaml", "old:", "new:").plan();
    assert_eq!(project.actions(), ["move new"]);
    assert_eq!(
        (&plan["changes"][0]["moved_from"], &plan["changes"][0]["effects"]),
        (&"old".into(), &serde_json::json!([]))
    );
    project.apply();
    assert_eq!(stamp(), before);
    project.assert_converged();
    // It is still known as Lectern's own.
    project.ok("destroy --yes");
    assert!(!project.exists("kept"));
}

#[test]
fn a_move_may_come_with_a_change() {
    let project = with_resources(&file("old", "kept"));
    project.apply();
    project.edit("lectern.yaml", "old:", "new:").edit("lectern.yaml", "content: x", "content: y");
    assert_eq!(project.actions(), ["update new"]);
    project.apply();
    assert_eq!(project.read("kept"), "y");
    project.assert_converged();
}

#[test]
fn moved_from_covers_a_resource_without_a_name() {
    let project = with_resources("  old: { kind: machine.task, for_each: [a], with: { command: echo x >> log } }");
    project.apply();
    project.edit("lectern.yaml", "old: {", "new: { moved_from: old,");
    assert_eq!(project.actions(), ["move new[a]"]);
    project.apply();
    project.assert_converged();
    assert_eq!(project.read("log"), "x\n");
}

#[test]
fn ambiguous_takeovers_are_refused() {
    let project = with_resources(&(file("a", "a") + &file("b", "b")));
    project.apply();
    let heir = |id: &str, from: &str| file(id, id).replacen("{ ", &format!("{{ moved_from: {from}, "), 1);
    project.write("lectern.yaml", yaml(&heir("c", "[a, b]"))).run("apply --yes").exits(1).says("any of a, b");
    project
        .write("lectern.yaml", yaml(&(heir("c", "a") + &heir("d", "a"))))
        .run("apply --yes")
        .exits(1)
        .says("would both take over a");
    assert!(project.exists("a") && project.exists("b") && !project.exists("c"));
}

#[test]
fn a_name_that_another_kind_takes_over_is_not_deleted() {
    let project = with_resources(&file("old", "shared"));
    project.apply();
    project.write("lectern.yaml", yaml("  old: { kind: machine.directory, with: { path: shared } }"));
    project.run("apply --yes").exits(1).says("was applied as machine.file");
    assert_eq!(project.read("shared"), "x");
}
