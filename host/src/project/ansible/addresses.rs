//! The filters of `ansible.utils` for IP addresses and networks.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use super::value::{Py, PyArguments, PyResult, needed};

pub const FILTERS: &str = "ipaddr ipmath ipv4 ipv6 ipwrap nthhost";

/// An address with its network.
#[derive(Clone, Copy)]
struct Interface {
    net: IpNet,
    /// Whether it was written with a `/`.
    has_prefix: bool,
}

fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

fn moved(address: IpAddr, by: i128) -> Option<IpAddr> {
    let sum = number(address).checked_add_signed(by)?;
    Some(if address.is_ipv4() {
        Ipv4Addr::from_bits(sum.try_into().ok()?).into()
    } else {
        Ipv6Addr::from_bits(sum).into()
    })
}

impl Interface {
    /// None for what is no address.
    fn parse(value: &Py) -> PyResult<Option<Self>> {
        if !value.is_true()? || matches!(value, Py::Bool(_)) {
            return Ok(None);
        }
        let text = value.string()?;
        let (address, prefix) = text.split_once('/').map_or((&*text, None), |(address, rest)| (address, Some(rest)));
        let Ok(address) = address.parse::<IpAddr>() else {
            return match address.parse::<u128>() {
                Ok(_) => Err("an address that is written as one number is not supported".into()),
                Err(_) => Ok(None),
            };
        };
        if address.is_ipv6() && (1 << 16..1 << 32).contains(&number(address)) {
            return Err("an IPv4-compatible IPv6 address is not supported".into());
        }
        let net = match prefix.map(|prefix| (prefix.parse(), prefix.parse::<IpAddr>())) {
            None => Some(address.into()),
            Some((Ok(length), _)) => IpNet::new(address, length).ok(),
            Some((_, Ok(mask))) if mask.is_ipv4() == address.is_ipv4() => {
                Some(IpNet::with_netmask(address, mask).map_err(|_| "what follows the `/` is not a netmask")?)
            }
            _ => None,
        };
        Ok(net.map(|net| Self { net, has_prefix: prefix.is_some() }))
    }

    /// The number of its addresses, less one.
    fn span(self) -> u128 {
        number(self.net.hostmask())
    }

    /// A negative position counts from the end.
    fn nth(self, position: i128) -> Option<IpAddr> {
        let found =
            if position < 0 { moved(self.net.broadcast(), position + 1) } else { moved(self.net.network(), position) };
        found.filter(|address| self.net.contains(address))
    }

    fn wrapped(self, written: &Py) -> Py {
        match self.net {
            IpNet::V4(_) => written.clone(),
            net if self.has_prefix => format!("[{}]/{}", net.addr(), net.prefix_len()).into(),
            net => format!("[{}]", net.addr()).into(),
        }
    }

    fn usable(self, query: &str) -> PyResult {
        if !self.has_prefix {
            return Err(format!("`{query}` needs a network"));
        }
        let margin = i128::from(self.span() > 1);
        let ends = self.nth(margin).zip(self.nth(-1 - margin)).filter(|_| self.span() > 0);
        let Some((first, last)) = ends else { return Ok(Py::None) };
        let near = |by| moved(self.net.addr(), by).filter(|address| (first..=last).contains(address));
        let found = match query {
            "range_usable" => return Ok(format!("{first}-{last}").into()),
            "first_usable" => Some(first),
            "last_usable" => Some(last),
            "next_usable" => near(1),
            _ => near(-1),
        };
        Ok(found.map_or(Py::None, |address| address.to_string().into()))
    }

    fn answer(self, query: &str, written: &Py) -> PyResult {
        let (net, address, span) = (self.net, self.net.addr(), self.span());
        let text = |shown: &dyn ToString| Py::from(shown.to_string());
        let only_if = |holds: bool, value: Py| if holds { value } else { Py::None };
        let size = |less: i128| i128::try_from(span).ok().and_then(|span| span.checked_add(1 - less)).map(Py::Int);
        let is_first = address == net.network();
        Ok(match query {
            "" if !self.has_prefix => text(&address),
            "" | "cidr" => text(&net),
            "address" | "ip" => only_if(!is_first || span < 2 || address.is_ipv6(), text(&address)),
            "address/prefix" | "host/prefix" | "gateway" | "gw" | "hostnet" | "router" => {
                if span > 1 && (is_first || address == net.broadcast()) { false.into() } else { text(&net) }
            }
            "host" => only_if(!is_first || span < 2, text(&net)),
            "ip/prefix" => only_if(span == 1 || !is_first, text(&net)),
            "net" => only_if(span > 0 && is_first, text(&net)),
            "bool" => true.into(),
            "broadcast" => only_if(span > 1, text(&net.broadcast())),
            "hostmask" | "wildcard" => text(&net.hostmask()),
            "netmask" => text(&net.netmask()),
            "network" | "network_id" => text(&net.network()),
            "subnet" | "network/prefix" => text(&net.trunc()),
            "prefix" => Py::Int(net.prefix_len().into()),
            "size" => size(0).ok_or("a number is too large")?,
            "size_usable" => size([1, 0, 2][span.min(2) as usize]).ok_or("a number is too large")?,
            "type" => if span > 0 && is_first { "network" } else { "address" }.into(),
            "version" => Py::Int(if address.is_ipv4() { 4 } else { 6 }),
            "lo" | "loopback" => only_if(address.is_loopback(), written.clone()),
            "wrap" => self.wrapped(written),
            "first_usable" | "last_usable" | "next_usable" | "previous_usable" | "range_usable" => {
                self.usable(query)?
            }
            "revdns" => Py::from(match address {
                IpAddr::V4(it) => {
                    it.octets().iter().fold("in-addr.arpa.".into(), |rest: String, n| format!("{n}.{rest}"))
                }
                IpAddr::V6(it) => {
                    hex::encode(it.octets()).chars().fold("ip6.arpa.".into(), |rest, c| format!("{c}.{rest}"))
                }
            }),
            _ => match (query.parse::<i128>(), query.parse::<IpNet>().or(query.parse::<IpAddr>().map(IpNet::from))) {
                (Ok(_), _) if span == 0 => self.answer("", written)?,
                (Ok(position), _) => {
                    self.nth(position).map_or(false.into(), |found| format!("{found}/{}", net.prefix_len()).into())
                }
                (_, Ok(outer)) => only_if(outer.contains(&net), written.clone()),
                _ => return Err(format!("the query `{query}` is not supported")),
            },
        })
    }
}

pub fn filter(name: &str, value: &Py, arguments: &PyArguments) -> PyResult {
    let [argument] = arguments.bind([if name == "ipmath" { "amount" } else { "query" }])?;
    let query = argument.map_or(Ok(String::new()), Py::string)?;
    let is_list = value.is_list();
    let one = |value: &Py| {
        if value.shape().is_some() {
            return value.not("an address");
        }
        let is_wanted = |it: &Interface| name != if it.net.addr().is_ipv4() { "ipv6" } else { "ipv4" };
        Ok(match (name, Interface::parse(value)?.filter(is_wanted)) {
            ("ipwrap", _) if !query.is_empty() => return Err("`ipwrap` takes no query here".into()),
            ("ipwrap", Some(found)) if found.net.addr().is_ipv4() && !is_list => found.answer("", value)?,
            ("ipwrap", found) => found.map_or(value.clone(), |found| found.wrapped(value)),
            ("ipmath", found) => {
                let sum = moved(found.ok_or("`ipmath` needs an address")?.net.addr(), needed(argument)?.int()?);
                sum.ok_or("the result is not an address")?.to_string().into()
            }
            ("nthhost", Some(found)) => query
                .parse()
                .ok()
                .and_then(|position| found.nth(position))
                .map_or(false.into(), |it| it.to_string().into()),
            (_, Some(found)) => found.answer(&query, value)?,
            (_, None) => false.into(),
        })
    };
    if !is_list || matches!(name, "ipmath" | "nthhost") {
        return one(value);
    }
    let answers = value.items()?.iter().map(one).collect::<PyResult<Vec<_>>>()?;
    Py::list(answers.into_iter().filter(|answer| name == "ipwrap" || answer.is_true() == Ok(true)))
}
