use super::converge;
use super::debian::{Debian, debian, login};
use crate::support::{Project, program};

/// Five machines, tagged `web`, that each keep a version in a folder of their own and then check it.
fn fleet(debian: &Debian, top: &str, rollout: &str) -> Project {
    let machine = login("guest", &debian.door());
    debian.project_with_keys(&format!(
        "stack: test
vars: {{ version: good }}
machines:
  node: {{ for_each: [e, d, c, b, a], {machine}, tags: [web], vars: {{ dir: '{top}/${{{{ each.value }}}}' }} }}
resources:
  app:
    kind: machine.file
    machine: web
    rollout: {rollout}
    with: {{ path: '${{{{ machine.vars.dir }}}}/version', content: \"${{{{ vars.version }}}}\\n\" }}
  check:
    kind: machine.task
    machine: web
    triggers: [app]
    with: {{ command: 'grep good ${{{{ machine.vars.dir }}}}/version' }}"
    ))
}

#[test]
fn a_rollout_stops_a_bad_change_after_the_first_batch() {
    let Some(debian) = debian() else { return };
    let project = fleet(&debian, "rolled", "{ serial: 2, max_failures: 0 }");
    project.apply();
    project.run("apply --yes --var version=bad").exits(1).says("rollout of app stopped");
    assert_eq!(debian.sh("cat /home/guest/rolled/*/version | xargs"), "bad bad good good good");
    converge(&project);
}

#[test]
fn a_rollout_goes_on_within_its_allowance_of_failures() {
    let Some(debian) = debian() else { return };
    fleet(&debian, "allowed", "{ serial: 1, max_failures: 2 }").run("apply --yes --var version=bad").exits(1);
    assert_eq!(debian.sh("ls /home/guest/allowed | xargs"), "a b c");
}

#[test]
fn a_fleets_output_is_in_a_stable_order() {
    let Some(debian) = debian() else { return };
    let project = fleet(&debian, "ordered", "{ serial: 5 }");
    assert_eq!(project.actions().len(), 10);
    assert_eq!(project.ok("plan").stdout, project.ok("plan").stdout);
}

#[test]
fn a_terraform_output_makes_a_fleet() {
    let Some((_, debian)) = program("tofu").zip(debian()) else { return };
    let port = debian.door().port;
    let project = debian.project_with_keys(
        "stack: test
lexicons: { terraform: { config: { binary: tofu } } }
machines:
  node:
    for_each: ${{ infra.ports }}
    ssh: guest@127.0.0.1
    port: ${{ each.value }}
    key: key
    known_hosts: known_hosts
    ssh_config: ssh_config
resources:
  infra: { kind: terraform.root, with: { dir: infra } }
  f: { kind: machine.file, machine: node, with: { path: 'fleet/${{ machine.name }}', content: x } }",
    );
    let root = format!("resource \"terraform_data\" \"ports\" {{ input = {{ a = {port}, b = {port} }} }}\n");
    project.write("infra/main.tf", root + "output \"ports\" { value = terraform_data.ports.output }\n");
    assert_eq!(project.actions(), ["create infra", "deferred f"]);
    converge(&project);
    assert_eq!(debian.sh("ls /home/guest/fleet | xargs"), "node[a] node[b]");
}
