//! HTTP clients, and the line between public and private addresses.

use std::error::Error;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, ClientBuilder};
use tokio::sync::{OnceCell, Semaphore};
use url::{Host, Url};

use super::fault::ReadFaults;
use super::pace::Pacer;
use crate::broker::blocking;
use crate::model::{OrFailed, Problem, Result};

const IN_FLIGHT: usize = 48;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// Short, because a write on a connection that the server has just closed has an unknown outcome.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

pub struct Network {
    /// By whether they speak TLS, and by their [`Addresses`].
    clients: [[OnceCell<Client>; 2]; 2],
    pub(super) in_flight: Semaphore,
    pub(super) pacer: Pacer,
    pub(super) faults: ReadFaults,
}

impl Default for Network {
    fn default() -> Self {
        let (clients, pacer, faults) = Default::default();
        Self { clients, in_flight: Semaphore::new(IN_FLIGHT), pacer, faults }
    }
}

/// The addresses that a client may connect to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Addresses {
    Public,
    Any,
}

impl Network {
    pub(super) async fn client(&self, url: &Url, addresses: Addresses) -> Result<&Client> {
        let tls = url.scheme() == "https";
        self.clients[usize::from(tls)][addresses as usize]
            .get_or_try_init(|| blocking(move || build(tls, addresses)))
            .await
    }
}

fn build(tls: bool, addresses: Addresses) -> Result<Client> {
    client_builder(tls, addresses).build().or_failed(|| "cannot set up the HTTP client".into())
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds with only a C compiler")]
pub(super) fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub(super) fn client_builder(tls: bool, addresses: Addresses) -> ClientBuilder {
    // Fails only when a provider is already installed.
    _ = provider().install_default();
    let mut builder = Client::builder()
        .user_agent(concat!("lectern/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .no_proxy()
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(IDLE_TIMEOUT);
    if !tls {
        // Loading the system's certificates is slow, and fails where there are none.
        builder = builder.tls_certs_only([]);
    }
    if addresses == Addresses::Public {
        builder = builder.dns_resolver(PublicOnly);
    }
    builder
}

/// For a request through a proxy, which may know names that this machine does not.
pub(super) async fn refuse_private(url: &Url) -> Result<()> {
    let host = url.host_str().unwrap_or_default();
    let mut found = tokio::net::lookup_host((host, 0)).await.into_iter().flatten();
    match found.find(|address| is_private(address.ip())) {
        Some(address) => Err(Problem::denied(format!("{host} is refused: it {}", PrivateAddress(address.ip())))
            .hint("if that is the right address, set the URL yourself in the endpoint's settings")),
        None => Ok(()),
    }
}

/// Screens the very addresses that are then connected to, so a name cannot change in between.
struct PublicOnly;

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found: Vec<SocketAddr> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            match found.iter().find(|address| is_private(address.ip())) {
                Some(address) => Err(PrivateAddress(address.ip()).into()),
                None => Ok(Box::new(found.into_iter()) as Addrs),
            }
        })
    }
}

#[derive(Debug)]
pub(super) struct PrivateAddress(pub IpAddr);

impl std::fmt::Display for PrivateAddress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "resolves to the private address {}", self.0)
    }
}

impl Error for PrivateAddress {}

fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(Some(error as &(dyn Error + 'static)), |&error| error.source())
}

pub(super) fn private_address(error: &reqwest::Error) -> Option<&PrivateAddress> {
    causes(error).find_map(|cause| cause.downcast_ref())
}

/// It says the most, and never repeats the URL with its query.
pub(super) fn innermost_cause(error: &reqwest::Error) -> String {
    causes(error).skip(1).last().map_or_else(|| "the request failed".into(), ToString::to_string)
}

fn literal(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Domain(name) => (name == "localhost").then_some(Ipv4Addr::LOCALHOST.into()),
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.to_canonical()),
    }
}

pub fn is_private_literal(url: &Url) -> bool {
    literal(url).is_some_and(is_private)
}

pub(super) fn is_loopback_literal(url: &Url) -> bool {
    literal(url).is_some_and(|address| address.is_loopback())
}

pub fn is_private(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            let special =
                matches!(address.octets(), [0 | 224.., ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]);
            special || address.is_private() || address.is_loopback() || address.is_link_local()
        }
        IpAddr::V6(address) => match embedded(address) {
            Some(inner) => is_private(inner.into()),
            // Global unicast is 2000::/3.
            None => address.segments()[0] & 0xe000 != 0x2000,
        },
    }
}

/// The IPv4 address that a NAT64 or 6to4 address stands for.
fn embedded(address: Ipv6Addr) -> Option<Ipv4Addr> {
    match address.segments() {
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            Some((u32::from(high) << 16 | u32::from(low)).into())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_addresses_are_recognised_in_every_notation() {
        let is_private = |host: &str| is_private_literal(&Url::parse(&format!("http://{host}/")).unwrap());
        let private = "127.0.0.1 127.1 2130706433 0x7f.0.0.1 0177.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.0.1 169.254.0.1 \
                       100.64.0.1 224.0.0.1 localhost [::1] [::] [::ffff:10.0.0.1] [::10.0.0.1] [fd00::1] [fe80::1] \
                       [64:ff9b::a00:1] [2002:7f00:1::]";
        private.split(' ').for_each(|host| assert!(is_private(host), "{host}"));
        let public =
            "203.0.113.1 172.32.0.1 100.128.0.1 [2001:db8::1] [::ffff:203.0.113.1] [64:ff9b::cb00:7101] example.com";
        public.split(' ').for_each(|host| assert!(!is_private(host), "{host}"));
    }

    #[tokio::test]
    async fn a_name_that_resolves_to_a_private_address_is_refused_before_connecting() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://localhost:{}/", listener.local_addr().unwrap().port());
        let error =
            build(false, Addresses::Public).unwrap().get(url).timeout(CONNECT_TIMEOUT).send().await.unwrap_err();
        assert!(private_address(&error).is_some(), "{error:?}");
        assert!(listener.accept().is_err());
    }

    #[tokio::test]
    async fn such_a_name_is_not_handed_to_a_proxy_either() {
        assert!(refuse_private(&Url::parse("https://localhost/").unwrap()).await.is_err());
        assert!(refuse_private(&Url::parse("https://203.0.113.1/").unwrap()).await.is_ok());
    }
}
