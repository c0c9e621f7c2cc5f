//! Jinja templates give the bytes that Ansible's `template` module gives, or fail.

use std::process::{Command, Stdio};

use super::{errors, project};
use crate::support::{Project, Run, program};

const SAMPLES: &str = "tests/e2e/project/jinja_samples";

/// What depends on a file's start, end or line ends, and so needs a file of its own.
const WHOLE_FILES: [&str; 11] = [
    "{{ port }}\n",
    "{{ options }}\n",
    "{% if off_flag %}x{% endif %}\n",
    "{% if tls %}x{% endif %}\n\n",
    "no end {{ port }}",
    "\u{feff}a\r\n{% if tls %}\r\nb\r\n{% endif %}\r\n",
    "no tags\r\n",
    "{% if\u{a0}tls %}\u{a0}{{\u{2003}'a\u{a0}b'\u{a0}}}{% endif\u{a0}%}\u{a0}\n",
    "{% block a %}{{ port }}:{{ n | default(0) }}\n{% endblock %}{% for n in [1] %}{{ self.a() }}{% endfor %}.\n",
    "{{ title | e }} {{ '<a href=\"x\">&' | escape }} {{ port | e }}\n",
    "#jinja2: lstrip_blocks: True, trim_blocks: False\n  {% if tls %}\n  a\n  {% endif %}\n",
];

#[test]
fn the_samples_render_to_the_same_bytes_as_under_ansible() {
    let Some(ansible) = program("ansible-playbook") else { return };
    let project = Project::copy_of(SAMPLES);
    let mut names = Vec::from(["values", "filters", "statements", "child"].map(String::from));
    for (position, text) in WHOLE_FILES.iter().enumerate() {
        project.write(format!("templates/whole{position}.j2"), text);
        names.push(format!("whole{position}"));
    }
    let vars: String = project.read("vars.yaml").lines().map(|line| format!("  {line}\n")).collect();
    project.write(
        "lectern.yaml",
        format!(
            "stack: test
vars:
{vars}resources:
  sample:
    kind: machine.file
    for_each: {names:?}
    with:
      path: ${{{{ each.key }}}}.lectern
      template: {{ jinja: 'templates/${{{{ each.key }}}}.j2', vars: '${{{{ vars }}}}' }}"
        ),
    );
    project.write(
        "play.yaml",
        format!(
            "- hosts: localhost
  gather_facts: false
  vars_files: [vars.yaml]
  tasks:
    - template: {{ src: '{{{{ item }}}}.j2', dest: '{{{{ playbook_dir }}}}/{{{{ item }}}}.ansible' }}
      loop: {names:?}"
        ),
    );
    let mut play = Command::new(ansible);
    play.arg("play.yaml").current_dir(project.root()).stdin(Stdio::null()).env_clear();
    play.env("PATH", "/usr/bin:/bin").env("LC_ALL", "C.UTF-8").env("HOME", project.path("../home"));
    play.env("ANSIBLE_REMOTE_TMP", project.path("../home/tmp")).env("ANSIBLE_PIPELINING", "1");
    Run::from(play.output().unwrap()).exits(0);
    project.apply();
    let mut differences = String::new();
    for name in names {
        let [ours, theirs] = ["lectern", "ansible"].map(|tool| project.read(&format!("{name}.{tool}")));
        if ours != theirs {
            let diff = similar::TextDiff::from_lines(&theirs, &ours);
            differences += &diff.unified_diff().context_radius(0).header(&name, "lectern").to_string();
        }
    }
    assert!(differences.is_empty(), "{differences}");
}

/// These filters need Python packages and collections beyond ansible-core, so Ansible's bytes are kept in a file.
#[test]
fn password_hashes_and_addresses_have_the_bytes_recorded_from_ansible() {
    let project = Project::copy_of(SAMPLES);
    let resource = "{kind: machine.file, with: {path: out, template: {jinja: templates/collections.j2}}}";
    project.write("lectern.yaml", format!("stack: test\nresources: {{sample: {resource}}}"));
    project.apply();
    assert_eq!(project.read("out"), project.read("collections.ansible"));
}

#[test]
#[ignore = "downloads all of Ansible; scripts/test-slow runs it"]
fn the_recorded_bytes_are_those_of_ansible() {
    let project = Project::copy_of(SAMPLES);
    let script = "python3 -m venv ../tools && ../tools/bin/pip install -q --no-compile 'ansible==12.*' bcrypt jmespath netaddr passlib \
        && ../tools/bin/ansible localhost -m template -a \"src=collections.j2 dest=$PWD/out\"";
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).current_dir(project.root()).stdin(Stdio::null()).env("LC_ALL", "C.UTF-8");
    Run::from(shell.output().unwrap()).exits(0);
    assert_eq!(project.read("out"), project.read("collections.ansible"));
}

#[test]
fn what_could_give_other_bytes_or_passes_a_limit_fails_with_its_line() {
    let long_sum = format!("{{{{ {}1 }}}}", "1+".repeat(5000));
    let cases = [
        ("{{ missing }}", "no variable `missing`"),
        ("{{ map.absent }}", "no key or item `absent`"),
        ("{% if %}", "unexpected"),
        ("{{ inventory_hostname | default('x') }}", "which Ansible would supply"),
        ("{{ lookup('env', 'HOME') }}", "no variable `lookup`"),
        ("{{ query('env', 'B') }}", "lists no result for this call"),
        ("{% for n in range(3) %}{{ query('env', 'A') }}{% endfor %}", "lists no result for this call"),
        ("{{ self.absent() }}", "no block `absent`"),
        ("{% block a %}{{ self.a() }}{% endblock %}", "limit of 500"),
        ("{{ 'a' | password_hash }}", "needs a salt"),
        ("{{ 'a' | password_hash('sha512', 'salt', rounds=999999999) }}", "50000000 rounds"),
        ("{{ 'a' | password_hash('bcrypt', 'a' * 22, rounds=31) }}", "50000000 rounds"),
        ("{{ 60 | random }}", "needs a `seed`"),
        ("{{ 'ab' | shuffle(seed='') }}", "needs a `seed`"),
        ("{{ 'a: 2020-01-02' | from_yaml }}", "a date"),
        ("{{ '10.0.0.1' | ipaddr('private') }}", "query `private` is not supported"),
        ("{{ '<' | safe | e }}", "may leave this text unescaped"),
        ("{{ map | to_json(separators=[',', ':']) }}", "`separators` is not supported"),
        ("{{ ('a' * 40) | regex_search('(a|a(?=a))*\\\\1b') }}", "backtracks more than"),
        ("{{ ('a' * 300000) | regex_findall('(?<=a)') }}", "50000000 rounds"),
        ("{{ [map, map] | to_yaml }}", "the same list or map twice"),
        ("{{ map | json_query('*') }}", "`*` is not supported in a query"),
        ("{{ map | json_query('[@,@]|' * 40 + '@') }}", "limit of 64 MiB"),
        ("{% for key in computed %}{% endfor %}", "use `dictsort`"),
        ("{% for key in merged %}{% endfor %}", "use `dictsort`"),
        ("{{ [9, 1] | union([2]) }}", "use `dictsort` or `sort`"),
        ("{{ (flag | safe) + '<' }}", "may escape"),
        ("{{ flag.split is defined }}", "is a method"),
        ("{% for n in [1] %}{{ map }}{% endfor %}{% set map = 1 %}", "hides it"),
        ("{% set l = [1] %}{% for n in l %}{{ l.append(n) }}{% endfor %}", "cannot change what it loops over"),
        ("{{ nested }}", "holds Jinja"),
        ("{% if flag %}{% endif %}", "the text `off` is used as a condition"),
        ("{% include 'a' ~ flag %}", "must be written out"),
        ("{% include 'absent.j2' %}", "no template absent.j2"),
        ("{% include '../lectern.yaml' %}", "cannot hold `..`"),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "limit of 500"),
        ("{% set l = [] %}{{ l.append(l) }}", "cannot hold itself"),
        ("{{ 'x' * 1000000000 }}", "limit of 64 MiB"),
        ("{% set s = 'x' * 9000000 %}{% for n in range(99) %}{{ s }}{% endfor %}", "limit of 64 MiB"),
        ("{% set s = 'x' * 9000000 %}{% for n in range(99) if s == s %}{% endfor %}", "5000000 steps"),
        (&long_sum, "2000 tokens"),
    ];
    let resource = |n: usize| {
        format!(
            "  r{n}: {{kind: machine.file, with: {{path: out{n}, template: {{jinja: t{n}.j2, vars: '${{{{ vars }}}}'}}}}}}\n"
        )
    };
    let project = project(&format!(
        "vars:
  map: &map {{b: 1, a: 2}}
  merged: {{<<: *map, c: 3}}
  computed: ${{{{ vars.map | tojson | fromjson }}}}
  nested: ['{{{{ flag }}}}']
  flag: off
  query: [{{arguments: [env, A], result: [1]}}, {{arguments: [env, A], result: [2]}}]
resources:\n{}",
        (0..cases.len()).map(resource).collect::<String>()
    ));
    for (n, (text, _)) in cases.iter().enumerate() {
        project.write(format!("t{n}.j2"), format!("first\r\n{text}\nlast\n"));
    }
    let errors = errors(&project);
    for (n, (text, reason)) in cases.iter().enumerate() {
        let is_reported = errors.iter().any(|it| it.starts_with(&format!("t{n}.j2:2:")) && it.contains(reason));
        assert!(is_reported, "{text}: {errors:#?}");
    }
}
