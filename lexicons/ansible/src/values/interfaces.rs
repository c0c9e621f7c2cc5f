//! The facts about each network interface, such as `ansible_eth0.ipv4.address`.

use std::collections::BTreeSet;

use super::bindings::{ROOT, Sort};
use super::expr::{Expr, IS_REGISTERED};
use super::possible::ANYTHING;
use crate::walk::{Context, Converter};
use crate::{Carried, is_among};

/// Prints the interfaces by the names of their facts, and what is known of each IPv4 address.
const PROBE: &str = r#"PATH=$PATH:/sbin:/usr/sbin
ip addr show | awk '
function text(key, value) { return "\"" key "\": \"" value "\"" }
function add(list, entry) { return list (list == "" ? "" : ", ") entry }
function finish() {
  fact = device; gsub(/-/, "_", fact)
  if (device == "") return
  fact = fact "\": {" text("device", device) ", " link first "}"
  interfaces = add(interfaces, "\"ansible_" fact); devices = add(devices, "\"" fact)
}
/^[0-9]+: / {
  finish(); device = $2; sub(/[@:].*/, "", device); first = mac = ""
  if (device !~ /^[A-Za-z0-9_.-]+$/) { device = ""; next }
  link = "\"mtu\": " $5; getline mac < ("/sys/class/net/" device "/address")
  if (mac != "" && mac != "00:00:00:00:00:00") link = link ", " text("macaddress", mac)
}
$1 == "inet" && device != "" {
  prefix = split($2, parts, "/") > 1 ? parts[2] : 32; split(parts[1], bytes, "."); mask = network = ""
  for (i = 1; i <= 4; i++) {
    step = 1; for (bit = 8 * i; bit > prefix + 0 && step < 256; bit--) step *= 2
    mask = mask (i > 1 ? "." : "") (256 - step); network = network (i > 1 ? "." : "") (bytes[i] - bytes[i] % step)
  }
  own = text("address", parts[1]) ", " text("broadcast", $3 == "brd" ? $4 : "") ", " text("netmask", mask)
  own = own ", " text("network", network) ", " text("prefix", prefix)
  addresses = add(addresses, "\"" parts[1] "\": {" own ", " link "}")
  if (first == "" && $NF == device) first = ", \"ipv4\": {" own "}"
}
END {
  finish(); print "{\"interfaces\": {" interfaces "}, \"devices\": {" devices "}, \"addresses\": {" addresses "}}"
}'"#;

const LINK_FIELDS: &str = "device macaddress mtu";
const ADDRESS_FIELDS: &str = "address broadcast netmask network prefix";
/// What Ansible also knows of an interface.
const OTHER_FIELDS: &str = "active features ipv4_secondaries ipv6 module pciid perm_macaddress promisc slaves speed";

/// Only the machine knows its interfaces, so one is recognised by the usual names.
pub fn is_interface(variable: &str) -> bool {
    let names = r"^ansible_(lo|(eth|en[ops]|enx|em|wlan|wlp|bond|br|docker|tun|tap|wg|vlan|vmbr)\d[a-z0-9]*)$";
    variable.starts_with("ansible_") && regex_lite::Regex::new(names).is_ok_and(|it| it.is_match(variable))
}

impl Converter {
    pub(super) fn network(&mut self, cx: &Context, part: &str) -> Expr {
        let all = self.gathered(cx, "network", Some(PROBE), None, "json").part(part);
        self.bindings.bind_fact(&format!("network_{part}"), all, &[ANYTHING])
    }

    pub(super) fn interface(&mut self, cx: &Context, name: &str) -> Expr {
        self.chosen_interface(cx, name.into())
    }

    /// `key` gives the name of its fact.
    pub(super) fn chosen_interface(&mut self, cx: &Context, key: Expr) -> Expr {
        let (all, name) = (self.network(cx, "interfaces"), key.literal().unwrap_or("an interface".into()));
        let record = |name: String, whole: Expr, fields: &str, more: Option<(String, Expr)>, exists: Expr| {
            let fields = fields.split(' ').map(|field| (field.into(), whole.clone().part(field)));
            Expr::Record(name, fields.chain(more).chain([(IS_REGISTERED.into(), exists)]).collect())
        };
        let (link, exists) = (all.clone().part(key.clone()), key.binary("in", all));
        let has_address = exists.clone().binary("and", Expr::from("ipv4").binary("in", link.clone()));
        let address = record(format!("{name}.ipv4"), link.clone().part("ipv4"), ADDRESS_FIELDS, None, has_address);
        record(name, link, LINK_FIELDS, Some(("ipv4".into(), address)), exists)
    }

    /// A field of `ansible_default_ipv4` that `machine.facts` does not give.
    pub(super) fn default_address_field(&mut self, cx: &Context, field: &str) -> Option<Carried<Expr>> {
        (is_among(field, ADDRESS_FIELDS) || is_among(field, "macaddress mtu")).then(|| {
            let address = self.fact(cx, "ansible_default_ipv4.address")?;
            Ok(self.network(cx, "addresses").part(address).part(field))
        })
    }

    /// All interfaces by the names of their facts, for a template that holds `words`.
    pub(super) fn interfaces_for(&mut self, cx: &Context, words: &BTreeSet<String>) -> Carried<Expr> {
        match words.iter().find(|word| is_among(word, OTHER_FIELDS)) {
            Some(word) => Err(format!("`{word}` of a network interface has no counterpart")),
            None => Ok(self.network(cx, "interfaces")),
        }
    }

    /// One of those, passed whole so that the template can test whether it exists.
    pub(super) fn interface_for(&mut self, cx: &Context, name: &str, words: &BTreeSet<String>) -> Carried<Expr> {
        let all = self.interfaces_for(cx, words)?;
        let value = Expr::choose(Expr::from(name).binary("in", all.clone()), all.part(name), Expr::Missing);
        Ok(self.bindings.bind(ROOT, name, Sort::Computed, "", value))
    }
}

/// Whether a template that holds `words` looks in `hostvars` for an interface, as with `'ansible_' + name`.
pub fn reads_interfaces(words: &BTreeSet<String>) -> bool {
    let is_computed = words.contains("ansible_") && words.iter().any(|it| is_among(it, "ipv4 macaddress mtu"));
    is_computed || words.iter().any(|word| is_interface(word))
}
