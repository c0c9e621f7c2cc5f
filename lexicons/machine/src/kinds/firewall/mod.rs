//! The firewall ufw. Its one write script refuses a change after which Lectern could not log in again.

mod rule;
mod traffic;
mod ufw;

use std::collections::BTreeMap;

use lectern_sdk::{Command, Problem, Result};
pub use rule::UfwRule;
pub use ufw::Ufw;

use crate::context::{Context, sections};
use crate::script::Parameter::{List, Program, Text};
use crate::script::{Access, Script, shell};

const KEEPS_CONNECTION: &str = include_str!("../../../scripts/keeps_connection.py");

pub const SHOW_FIREWALL: Script = Script {
    name: "show-firewall",
    description: "list ufw's settings and rules, and try a change without making it",
    access: Access::Read,
    parameters: &[
        Text("service"),
        Text("check"),
        Text("enabled"),
        Text("incoming"),
        Text("outgoing"),
        List("rule"),
        Program(KEEPS_CONNECTION),
    ],
    text: shell!("lib/ufw", "show-firewall"),
};

pub const CHANGE_FIREWALL: Script = Script {
    name: "change-firewall",
    description: "change a rule or the settings of ufw, unless that would cut off this connection",
    access: Access::Write,
    parameters: &[
        Text("check"),
        Text("enabled"),
        Text("incoming"),
        Text("outgoing"),
        Text("routed"),
        Text("logging"),
        List("rule"),
        Program(KEEPS_CONNECTION),
    ],
    text: shell!("lib/ufw", "change-firewall"),
};

struct Firewall {
    is_installed: bool,
    is_running: bool,
    /// The variables of its two files of settings, in lower case.
    settings: BTreeMap<String, String>,
    rules: Vec<traffic::Stored>,
    /// The `PORT/PROTOCOL` of the service that was asked about.
    service: Vec<String>,
}

impl Firewall {
    async fn observe(cx: &Context<'_>, service: &str) -> Result<Self> {
        let [services, status, lines, _] = show(cx, SHOW_FIREWALL.command().text("service", service)).await?;
        let setting = |line: &str| {
            let (name, value) = line.split_once('=').filter(|_| !line.starts_with('#'))?;
            Some((name.into(), value.trim_matches(['"', '\'', ' ']).to_lowercase()))
        };
        Ok(Self {
            is_installed: status != "missing",
            is_running: status.starts_with("Status: active"),
            settings: lines.lines().filter_map(setting).collect(),
            rules: lines.lines().filter_map(traffic::Stored::parse).collect(),
            service: services.lines().filter_map(|line| line.split_whitespace().nth(1)).map(String::from).collect(),
        })
    }

    fn require(&self, cx: &Context) -> Result<()> {
        match self.is_installed || cx.absent {
            true => Ok(()),
            false => cx.tolerate(
                Problem::failed("the machine has no ufw").hint("install it with a `package`, and depend on that"),
            ),
        }
    }

    fn setting(&self, name: &str) -> &str {
        self.settings.get(name).map_or("", String::as_str)
    }
}

async fn show(cx: &Context<'_>, command: Command) -> Result<[String; 4]> {
    sections(&cx.read(command).await?)
}

/// Refuses in the plan what the write would, if nothing is to change before it.
async fn check_connection(cx: &Context<'_>, change: impl FnOnce(Command) -> Command) -> Result<()> {
    if cx.uncertain || cx.verifying {
        return Ok(());
    }
    let [.., refusal] = show(cx, change(SHOW_FIREWALL.command().text("check", "yes"))).await?;
    match refusal.split_once("\nhint: ") {
        _ if refusal.is_empty() => Ok(()),
        Some((message, hint)) => Err(Problem::failed(message).hint(hint)),
        None => Err(Problem::failed(refusal)),
    }
}
