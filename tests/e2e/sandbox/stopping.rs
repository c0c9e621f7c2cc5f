//! Ctrl-C, timeouts and a killed run.

use lectern_host::model::{Json, ProblemKind, Transport};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::desk::*;
use super::rogue::{Rogue, is_running};
use super::sshd::{Sshd, machine};
use super::transports::on_every_transport;
use crate::support::wait_until;

/// Notes each signal in `$1.signals` and carries on, until `$1` is removed.
const STUBBORN: &str =
    r#"trap 'echo signal >>"$1.signals"' INT TERM; echo $$ >"$1"; while [ -e "$1" ]; do sleep 0.05; done"#;

#[test]
fn ctrl_c_interrupts_once_waits_and_starts_nothing_more() {
    on_every_transport(|desk| {
        let session = desk.session(json!({}));
        let later = script("run", r#"touch "$1""#, &[&desk.path("later")]);
        desk.approve(&session, &[effect(script("run", STUBBORN, &[&desk.path("pid")])), effect(later)]);
        let task =
            desk.runtime.spawn(lectern_host::broker::perform(vec![(session.clone(), 0), (session.clone(), 1)], LIMIT));
        let pid = desk.line("pid");
        desk.stop.cancel();
        desk.line("pid.signals");
        assert!(is_running(&pid) && !task.is_finished());
        std::fs::remove_file(desk.path("pid")).unwrap();
        let mut replies = desk.runtime.block_on(task).unwrap();
        assert!(replies.remove(1).is_err() && !desk.project.exists("later"));
        assert_eq!(desk.project.read("pid.signals"), "signal\n");
    });
}

#[test]
fn a_timeout_kills_a_command_that_ignores_the_interrupt_and_spares_the_connection() {
    on_every_transport(|desk| {
        let expired = CancellationToken::new();
        let session = desk.session_until(json!({}), expired.clone());
        let finish = desk.begin(&session, script("run", STUBBORN, &[&desk.path("pid")]));
        let pid = desk.line("pid");
        expired.cancel();
        fails(finish(), ProblemKind::OutcomeUnknown, "timed out");
        assert!(!is_running(&pid) && session.wrote());
        assert_eq!(stdout(desk.read(script("look", "echo next", &[]))), "next\n");
    });
}

#[test]
fn ctrl_c_ends_a_write_whose_ssh_connection_is_alive_but_whose_shell_is_frozen() {
    let Some(sshd) = Sshd::start() else { return };
    let mut desk = Desk::new(shell_access());
    desk.machine = machine(Transport::Ssh(sshd.ssh()));
    // sshd gives each login a process group of its own.
    let freeze = r#"cut -d ' ' -f 5 /proc/$$/stat >"$1"; kill -s STOP 0"#;
    let finish = desk.begin(&desk.session(json!({})), script("run", freeze, &[&desk.path("group")]));
    let group = desk.line("group").trim().to_owned();
    let stat = format!("/proc/{group}/stat");
    wait_until("the shell stops", || std::fs::read_to_string(&stat).unwrap().contains(") T "));
    desk.stop.cancel();
    let reply = finish();
    _ = kill_process_group(Pid::from_raw(group.parse().unwrap()).unwrap(), Signal::KILL);
    fails(reply, ProblemKind::OutcomeUnknown, "stopped answering");
}

#[test]
fn a_never_kill_command_is_interrupted_once_and_awaited() {
    let mut access = shell_access();
    access["commands"]["run"]["never_kill"] = json!(true);
    let (desk, expired) = (Desk::new(access), CancellationToken::new());
    let finish = desk.begin(&desk.session_until(json!({}), expired.clone()), script("run", STUBBORN, &["pid"]));
    let pid = desk.line("pid");
    desk.stop.cancel();
    desk.line("pid.signals");
    expired.cancel();
    // Longer than other commands are given.
    std::thread::sleep(std::time::Duration::from_secs(6));
    assert!(is_running(&pid));
    std::fs::remove_file(desk.path("pid")).unwrap();
    fails(finish(), ProblemKind::OutcomeUnknown, "cut short");
    assert_eq!(desk.project.read("pid.signals"), "signal\n");
}

#[test]
fn a_child_that_outlives_a_killed_run_finishes_and_keeps_the_next_run_away() {
    let far =
        json!({"machines": {"far": {"container": {"command": ["env"]}}}, "resources": {"it": {"machine": "far"}}});
    for file in [json!({}), far] as [Json; 2] {
        let rogue = Rogue::new();
        let script = "echo $$ >pid; while [ -e hold ]; do sleep 0.05; done; echo output; echo done >>log";
        rogue
            .declare_in(file, json!({"script": script, "effects": [{"call": {"command": "run"}}]}))
            .project
            .write("hold", "");
        let mut run = rogue.project.command("apply --yes").spawn().unwrap();
        wait_until("the child runs", || rogue.project.exists("pid") || run.try_wait().unwrap().is_some());
        run.kill().unwrap();
        run.wait().unwrap();
        rogue.apply().exits(5).says("still working");
        std::fs::remove_file(rogue.project.path("hold")).unwrap();
        wait_until("the next run gets through", || rogue.apply().code == Some(0));
        assert_eq!(rogue.project.read("log"), "done\ndone\n");
    }
}
