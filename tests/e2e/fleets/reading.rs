//! `groups`, `machines` and `instances`.

use serde_json::json;

use super::{add_first, fleet};

#[test]
fn expressions_and_templates_read_other_machines() {
    let project = fleet("  db: { count: 2, container: { command: [env] } }
resources:
  facts: { kind: machine.facts, machine: [web, lb] }
  conf:
    kind: machine.file
    machine: lb
    with:
      path: conf
      template: { jinja: conf.j2, vars: { groups: '${{ groups }}', hosts: '${{ machines.web }}', facts: '${{ instances.facts }}' } }
outputs:
  groups: ${{ groups }}
  port: ${{ machines[groups.web[0]].vars.port }}
  member: ${{ machines['db[1]'].name }}
  tagged: ${{ instances.facts.web | keys }}
  none: ${{ groups.cache | default([]) }}
");
    project.write(
        "conf.j2",
        "{% for h in groups['web'] %}\n{{ h }}:{{ hosts[h].vars.port }} {{ facts[h].kernel }}\n{% endfor %}\n",
    );
    project.apply();
    let kernel = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    assert_eq!(project.read("lb/conf"), format!("web2:82 {kernel}web1:81 {kernel}"));
    let groups = json!({"db": ["db[0]", "db[1]"], "front": ["lb"], "web": ["web2", "web1"]});
    let expected = json!({"groups": groups, "port": 82, "member": "db[1]", "tagged": ["web1", "web2"], "none": []});
    assert_eq!(project.ok("output --json").json(), expected);
}

const PEERS: &str = "defaults: { machine: web }
locals: { ids: \"${{ instances.id | values | map(attribute='stdout') | join(' ') }}\" }
resources:
  id: { kind: machine.probe, with: { command: cat id } }
  peers: { kind: machine.file, with: { path: peers, content: '${{ locals.ids }}' } }
";

#[test]
fn a_selection_still_reads_the_machines_that_it_leaves_out() {
    let project = fleet(PEERS);
    project.write("web1/id", "one").write("web2/id", "two").ok("apply --yes -m web1");
    assert_eq!(project.read("web1/peers"), "one two");
    assert!(!project.exists("web2/peers"));
}

#[test]
fn a_reader_waits_for_the_instances_on_every_machine() {
    let write = "  write: { kind: machine.file, with: { path: id, content: '${{ machine.name }}' } }\n";
    let project = fleet(&(PEERS.replace("machine.probe,", "machine.probe, depends_on: [write],") + write));
    let plan = project.plan();
    let reader = plan["changes"].as_array().unwrap().iter().find(|change| change["address"] == "peers@web1").unwrap();
    assert!(
        ["id@web1", "id@web2"].iter().all(|id| reader["after"].as_array().unwrap().contains(&json!(id))),
        "{reader}"
    );
    project.apply();
    add_first(&project, "web0", "tags: [web]");
    project.apply();
    assert_eq!([project.read("web0/peers"), project.read("web2/peers")], ["web0 web1 web2"; 2]);
}

#[test]
fn another_machines_secret_stays_one() {
    let project = fleet(
        "secrets: { token: { env: TOKEN } }
resources:
  f: { kind: machine.file, machine: lb, with: { path: f, content: '${{ machines.web0.vars.token }}' } }\n",
    )
    .env("TOKEN", "t0ken-of-web0");
    add_first(&project, "web0", "vars: { token: '${{ secrets.token }}' }");
    project.ok("apply --yes --json").never_says("t0ken-of-web0");
    assert_eq!(project.read("lb/f"), "t0ken-of-web0");
    project.ok("state export").never_says("t0ken-of-web0");
}

#[test]
fn mistakes_are_named() {
    for (expression, message) in [
        ("groups.wbe", "did you mean `web`"),
        ("machines.web1.vars.prot", "did you mean `port`"),
        ("instances.fact", "did you mean `facts`"),
        ("instances.facts.web1.kernal", "did you mean `kernel`"),
        ("instances", "needs a resource's id"),
        ("instances.facts.lb.os", "`facts` is not on machine `lb`"),
        ("facts.web2.os", "instances.facts['web2']"),
        ("instances.f", "dependency cycle"),
    ] {
        let project = fleet(&format!(
            "resources:
  facts: {{ kind: machine.facts, machine: web }}
  f: {{ kind: machine.file, machine: web1, with: {{ path: f, content: '${{{{ {expression} }}}}' }} }}\n"
        ));
        project.run("plan").exits(1).says(message).says("lectern.yaml:8");
    }
    let project = fleet("");
    add_first(&project, "web0", "tags: [web], vars: { peers: '${{ groups.web }}' }");
    project.run("validate").exits(1).says("dependency cycle");
}

#[test]
fn an_id_keeps_its_meaning() {
    let project = fleet(
        "resources:
  groups: { kind: machine.file, with: { path: g, content: x } }
  f: { kind: machine.file, with: { path: f, content: '${{ groups.path }}' } }\n",
    );
    project.apply();
    assert_eq!(project.read("f"), "g");
}
