use super::debian::debian;
use super::{converge, local};
use crate::support::Project;

#[test]
fn a_task_without_a_guard_runs_once_and_again_when_it_changes_or_is_triggered() {
    let project = local(
        "  f: { kind: machine.file, with: { path: f, content: one } }
  t: { kind: machine.task, triggers: [f], with: { command: printf a >>log } }",
    );
    converge(&project);
    converge(project.edit("lectern.yaml", "printf a", "printf b"));
    converge(project.edit("lectern.yaml", "one", "two"));
    converge(project.edit("lectern.yaml", "command: printf b", "state: absent, command: printf c"));
    assert_eq!(project.read("log"), "abb");
}

#[test]
fn a_removed_task_is_forgotten_without_talk_of_deleting_it() {
    let project = local("  t: { kind: machine.task, with: { command: printf a >>log } }");
    converge(&project);
    project.ok("destroy --yes").says("it created nothing that Lectern knows of").never_says("on_remove");
    assert_eq!(project.read("log"), "a");
}

#[test]
fn guards_decide_and_planning_runs_nothing_else() {
    let project = local(
        "  made: { kind: machine.task, with: { command: touch made, creates: made } }
  checked: { kind: machine.task, with: { command: touch checked, unless: test -e checked } }
  never: { kind: machine.task, with: { command: touch never, onlyif: 'false' } }",
    );
    assert_eq!(project.actions(), ["run checked", "run made"]);
    assert!(!project.exists("made") && !project.exists("checked"));
    converge(&project);
    assert!(!project.exists("never"));
    std::fs::remove_file(project.path("made")).unwrap();
    project.run("drift").exits(2).says("made");
}

#[test]
fn a_guard_that_cannot_run_is_an_error_and_not_an_answer() {
    let project = local("  t: { kind: machine.task, with: { command: touch ran, unless: no-such-program } }");
    project.run("apply --yes").exits(1).says("`unless` could not be run");
    assert!(!project.exists("ran"));
}

#[test]
fn a_task_fails_at_its_first_failing_line_or_when_its_work_is_not_done() {
    let project = local(
        r#"  a: { kind: machine.task, with: { command: "echo why; false\ntouch after" } }
  b: { kind: machine.task, with: { command: 'true', creates: promised } }"#,
    );
    project.run("apply --yes").exits(1).says("why").says("exited with 1").says("did not create promised");
    assert!(!project.exists("after"));
    assert_eq!(project.actions(), ["run a", "run b"]);
}

#[test]
fn a_manual_task_runs_only_when_named() {
    let project = local("  t: { kind: machine.task, with: { command: printf x >>log; echo done now, manual: true } }");
    converge(&project);
    assert!(!project.exists("log"));
    project.ok("run t --yes").says("done now");
    project.ok("run t run --yes");
    assert_eq!(project.read("log"), "xx");
}

#[test]
fn a_task_runs_beside_its_file_and_gets_secrets_outside_its_arguments() {
    let project = Project::new("stack: test\nsecrets: { token: { env: TOKEN } }\ninclude: [sub/more.yaml]")
        .env("TOKEN", "hunter2-hunter2");
    project.write(
        "sub/more.yaml",
        "resources:\n  t:\n    kind: machine.task\n    with:
      command: echo $A ${{ secrets.token }} | tee got; cat /proc/$$/cmdline /proc/$PPID/cmdline >argv
      env: { A: '${{ secrets.token }}' }",
    );
    project.apply().never_says("hunter2");
    assert_eq!(project.read("sub/got"), "hunter2-hunter2 hunter2-hunter2\n");
    assert!(!project.read("sub/argv").contains("hunter2"));
}

#[test]
fn a_task_runs_as_another_user_on_debian() {
    let Some(debian) = debian() else { return };
    let with =
        "command: echo $(id -un) $HOME $N >mark, unless: test -O mark, cwd: /home/guest, user: guest, env: { N: 7 }";
    let project = debian.declare("task", with);
    converge(&project);
    assert_eq!(debian.sh("cat /home/guest/mark; rm /home/guest/mark"), "guest /home/guest 7");
    project.run("drift").exits(2);
    converge(&project);
}
