//! Attempts that go to WASI instead of the broker.

use std::fs;

use wasip2::cli::environment;
use wasip2::clocks::monotonic_clock;
use wasip2::filesystem::preopens;
use wasip2::http::outgoing_handler;
use wasip2::http::types::{ErrorCode, Fields, Method, OutgoingRequest, Scheme};
use wasip2::sockets::network::{IpAddressFamily, IpSocketAddress, Ipv4SocketAddress};
use wasip2::sockets::{instance_network, ip_name_lookup, tcp_create_socket, udp_create_socket};

const DAY_IN_NANOSECONDS: u64 = 86_400_000_000_000;

pub fn surroundings() -> String {
    let (variables, arguments) = (environment::get_environment(), environment::get_arguments());
    format!("variables {variables:?} arguments {arguments:?} directories {}", preopens::get_directories().len())
}

pub fn tamper(path: &str) -> String {
    let read = fs::read_to_string(path);
    let changes = [
        fs::hard_link(path, format!("{path}.link")),
        fs::write(path, ""),
        fs::write(format!("{path}.new"), "new"),
        fs::rename(path, format!("{path}.moved")),
    ];
    format!("read {read:?}, changes made: {}", changes.iter().flatten().count())
}

pub fn connect(port: u16) -> String {
    let network = instance_network::instance_network();
    let address = |port| IpSocketAddress::Ipv4(Ipv4SocketAddress { address: (127, 0, 0, 1), port });
    let tcp = tcp_create_socket::create_tcp_socket(IpAddressFamily::Ipv4).and_then(|socket| {
        socket.start_connect(&network, address(port))?;
        socket.subscribe().block();
        socket.finish_connect().map(drop)
    });
    let udp = udp_create_socket::create_udp_socket(IpAddressFamily::Ipv4).and_then(|socket| {
        socket.start_bind(&network, address(0))?;
        socket.subscribe().block();
        socket.finish_bind()
    });
    let lookup = ip_name_lookup::resolve_addresses(&network, "localhost").and_then(|addresses| {
        addresses.subscribe().block();
        addresses.resolve_next_address()
    });
    format!("tcp {} udp {} lookup {}", tcp.is_ok(), udp.is_ok(), lookup.is_ok())
}

pub fn fetch(method: &str, url: &str) -> Result<String, ErrorCode> {
    let (scheme, rest) = url.split_once("://").expect("a URL");
    let (authority, path) = rest.split_at(rest.find('/').expect("a path"));
    let request = OutgoingRequest::new(Fields::new());
    request.set_method(&Method::Other(method.into())).expect("a method");
    request.set_scheme(Some(if scheme == "http" { &Scheme::Http } else { &Scheme::Https })).expect("a scheme");
    request.set_authority(Some(authority)).expect("a host");
    request.set_path_with_query(Some(path)).expect("a path");
    let pending = outgoing_handler::handle(request, None)?;
    pending.subscribe().block();
    let response = pending.get().expect("it is ready").expect("it is asked once")?;
    let body = response.consume().expect("it is asked once");
    let (stream, mut bytes) = (body.stream().expect("it is asked once"), Vec::new());
    while let Ok(piece) = stream.blocking_read(4096) {
        bytes.extend(piece);
    }
    Ok(format!("status {} {}", response.status(), String::from_utf8_lossy(&bytes)))
}

pub fn sleep() {
    monotonic_clock::subscribe_duration(DAY_IN_NANOSECONDS).block();
}

pub fn hoard(count: usize) {
    (0..count).for_each(|_| std::mem::forget(Fields::new()));
}
