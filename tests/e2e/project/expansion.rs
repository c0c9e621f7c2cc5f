//! `when`, `count` and `for_each`.

use serde_json::json;

use super::{file, invalid, outputs, project};
use crate::support::with_root;

#[test]
fn declarations_expand_and_are_read_by_key() {
    let each = "${{ each.key }} ${{ each.value }} ${{ each.index }}";
    let resources = [
        file("n", "count: 11,", "n${{ each.index }}", each),
        file("map", "for_each: {b: two, a: one},", "map-${{ each.key }}", each),
        file(
            "list",
            "for_each: [y, a, b], when: \"${{ each.key != 'y' }}\",",
            "list-${{ each.key }}",
            "${{ map[each.key].path }}",
        ),
        file("zero", "count: 0,", "none", ""),
        file("off", "when: false,", "off", ""),
    ];
    let read = r#"outputs:
  all: ["${{ n[10].path }}", "${{ map.a.path }}", "${{ (n | last).path }}", "${{ list | keys }}", "${{ zero }}"]
  off: ${{ off.path | default('gone') }}
"#;
    let project = project(&format!("resources:\n{}{read}", resources.concat()));
    project.apply();
    assert_eq!([project.read("n2"), project.read("map-b"), project.read("list-a")], ["2 2 2", "b two 1", "map-a"]);
    assert!(!project.exists("list-y") && !project.exists("none") && !project.exists("off"));
    assert_eq!(outputs(&project, ""), json!({"all": ["n10", "map-a", "n10", ["a", "b"], []], "off": "gone"}));
    project.edit("lectern.yaml", "[y, a, b]", "[b]");
    assert_eq!(project.actions(), ["delete list[a]"]);
}

#[test]
fn keys_cannot_make_an_address_ambiguous() {
    let project =
        project(&format!("resources:\n{}", file("f", "for_each: ['a]@b', 'a%5D%40b', é x],", "${{ each.index }}", "")));
    assert_eq!(project.actions(), ["create f[a%255D%2540b]", "create f[a%5D%40b]", "create f[é x]"]);
}

#[test]
fn faulty_expansions_are_refused() {
    for (keys, expected) in [
        ("count: 1, for_each: [a],", "cannot be used together"),
        ("count: -1,", "from 0 up"),
        ("for_each: abc,", "needs a list or a map"),
        ("for_each: [a, a],", "the key `a` twice"),
        ("when: 'false',", "expected `true` or `false`"),
        ("when: ~,", "`when` has no value"),
    ] {
        invalid(&format!("resources:\n{}", file("f", keys, "f", ""))).says(expected);
    }
}

#[test]
fn unknown_keys_make_a_hole_but_unknown_values_do_not() {
    let resources = [
        file("late", "for_each: '${{ root.keys }}',", "late-${{ each.key }}", ""),
        file("early", "for_each: {x: '${{ root.echo }}'},", "early-${{ each.key }}", "${{ each.value }}"),
    ];
    let root = "  root: {kind: terraform.root, with: {dir: root, vars: {text: hi}}}\n";
    let Some(project) = with_root(project(&format!("resources:\n{root}{}", resources.concat())), "root") else {
        return;
    };
    assert_eq!(project.actions(), ["create early[x]", "create root", "deferred late"]);
    project.apply();
    assert_eq!(project.read("early-x"), "hi");
    assert!(project.exists("late-a") && project.exists("late-b"));
}
