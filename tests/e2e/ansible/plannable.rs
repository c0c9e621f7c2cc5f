//! A task that counts as converted can be planned. Validation cannot tell where a condition depends on the machine.

use super::project;
use crate::support::{Project, program};

fn site(tasks: &str) -> Project {
    let site = format!("- hosts: all\n  tasks:{tasks}");
    project(&[("site.yml", &site), ("hosts", "box ansible_connection=local")])
}

#[test]
fn what_only_a_plan_would_refuse_is_listed() {
    let project = site(
        "
    - lineinfile: path=ROOT/edited regexp='a(?!b)' line=c
      when: ansible_system == 'Linux'
    - command: cat ROOT/token
      register: token
      changed_when: false
      no_log: true
    - copy: dest=ROOT/by-text content=a
      when: token.stdout == 'a'
    - copy: dest=ROOT/by-status content=a
      when: token.rc == 0
    - copy: dest=ROOT/twice content={{ item }}
      loop: [a, b]
      when: ansible_system == 'Linux'
    - yum: { name: [make, '@development tools'] }
      when: ansible_system == 'Linux'",
    );
    let import = project.ok("import ansible site.yml");
    import
        .says("site.yml:3: not converted: its pattern")
        .says("site.yml:9: not converted: its condition")
        .says("(33%)");
    project.write("token", "a").ok("plan").says("not converted: site.yml:9");
}

#[test]
fn a_loop_may_name_one_path_on_other_machines_or_while_it_is_off() {
    let project = site(
        "
    - copy: dest=/srv/one content=a
      delegate_to: '{{ item }}'
      loop: [a, b]
    - copy: dest=/srv/two{{ item }} content=a
      loop: ['{{ key }}', '{{ certificate }}']
      when: key != ''
      vars: { key: '', certificate: '' }",
    );
    project.write("hosts", "a ansible_host=a.invalid\nb ansible_host=b.invalid\n");
    project.edit("site.yml", "hosts: all", "hosts: a").ok("import ansible site.yml").says("(100%)");
}

#[test]
fn a_login_name_is_no_secret_and_an_idle_handler_needs_no_list() {
    let project = site(
        r#"
    - copy: dest=ROOT/{{ lookup('env', 'USER') }} content=a
    - set_fact: { paths: [ROOT/touched] }
      when: ansible_system == 'Other'
    - command: 'true'
      when: ansible_system == 'Other'
      notify: touch
  handlers:
    - name: touch
      command: touch {{ item }}
      loop: "{{ paths }}""#,
    )
    .env("USER", "someone");
    project.ok("import ansible site.yml").says("(100%)");
    project.apply();
    assert_eq!((project.read("someone"), project.exists("touched")), ("a".into(), false));
}

#[test]
fn items_that_lead_to_one_path_are_told_apart() {
    let Some(_) = program("getent") else { return };
    let project = site(
        r#"
    - command: cat ROOT/accounts
      register: accounts
      changed_when: false
    - file: path=~{{ item }}/.lectern-no-such-file state=absent
      loop: "{{ accounts.stdout_lines }}""#,
    );
    project.ok("import ansible site.yml").says("(100%)");
    project.write("accounts", "daemon\ndaemon\n").ok("plan");
}

#[test]
fn apt_sources_get_the_names_of_ansible_and_may_be_repeated() {
    let Some(_) = program("apt-get") else { return };
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.local_addr().unwrap());
    let pair = format!(
        "
    - apt_key: url={url}/key id=0123456789ABCDEF0123456789ABCDEF01234567
      when: ansible_system == 'Linux'
    - apt_repository: repo='deb {url}/apt stable main' update_cache=no
      when: ansible_system == 'Linux'"
    );
    let project = site(&format!(
        "{pair}{pair}
    - deb822_repository: {{ name: 'Node_{{{{ version }}}}', uris: '{url}', suites: a, components: b }}
      vars: {{ version: 16.x }}
      when: ansible_system == 'Linux'"
    ));
    project.ok("import ansible site.yml").says("(100%)");
    project.ok("plan").says("/etc/apt/sources.list.d/node-16x.sources");
}
