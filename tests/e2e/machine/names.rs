//! Odd names and content stay data, whatever carries them.

use serde_json::{Value as Json, json};

use super::converge;
use super::debian::{Debian, debian, login};

const NAMES: &[&str] = &[
    "a b",
    "it's \"so\"",
    "new\nline",
    "$(touch pwned)",
    "`touch pwned`;",
    "-rf",
    "*",
    "back\\slash%s",
    "é\r",
    "end\n",
];

fn round_trip(debian: &Debian, machine: &str, top: &str, seen_at: &str) {
    let mut resources = serde_json::Map::new();
    for (i, name) in NAMES.iter().enumerate() {
        let line = name.replace(['\n', '\r'], " ");
        let kinds: [(&str, Json); 5] = [
            ("file", json!({"path": format!("{top}/f/{name}"), "content": name, "mode": "0640"})),
            ("directory", json!({"path": format!("{top}/d/{name}")})),
            ("symlink", json!({"path": format!("{top}/s/{name}"), "target": name})),
            ("line", json!({"path": format!("{top}/e/{name}"), "line": line})),
            ("block", json!({"path": format!("{top}/e/{name}"), "content": format!("in {line}"), "before": "."})),
        ];
        for (kind, with) in kinds {
            resources.insert(
                format!("{kind}{i}"),
                json!({"kind": format!("machine.{kind}"), "machine": "box", "with": with}),
            );
        }
    }
    let tree = json!({"source": "src", "path": format!("{top}/t"), "purge": true});
    resources.insert("tree".into(), json!({"kind": "machine.tree", "machine": "box", "with": tree}));
    let project = debian
        .project_with_keys(&format!("stack: test\nmachines:\n  box: {{ {machine} }}\nresources: {}", json!(resources)));
    NAMES.iter().for_each(|name| _ = project.write(format!("src/{name}"), b"\xff\0\xfe"));
    debian.sh(&format!("mkdir -p {seen_at}/t/stray; chmod -R 777 {seen_at}"));
    converge(&project);

    for name in NAMES {
        let quoted = shell_words::quote(name);
        let script =
            format!("cd {seen_at}; test -d d/{quoted}; cat f/{quoted}; readlink -n s/{quoted}; od -An -tx1 t/{quoted}");
        assert_eq!(debian.sh(&script), format!("{name}{name} ff 00 fe"));
        assert_eq!(
            debian.sh(&format!(
                "grep -v '^#' <{seen_at}/e/{quoted} | grep -cF -- {}",
                shell_words::quote(&name.replace(['\n', '\r'], " "))
            )),
            "2"
        );
    }
    assert_eq!(
        debian.sh("find /home /opt /root /tmp -name pwned -o -name stray -path '*/t/*'; ls /pwned 2>/dev/null || :"),
        ""
    );
    project.ok("destroy --yes");
    assert_eq!(debian.sh(&format!("find {seen_at} ! -type d -size +0")), "");
}

#[test]
fn over_ssh_with_sudo() {
    let Some(debian) = debian() else { return };
    round_trip(&debian, &format!("{}, sudo: true", login("deploy", &debian.door())), "/opt/odd", "/opt/odd");
}

#[test]
fn in_a_container_with_nothing_but_busybox() {
    let Some(debian) = debian() else { return };
    debian.sh(
        "mkdir -p /opt/bb/bin /opt/bb/dev; cd /opt/bb; mkdir -m 1777 tmp
         cp --parents $(ldd /bin/busybox | grep -o '/[^ ]*') .; cp /bin/busybox bin; chroot . /bin/busybox --install -s /bin
         touch dev/null; mount --bind /dev/null dev/null",
    );
    let command = [debian.prefix(), ["/usr/sbin/chroot", "/opt/bb"].map(String::from).into()].concat();
    let machine = format!("container: {{ command: {} }}", json!(command));
    round_trip(&debian, &machine, "/odd", "/opt/bb/odd");

    let project = debian.project_with_keys(&format!(
        "stack: test\nmachines:\n  box: {{ {machine} }}\nresources:
  p: {{ kind: machine.package, machine: box, with: {{ name: nginx, state: absent }} }}
  s: {{ kind: machine.service, machine: box, with: {{ name: nginx, running: false }} }}"
    ));
    project
        .run("apply --yes")
        .exits(1)
        .says("no package manager")
        .says("zypper is not supported")
        .says("systemd is not running");
}
