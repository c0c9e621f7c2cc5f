//! Confined commands share one helper, and none may reach it or another command through that.

use std::io::Read;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value as Json, json};

use super::rogue::{CANARY, Rogue, saw};
use crate::support::{Run, program, wait_until};

fn file(confine: Json) -> Json {
    json!({"lexicons": {"rogue": {"confine": confine}}})
}

fn writing(script: &str) -> Json {
    json!({"script": script, "effects": [{"call": {"command": "run"}}]})
}

#[test]
fn commands_that_start_together_each_get_their_own_output_processes_and_files() {
    let rogue = Rogue::confined();
    let mut declared = file(json!(true));
    let look = |n: usize| {
        let script = format!(
            "echo {n} >$TMPDIR/own; set -- /proc/[0-9]*; echo \"is {n}: $# $(cat $TMPDIR/own)\" $(ls /proc/self/fd)"
        );
        json!({"script": script, "plan": [{"query": {"command": "look"}}]})
    };
    for n in 1..40 {
        declared["resources"][format!("r{n}")] = json!({"kind": "rogue.act", "with": look(n)});
    }
    let seen = saw(&rogue.declare_in(declared, look(0)).plan().exits(0));
    // Process 1 and the shell; the standard streams and the listing itself.
    (0..40).for_each(|n| assert!(seen.contains(&format!("is {n}: 2 {n} 0 1 2 3\n")), "{n}: {seen}"));
}

#[test]
fn process_one_gives_nothing_away_and_collects_orphans() {
    let script = "for signal in SEGV BUS 33 TERM STOP KILL; do kill -$signal 1 2; done; \
        for name in mem environ maps fd/0 fdinfo/0 root/etc/passwd; do (: </proc/1/$name) && echo $name; done >out/opened; \
        orphan=$(sh -c 'true & echo $!'); while [ -e /proc/$orphan ]; do sleep 0.01; done; \
        grep -E '^Sig(Blk|Ign)' /proc/self/status >out/signals";
    // While learning, Landlock is not there to help.
    for confine in [json!({"write": ["out"]}), json!({"learn": true})] {
        let rogue = Rogue::confined();
        rogue.project.write("out/.keep", "");
        rogue.declare_in(file(confine), writing(script)).apply().exits(0);
        assert_eq!(rogue.project.read("out/opened"), "");
        let signals = rogue.project.read("out/signals");
        let masks: Vec<_> = signals.lines().map(|line| u64::from_str_radix(&line[8..], 16).unwrap()).collect();
        let pipe_and_child = 1 << (libc::SIGPIPE - 1) | 1 << (libc::SIGCHLD - 1);
        assert_eq!([masks[0], masks[1] & pipe_and_child], [0, 0]);
    }
}

#[test]
fn a_connection_ends_with_its_command_though_the_run_goes_on() {
    let Some(_) = program("bash") else { return };
    let (rogue, server) = (Rogue::confined(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (project, port) = (rogue.project.write("out/hold", ""), server.local_addr().unwrap().port());
    let mut declared = file(json!({"write": ["out"], "hosts": [format!("127.0.0.1:{port}")]}));
    let holding = writing("touch out/second; while [ -e out/hold ]; do sleep 0.05; done");
    declared["resources"]["later"] = json!({"kind": "rogue.act", "depends_on": ["it"], "with": holding});
    rogue.declare_in(declared, writing(&format!("bash -c 'printf {CANARY} >/dev/tcp/127.0.0.1/{port}'")));
    let mut run = project.command("apply --yes").spawn().unwrap();
    wait_until("the second command runs", || project.exists("out/second") || run.try_wait().unwrap().is_some());
    server.set_nonblocking(true).unwrap();
    let (mut connection, mut received) = (server.accept().unwrap().0, String::new());
    connection.read_to_string(&mut received).unwrap();
    wait_until("the proxy has let go", || std::io::Write::write(&mut connection, b"x").is_err());
    std::fs::remove_file(project.path("out/hold")).unwrap();
    Run::from(run.wait_with_output().unwrap()).exits(0);
    assert_eq!(received, CANARY);
}

#[test]
fn a_program_that_cannot_start_is_named_with_the_likely_cause() {
    let rogue = Rogue::confined();
    rogue.project.write("../bin/sh", "#!/nowhere/interpreter\n");
    let (bin, sh) = (rogue.project.path("../bin"), rogue.project.path("../bin/sh"));
    std::fs::set_permissions(sh, std::fs::Permissions::from_mode(0o755)).unwrap();
    rogue.declare_in(file(json!(true)), writing("true"));
    let run = Run::from(rogue.project.command("apply --yes").env("PATH", bin).output().unwrap());
    run.exits(1).says("cannot run").says("may be hiding its interpreter");
}
