//! Which machines a resource is on. `env` stands in for a container engine, so the files land in scratch space.

use super::{file, invalid, project};
use crate::support::{Project, with_root};

const MACHINES: &str = r#"machines:
  web:
    for_each: {a: 80, b: 81}
    container: {command: [env]}
    tags: [front]
    vars: {port: "${{ each.value }}"}
  db: {container: {command: [env]}, tags: [back], vars: {port: 5432}}
"#;

/// `OUT` in a resource is the project's own directory.
fn on_machines(machines: &str, resources: &[String]) -> Project {
    let project = project(&format!("{machines}resources:\n{}", resources.concat()));
    project.edit("lectern.yaml", "OUT", project.root().to_str().unwrap());
    project
}

#[test]
fn a_resource_is_on_the_machines_that_a_name_a_fleet_or_a_tag_means() {
    let on = |id: &str, keys: &str| file(id, keys, &format!("OUT/{id}-${{{{ machine.name }}}}"), "");
    let resources = [
        on("fleet", "machine: web,"),
        on("one", "machine: 'web[b]',"),
        on("mixed", "machine: [back, local, db],"),
        on("some", "machine: front, when: '${{ machine.vars.port == 80 }}',"),
        on("chosen", "for_each: [db], machine: '${{ each.key }}',"),
    ];
    let expected = ["chosen[db]@db", "fleet@web[a]", "fleet@web[b]", "mixed", "mixed@db", "one@web[b]", "some@web[a]"];
    assert_eq!(on_machines(MACHINES, &resources).actions(), expected.map(|address| format!("create {address}")));
}

#[test]
fn a_reader_gets_the_instance_on_its_own_machine_or_names_one() {
    let resources = [
        file("conf", "machine: front,", "OUT/conf-${{ machine.vars.port }}", ""),
        file("beside", "machine: front,", "${{ conf.path }}.copy", "${{ machine.tags[0] }}"),
        file("apart", "", "apart", "${{ conf['web[b]'].path }} ${{ conf | length }}"),
    ];
    let project = on_machines(MACHINES, &resources);
    project.apply();
    assert_eq!([project.read("conf-80.copy"), project.read("conf-81.copy")], ["front", "front"]);
    assert_eq!(project.read("apart"), format!("{} 2", project.path("conf-81").display()));
    project.edit("lectern.yaml", "conf['web[b]']", "conf").run("plan").exits(1).says("is on several machines");
}

#[test]
fn a_fleet_over_an_output_is_a_hole_until_its_keys_are_known() {
    let machines = "machines:\n  node: {for_each: '${{ root.keys }}', container: {command: [env]}, tags: [all]}\n";
    let resources = [
        "  root: {kind: terraform.root, with: {dir: root}}\n".into(),
        file("motd", "machine: all,", "OUT/${{ machine.name }}", "hi"),
    ];
    let Some(project) = with_root(on_machines(machines, &resources), "root") else { return };
    assert_eq!(project.actions(), ["create root", "deferred motd"]);
    project.apply();
    assert_eq!([project.read("node[a]"), project.read("node[b]")], ["hi", "hi"]);
    project.assert_converged();
}

#[test]
fn faulty_machines_are_refused() {
    for (machines, expected) in [
        ("{a: {ssh: -oProxyCommand=x}}", "no leading dash"),
        ("{a: {ssh: h, jump: '-J'}}", "no leading dash"),
        ("{a: {ssh: h, port: 70000}}", "a port from 1 to 65535"),
        ("{a: {ssh: h, container: c}}", "either `ssh` or `container`"),
        ("{a: {ssh: h, tags: [b]}, b: {ssh: i}}", "both a machine and a tag"),
        ("{a: {ssh: '${{ secrets.s }}'}}", "a sensitive value cannot be used here"),
        ("{local: {ssh: h}}", "unknown key `ssh`"),
    ] {
        invalid(&format!("secrets: {{s: {{env: S}}}}\nmachines: {machines}\n")).says(expected);
    }
    invalid(&format!("{MACHINES}resources:\n{}", file("f", "machine: frnt,", "/f", ""))).says("did you mean `front`?");
    invalid(&format!("{MACHINES}resources:\n{}", file("f", "machine: 'web[c]',", "/f", "")))
        .says("no machine `web[c]`");
}
