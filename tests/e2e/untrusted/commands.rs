//! The change chooses nothing that runs.

use super::{CANARY, append, assert_deferred, commit_base, git, plan, trusted};
use crate::sandbox::mock::Mock;
use crate::sandbox::sshd::Sshd;
use crate::support::Project;

const JUDGE: &str = r#"echo '{"decision": "hold", "message": "judged"}'"#;

#[test]
fn a_guard_runs_only_as_the_trusted_revision_has_it() {
    let project = Project::empty();
    let [ran, checked] = ["ran", "checked"].map(|name| project.root().with_file_name(name).display().to_string());
    project
        .write("inner.sh", format!("echo trusted >>{checked}"))
        .write("check.sh", "sh inner.sh")
        .write("input", "a")
        .write(".gitignore", "out/\n")
        .write(
            "lectern.yaml",
            "stack: s
vars: { word: a }
resources:
  conf: { kind: machine.file, with: { path: out/conf, content: x } }
  same: { kind: machine.task, with: { command: 'true', unless: sh check.sh } }
  reads: { kind: machine.task, with: { command: 'true', unless: test -s input } }
  edited: { kind: machine.task, with: { command: 'true', unless: 'true edited' } }
  by_var: { kind: machine.task, with: { command: 'true', unless: 'true ${{ vars.word }}' } }
  by_env: { kind: machine.task, with: { command: 'true', unless: 'eval $CODE', env: { CODE: ':' } } }
  by_output: { kind: machine.task, with: { command: 'true', unless: 'true ${{ conf.path }}' } }",
        );
    project.apply();
    let Some(()) = commit_base(&project) else { return };
    project.write("../checked", "").write("inner.sh", format!("touch {ran}")).write("input", "");
    for (from, to) in [
        ("true edited", "touch RAN"),
        ("word: a", "word: '; touch RAN'"),
        ("':'", "'touch RAN'"),
        ("out/conf", "'out/c; touch RAN'"),
    ] {
        project.edit("lectern.yaml", from, &to.replace("RAN", &ran));
    }
    append(&project, &format!("  new: {{ kind: machine.task, with: {{ command: 'true', onlyif: 'touch {ran}' }} }}"));
    append(&project, "  unguarded: { kind: machine.task, with: { command: 'true' } }");
    let run = plan(&project);
    assert!(!project.exists("../ran"));
    assert_eq!(project.read("../checked"), "trusted\n");
    for (address, field) in [("edited", "`unless`"), ("by_var", "`unless`"), ("by_env", "`env`"), ("new", "`onlyif`")] {
        assert_deferred(&run.json(), address, field);
    }
    assert_deferred(&run.json(), "reads", "names input");
    assert!(run.actions().contains(&"run unguarded".into()));
}

#[test]
fn an_output_that_the_change_decides_does_not_reach_a_guard() {
    let Some(project) = trusted(
        "stack: s
resources:
  dir: { kind: machine.directory, with: { path: out } }
  task: { kind: machine.task, with: { command: 'true', unless: 'true ${{ dir.path }}' } }",
    ) else {
        return;
    };
    assert_eq!(plan(&project).actions(), [""; 0]);
    let path = format!("x; touch {}", project.root().with_file_name("ran").display());
    project.write(format!("{path}/file"), "").write("out/kept", "").edit(
        "lectern.yaml",
        "path: out",
        &format!("path: '{path}'"),
    );
    assert_deferred(&plan(&project).json(), "task", "");
    assert!(!project.exists("../ran"));
}

#[test]
fn secrets_machines_and_policies_are_the_trusted_revisions() {
    let project = Project::empty();
    let ran = project.root().with_file_name("ran").display().to_string();
    project.write("secret.sh", format!("echo {CANARY}")).write("enter.sh", "exec \"$@\"").write("judge.sh", JUDGE);
    let out = project.root().with_file_name("out").display().to_string();
    project.write(
        "lectern.yaml",
        format!(
            "stack: s
secrets:
  same: {{ command: sh secret.sh }}
  edited: {{ command: echo edited }}
machines:
  same: {{ container: {{ command: [sh, enter.sh] }} }}
  edited: {{ container: {{ command: [env, A=1] }} }}
resources:
  kept: {{ kind: machine.file, machine: same, with: {{ path: {out}/a, content: '${{{{ secrets.same }}}}' }} }}
  secret: {{ kind: machine.file, with: {{ path: {out}/b, content: '${{{{ secrets.edited }}}}' }} }}
  placed: {{ kind: machine.file, machine: edited, with: {{ path: {out}/c, content: c }} }}"
        ),
    );
    project.apply();
    append(&project, "policy: { judge: sh judge.sh }");
    let Some(()) = commit_base(&project) else { return };
    ["secret.sh", "enter.sh", "judge.sh"]
        .into_iter()
        .for_each(|script| _ = project.write(script, format!("touch {ran}")));
    for (from, to) in [
        ("echo edited }", "touch RAN }\n  new: { command: touch RAN }"),
        ("[env, A=1] } }", "[touch, RAN] } }\n  new: { container: { command: [touch, RAN] } }"),
        (
            "policy: { judge: sh judge.sh }",
            "  a: { kind: machine.file, with: { path: a, content: '${{ secrets.new }}' } }
  b: { kind: machine.file, machine: new, with: { path: b, content: b } }
policy: { judge: touch RAN }
state: { url: '${{ secrets.new }}' }",
        ),
    ] {
        project.edit("lectern.yaml", from, &to.replace("RAN", &ran));
    }
    let run = super::try_plan(&project).says("judged").says("alters `policy`").says("alters `stack` or `state`");
    assert!(!project.exists("../ran"));
    assert_eq!(run.actions(), ["deferred a", "deferred b@new", "deferred placed@edited", "deferred secret"]);
    assert_deferred(&run.json(), "a", "`secrets.new`");
    assert_deferred(&run.json(), "placed@edited", "machine `edited`");
}

#[test]
fn ssh_takes_its_settings_from_the_trusted_revision_and_its_key_from_an_ignored_file() {
    let Some(sshd) = Sshd::start() else { return };
    let (project, known) = (Project::empty(), sshd.file("known").unwrap());
    let [ran, file] = ["ran", "file"].map(|name| project.root().with_file_name(name).display().to_string());
    project.write(".gitignore", "/key\n").write("config", std::fs::read(sshd.file("client").unwrap()).unwrap());
    std::fs::copy(sshd.file("user").unwrap(), project.path("key")).unwrap();
    project.write(
        "lectern.yaml",
        format!(
            "stack: s
machines: {{ web: {{ ssh: 127.0.0.1, port: {}, key: key, ssh_config: config, known_hosts: '{known}' }} }}
resources: {{ it: {{ kind: machine.file, machine: web, with: {{ path: {file}, content: one }} }} }}",
            sshd.port
        ),
    );
    project.apply();
    let Some(()) = commit_base(&project) else { return };
    project.write("config", format!("ProxyCommand touch {ran}\n")).edit("lectern.yaml", "content: one", "content: two");
    assert_eq!(plan(&project).actions(), ["update it@web"]);
    assert!(!project.exists("../ran"));
}

#[test]
fn a_folder_that_poses_as_a_repository_is_not_obeyed() {
    let project = Project::empty();
    project.write("infra/lectern.yaml", "stack: s\n");
    let Some(()) = commit_base(&project) else { return };
    let ran = project.root().with_file_name("ran").display().to_string();
    let config =
        format!("[core]\nrepositoryformatversion = 0\nbare = false\nworktree = .\nfsmonitor = \"touch {ran}\"\n");
    project
        .write("infra/HEAD", "ref: refs/heads/main\n")
        .write("infra/objects/x", "")
        .write("infra/refs/x", "")
        .write("infra/config", config);
    git(&project, "add .");
    project.ok("-C infra plan --untrusted base");
    assert!(!project.exists("../ran"));
}

#[test]
fn the_changes_script_is_not_reached_by_an_ignored_link_or_an_absolute_path() {
    let project = Project::empty();
    let (ran, script) = (project.root().with_file_name("ran"), project.path("judge.sh"));
    project.write("judge.sh", JUDGE).write(".gitignore", "tools/\n").write("tools/other", "");
    std::os::unix::fs::symlink("../judge.sh", project.path("tools/judge")).unwrap();
    project.write(
        "lectern.yaml",
        "stack: s
policy: { judge: sh tools/judge }
resources: { it: { kind: machine.file, with: { path: it, content: x } } }",
    );
    let Some(()) = commit_base(&project) else { return };
    let altered = format!("touch {}", ran.display());
    super::try_plan(project.write("judge.sh", &altered)).says("judged");

    project.write("judge.sh", "true").edit("lectern.yaml", "tools/judge", script.to_str().unwrap());
    ["commit -qam absolute", "tag -f base"].into_iter().for_each(|args| git(&project, args));
    super::try_plan(project.write("judge.sh", &altered)).exits(6).says("which the change alters");
    assert!(!ran.exists());
}

#[test]
fn a_probe_or_a_wait_runs_only_as_the_trusted_revision_has_it() {
    let Some(project) = trusted(
        "stack: s
resources:
  same: { kind: machine.probe, with: { command: echo same } }
  edited: { kind: machine.probe, with: { command: 'true edited' } }
  exposed: { kind: machine.probe, with: { command: 'cat $HOME/key >&2', sensitive: true } }
  reader: { kind: machine.file, with: { path: out/a, content: '${{ same.stdout }}' } }",
    ) else {
        return;
    };
    let (ran, server) = (project.root().with_file_name("ran").display().to_string(), Mock::echo());
    let (url, port) = (server.url(), server.port);
    project.edit("lectern.yaml", "true edited", &format!("touch {ran}"));
    project.edit("lectern.yaml", "sensitive: true", "accept: [9]").edit("lectern.yaml", "out/a", "out/b");
    append(
        &project,
        &format!(
            "  new: {{ kind: machine.wait, with: {{ command: touch {ran} }} }}
  url: {{ kind: machine.probe, with: {{ url: '{url}' }} }}
  port: {{ kind: machine.wait, with: {{ port: {port} }} }}
  file: {{ kind: machine.probe, with: {{ path: .env, read: true }} }}
  copy: {{ kind: machine.copy, with: {{ from: .env, path: out/copy }} }}"
        ),
    );
    let run = plan(&project);
    let deferred = [
        ("edited", "`command`"),
        ("exposed", "`sensitive`"),
        ("new", "`command`"),
        ("url", "`url`"),
        ("port", "`port`"),
    ];
    deferred.into_iter().for_each(|(address, field)| assert_deferred(&run.json(), address, field));
    assert_deferred(&run.json(), "copy", "`from`");
    assert_deferred(&run.json(), "file", "does not manage");
    assert!(run.actions().contains(&"create reader".into()), "{:?}", run.actions());
    assert!(!project.exists("../ran") && server.connections() == 0);
}
