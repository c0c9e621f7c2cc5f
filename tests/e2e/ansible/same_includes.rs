//! Variables from files that facts choose, compared with real Ansible on hosts that are folders of this machine.

use std::fs;
use std::process::Command;

use super::{assert_same, play, project};
use crate::support::{Project, program};

const HOSTS: &str = "a flavour=sweet\nb flavour=sour port=2\n[all:vars]\nansible_connection=local";

const SITE: &str = r#"
- hosts: all
  gather_subset: ["!all", network]
  vars: { out: "ROOT/out/{{ inventory_hostname }}", by_play: play, broken: "{{ nowhere }}" }
  tasks:
    - include_vars: { file: "{{ item }}", name: loaded }
      with_first_found:
        - files: ["{{ ansible_facts.distribution }}_0.yml", "{{ flavour }}.yml"]
          skip: true
    - set_fact: { "{{ item.key }}": "{{ item.value }}" }
      when: not lookup('varnames', '^' + item.key + '$')
      with_dict: "{{ loaded }}"
    - include_vars: { file: empty.yml, name: nothing }
    - include_vars: "{{ item }}"
      with_first_found: ["{{ ansible_distribution_file_variety }}.yml", other.yml]
    - copy:
        dest: "{{ out }}/values"
        content: |
          {{ port }} {{ by_play }} {{ sugar | default('none') }} {{ acid is defined }} {{ loaded.port }} {{ nothing }}
          {{ variety }} {{ ansible_distribution_file_variety }} {{ ansible_all_ipv6_addresses }}
          {{ query('varnames', '^broken$') }} {{ query('varnames', '^acid$') }} {{ query('varnames', '^nowhere$') }}
- hosts: a
  gather_facts: no
  vars: { out: ROOT/out/a }
  tasks:
    - { command: "echo {{ item }}!", loop: [p, q], register: ran, changed_when: false, check_mode: false }
    - set_fact: { said: "{{ said | default([]) + [item.item ~ item.stdout] }}" }
      with_items: ["{{ ran.results }}"]
    - { include_tasks: look.yml, loop: [shared.repo, absent], when: "item != 'absent' or flavour == 'sour'" }
    - { find: { paths: ["{{ out }}"], patterns: "*.repo", use_regex: false }, register: listed }
    - copy: { dest: "{{ out }}/results", content: "{{ said }} {{ seen.stat.exists }} {{ listed.matched }}" }
    - yum_repository:
        name: "{{ item.name }}"
        state: "{{ item.state }}"
        file: shared
        reposdir: "{{ out }}"
        description: It's $releasever
        baseurl: [https://a.invalid/$basearch, https://b.invalid]
        exclude: one,two
        gpgcheck: yes
        enabled: "{{ item.enabled | default(omit) }}"
      loop: [{ name: old, state: present, enabled: "no" }, { name: gone, state: absent }]
"#;

fn site() -> Project {
    project(&[
        ("site.yml", SITE),
        ("hosts", HOSTS),
        ("vars/sweet.yml", "{ port: 10, by_play: file, sugar: '{{ flavour }} cane' }"),
        ("vars/sour.yml", "{ acid: [lemon], by_play: file, port: 20 }"),
        ("vars/empty.yml", ""),
        ("look.yml", "- { stat: 'path={{ out }}/{{ item }}', register: seen }"),
        ("vars/Debian.yml", "variety: deb"),
        ("vars/RedHat.yml", "variety: rpm"),
        ("vars/other.yml", "variety: other"),
        ("out/a/shared.repo", "[old]\nstale = 1\n\n[kept]\nname = kept\n\n[gone]\nname = gone\n"),
        ("out/b/.keep", ""),
    ])
}

fn described(project: &Project) -> String {
    let files = ["a/values", "b/values", "a/results", "a/shared.repo"];
    files.map(|file| fs::read_to_string(project.path(format!("out/{file}"))).unwrap()).concat()
}

#[test]
fn chosen_variables_have_the_values_that_ansible_gives_them() {
    let Some(ansible) = program("ansible-playbook") else { return };
    let (theirs, ours) = (site(), site());
    play(&ansible, &theirs, "site.yml -i hosts");
    let expected = described(&theirs);
    assert!(expected.contains("10 play sweet cane False 10 {}"), "{expected}");
    assert!(expected.contains("2 play none True 20 {}"), "{expected}");
    ours.ok("import ansible site.yml").says("(100%)");
    ours.apply();
    assert_same(&expected, &described(&ours));
}

#[test]
fn variables_that_are_not_converted_take_only_their_readers_with_them() {
    let site = r#"- hosts: all
  vars: { port: 1, other: 2 }
  tasks:
    - include_vars: "on-{{ ansible_form_factor }}.yml"
    - command: echo {{ port }}
    - command: echo {{ other }}
    - include_vars: { file: "{{ flavour }}.yml", name: loaded }
    - set_fact: { last: "{{ item.key }}" }
      with_dict: "{{ loaded }}"
    - include_vars: "{{ flavour | my_filter }}"
    - command: echo {{ other }}
"#;
    let project = project(&[
        ("site.yml", site),
        ("hosts", HOSTS),
        ("vars/on-kvm.yml", "port: 3"),
        ("vars/sweet.yml", "{ x: 1, y: 2 }"),
        ("vars/sour.yml", "y: 1"),
    ]);
    project
        .ok("import ansible site.yml")
        .says("site.yml:5: not converted: `port` may be set by the task at site.yml:4")
        .says("site.yml:8: not converted: `last` depends on the order of a map")
        .says("site.yml:11: not converted:")
        .says("2 of 7");
}

/// Ansible's own module needs python3-apt, so this asks dpkg.
#[test]
fn package_facts_are_the_installed_packages_and_hide_no_variable_of_the_play() {
    let Some(query) = program("dpkg-query") else { return };
    let site = r#"- hosts: a
  vars: { packages: mine }
  tasks:
    - package_facts:
    - copy:
        dest: ROOT/found
        content: "{{ packages }} {{ 'no-such' in ansible_facts.packages }} {{ ansible_facts.packages.dpkg[0].version }}"
"#;
    let project = project(&[("site.yml", site), ("hosts", HOSTS)]);
    project.ok("import ansible site.yml").says("(100%)");
    project.apply();
    let version = Command::new(query).args(["-Wf", "${Version}", "dpkg"]).output().unwrap().stdout;
    let expected = format!("mine False {}", String::from_utf8(version).unwrap());
    assert_eq!(fs::read_to_string(project.path("found")).unwrap(), expected);
}
