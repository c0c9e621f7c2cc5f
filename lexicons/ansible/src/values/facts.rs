//! Facts in Ansible's spelling, and the variables that Ansible itself supplies.

use lectern_sdk::{Json, json};

use super::bindings::{ROOT, Sort};
use super::expr::{Address, Expr, MACHINE_NAME, NULL, entry};
use super::interfaces::is_interface;
use super::possible::{ANYTHING, TEXT};
use super::probes::{CHANGING, PROBED, Probed, STRUCTURED, SYSTEM_PYTHON, USER_PROBED, VARIETIES};
use super::variables::{Layer, Rank};
use crate::read::inventory::{ALL, Hosts};
use crate::walk::{Context, Converter};
use crate::{Carried, is_among};

/// A resource that observes facts.
pub struct Gatherer {
    pub id: String,
    name: &'static str,
    /// For a probe.
    pub command: Option<&'static str>,
    /// Set where the facts are about the user.
    pub sudo: Option<bool>,
    pub hosts: Hosts,
}

/// Probes for the variables of the environment that name whoever runs the playbook. A secret would not do: one that
/// equals the name of an account or a group is refused wherever that name is an argument.
const LOGIN: [(&str, (&str, &str)); 2] =
    [("USER", ("local-user", "printf %s \"$USER\"")), ("LOGNAME", ("local-logname", "printf %s \"$LOGNAME\""))];

impl Gatherer {
    pub fn is_local(&self) -> bool {
        LOGIN.iter().any(|(_, (name, _))| *name == self.name)
    }
}

const FAMILIES: &str = "{'debian': 'Debian', 'ubuntu': 'Debian', 'rhel': 'RedHat', 'centos': 'RedHat', \
    'fedora': 'RedHat', 'suse': 'Suse', 'opensuse': 'Suse', 'arch': 'Archlinux'}";
const DISTRIBUTIONS: &str = "{'rhel': 'RedHat', 'centos': 'CentOS', 'almalinux': 'AlmaLinux', 'amzn': 'Amazon', \
    'ol': 'OracleLinux', 'arch': 'Archlinux', 'sles': 'SLES', 'opensuse-leap': 'openSUSE Leap', \
    'linuxmint': 'Linux Mint', 'raspbian': 'Debian'}";

/// Each with an output of `machine.facts`, and a formula over that or a map of its spellings.
const FACTS: [(&str, (&str, &str)); 21] = [
    ("os_family", ("os_family", FAMILIES)),
    ("distribution", ("os", DISTRIBUTIONS)),
    ("distribution_major_version", ("os_major_version", "it")),
    ("distribution_release", ("os_codename", "it")),
    ("lsb.codename", ("os_codename", "it")),
    ("architecture", ("architecture", "it")),
    ("machine", ("architecture", "it")),
    ("hostname", ("hostname", "it.split('.')[0]")),
    ("nodename", ("hostname", "it")),
    ("kernel", ("kernel", "it")),
    ("pkg_mgr", ("package_manager", "it")),
    ("service_mgr", ("service_manager", "it")),
    ("processor_vcpus", ("processors", "it")),
    ("processor_nproc", ("processors", "it")),
    ("memtotal_mb", ("memory_mb", "it")),
    ("swaptotal_mb", ("swap_mb", "it")),
    ("all_ipv4_addresses", ("ipv4_addresses", "it")),
    ("default_ipv4.address", ("default_ipv4", "it")),
    ("default_ipv4.interface", ("default_interface", "it")),
    ("default_ipv4.gateway", ("default_gateway", "it")),
    ("default_ipv6.address", ("default_ipv6", "it")),
];

const USER_FACTS: [(&str, &str); 4] =
    [("user_id", "user"), ("user_dir", "home"), ("env.USER", "user"), ("env.HOME", "home")];

/// These are undefined unless someone sets them.
const CONNECTION: &str = "host port user connection password become become_user become_method become_pass \
    become_password private_key_file python_interpreter sudo_pass docker_host";

const UNSUPPORTED: &str = "inventory_dir inventory_file vars role_names environment template_host template_uid \
    template_path template_fullpath template_destpath template_run_date template_mtime";

/// What `package_facts` has found, under a name that no variable can hide.
pub const PACKAGES: &str = "ansible_facts.packages";
/// The same for `service_facts`.
pub const SERVICES: &str = "ansible_facts.services";

/// Paths on the machine that ran Ansible start with this, so that they are looked for from the project's root.
pub const PROJECT: &str = "/\u{1}";

impl Converter {
    pub fn fact(&mut self, cx: &Context, name: &str) -> Carried<Expr> {
        let short = name.trim_start_matches("ansible_");
        if is_among(short, CONNECTION) || short.starts_with("ssh_") && !short.starts_with("ssh_host_key") {
            return Ok(match short {
                "host" => self.host_name(cx),
                _ => Expr::Undefined(name.into()),
            });
        }
        if short == "version" {
            return Ok(json!({"full": "2.19.0", "string": "2.19.0", "major": 2, "minor": 19, "revision": 0}).into());
        } else if short == "managed" {
            return match self.settings.get(name).and_then(|node| node.text()) {
                Some(text) if text.contains(['{', '%']) => Err("`ansible_managed` has fields such as a date".into()),
                text => Ok(text.unwrap_or("Ansible managed".into()).into()),
            };
        }
        let names = FACTS.iter().map(|(name, _)| name).chain(USER_FACTS.iter().map(|(name, _)| name));
        let names = names.chain(PROBED.iter().map(|(name, _)| name));
        let fields: Vec<_> = names.filter_map(|name| name.strip_prefix(short)?.strip_prefix('.')).collect();
        if !fields.is_empty() {
            let field = |field: &str| Ok((field.to_owned(), self.fact(cx, &format!("{name}.{field}"))?));
            return Ok(Expr::Record(name.into(), fields.into_iter().map(field).collect::<Carried<_>>()?));
        }
        if cx.is_other_host && cx.hosts.iter().all(|host| self.inventory.hosts[*host].is_implicit) {
            return Ok(Expr::Undefined(name.into()));
        }
        if is_interface(name) {
            return Ok(self.interface(cx, name));
        }
        let probed = entry(PROBED, short).map(|it| (*it, None));
        let mut probed = probed.or(entry(USER_PROBED, short).map(|it| (*it, Some(cx.gathers_as_root))));
        if let Some((probe @ ("python", ..), _)) = &mut probed {
            self.choose_python(cx, probe)?;
        }
        let (output, formula) = match (entry(&FACTS, short), entry(&USER_FACTS, short), probed) {
            (Some((output, formula)), ..) => (self.gathered(cx, "facts", None, None, output), *formula),
            (_, Some(output), _) => (self.gathered(cx, "user-facts", None, Some(cx.gathers_as_root), output), "it"),
            (.., Some(((probe, command, formula), sudo))) => {
                (self.gathered(cx, probe, Some(command), sudo, "stdout"), formula)
            }
            // A local fact can hold any text, and so lead to a file in any folder.
            _ if cx.allows_any_fact && short != "local" => {
                return Ok(Expr::Output(Address { scope: ROOT, id: name.into() }, "json"));
            }
            _ if name == PACKAGES => return Err("no `package_facts` that is converted comes before this".into()),
            _ if name == SERVICES => return Err("no `service_facts` that is converted comes before this".into()),
            _ => return Err(format!("the fact `{name}` has no counterpart")),
        };
        let inner = cx.with(Layer::one(Rank::Loop, "it", Ok(output)));
        let mut value = self.formula(&inner, formula)?;
        if let Expr::Map(_) = value {
            let names = self.bindings.bind(ROOT, &format!("{short}_names"), Sort::Computed, "", value);
            value = self.formula(
                &inner.with(Layer::one(Rank::Loop, "names", Ok(names))),
                "names[it] | default(it | capitalize)",
            )?;
        }
        let varieties: Vec<_> = VARIETIES.split_whitespace().collect();
        let choices: &[&str] = match short {
            "distribution_file_variety" => &varieties,
            "os_family" => &["Debian", "RedHat", "Suse", "Archlinux", "Alpine", "Gentoo"],
            "distribution" => &[
                "Debian",
                "Ubuntu",
                "RedHat",
                "CentOS",
                "Fedora",
                "Rocky",
                "AlmaLinux",
                "Amazon",
                "OracleLinux",
                "Archlinux",
                "Alpine",
                "SLES",
                "openSUSE Leap",
                "Linux Mint",
                "Gentoo",
            ],
            _ if is_among(short, STRUCTURED) => &[ANYTHING],
            _ => &[TEXT],
        };
        let fact = self.bindings.bind_fact(name, value, choices);
        if is_among(short, CHANGING) {
            self.bindings.mark_changing(&fact, short == "date_time");
            self.note(cx, format!("`{name}` is read while planning; where it moves a result, a saved plan is refused"));
        }
        Ok(fact)
    }

    /// None for any other variable of the environment.
    pub(super) fn login_name(&mut self, cx: &Context, variable: &str) -> Option<Expr> {
        let (name, command) = entry(&LOGIN, variable)?;
        let output = self.gathered(cx, name, Some(command), Some(false), "stdout");
        Some(self.bindings.bind_fact(&name.replace('-', "_"), output, &[TEXT]))
    }

    /// The facts about Python are those of the interpreter that Ansible would use.
    fn choose_python(&mut self, cx: &Context, probe: &mut Probed) -> Carried<()> {
        let chosen = match self.variable(cx, "ansible_python_interpreter", true)? {
            Expr::Undefined(_) => self.settings.get("interpreter_python").and_then(|node| node.text()),
            chosen => Some(self.constant_text(cx, &chosen, "`ansible_python_interpreter`")?),
        };
        match chosen.as_deref().filter(|chosen| !chosen.starts_with("auto")) {
            None => {}
            Some("/usr/bin/python3") => *probe = ("system-python", SYSTEM_PYTHON, probe.2),
            Some(other) => return Err(format!("the facts about the interpreter {other} have no counterpart")),
        }
        Ok(())
    }

    /// A resource that is named after the time would be removed by the next apply, where Ansible leaves it.
    pub fn check_clock(&self, kind: &str, field: &str, value: &Expr) -> Carried<()> {
        let is_harmless = is_among(kind, "task probe wait assert") || is_among(field, "template content");
        match self.bindings.sources(value).clock && !is_harmless {
            true => Err(format!("`{field}` depends on the time, so each apply would replace what the last one made")),
            false => Ok(()),
        }
    }

    /// A field of a fact that needs a probe of its own, and so is looked for only once something reads it.
    pub(super) fn further_field(&mut self, cx: &Context, fact: &str, field: &str) -> Option<Carried<Expr>> {
        match (fact, field) {
            ("ansible_env", "PATH") => Some(self.fact(cx, "ansible_env.PATH")),
            ("ansible_lsb", _) => self.lsb_field(cx, field).map(Ok),
            ("ansible_default_ipv4", _) => self.default_address_field(cx, field),
            _ => None,
        }
    }

    pub(super) fn gathered(
        &mut self,
        cx: &Context,
        name: &'static str,
        command: Option<&'static str>,
        sudo: Option<bool>,
        output: &'static str,
    ) -> Expr {
        let index = self.gatherers.iter().position(|it| it.name == name && it.sudo == sudo).unwrap_or_else(|| {
            let id = self.project.take_id(ROOT, name);
            self.gatherers.push(Gatherer { id, name, command, sudo, hosts: Hosts::new() });
            self.gatherers.len() - 1
        });
        self.gatherers[index].hosts.extend(&cx.hosts);
        let id = self.gatherers[index].id.clone();
        let id = match cx.hosts.first().filter(|_| cx.is_other_host) {
            Some(host) => format!("instances.{id}['{}']", self.inventory.hosts[*host].machine()),
            None => id,
        };
        Expr::Output(Address { scope: ROOT, id }, output)
    }

    pub(super) fn host_name(&self, cx: &Context) -> Expr {
        let hosts: Vec<_> = cx.hosts.iter().map(|host| &self.inventory.hosts[*host]).collect();
        match hosts[..] {
            [only] if only.is_implicit || cx.is_other_host => only.name.as_str().into(),
            _ if hosts.iter().any(|host| host.is_implicit) => {
                Expr::choose(MACHINE_NAME.binary("==", "local"), "localhost".into(), MACHINE_NAME)
            }
            _ => MACHINE_NAME,
        }
    }

    /// None if it is an ordinary variable.
    pub fn special_variable(&mut self, cx: &Context, name: &str) -> Option<Carried<Expr>> {
        let inventory = &self.inventory;
        let names = |hosts: &mut dyn Iterator<Item = &usize>| -> Json {
            hosts.map(|it| inventory.hosts[*it].name.as_str()).collect()
        };
        Some(Ok(match name {
            "omit" => NULL,
            "ansible_check_mode" | "ansible_diff_mode" => false.into(),
            "ansible_verbosity" => 0.into(),
            "ansible_facts" => Expr::Facts(None),
            "hostvars" => Expr::HostVars(None),
            "inventory_hostname" => self.host_name(cx),
            "inventory_hostname_short" => self.host_name(cx).filter("split", [".".into()]).part(0),
            "play_hosts" | "ansible_play_hosts" | "ansible_play_hosts_all" => names(&mut cx.hosts.iter()).into(),
            "playbook_dir" => format!("{PROJECT}/{}", cx.playbook_dir).into(),
            "role_path" => format!("{PROJECT}/{}", cx.role.as_ref()?.dir).into(),
            "role_name" | "ansible_role_name" => cx.role.as_ref()?.name.as_str().into(),
            "groups" => {
                // A tag gives its machines in the order of their declarations.
                let groups =
                    inventory.groups.iter().map(|group| match group.members.is_sorted() && !group.members.is_empty() {
                        true => (&group.name, Expr::Name("groups").part(inventory.tag(group))),
                        false => (&group.name, names(&mut group.members.iter()).into()),
                    });
                self.bindings.bind(ROOT, name, Sort::Computed, "", Expr::map(groups))
            }
            "group_names" => {
                let of = |host: &usize| {
                    let groups = inventory.groups.iter().filter(|it| it.name != ALL && it.members.contains(host));
                    let mut names: Vec<_> = groups.map(|group| group.name.as_str()).collect();
                    names.sort_unstable();
                    (inventory.hosts[*host].machine(), Expr::from(names))
                };
                match &cx.hosts.iter().map(of).collect::<Vec<_>>()[..] {
                    [(_, only)] => only.clone(),
                    all => {
                        self.bindings.bind(ROOT, name, Sort::Computed, "", Expr::map(all.to_vec())).part(MACHINE_NAME)
                    }
                }
            }
            _ if is_among(name, UNSUPPORTED) => return Some(Err(format!("the variable `{name}` has no counterpart"))),
            _ => return None,
        }))
    }
}
