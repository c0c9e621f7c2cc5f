//! The modules that write, edit and look for files, compared with real Ansible on this machine.

use std::collections::BTreeSet;
use std::process::Command;

use super::{assert_same, play, project};
use crate::sandbox::mock::{self, Answer, Mock, Received};
use crate::support::{Project, program};

const HOSTS: &str = "box ansible_connection=local\n";

fn sh(project: &Project, script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).current_dir(project.root()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Runs the playbook both ways on what `prepare` makes in `out`, and gives the import and what both left there.
pub(super) fn compared(files: &[(&str, &str)], prepare: &str) -> Option<(Project, String)> {
    let (ansible, _curl) = program("ansible-playbook").zip(program("curl"))?;
    let project = project(&[files, &[("hosts", HOSTS)]].concat());
    let prepare = format!("rm -rf out; mkdir out; cd out; {prepare}");
    let describe = "cd out; find . -name .git -prune -o -print | LC_ALL=C sort | while read -r path; do
        stat -c '%n %a' \"$path\"; test ! -f \"$path\" || cat \"$path\"; done";
    sh(&project, &prepare);
    play(&ansible, &project, "site.yml -i hosts");
    let expected = sh(&project, describe);
    sh(&project, &prepare);
    project.ok("import ansible site.yml").says("(100%)");
    project.apply();
    assert_same(&expected, &sh(&project, describe));
    Some((project, expected))
}

fn imported(tasks: &[&str]) -> (Project, String) {
    let site = format!("- hosts: all\n  gather_facts: no\n  tasks:\n    - {}", tasks.join("\n    - "));
    let project = project(&[("site.yml", &site), ("hosts", HOSTS), ("files/hello", "hello\n")]);
    let notes = project.ok("import ansible site.yml --json").json()["notes"].to_string();
    (project, notes)
}

const SHARED_PATHS: &str = r#"
- hosts: all
  gather_facts: no
  vars: &vars { out: ROOT/out, rules: [{ name: a, delete: true }, { name: b }], both: [hello, other] }
  roles: [twice]
- hosts: all
  gather_facts: no
  vars: *vars
  roles: [twice]
  tasks:
    - { copy: "src=hello dest={{ out }}/hello" }
    - { copy: "src={{ item }} dest={{ out }}/{{ item }}", loop: "{{ both }}" }
    - { copy: "content=seed dest={{ out }}/hello force=no" }
    - { file: "path={{ item }} state=directory", loop: ["{{ out }}/d", "{{ out }}/d"] }
    - { copy: "src=other dest={{ out }}/d", register: copied }
    - file: path={{ out }}/{{ item.name | center(1) }}.rule state=absent
      loop: "{{ rules }}"
      when: item.delete is defined and item.delete
    - copy: content=rule dest={{ out }}/{{ item.name | center(1) }}.rule
      loop: "{{ rules }}"
      when: item.delete is undefined or not item.delete
    - { stat: "path={{ out }}/hello", register: seen }
    - { copy: "content=small dest={{ out }}/size", when: "seen.stat.size < 7" }
    - { copy: "content=large dest={{ out }}/size", when: "seen.stat.size >= 7" }
    - file: path={{ out }}/tree state=directory mode=0750
    - copy: src=folder/ dest={{ out }}/tree
    - file: path={{ out }}/clone state=directory mode=0750
    - git: repo={{ out }}/origin dest={{ out }}/clone
    - { get_url: "url=file://ROOT/files/conf dest={{ out }}/", register: fetched }
    - lineinfile: path={{ out }}/conf line=b
    - copy: content="{{ copied.dest }} {{ fetched.dest }}" dest={{ out }}/results
"#;

#[test]
fn tasks_that_share_a_path_leave_what_ansible_leaves() {
    let role = "- { template: 'src=t.j2 dest={{ out }}/twice', when: wanted }\n- lineinfile: path={{ out }}/lines line={{ word }}";
    let files = [
        ("site.yml", SHARED_PATHS),
        ("roles/twice/tasks/main.yml", role),
        ("roles/twice/defaults/main.yml", "word: one\nwanted: true"),
        ("roles/twice/templates/t.j2", "{{ word }}\n"),
        ("files/hello", "hello\n"),
        ("files/other", "other\n"),
        ("files/conf", "a\n"),
        ("files/folder/f", "f\n"),
    ];
    let prepare = "touch a.rule lines; git init -q origin; cd origin; echo 1 >f; git add f
        git -c user.name=a -c user.email=a@example.com commit -qm one";
    let Some((project, left)) = compared(&files, prepare) else { return };
    assert!(left.contains("./clone 750\n./clone/f") && left.contains("./conf 644\na\nb\n"), "{left}");
    project.assert_converged();
    project.edit("roles/twice/templates/t.j2", "word }}", "word }}!").apply();
    assert_eq!(project.read("out/twice"), "one!\n");
    // The second use of the role takes over once the first is turned off.
    sh(&project, "rm out/twice");
    project.edit("modules/twice.yaml", "default: true", "default: false").apply();
    assert_eq!(project.read("out/twice"), "one!\n");
}

#[test]
fn tasks_that_would_undo_each_other_are_listed() {
    let sum = format!("checksum=sha256:{}", "0".repeat(64));
    for (tasks, reason) in [
        (["copy: content=a dest=ROOT/f", "copy: content=b dest=ROOT/f"], "manages the same path"),
        (["copy: content=a dest=ROOT/f force=no", "copy: content=a dest=ROOT/f"], "manages the same path"),
        (["copy: content=a dest=ROOT/f mode=0600", "copy: content=a dest=ROOT/f"], "manages the same path"),
        (["copy: content=a dest=ROOT/f", "lineinfile: path=ROOT/f line=b"], "decides all of this file"),
        ([&format!("get_url: url=file:///a dest=ROOT/f {sum}"), "lineinfile: path=ROOT/f line=b"], "decides all"),
        (["lineinfile: path=ROOT/f regexp=a line=a1", "lineinfile: path=ROOT/f regexp=a line=a2"], "the same part"),
        (["file: path=ROOT/f state=directory", "file: path=ROOT/f mode=g=u"], "symbolic `mode`"),
    ] {
        let (_, notes) = imported(&tasks);
        assert!(notes.contains("site.yml:5: not converted") && notes.contains(reason), "{notes}");
    }
}

#[test]
fn a_file_that_may_be_gone_again_is_not_taken_for_written() {
    for between in ["command: mv ROOT/d/f ROOT/g", "file: path=ROOT/d state=absent", "file: path=ROOT/d/f mode=0600"] {
        let (_, notes) = imported(&["copy: content=a dest=ROOT/d/f", between, "copy: content=a dest=ROOT/d/f"]);
        assert!(notes.contains("site.yml:6: not converted") && notes.contains("site.yml:5 may change it"), "{notes}");
    }
}

const EDITS: &str = r##"
- hosts: all
  gather_facts: no
  vars: { out: ROOT/out, shared: "u=rwX,g=rwXs,o=rX", algorithm: SHA1 }
  tasks:
    - file: path={{ out }}/made state=directory mode=u=rwX,g=rwXs,o=rx
    - file: path={{ out }}/modes/a mode={{ shared }} recurse=yes
    - file: { path: "{{ out }}/modes/{{ item.0 }}", mode: "{{ item.1 }}" }
      loop: [[b, og-rwx], [c, a-s], [d, "g=rx"], [e, "0750"], [f, "+x"], [g, "a+X,u-w+s"]]
    - { file: "path={{ out }}/none mode=a-s", failed_when: false }
    - copy: content=x dest={{ out }}/program mode=u+x,o-r
    - lineinfile: path={{ out }}/edited line=top insertbefore=BOF
    - lineinfile: path={{ out }}/edited line=after insertafter=^x firstmatch=yes
    - lineinfile: path={{ out }}/edited line=y2 regexp=^y firstmatch=yes
    - lineinfile: path={{ out }}/edited line=end insertbefore=EOF
    - blockinfile: { path: "{{ out }}/edited", block: b, insertbefore: BOF, marker: "#{mark}", marker_end: FIN }
    - assemble: { src: "{{ out }}/parts", dest: "{{ out }}/whole", delimiter: '--', ignore_hidden: true, regexp: '^(?!no)', mode: "0640" }
    - get_url: { url: "file://ROOT/files/hello", dest: "{{ out }}/listed", checksum: "sha1:file://ROOT/files/sums" }
    - get_url: { url: "file://ROOT/files/hello", dest: "{{ out }}/plain", checksum: "{{ nothing | default(omit) }}" }
    - { find: { paths: "{{ out }}/parts,{{ out }}/none,{{ out }}/modes", patterns: '(?!1)\w$', use_regex: true, recurse: true, depth: 1 }, register: named }
    - { find: { paths: ["{{ out }}/parts"], contains: 'o\w+', hidden: true, excludes: 'no*' }, register: holding }
    - { find: { paths: "{{ out }}/parts", age: 1d, size: -3 }, register: old, failed_when: old.matched != 1 }
    - { find: { paths: "{{ playbook_dir }}/parts", patterns: "*.j2" }, delegate_to: localhost, register: own }
    - { template: "src={{ item }} dest={{ out }}/{{ item | basename }}", loop: "{{ own.files | map(attribute='path') | sort }}" }
    - getent: database=services key=ssh
    - { stat: path=~daemon/none, register: home, until: not home.stat.exists }
    - { stat: "path=~{{ item }}", loop: [daemon, sys], register: homes }
    - { stat: path=~sys/null, register: device }
    - { script: "run.sh {{ out }}/ran 'a b'", args: { creates: "{{ out }}/ran" } }
    - copy:
        dest: "{{ out }}/values"
        content: |
          {{ (named.files + holding.files + old.files) | map(attribute='path') | sort }}
          {{ getent_services }} {{ home.stat.exists }} {{ homes.results[1].stat.path }} {{ device.stat.path }}
"##;

#[test]
fn modes_edits_and_searches_give_what_ansible_gives() {
    let files = [
        ("site.yml", EDITS),
        ("files/hello", "hello\n"),
        ("files/sums", "0000  other\nf572d396fae9206628714fb2ce00f72e94f2258f *./hello\n"),
        ("files/run.sh", "#!/bin/sh\necho \"it's $2 ${0##*/}\" >\"$1\"\n"),
        ("parts/own.j2", "{{ algorithm }}\n"),
    ];
    let prepare = "mkdir -p parts modes/a/sub modes/d modes/e; printf 'x\\ny\\nx\\ny\\n' >edited
        cd parts; printf one >1; echo two >2; echo on >.3; echo off >no; touch -d '2 days ago' 1 2
        cd ../modes; touch a/data a/run b c f g; chmod 700 a/run; chmod 6755 c; chmod 2775 d e";
    let Some((project, left)) = compared(&files, prepare) else { return };
    assert!(left.contains("a/run 2775") && left.contains("modes/d 755") && left.contains("one\n--\ntwo\n"), "{left}");
    project.assert_converged();
    sh(&project, "chmod g-w out/modes/a/data; echo three >out/parts/9.x; echo other >out/listed");
    project.apply();
    assert_eq!(sh(&project, "stat -c %a out/modes/a/data; tail -qn 1 out/whole out/listed"), "2664\nthree\nhello\n");
}

#[test]
fn a_guard_that_cannot_tell_is_not_taken_for_done() {
    for (task, message) in [
        ("file: path=ROOT/files/hello owner=no-such-user", "no-such-user"),
        ("copy: content=x dest=~no-such-user/x", "there is no user no-such-user"),
        ("assemble: src=ROOT/none dest=ROOT/files/hello", "could not be run"),
        ("find: paths=ROOT/files contains=(", "grep"),
        ("{ stat: path=ROOT/none, register: it, until: it.stat.exists, retries: 1, delay: 0 }", "none"),
    ] {
        let (project, notes) = imported(&[task, "copy: content=x dest=ROOT/after"]);
        assert!(!notes.contains("not converted"), "{notes}");
        project.run("apply --yes").exits(1).says(message);
        assert!(!project.exists("after") && project.read("files/hello") == "hello\n", "{task}");
    }
}

#[test]
fn a_temporary_folder_is_made_used_and_removed_on_every_apply() {
    let (project, _) = imported(&[
        "{ tempfile: state=directory path=ROOT/scratch suffix=.d, register: made }",
        "{ copy: 'src=hello dest={{ made.path }}/hello' }",
        "shell: cat {{ made.path }}/hello >>ROOT/log",
        "file: path={{ made.path }} state=absent",
    ]);
    project.write("scratch/other", "");
    project.apply();
    project.apply();
    assert_eq!(sh(&project, "cat log; ls scratch"), "hello\nhello\nother\n");
}

const REQUESTS: &str = r#"
- hosts: all
  gather_facts: no
  vars: { api: URL, text: "@a \"b\"\\\nurl = c" }
  handlers:
    - { name: never, raw: touch ROOT/notified }
  tasks:
    - uri: { url: "{{ api }}/a", method: POST, body_format: json, body: { n: 1 }, status_code: [200, 201] }
      register: made
      notify: never
    - uri: { url: "{{ api }}/b", method: put, body: "{{ text }}", user: u, password: 'p"w', force_basic_auth: yes }
    - uri: { url: "{{ api }}/c", method: POST, body_format: form-urlencoded, body: { q: a b&c }, headers: { X-Own: 1 } }
    - { uri: { url: "{{ api }}/gone", method: DELETE }, register: gone, ignore_errors: true }
    - uri: { url: "{{ api }}/skipped", method: POST, creates: ROOT/hosts }
    - copy: content="{{ made.status }} {{ made.json.id }} {{ gone.status }} {{ gone.failed }}" dest=ROOT/values
"#;

#[test]
fn a_request_is_sent_as_ansible_sends_it_and_never_by_a_plan() {
    let (Some(ansible), Some(_)) = (program("ansible-playbook"), program("curl")) else { return };
    let server = Mock::new(|request, _| match request.line.ends_with("gone") {
        true => mock::status(404, ""),
        false => Answer::Reply(200, "content-type: application/json\n".into(), r#"{"id": 7}"#.into()),
    });
    let sent = |skipped: usize| -> String {
        let is_compared =
            |line: &&str| ["content-type", "authorization", "x-own"].iter().any(|it| line.starts_with(it));
        let describe = |it: &Received| {
            format!("{} {:?} {}\n", it.line, BTreeSet::from_iter(it.headers.lines().filter(is_compared)), it.body)
        };
        server.requests().iter().skip(skipped).map(describe).collect()
    };
    let project = project(&[("site.yml", &REQUESTS.replace("URL", &server.url())), ("hosts", HOSTS)]);
    play(&ansible, &project, "site.yml -i hosts");
    let expected = sent(0) + &project.read("values");
    project.write("values", "").ok("import ansible site.yml").says("(100%)");
    project.run("plan");
    assert_eq!(server.requests().len(), 4);
    project.apply();
    assert_same(&expected, &(sent(4) + &project.read("values")));
    assert!(!project.exists("notified"));
}
