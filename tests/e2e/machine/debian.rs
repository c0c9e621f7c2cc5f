//! The disposable machine. It boots once, has no network but its own loopback, and serves one test at a time.

use std::fs;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use super::converge;
use crate::support::{Project, missing, program, repository, wait_until};

/// `deploy` may use sudo and `guest` may not.
const PREPARE: &str = r#"
    ssh-keygen -q -t ed25519 -N '' -f /root/test-key
    for user in deploy guest; do
        useradd -m -p '*' $user
        install -d -m 700 -o $user /home/$user/.ssh
        install -m 600 -o $user /root/test-key.pub /home/$user/.ssh/authorized_keys
    done
    echo 'deploy ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/deploy
    systemctl stop apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer fstrim.timer systemd-tmpfiles-clean.timer
"#;

pub struct Debian {
    /// The host's number for its first process.
    init: u32,
    /// The machine ends when this one's input closes, which is at the latest when the tests do.
    boot: Child,
}

/// A port on the host's loopback that leads to the machine's sshd.
pub struct Door {
    pub port: u16,
    connections: Arc<AtomicUsize>,
}

impl Door {
    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}

/// Use as `let Some(debian) = debian() else { return };`.
pub fn debian() -> Option<MutexGuard<'static, Debian>> {
    static MACHINE: OnceLock<Mutex<Debian>> = OnceLock::new();
    let (_, _, image) = (program("systemd-nspawn")?, program("ssh")?, image()?);
    Some(MACHINE.get_or_init(|| Mutex::new(Debian::boot(&image))).lock().unwrap_or_else(PoisonError::into_inner))
}

/// A machine for one test alone, which ends when it is dropped.
pub fn own_debian() -> Option<Debian> {
    own_debian_from(&image()?)
}

pub fn own_debian_from(image: &Path) -> Option<Debian> {
    let _ = (program("systemd-nspawn")?, program("ssh")?);
    Some(Debian::boot(image))
}

/// The machine's files, which only root can use.
pub fn image() -> Option<PathBuf> {
    let default = || PathBuf::from(std::env::var_os("HOME").unwrap_or_default()).join(".cache/lectern-test-tools");
    let image = std::env::var_os("LECTERN_TOOLS").map_or_else(default, PathBuf::from).join("machine-2");
    if !image.exists() || !output(Command::new("id").arg("-u")).starts_with("0\n") {
        return missing("root, and the image that scripts/setup.d/machine.sh builds");
    }
    Some(image)
}

#[track_caller]
pub fn output(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{command:?}\n{stdout}{}", String::from_utf8_lossy(&output.stderr));
    stdout
}

fn systemd_below(process: u32) -> Option<u32> {
    if fs::read_to_string(format!("/proc/{process}/comm")).ok()? == "systemd\n" {
        return Some(process);
    }
    let children = fs::read_to_string(format!("/proc/{process}/task/{process}/children")).ok()?;
    children.split_whitespace().find_map(|child| systemd_below(child.parse().ok()?))
}

impl Debian {
    fn boot(image: &Path) -> Self {
        let mut command = Command::new("sh");
        command.arg(repository().join("tests/e2e/machine/boot.sh")).arg(image).process_group(0);
        let boot = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let is_up = |init: &u32| Path::new(&format!("/proc/{init}/root/run/dbus/system_bus_socket")).exists();
        wait_until("the machine boots", || systemd_below(boot.id()).filter(is_up).is_some());
        let debian = Self { init: systemd_below(boot.id()).unwrap(), boot };
        for namespace in ["mnt", "net"] {
            let of = |process: &str| fs::read_link(format!("/proc/{process}/ns/{namespace}")).unwrap();
            assert_ne!(of(&debian.init.to_string()), of("self"), "the machine must not share the host's {namespace}");
        }
        // The bus has its socket before it answers, and until the boot has ended only root may log in.
        wait_until("the boot ends", || debian.holds("systemctl is-system-running --wait | grep 'running\\|degraded'"));
        debian.sh(PREPARE);
        debian
    }

    /// Finds the machine's new first process, after a reboot that has ended.
    pub fn follow_reboot(&mut self) {
        self.init = systemd_below(self.boot.id()).unwrap();
    }

    /// A command that runs its further arguments inside, as root.
    pub fn prefix(&self) -> Vec<String> {
        ["nsenter", "--all", "--target", &self.init.to_string()].map(String::from).into()
    }

    /// Runs a script that must succeed, and gives its output without the final line feed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let mut command = Command::new("nsenter");
        command.args(&self.prefix()[1..]).args(["sh", "-ec", script]).env_clear();
        output(command.env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").env("HOME", "/root")).trim_end_matches('\n').into()
    }

    pub fn holds(&self, condition: &str) -> bool {
        self.sh(&format!("if {{ {condition}\n}} >/dev/null 2>&1; then echo yes; fi")) == "yes"
    }

    pub fn door(&self) -> Door {
        self.door_through("busybox nc 127.0.0.1 22")
    }

    /// A door whose connections are the input and output of this command, inside the machine.
    pub fn door_through(&self, command: &'static str) -> Door {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let door = Door { port: listener.local_addr().unwrap().port(), connections: Arc::default() };
        let (connections, boot) = (door.connections.clone(), self.boot.id());
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                connections.fetch_add(1, Ordering::SeqCst);
                stream.set_nodelay(true).unwrap();
                // There is none while it reboots.
                let Some(init) = systemd_below(boot) else { continue };
                let mut relay = Command::new("nsenter");
                // Among the machine's processes it would be stopped by a shutdown, and then hold that up.
                relay.args(["--mount", "--net", "--target", &init.to_string()]);
                relay.args(command.split(' ')).stderr(Stdio::null());
                relay.stdin(OwnedFd::from(stream.try_clone().unwrap())).stdout(OwnedFd::from(stream));
                std::thread::spawn(move || relay.status());
            }
        });
        door
    }

    /// A project with `key`, `known_hosts` and an `ssh_config` that keeps the user's own out.
    pub fn project_with_keys(&self, yaml: &str) -> Project {
        let project = Project::new(yaml);
        project.write("key", self.sh("cat /root/test-key") + "\n");
        super::chmod(&project, "key", 0o600);
        project.write("known_hosts", format!("* {}\n", self.sh("cat /etc/ssh/ssh_host_ed25519_key.pub")));
        project.write("ssh_config", "KexAlgorithms curve25519-sha256\n");
        project
    }

    /// A project in which the machine is `box`, reached over SSH as `deploy` with sudo.
    pub fn project(&self, resources: &str) -> Project {
        self.project_behind(&self.door(), resources)
    }

    pub fn project_behind(&self, door: &Door, resources: &str) -> Project {
        let machine = login("deploy", door);
        self.project_with_keys(&format!(
            "stack: test\nmachines:\n  box: {{ {machine}, sudo: true }}\nresources:\n{resources}"
        ))
    }

    /// Every file's identity, size and times, apart from what logging in touches.
    pub fn snapshot(&self) -> String {
        self.sh("find /etc /home /opt /root /srv /usr/local /var/cache /var/lib/apt /var/lib/dpkg /var/spool \
                 -printf '%p %i %s %T@ %C@\\n' | sort")
    }

    /// Takes one resource through its life. `is_there` is a shell condition for its declared state, which `tamper`
    /// breaks, and `is_gone` one for its absence.
    #[track_caller]
    pub fn life_of(&self, project: &Project, is_there: &str, tamper: &str, is_gone: &str) {
        assert!(self.holds(is_gone));
        let before = self.snapshot();
        assert_eq!(project.actions(), ["create it@box"]);
        assert!(self.snapshot() == before, "planning changed the machine's files");
        project.apply();
        assert!(self.holds(is_there), "not created");
        let before = self.snapshot();
        project.ok("apply --yes").says("No changes");
        assert!(self.snapshot() == before, "an apply with nothing to do changed the machine's files");

        self.sh(tamper);
        assert!(!self.holds(is_there));
        project.run("drift").exits(2).says("it@box");
        project.apply();
        assert!(self.holds(is_there), "not repaired");

        let declared = project.read("lectern.yaml");
        project.edit("lectern.yaml", "with: {", "with: { state: absent,");
        converge(project);
        assert!(self.holds(is_gone), "not absent");
        project.write("lectern.yaml", declared).apply();
        assert!(self.holds(is_there), "not created again");
        project.ok("destroy --yes");
        assert!(self.holds(is_gone), "not destroyed");
    }

    /// Runs one of the lexicon's read commands as root, with arguments that no kind would give it.
    pub fn misuse_read(&self, name: &str, arguments: &[&str]) -> std::process::Output {
        static COMMANDS: OnceLock<serde_json::Value> = OnceLock::new();
        let show =
            || Project::empty().ok("lexicon show machine --json").json()["manifest"]["access"]["commands"].take();
        let template = &COMMANDS.get_or_init(show)[name];
        assert_eq!(template["access"], "read");
        let mut command = Command::new("nsenter");
        command
            .args(&self.prefix()[1..])
            .args(["sh", "-c", template["args"][1].as_str().unwrap(), "--"])
            .args(arguments);
        command.env_clear().env("PATH", "/usr/local/bin:/usr/sbin:/usr/bin").env("HOME", "/root");
        command.envs(template["env"]["LECTERN_PROGRAM"].as_str().map(|program| ("LECTERN_PROGRAM", program)));
        command.stdin(Stdio::null()).output().unwrap()
    }

    /// A project of one resource, `it`.
    pub fn declare(&self, kind: &str, with: &str) -> Project {
        self.project(&format!("  it: {{ kind: machine.{kind}, machine: box, with: {{ {with} }} }}\n"))
    }
}

/// The keys of a machine that is reached through `door`.
pub fn login(user: &str, door: &Door) -> String {
    format!("ssh: {user}@127.0.0.1, port: {}, key: key, known_hosts: known_hosts, ssh_config: ssh_config", door.port)
}
