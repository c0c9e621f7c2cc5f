use super::{with_resources, yaml};
use crate::support::{Project, with_root};

const MIXED: &str = "
  web: { kind: machine.file, tags: [site], for_each: [a, b], with: { path: 'web-${{ each.key }}', content: v1 } }
  db: { kind: machine.file, tags: [data], with: { path: db, content: v1 } }
  probe: { kind: machine.task, with: { command: 'true', unless: touch probed } }
";

#[test]
fn each_filter_narrows_the_plan() {
    let project = with_resources(MIXED);
    let selected = |args: &str| project.ok(&format!("plan --json {args}")).actions();
    assert_eq!(selected("-r web"), ["create web[a]", "create web[b]"]);
    assert_eq!(selected("-r web[b] -r d*"), ["create db", "create web[b]"]);
    assert_eq!(selected("-t site --exclude web[a]"), ["create web[b]"]);
    assert_eq!(selected("-m local --exclude probe --exclude web"), ["create db"]);
    assert!(!project.exists("probed"));
    project.plan();
    assert!(project.exists("probed"));
}

#[test]
fn a_selection_that_matches_nothing_is_an_error() {
    let project = with_resources(MIXED);
    project.run("apply --yes -r wbe").exits(1).says("did you mean `web`");
    for args in ["-r db -r nothing", "-t none", "-m nowhere", "-r db -t site", "--exclude *", "-r web[c]"] {
        project.run(&format!("apply --yes {args}")).exits(1).says("matches nothing");
    }
    assert!(!project.exists("db"));
}

#[test]
fn other_records_are_left_untouched_removed_ones_included() {
    let project = with_resources(MIXED);
    project.apply();
    let record = || project.ok("state show web[b] --json").stdout;
    let before = record();
    project.edit("lectern.yaml", "v1", "v2").edit("lectern.yaml", "[a, b]", "[a]").ok("apply --yes -t data");
    assert_eq!([project.read("db"), project.read("web-a"), project.read("web-b")], ["v2", "v1", "v1"]);
    assert_eq!(record(), before);
    project.ok("destroy --yes -r db");
    assert!(!project.exists("db") && project.exists("web-a"));
}

#[test]
fn an_unselected_machine_is_never_contacted() {
    let project = Project::empty();
    let machine = |name: &str| {
        let mark = project.path(format!("{name}.contacted"));
        format!(
            "  {name}: {{ tags: [all], container: {{ command: [sh, -c, 'touch {}; exec \"$@\"', sh] }} }}\n",
            mark.display()
        )
    };
    let task = "  t: { kind: machine.task, machine: all, with: { command: 'true', onlyif: 'true' } }";
    project.write("lectern.yaml", format!("machines:\n{}{}{}", machine("one"), machine("two"), yaml(task)));
    project.ok("apply --yes -m one");
    assert!(project.exists("one.contacted") && !project.exists("two.contacted"));
}

#[test]
fn an_unselected_upstream_is_only_read() {
    let resources = "
  root: { kind: terraform.root, with: { dir: infra, vars: { text: applied } } }
  reader: { kind: machine.file, with: { path: read, content: '${{ root.echo }}' } }
";
    let Some(project) = with_root(with_resources(resources), "infra") else { return };
    assert_eq!(project.ok("plan --json -r reader").actions(), ["deferred reader"]);
    project.ok("apply --yes -r root");
    let state = project.read("infra/terraform.tfstate");
    project.edit("lectern.yaml", "text: applied", "text: pending").ok("apply --yes -r reader");
    assert_eq!((project.read("read").as_str(), project.read("infra/terraform.tfstate")), ("applied", state));
}

#[test]
fn an_unfinished_upstream_cannot_be_left_out() {
    let project = with_resources(
        "
  bad: { kind: machine.task, with: { command: exit 1 } }
  child: { kind: machine.file, depends_on: [bad], with: { path: child, content: x } }
",
    );
    project.run("apply --yes").exits(1);
    project.run("apply --yes -r child").exits(1).says("select bad too");
    assert!(!project.exists("child"));
}

#[test]
fn unselected_dependents_of_a_removal_share_one_warning() {
    let project = with_resources(
        "
  db: { kind: machine.file, with: { path: db } }
  web: { kind: machine.file, count: 5, depends_on: [db], with: { path: 'web-${{ each.key }}' } }
",
    );
    project.apply();
    let said =
        project.edit("lectern.yaml", "  db: {", "  # db: {").edit("lectern.yaml", "[db]", "[]").ok("plan -r db").all();
    assert_eq!(said.matches("not selected").count(), 1, "{said}");
    assert!(said.contains("web[0], web[1], web[2] and 2 more depend on db"), "{said}");
    project.edit("lectern.yaml", "  web: {", "  # web: {").ok("plan -r db").says("and 2 more depend on db");
    project.ok("plan").never_says("not selected");
}
