//! Modules, facts and filters that become probes and guarded commands, compared with real Ansible on this machine.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::{assert_same, play, project};
use crate::support::{Project, program};

const HOSTS: &str = "box ansible_connection=local";

const SITE: &str = r#"
- hosts: all
  gather_subset: ['!all', network]
  vars:
    out: ROOT/out
    in_home: "~/no such file"
    device: lo
    part: /part
    ports: { a: { n: 1 }, b: { n: 2 } }
    sum: sha1:F572D396FAE9206628714FB2CE00F72E94F2258F
  roles: [marks]
  tasks:
    - include_vars: "{{ item }}"
      loop: "{{ query('first_found', {'files': [ansible_system ~ '.yml', 'other.yml'], 'paths': ['vars']}, errors='ignore', wantlist=True) }}"
    - getent: database=passwd key=root
    - getent: { database: group, key: no-such-group, fail_key: false }
    - { stat: "path={{ in_home }}", register: home, failed_when: home.stat.exists }
    - { command: "pwd chdir=~/", register: started, changed_when: false }
    - { include_tasks: look.yml, vars: { paths: [/no/such, /] }, when: "ansible_system != 'Linux'" }
    - { include_tasks: look.yml, vars: { paths: [/, /no/such] }, when: "ansible_system == 'Linux'" }
    - template: { src: "{{ part.lstrip('/') }}.j2", dest: "{{ out }}/part" }
      when: ansible_selinux and ansible_selinux.status != 'other'
    - lineinfile: { path: "{{ out }}/edited", insertafter: 'ht{2}p {', regexp: '^\{ ?on', line: "{on" }
    - get_url: { url: "file://ROOT/files/hello", dest: "{{ out }}/fetched", checksum: "{{ sum }}", mode: "0640" }
    - copy:
        dest: "{{ out }}/values"
        content: |
          {{ getent_passwd.root }} {{ ansible_facts.getent_group }} {{ started.stdout }}
          {{ chosen }} {{ query('first_found', ['other.yml'], errors='ignore') }}
          {{ ansible_env.PATH }} {{ ansible_selinux.status == 'enabled' }}
          {{ ansible_user_uid + 1 }} {{ ansible_user_gid }} {{ ansible_user_shell }} {{ ansible_user_gecos }}
          {{ ansible_lo.ipv4.netmask }} {{ ansible_eth99 is defined }} {{ ansible_lo.ipv4 is defined }}
          {{ ansible_eth99.ipv4.address | default('none') }} {{ hostvars[groups.all[0]].ansible_lo.ipv4.address }}
          {{ ansible_default_ipv4.network | default('none') }} {{ ansible_default_ipv4.macaddress | default('none') }}
          {{ lookup('template', 'part.j2') }} {{ 'http://a:81/b' | urlsplit('port') }}
      notify: mark
"#;

const UNEDITED: &str = "http {\n}\n";

const LOOK: &str = "
- { stat: 'path={{ item }}', loop: '{{ paths }}', register: looked }
- template: src=facts.j2 dest={{ out }}/facts";

const FACTS: &str = "{{ ansible_lo.ipv4 | dictsort }} {{ ansible_lo.mtu }} {{ ansible_lo.macaddress is defined }}
{{ ansible_eth99 is defined }} {{ ansible_eth99.ipv4.address | default('none') }}
{% for host in groups.all %}{{ hostvars[host]['ansible_' + device].ipv4.address }}{% endfor %}
{{ looked.results[0].stat.exists }} {{ looked.results[1].stat.exists }}
{{ ['b', 'a'] | map('extract', ports, 'n') | list }} {{ 'a' | extract(ports, ['n']) }} {{ 1 | extract([4, 5]) }}
{{ 'c' | extract(ports, 'n') | default('none') }}
{{ ['a', 'b/', 'c', ''] | path_join }} {{ ['a', '/b', 'c'] | path_join }} {{ 'a' | path_join }}
{% for url in ['HTTPS://u:p@w@Example.org:8443/a/../b?x=1#y?', 'http://[::1]:80', 'a/b:c', 'db:5432', '//h:', 'x://u@h?/'] %}
{{ url | urlsplit }} {{ url | urlsplit('hostname') }}
{% endfor %}
";

fn site() -> Project {
    project(&[
        ("site.yml", SITE),
        ("hosts", HOSTS),
        ("look.yml", LOOK),
        ("vars/Linux.yml", "chosen: linux"),
        ("vars/other.yml", "chosen: other"),
        ("templates/facts.j2", FACTS),
        ("templates/part.j2", "{% for name in ports | sort %}{{ name }}\\{% endfor %} ${{ device }}\n"),
        ("roles/marks/tasks/main.yml", "[]"),
        ("roles/marks/handlers/main.yml", "- import_tasks: mark.yml"),
        ("roles/marks/tasks/mark.yml", "- { name: mark, shell: 'echo marked >{{ out }}/mark' }"),
        ("files/hello", "hello\n"),
        ("out/edited", UNEDITED),
    ])
}

fn described(project: &Project) -> String {
    let describe = |name: &str| {
        let path = format!("out/{name}");
        format!("{name} {:o}\n{}", fs::metadata(project.path(&path)).unwrap().permissions().mode(), project.read(&path))
    };
    ["edited", "facts", "fetched", "mark", "part", "values"].map(describe).concat()
}

#[test]
fn facts_lookups_and_downloads_give_what_ansible_gives() {
    let (Some(ansible), Some(_), Some(_)) = (program("ansible-playbook"), program("ip"), program("curl")) else {
        return;
    };
    // One folder for both, since the home folder shows in the results.
    let project = site();
    play(&ansible, &project, "site.yml -i hosts");
    let expected = described(&project);
    assert!(expected.contains("255.0.0.0 False True"), "{expected}");
    project.ok("import ansible site.yml").says("(100%)");
    project.write("out/fetched", "changed").write("out/edited", UNEDITED);
    ["out/facts", "out/mark", "out/part", "out/values"]
        .iter()
        .for_each(|path| fs::remove_file(project.path(path)).unwrap());
    project.apply();
    assert_same(&expected, &described(&project));
    project.assert_converged();
}

fn imported(tasks: &[&str]) -> Project {
    let site = format!("- hosts: all\n  gather_facts: no\n  tasks:\n    - {}", tasks.join("\n    - "));
    let project = project(&[("site.yml", &site), ("hosts", HOSTS), ("files/hello", "hello\n")]);
    project.ok("import ansible site.yml").says("(100%)");
    project
}

#[test]
fn what_stops_ansible_stops_the_apply() {
    let zeros = "0".repeat(40);
    for (task, message) in [
        ("{ stat: path=ROOT/none, register: seen, failed_when: not seen.stat.exists }", "`failed_when` holds"),
        ("getent: database=passwd key=no-such-user", "no-such-user"),
        (&format!("get_url: url=file://ROOT/files/hello dest=ROOT/got checksum=sha1:{zeros}"), "not have the checksum"),
    ] {
        let project = imported(&[task, "copy: content=x dest=ROOT/after"]);
        project.run("apply --yes").exits(1).says(message);
        assert!(!project.exists("after") && !project.exists("got"), "{task}");
    }
}

#[test]
fn a_system_folder_takes_the_file_and_a_wait_for_nothing_sleeps() {
    let project = imported(&["copy: src=hello dest=/usr/local/bin", "wait_for: timeout=2 delay=1"]);
    let written = project.read("lectern.yaml");
    assert!(written.contains("path: /usr/local/bin/hello") && written.contains("sleep ${{ 1 + 2 }}"), "{written}");
}

fn with_programs(project: Project, programs: &[(&str, &str)]) -> Project {
    for (name, script) in programs {
        let path = format!("bin/{name}");
        project.write(&path, script.replace("ROOT", &project.root().display().to_string()));
        fs::set_permissions(project.path(path), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let path = format!("{}:{}", project.path("bin").display(), std::env::var("PATH").unwrap());
    project.env("PATH", path)
}

#[test]
fn an_rpm_file_is_installed_once_and_its_signature_is_checked() {
    let project = imported(&["dnf: name=/a.rpm", "yum: name=/b.rpm disable_gpg_check=yes"]);
    let rpm = "#!/bin/sh\nfor file; do :; done\ngrep -qs \"$file\" ROOT/calls && echo 'package is already installed'";
    let project = with_programs(project, &[("dnf", "#!/bin/sh\necho \"$*\" >>ROOT/calls"), ("rpm", rpm)]);
    project.apply();
    assert_eq!(
        project.read("calls"),
        "install -y --setopt=localpkg_gpgcheck=1 /a.rpm\ninstall -y --setopt=localpkg_gpgcheck=0 --nogpgcheck /b.rpm\n"
    );
    project.assert_converged();
}

/// Keeps its packages in a file. `tools` is a group.
const PACMAN: &str = r#"#!/bin/sh
verb=$1; while [ $# -gt 0 ] && [ "$1" != -- ]; do shift; done; [ $# = 0 ] || shift
case $verb in
  -Sgq) [ "$1" = tools ] && printf 'awl\nsaw\n' ;;
  -Qq) cat ROOT/installed ;;
  -T) ! printf '%s\n' "$@" | grep -vxFf ROOT/installed || exit 127 ;;
  -S) printf '%s\n' "$@" >>ROOT/installed ;;
  -R) for name; do grep -qx "$name" ROOT/installed && sed -i "/^$name$/d" ROOT/installed || exit 1; done ;;
esac
"#;

#[test]
fn pacman_changes_only_the_packages_that_differ() {
    let project = imported(&["pacman: name=kept,tools,new", "pacman: { name: [old, never], state: absent }"]);
    let project = with_programs(project, &[("pacman", PACMAN)]);
    project.write("installed", "kept\nold\nsaw\n");
    project.apply();
    assert_eq!(project.read("installed"), "kept\nsaw\nawl\nnew\n");
    project.assert_converged();
}
