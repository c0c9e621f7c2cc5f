//! What steers a run: changes, failures and loops over what the run finds.

use super::{assert_same, play, project};
use crate::support::{Project, program};

const HOSTS: &str = "
one words='[\"a\", \"b\"]'
two words='[\"c\"]'
[all:vars]
ansible_connection=local
dir=ROOT/{{ inventory_hostname }}
log={{ dir }}/log
";

const CHANGES: &str = r#"
- hosts: all
  gather_facts: no
  pre_tasks:
    - { copy: { dest: "{{ dir }}/source", content: new }, register: source }
    - { copy: { dest: "{{ dir }}/own", content: new }, register: own, when: inventory_hostname == 'one' }
  roles: [reader]
  handlers:
    - { name: write, copy: { dest: "{{ dir }}/by-handler", content: written } }
    - { name: missing, raw: "echo missing >>{{ log }}" }
    - { name: said, raw: "echo said >>{{ log }}" }
  tasks:
    - set_fact: { is_new: "{{ nothing is defined and nothing.changed or own is changed }}" }
    - { template: { src: conf.j2, dest: "{{ dir }}/conf" }, when: is_new | bool or words | length > 5 }
    - { raw: "echo unchanged >>{{ log }}", when: not source.changed }
    - { raw: "echo both >>{{ log }}", when: [source is changed, own is changed] }
    - { raw: "echo value {{ inner.changed }} >>{{ log }}", notify: write }
    - { assert: { that: source.changed == inner.changed } }
    - { stat: "path={{ dir }}/conf", register: conf, changed_when: not conf.stat.exists, notify: missing }
    - { debug: var=conf, changed_when: words | length == 2, notify: said }
    - { lineinfile: { path: "{{ dir }}/source", line: "{{ words[0] }}" }, check_mode: true, register: lacking }
    - { lineinfile: { path: "{{ dir }}/source", line: new }, check_mode: true, register: there }
    - { lineinfile: { path: ROOT/hosts, line: "[all:vars]" }, check_mode: true, register: exact }
    - raw: "echo '{{ lacking.changed }} {{ lacking.msg }}, {{ there.msg }}, {{ exact is changed }}' >>{{ log }}"
"#;

const READER: &str = r#"
- { raw: "echo role >>{{ log }}", when: source is changed, register: inner }
"#;

const LOOPS: &str = r#"
- hosts: all
  gather_facts: no
  vars: { total: 0, ages: { x: 1, y: 20, "z'": 300 }, options: { content: "spread\n", mode: "0600" },
          zones: [{ name: z, nets: [1], soa: { b: 1, a: 2 } }, { nets: [], name: y }] }
  tasks:
    - { shell: "echo x; echo y; echo \"z'\"", register: found, changed_when: false }
    - set_fact: { old: "{{ old | default([]) + [label] }}", total: "{{ total + ages[item] }}" }
      vars: { label: "{{ item | regex_replace('^(.)', '<\\1>') }}" }
      loop: "{{ found.stdout_lines }}"
      when: ages[item] > 1
    - { set_fact: { never: "{{ item }}" }, loop: "{{ found.stdout_lines }}", when: item is not defined or item == 'q' }
    - { set_fact: { joined: "{{ joined | default('') }}{{ at }}{{ item }}" }, loop: "{{ words }}", loop_control: { index_var: at } }
    - { raw: "echo {{ old | join(',') | quote }} {{ total }} {{ never is defined }} {{ joined }} >>{{ log }}" }
    - { shell: "echo {{ item }}1; echo {{ item }}2", loop: "{{ words }}", register: lines, changed_when: false }
    - { raw: "echo {{ item.0.item }} {{ item.1 }} >>{{ log }}", with_subelements: ["{{ lines.results }}", stdout_lines] }
    - { set_fact: { sizes: "{{ sizes | default({}) | combine({item.item: item.stdout | length}) }}" }, loop: "{{ lines.results }}" }
    - { raw: "echo {{ sizes[words[0]] }} >>{{ log }}" }
    - { stat: "path={{ dir }}/{{ item }}", loop: [log, skipped, absent], when: item != 'skipped', register: seen }
    - raw: "echo {{ item.item }} {{ item.stat.isreg is defined }} >>{{ log }}"
      loop: "{{ seen.results | rejectattr('skipped', 'defined') | list }}"
    - raw: "echo tolerated {{ item }} >>{{ log }}; exit {{ item }}"
      loop: [0, 1, 2]
      when: item != 1
      register: tolerated
      failed_when: tolerated.rc > 2
    - { template: { src: item.j2, dest: "{{ dir }}/{{ item.name }}" }, with_items: ["{{ zones }}"] }
    - { template: { src: net.j2, dest: "{{ dir }}/net" }, with_subelements: ["{{ zones }}", nets] }
    - { copy: "{{ item }}", loop: [{ dest: "{{ dir }}/conf", content: whole }] }
    - { copy: { dest: "{{ dir }}/source" }, args: "{{ options }}" }
    - { raw: "echo {{ license }} >>{{ log }}", when: "words and license is defined and license != ''" }
    - { assert: { that: words | length > 5 }, ignore_errors: true, register: checked }
    - block:
        - { raw: "echo tried >>{{ log }}" }
        - { raw: "test {{ inventory_hostname }} = one", register: tried }
        - { raw: "echo went on >>{{ log }}" }
      rescue:
        - { raw: "echo rescued {{ tried.rc }} {{ checked is failed }} >>{{ log }}" }
        - { copy: { dest: "{{ dir }}/own", content: rescued } }
      always:
        - { raw: "echo always >>{{ log }}" }
    - shell: "echo try >>{{ log }}; grep -c ^try {{ log }}; echo \"it's *\" >&2"
      register: tries
      until: [tries.stdout.find('3') != -1 or tries.rc == 9, '"it''s *" in tries.stderr']
      delay: 0
    - { raw: "echo again >>{{ log }}; exit 4", register: lost, until: lost is succeeded, retries: 2, delay: 0, ignore_errors: true }
    - raw: "echo {{ ansible_loop.index }} {{ lines.results[ansible_loop.index0].item }} {{ tries.stdout }} {{ lost.rc }} >>{{ log }}"
      loop: "{{ words }}"
      loop_control: { extended: true }
    - { meta: end_host, when: tried is failed }
    - { raw: "echo not ended >>{{ log }}" }
- hosts: all
  gather_facts: no
  tasks: [raw: "echo next play >>{{ log }}"]
"#;

fn site(playbook: &str) -> Project {
    project(&[
        ("site.yml", playbook),
        ("hosts", HOSTS),
        ("one/log", ""),
        ("two/log", ""),
        ("item.j2", "{{ item }}\n"),
        ("net.j2", "{{ item.0.soa }} {{ item.1 }}\n"),
        ("conf.j2", "{{ words }}\n"),
        ("roles/reader/tasks/main.yml", READER),
        ("home/.keep", ""),
    ])
}

fn files(project: &Project) -> String {
    let paths = ["one", "two"]
        .map(|host| ["log", "source", "own", "conf", "by-handler", "y", "net"].map(|it| format!("{host}/{it}")));
    let present = paths.iter().flatten().filter(|path| project.exists(path));
    present.map(|path| format!("== {path}\n{}\n", project.read(path))).collect()
}

fn with_home(project: Project) -> Project {
    let home = project.path("home");
    project.env("HOME", home)
}

fn markers(project: &Project) -> usize {
    let names = std::fs::read_dir(project.path("home")).unwrap().map(|it| it.unwrap().file_name());
    names.filter(|name| name.to_string_lossy().starts_with(".lectern-changed-")).count()
}

#[test]
fn a_change_decides_the_same_tasks_as_under_ansible() {
    let Some(ansible) = program("ansible-playbook") else { return };
    let (theirs, ours) = (site(CHANGES), with_home(site(CHANGES)));
    ours.ok("import ansible site.yml").says("(100%)");
    play(&ansible, &theirs, "-i hosts site.yml");
    ours.apply();
    assert_same(&files(&theirs), &files(&ours));
    assert!(ours.read("one/log").starts_with("role\nboth\nvalue True\n") && !ours.exists("two/conf"));
    assert_eq!(markers(&ours), 0);
    ours.write("one/conf", "edited by hand").write("one/log", "").apply();
    assert_eq!(ours.read("one/log"), "unchanged\nvalue False\nTrue line added, line replaced, False\nsaid\n");
    assert_eq!(ours.read("one/conf"), "edited by hand");
}

#[test]
fn loops_and_rescues_give_the_same_as_under_ansible() {
    let Some(ansible) = program("ansible-playbook") else { return };
    let (theirs, ours) = (site(LOOPS), site(LOOPS));
    play(&ansible, &theirs, "-i hosts site.yml");
    ours.ok("import ansible site.yml").says("(100%)");
    ours.apply();
    assert_same(&files(&theirs), &files(&ours));
    assert!(ours.read("one/log").starts_with("<y>,<z>' 320 False 0a1b\n"));
    assert!(ours.read("two/log").contains("tried\nrescued 1 True\nalways\n"));
    assert!(ours.read("two/log").ends_with("again\n1 c 3 4\nnext play\n"));
}

fn local(tasks: &str) -> Project {
    let site =
        format!("- hosts: localhost\n  gather_facts: no\n  vars: {{ snapshot: false, port: 1 }}\n  tasks:{tasks}");
    with_home(project(&[("site.yml", &site), ("home/.keep", "")]))
}

#[test]
fn a_change_is_remembered_until_its_readers_have_run() {
    let project = local(
        "
  - { copy: { dest: ROOT/source, content: new }, register: source }
  - { command: test -e ROOT/ready, args: { creates: ROOT/ready } }
  - { copy: { dest: ROOT/reader, content: new }, when: source is changed }",
    );
    project.ok("import ansible site.yml").says("(100%)");
    project.plan();
    assert_eq!(markers(&project), 0);
    project.run("apply --yes").exits(1);
    assert!(project.exists("source") && !project.exists("reader"));
    project.write("ready", "").apply();
    assert_eq!((project.read("reader"), markers(&project)), ("new".into(), 0));
    project.write("reader", "edited").apply();
    project.assert_converged();
    assert_eq!(project.read("reader"), "edited");
}

#[test]
fn a_failure_stops_the_apply_where_ansible_stops() {
    for (task, message) in [
        ("{ shell: 'exit {{ item }}', loop: [0, 3], register: it, failed_when: it.rc > 2 }", "`failed_when` holds"),
        ("{ shell: 'exit 0', failed_when: port == 1 }", "`failed_when` holds"),
        ("{ shell: echo no, register: it, until: it.stdout == 'yes', delay: 0 }", "never held"),
        ("{ shell: echo no, register: it, until: it.stdout == 'yes', delay: 0, failed_when: false }", "holds"),
        ("{ debug: msg=hello, failed_when: port == 1 }", "`failed_when` holds"),
        ("{ block: [shell: exit 7], rescue: [fail: msg=sorry] }", "exited with 7"),
        ("{ block: [shell: exit 7], rescue: [shell: exit 0, fail: msg=sorry] }", "sorry"),
        ("{ block: [shell: exit 7], rescue: [shell: exit 8] }", "exited with 8"),
        ("{ lineinfile: { path: ROOT/none, line: a }, check_mode: true }", "cannot read"),
        (
            "{ lineinfile: { path: ROOT/site.yml, line: a }, check_mode: true, register: it, failed_when: it.changed }",
            "holds",
        ),
    ] {
        let project = local(&format!("\n  - {task}\n  - shell: touch ROOT/after"));
        project.ok("import ansible site.yml").says("(100%)");
        project.run("apply --yes").exits(1).says(message);
        assert!(!project.exists("after"), "{task}");
    }
}

#[test]
fn what_would_behave_differently_is_listed() {
    local(
        "
  - { block: [copy: dest=ROOT/a content=a], rescue: [shell: echo] }
  - { block: [shell: echo creates=ROOT/a], rescue: [shell: echo] }
  - { copy: dest=ROOT/b content=b, check_mode: true, register: b }
  - { lineinfile: path=ROOT/a line=a regexp=b, check_mode: true }
  - { apk: name=nginx state=absent, when: b is changed }
  - { shell: sleep 1, async: 5, poll: 0, register: job }
  - { shell: 'echo {{ job.finished }}' }
  - { set_fact: a=1, delegate_to: other, delegate_facts: true }
  - { add_host: name=new }
  - { shell: echo, delegate_to: new }",
    )
    .ok("import ansible site.yml")
    .says("site.yml:5: not converted: `rescue` has a counterpart only")
    .says("site.yml:6: not converted: `rescue` has a counterpart only")
    .says("site.yml:7: not converted: `check_mode: true`")
    .says("site.yml:8: not converted: `check_mode: true`")
    .says("site.yml:9: not converted: ")
    .says("site.yml:10: not converted: a command in the background")
    .says("site.yml:11: not converted: `job` comes from the task at site.yml:10")
    .says("site.yml:12: not converted: a machine cannot set the variables of another")
    .says("site.yml:14: not converted: `delegate_to` names \"new\"");
}

#[test]
fn a_set_fact_that_is_not_converted_stops_only_the_runs_that_reach_it() {
    let project = local(
        "
  - { set_fact: { port: '{{ 1 | own_plugin }}' }, when: snapshot }
  - { copy: { dest: ROOT/conf, content: 'port {{ port }}' } }",
    );
    project.ok("import ansible site.yml").says("(50%)");
    project.run("apply --yes --var snapshot=true").exits(1).says("not converted: site.yml:5");
    assert!(!project.exists("conf"));
    project.apply();
    assert_eq!(project.read("conf"), "port 1");
}

#[test]
fn a_variable_can_be_set_under_many_conditions() {
    let add = |n| format!("\n  - {{ set_fact: {{ all: '{{{{ all | default([]) + [{n}] }}}}' }}, when: port < {n} }}");
    let project =
        local(&((0..16).map(add).collect::<String>() + "\n  - copy: dest=ROOT/sum content='sum {{ all | sum }}'"));
    project.ok("import ansible site.yml").says("(100%)");
    project.apply();
    assert_eq!(project.read("sum"), "sum 119");
}

#[test]
fn a_command_without_polling_outlives_the_apply() {
    let project = local("\n  - { shell: 'echo \"it''s\" >ROOT/pipe', async: 600, poll: 0 }");
    assert!(std::process::Command::new("mkfifo").arg(project.path("pipe")).status().unwrap().success());
    project.ok("import ansible site.yml").says("(100%)");
    // The command cannot end before the pipe is read.
    project.apply();
    let (sender, receiver) = std::sync::mpsc::channel();
    let pipe = project.path("pipe");
    std::thread::spawn(move || sender.send(std::fs::read_to_string(pipe).unwrap()));
    assert_eq!(receiver.recv_timeout(std::time::Duration::from_secs(120)).unwrap(), "it's\n");
}

#[test]
fn a_delegate_may_be_outside_the_inventory_or_come_from_a_group() {
    let site = "- hosts: one
  gather_facts: no
  tasks:
  - { raw: 'echo outside >>{{ log }}', delegate_to: lb.invalid }
  - { raw: 'echo {{ item }} >{{ dir }}/{{ item }}', delegate_to: '{{ item }}', with_items: groups.all }
- hosts: '*'
  gather_facts: no
  tasks: [raw: 'echo last >>ROOT/last']";
    let project = self::site(site);
    project.ok("import ansible site.yml").says("(100%)").says("`lb.invalid` is not in the inventory");
    assert!(project.read("lectern.yaml").contains("run_on: lb.invalid"));
    // It has the connection of the group `all`, which is local.
    project.apply();
    assert_eq!(
        ["one/log", "one/one", "one/two", "last"].map(|it| project.read(it)),
        ["outside\n", "one\n", "two\n", "last\nlast\n"]
    );
}
