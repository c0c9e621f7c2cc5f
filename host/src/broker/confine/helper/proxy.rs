//! Carries the command's connections to the allowed hosts, and reports each one.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};

use super::Reporter;
use crate::broker::confine::protocol::{AllowedHost, ConnectionOutcome, HelperReport, Reach, Surroundings};
use crate::broker::http::is_private;
use crate::model::{ConfineMode, Destination};

const MOST_CONNECTIONS: usize = 400;
const LONGEST_HEAD: usize = 64 << 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// For what the command sent just before it ended.
const LINGER: Duration = Duration::from_secs(2);

struct Proxy {
    hosts: Vec<AllowedHost>,
    mode: ConfineMode,
    reporter: Reporter,
}

/// What a client of the HTTP proxy asked for.
struct ProxyRequest {
    to: Destination,
    /// For the client, once connected.
    reply: &'static [u8],
    /// For the server.
    forward: Vec<u8>,
}

/// Returns once `end` can be read.
pub fn serve(surroundings: &Surroundings, listeners: &[TcpListener], end: BorrowedFd, reporter: &Reporter) {
    // A connection that cannot be recorded is not made.
    let Ok(reporter) = reporter.0.try_clone().map(Reporter) else { return };
    let proxy = Arc::new(Proxy { hosts: surroundings.hosts.clone(), mode: surroundings.mode, reporter });
    let mut open: Vec<JoinHandle<_>> = Vec::new();
    let mut has_ended = false;
    while !has_ended {
        let mut waiting = vec![PollFd::new(&end, PollFlags::IN)];
        waiting.extend(listeners.iter().map(|listener| PollFd::new(listener, PollFlags::IN)));
        has_ended = poll(&mut waiting, None).is_ok() && !waiting[0].revents().is_empty();
        for (listener, wanted) in listeners.iter().zip(&surroundings.listeners) {
            while let Ok((client, _)) = listener.accept() {
                open.retain(|connection| !connection.is_finished());
                if open.len() < MOST_CONNECTIONS {
                    let (proxy, to) = (proxy.clone(), wanted.leads_to.clone());
                    open.extend(thread::Builder::new().spawn(move || proxy.carry(client, to)));
                }
            }
        }
    }
    let ended = Instant::now();
    while open.iter().any(|connection| !connection.is_finished()) && ended.elapsed() < LINGER {
        thread::sleep(Duration::from_millis(1));
    }
}

impl Proxy {
    /// Returns once the client has sent everything.
    fn carry(&self, mut client: TcpStream, leads_to: Option<Destination>) -> io::Result<()> {
        let speaks_http = leads_to.is_none();
        let request = match leads_to {
            Some(to) => Some(ProxyRequest { to, reply: b"", forward: Vec::new() }),
            None => read_request(&mut client)?,
        };
        let Some(ProxyRequest { to, reply, forward }) = request else { return refuse(client, "400 Bad Request") };
        let began = Instant::now();
        let (server, outcome) = self.connect(&to).map_or_else(|why| (None, why), |(server, how)| (Some(server), how));
        let status = match outcome {
            ConnectionOutcome::Failed(_) => format!("502 Lectern cannot reach {to}"),
            _ => format!("403 Lectern's confinement does not allow {to}"),
        };
        self.reporter.send(&[HelperReport::Connection {
            to,
            outcome,
            milliseconds: began.elapsed().as_millis() as u64,
        }]);
        let Some(mut server) = server else { return if speaks_http { refuse(client, &status) } else { Ok(()) } };
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        client.write_all(reply)?;
        server.write_all(&forward)?;
        let (client, server) = (Arc::new(client), Arc::new(server));
        let (from, to) = (server.clone(), client.clone());
        thread::Builder::new().spawn(move || pump(&from, &to))?;
        pump(&client, &server);
        Ok(())
    }

    /// A name that is not allowed is not even looked up, since the question would carry it out.
    fn connect(&self, to: &Destination) -> Result<(TcpStream, ConnectionOutcome), ConnectionOutcome> {
        let reach = self.hosts.iter().filter(|host| host.pattern.covers(to)).map(|host| host.reach).max();
        let is_learning = self.mode == ConfineMode::Learn;
        if reach.is_none() && !is_learning {
            return Err(ConnectionOutcome::NotListed);
        }
        let failed = |error: io::Error| ConnectionOutcome::Failed(error.to_string());
        let addresses: Vec<SocketAddr> = (to.host.as_str(), to.port).to_socket_addrs().map_err(failed)?.collect();
        let needed = match addresses.iter().any(|address| is_private(address.ip())) {
            true => Reach::AnyAddress,
            false => Reach::PublicAddresses,
        };
        let outcome = match reach >= Some(needed) {
            true => ConnectionOutcome::Connected,
            false if is_learning => ConnectionOutcome::Learned,
            false => return Err(ConnectionOutcome::PrivateAddress),
        };
        let mut last = io::Error::other("it has no address");
        for address in &addresses {
            match TcpStream::connect_timeout(address, CONNECT_TIMEOUT) {
                Ok(server) => return Ok((server, outcome)),
                Err(error) => last = error,
            }
        }
        Err(failed(last))
    }
}

fn pump(mut from: &TcpStream, mut to: &TcpStream) {
    let how = if io::copy(&mut from, &mut to).is_ok() { Shutdown::Write } else { Shutdown::Both };
    _ = to.shutdown(how);
}

fn refuse(mut client: TcpStream, status: &str) -> io::Result<()> {
    client.write_all(format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n").as_bytes())
}

/// None if it is neither a `CONNECT` nor a request for an `http` URL.
fn read_request(client: &mut TcpStream) -> io::Result<Option<ProxyRequest>> {
    let (mut received, mut piece) = (Vec::new(), [0; 4096]);
    while received.len() < LONGEST_HEAD {
        match client.read(&mut piece)? {
            0 => break,
            count => received.extend(&piece[..count]),
        }
        let mut headers = [httparse::EMPTY_HEADER; 128];
        let mut head = httparse::Request::new(&mut headers);
        match head.parse(&received) {
            Ok(httparse::Status::Complete(length)) => return Ok(understand(&head, &received[length..])),
            Ok(httparse::Status::Partial) => {}
            Err(_) => break,
        }
    }
    Ok(None)
}

fn understand(head: &httparse::Request, rest: &[u8]) -> Option<ProxyRequest> {
    let (method, target) = (head.method?, head.path?);
    let one_host = |text: &str| Destination::parse(text).filter(|to| !to.is_wildcard());
    if method == "CONNECT" {
        return Some(ProxyRequest {
            to: one_host(target)?,
            reply: b"HTTP/1.1 200 Connected\r\n\r\n",
            forward: rest.to_vec(),
        });
    }
    let url = target.parse::<http::Uri>().ok().filter(|url| url.scheme_str() == Some("http"))?;
    let to = one_host(&format!("{}:{}", url.host()?, url.port_u16().unwrap_or(80)))?;
    let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
    // The client's next request may be for another host, so it must not come on this connection.
    let mut forward =
        format!("{method} {}{query} HTTP/1.{}\r\nConnection: close\r\n", url.path(), head.version?).into_bytes();
    for header in head.headers.iter() {
        let name = header.name.to_ascii_lowercase();
        if name != "connection" && !name.starts_with("proxy-") {
            forward.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
    }
    forward.extend([b"\r\n", rest].concat());
    Some(ProxyRequest { to, reply: b"", forward })
}
