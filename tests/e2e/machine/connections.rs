//! Machines that freeze or refuse a login, and more of them than there are open files.

use std::os::unix::process::CommandExt;

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process_group, setrlimit};

use super::{chmod, names_in};
use crate::state::{Background, unfinished};
use crate::support::{Project, Run};

/// A project whose machine `m` is entered through this script.
fn entered_by(script: &str, resources: &str) -> Project {
    let machines = "machines: { m: { container: { command: [./enter] } } }";
    let project = Project::new(&format!("stack: test\n{machines}\nresources:\n  {resources}"));
    chmod(project.write("enter", format!("#!/bin/sh\n{script}\n")), "enter", 0o755);
    project
}

/// The process group of a machine's shell. Killed when dropped.
struct Frozen(Pid);

impl Frozen {
    fn shell_of(project: &Project) -> Self {
        let group = Pid::from_raw(project.read("shell.pid").trim().parse().unwrap()).unwrap();
        kill_process_group(group, Signal::STOP).unwrap();
        Self(group)
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        _ = kill_process_group(self.0, Signal::KILL);
    }
}

const NOTING_ITS_ID: &str = r#"echo $$ >shell.pid; exec "$@""#;

fn endless_task(keys: &str) -> String {
    format!("t: {{ kind: machine.task, machine: m, {keys} with: {{ command: 'touch started; sleep 600' }} }}")
}

#[test]
fn a_timeout_ends_the_run_although_the_shell_is_frozen() {
    let project = entered_by(NOTING_ITS_ID, &endless_task("timeout: 10s,"));
    let run = Background::start(&project, "apply --yes").once(|| project.exists("started"));
    let _frozen = Frozen::shell_of(&project);
    run.wait().exits(1);
    assert_eq!(unfinished(&project), ["t@m"]);
}

#[test]
fn ctrl_c_ends_the_run_although_the_shell_is_frozen() {
    let project = entered_by(NOTING_ITS_ID, &endless_task(""));
    let run = Background::start(&project, "apply --yes").once(|| project.exists("started"));
    let _frozen = Frozen::shell_of(&project);
    run.ctrl_c();
    run.wait().exits(1).says("may or may not have been carried out").says("stopped answering");
    assert_eq!(unfinished(&project), ["t@m"]);
}

#[test]
fn ctrl_c_ends_an_upload_that_nobody_reads() {
    // It answers the greeting, and stops in the program that would store the upload.
    let project = entered_by(
        r#"echo $$ >shell.pid; PATH=$PWD/bin:$PATH exec "$@""#,
        "f: { kind: machine.file, machine: m, with: { path: copy, source: large } }",
    );
    let head = "#!/bin/sh\n[ \"$2\" -lt 500000 ] || { touch started; exec sleep 600; }\nexec /usr/bin/head \"$@\"\n";
    chmod(project.write("large", vec![b'x'; 1 << 20]).write("bin/head", head), "bin/head", 0o755);
    let run = Background::start(&project, "apply --yes").once(|| project.exists("started"));
    let _frozen = Frozen::shell_of(&project);
    run.ctrl_c();
    run.wait().exits(1);
    assert!(!project.exists("copy"));
}

#[test]
fn ctrl_c_ends_a_login_that_gets_no_answer() {
    let project = entered_by("touch started; exec sleep 600", &endless_task(""));
    let run = Background::start(&project, "apply --yes").once(|| project.exists("started"));
    run.ctrl_c();
    run.wait().exits(1).says("interrupted").never_says("did not answer in time");
}

#[test]
fn a_refused_login_shows_what_the_machine_said_as_plain_text() {
    let script = r#"printf 'Log in as \033[31mubuntu\007, not hunter2-token.'; echo 'Account locked' >&2; exit 142"#;
    let project = entered_by(script, "f: { kind: machine.file, machine: m, with: { path: x, content: x } }");
    project.write("lectern.yaml", project.read("lectern.yaml") + "\nsecrets: { token: { env: TOKEN } }");
    let run = project.env("TOKEN", "hunter2-token").run("apply --yes").exits(1);
    run.says("Log in as ubuntu").says("Account locked").never_says("hunter2").never_says("\u{7}").never_says("\u{1b}");
}

const SOFT_LIMIT: u64 = 128;
const MACHINES: usize = 50;

/// Applies to a fleet whose connections would together exceed the soft limit. Returns the number of logins.
fn logins_under(hard_limit: u64) -> usize {
    let project = entered_by(
        r#"ulimit -Sn >>logins; exec "$@""#,
        "f: { kind: machine.file, machine: m, with: { path: 'out/${{ machine.name }}', content: x } }",
    );
    project.edit("lectern.yaml", "m: { container", &format!("m: {{ count: {MACHINES}, container"));
    project.write("out/other", "");
    project.write(
        "lectern.yaml",
        project.read("lectern.yaml") + "\npolicy: { limit: { command: [sh, -c, 'ulimit -Sn >policy; echo allow'] } }",
    );
    let mut command = project.command("apply --yes");
    let limit = Rlimit { current: Some(SOFT_LIMIT), maximum: Some(hard_limit) };
    // SAFETY: the hook makes one system call.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nofile, limit)?)) };
    Run::from(command.output().unwrap()).exits(0);

    assert_eq!(names_in(&project, "out").len(), MACHINES + 1);
    let limits = project.read("logins") + &project.read("policy");
    assert!(limits.lines().all(|limit| limit == SOFT_LIMIT.to_string()), "children had the limits {limits}");
    project.read("logins").lines().count()
}

#[test]
fn a_fleet_raises_the_soft_limit_on_open_files_for_lectern_alone() {
    assert_eq!(logins_under(1024), MACHINES);
}

#[test]
fn a_fleet_takes_turns_under_a_low_hard_limit() {
    assert!(logins_under(SOFT_LIMIT) > MACHINES);
}
