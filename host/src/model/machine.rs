//! Where commands run.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use serde::Serialize;

pub const LOCAL: &str = "local";

/// A machine with every expression resolved. It joins the plan digest as serialised.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Machine {
    pub name: String,
    pub transport: Transport,
    pub sudo: bool,
    #[serde(skip)]
    pub tags: Vec<String>,
    /// Records made under another identity do not count.
    pub identity: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Transport {
    Local,
    Ssh(Ssh),
    /// A command that runs its further arguments inside the machine, such as `docker exec -i web`.
    Container(Vec<String>),
}

/// Paths are relative to the project's root, absolute, or start with `~/`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Ssh {
    /// `[user@]host`, or an alias from the user's OpenSSH config.
    pub destination: String,
    pub port: Option<u16>,
    pub key: Option<String>,
    pub jump: Option<String>,
    pub ssh_config: Option<String>,
    pub known_hosts: Option<String>,
}

impl Machine {
    pub fn local() -> Self {
        Self { name: LOCAL.into(), transport: Transport::Local, sudo: false, tags: Vec::new(), identity: None }
    }

    pub fn is_local(&self) -> bool {
        self.transport == Transport::Local
    }
}

/// What `sudo` is given on each machine that has been evaluated. It is kept apart from [`Machine`], which plans show.
/// Clones share the passwords.
#[derive(Clone, Default)]
pub(crate) struct SudoPasswords {
    by_machine: Arc<Mutex<HashMap<String, String>>>,
    /// The environment variables that any machine's password may come from.
    pub variables: BTreeSet<String>,
}

impl SudoPasswords {
    pub fn set(&self, machine: &Machine, password: &str) {
        self.by_machine.lock().unwrap_or_else(PoisonError::into_inner).insert(Self::key(machine), password.into());
    }

    pub fn of(&self, machine: &Machine) -> Option<String> {
        self.by_machine.lock().unwrap_or_else(PoisonError::into_inner).get(&Self::key(machine)).cloned()
    }

    /// Another machine of the same name must not get it.
    fn key(machine: &Machine) -> String {
        format!("{} {:?}", machine.name, machine.transport)
    }
}
