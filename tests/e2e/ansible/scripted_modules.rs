//! Modules that become shell functions, as far as they can be run in a scratch folder. `same_services` has the rest.

use std::fs;

use super::project;
use crate::support::{Project, program};

fn site(tasks: &[&str]) -> Project {
    let site = format!("- hosts: all\n  gather_facts: no\n  tasks:\n    - {}", tasks.join("\n    - "));
    project(&[("site.yml", &site), ("hosts", "box ansible_connection=local")])
}

fn imported(tasks: &[&str]) -> Project {
    let project = site(tasks);
    project.ok("import ansible site.yml").says("(100%)");
    project
}

#[test]
fn a_certificate_follows_its_request_and_the_key_stays() {
    let Some(openssl) = program("openssl") else { return };
    let project = imported(&[
        "openssl_privatekey: path=ROOT/key type=ECC curve=secp256r1",
        "openssl_csr: path=ROOT/csr privatekey_path=ROOT/key common_name=one.test",
        "x509_certificate: path=ROOT/crt privatekey_path=ROOT/key csr_path=ROOT/csr provider=selfsigned",
    ]);
    project.apply();
    let key = project.read("key");
    project.edit("lectern.yaml", "common_name: one.test", "common_name: two.test").apply();
    let names = project.command_of(&openssl, "x509 -in crt -noout -ext subjectAltName").output().unwrap().stdout;
    assert!(String::from_utf8_lossy(&names).contains("DNS:two.test"));
    assert_eq!(project.read("key"), key);
    project.assert_converged();
}

#[test]
fn a_key_that_cannot_be_read_or_must_not_change_stays() {
    let (Some(_), Some(_)) = (program("openssl"), program("ssh-keygen")) else { return };
    for module in ["openssl_privatekey: type=Ed25519", "openssh_keypair: type=ed25519"] {
        let project = imported(&[&format!("{module} path=ROOT/key regenerate=fail")]);
        project.write("key", "damaged").run("apply --yes").exits(1).says("cannot read the key");
        assert_eq!(project.read("key"), "damaged");
        fs::remove_file(project.path("key")).unwrap();
        project.apply();
        let key = project.read("key");
        project.edit("lectern.yaml", &module.replace("=", ": ")[module.find(' ').unwrap() + 1..], "size: 2048");
        project.run("apply --yes").exits(1).says("2048");
        assert_eq!(project.read("key"), key);
    }
}

#[test]
fn only_the_named_limit_and_swap_area_change() {
    let project = imported(&[
        "pam_limits: dest=ROOT/limits domain=* limit_type=soft limit_item=nofile value=4096",
        "mount: fstab=ROOT/fstab name=none src=/b fstype=swap state=absent",
        "mount: fstab=ROOT/fstab name=none src=/c fstype=swap opts=sw state=present",
    ]);
    project.write("limits", "#* soft nofile 1\n*  soft nofile 2 # why\n* hard nofile 3\n");
    project.write("fstab", "/a none swap sw 0 0 # first\n/b none swap sw 0 0\n").apply();
    assert_eq!(project.read("limits"), "#* soft nofile 1\n*\tsoft\tnofile\t4096\t# why\n* hard nofile 3\n");
    assert_eq!(project.read("fstab"), "/a none swap sw 0 0 # first\n/c none swap sw 0 0\n");
    project.assert_converged();

    let limits = project.read("limits");
    project.edit("lectern.yaml", "limit_type: soft", "limit_type: \"soft\\nroot -\"");
    project.run("apply --yes").exits(1).says("one word each");
    assert_eq!(project.read("limits"), limits);
}

#[test]
fn only_a_query_that_plainly_reads_runs_while_planning() {
    for (query, kind) in [
        ("SELECT COUNT(*) FROM t WHERE (a = 1)", "probe"),
        ("show databases", "probe"),
        ("DELETE FROM t", "task"),
        ("SELECT 1 INTO OUTFILE '/tmp/x'", "task"),
        ("SELECT SETVAL(s, 1)", "task"),
        ("SELECT shop.count ()", "task"),
        ("SELECT * FROM t FOR UPDATE", "task"),
    ] {
        let written = imported(&[&format!("mysql_query: {{ query: \"{query}\" }}")]).read("lectern.yaml");
        assert!(written.contains(&format!("kind: machine.{kind}")), "{query}\n{written}");
    }
}

#[test]
fn a_mount_may_have_a_hash_sign_in_its_source() {
    let project =
        imported(&["mount: { fstab: ROOT/fstab, name: /m, src: 'sshfs#a@b:', fstype: fuse, state: present }"]);
    project.write("fstab", "#/old /m fuse defaults 0 0\n").apply();
    assert_eq!(project.read("fstab"), "#/old /m fuse defaults 0 0\nsshfs#a@b: /m fuse defaults 0 0\n");
}

#[test]
fn what_drops_data_says_so_and_a_plan_prints_no_password() {
    let losing = [
        "postgresql_schema: name=a state=absent login_password=hunter2",
        "postgresql_ext: name=a state=absent",
        "docker_volume: name=a state=absent",
        "mysql_query: { query: [SELECT 1, ' drop  table t'], login_password: hunter2 }",
        "mysql_query: { query: TRUNCATE t }",
        "mysql_replication: mode=resetprimary",
        "apt: name=a state=absent purge=yes",
    ];
    let others = [
        "postgresql_schema: name=b",
        "docker_volume: name=b",
        "mysql_query: { query: DROP USER u }",
        "mysql_replication: mode=changeprimary master_password=hunter2",
        "apt: name=b purge=yes policy_rc_d=101",
        "debconf: name=a question=a/b vtype=password value=hunter2",
    ];
    for (tasks, count) in [(&losing[..], losing.len()), (&others[..], 0)] {
        // A value that only the apply finds keeps every guard from running here.
        let tasks = tasks.iter().map(|it| format!("{it}\n      environment: {{ LATER: '{{{{ later.stdout }}}}' }}"));
        let tasks: Vec<_> = ["{ command: date, register: later }".into()].into_iter().chain(tasks).collect();
        let project = imported(&tasks.iter().map(String::as_str).collect::<Vec<_>>());
        project.ok("plan").says("(sensitive)").never_says("hunter2");
        let plan = project.plan();
        assert_eq!(plan["changes"].as_array().unwrap().iter().filter(|it| it["loses_data"] == true).count(), count);
    }
}

#[test]
fn a_task_that_loses_data_runs_only_when_that_is_allowed() {
    let project = Project::new(
        "stack: demo
resources:
  first: { kind: machine.task, with: { command: 'true', onlyif: 'true' } }
  wipe:
    kind: machine.task
    depends_on: [first]
    with: { command: rm data, unless: '! test -e data', loses_data: true }
",
    );
    project.write("data", "rows");
    for args in ["apply --yes", "run wipe --yes"] {
        project.run(args).exits(3).says("--allow-data-loss wipe");
        assert!(project.exists("data"));
    }
    project.ok("apply --yes --allow-data-loss wipe");
    assert!(!project.exists("data"));
    // There is nothing left to lose, until the upstream makes it again.
    project.apply();
    project.edit("lectern.yaml", "command: 'true'", "command: touch data");
    project.run("apply --yes").exits(3).says("it now loses data");
    assert!(project.exists("data"));
}

#[test]
fn what_would_differ_from_ansible_is_listed() {
    let cases = [
        ("{ mysql_query: { query: DELETE FROM t }, register: gone }", "would count as a change on every apply"),
        ("mysql_info: login_host=db.invalid", "on another host"),
        ("mysql_variables: variable=a value=1 mode=persist", "only the `mode` `global`"),
        ("docker_container: name=a image=b links=c", "the argument `links`"),
        ("docker_container: { name: a, image: b, networks: [{ name: n, aliases: [x] }] }", "only the `name`"),
        ("docker_container: name=a image=b volumes=./c:/c", "needs an absolute path"),
        ("docker_image: { name: a, source: build, build: { path: /a, platform: b } }", "`build.platform`"),
        ("openssl_privatekey: path=/a passphrase=b", "the argument `passphrase`"),
        ("x509_certificate: path=/a provider=acme", "only the `provider` `selfsigned`"),
    ];
    let run = site(&cases.map(|(task, _)| task)).ok("import ansible site.yml").says("Converted 0 of 9");
    cases.iter().fold(run, |run, (_, reason)| run.says(reason));
}

#[test]
fn a_loop_may_skip_an_empty_or_repeated_item() {
    let project = imported(&[
        "{ file: 'path={{ item }} state=directory', loop: [ROOT/made, '', '', no], when: 'item not in [\"\", false]' }",
    ]);
    project.apply();
    assert!(project.exists("made"));
}

#[test]
fn a_loop_flattens_a_list_that_only_a_result_holds() {
    let project = imported(&[
        "{ command: cat ROOT/names, register: listed, changed_when: false }",
        "{ copy: 'content=x dest=ROOT/{{ item }}', with_items: ['{{ listed.stdout_lines }}', c] }",
    ]);
    project.write("names", "a\nb\n").apply();
    assert!(["a", "b", "c"].iter().all(|name| project.exists(name)));
}

#[test]
fn an_alternative_whose_record_is_damaged_does_not_count_as_absent() {
    let Some(_) = program("update-alternatives") else { return };
    let task = "{ alternatives: name=tool path=/bin/true state=absent, environment: { DPKG_ADMINDIR: ROOT/dpkg } }";
    let project = imported(&[task]);
    project.write("dpkg/alternatives/other", "").run("plan --detailed-exitcode").exits(0);
    project.write("dpkg/alternatives/tool", "damaged\n").run("plan --detailed-exitcode").exits(2);
}
