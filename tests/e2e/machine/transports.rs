use std::process::{Command, Stdio};

use super::debian::{Debian, debian, login};
use super::{chmod, converge};
use crate::support::{Project, wait_until};

/// Writes a file in the login directory of `box`.
fn writing(debian: &Debian, machine: &str, path: &str) -> Project {
    debian.project_with_keys(&format!(
        "stack: test\nmachines:\n  box: {{ {machine} }}\nresources:
  f: {{ kind: machine.file, machine: box, with: {{ path: {path}, content: x }} }}"
    ))
}

#[test]
fn a_run_logs_in_once_and_only_to_machines_in_scope() {
    let Some(debian) = debian() else { return };
    let (used, idle) = (debian.door(), debian.door());
    let project = debian.project_with_keys(&format!(
        "stack: test\nmachines:\n  used: {{ {} }}\n  idle: {{ {} }}\nresources:
  f: {{ kind: machine.file, machine: [used, idle], count: 300, with: {{ path: 'many/${{{{ each.index }}}}', content: x }} }}
  t: {{ kind: machine.task, machine: used, depends_on: [f], with: {{ command: touch many/t, creates: many/t, sudo: true }} }}",
        login("deploy", &used),
        login("guest", &idle),
    ));
    project.ok("validate");
    project.ok("apply --yes -m used");
    assert_eq!((used.connections(), idle.connections()), (1, 0));
    assert_eq!(debian.sh("ls /home/deploy/many | wc -l"), "301");
    let run = project.ok("apply --yes --json -m used -r f -vv");
    assert_eq!((used.connections(), idle.connections()), (2, 0));
    let probes = run.all().lines().filter(|line| line.contains("probe")).count();
    assert!((1..=2).contains(&probes), "one command observes all 300 files:\n{}", run.all());
}

#[test]
fn the_users_config_and_agent_are_honoured() {
    let Some(debian) = debian() else { return };
    let project = writing(&debian, "ssh: alias, ssh_config: ssh_config", "by-alias");
    let (port, known_hosts) = (debian.door().port, project.path("known_hosts"));
    let config = format!(
        "Host alias\nHostName 127.0.0.1\nUser guest\nPort {port}\nUserKnownHostsFile {}\n",
        known_hosts.display()
    );
    project.write("ssh_config", config + "IdentityFile none\n").run("apply --yes").exits(1).says("Permission denied");

    let socket = project.path("../agent");
    let mut agent = Command::new("ssh-agent").arg("-Da").arg(&socket).stdout(Stdio::null()).spawn().unwrap();
    wait_until("the agent listens", || socket.exists());
    Command::new("ssh-add").arg(project.path("key")).env("SSH_AUTH_SOCK", &socket).output().unwrap();
    let run = project.env("SSH_AUTH_SOCK", socket).run("apply --yes");
    agent.kill().unwrap();
    agent.wait().unwrap();
    run.exits(0);
    assert!(debian.holds("test -f /home/guest/by-alias"));
}

#[test]
fn a_jump_host_leads_to_a_machine_that_only_it_can_reach() {
    let Some(debian) = debian() else { return };
    let door = debian.door();
    let files = "key: key, known_hosts: known_hosts, ssh_config: ssh_config";
    converge(&writing(
        &debian,
        &format!("ssh: guest@testbox, jump: 'deploy@127.0.0.1:{}', {files}", door.port),
        "jumped",
    ));
    assert!(door.connections() > 0 && debian.holds("test -f /home/guest/jumped"));
}

#[test]
fn an_unknown_or_changed_host_key_stops_the_machine() {
    let Some(debian) = debian() else { return };
    let project = writing(&debian, &login("guest", &debian.door()), "trusted");
    project.write("known_hosts", "").run("apply --yes").exits(1).says("host key is unknown").says("known_hosts");
    assert_eq!(project.read("known_hosts"), "");
    project.write("known_hosts", format!("* {}\n", debian.sh("cat /root/test-key.pub")));
    project.run("apply --yes").exits(1).says("host key has changed");
    assert!(!debian.holds("test -e /home/guest/trusted"));
}

#[test]
fn an_unreachable_machine_fails_only_its_own_resources() {
    let Some(debian) = debian() else { return };
    let machine = login("guest", &debian.door());
    let project = debian.project_with_keys(&format!(
        "stack: test\nmachines:\n  up: {{ {machine}, tags: [all] }}\n  down: {{ {machine}, tags: [all] }} \nresources:
  f: {{ kind: machine.file, machine: all, with: {{ path: 'on-${{{{ machine.name }}}}', content: one }} }}"
    ));
    project.apply();
    // A port that is held, so that nothing else takes it, and that hangs up on every caller.
    let dead = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (before_port, after_port) = machine.split_once("port: ").unwrap();
    let gone = format!(
        "down: {{ {before_port}port: {},{}",
        dead.local_addr().unwrap().port(),
        after_port.split_once(',').unwrap().1
    );
    std::thread::spawn(move || dead.incoming().for_each(drop));
    project.edit("lectern.yaml", &format!("down: {{ {machine}"), &gone).edit("lectern.yaml", "one", "two");
    assert_eq!(project.run("plan --json").exits(1).actions(), ["update f@up"]);
    project.run("apply --yes").exits(1).says("cannot reach machine `down`");
    assert_eq!(debian.sh("cat /home/guest/on-up /home/guest/on-down"), "twoone");
    project.ok("state list").says("f@down");
}

/// A script in the engine's place checks the arguments and enters the machine.
#[test]
fn a_container_is_entered_with_its_engines_exec() {
    let Some(debian) = debian() else { return };
    for engine in ["docker", "podman"] {
        let project =
            writing(&debian, &format!("container: {{ engine: {engine}, name: web }}"), &format!("/opt/{engine}"));
        let script = format!(
            "#!/bin/sh\n[ \"$1 $2 $3\" = 'exec -i web' ] && shift 3 && exec {} \"$@\"\n",
            debian.prefix().join(" ")
        );
        chmod(project.write(format!("../bin/{engine}"), script), &format!("../bin/{engine}"), 0o755);
        let path = format!("{}:/usr/bin:/bin", project.path("../bin").display());
        converge(&project.env("PATH", path));
        assert_eq!(debian.sh(&format!("cat /opt/{engine}")), "x");
    }
}
