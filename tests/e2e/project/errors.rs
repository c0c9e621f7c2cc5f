//! Mistakes are reported together, each with its place.

use super::{errors, file, invalid, project};

const MISTAKES: &str = r#"vars: {region: x}
resouces: {}
resources:
  é-1:
    kind: machine.fil
  b:
    kind: machine.file
    depends_on: [é-2]
    when: false
    with:
      path: [1]
      contnet: "héé ${{ vars.regoin }}"
      state: absnt
  c:
    kind: machine.file
    path: x
    timeout: 5
"#;

#[test]
fn every_mistake_is_reported_at_once() {
    let project = project(MISTAKES);
    let expected = [
        "3:1 unknown key `resouces` in the project file",
        "6:11 there is no kind `machine.fil`",
        "9:18 there is no resource `é-2`",
        "12:13 `path` must be text, not a list",
        "13:7 `machine.file` has no field `contnet`",
        "13:25 there is no variable `regoin`",
        "14:14 `state` cannot be `absnt`",
        "15:3 `machine.file` needs the field `path`",
        "17:5 unknown key `path` in a resource",
        "18:14 expected a time with its unit, such as `90s` or `10m`, of at most a year, not 5",
    ];
    assert_eq!(errors(&project), expected.map(|error| format!("lectern.yaml:{error}")));
    let mut run = project.run("plan").exits(1).says("contnet: \"héé").says("^^^^^^^^^^^").says("goes under `with`");
    for meant in ["resources", "machine.file", "é-1", "content", "region", "absent"] {
        run = run.says(&format!("did you mean `{meant}`?"));
    }
}

#[test]
fn a_cycle_prints_its_path() {
    let resources = [
        file("a", "depends_on: b,", "a", ""),
        file("b", "triggers: [c],", "b", ""),
        file("c", "", "c", "${{ locals.x }}"),
    ];
    invalid(&format!("locals: {{x: '${{{{ a.path }}}}'}}\nresources:\n{}", resources.concat()))
        .says("a -> b -> c -> locals.x -> a");
    invalid("locals: {x: '${{ locals.y }}', y: '${{ locals.x }}'}\n").says("locals.x -> locals.y -> locals.x");
}

#[test]
fn reserved_and_ambiguous_ids_are_refused() {
    for id in ["vars", "locals", "secrets", "each", "machine", "stack", "env", "a.b", "a@b", "-a"] {
        invalid(&format!("resources:\n{}", file(id, "", "f", ""))).says(&format!("`{id}` cannot be an id"));
    }
}

#[test]
fn the_hosts_keys_are_checked() {
    for (keys, expected) in [
        ("lifecycle: {ignore: [contnt]},", "did you mean `content`?"),
        ("lifecycle: {prevent_destroy: yes},", "expected `true` or `false`"),
        ("lifecycle: {on_remove: keep},", "`delete` or `forget`"),
        ("rollout: {serial: 0},", "from 1 up"),
        ("tags: ['${{ other.path }}'],", "must be known before"),
    ] {
        invalid(&format!("resources:\n{}{}", file("f", keys, "f", ""), file("other", "", "o", ""))).says(expected);
    }
    invalid("resources:\n  t: {kind: terraform.root, machine: local, with: {dir: .}}\n").says("takes no `machine`");
    invalid("resources:\n  t: {kind: terafrom.root}\n").says("did you mean `terraform.root`?");
}

#[test]
fn lexicon_settings_are_checked() {
    invalid("lexicons: {terraform: {config: {binry: tofu}}}\n").says("did you mean `binary`?");
    invalid("lexicons: {render: {endpoints: {nope: 'http://127.0.0.1:1'}}}\n").says("no endpoint `nope`");
    invalid("lexicons: {machine: {limits: {memory: lots}}}\n").says("expected a size");
    invalid("lexicons: {dns: {}}\n").says("no lexicon `dns`");
    let resource = file("f", "", "f", "");
    invalid(&format!("lexicons: {{terraform: {{env: {{A: '${{{{ f.path }}}}'}}}}}}\nresources:\n{resource}"))
        .says("cannot depend on `f`");
}
