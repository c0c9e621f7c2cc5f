//! The program that leads to a machine's shell, and what its failures mean.

use std::path::Path;
use std::process::Stdio;

use tokio::process::Command;

use super::script::quote;
use crate::broker::environment::{BASIC_VARIABLES, inherited};
use crate::broker::{Broker, not_sent};
use crate::model::{Machine, Problem, Result, Ssh, Transport};

/// What container clients need to find their engine. A prefix such as `chroot` passes on all that it gets.
const CLIENT_VARIABLES: &[&str] = &[
    "DOCKER_*",
    "CONTAINER_*",
    "CONTAINERS_*",
    "CONTAINERD_*",
    "PODMAN_*",
    "INCUS_*",
    "LXD_*",
    "XDG_*",
    "KUBECONFIG",
    "DBUS_SESSION_BUS_ADDRESS",
    "SSH_AUTH_SOCK",
    "USER",
];
const SSH_OPTIONS: [&str; 6] = [
    "BatchMode=yes",
    "ConnectTimeout=20",
    "ServerAliveInterval=15",
    "ServerAliveCountMax=4",
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Login {
    /// It may share a connection that the user's SSH config keeps open.
    Any,
    Fresh,
}

/// Where the agent's keys are offered beside the machine's `key`. OpenSSH offers them first, and a server hangs up after
/// a few wrong ones, so they are held back until `key` is refused.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct AgentKeys {
    to_machine: bool,
    to_jumps: bool,
}

impl AgentKeys {
    /// What to offer next, if the attempt that printed `stderr` may have failed for want of it.
    pub async fn after_refusal(self, machine: &Machine, broker: &Broker, stderr: &str) -> Option<Self> {
        let Transport::Ssh(ssh @ Ssh { key: Some(_), .. }) = &machine.transport else { return None };
        let never_greeted = ["kex_exchange_identification", "closed by UNKNOWN"].iter().any(|it| stderr.contains(it));
        let next = if stderr.trim().is_empty() {
            // With `LogLevel QUIET`, ssh does not say why it failed.
            Self { to_machine: true, to_jumps: true }
        } else if !refused_keys(stderr) {
            self
        } else if ssh.jump.is_some() && never_greeted {
            Self { to_jumps: true, ..self }
        } else {
            Self { to_machine: self.to_machine || may_use_agent(ssh, broker).await, ..self }
        };
        (next != self).then_some(next)
    }
}

/// Asks ssh for its settings, since a login that cannot succeed still counts towards a ban.
async fn may_use_agent(ssh: &Ssh, broker: &Broker) -> bool {
    let root = broker.trusted_root();
    let Ok(options) = ssh_options(ssh, &[], root, AgentKeys { to_machine: true, to_jumps: true }) else { return false };
    let mut command = Command::new("ssh");
    command.args(options).args(ssh.port.iter().flat_map(|port| ["-p".into(), port.to_string()]));
    command.args(["-G", "--", &ssh.destination]).current_dir(root);
    withhold_variables(&mut command, broker);
    let Ok(output) = command.stdin(Stdio::null()).kill_on_drop(true).output().await else { return true };
    let settings = String::from_utf8_lossy(&output.stdout);
    let setting = |name: &str| settings.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    let has_agent = setting("identityagent").map_or(std::env::var_os("SSH_AUTH_SOCK").is_some(), |it| it != "none");
    setting("identitiesonly") != Some("yes") && (has_agent || setting("pkcs11provider").is_some())
}

fn refused_keys(stderr: &str) -> bool {
    stderr.contains("Permission denied") || stderr.contains("Too many authentication failures")
}

fn withhold_variables(command: &mut Command, broker: &Broker) {
    broker.withheld_variables().into_iter().for_each(|name| _ = command.env_remove(name));
}

pub fn command(machine: &Machine, broker: &Broker, login: Login, agent: AgentKeys) -> Result<Command> {
    let root = broker.trusted_root();
    let mut command = match &machine.transport {
        Transport::Ssh(ssh) => {
            let jumps: Vec<_> = ssh.jump.iter().flat_map(|jump| jump.split(',')).map(str::trim).collect();
            let mut command = Command::new("ssh");
            command.args(ssh_options(ssh, &jumps, root, agent)?);
            if login == Login::Fresh {
                command.args(["-o", "ControlPath=none"]);
            }
            command.args(ssh.port.iter().flat_map(|port| ["-p".into(), port.to_string()]));
            command.args(["-T", "--", &ssh.destination, "sh"]);
            command
        }
        Transport::Container(prefix) => {
            let (program, args) = prefix.split_first().ok_or_else(|| not_sent("the container's command is empty"))?;
            let mut command = Command::new(if program.contains('/') { root.join(program) } else { program.into() });
            command
                .args(args)
                .arg("sh")
                .env_clear()
                .envs(inherited(&BASIC_VARIABLES))
                .envs(inherited(CLIENT_VARIABLES));
            command
        }
        Transport::Local => {
            let mut command = Command::new("sh");
            command.env_clear().envs(inherited(&BASIC_VARIABLES));
            command
        }
    };
    command.current_dir(root);
    withhold_variables(&mut command, broker);
    Ok(command)
}

fn ssh_options(ssh: &Ssh, jumps: &[&str], root: &Path, agent: AgentKeys) -> Result<Vec<String>> {
    let path = |path: &String| match path.strip_prefix("~/").zip(dirs::home_dir()) {
        Some((rest, home)) => home.join(rest).display().to_string(),
        None => root.join(path).display().to_string(),
    };
    // OpenSSH splits an option's value at spaces and expands `%` in it.
    let value = |file| format!("\"{}\"", path(file).replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"));
    let mut options: Vec<String> = SSH_OPTIONS.map(String::from).into();
    if let Some(key) = &ssh.key {
        if !Path::new(&path(key)).exists() {
            return Err(not_sent(format!("the SSH key {key} does not exist")).hint("correct the machine's `key`"));
        }
        options.push(format!("IdentityFile={}", value(key)));
        if !agent.to_machine {
            options.push("IdentitiesOnly=yes".into());
        }
    }
    options.extend(ssh.known_hosts.iter().map(|file| format!("UserKnownHostsFile={}", value(file))));
    if let Some((last, earlier)) = jumps.split_last() {
        // `-J` would pass none of these options on to the jump host.
        let hop =
            if last.contains(':') && !last.starts_with("ssh://") { format!("ssh://{last}") } else { last.to_string() };
        let literal = |word: &String| quote(word).replace('%', "%%");
        let agent = AgentKeys { to_machine: agent.to_jumps, ..agent };
        let inner: Vec<_> = ssh_options(ssh, earlier, root, agent)?.iter().map(literal).collect();
        options.push(format!("ProxyCommand=ssh {} -W '[%h]:%p' -- {}", inner.join(" "), literal(&hop)));
    }
    let config = ssh.ssh_config.iter().flat_map(|file| ["-F".into(), path(file)]);
    Ok(config.chain(options.into_iter().flat_map(|option| ["-o".into(), option])).collect())
}

/// A busy sshd drops some of the connections that have not logged in yet.
pub fn was_turned_away(stderr: &str) -> bool {
    let lasting = [
        "Host key verification failed",
        "Permission denied",
        "Too many authentication failures",
        "Connection refused",
        "Could not resolve",
        "open failed",
        "timed out",
    ];
    stderr.contains("kex_exchange_identification") && !lasting.iter().any(|text| stderr.contains(text))
}

/// `said` is what to show of the attempt.
pub fn explain(machine: &Machine, stderr: &str, said: &str) -> Problem {
    let name = &machine.name;
    let unreachable = |cause: &str| not_sent(format!("cannot reach machine `{name}`: {cause}"));
    let said = if said.is_empty() { "its shell did not start" } else { said };
    let Transport::Ssh(ssh) = &machine.transport else { return unreachable(said) };
    let whose = if ssh.jump.is_some() { "its host key, or its jump host's," } else { "its host key" };
    let file = ssh.known_hosts.as_deref().unwrap_or("~/.ssh/known_hosts");
    if stderr.contains("HOST IDENTIFICATION HAS CHANGED") {
        unreachable(&format!("{whose} has changed")).hint(format!(
            "someone may be intercepting the connection; if the machine was rebuilt, replace its key in {file}"
        ))
    } else if stderr.contains("Host key verification failed") {
        unreachable(&format!("{whose} is unknown")).hint(format!(
            "check the key's fingerprint and add it to {file}, for example by connecting once with ssh to {}",
            ssh.destination
        ))
    } else if refused_keys(stderr) {
        unreachable(said).hint(match &ssh.key {
            Some(key) => {
                format!("check that {key} is authorised there, has mode 0600, and is in ssh-agent if encrypted")
            }
            None => "Lectern never asks for a password: set the machine's `key`, or load one into ssh-agent".into(),
        })
    } else {
        unreachable(said)
    }
}
