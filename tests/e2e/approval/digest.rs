use super::{NOTE, digest};
use crate::support::Project;

#[test]
fn without_approval_nothing_is_written() {
    let project = Project::new(NOTE);
    project.run("apply").exits(3).says(&digest(&project, ""));
    assert!(!project.exists("out"));
}

#[test]
fn a_terminal_asks_and_only_yes_applies() {
    let project = Project::new(NOTE);
    let Some(declined) = project.on_terminal("apply", "\n") else { return };
    declined.exits(3).says("Apply this plan?");
    assert!(!project.exists("out"));
    project.on_terminal("apply", "yes\n").unwrap().exits(0);
    assert_eq!(project.read("out/note"), "one");
}

#[test]
fn two_honest_plans_agree_also_from_another_checkout() {
    let yaml = format!(
        "{NOTE}  copy:\n    kind: machine.file\n    with: {{ path: out/copy, source: in.txt }}\n  run:\n    kind: machine.task\n    with: {{ command: touch ran }}\n"
    );
    let (here, there) = (Project::new(&yaml), Project::new(&yaml));
    here.write("in.txt", "bytes");
    there.write("in.txt", "bytes");
    let approved = digest(&here, "");
    assert_eq!(digest(&here, ""), approved);
    there.ok(&format!("apply --approve {approved}"));
    assert_eq!(there.read("out/copy"), "bytes");
}

#[test]
fn the_digest_moves_with_all_that_decides_a_run() {
    let yaml = "
stack: demo
environments: { a: {}, b: {} }
secrets: { token: { file: token } }
machines: { box: { container: { command: [env] } } }
lexicons: { render: { endpoints: { api: 'http://127.0.0.1:2/v1' }, config: { owner_id: one } } }
resources:
  copy: { kind: machine.file, tags: [t], with: { path: out/copy, source: in.txt, mode: '0600' } }
  secret: { kind: machine.file, tags: [t], with: { path: out/secret, content: '${{ secrets.token }}' } }
  far: { kind: machine.task, tags: [t], machine: box, with: { command: 'true' } }
";
    let project = Project::new(yaml);
    project.write("in.txt", "one").write("token", "first-secret");
    let mut seen = vec![digest(&project, "--env a")];
    let mut moves = |what: &str, args: &str| {
        let next = digest(&project, args);
        assert!(!seen.contains(&next), "{what} did not move the digest");
        seen.push(next);
    };
    moves("the environment", "--env b");
    moves("the selection", "--env a -t t");
    for (file, from, to) in [
        ("lectern.yaml", "stack: demo", "stack: other"),
        ("lectern.yaml", "0600", "0640"),
        ("lectern.yaml", "127.0.0.1:2", "127.0.0.1:3"),
        ("lectern.yaml", "owner_id: one", "owner_id: two"),
        ("lectern.yaml", "[env]", "[env, A=1]"),
        ("lectern.yaml", "lexicons: {", "lexicons: { machine: { files: ['*.txt'] },"),
        ("in.txt", "one", "two"),
        ("token", "first", "second"),
    ] {
        project.edit(file, from, to);
        moves(to, "--env a");
    }
    project.write("out/copy", "someone else's");
    moves("what is there now", "--env a");
}

#[test]
fn a_moved_plan_writes_nothing_and_names_the_leaf() {
    let project = Project::new(&format!(
        "{NOTE}  other:\n    kind: machine.file\n    with: {{ path: out/other, content: same }}\n"
    ));
    let approved = digest(&project, "");
    project.edit("lectern.yaml", "text: one", "text: two");
    project.run(&format!("apply --approve {approved}")).exits(4).says(r#"note: desired.content was "one", now "two""#);
    assert!(!project.exists("out"));
    project.run("apply --approve 0123").exits(4);
    assert!(!project.exists("out"));
}

#[test]
fn an_approval_cannot_be_replayed_even_once_the_world_is_as_it_was() {
    let project = Project::new(NOTE);
    let approve = format!("apply --approve {}", digest(&project, ""));
    project.ok(&approve);
    project.run(&approve).exits(4);
    project.ok("destroy --yes");
    assert!(!project.exists("out"));
    project.run(&approve).exits(4).says("only once");
    assert!(!project.exists("out/note"));
}

#[test]
fn destroy_can_be_planned_and_approved() {
    let project = Project::new(NOTE);
    project.apply();
    let approved = digest(&project, "--destroy");
    project.run(&format!("apply --approve {approved}")).exits(4);
    project.run("destroy").exits(3);
    assert!(project.exists("out/note"));
    project.ok(&format!("destroy --approve {approved}"));
    assert!(!project.exists("out/note"));
}
