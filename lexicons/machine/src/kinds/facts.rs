use std::net::IpAddr;

use lectern_sdk::{Json, Result, json};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::context::{Context, sections};
use crate::draft::Draft;
use crate::resource::Resource;
use crate::script::{Access, Script, shell};

pub const SHOW_FACTS: Script = Script {
    name: "show-facts",
    description: "read the system's name, version, addresses and size",
    access: Access::Read,
    parameters: &[],
    text: shell!("show-facts"),
};

/// What a machine is, as outputs for other resources. It changes nothing.
#[derive(Deserialize, JsonSchema)]
pub struct Facts {}

fn word_after<'t>(text: &'t str, key: &str) -> Option<&'t str> {
    text.split_whitespace().skip_while(|word| *word != key).nth(1)
}

fn describe_release(draft: &mut Draft, system: &str, release: &str) {
    let get = |key: &str| {
        let value = release.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
        value.map(|value| value.trim_matches(['"', '\'']).to_owned())
    };
    let os = get("ID").unwrap_or_else(|| system.to_lowercase());
    let family = get("ID_LIKE").and_then(|like| like.split_whitespace().next_back().map(String::from));
    let version = get("VERSION_ID").unwrap_or_default();
    draft.output("os_family", family.unwrap_or_else(|| os.clone()));
    draft.output("os", os);
    draft.output("os_major_version", version.split('.').next());
    draft.output("os_version", version);
    draft.output("os_codename", get("VERSION_CODENAME").unwrap_or_default());
}

/// From what `ip` printed. Without that program these outputs are left out, since none of them is known.
fn describe_network(draft: &mut Draft, listing: &str, route4: &str, route6: &str) {
    if listing.ends_with('?') {
        return;
    }
    let address = |line: &str| {
        let text = word_after(line, "inet").or_else(|| word_after(line, "inet6"))?;
        let address: IpAddr = text.split('/').next()?.parse().ok()?;
        let is_link_local = match address {
            IpAddr::V4(address) => address.is_link_local(),
            IpAddr::V6(address) => address.is_unicast_link_local(),
        };
        (!address.is_loopback() && !is_link_local).then_some(address)
    };
    let (ipv4, ipv6): (Vec<_>, Vec<_>) = listing.lines().filter_map(address).partition(IpAddr::is_ipv4);
    draft.output("addresses", json!([&ipv4[..], &ipv6[..]].concat()));
    draft.output("ipv4_addresses", json!(ipv4));
    draft.output("ipv6_addresses", json!(ipv6));
    let [route4, route6] = [route4, route6].map(|route| if route.starts_with("unreachable") { "" } else { route });
    draft.output("default_ipv4", word_after(route4, "src"));
    draft.output("default_ipv6", word_after(route6, "src"));
    let route = if route4.is_empty() { route6 } else { route4 };
    draft.output("default_interface", word_after(route, "dev"));
    draft.output("default_gateway", word_after(route, "via"));
}

impl Resource for Facts {
    const NAME: &'static str = "facts";
    const TRACKS_OBJECTS: bool = false;

    fn manifest() -> Json {
        json!({"outputs": {
            "os": "The distribution's id, such as `debian`.",
            "os_family": "The distribution that it derives from, or else `os`.",
            "os_version": "Such as `12` or `24.04`.",
            "os_major_version": "`os_version` up to its first dot, as text.",
            "os_codename": "Such as `bookworm`.",
            "architecture": "As `uname -m` prints it, such as `x86_64`.",
            "hostname": "As `uname -n` prints it.",
            "kernel": "As `uname -r` prints it.",
            "addresses": "Its IPv4 and then its IPv6 addresses, without loopback and link-local ones.",
            "ipv4_addresses": "The IPv4 ones among `addresses`.",
            "ipv6_addresses": "The IPv6 ones among `addresses`.",
            "default_ipv4": "The address that its default IPv4 route sends from, or null.",
            "default_ipv6": "The same for IPv6.",
            "default_interface": "The interface of the default IPv4 route, or else of the IPv6 one, or null.",
            "default_gateway": "That route's gateway, or null.",
            "processors": "How many logical processors are online.",
            "memory_mb": "Its memory in MiB.",
            "swap_mb": "Its swap space in MiB.",
            "package_manager": "`apt`, `dnf`, `yum`, `apk`, `zypper`, `pacman` or null.",
            "service_manager": "`systemd`, `openrc`, `sysvinit` or null.",
            "user": "Who runs the commands, which under `sudo` is `root`.",
            "home": "That user's home directory.",
        }})
    }

    fn claims(&self, _: &Context) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let [system, hostname, kernel, architecture, release, addresses, route4, route6, rest @ ..] =
            sections::<14>(&cx.read(SHOW_FACTS.command()).await?)?;
        let [processors, memory, packages, services, user, home] = rest;
        let mut draft = Draft::default();
        describe_release(&mut draft, &system, &release);
        describe_network(&mut draft, &addresses, &route4, &route6);
        let mebibytes = |key| Some(word_after(&memory, key)?.parse::<u64>().ok()? / 1024);
        let sizes = [
            ("processors", processors.parse().ok()),
            ("memory_mb", mebibytes("MemTotal:")),
            ("swap_mb", mebibytes("SwapTotal:")),
        ];
        sizes.into_iter().for_each(|(name, size)| size.into_iter().for_each(|size| draft.output(name, size)));
        draft.output("package_manager", Some(packages.trim_end_matches("-get")).filter(|name| !name.is_empty()));
        let services = match &*services {
            "" => None,
            "systemctl" => Some("systemd"),
            "service" => Some("sysvinit"),
            other => Some(other),
        };
        draft.output("service_manager", services);
        draft.output("architecture", architecture);
        draft.output("hostname", hostname);
        draft.output("kernel", kernel);
        draft.output("user", user);
        draft.output("home", home);
        Ok(draft)
    }
}
