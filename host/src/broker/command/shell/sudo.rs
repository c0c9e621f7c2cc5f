//! The password that a machine's `sudo` is given, and what its refusals mean.

use crate::broker::grant::OWN_VARIABLES;
use crate::broker::{Broker, not_sent};
use crate::model::{Machine, Problem, SudoPasswords};

impl Broker {
    pub(crate) fn use_sudo_passwords(&self, passwords: SudoPasswords) {
        _ = self.processes.shells.sudo_passwords.set(passwords);
    }

    /// No program that leads to a machine inherits these.
    pub(super) fn withheld_variables(&self) -> Vec<&str> {
        let passwords = self.processes.shells.sudo_passwords.get().into_iter().flat_map(|it| &it.variables);
        passwords.map(String::as_str).chain(OWN_VARIABLES).collect()
    }

    pub(super) fn sudo_password(&self, machine: &Machine) -> Option<String> {
        self.processes.shells.sudo_passwords.get()?.of(machine)
    }
}

/// `said` is what sudo printed.
pub fn refusal(broker: &Broker, machine: &Machine, said: &str) -> Problem {
    let refused = |cause: &str| not_sent(format!("cannot use sudo on machine `{}`: {cause}", machine.name));
    match broker.sudo_password(machine) {
        None => {
            refused(said).hint("set the machine's `sudo_password`, allow NOPASSWD for this user, or log in as root")
        }
        // sudo asks to "try again" then too.
        Some(_) if said.contains("expired") => {
            refused("the user's password or account has expired").hint("renew it on the machine, as with `passwd`")
        }
        Some(_) if ["incorrect password", "try again"].iter().any(|sign| said.contains(sign)) => {
            refused("the password is wrong").hint("correct the secret in the machine's `sudo_password`")
        }
        Some(_) => refused(said).hint("allow this user to run `sh` through sudo, or log in as root"),
    }
}
