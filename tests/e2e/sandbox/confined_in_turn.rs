//! A confined command often runs in the sandbox of one that has ended, and must find it as if it were new.

use std::fs;
use std::path::Path;
use std::process::Command;

use rustix::fs::inotify;
use serde_json::{Value as Json, json};

use super::rogue::{CANARY, Rogue};
use crate::support::{Run, program, wait_until};

fn util_linux() -> Option<()> {
    ["unshare", "prlimit", "ipcmk", "flock"].into_iter().try_for_each(|name| program(name).map(drop))
}

/// Declares the scripts to run one after another. Each first notes its process id in `out/ids`.
fn in_turn(mut confine: Json, steps: &[Json]) -> Rogue {
    let rogue = Rogue::confined();
    confine["write"] = json!(["out"]);
    let mut declared = json!({"stack": "s", "lexicons": {"rogue": {"confine": confine}}});
    for (n, step) in steps.iter().enumerate() {
        let mut with = if step.is_string() { json!({"script": step}) } else { step.clone() };
        with["script"] = json!(format!("echo $$ >>out/ids; {}", with["script"].as_str().unwrap()));
        with["effects"] = json!([{"call": {"command": "run"}}]);
        let earlier = Vec::from_iter(n.checked_sub(1).map(|n| format!("r{n}")));
        declared["resources"][format!("r{n}")] = json!({"kind": "rogue.act", "depends_on": earlier, "with": with});
    }
    rogue.project.write("out/.keep", "").write("lectern.yaml", declared.to_string());
    rogue
}

/// For each command but the first, whether it ran in the sandbox of the one before, where the ids go on.
fn reuses(rogue: &Rogue) -> Vec<bool> {
    let ids: Vec<u32> = rogue.project.read("out/ids").lines().map(|id| id.parse().unwrap()).collect();
    ids.windows(2).map(|pair| pair[1] > pair[0]).collect()
}

const APPLY: &str = "exec \"$0\" apply --yes";
const PAUSE: &str = "touch out/paused; until [ -e out/resume ]; do sleep 0.02; done";

/// A shell script in which `$0` is Lectern. It has mounts of its own, since any change of those ends the sandboxes.
fn shell(rogue: &Rogue, script: &str) -> Command {
    let mut command = rogue.project.command_of(Path::new("unshare"), "-Urm sh -c");
    command.args([script, env!("CARGO_BIN_EXE_lectern")]);
    command
}

fn apply(rogue: &Rogue) -> Run {
    shell(rogue, APPLY).output().unwrap().into()
}

/// Does something while the command that runs [`PAUSE`] waits.
fn apply_with_pause(rogue: &Rogue, meanwhile: impl FnOnce()) -> Run {
    let mut run = shell(rogue, APPLY).spawn().unwrap();
    wait_until("the command pauses", || rogue.project.exists("out/paused") || run.try_wait().unwrap().is_some());
    meanwhile();
    rogue.project.write("out/resume", "");
    Run::from(run.wait_with_output().unwrap())
}

fn replace(file: &Path, text: &str) {
    fs::write(file.with_extension("new"), text).unwrap();
    fs::rename(file.with_extension("new"), file).unwrap();
}

#[test]
fn a_command_finds_no_file_process_or_limit_of_the_one_before() {
    let Some(()) = util_linux() else { return };
    let leave = "cat only-first/a >out/first; cp only-first/a $TMPDIR/left; cp only-first/a /dev/shm/left; \
        chmod 700 /dev/shm; for id in 1 2; do prlimit --pid $id --fsize=7000000; done; \
        setsid flock out/lock sleep 600 & while flock -n out/lock true; do :; done";
    let look = "{ cat only-first/a /../$PWD/only-first/a $TMPDIR/* /dev/shm/* /proc/self/mountinfo /proc/self/limits; \
        stat -c 'shm %a' /dev/shm; set -- /proc/[0-9]*; echo processes $#; flock -n out/lock echo free; } >out/later";
    let rogue = in_turn(json!({}), &[json!({"script": leave, "reads": "only-first"}), json!(look)]);
    rogue.project.write("only-first/a", CANARY);
    apply(&rogue).exits(0).says("read only-first/a");
    let later = rogue.project.read("out/later");
    assert_eq!((rogue.project.read("out/first"), reuses(&rogue)), (CANARY.into(), vec![true]));
    assert!([CANARY, "only-first", "7000000"].iter().all(|left| !later.contains(left)), "{later}");
    assert!(later.ends_with("shm 1777\nprocesses 2\nfree\n"), "{later}");
}

#[test]
fn a_sandbox_with_an_ipc_object_or_a_closed_connection_is_not_used_again() {
    let Some(()) = util_linux() else { return };
    let Some(_) = program("perl") else { return };
    let connect = "perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(LocalAddr => q(127.0.0.1:4000), Listen => 1) or die; \
        $c = IO::Socket::INET->new(q(127.0.0.1:4000)) or die; close $s->accept'";
    let look = "tail -qn +2 /proc/sysvipc/* /proc/net/tcp | grep -v 01004D7F >>out/left; true";
    let steps = ["ipcmk -M 64", "ipcmk -S 1", "ipcmk -Q", connect, "true", "true"];
    let rogue = in_turn(json!({}), &steps.map(|step| json!(format!("{look}; {step}"))));
    apply(&rogue).exits(0);
    assert_eq!((rogue.project.read("out/left"), reuses(&rogue)), ("".into(), vec![false, false, false, false, true]));
}

#[test]
fn a_file_that_is_replaced_meanwhile_is_shown_or_hidden_like_the_old_one() {
    let Some(()) = util_linux() else { return };
    // Apart from the project, so that nothing else near them changes between the commands.
    let dir = tempfile::tempdir_in("/var/tmp").unwrap();
    let (shown, folder, hidden) = (dir.path().join("shown"), dir.path().join("open"), dir.path().join("open/hidden"));
    fs::create_dir(&folder).unwrap();
    for (file, confine, expected) in
        [(&shown, json!({"read": [shown]}), "old\nnew\n"), (&hidden, json!({"read": [folder], "hide": [hidden]}), "")]
    {
        replace(file, "old\n");
        let read = format!("cat {} >>out/seen; true", file.display());
        let rogue = in_turn(confine, &[json!(format!("{read}; {PAUSE}")), json!(read)]);
        apply_with_pause(&rogue, || replace(file, "new\n")).exits(0);
        assert_eq!((rogue.project.read("out/seen"), reuses(&rogue)), (expected.into(), vec![true]));
    }
}

#[test]
fn what_the_system_mounts_meanwhile_is_there_for_the_next_command() {
    let Some(()) = util_linux() else { return };
    let rogue = in_turn(json!({"read": ["disk"]}), &[json!(PAUSE), json!("cat disk/a >out/seen")]);
    rogue.project.write("disk/a", "beneath");
    let script = "\"$0\" apply --yes & until [ -e out/paused ]; do kill -0 $! || exit; sleep 0.02; done; \
        mount -t tmpfs none disk && printf mounted >disk/a; touch out/resume; wait $!";
    Run::from(shell(&rogue, script).output().unwrap()).exits(0);
    assert_eq!(rogue.project.read("out/seen"), "mounted");
}

#[test]
fn a_running_command_keeps_no_hidden_disk_busy_and_gets_no_new_mount() {
    let Some(()) = util_linux() else { return };
    let rogue = in_turn(json!({"read": ["open"]}), &[json!(format!("{PAUSE}; cat open/a >out/seen"))]);
    let project = rogue.project.write("open/a", "beneath").write("disk/.keep", "");
    // Mounts are shared, as under systemd.
    let script = "mount --make-rshared / && mount -t tmpfs none disk || exit; \"$0\" apply --yes & \
        until [ -e unmount ]; do kill -0 $! || exit; sleep 0.02; done; mount -t tmpfs none open; umount disk; wait $!";
    let mut run = shell(&rogue, script).spawn().unwrap();
    wait_until("the command pauses", || project.exists("out/paused") || run.try_wait().unwrap().is_some());
    // A watch is told when the last mount of its file system has gone.
    let watch = inotify::init(inotify::CreateFlags::NONBLOCK | inotify::CreateFlags::CLOEXEC).unwrap();
    let disk = format!("/proc/{}/root{}", run.id(), project.path("disk").display());
    inotify::add_watch(&watch, disk, inotify::WatchFlags::DELETE_SELF).unwrap();
    project.write("unmount", "");
    wait_until("the disk is free", || rustix::io::read(&watch, &mut [0; 256]).is_ok());
    project.write("out/resume", "");
    Run::from(run.wait_with_output().unwrap()).exits(0);
    assert_eq!(project.read("out/seen"), "beneath");
}

#[test]
fn a_run_leaves_no_process_for_the_system_to_collect() {
    let Some(()) = util_linux() else { return };
    let rogue = in_turn(json!({}), &[json!("true")]);
    let leaves_none = |code: &str| {
        // Like a container's first process, `cat` adopts orphans and never collects them. It ends with the run.
        let script = "mkfifo ended; { \"$0\" apply --yes; printf $? >code; cat /proc/[0-9]*/stat >processes; \
            rm ended; } >ended & exec cat ended";
        let mut command = rogue.project.command_of(Path::new("unshare"), "-Urpf --mount-proc sh -c");
        Run::from(command.args([script, env!("CARGO_BIN_EXE_lectern")]).output().unwrap()).exits(0);
        assert_eq!(rogue.project.read("code"), code);
        let processes = rogue.project.read("processes");
        assert!(processes.starts_with("1 (cat)") && !processes.contains("(exe)"), "{processes}");
    };
    leaves_none("0");
    rogue.project.write(".lectern/state.db", "damaged");
    leaves_none("1");
}

#[test]
fn an_unused_temporary_folder_serves_the_next_command_and_a_used_one_is_deleted() {
    let Some(()) = util_linux() else { return };
    let note = "echo $TMPDIR >>out/folders";
    let rogue = in_turn(
        json!({}),
        &[json!(note), json!(format!("{note}; touch $TMPDIR/a")), json!(format!("{note}; {PAUSE}"))],
    );
    let run = apply_with_pause(&rogue, || {
        let folders = rogue.project.read("out/folders");
        let exist: Vec<_> = folders.lines().map(|folder| (folder, Path::new(folder).exists())).collect();
        assert!(matches!(exist[..], [(first, false), (second, false), (_, true)] if first == second), "{exist:?}");
    });
    run.exits(0);
    assert!(rogue.project.read("out/folders").lines().all(|folder| !Path::new(folder).exists()));
}
