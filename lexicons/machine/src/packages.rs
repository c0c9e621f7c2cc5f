//! What a machine's package manager has installed, and what it says that a transaction would do.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use lectern_sdk::{Command, Problem, Result, try_join_all};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::context::{Context, Questions, sections};
use crate::script::Parameter::{List, Text};
use crate::script::{Access, Script, shell};

pub const LIST_PACKAGES: Script = Script {
    name: "list-packages",
    description: "list the installed packages",
    access: Access::Read,
    parameters: &[Text("manager")],
    text: shell!("lib/packages", "list-packages"),
};

pub const LIST_UPGRADES: Script = Script {
    name: "list-upgrades",
    description: "look for newer packages in the index, without refreshing it",
    access: Access::Read,
    parameters: &[Text("manager"), Text("max_age"), List("packages")],
    text: shell!("lib/packages", "lib/check-names", "list-upgrades"),
};

pub const SIMULATE_PACKAGES: Script = Script {
    name: "simulate-packages",
    description: "ask the package manager what a transaction would do, without refreshing its index",
    access: Access::Read,
    parameters: &[Text("manager"), Text("verb"), Text("version"), Text("max_age"), Text("minimal"), List("packages")],
    text: shell!("lib/packages", "lib/check-names", "lib/simulate-apt", "lib/transaction", "simulate-packages"),
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Manager {
    Apt,
    Dnf,
    Apk,
}

impl Manager {
    pub fn name(self) -> &'static str {
        match self {
            Self::Apt => "apt",
            Self::Dnf => "dnf",
            Self::Apk => "apk",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Installed {
    pub version: String,
    pub held: bool,
}

impl Installed {
    /// The epoch and the release may be left out of `version`.
    pub fn has_version(&self, version: &str) -> bool {
        let without_epoch = self.version.split_once(':').map_or(&*self.version, |(_, rest)| rest);
        [&self.version, without_epoch]
            .iter()
            .any(|own| *own == version || own.rsplit_once('-').is_some_and(|(upstream, _)| upstream == version))
    }
}

#[derive(Debug, Default)]
pub struct Inventory {
    /// Empty when the machine has none.
    pub manager: String,
    architecture: String,
    /// By each name that means it. That of another architecture's package includes the architecture.
    pub installed: BTreeMap<String, Installed>,
    /// The packages of other architectures, by their bare names.
    pub foreign: BTreeMap<String, Installed>,
    /// The installed packages that provide each virtual name.
    pub providers: BTreeMap<String, BTreeSet<String>>,
}

/// What a transaction would do.
#[derive(Default)]
pub struct Simulation {
    /// The index is refreshed before the real one, which may then differ.
    pub has_stale_index: bool,
    /// The packages that come or change, with their new versions.
    pub installs: BTreeMap<String, String>,
    pub removes: BTreeSet<String>,
}

impl Inventory {
    pub fn is_native(&self, architecture: &str) -> bool {
        [&self.architecture, "all", "noarch", ""].contains(&architecture)
    }

    /// The virtual names that nothing provides after a transaction. Those that new packages provide are not known.
    pub fn names_lost_by(&self, simulation: &Simulation) -> Vec<&String> {
        let is_lost = |(name, providers): &(&String, &BTreeSet<String>)| {
            simulation.installs.is_empty()
                && providers.is_subset(&simulation.removes)
                && !self.installed.contains_key(*name)
        };
        self.providers.iter().filter(is_lost).map(|(name, _)| name).collect()
    }

    /// Runs a [`SIMULATE_PACKAGES`] command.
    pub async fn simulate(&self, cx: &Context<'_>, command: Command) -> Result<Simulation> {
        let reply = cx.subject.query(command.text("manager", &self.manager)).await?;
        if reply.status != 0 {
            return Err(Problem::failed(format!("{} finds no way to do it: {}", self.manager, reply.complaint())));
        }
        let [index, steps] = sections(&reply.body)?;
        let mut simulation = Simulation { has_stale_index: index == "stale", ..Simulation::default() };
        for line in steps.lines() {
            let [name, architecture, version] = line.split('|').collect::<Vec<_>>()[..] else { continue };
            let name = if self.is_native(architecture) { name.into() } else { format!("{name}.{architecture}") };
            match version {
                "" => _ = simulation.removes.insert(name),
                _ => _ = simulation.installs.insert(name, version.into()),
            }
        }
        Ok(simulation)
    }
}

pub async fn inventory(cx: &Context<'_>, manager: Option<Manager>) -> Result<Rc<Inventory>> {
    thread_local!(static MANAGERS: Questions<Option<Manager>, Rc<Inventory>> = Default::default());
    let list = async |manager: Option<Manager>| {
        let answer = cx.read(LIST_PACKAGES.command().text("manager", manager.map_or("any", Manager::name))).await?;
        let [found, architecture, listing] = sections(&answer)?;
        Ok::<_, Problem>((manager, Rc::new(parse(found, architecture, &listing))))
    };
    let list_each = async |all: Vec<Option<Manager>>| {
        let found = BTreeMap::from_iter(try_join_all(BTreeSet::from_iter(all.clone()).into_iter().map(list)).await?);
        Ok(all.iter().map(|manager| found[manager].clone()).collect())
    };
    let inventory = cx.gather(&MANAGERS, manager, list_each).await?;
    if inventory.manager.is_empty() {
        let wanted = manager.map_or("apt, dnf or apk", Manager::name);
        let problem =
            Problem::failed(format!("the machine has no package manager that can be used: {wanted} is needed"));
        let hint =
            "zypper is not supported: run it in a `machine.task`, which Ansible's `zypper` module is imported as";
        cx.tolerate(problem.hint(hint))?;
    }
    Ok(inventory)
}

/// Reads lines of `name|architecture|version|status|provided names`.
fn parse(manager: String, architecture: String, listing: &str) -> Inventory {
    let mut inventory = Inventory { manager, architecture, ..Inventory::default() };
    for line in listing.lines() {
        let [name, architecture, version, status, provided] = line.split('|').collect::<Vec<_>>()[..] else { continue };
        // dpkg also lists what is half installed, or removed but still configured.
        if !matches!(status.rsplit(' ').next(), Some("installed" | "triggers-pending" | "triggers-awaited")) {
            continue;
        }
        let installed = Installed { version: version.into(), held: status.starts_with("hold") };
        for name in [format!("{name}:{architecture}"), format!("{name}.{architecture}")] {
            inventory.installed.insert(name, installed.clone());
        }
        let by_name = if inventory.is_native(architecture) { &mut inventory.installed } else { &mut inventory.foreign };
        by_name.insert(name.into(), installed);
        for virtual_name in provided.split([',', ' ']).filter_map(|word| word.split('=').next()) {
            inventory.providers.entry(virtual_name.into()).or_default().insert(name.into());
        }
    }
    inventory
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_fully_installed_counts() {
        let listing = "a|all|1:2.0-3|hold ok installed|mta, web (= 1)\nb|all|1|deinstall ok config-files|x\n\
                       c|all|1|install reinstreq half-installed|\n";
        let inventory = parse("apt".into(), "amd64".into(), listing);
        assert_eq!(Vec::from_iter(inventory.installed.keys()), ["a", "a.all", "a:all"]);
        assert!(inventory.providers["web"].contains("a") && !inventory.providers.contains_key("x"));
        let a = &inventory.installed["a"];
        assert!(a.held && ["1:2.0-3", "2.0-3", "2.0"].iter().all(|version| a.has_version(version)));
        assert!(!a.has_version("2") && !a.has_version("2.0-4"));
    }
}
