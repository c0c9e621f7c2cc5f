//! Hosts as machines.

use lectern_sdk::Json;

use crate::read::inventory::{ALL, Hosts, Inventory};
use crate::read::patterns::is_localhost;
use crate::values::expr::Expr;
use crate::walk::{Context, Converter};
use crate::{Carried, is_among};

/// A value for `machine:`: tags as far as they fit, and names for the rest.
pub fn selector(inventory: &Inventory, hosts: &Hosts) -> Json {
    let (mut left, mut names) = (hosts.clone(), Vec::new());
    let mut groups: Vec<_> = inventory.groups.iter().filter(|it| it.name != "ungrouped").collect();
    groups.sort_by_key(|group| (std::cmp::Reverse(group.members.len()), group.name == ALL));
    for group in groups {
        if !group.members.is_empty() && group.members.iter().all(|host| left.contains(host)) {
            left.retain(|host| !group.members.contains(host));
            names.push(inventory.tag(group));
        }
    }
    names.extend(left.iter().map(|host| inventory.hosts[*host].machine().to_owned()));
    if let [only] = &names[..] { only.as_str().into() } else { names.into() }
}

impl Converter {
    /// The keys of a machine, but for `sudo` and `vars`.
    pub(super) fn machine(&mut self, host: usize) -> Vec<(&'static str, Expr)> {
        let (name, place) = (self.inventory.hosts[host].name.clone(), self.inventory.hosts[host].place.clone());
        if self.inventory.hosts[host].is_implicit {
            return Vec::new();
        }
        let reached = match self.has_stand_ins {
            true => Err("there is no inventory; name one with `--input inventory=PATH`".into()),
            false => self.connection(host),
        };
        let mut keys = reached.unwrap_or_else(|reason| {
            self.report.note(&place, format!("set `ssh` of the machine `{name}`, which has no real address: {reason}"));
            vec![("ssh", format!("{name}.invalid").into())]
        });
        let groups = self.inventory.groups.iter().filter(|group| group.members.contains(&host));
        keys.push(("tags", groups.map(|group| self.inventory.tag(group)).collect::<Vec<_>>().into()));
        keys
    }

    fn host_setting(&mut self, host: usize, names: &[&str]) -> Carried<Option<Expr>> {
        for name in names {
            match self.variable_on(host, &format!("ansible_{name}"))? {
                Expr::Undefined(missing) if missing.starts_with("ansible_") => {}
                value => return value.check_writable().map(|()| Some(value)),
            }
        }
        Ok(None)
    }

    fn connection(&mut self, host: usize) -> Carried<Vec<(&'static str, Expr)>> {
        let (name, place) = (self.inventory.hosts[host].name.clone(), self.inventory.hosts[host].place.clone());
        let cx = Context { hosts: [host].into(), ..Context::default() };
        let mut text = |names: &[&str]| -> Carried<Option<String>> {
            let value = self.host_setting(host, names)?;
            value.map(|it| self.constant_text(&cx, &it, &format!("`ansible_{}`", names[0]))).transpose()
        };
        let address = text(&["ssh_host", "host"])?.unwrap_or(name.clone());
        let (connection, user, port) =
            (text(&["connection"])?, text(&["ssh_user", "user"])?, text(&["ssh_port", "port"])?);
        let key = text(&["ssh_private_key_file", "private_key_file"])?;
        let options = [text(&["ssh_common_args"])?, text(&["ssh_extra_args"])?]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(" ");
        let fallback = |login: &'static str, setting: &str| {
            self.logins.get(&(host, login)).cloned().or_else(|| self.settings.get(setting)?.text())
        };
        let (user, port) = (user.or(fallback("user", "remote_user")), port.or(fallback("port", "remote_port")));
        let mut keys = match connection.as_deref().map(|it| it.rsplit('.').next().unwrap_or(it)) {
            Some("local") => vec![("container", Expr::map([("command", ["env"].into())]))],
            None if is_localhost(&name) && address == name && port.is_none() && user.is_none() => {
                vec![("container", Expr::map([("command", ["env"].into())]))]
            }
            Some(engine @ ("docker" | "podman")) => {
                vec![("container", Expr::map([("engine", engine.into()), ("name", address.into())]))]
            }
            None | Some("ssh" | "smart" | "paramiko" | "paramiko_ssh") => {
                let mut keys = vec![("ssh", user.map_or(address.clone(), |user| format!("{user}@{address}")).into())];
                keys.extend(
                    port.map(|port| port.parse::<u16>().map(|it| ("port", it.into())))
                        .transpose()
                        .map_err(|_| "its port is not a number")?,
                );
                keys.extend(key.or(self.settings.paths("private_key_file").pop()).map(|key| ("key", key.into())));
                keys.extend(self.ssh_options(&place, &options)?);
                keys
            }
            Some(other) => return Err(format!("the connection `{other}` has no counterpart")),
        };
        if self.host_setting(host, &["password", "ssh_pass", "ssh_password"]) != Ok(None) {
            self.report.note(&place, "Lectern does not log in with a password; give this machine a key");
        }
        match self.host_setting(host, &["become_password", "become_pass", "sudo_pass"])? {
            Some(password) if self.bindings.sources(&password).secret => keys.push(("sudo_password", password)),
            Some(_) => keys.push(("sudo_password", self.supplied_secret("become_password", &place))),
            None => {}
        }
        Ok(keys)
    }

    fn ssh_options(&mut self, place: &str, options: &str) -> Carried<Vec<(&'static str, Expr)>> {
        let mut words = shell_words::split(options).map_err(|error| format!("its SSH arguments: {error}"))?.into_iter();
        let mut keys = Vec::new();
        while let Some(word) = words.next() {
            let (flag, joined) = word.split_at_checked(2).unwrap_or((&word, ""));
            let takes_value = joined.is_empty() && is_among(flag, "-o -F -J -i");
            let value = if takes_value { words.next().unwrap_or_default() } else { joined.into() };
            let (option, value) =
                if flag == "-o" { value.split_once(['=', ' ']).unwrap_or((&value, "")) } else { (flag, &*value) };
            match option.to_lowercase().as_str() {
                "proxyjump" => keys.push(("jump", value.into())),
                "userknownhostsfile" if value != "/dev/null" => keys.push(("known_hosts", value.into())),
                // Without it, the address could lead to another machine.
                "proxycommand" => return Err("its `ProxyCommand` has to move to your SSH configuration".into()),
                _ if option == "-J" => keys.push(("jump", value.into())),
                _ if option == "-F" => keys.push(("ssh_config", value.into())),
                _ => self.report.note(
                    place,
                    format!("the SSH option `{option}` is not carried over; put it in your SSH configuration"),
                ),
            }
        }
        Ok(keys)
    }
}
