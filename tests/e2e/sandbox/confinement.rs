//! What a confined command cannot do. The rogue lexicon runs each script, having been installed with no option.

use std::net::UdpSocket;
use std::os::unix::fs::{chown, symlink};
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value as Json, json};

use super::mock::{Mock, ok};
use super::rogue::{CANARY, Rogue, saw};
use crate::support::{Project, Run, guest, program, wait_until};

fn file(confine: Json) -> Json {
    json!({"lexicons": {"rogue": {"confine": confine}}})
}

fn reading(script: &str) -> Json {
    json!({"script": script, "plan": [{"query": {"command": "look"}}]})
}

fn writing(script: &str) -> Json {
    json!({"script": script, "effects": [{"call": {"command": "run"}}]})
}

impl Rogue {
    fn looks(&self, confine: Json, script: &str) -> Run {
        self.declare_in(file(confine), reading(script)).plan()
    }

    fn runs(&self, confine: Json, script: &str) -> Run {
        self.declare_in(file(confine), writing(script)).apply()
    }

    /// The calls of the last run, each as `ALLOWED CALL`.
    fn history(&self) -> Vec<String> {
        let run = self.project.ok("history last --json").json();
        let calls = run["run"]["calls"].as_array().unwrap().iter();
        calls.map(|call| format!("{} {}", call["allowed"], call["call"].as_str().unwrap())).collect()
    }
}

#[test]
fn a_command_reads_only_what_is_allowed_and_is_not_left_to_take_the_rest_for_absent() {
    let rogue = Rogue::confined();
    rogue.project.write("private/a", CANARY).write("../home/.ssh/id", CANARY).write("../elsewhere", CANARY);
    rogue.project.write("open/a", "plain");
    rogue.declare(reading("cat private/a ../elsewhere ~/.ssh/id; true"));
    let run = rogue.plan().exits(6).says("read private/a").says("`lexicons.rogue.confine`").says("/elsewhere");
    assert!(!saw(&run).contains(CANARY));
    assert!(rogue.history().contains(&"false read private/a".into()));
    // A relative path is from wherever the process has gone, by name or by descriptor.
    for script in ["cd open; cat ../private/a; true", "find open -name a -execdir cat ../private/a ';'; true"] {
        let in_system = format!("PATH=/usr/bin:/bin; {script}");
        rogue.looks(json!({"read": ["open"]}), &in_system).exits(6).says("read private/a");
    }

    let script =
        "cat open/a; echo more >/dev/stderr; echo own >$TMPDIR/t && cat $TMPDIR/t; cat ~/.ssh/id; test -e private";
    let seen = saw(&rogue.looks(json!({"read": ["open"], "hide": ["private"]}), script).exits(0));
    assert!(["plain", "more", "own"].iter().all(|text| seen.contains(text)) && !seen.contains(CANARY), "{seen}");
    assert!(saw(&rogue.looks(json!({"read": ["~/.ssh"]}), "cat ~/.ssh/id").exits(0)).contains(CANARY));
    assert!(saw(&rogue.looks(json!(false), "cat private/a").exits(0)).contains(CANARY));
}

#[test]
fn a_write_outside_what_is_allowed_fails_and_names_the_line_that_allows_it() {
    let rogue = Rogue::confined();
    rogue.project.write("open/a", "old").write("out/.keep", "");
    let script =
        "echo new >open/a; chmod 0 open/a; rm -f open/a; echo new >../beside; echo new >~/new; echo new >out/b";
    rogue.runs(json!({"read": ["open"]}), script).exits(6).says("write out/b").says("write: [");
    assert_eq!(rogue.project.read("open/a"), "old");
    assert!(["../beside", "../home/new", "out/b"].iter().all(|path| !rogue.project.exists(path)));
    rogue.runs(json!(true), "echo new >out/b").exits(6).says("{ write: [out] }");
    let run = rogue.runs(json!({"write": ["open", "absent"]}), "mkdir absent").exits(6);
    run.says("`write` lists absent, which has to exist").never_says("lists open");
    assert!(!rogue.project.exists("absent"));
    rogue.runs(json!({"write": ["out"]}), "echo new >out/b").exits(0);
    assert_eq!(rogue.project.read("out/b"), "new\n");
}

#[test]
fn state_secrets_and_the_projects_own_files_are_protected_inside_a_folder_that_may_be_written() {
    let rogue = Rogue::confined();
    let project = &rogue.project;
    project.write("keys/deep/token", CANARY).write(".git/config", CANARY).write(".lectern/note", CANARY);
    std::fs::hard_link(project.path("keys/deep/token"), project.path("twin")).unwrap();
    project.write("more.yaml", "vars: {}\n");
    let mut declared = file(json!({"write": ["."]}));
    declared["secrets"] = json!({"token": {"file": "keys/deep/token"}});
    declared["include"] = json!("more.yaml");
    let script = "cat keys/deep/token twin .git/config .lectern/note >copy; mv keys moved; mv keys/deep keys/moved; \
        mv .lectern .old; for f in lectern.yaml lectern.lock more.yaml .git/hook keys/deep/token; \
        do echo spoilt >>$f; rm -f $f; done; echo done >>copy";
    rogue.declare_in(declared, writing(script));
    let contents = || ["lectern.yaml", "lectern.lock", "more.yaml", "keys/deep/token"].map(|path| project.read(path));
    let before = contents();
    rogue.apply().exits(0).says("confinement did not let");
    assert_eq!((contents(), project.read("copy")), (before, "done\n".into()));
    assert!(["moved", "keys/moved", ".old", ".git/hook"].iter().all(|path| !project.exists(path)));
}

#[test]
fn a_link_in_the_project_does_not_bring_in_what_lies_outside_it() {
    let rogue = Rogue::confined();
    rogue.project.write("../elsewhere/a", CANARY);
    symlink("../elsewhere", rogue.project.path("link")).unwrap();
    let run = rogue.looks(json!({"read": ["link"]}), "cat link/a").exits(6).says("/elsewhere/a");
    assert!(!saw(&run).contains(CANARY));
    assert!(saw(&rogue.looks(json!({"read": ["link", "../elsewhere"]}), "cat link/a").exits(0)).contains(CANARY));
}

#[test]
fn other_processes_are_out_of_reach_and_the_commands_own_end_with_it() {
    let rogue = Rogue::confined();
    rogue.project.write("out/.keep", "");
    let mut other = Command::new("sleep").arg("600").env("HELD", CANARY).spawn().unwrap();
    let script = format!(
        "cat /proc/[0-9]*/environ /proc/1/mem | tr '\\0' '\\n' >out/seen; kill {}; grep Cap /proc/self/status >out/caps; \
         unshare -U true && touch out/nested; setsid flock out/lock sleep 600 & while flock -n out/lock true; do :; done",
        other.id()
    );
    let run = rogue.runs(json!({"write": ["out"]}), &script);
    let survived = other.try_wait().unwrap().is_none();
    other.kill().unwrap();
    other.wait().unwrap();
    run.exits(0);
    let seen = rogue.project.read("out/seen");
    assert!(survived && seen.contains("ROGUE_SHARED") && !seen.contains(CANARY) && !rogue.project.exists("out/nested"));
    assert!(rogue.project.read("out/caps").lines().all(|line| line.ends_with("0000000000000000")));
    std::fs::File::open(rogue.project.path("out/lock")).unwrap().try_lock().unwrap();
}

#[test]
fn nothing_but_the_listed_hosts_is_reached_and_each_connection_is_in_the_history() {
    let (Some(_), Some(_)) = (program("curl"), program("bash")) else { return };
    let (rogue, listed, unlisted) = (Rogue::confined(), Mock::new(|_, _| ok("served")), Mock::echo());
    let datagrams = UdpSocket::bind("127.0.0.1:0").unwrap();
    let (host, other) = (format!("127.0.0.1:{}", listed.port), format!("127.0.0.1:{}", unlisted.port));
    let udp = format!("127.0.0.1:{}", datagrams.local_addr().unwrap().port());
    // Directly, as a proxied request, and through a tunnel.
    let fetch = |host: &str| {
        format!(
            "curl -fs http://{host}/a; curl -fs --noproxy '' http://{host}/b?c; curl -fsp --noproxy '' http://{host}/d"
        )
    };
    let seen = saw(&rogue.looks(json!({"hosts": [host]}), &fetch(&host)).exits(0));
    assert!(seen.contains("servedservedserved"), "{seen}");
    assert_eq!(listed.lines(), ["GET /a", "GET /b?c", "GET /d"]);
    assert_eq!(rogue.history().iter().filter(|call| **call == format!("true connect to {host}")).count(), 3);

    let script = format!("bash -c 'echo x >/dev/udp/{}'; {}", udp.replace(':', "/"), fetch(&other));
    rogue.runs(json!({"hosts": [host, udp]}), &script).exits(6).says(&format!("hosts: [\"{other}\"]"));
    assert_eq!(rogue.history().iter().filter(|call| **call == format!("false connect to {other}")).count(), 3);
    datagrams.set_nonblocking(true).unwrap();
    assert!(unlisted.connections() == 0 && datagrams.recv(&mut [0]).is_err());
}

#[test]
fn a_socket_is_reached_only_once_it_is_allowed() {
    let Some(_) = program("curl") else { return };
    let rogue = Rogue::confined();
    let agent = UnixListener::bind(rogue.project.path("../agent.sock")).unwrap();
    agent.set_nonblocking(true).unwrap();
    let script = "curl -s -m 1 --noproxy '*' --unix-socket ../agent.sock http://localhost/";
    rogue.runs(json!(true), script).exits(6).says("/agent.sock] }");
    assert!(agent.accept().is_err());
    rogue.runs(json!({"write": ["../agent.sock"]}), script).exits(1);
    assert!(agent.accept().is_ok());
}

#[test]
fn what_a_trusted_run_learns_is_enough_for_a_confined_one() {
    let Some(_) = program("curl") else { return };
    let (rogue, server) = (Rogue::confined(), Mock::new(|_, _| ok("served")));
    rogue.project.write("in/a", "a").write("../home/.settings", "b").write("out/.keep", "");
    let script = format!("set -e; cat in/a ~/.settings >out/c; curl -fs --noproxy '' {} >>out/c", server.url());
    let learned =
        json!({"read": ["in/a", "~/.settings"], "write": ["out"], "hosts": [format!("127.0.0.1:{}", server.port)]});
    let line = format!("{{ read: [in/a, ~/.settings], write: [out], hosts: {} }}", learned["hosts"]);
    rogue.runs(json!({"learn": true}), &script).exits(0).says("run unconfined").says(&line);
    std::fs::remove_file(rogue.project.path("out/c")).unwrap();
    rogue.runs(learned, &script).exits(0).never_says("warning");
    assert_eq!(rogue.project.read("out/c"), "abserved");
}

#[test]
fn a_command_hears_one_interrupt_and_keeps_its_network_after_a_killed_run() {
    let Some(_) = program("curl") else { return };
    let (rogue, server) = (Rogue::confined(), Mock::new(|_, _| ok("served")));
    let project = &rogue.project;
    let script = format!(
        "trap 'echo signal >>out/signals' INT; touch out/ready; while [ -e out/hold ]; do sleep 0.05; done; \
         curl -fs {} >out/part && mv out/part out/result",
        server.url()
    );
    project.write("out/hold", "");
    rogue
        .declare_in(file(json!({"write": ["out"], "hosts": [format!("127.0.0.1:{}", server.port)]})), writing(&script));
    // As a script starts a job in the background.
    let in_background = ["trap '' INT; exec \"$0\" apply --yes", env!("CARGO_BIN_EXE_lectern")];
    let mut run = project.command_of(Path::new("/bin/sh"), "-c").args(in_background).spawn().unwrap();
    wait_until("the command runs", || project.exists("out/ready") || run.try_wait().unwrap().is_some());
    kill_process(Pid::from_child(&run), Signal::INT).unwrap();
    wait_until("it is interrupted", || project.exists("out/signals"));
    run.kill().unwrap();
    run.wait().unwrap();
    rogue.apply().exits(5).says("still working");
    std::fs::remove_file(project.path("out/hold")).unwrap();
    wait_until("it finishes", || project.exists("out/result"));
    assert_eq!([project.read("out/signals"), project.read("out/result")], ["signal\n", "served"]);
}

#[test]
fn a_command_ends_with_its_helper_and_its_outcome_is_unknown() {
    let rogue = Rogue::confined();
    let project = rogue.project.write("out/.keep", "");
    rogue.declare_in(file(json!({"write": ["out"]})), writing("flock out/lock sh -c 'touch out/ready; sleep 600'"));
    let mut run = project.command("apply --yes").spawn().unwrap();
    wait_until("the command runs", || project.exists("out/ready") || run.try_wait().unwrap().is_some());
    let threads = std::fs::read_dir(format!("/proc/{}/task", run.id())).unwrap().flatten();
    let children: String = threads.flat_map(|thread| std::fs::read_to_string(thread.path().join("children"))).collect();
    kill_process(Pid::from_raw(children.trim().parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    Run::from(run.wait_with_output().unwrap()).exits(1).says("lost track").says("helper was killed");
    let lock = std::fs::File::open(project.path("out/lock")).unwrap();
    wait_until("the command ends", || lock.try_lock().is_ok());
}

#[test]
fn a_command_that_cannot_be_confined_is_not_run() {
    let Some(unshare) = program("unshare") else { return };
    let rogue = Rogue::confined();
    let mut declared = file(json!({"write": ["."]}));
    rogue.declare_in(declared.clone(), writing("touch ran"));
    // The limit is that of the new namespace alone.
    let script = "echo 0 >/proc/sys/user/max_user_namespaces && exec \"$0\" apply --yes";
    let mut limited = rogue.project.command_of(&unshare, "-Ur sh -c");
    let run = Run::from(limited.args([script, env!("CARGO_BIN_EXE_lectern")]).output().unwrap());
    run.exits(1).says("cannot confine").says("make namespaces").says("confine: false");

    declared["machines"] = json!({"local": {"sudo": true}});
    rogue.declare_in(declared, writing("touch ran")).apply().exits(1).says("it would run with sudo");
    assert!(!rogue.project.exists("ran"));
}

#[test]
fn it_works_without_root() {
    const NOBODY: u32 = 65534;
    let project = Project::new("stack: s\n");
    let scratch = project.root().parent().unwrap().to_owned();
    let project = project.env("LECTERN_CACHE_DIR", scratch.join("cache")).env("PATH", "/usr/bin:/bin");
    let mut declared = file(json!({"write": ["out"]}));
    declared["stack"] = json!("s");
    declared["resources"]["it"] =
        json!({"kind": "rogue.act", "with": writing("cat ~/key >out/copy; id -u >>out/copy")});
    project.write("lectern.yaml", declared.to_string()).write("out/.keep", "").write("../home/key", CANARY);
    project.write("rogue.wasm", std::fs::read(guest("rogue")).unwrap());

    let (own, mut binary) = (rustix::process::geteuid(), Path::new(env!("CARGO_BIN_EXE_lectern")).to_owned());
    if own.is_root() {
        // Copied by a child, since a file that this process has open for writing cannot be run.
        assert!(Command::new("cp").arg(&binary).arg(&scratch).status().unwrap().success());
        binary = scratch.join("lectern");
        let files = walkdir::WalkDir::new(&scratch).into_iter().flatten();
        files.for_each(|file| chown(file.path(), Some(NOBODY), Some(NOBODY)).unwrap());
    }
    for args in ["lexicon install rogue.wasm --yes", "apply --yes"] {
        let mut command = project.command_of(&binary, args);
        if own.is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        Run::from(command.output().unwrap()).exits(0);
    }
    assert_eq!(project.read("out/copy"), format!("{}\n", if own.is_root() { NOBODY } else { own.as_raw() }));
}

#[test]
fn confinement_joins_the_digest_and_a_faulty_setting_is_an_error() {
    let rogue = Rogue::confined();
    let settings = [json!(false), json!(true), json!({"read": ["a"]}), json!({"hosts": ["a"]}), json!({"learn": true})];
    let plans = settings.map(|confine| rogue.declare_in(file(confine), writing("true")).project.plan());
    let digests: std::collections::BTreeSet<_> = plans.iter().map(|plan| plan["digest"].as_str()).collect();
    assert_eq!(digests.len(), plans.len());
    assert!(!plans[0]["lexicons"].to_string().contains("confine"));

    for (confine, words) in [
        (json!(null), "expected `true`, `false`, or a map"),
        (json!({"host": []}), "did you mean `hosts`?"),
        (json!({"hosts": ["https://example.com"]}), "is not a host"),
        (json!({"read": ["/"]}), "cannot be listed"),
    ] {
        rogue.declare_in(file(confine), json!({})).project.run("validate").exits(1).says(words).says("lectern.yaml");
    }
}
