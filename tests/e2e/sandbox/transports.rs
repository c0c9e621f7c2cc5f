//! Commands mean the same locally, over SSH and behind a container prefix.

use std::os::unix::fs::symlink;

use lectern_host::broker;
use lectern_host::model::{Argument, Effect, ProblemKind, Ssh, Transport, Value};
use serde_json::json;

use super::desk::*;
use super::rogue::is_running;
use super::sshd::{Sshd, machine};
use crate::support::program;

const LOGIN: &str = "Accepted publickey";

fn desk_for(transport: Transport) -> Desk {
    let mut desk = Desk::new(shell_access());
    desk.machine = machine(transport);
    desk
}

/// A machine whose whole PATH is BusyBox.
pub fn busybox() -> Option<Desk> {
    let (busybox, mut desk) = (program("busybox")?, Desk::new(shell_access()));
    std::fs::create_dir(desk.project.path("../bin")).unwrap();
    for applet in "sh cat head tail rm mkdir mkfifo mktemp id sleep touch seq".split(' ') {
        symlink(&busybox, desk.project.path("../bin").join(applet)).unwrap();
    }
    desk.machine = machine(Transport::Container(vec!["env".into(), format!("PATH={}", desk.path("../bin"))]));
    Some(desk)
}

/// A machine whose `sh` is bash.
pub fn bash() -> Option<Desk> {
    let bash = program("bash")?.display().to_string();
    Some(desk_for(Transport::Container(vec![bash, "--posix".into(), "-s".into()])))
}

pub fn on_every_transport(test: impl Fn(&Desk)) {
    let sshd = Sshd::start();
    let remote = sshd.as_ref().map(|sshd| desk_for(Transport::Ssh(sshd.ssh())));
    for desk in [Some(desk_for(Transport::Local)), remote, busybox(), bash()].into_iter().flatten() {
        eprintln!("on {:?}", desk.machine.transport);
        test(&desk);
    }
}

fn noise(size: usize) -> Vec<u8> {
    (0..size).map(|i| (i ^ (i >> 8) ^ (i >> 16)) as u8).collect()
}

#[test]
fn a_login_that_a_forced_command_refuses_shows_its_words() {
    let Some(sshd) = Sshd::start() else { return };
    let keys = sshd.file("user.pub").unwrap();
    let key = std::fs::read_to_string(&keys).unwrap();
    std::fs::write(keys, format!("command=\"echo Please login as ubuntu.; exit 142\" {key}")).unwrap();
    let reply = desk_for(Transport::Ssh(sshd.ssh())).read(script("look", "true", &[]));
    fails(reply, ProblemKind::NotSent, "Please login as ubuntu.");
}

#[test]
fn bytes_and_exit_codes_pass_unchanged() {
    on_every_transport(|desk| {
        for input in
            [Vec::new(), b"\n".to_vec(), b"-n %s\\".to_vec(), noise(70_000), vec![b'x'; 200_000], noise(5 << 20)]
        {
            let call = with_input(script("look", r"cat; printf 'a\0\n\n' >&2; exit 3", &[]), bytes(input.clone()));
            let reply = desk.read(call).unwrap();
            assert_eq!((reply.status, reply.stderr.as_slice()), (3, &b"a\0\n\n"[..]));
            assert!(reply.body == input, "{} bytes came back as {}", input.len(), reply.body.len());
        }
        assert_eq!(stdout(desk.read(script("look", "cat; echo closed", &[]))), "closed\n");
    });
}

#[test]
fn a_project_file_arrives_whole_or_its_command_does_not_run() {
    on_every_transport(|desk| {
        let save =
            with_input(script("run", r#"cat >"$1""#, &[&desk.path("saved")]), Argument::ProjectPath("source".into()));
        for size in [10, 5 << 20] {
            desk.project.write("source", noise(size));
            stdout(desk.write(save.clone()));
            let session = desk.session(json!({}));
            desk.approve(&session, &[effect(save.clone())]);
            desk.project.write("source", [noise(size - 1), vec![1]].concat());
            fails(desk.perform(&session, 1).remove(0), ProblemKind::Moved, "`source` changed");
            assert!(!session.wrote() && std::fs::read(desk.path("saved")).unwrap() == noise(size));
        }
    });
}

#[test]
fn a_failure_stops_its_own_sessions_effects_and_no_others() {
    on_every_transport(|desk| {
        let note = |word: &str, code: &str| {
            effect(script("run", r#"echo "$2" >>"$1"; exit "$3""#, &[&desk.path("log"), word, code]))
        };
        let (a, b) = (desk.session(json!({})), desk.session(json!({})));
        desk.approve(&a, &[note("a0", "1"), note("a1", "0")]);
        desk.approve(&b, &[Effect { accept: vec![4], ..note("b0", "4") }, note("b1", "0")]);
        let batch = vec![(a.clone(), 0), (b.clone(), 0), (a.clone(), 1), (b.clone(), 1)];
        fails(desk.runtime.block_on(broker::perform(batch, LIMIT)).remove(2), ProblemKind::NotSent, "earlier effect");
        assert_eq!(desk.project.read("log"), "a0\nb0\nb1\n");
        assert!(a.failure().unwrap().message.contains("exited with 1") && b.failure().is_none());
    });
}

#[test]
fn a_directory_and_secret_variables_are_set_without_arguments() {
    on_every_transport(|desk| {
        desk.project.write("it's here/file", "");
        let secret = format!("pass'word $(x) {}", desk.project.root().display());
        let env = Value::object([("PASS", Value::secret(json!(secret)))]);
        let session = desk.session(Value::object([("cwd", json!(desk.path("it's here")).into()), ("env", env)]));
        let look =
            script("look", r#"echo "$PASS"; echo "$PASS" >seen; cat /proc/[0-9]*/cmdline >arguments; true"#, &[]);
        assert_eq!(stdout(desk.query(&session, look.clone())), "(sensitive)\n");
        assert_eq!(desk.project.read("it's here/seen"), format!("{secret}\n"));
        assert!(!String::from_utf8_lossy(&std::fs::read(desk.path("it's here/arguments")).unwrap()).contains(&secret));
        fails(desk.query(&desk.session(json!({"cwd": desk.path("absent")})), look), ProblemKind::NotSent, "absent");
    });
}

#[test]
fn a_daemon_left_behind_neither_hangs_the_run_nor_garbles_later_replies() {
    on_every_transport(|desk| {
        let daemon = r#"(while [ -e "$1" ]; do echo noise; sleep 0.05; done) & echo $! >"$2""#;
        desk.project.write("alive", "");
        stdout(desk.write(script("run", daemon, &[&desk.path("alive"), &desk.path("pid")])));
        assert_eq!(stdout(desk.read(script("look", "sleep 0.2; echo clean", &[]))), "clean\n");
        desk.runtime.block_on(desk.broker.close());
        assert!(is_running(&desk.project.read("pid")));
    });
}

#[test]
fn a_slow_command_does_not_hold_up_the_machine() {
    on_every_transport(|desk| {
        let (started, go) = (desk.path("started"), desk.path("go"));
        let wait =
            script("run", r#"echo >"$1"; while [ ! -e "$2" ]; do sleep 0.05; done; echo waited"#, &[&started, &go]);
        let finish = desk.begin(&desk.session(json!({})), wait);
        desk.line("started");
        stdout(desk.write(script("run", r#"touch "$1""#, &[&go])));
        assert_eq!(stdout(finish()), "waited\n");
    });
}

#[test]
fn one_login_carries_a_whole_run_and_leaves_nothing_behind() {
    let Some(sshd) = Sshd::start() else { return };
    let desk = desk_for(Transport::Ssh(sshd.ssh()));
    let session = desk.session(json!({}));
    let count = 600;
    let effects: Vec<_> = (0..count).map(|i| effect(script("run", r#"echo "$1""#, &[&i.to_string()]))).collect();
    desk.approve(&session, &effects);
    assert_eq!(sshd.logged(LOGIN), 0);
    for (i, reply) in desk.perform(&session, count).into_iter().enumerate() {
        assert_eq!(stdout(reply), format!("{i}\n"));
    }
    let output = stdout(desk.read(script("look", "readlink /proc/$$/fd/1", &[])));
    let dir = std::path::Path::new(&output).parent().unwrap();
    assert!(dir.exists());
    desk.runtime.block_on(desk.broker.close());
    crate::support::wait_until("the session's directory is gone", || !dir.exists());
    assert_eq!(sshd.logged(LOGIN), 1);
}

#[test]
fn an_unknown_or_changed_host_key_or_a_wrong_user_key_is_explained_and_tried_once() {
    let Some(sshd) = Sshd::start() else { return };
    for (ssh, words) in [
        (Ssh { known_hosts: sshd.file("empty"), ..sshd.ssh() }, "host key is unknown"),
        (Ssh { known_hosts: sshd.file("outdated"), ..sshd.ssh() }, "host key has changed"),
        (Ssh { key: sshd.file("stranger"), ..sshd.ssh() }, "Permission denied"),
    ] {
        let mut desk = desk_for(Transport::Ssh(ssh));
        for _ in 0..3 {
            fails(desk.write(script("run", r#"touch "$1""#, &[&desk.path("ran")])), ProblemKind::NotSent, words);
        }
        assert!(!desk.project.exists("ran"));
        desk.machine = machine(Transport::Local);
        stdout(desk.read(script("look", "true", &[])));
    }
    assert!(sshd.logged(LOGIN) == 0 && sshd.logged("[preauth]") <= 3);
}

#[test]
fn a_jump_host_is_used_with_the_machines_key_and_known_hosts() {
    let Some(sshd) = Sshd::start() else { return };
    let hop = format!("127.0.0.1:{}", sshd.port);
    let desk = desk_for(Transport::Ssh(Ssh { jump: Some(format!("{hop},{hop}")), ..sshd.ssh() }));
    assert_eq!(stdout(desk.read(script("look", "echo there", &[]))), "there\n");
    assert_eq!(sshd.logged(LOGIN), 3);
}

#[test]
fn a_connection_that_is_turned_away_before_login_is_tried_again() {
    let (Some(sshd), Some(busybox)) = (Sshd::start(), program("busybox")) else { return };
    let mut desk = Desk::new(shell_access());
    let inherited = std::fs::read_to_string(sshd.file("client").unwrap()).unwrap();
    let proxy = format!(
        "[ -e refused ] && exec {} nc 127.0.0.1 {}\nread -r greeting; touch refused\n",
        busybox.display(),
        sshd.port
    );
    desk.project.write("proxy", proxy).write("config", format!("{inherited}ProxyCommand sh proxy\n"));
    desk.machine = machine(Transport::Ssh(Ssh { ssh_config: Some("config".into()), ..sshd.ssh() }));
    assert_eq!(stdout(desk.read(script("look", "echo there", &[]))), "there\n");
    assert!(desk.project.exists("refused") && sshd.logged(LOGIN) == 1);
}

#[test]
fn a_connection_lost_during_a_write_has_an_unknown_outcome_and_the_next_call_reconnects() {
    let Some(sshd) = Sshd::start() else { return };
    let mut desk = Desk::new(shell_access());
    let (config, client) = (desk.path("config"), desk.path("client"));
    let inherited = std::fs::read_to_string(sshd.file("client").unwrap()).unwrap();
    desk.project.write("config", format!("{inherited}PermitLocalCommand yes\nLocalCommand echo $PPID >{client}\n"));
    desk.machine = machine(Transport::Ssh(Ssh { ssh_config: Some(config), ..sshd.ssh() }));
    let session = desk.session(json!({}));
    fails(
        desk.begin(&session, script("run", r#"kill -9 "$(cat "$1")""#, &[&client]))(),
        ProblemKind::OutcomeUnknown,
        "was lost",
    );
    assert!(session.wrote());
    assert_eq!(stdout(desk.read(script("look", "echo back", &[]))), "back\n");
}

#[test]
fn sudos_own_failure_is_not_taken_for_an_exit_code() {
    use std::os::unix::fs::PermissionsExt;
    let with_sudo = |text: &str| {
        let mut desk = Desk::new(shell_access());
        desk.project.write("bin/sudo", format!("#!/bin/sh\n{text}\n"));
        std::fs::set_permissions(desk.path("bin/sudo"), PermissionsExt::from_mode(0o755)).unwrap();
        desk.machine =
            machine(Transport::Container(vec!["env".into(), format!("PATH={}:/usr/bin:/bin", desk.path("bin"))]));
        desk.machine.sudo = true;
        desk
    };
    let desk = with_sudo("echo a password is required >&2; exit 1");
    fails(desk.read(script("look", "touch ran", &[])), ProblemKind::NotSent, "a password is required");
    assert!(!desk.project.exists("ran"));

    let desk = with_sudo(r#"echo "$*" >>calls; shift; [ "$1" != -- ] || shift; exec env -i PATH="$PATH" AS=root "$@""#);
    let session = desk.session(json!({"env": {"PASS": "hunter2"}}));
    assert_eq!(stdout(desk.query(&session, script("look", r#"echo "$AS $PASS""#, &[]))), "root hunter2\n");
    assert!(desk.project.read("calls").lines().all(|call| call.starts_with("-n ") && !call.contains("hunter2")));
}
