//! What cannot be carried over, bad input, and projects that exist already.

use serde_json::json;

use super::project;
use crate::support::Project;

fn with_tasks(tasks: &str, files: &[(&str, &str)]) -> Project {
    let playbook = format!("- hosts: localhost\n  gather_facts: no\n  tasks:{tasks}");
    project(&[&[("site.yml", &*playbook)], files].concat())
}

#[test]
fn a_task_that_is_left_out_is_listed_and_stops_the_apply_with_all_that_reads_it() {
    let project = with_tasks(
        "
  - copy: dest=ROOT/before content=a
  - win_feature: name=vim
    when: ansible_os_family == 'NoSuchFamily'
  - copy: dest=ROOT/between content=a
  - ec2_instance: name=web
    register: web
  - set_fact: { port: '{{ web.port }}' }
  - copy: dest=ROOT/port content={{ port | default(80) }}
  - copy: dest=ROOT/odd content=a attributes=+i
  - lineinfile: path=ROOT/edited search_string=b insertafter=a insertbefore=c line=c
  - template: src=secret.j2 dest=ROOT/rendered
  - copy: dest=ROOT/after content=a
  - copy: dest=ROOT/never content=a
    when: unset is defined",
        &[("templates/secret.j2", "{{ 'a' | password_hash }}")],
    );
    let answer = project.ok("import ansible site.yml --json").json();
    assert_eq!(answer["share"], json!({"converted": 3, "total": 10, "of": "tasks"}));
    for expected in [
        "site.yml:5: not converted: the module `win_feature`",
        "site.yml:8: not converted: the module `ec2_instance`",
        "site.yml:10: not converted: `web` comes from the task at site.yml:8",
        "site.yml:11: not converted: `port` is set by the task at site.yml:10",
        "site.yml:12: not converted: the argument `attributes`",
        "site.yml:13: not converted: Lectern refuses it",
        "site.yml:14: not converted: the template templates/secret.j2: the filter `password_hash`",
        "site.yml:16: left out, since it never runs",
    ] {
        assert!(answer["notes"].to_string().contains(expected), "{expected} is missing from {:#}", answer["notes"]);
    }
    project.ok("validate");
    project.run("apply --yes").exits(1).says("not converted: site.yml:8");
    let made =
        ["before", "between", "port", "odd", "edited", "rendered", "after", "never"].map(|it| project.exists(it));
    assert_eq!(made, [true, true, false, false, false, false, false, false]);
}

#[test]
fn vault_values_become_secrets_to_supply() {
    let vault = "$ANSIBLE_VAULT;1.1;AES256\n6162636465\n";
    let project = with_tasks(
        "
  - copy: dest=ROOT/conf content='{{ inline }} {{ alias }} {{ db_password }} {{ plain }}'
  - copy: dest=ROOT/key src=server.key",
        &[
            ("group_vars/all/a.yml", "db_password: changeme\nplain: kept"),
            ("group_vars/all/vault.yml", vault),
            (
                "host_vars/localhost.yml",
                "alias: '{{ vault_alias }}'\ninline: !vault |\n  $ANSIBLE_VAULT;1.1;AES256\n  6162636465",
            ),
            ("files/server.key", vault),
        ],
    );
    project.ok("import ansible site.yml").says("group_vars/all/vault.yml:1").says("host_vars/localhost.yml:2");
    assert!(!project.read("lectern.yaml").contains("6162636465"));
    project.run("apply --yes").exits(1).says("INLINE");
    assert!(!project.exists("conf"));
    let secrets =
        [("INLINE", "one-1"), ("VAULT_ALIAS", "two-2"), ("DB_PASSWORD", "three-3"), ("SERVER_KEY", "four-4\n")];
    let project = secrets.into_iter().fold(project, |project, (name, value)| project.env(name, value));
    project.apply().never_says("three-3");
    assert_eq!([project.read("conf"), project.read("key")], ["one-1 two-2 three-3 kept", "four-4\n"]);
}

#[test]
fn encrypted_files_are_not_copied_and_a_secret_is_not_taken_from_the_shell() {
    let vault = "$ANSIBLE_VAULT;1.1;AES256\n6162636465\n";
    let project = with_tasks(
        "
  - copy: dest=ROOT/user content={{ user }}
  - copy: dest=ROOT/tls src=tls/
  - unarchive: dest=ROOT/app src=app.tar",
        &[("group_vars/all.yml", vault), ("files/tls/private/.key", vault), ("files/app.tar", vault)],
    )
    .env("USER", "login");
    project
        .ok("import ansible site.yml")
        .says("site.yml:5: not converted: files/tls/private/.key is encrypted")
        .says("site.yml:6: not converted: files/app.tar is encrypted");
    project.run("apply --yes").exits(1).says("SECRET_USER");
    let project = project.env("SECRET_USER", "from-vault");
    project.run("apply --yes").exits(1).says("not converted: site.yml:5");
    assert_eq!(project.read("user"), "from-vault");
    assert!(!project.exists("tls"));
}

#[test]
fn an_import_keeps_the_files_and_names_that_a_project_has() {
    let project = project(&[
        ("lectern.yaml", "stack: mine # my note\nvars: { word: mine }\nresources:\n  web: { kind: machine.facts }\n"),
        ("modules/web.yaml", "# mine"),
        ("site.yml", "- hosts: localhost\n  vars: { word: theirs }\n  roles: [web]"),
        ("roles/web/tasks/main.yml", "- copy: dest=ROOT/out content={{ word }}"),
        ("modules/web-2.yaml", "# mine too"),
    ]);
    project.ok("import ansible site.yml").says("lectern.ansible.yaml");
    assert_eq!([project.read("modules/web.yaml"), project.read("modules/web-2.yaml")], ["# mine", "# mine too"]);
    assert!(project.read("lectern.yaml").starts_with("stack: mine # my note\n"));
    project.apply();
    assert_eq!(project.read("out"), "theirs");
}

#[test]
fn a_second_import_of_a_playbook_is_refused() {
    let project = with_tasks(" [{ shell: echo ran >>ROOT/log }]", &[]);
    project.ok("import ansible site.yml");
    let before = project.read("lectern.yaml");
    project.run("import ansible site.yml").exits(1).says("site.yml is in the project already, at lectern.yaml:4");
    assert_eq!(project.read("lectern.yaml"), before);
    assert!(!project.exists("lectern.ansible.yaml"));
}

#[test]
fn imported_tasks_cannot_reach_the_machines_of_the_project_through_a_tag() {
    const MINE: &str = "stack: mine\nmachines:\n  old: { ssh: old.invalid, tags: [web] }\n";
    let site = "- hosts: web\n  tasks: [{ command: date }]";
    let project = project(&[("lectern.yaml", MINE), ("site.yml", site), ("hosts", "[web]\nnew.invalid")]);
    project.run("import ansible site.yml").exits(1).says("`web` would select both");
    assert_eq!(project.read("lectern.yaml"), MINE);
    project.edit("lectern.yaml", "[web]", "[www]").ok("import ansible site.yml");
}

#[test]
fn a_file_in_another_encoding_is_refused_with_the_line() {
    let project = Project::empty();
    project.write("site.yml", b"- hosts: all\n  name: caf\xe9\n");
    project.run("import ansible site.yml").exits(1).says("site.yml:2: this is not UTF-8");
}

#[test]
fn bad_input_is_refused_with_its_place_and_nothing_is_written() {
    const PLAY: &str = "- hosts: all\n  tasks: [{ command: date }]";
    for (files, expected) in [
        (&[("site.yml", "- hosts: all\n  tasks:\n  - copy: {{ a }\n")][..], "site.yml:3: this is not valid YAML"),
        (&[("site.yml", "hosts: all")], "site.yml:1: a playbook is a list of plays"),
        (&[("site.yml", "- command: date")], "site.yml:1: a play needs `hosts`"),
        (&[("site.yml", "- hosts: all\n  taks: []")], "site.yml:2: `taks` is not a keyword of a play"),
        (
            &[("site.yml", "- hosts: all\n  tasks:\n  - block: []\n    loop: [a]")],
            "site.yml:4: `loop` is not a keyword",
        ),
        (&[("site.yml", "- import_playbook: site.yml")], "site.yml imports itself"),
        (&[("site.yml", "- hosts: '{{ target }}'")], "--input vars=FILE"),
        (&[("site.yml", PLAY), ("hosts", "#!/bin/sh")], "hosts:1: a dynamic inventory"),
        (&[("site.yml", PLAY), ("hosts", "a\nw[9:1]")], "hosts:2: `w[9:1]` is not a range"),
        (&[("site.yml", PLAY), ("hosts", "[a:children]\nb\n[b:children]\na")], "among its own children"),
        (&[("site.yml", PLAY), ("ansible.cfg", "[defaults]\nhash_behaviour = merge")], "ansible.cfg:2"),
        (&[("site.yml", PLAY), ("ansible.cfg", "[defaults]\ninventory = /etc/hosts")], "outside the project"),
    ] {
        let project = project(files);
        project.run("import ansible site.yml").exits(1).says(expected);
        assert_eq!(std::fs::read_dir(project.root()).unwrap().count(), files.len(), "{expected}");
    }
}

#[test]
fn without_an_inventory_the_machines_lead_nowhere() {
    let project = project(&[("site.yml", "- hosts: web\n  roles: [absent]\n  tasks: [{ command: date }]")]);
    project
        .ok("import ansible site.yml")
        .says("set `ssh` of the machine `web-1`")
        .says("the role `absent` is not in the project");
    assert!(project.read("lectern.yaml").contains("ssh: web-1.invalid"));
    project.ok("validate");
}

#[test]
fn the_lexicon_may_only_read_files() {
    let shown = Project::empty().ok("lexicon show ansible --json").json();
    let mut access = shown["manifest"]["access"].as_object().unwrap().clone();
    access.retain(|_, granted| ![json!(null), json!([]), json!({})].contains(granted));
    assert_eq!(json!([access, shown["manifest"]["kinds"]]), json!([{"files": ["**"]}, {}]));
}

#[test]
fn editing_a_template_whose_variables_are_unknown_moves_the_digest() {
    let project = Project::new(
        "stack: test
resources:
  ran: { kind: machine.task, with: { command: echo a, capture: true } }
  file:
    kind: machine.file
    with: { path: out, template: { jinja: out.j2, vars: { word: '${{ ran.stdout }}' } } }",
    );
    let digest =
        project.write("out.j2", "{{ word }} {% include 'part.j2' %}").write("part.j2", "one").plan()["digest"].clone();
    assert_eq!(project.plan()["digest"], digest);
    project.write("part.j2", "two");
    assert_ne!(project.plan()["digest"], digest);
    project.run(&format!("apply --approve {}", digest.as_str().unwrap())).exits(4);
    assert!(!project.exists("out"));
}

#[test]
fn a_task_whose_reason_names_the_playbooks_folder_stops_the_apply_too() {
    let project = with_tasks(
        "
  - file: { path: ROOT/odd, state: '{{ playbook_dir }}' }
  - include_role: { name: '{{ playbook_dir }}/nothing' }
  - copy: dest=ROOT/after content=a",
        &[],
    );
    let answer = project.ok("import ansible site.yml --json").never_says("never runs").says("`state: ./`").json();
    assert_eq!(answer["share"], json!({"converted": 1, "total": 3, "of": "tasks"}));
    project.run("apply --yes").exits(1).says("not converted: site.yml:4");
    assert!(!project.exists("after"));
}
