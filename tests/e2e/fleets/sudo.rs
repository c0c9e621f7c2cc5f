//! `sudo_password`.

use std::process::Command;

use crate::machine::debian::{Debian, debian, login, output};
use crate::support::{Project, Run, wait_until};

const PASSWORD: &str = r#"c0rrect 'horse" $HOME\n %s"#;
const SECRET: &str = "sudo: true, sudo_password: '${{ secrets.sudo }}'";

/// Makes a user whom sudo asks for a password.
fn add_asked_user(debian: &Debian, user: &str) {
    let password = shell_words::quote(PASSWORD);
    debian.sh(&format!(
        "useradd -m {user}; printf '%s:%s\n' {user} {password} | chpasswd
         install -d -m 700 -o {user} /home/{user}/.ssh
         install -m 600 -o {user} /root/test-key.pub /home/{user}/.ssh/authorized_keys
         echo '{user} ALL=(ALL) ALL' >/etc/sudoers.d/{user}"
    ));
}

fn project(debian: &Debian, machines: &str, resources: &str) -> Project {
    let yaml =
        format!("stack: test\nsecrets: {{ sudo: {{ env: SUDO }} }}\nmachines:\n{machines}resources:\n{resources}");
    debian.project_with_keys(&yaml).env("SUDO", PASSWORD)
}

#[test]
fn the_password_reaches_sudo_and_nothing_else() {
    let Some(debian) = debian() else { return };
    add_asked_user(&debian, "asked");
    let (door, prefix) = (debian.door(), debian.prefix().join(", "));
    let machines = format!(
        "  ssh: {{ {}, {SECRET} }}
  inside: {{ container: {{ command: [{prefix}, setpriv, --reuid=asked, --regid=asked, --init-groups] }}, {SECRET} }}
  unasked: {{ {}, {SECRET} }}\n",
        login("asked", &door),
        login("deploy", &door),
    );
    let project = project(
        &debian,
        &machines,
        r#"
  f: { kind: machine.file, machine: [ssh, inside, unasked], with: { path: '/root/asked/${{ machine.name }}', content: "first\nsecond\n" } }
  look:
    kind: machine.task
    machine: [ssh, inside, unasked]
    depends_on: [f]
    with: { command: 'cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ $(find /tmp/.lectern.* -type f) >/root/asked/seen-${{ machine.name }} || true' }
"#,
    );
    project.ok("apply --yes -vv --json").never_says("c0rrect");
    for name in ["ssh", "inside", "unasked"] {
        assert_eq!(debian.sh(&format!("cat /root/asked/{name}")), "first\nsecond");
        assert!(debian.holds(&format!("cd /root/asked; grep -a sudo seen-{name} && ! grep -a c0rrect seen-{name}")));
    }
    project.ok("exec -m ssh --no-sudo --yes -- '! sudo -n true && id -un'").says("  asked\n");
    project.ok("exec -m ssh --yes -- id -un").says("  root\n");
    project.ok("destroy --yes");
    assert!(debian.holds("test ! -e /root/asked/ssh"));
}

#[test]
fn a_wrong_password_is_tried_once_and_named() {
    let Some(debian) = debian() else { return };
    add_asked_user(&debian, "mistaken");
    debian.sh("echo 'Defaults:mistaken logfile=/var/log/mistaken, loglinelen=0' >>/etc/sudoers.d/mistaken");
    let machine = format!("  box: {{ {}, {SECRET} }}\n", login("mistaken", &debian.door()));
    let project = project(
        &debian,
        &machine,
        "
  f: { kind: machine.file, machine: box, with: { path: /root/mistaken, content: x } }
  t: { kind: machine.task, machine: box, with: { command: touch /root/mistaken, unless: 'false' } }\n",
    );
    let project = project.env("SUDO", "not-the-0ne");
    project
        .run("apply --yes")
        .exits(1)
        .says("cannot use sudo on machine `box`: the password is wrong")
        .never_says("not-the-0ne");
    assert!(debian.holds("test ! -e /root/mistaken"));
    assert_eq!(debian.sh("grep -c 'incorrect password' /var/log/mistaken"), "1");
    debian.sh("chage -d 0 mistaken");
    let prefix = format!(
        "container: {{ command: [{}, setpriv, --reuid=mistaken, --regid=mistaken, --init-groups] }}",
        debian.prefix().join(", ")
    );
    let expired = self::project(&debian, &format!("  box: {{ {prefix}, {SECRET} }}\n"), "");
    expired.run("exec -m box --yes -- true").exits(1).says("password or account has expired");
    debian.sh("chage -d 20000 mistaken");
    project.edit("lectern.yaml", SECRET, "sudo: true").run("plan").exits(1).says("set the machine's `sudo_password`");
}

#[test]
fn an_interrupt_reaches_a_command_that_runs_as_root() {
    let Some(debian) = debian() else { return };
    add_asked_user(&debian, "hasty");
    let machine = format!("  box: {{ {}, {SECRET} }}\n", login("hasty", &debian.door()));
    let project = project(
        &debian,
        &machine,
        "  t: { kind: machine.task, machine: box, with: { command: 'touch /root/hasty; sleep 4321' } }\n",
    );
    let run = project.command("apply --yes").spawn().unwrap();
    wait_until("the task runs", || debian.holds("grep -a -l '^sleep.4321' /proc/[0-9]*/cmdline | grep ."));
    output(Command::new("kill").args(["-INT", &run.id().to_string()]));
    assert_eq!(run.wait_with_output().unwrap().status.code(), Some(1));
    assert!(!debian.holds("grep -a -l '^sleep.4321' /proc/[0-9]*/cmdline | grep ."));
}

#[test]
#[ignore = "compiles the lexicon again inside the machine"]
fn the_password_serves_on_the_machine_that_lectern_runs_on() {
    let Some(debian) = debian() else { return };
    add_asked_user(&debian, "resident");
    let yaml = format!(
        "stack: test\nsecrets: {{ sudo: {{ file: password }} }}\nmachines: {{ local: {{ {SECRET} }} }}
resources: {{ f: {{ kind: machine.file, with: {{ path: /root/resident, content: text }} }} }}"
    );
    let [yaml, password] = [&yaml, PASSWORD].map(shell_words::quote);
    debian.sh(&format!("cd /home/resident; printf %s {yaml} >lectern.yaml; printf %s {password} >password"));
    // The binary comes in as standard input, so that it need not be copied.
    let script = "cd; exec 9<&0 </dev/null; exec /proc/self/fd/9 apply --yes";
    let mut command = Command::new("nsenter");
    command.args(&debian.prefix()[1..]).args(["setpriv", "--reuid=resident", "--regid=resident", "--init-groups"]);
    command.args(["sh", "-c", script]).env_clear().env("PATH", "/usr/bin:/bin").env("HOME", "/home/resident");
    let binary = std::fs::File::open(env!("CARGO_BIN_EXE_lectern")).unwrap();
    Run::from(command.stdin(binary).output().unwrap()).exits(0);
    assert_eq!(debian.sh("stat -c %U /root/resident; cat /root/resident"), "root\ntext");
}

/// The real sudo of this machine is left alone. The stand-in accepts the password that is in the file `accepted`.
#[test]
fn a_password_that_stops_working_is_not_taken_for_a_commands_failure() {
    let project = Project::new(&format!(
        "stack: test
secrets: {{ sudo: {{ env: SUDO }} }}
machines: {{ local: {{ {SECRET} }} }}
resources:
  change: {{ kind: machine.task, with: {{ command: 'echo $AS >who; echo other >accepted' }} }}
  later: {{ kind: machine.task, depends_on: [change], with: {{ command: touch later }} }}\n"
    ));
    let sudo = r#"#!/bin/sh
IFS= read -r given
[ "$given" = "$(cat accepted)" ] || { echo 'sudo: 1 incorrect password attempt' >&2; exit 1; }
until [ "$1" = -- ]; do shift; done; shift
AS=root exec "$@"
"#;
    project.write("accepted", PASSWORD).write("script", sudo);
    output(Command::new("install").arg("-D").args(["script", "bin/sudo"].map(|it| project.path(it))));
    let path = format!("{}:/usr/bin:/bin", project.path("bin").display());
    let project = project.env("SUDO", PASSWORD).env("PATH", path);
    project.run("apply --yes").exits(1).says("the password is wrong");
    assert_eq!(project.read("who"), "root\n");
    assert!(!project.exists("later"));
}

#[test]
fn a_password_has_to_be_a_secret_of_one_line() {
    let with = |value: &str| {
        let machines = format!("machines: {{ local: {{ sudo_password: '{value}' }} }}");
        let resources = "resources: { f: { kind: machine.file, with: { path: f, content: x } } }";
        Project::new(&format!("stack: test\nsecrets: {{ sudo: {{ env: SUDO }} }}\n{machines}\n{resources}\n"))
    };
    with("hunter2").run("validate").exits(1).says("at lectern.yaml:3 is no secret").never_says("hunter2");
    with("${{ secrets.sudo }}").ok("validate");
    with("${{ secrets.sudo }}").run("plan").exits(1).says("cannot read the secret `sudo`");
    with(r#"${{ secrets.sudo | default("") }}"#).ok("plan");
    with("${{ secrets.sudo }}").env("SUDO", "one\ntwo").run("plan").exits(1).says("must be one line");
}

/// The stand-in for `ssh` notes its environment and runs the shell here.
#[test]
fn no_connection_inherits_the_variable_behind_a_password() {
    let project = Project::new(
        "stack: test
secrets: { sudo: { env: CONTAINER_SUDO }, listed: { env: LISTED }, proxy: { env: PROXY_TOKEN } }
locals: { password: '${{ secrets.sudo }}' }
machines:
  asked: { ssh: asked.invalid, sudo_password: '${{ locals.password }}', vars: { token: '${{ secrets.proxy }}' } }
  node:
    for_each: { a: { password: '${{ secrets.listed }}' } }
    ssh: node.invalid
    sudo_password: '${{ each.value.password }}'
  plain: { ssh: plain.invalid }
  box: { container: { command: [bin/ssh] } }\n",
    );
    project.write("script", "#!/bin/sh\nenv >>inherited\nexec sh\n");
    output(Command::new("install").arg("-D").args(["script", "bin/ssh"].map(|it| project.path(it))));
    let path = format!("{}:/usr/bin:/bin", project.path("bin").display());
    let project = project.env("CONTAINER_SUDO", "c0rrect").env("LISTED", "c0rrect too").env("PATH", path);
    let project = project.env("PROXY_TOKEN", "for-the-proxy").env("CONTAINER_OTHER", "kept");
    project.ok("exec -m plain -m box --yes -- true");
    let inherited = project.read("inherited");
    let counts =
        ["c0rrect", "PROXY_TOKEN=for-the-proxy", "CONTAINER_OTHER=kept"].map(|it| inherited.matches(it).count());
    assert_eq!(counts, [0, 1, 2]);
}
