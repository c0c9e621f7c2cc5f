//! Inventories, precedence and Jinja, compared with real Ansible on hosts that are folders of this machine.

use std::fs;

use super::{assert_same, play, project};
use crate::support::{Project, program};

const INI: &str = "# hosts\r
solo level=host-line\r
[web]\r
w[01:02] weight=3 flag=yes real=True\r
[db]\r
d-[a:b] level='two words' # a comment\r
[prod:children]\r
web\r
db\r
[prod:vars]\r
depth=prod\r
[web:vars]\r
depth=web\r
[all:vars]\r
ansible_connection=local\r
level=all\r
";

const YAML: &str = "\u{feff}
all:
  vars: { ansible_connection: local, level: all }
  hosts:
    solo: { level: host-line }
  children:
    prod:
      vars: { depth: prod }
      children:
        web:
          vars: { depth: web }
          hosts:
            w[01:02]: { weight: 3, flag: 'yes', real: yes }
        db:
          hosts:
            d-[a:b]: { level: two words }
";

const SITE: &str = r#"
- hosts: all
  gather_facts: no
  vars:
    out: "ROOT/out/{{ inventory_hostname }}"
    extra: play
    by_play: play
    by_role_vars: play
    late: "{{ changing }}!"
    changing: first
    scalars: [yes, Off, 0644, 0x1F, 1_000, 1.10, 1e3, "1:30", 1:30, ~, 2.0]
    ordered: { zebra: 1, apple: { <<: { b: 1 }, a: 2 } }
    users: [{ name: a, keys_: [x, y] }, { name: b, keys_: [z] }]
  roles:
    - { role: show, label: one, by_parameter: parameter }
    - { role: show, label: two, when: "'db' in group_names" }
  tasks:
    - set_fact: early="{{ late }}" switch=yes
    - set_fact: { changing: second }
      when: inventory_hostname in groups.web
    - set_fact: { squares: "{{ squares | default([]) + [item * item] }}" }
      loop: [1, 2, 3]
    - include_vars: "{{ item }}"
      with_first_found: ["{{ inventory_hostname }}.yml", other.yml]
    - shell: echo {{ item }}-out; exit 3
      register: ran
      changed_when: false
      failed_when: false
      loop: [p, q]
    - shell: echo {{ item.item }} {{ item.stdout }} {{ item.rc }} >{{ out }}/result-{{ item.item }}
      loop: "{{ ran.results }}"
    - shell: echo {{ item.0.name }}{{ item.1 }} >>{{ out }}/pairs
      with_subelements: ["{{ users }}", keys_]
    - name: Write the values
      vars: { by_task: task }
      copy:
        dest: "{{ out }}/values"
        content: |
          {{ early }} {{ late }} {{ switch }} {{ squares }} {{ found }} {{ by_task }} {{ by_default }}
          {{ scalars }} {{ ordered.apple.b }} {{ ran.results[1].stdout }} {{ missing | default('gone') }}
          {{ 'a.b' | regex_replace('(\w)\.(\w)', '\2\1') }} {{ '%03d' % 7 }} {{ level.startswith('t') }}
          {% if weight is defined and weight > 2 %}heavy{% else %}light{% endif %} ${{ by_play }} {{ '${{' }}
          {{ hostvars[groups.db[0]].level }} {{ group_names }} {{ inventory_hostname_short }}
          {{ ran.results | map(attribute='stdout') | join('+') }}
- hosts: w0*:db[1]:!w02:&prod
  gather_facts: no
  tasks:
    - shell: echo {{ changing | default('unset') }} >ROOT/out/{{ inventory_hostname }}/second
    - shell: echo once >>ROOT/out/once
      run_once: yes
    - shell: echo {{ inventory_hostname }} >ROOT/out/solo/from-{{ inventory_hostname }}
      delegate_to: solo
- hosts: solo
  gather_facts: no
  vars: { out: ROOT/out/solo }
  handlers:
    - { name: early, shell: "echo handler >>{{ out }}/order" }
  tasks:
    - { shell: "echo before >>{{ out }}/order", notify: early }
    - meta: flush_handlers
    - include_tasks: mark.yml
      vars: { word: taken }
      when: level == 'host-line'
    - include_tasks: mark.yml
      vars: { word: skipped }
      when: level != 'host-line'
    - shell: echo changed {{ marked.stdout }} >>{{ out }}/order
      when: marked is changed
    - include_role: { name: show }
      vars: { label: included, by_parameter: include }
    - { slurp: "src={{ out }}/pairs", register: read }
    - { find: "paths={{ out }} patterns=result-*", register: listed }
    - copy:
        dest: "{{ out }}/read"
        content: "{{ read.content | b64decode | trim }} {{ listed.files | map(attribute='path') | map('basename') | sort }}"
    - replace: { path: "{{ out }}/result-p", regexp: '(\w)-out', replace: 'in-\1' }
    - fail: msg=unreachable
      when: listed.matched != 2
"#;

const ROLE: &str = r#"
- file: path={{ out }} state=directory mode=u=rwx,g=rx,o=
- template: src=show.j2 dest={{ out }}/{{ label }} mode=0600
  notify: log
"#;

const TEMPLATE: &str = "{{ level }} {{ depth | default('none') }} {{ weight | default(0) + 1 }} {{ flag | default('-') }} \
{{ real is defined }} {{ by_default }} {{ by_inventory }} {{ by_play }} {{ by_role_vars }} {{ by_parameter }} {{ extra }}
{% if false %}{% set by_file = 'set' %}{% endif %}{{ by_file }}
{% for key in sorted_last %}{{ key }} {% endfor %}
";

fn site() -> Project {
    let defaults =
        "{ by_default: default, by_inventory: default, by_play: default, by_parameter: default, by_task: default }";
    project(&[
        ("site.yml", SITE),
        ("inventory/hosts.ini", INI),
        ("inventory/hosts.yml", YAML),
        ("inventory/group_vars/all.yml", "by_inventory: all\nby_play: all\nby_file: beside the inventory"),
        ("inventory/group_vars/web.yml", "by_inventory: 'web {{ weight }}'"),
        ("inventory/host_vars/w02/more.yml", "by_inventory: host"),
        ("group_vars/all", "by_file: beside the playbook\nsorted_last: { z: 1, a: 2 }"),
        ("extra.yml", "extra: extra"),
        ("mark.yml", "- shell: echo {{ word }} | tee -a {{ out }}/order\n  register: marked"),
        ("vars/solo.yml", "found: own file"),
        ("vars/other.yml", "found: other file"),
        ("roles/show/defaults/main.yml", defaults),
        ("roles/show/vars/main.yml", "{ by_role_vars: role, by_parameter: role, extra: role }"),
        ("roles/show/tasks/main.yml", ROLE),
        ("roles/show/templates/show.j2", TEMPLATE),
        ("roles/show/handlers/main.yml", "- name: log\n  shell: echo ran >>{{ out }}/log"),
        ("out/.keep", ""),
    ])
}

fn described(project: &Project) -> String {
    use std::os::unix::fs::PermissionsExt;
    let entries = walkdir::WalkDir::new(project.path("out")).sort_by_file_name().into_iter().map(Result::unwrap);
    let describe = |entry: walkdir::DirEntry| {
        let (path, mode) = (
            entry.path().strip_prefix(project.root()).unwrap(),
            fs::metadata(entry.path()).unwrap().permissions().mode(),
        );
        format!("{} {mode:o}\n{}", path.display(), fs::read_to_string(entry.path()).unwrap_or_default())
    };
    entries.map(describe).collect()
}

#[test]
fn variables_have_the_values_that_ansible_gives_them() {
    let Some(ansible) = program("ansible-playbook") else { return };
    let theirs = site();
    play(&ansible, &theirs, "site.yml -i inventory/hosts.ini -e @extra.yml");
    let expected = described(&theirs);
    assert!(expected.contains("all web 4 yes True default web 3 play role parameter extra"), "{expected}");
    for inventory in ["hosts.ini", "hosts.yml"] {
        let ours = site();
        ours.ok(&format!("import ansible site.yml --input inventory=inventory/{inventory} --input vars=extra.yml"))
            .says("(100%)");
        ours.apply();
        assert_same(&expected, &described(&ours));
    }
}

#[test]
fn a_host_keeps_its_order_across_a_task_that_only_another_host_runs() {
    let site = "
- hosts: all
  tasks:
    - { name: first, command: date }
    - { name: second, command: date, when: inventory_hostname == 'a' }
    - { name: third, command: date }";
    let project = project(&[("site.yml", site), ("hosts", "a\nb\n[all:vars]\nansible_connection=local")]);
    project.ok("import ansible site.yml");
    let plan = project.plan();
    let last = plan["changes"].as_array().unwrap().iter().find(|change| change["address"] == "third@b").unwrap();
    assert!(last["after"].as_array().unwrap().contains(&"first@b".into()), "{last}");
}
