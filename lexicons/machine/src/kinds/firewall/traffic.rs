//! What a rule of ufw applies to. ufw keeps one rule for each, so this is also the rule's identity.

use std::net::{IpAddr, Ipv4Addr};

use serde::{Deserialize, Serialize};

pub const ANY: &str = "any";
pub const EVERYWHERE: [&str; 2] = ["0.0.0.0/0", "::/0"];
const IPV4_PROTOCOLS: [&str; 2] = ["igmp", "ipv6"];

/// Each part is `any`, or in the spelling that ufw stores.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    pub route: bool,
    /// `in` or `out`, and `_INTERFACE` if it has one.
    pub way: String,
    pub proto: String,
    pub from: String,
    pub from_port: String,
    pub to: String,
    pub port: String,
    pub app: Option<String>,
}

/// What becomes of the traffic.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Verdict {
    pub rule: String,
    /// `log` or `log-all`.
    pub log: Option<String>,
}

pub struct Stored {
    pub traffic: Traffic,
    pub verdict: Verdict,
    pub comment: String,
}

impl Stored {
    /// Reads `### tuple ### [route:]RULE[_LOG] PROTO PORT TO FROM_PORT FROM [APP FROM_APP] WAY [comment=HEX]`.
    pub fn parse(line: &str) -> Option<Self> {
        let line = line.strip_prefix("### tuple ### ")?;
        let (line, comment) = line.split_once(" comment=").unwrap_or((line, ""));
        let (rule, proto, port, to, from_port, from, app, way) = match line.split_whitespace().collect::<Vec<_>>()[..] {
            [rule, proto, port, to, from_port, from, way] => (rule, proto, port, to, from_port, from, None, way),
            [rule, _, _, to, ANY, from, app, "-", way] => {
                (rule, ANY, ANY, to, ANY, from, Some(app.replace("%20", " ")), way)
            }
            _ => return None,
        };
        let (route, rule) = rule.strip_prefix("route:").map_or((false, rule), |rule| (true, rule));
        let (rule, log) = rule.split_once('_').map_or((rule, None), |(rule, log)| (rule, Some(log.into())));
        let (from, to, from_port, port) = (address(from)?, address(to)?, ports(from_port)?, ports(port)?);
        Some(Self {
            traffic: Traffic { route, way: way.into(), proto: proto.into(), from, from_port, to, port, app },
            verdict: Verdict { rule: rule.into(), log },
            comment: String::from_utf8_lossy(&hex::decode(comment.trim()).unwrap_or_default()).into(),
        })
    }
}

impl Traffic {
    /// The arguments of ufw. `verb` is `prepend` or `delete`, or none to add a rule at the end.
    pub fn words(&self, verb: Option<&str>, verdict: &Verdict) -> Vec<String> {
        let mut words: Vec<&str> =
            self.route.then_some("route").into_iter().chain(verb).chain([&*verdict.rule]).collect();
        match self.way.split_once('_') {
            Some((direction, interface)) => words.extend([direction, "on", interface]),
            None if self.route => {}
            None => words.push(&self.way),
        }
        words.extend(verdict.log.as_deref());
        let part = |name, value| if value == ANY { Vec::new() } else { vec![name, value] };
        words.extend(
            part("proto", &*self.proto).into_iter().chain(["from", &self.from]).chain(part("port", &self.from_port)),
        );
        words.extend(["to", &self.to].into_iter().chain(part("port", &self.port)));
        words.extend(self.app.iter().flat_map(|app| ["app", app]));
        words.into_iter().map(String::from).collect()
    }

    /// ufw finds a profile whatever its case.
    pub fn identity(&self) -> Self {
        Self { app: self.app.as_deref().map(str::to_lowercase), ..self.clone() }
    }

    pub fn describe(&self) -> String {
        let words = self.words(None, &Verdict { rule: "traffic".into(), log: None }).join(" ");
        words.replace(" from any", "").replace(" to any port", " to port").replace(" to any app", " to app")
    }

    /// ufw stores a rule without addresses once for IPv4 and once for IPv6.
    pub fn in_each_family(&self, has_ipv6: bool) -> Vec<Self> {
        let fill = |address: &str, everywhere: &str| if address == ANY { everywhere } else { address }.to_string();
        let fits = |everywhere: &&str| match [&self.from, &self.to].into_iter().find(|address| *address != ANY) {
            Some(address) => address.contains(':') == everywhere.contains(':'),
            None => (has_ipv6 && !IPV4_PROTOCOLS.contains(&&*self.proto)) || !everywhere.contains(':'),
        };
        let families = EVERYWHERE.into_iter().filter(fits);
        families.map(|all| Self { from: fill(&self.from, all), to: fill(&self.to, all), ..self.clone() }).collect()
    }
}

/// An address or a network as ufw stores it, which clears the host's bits only for IPv4.
pub fn address(text: &str) -> Option<String> {
    if text == ANY {
        return Some(text.into());
    }
    let (host, mask) = text.split_once('/').map_or((text, None), |(host, mask)| (host, Some(mask)));
    let host: IpAddr = host.parse().ok()?;
    let width = if host.is_ipv4() { 32 } else { 128 };
    let dotted =
        |mask: &str| mask.parse().ok().map(Ipv4Addr::to_bits).filter(|it| it.leading_ones() == it.count_ones());
    let length = mask.map_or(Some(width), |mask| mask.parse().ok().or(dotted(mask).map(u32::count_ones)))?;
    match host {
        _ if length >= width => (length == width).then(|| host.to_string()),
        IpAddr::V4(host) => Some(format!("{}/{length}", Ipv4Addr::from_bits(host.to_bits() & !(u32::MAX >> length)))),
        IpAddr::V6(host) => Some(format!("{host}/{length}")),
    }
}

/// Ports and `FIRST:LAST` ranges with commas between them, in order.
pub fn ports(text: &str) -> Option<String> {
    if text == ANY {
        return Some(text.into());
    }
    let range = |range: &str| {
        let ends: Vec<u16> =
            range.split(':').map(|port| port.trim().parse().ok().filter(|port| *port > 0)).collect::<Option<_>>()?;
        (ends.len() == 1 || (ends.len() == 2 && ends[0] < ends[1])).then_some(ends)
    };
    let mut ranges: Vec<_> = text.split(',').map(range).collect::<Option<_>>()?;
    ranges.sort();
    let spell = |ends: &Vec<u16>| ends.iter().map(u16::to_string).collect::<Vec<_>>().join(":");
    Some(ranges.iter().map(spell).collect::<Vec<_>>().join(","))
}
