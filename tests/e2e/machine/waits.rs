//! Assertions, waits and reboots.

use std::net::TcpListener;

use super::debian::{debian, login, own_debian};
use super::{converge, local};
use crate::sandbox::mock::{self, Mock};
use crate::support::program;

const AFTER: &str = "  after: { kind: machine.file, depends_on: [it], with: { path: after, content: x } }\n";

#[test]
fn an_assertion_that_is_known_to_be_false_fails_the_plan() {
    let project = local(
        "  n: { kind: machine.probe, with: { command: cat n } }
  it: { kind: machine.assert, with: { that: [true, '${{ n.json > 1 }}'], message: '${{ n.json }} is too few' } }
  other: { kind: machine.file, with: { path: other, content: x } }",
    );
    project.write("n", "1").run("apply --yes").exits(1).says("1 is too few").says("lectern.yaml:4");
    assert!(!project.exists("other"));
    assert_eq!(project.write("n", "2").actions(), ["create other"]);
    converge(&project);
    project.write("n", "1").ok("destroy --yes");
    local("  it: { kind: machine.assert, with: { that: 'no' } }").run("plan").exits(1).says("that");
}

#[test]
fn an_assertion_that_is_not_known_is_checked_before_its_dependents() {
    let project = local(&format!(
        "  t: {{ kind: machine.task, with: {{ command: echo bad, capture: true }} }}
  it: {{ kind: machine.assert, with: {{ that: '${{{{ t.stdout == \"good\" }}}}', message: 'it is ${{{{ t.stdout }}}}' }} }}\n{AFTER}"
    ));
    assert_eq!(project.actions(), ["create after", "read it", "run t"]);
    project.run("apply --yes").exits(1).says("it is bad");
    assert!(!project.exists("after"));
    project.edit("lectern.yaml", "echo bad", "echo good").ok("plan --out ../plan");
    project.ok("apply ../plan");
    assert!(project.exists("after"));
    project.assert_converged();
}

#[test]
fn a_wait_tries_a_command_as_often_as_it_may() {
    let project = local(&format!(
        "  it: {{ kind: machine.wait, with: {{ command: 'printf x >>../tries; cat ../tries', match: '^x{{7,}}$', retries: 2, interval: 0 }} }}\n{}",
        AFTER.replace("content: x", "content: '${{ it.status }}'")
    ));
    project.run("apply --yes").exits(1).says("did not pass in 3 attempts").says("does not hold `match`");
    assert_eq!((project.read("../tries").len(), project.exists("after")), (4, false));
    project.apply();
    assert_eq!((project.read("../tries").len(), &*project.read("after")), (7, "0"));
    project.assert_converged();

    let missing = local("  it: { kind: machine.wait, with: { command: no-such-program, gone: true } }");
    missing.run("apply --yes").exits(1).says("could not be run");
}

#[test]
fn a_wait_tries_a_url_until_it_answers_well() {
    let Some(_) = program("curl") else { return };
    let server = Mock::new(|_, count| if count < 4 { mock::status(503, "") } else { mock::ok("up") });
    let url = server.url();
    let project =
        local(&format!("  it: {{ kind: machine.wait, with: {{ url: '{url}/health', interval: 0 }} }}\n{AFTER}"));
    project.apply().says("the URL answered 503");
    assert!(project.exists("after") && server.lines().iter().all(|line| line.starts_with("GET ")));
    project.assert_converged();
}

#[test]
fn a_wait_tells_an_open_port_and_a_present_path_from_their_opposites() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = format!("port: {}", listener.local_addr().unwrap().port());
    for (what, words) in [(&*port, "the port is open"), ("path: lectern.yaml, match: ^stack", "holds `match`")] {
        let project =
            local(&format!("  it: {{ kind: machine.wait, with: {{ {what}, retries: 0, gone: true }} }}\n{AFTER}"));
        project.run("apply --yes").exits(1).says(words);
        assert!(!project.exists("after"));
        assert_eq!(project.edit("lectern.yaml", ", gone: true", "").actions(), ["create after"]);
    }
}

#[test]
fn a_wait_finds_its_line_among_any_bytes_and_line_endings() {
    for what in ["path: log", "command: cat log"] {
        let project = local(&format!("  it: {{ kind: machine.wait, with: {{ {what}, match: ^ready$ }} }}\n{AFTER}"));
        assert_eq!(project.write("log", b"\xef\xbb\xbfready\r\ncaf\xe9\r\n").actions(), ["create after"]);
    }
}

#[test]
fn a_wait_that_fails_halts_a_rollout() {
    let Some(debian) = debian() else { return };
    let project = debian.project_with_keys(&format!(
        "stack: test
vars: {{ version: good }}
machines:
  node: {{ for_each: [a, b, c], {}, vars: {{ file: 'checked/${{{{ each.value }}}}' }} }}
resources:
  app:
    kind: machine.file
    machine: node
    rollout: {{ serial: 1, max_failures: 0 }}
    with: {{ path: '${{{{ machine.vars.file }}}}', content: \"${{{{ vars.version }}}}\\n\" }}
  ssh: {{ kind: machine.wait, machine: node, depends_on: [app], with: {{ port: 22 }} }}
  shut: {{ kind: machine.wait, machine: node, depends_on: [app], with: {{ port: 23, gone: true, retries: 0 }} }}
  health:
    kind: machine.wait
    machine: node
    depends_on: [app]
    with: {{ command: 'grep good ${{{{ machine.vars.file }}}} || test -e checked/mended', retries: 1, interval: 0 }}",
        login("guest", &debian.door())
    ));
    let versions = || debian.sh("cat /home/guest/checked/? | xargs");
    project.apply();
    for _ in 0..2 {
        project.run("apply --yes --var version=bad").exits(1).says("did not pass in 2 attempts");
        assert_eq!(versions(), "bad good good");
    }
    debian.sh("touch /home/guest/checked/mended");
    project.ok("apply --yes --var version=bad");
    assert_eq!(versions(), "bad bad bad");
}

#[test]
fn local_is_never_rebooted() {
    let project = local("");
    let marker = project.path("rebooted").display().to_string();
    let resource = format!("it: {{ kind: machine.reboot, with: {{ needed: true, command: touch {marker} }} }}");
    project.write("lectern.yaml", format!("stack: test\nresources:\n  {resource}"));
    for command in ["apply --yes", "run it --yes"] {
        project.run(command).exits(1).says("`local` cannot be rebooted").never_says("running");
    }
    assert!(!project.exists("rebooted"));
}

#[test]
fn a_reboot_waits_for_a_new_boot_and_goes_on() {
    let Some(mut debian) = own_debian() else { return };
    const BOOT: &str = "cat /proc/sys/kernel/random/boot_id";
    let project = debian.project(&format!(
        "  conf: {{ kind: machine.file, machine: box, with: {{ path: /etc/boot.conf, content: one }} }}
  it: {{ kind: machine.reboot, machine: box, triggers: [conf], with: {{ if_required: true, command: echo no way; false }} }}
  after: {{ kind: machine.task, machine: box, triggers: [it], with: {{ command: {BOOT} >>/root/boots }} }}"
    ));
    let first = debian.sh(BOOT);
    project.run("apply --yes").exits(1).says("did not reboot").says("no way");
    assert!(debian.holds("! test -e /root/boots") && debian.sh(BOOT) == first);

    // The trigger is still owed.
    project.edit("lectern.yaml", ", command: echo no way; false", "").apply();
    debian.follow_reboot();
    assert_ne!(debian.sh(BOOT), first);
    assert_eq!(debian.sh("cat /root/boots"), debian.sh(BOOT));
    project.assert_converged();

    debian.sh("touch /run/reboot-required");
    assert_eq!(project.actions(), ["run after@box", "run it@box"]);
    project.edit("lectern.yaml", "if_required: true", "if_required: false").assert_converged();
    let second = debian.sh(BOOT);
    project.edit("lectern.yaml", "if_required: false", "needed: true, sudo: false");
    project.run("apply --yes").exits(1).says("only root can reboot");
    project.ok("destroy --yes");
    assert_eq!(debian.sh(BOOT), second);
}
