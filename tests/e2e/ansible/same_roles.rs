//! What public roles rely on without saying so, compared with real Ansible.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::{assert_same, play, project, with_inventory};
use crate::machine::debian::own_debian;
use crate::sandbox::mock::{self, Answer, Mock};
use crate::support::{Project, program};

/// The standard refuses the first three values. The last line has no line break.
const VALUES: &str = "\u{feff}nested:\r
    quoted: \"one \\\r
    two\r
three\"\r
    flow: [a,\r
b, {c: 1\r
}]\r
    tight: \"x\"# a comment\r
&key named: !!seq [1]\r
again: {*key : !!str 2}\r
last: |\r
  no end";

const SITE: &str = r#"
- hosts: here
  vars_files: [values.yml]
  vars:
    out: "ROOT/out/{{ inventory_hostname }}"
    settings: { port: 22 }
    keys_file: "{{ settings['keys_file'] }}"
    leader: "{{ groups[cluster][0] }}"
    cluster: absent
  tasks:
    - { stat: path=ROOT/absent, register: looked }
    - include_tasks: other.yml
      when: inventory_hostname == 'b'
    - include_role: name=peer
    - template: src={{ item }} dest={{ out }}-{{ item | basename }}
      with_fileglob: templates/*.j2
    - copy: dest={{ keys_file }} content=keys
      when: settings.keys_file is defined
    - copy: dest={{ out }}-leader content={{ leader }}
      when: cluster in groups
    - copy: dest={{ out }}-login content="{{ ansible_connection }} {{ ansible_ssh_host }} {{ ansible_host }} {{ ansible_ssh_user }} {{ 'id' in ansible_lsb }}"
      remote_user: fallback
- hosts: remote
  gather_facts: false
  tasks:
    - assert: { that: ["ansible_connection == 'ssh'", ansible_port is undefined, ansible_user is undefined] }
"#;

const PAGE: &str = "{{ nested.quoted }} {{ nested.flow }} {{ nested.tight }} {{ named }} {{ again }} [{{ last }}]
{{ looked is defined }} {{ looked.stat.exists }} {{ looked.stat.mode is defined }} {{ looked.stat.size | default('none') }}
{% if other is not defined %}no other{% else %}{{ other.stat.exists }}{% endif %}.
{{ ansible_lsb.id | default('-') }} {{ ansible_facts['lsb']['description'] | default('-') }}
{% for host in groups.here %}{{ hostvars[host].label }} {{ hostvars[host].only_b | default('-') }} {% endfor %}.
{{ ansible_lsb.release | default('-') }} {{ ansible_lsb.major_release | default('-') }}
";

const PEER: &str = r#"
- set_fact: label="{{ prefix }}-{{ inventory_hostname }}-{{ ansible_system }}-{{ ansible_user | default('') }}"
- { set_fact: only_b=yes-b, when: inventory_hostname == 'b' }
- template: src={{ item }}.j2 dest={{ out }}-{{ item }}
  loop: "{{ by_system[ansible_system] }}"
"#;

fn written(project: &Project) -> String {
    let files = ["a-page.j2", "b-page.j2", "a-login", "b-login", "b-one"];
    let count = std::fs::read_dir(project.path("out")).unwrap().count();
    format!("{count}\n") + &files.map(|file| project.read(&format!("out/{file}"))).join("\n")
}

#[test]
fn loose_yaml_guarded_keys_and_connection_variables_read_as_under_ansible() {
    let Some(ansible) = program("ansible-playbook") else { return };
    let hosts = "[here]\na ansible_host=a.invalid ansible_user=own\nb\n[here:vars]\nansible_connection=local
[remote]\nfar.invalid";
    let site = || {
        project(&[
            ("site.yml", SITE),
            ("values.yml", VALUES),
            ("other.yml", "- { stat: path=ROOT/hosts, register: other }"),
            ("templates/page.j2", PAGE),
            ("roles/peer/tasks/main.yml", PEER),
            ("roles/peer/defaults/main.yml", "prefix: p\nby_system: { Linux: [one], other: [two] }"),
            ("roles/peer/templates/one.j2", "one {{ hostvars[groups.here[0]].label }}"),
            ("roles/peer/templates/two.j2", "two"),
            ("hosts", hosts),
            ("out/.keep", ""),
        ])
    };
    let (theirs, ours) = (site(), site());
    play(&ansible, &theirs, "site.yml -i hosts");
    let expected = written(&theirs);
    assert!(expected.contains("[no end]") && expected.contains("local b b fallback"), "{expected}");
    ours.ok("import ansible site.yml").says("(100%)");
    ours.apply();
    assert_same(&expected, &written(&ours));
}

const ATTEMPTS: &str = r#"
- hosts: all
  gather_facts: false
  tasks:
    - uri: url=URL/late
      register: late
      until: "'status' in late and late.status in [200, 204]"
      retries: 3
      delay: 0
      ignore_errors: true
    - { uri: url=URL/never, register: never, until: never.status == 200, retries: 1, delay: 0, ignore_errors: true }
    - copy: content="{{ late.status }} {{ late.failed }} {{ late.json.id }} {{ never.status }} {{ never.failed }}" dest=ROOT/values
"#;

#[test]
fn a_request_whose_failure_is_ignored_is_tried_as_often_as_under_ansible() {
    let (Some(ansible), Some(_)) = (program("ansible-playbook"), program("curl")) else { return };
    let late = AtomicUsize::new(0);
    let server = Mock::new(move |request, _| match request.line.ends_with("late") {
        true if late.fetch_add(1, Ordering::SeqCst) % 2 == 1 => {
            Answer::Reply(200, "content-type: application/json\n".into(), r#"{"id": 7}"#.into())
        }
        _ => mock::status(503, ""),
    });
    let sent = |skipped| server.requests().iter().skip(skipped).map(|it| format!("{}\n", it.line)).collect::<String>();
    let site = ATTEMPTS.replace("URL", &server.url());
    let project = project(&[("site.yml", &site), ("hosts", "box ansible_connection=local")]);
    play(&ansible, &project, "site.yml -i hosts");
    let (expected, count) = (sent(0) + &project.read("values"), server.requests().len());
    assert!(expected.ends_with("200 False 7 503 True"), "{expected}");
    project.write("values", "").ok("import ansible site.yml").says("(100%)");
    project.apply();
    assert_same(&expected, &(sent(count) + &project.read("values")));
}

#[test]
fn a_task_that_is_left_out_names_the_cause_and_the_fix() {
    let site = "- hosts: all
  vars: { leader: '{{ groups.cluster[0] }}' }
  tasks:
    - copy: dest=/tmp/x content={{ leader }}
    - { file: path=/tmp/y state=directory, register: made, ignore_errors: true }
    - { command: 'true', when: made is failed }
    - { command: uname, register: said }
    - copy: dest=/tmp/z content={{ said | string }}
";
    let project = project(&[("site.yml", site), ("hosts", "box ansible_connection=local")]);
    project
        .run("import ansible site.yml")
        .says("site.yml:4: not converted: the inventory has no group `cluster`; add it")
        .says("whether the task at site.yml:5 failed, but a failure of `file` stops the apply")
        .says("`said` is read as a whole, which has no counterpart; read one of its fields: ");
}

const SERVICES: &str = r#"
- hosts: all
  become: true
  tasks:
    - service_facts:
    - copy:
        dest: /root/services
        content: "{{ ansible_facts.services | to_nice_json }} {{ 'ssh.service' in services }} {{ ansible_lsb.id }} {{ ansible_lsb.description }} {{ ansible_lsb.major_release }}"
"#;

#[test]
#[ignore = "slow: scripts/test-slow runs it"]
fn services_are_listed_as_ansible_lists_them_and_a_reboot_uses_its_search_paths() {
    let (Some(ansible), Some(mut debian)) = (program("ansible-playbook"), own_debian()) else { return };
    debian.sh(r#"cd /etc/systemd/system
        printf '[Service]\nExecStart=/bin/false\n' | tee broken.service >idle.service
        ln -s /dev/null hidden.service; systemctl daemon-reload; systemctl start broken || true
        while systemctl -q is-active broken; do sleep 0.1; done
        printf 'DISTRIB_ID=Own\nDISTRIB_RELEASE=3.1\nDISTRIB_DESCRIPTION="Own 3.1 LTS"\n' >/etc/lsb-release"#);
    let project = with_inventory(&debian, "");
    project.write("site.yml", SERVICES);
    play(&ansible, &project, "site.yml -i hosts");
    let expected = debian.sh("cat /root/services; rm /root/services");
    assert!(expected.contains(r#""status": "failed""#) && expected.contains(r#""status": "masked""#), "{expected}");
    project.ok("import ansible site.yml").says("(100%)");
    project.apply();
    assert_same(&expected, &debian.sh("cat /root/services"));

    debian.sh(r#"mkdir /guard; cd /guard
        printf '#!/bin/sh\ntouch /guard/used\nexec /sbin/shutdown "$@"\n' >shutdown; chmod +x shutdown"#);
    const BOOT: &str = "cat /proc/sys/kernel/random/boot_id";
    let first = debian.sh(BOOT);
    std::fs::remove_file(project.path("lectern.yaml")).unwrap();
    let reboot = "- { hosts: all, become: true, tasks: [reboot: { search_paths: [/absent, /guard, /sbin] }] }";
    project.write("site.yml", reboot).ok("import ansible site.yml").says("(100%)");
    project.apply();
    debian.follow_reboot();
    assert!(debian.holds("test -e /guard/used") && debian.sh(BOOT) != first);
}
