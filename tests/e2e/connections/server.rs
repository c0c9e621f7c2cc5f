//! An HTTP server on loopback, over TLS or on a Unix socket, with a proxy and the certificates that they need.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::{Arc, Mutex};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value as Json, json};

use crate::support::Project;

#[derive(Clone, Debug, Default)]
pub struct Seen {
    pub method: String,
    pub target: String,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: String,
    pub has_certificate: bool,
}

impl Seen {
    pub fn authorization(&self) -> &str {
        self.headers.get("authorization").map_or("", String::as_str)
    }

    pub fn form(&self) -> BTreeMap<String, String> {
        url::form_urlencoded::parse(self.body.as_bytes()).into_owned().collect()
    }

    /// Repeats the request, its credential included.
    pub fn echo(&self) -> (u16, Json) {
        (200, json!({"target": self.target, "headers": self.headers}))
    }
}

/// Also gets the earlier requests.
pub trait Handler: Fn(&Seen, &[Seen]) -> (u16, Json) + Send + Sync + 'static {}
impl<F: Fn(&Seen, &[Seen]) -> (u16, Json) + Send + Sync + 'static> Handler for F {}

#[derive(Clone, Default)]
pub struct Server {
    pub url: String,
    pub port: u16,
    seen: Arc<Mutex<Vec<Seen>>>,
}

fn echo(request: &Seen, _: &[Seen]) -> (u16, Json) {
    request.echo()
}

impl Server {
    fn listen(scheme: &str, serve: impl Fn(&Self, TcpStream) -> Option<()> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let server = Self { url: format!("{scheme}://127.0.0.1:{port}"), port, ..Self::default() };
        let shared = Arc::new((server.clone(), serve));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let shared = shared.clone();
                std::thread::spawn(move || shared.1(&shared.0, stream));
            }
        });
        server
    }

    pub fn new(handler: impl Handler) -> Self {
        Self::listen("http", move |server, mut stream| server.answer(receive(&mut stream)?, &mut stream, &handler))
    }

    pub fn echo() -> Self {
        Self::new(echo)
    }

    /// Echoes, with `keys/NAME.crt`. A client's certificate must be from `keys/ca.crt`.
    pub fn tls(project: &Project, name: &str, needs_certificate: bool) -> Self {
        let certificate = |name: &str| CertificateDer::from_pem_file(project.path(format!("keys/{name}.crt"))).unwrap();
        #[allow(deprecated, reason = "ring is the provider that the host is built with")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut roots = RootCertStore::empty();
        roots.add(certificate("ca")).unwrap();
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        let clients = if needs_certificate { clients } else { clients.allow_unauthenticated() }.build().unwrap();
        let key = PrivateKeyDer::from_pem_file(project.path(format!("keys/{name}.key"))).unwrap();
        let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
        let config = config.with_client_cert_verifier(clients).with_single_cert(vec![certificate(name)], key);
        let config = Arc::new(config.unwrap());
        Self::listen("https", move |server, stream| {
            let mut stream = StreamOwned::new(ServerConnection::new(config.clone()).ok()?, stream);
            let Some(request) = receive(&mut stream) else {
                // To close with unread input would reset the connection, and could lose the alert.
                return stream.sock.read_to_end(&mut Vec::new()).ok().map(drop);
            };
            let request = Seen { has_certificate: stream.conn.peer_certificates().is_some(), ..request };
            server.answer(request, &mut stream, &echo)
        })
    }

    pub fn on_socket(path: &Path) -> Self {
        let (listener, server) = (UnixListener::bind(path).unwrap(), Self::default());
        let shared = server.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                receive(&mut stream).and_then(|request| shared.answer(request, &mut stream, &echo));
            }
        });
        server
    }

    /// Tunnels to `behind`, whatever name is asked for. Echoes a request that is not for a tunnel.
    pub fn proxy(behind: &Self) -> Self {
        let port = behind.port;
        Self::listen("http", move |server, mut client| {
            let request = receive(&mut client)?;
            if request.method != "CONNECT" {
                return server.answer(request, &mut client, &echo);
            }
            server.seen.lock().unwrap().push(request);
            let upstream = TcpStream::connect(("127.0.0.1", port)).ok()?;
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").ok()?;
            let pass = |mut from: &TcpStream, mut to: &TcpStream| {
                _ = std::io::copy(&mut from, &mut to);
                _ = to.shutdown(Shutdown::Write);
            };
            std::thread::scope(|scope| {
                scope.spawn(|| pass(&client, &upstream));
                pass(&upstream, &client);
            });
            Some(())
        })
    }

    fn answer(&self, request: Seen, stream: &mut impl Write, handler: &impl Handler) -> Option<()> {
        let mut seen = self.seen.lock().unwrap();
        let (status, body) = handler(&request, &seen);
        seen.push(request);
        drop(seen);
        let body = body.to_string();
        let head = format!("HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len());
        stream.write_all((head + &body).as_bytes()).and_then(|()| stream.flush()).ok()
    }

    /// The requests since this was last asked.
    pub fn take(&self) -> Vec<Seen> {
        std::mem::take(&mut self.seen.lock().unwrap())
    }

    pub fn take_authorizations(&self) -> Vec<String> {
        self.take().iter().map(|request| request.authorization().to_owned()).collect()
    }
}

fn receive(stream: &mut impl Read) -> Option<Seen> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let (method, target) = head.first()?.rsplit_once(' ')?.0.split_once(' ')?;
    let headers = head[1..].iter().filter_map(|line| line.split_once(": "));
    let headers: BTreeMap<_, _> = headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
    let body = std::io::read_to_string(reader.take(length)).ok()?;
    Some(Seen { method: method.into(), target: target.into(), headers, body, has_certificate: false })
}

/// Makes `keys/NAME.crt` and `.key` for `ca`, for `server` and `client` under it, and for the self-signed `own`.
pub fn make_certificates(project: &Project) -> Option<()> {
    let script = r#"mkdir -p keys; cd keys
        new() { name=$1; shift; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
            -subj "/CN=$name" -keyout "$name.key" -out "$name.crt" "$@"; }
        names=subjectAltName=IP:127.0.0.1,DNS:api.invalid
        new ca
        new own -addext $names
        new server -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE -addext $names
        new client -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE"#;
    super::shell(project, "openssl", script).map(drop)
}
