//! Facts, lookups and computed names, compared with real Ansible on hosts that are folders of this machine.

use std::fs;

use super::{assert_same, play, project};
use crate::support::{Project, program};

const SITE: &str = r#"
- hosts: all
  vars:
    out: "ROOT/out/{{ inventory_hostname }}"
    version: "8.3"
    packages: { "php{{ version }}-cli": present, plain: absent }
    repo_Debian: deb
    repo_other: rpm
    first: one
    second: two
    extras: []
    alerts: ["{% raw %}\n${{ $labels.job }} {#{% endraw %} {{ first }}", !unsafe "{{.Comm}} {%"]
    optional: ""
    pages: [{ src: on.j2 }, { src: absent.j2, enabled: false }]
  tasks:
    - template: src=facts.j2 dest={{ out }}-facts
    - template: src=lookups.j2 dest={{ out }}-lookups mode=0600
    - copy:
        dest: "{{ out }}-values"
        mode: "0600"
        content: |
          {{ version[0] }} {{ version[-1] }} {{ 'selinux' in ansible_facts }} {{ ansible_facts.selinux.mode is defined }}
          {{ lookup('vars', 'repo_' + (ansible_os_family == 'Debian') | ternary('Debian', 'other')) }} {{ vars[chosen] }}
          {{ ansible_facts[fact] }} {{ hostvars[inventory_hostname]['ansible_' + fact] }} {{ 'a' in hostvars }}
          {{ ansible_facts[link].ipv4.address }}
          {{ lookup('vars', 'unset', default='none') }} {{ lookup('env', 'NOT_SET', default='unset') }}
          {{ lookup('file', 'absent', errors='ignore') is none }} {{ query('file', 'a.txt', 'b.txt') | join('+') }}
          {{ lookup('first_found', 'absent', 'a.txt', 'files/b.txt') | basename }} {{ lookup('first_found', files=['absent', 'a.txt'], paths=['files']) | basename }}
          {{ 60 | random(seed=inventory_hostname) }} {{ first | md5 }} {{ ('a: [yes]' | from_yaml).a[0] }}
          {{ lookup('password', 'kept length=5') }} {{ '<a>' | e }}
      when: "first\u00a0== 'one'"
    - copy: dest={{ out }}-{{ item.key }} content={{ item.value }}
      with_dict: "{{ packages }}"
    - copy: dest={{ out }}-{{ item }} content={{ lookup('vars', item) }}
      loop: [first, second]
    - template: src={{ item.src }} dest={{ out }}-{{ item.src }}
      loop: "{{ pages }}"
      when: item.enabled | default(true)
    - template: src={{ item.src }} dest={{ out }}-extra
      loop: "{{ extras }}"
    - template: src={{ item }} dest={{ out }}-matched
      with_fileglob: none/*.j2
    - template: src={{ 'only'[:-2] }}.j2 dest={{ out }}-sliced
    - copy: src={{ optional }} dest={{ out }}-optional
      when: optional != ''
    - assert: { that: "ansible_date_time.epoch | int > 1700000000" }
"#;

const FACTS: &str = "{{ ansible_virtualization_type }} {{ ansible_virtualization_role }} {{ ansible_selinux.status }}
{{ ansible_python_version }} {{ ansible_python | to_nice_json }}
{{ ansible_memory_mb.real.total }} {{ ansible_facts.memory_mb['swap'].total }} {{ ansible_memfree_mb > 0 }}
{{ ansible_memory_mb | dictsort | map('last') | map('sort') | list }}
{% for m in ansible_mounts | sort(attribute='mount') %}
{{ m | sort }} {{ m.mount }} {{ m.device }} {{ m.fstype }} {{ m.options }} {{ m.size_total }} {{ m.block_size }} {{ m.passno }}
{% endfor %}
{% for key, value in ansible_date_time | dictsort if key not in ['tz_dst', 'weekday'] %}
{{ key }}={{ value | regex_replace('[0-9]', '0') }}
{% endfor %}
{{ ansible_fqdn }} {{ ansible_kernel_version }} {{ ansible_userspace_bits }} {{ ansible_interfaces | sort }} {{ ansible_apparmor.status }}
{{ ansible_system_vendor }} {{ ansible_product_name }} {{ ansible_real_user_id }} {{ ansible_facts.get('system') }}
{{ ansible_facts[link].ipv4.address }} {{ 'kernel' in ansible_facts }} {%\u{a0}if true %}spaced{% endif %}.
";

const LOOKUPS: &str =
    "{{ lookup('env', 'LC_ALL') }} {{ lookup('ansible.builtin.file', 'a.txt') }} {{ lookup('vars', chosen) }}
{{ lookup('file', 'a.txt', 'b.txt', lstrip=true) }} {{ q('vars', 'first', 'second') }}
{% for n in [1, 2] %}{{ lookup('template', 'on.j2', template_vars={'first': 'given'}) | trim }}{% endfor %}.
{% block again %}{{ first }}{% endblock %} {{ self.again() }} {{ alerts }}
";

fn site() -> Project {
    let hosts = "a chosen=first fact=kernel\nb chosen=second fact=architecture
[all:vars]\nansible_connection=local\nansible_python_interpreter=/usr/bin/python3\nlink=lo";
    project(&[
        ("site.yml", SITE),
        ("hosts", hosts),
        ("templates/facts.j2", FACTS),
        ("templates/lookups.j2", LOOKUPS),
        ("templates/on.j2", "on {{ first }}\n"),
        ("files/a.txt", "  text a\n\n"),
        ("files/b.txt", "text b\n"),
        ("files/c.txt", "text c\n"),
        ("kept", "kept-password salt=abc\n"),
        ("out/.keep", ""),
    ])
}

fn described(project: &Project) -> String {
    let entries = walkdir::WalkDir::new(project.path("out")).min_depth(1).sort_by_file_name().into_iter();
    let describe = |entry: walkdir::DirEntry| {
        format!("{}\n{}\n", entry.file_name().display(), fs::read_to_string(entry.path()).unwrap())
    };
    entries.map(Result::unwrap).map(describe).collect()
}

#[test]
fn facts_lookups_and_computed_names_have_the_values_that_ansible_gives_them() {
    let Some(ansible) = program("ansible-playbook") else { return };
    let (theirs, ours) = (site(), site().env("LC_ALL", "C.UTF-8"));
    play(&ansible, &theirs, "site.yml -i hosts");
    let expected = described(&theirs);
    assert!(expected.contains("b-php8.3-cli\npresent") && expected.contains("on givenon given."), "{expected}");
    ours.ok("import ansible site.yml").says("(100%)");
    ours.apply();
    assert_same(&expected, &described(&ours));

    ours.write("lectern.yaml", ours.read("lectern.yaml").replace("optional: \"\"", "optional: files/c.txt"));
    ours.apply();
    assert_eq!(ours.read("out/a-optional"), "text c\n");
}

fn with_tasks(tasks: &str, files: &[(&str, &str)]) -> Project {
    let site = format!("- hosts: all\n  tasks:{tasks}");
    project(&[&[("site.yml", &*site), ("hosts", "box ansible_connection=local")], files].concat())
}

#[test]
fn what_ansible_draws_by_chance_is_supplied_or_stays_the_same() {
    let call = "{{ lookup('password', '/dev/null length=64') }}\n";
    let project = with_tasks(
        "
  - template: src=keys.j2 dest=ROOT/keys
  - copy: dest=ROOT/hash content={{ 'word' | password_hash('sha512', rounds=1000) }}",
        &[("templates/keys.j2", &call.repeat(2))],
    );
    let project = project.env("GENERATED_PASSWORD", "first-key").env("GENERATED_PASSWORD_2", "second-key");
    project.ok("import ansible site.yml").says("(100%)");
    let applied = project.ok("apply --yes");
    assert!(!applied.stdout.contains("second-key"), "{}", applied.stdout);
    assert_eq!(project.read("keys"), "first-key\nsecond-key\n");
    assert!(project.read("hash").starts_with("$6$rounds=1000$"));
    project.ok("plan").says("No changes");
}

#[test]
fn a_value_that_a_plan_could_not_repeat_or_know_is_listed() {
    let cases = [
        ("file: path=ROOT/{{ ansible_date_time.epoch }} state=directory", "", "`path` depends on the time"),
        ("copy: dest=ROOT/a content={{ 9 | random }}", "", "has no `seed`"),
        ("copy: dest=ROOT/b content={{ lookup('file', 'hosts', encoding='x') }}", "", "the option `encoding`"),
        ("", "{{ ansible_kernel }}{{ [1, 2] | shuffle }}", "has no `seed`"),
        ("", "{{ ansible_kernel is own.test }}", "the test `own.test`"),
        ("", "{{ [ansible_kernel] | map('own') }}", "the filter `own`"),
        ("", "{% for n in ['A'] %}{{ lookup('env', n) }}{% endfor %}", "depends on `n`"),
        ("", "{% for n in [1] %}{{ lookup('password', '/dev/null') }}{% endfor %}", "any number of generated"),
        ("", "{{ lookup('pipe', 'date') }}", "the lookup `pipe`"),
        ("", "{{ lookup('template', '9.j2') }}", "looks itself up"),
        ("", "{{ ansible_facts[ansible_kernel] | default('') }}", "only by name"),
    ];
    let task = |(n, (task, ..)): (usize, &(&str, &str, &str))| match *task {
        "" => format!("\n  - template: src={n}.j2 dest=ROOT/{n}"),
        task => format!("\n  - {task}"),
    };
    let project = with_tasks(&cases.iter().enumerate().map(task).collect::<String>(), &[]);
    cases.iter().enumerate().for_each(|(n, (_, text, _))| _ = project.write(format!("templates/{n}.j2"), text));
    let answer = project.ok("import ansible site.yml --json").json();
    for (n, (.., reason)) in cases.iter().enumerate() {
        let start = format!("site.yml:{}: not converted", n + 3);
        let mut notes = answer["notes"].as_array().unwrap().iter().filter_map(|note| note.as_str());
        assert!(notes.any(|note| note.starts_with(&start) && note.contains(reason)), "{n}: {:#}", answer["notes"]);
    }
}

#[test]
fn without_an_inventory_a_group_that_a_template_needs_gets_machines() {
    let template = "{{ groups['db'][1] }} {{ groups.cache | default([]) }} {{ item.groups.first if false }}";
    let site = "- hosts: web\n  tasks: [{ template: src=a.j2 dest=/etc/a }]";
    let project = project(&[("site.yml", site), ("templates/a.j2", template)]);
    project.ok("import ansible site.yml").says("(100%)");
    let written = project.read("lectern.yaml");
    assert!(
        written.contains("db-2.invalid") && !written.contains("cache-1") && !written.contains("first-1"),
        "{written}"
    );
}
