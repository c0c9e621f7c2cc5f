//! A loopback HTTP server that remembers what reached it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

#[derive(Clone, Default)]
pub struct Received {
    /// Such as `GET /v1/things`.
    pub line: String,
    /// One a line, in lower case.
    pub headers: String,
    pub body: String,
}

pub enum Answer {
    /// A status, header lines and a body.
    Reply(u16, String, String),
    HangUp,
    Silence,
}

pub fn ok(body: &str) -> Answer {
    Answer::Reply(200, String::new(), body.into())
}

pub fn status(code: u16, headers: &str) -> Answer {
    Answer::Reply(code, headers.into(), String::new())
}

#[derive(Default)]
struct Log {
    requests: Mutex<Vec<Received>>,
    connections: AtomicUsize,
    closed: AtomicBool,
}

pub struct Mock {
    pub port: u16,
    log: Arc<Log>,
}

impl Mock {
    /// `answer` also gets the number of requests before this one.
    pub fn new(answer: impl Fn(&Received, usize) -> Answer + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { port: listener.local_addr().unwrap().port(), log: Arc::default() };
        let (log, answer) = (mock.log.clone(), Arc::new(answer));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !log.closed.load(Ordering::SeqCst)) {
                log.connections.fetch_add(1, Ordering::SeqCst);
                let (log, answer) = (log.clone(), answer.clone());
                std::thread::spawn(move || serve(stream, &log, &*answer));
            }
        });
        mock
    }

    /// Repeats the request's headers, credential included, in its own headers and its body.
    pub fn echo() -> Self {
        Self::new(|request, _| {
            let headers = request.headers.lines().map(|line| format!("x-echo-{line}\n")).collect();
            Answer::Reply(200, headers, serde_json::json!({"id": "t1", "headers": request.headers}).to_string())
        })
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/v1", self.port)
    }

    pub fn requests(&self) -> Vec<Received> {
        self.log.requests.lock().unwrap().clone()
    }

    pub fn lines(&self) -> Vec<String> {
        self.requests().into_iter().map(|request| request.line).collect()
    }

    pub fn connections(&self) -> usize {
        self.log.connections.load(Ordering::SeqCst)
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.log.closed.store(true, Ordering::SeqCst);
        _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn serve(mut stream: TcpStream, log: &Log, answer: &dyn Fn(&Received, usize) -> Answer) -> Option<()> {
    let mut reader = BufReader::new(stream.try_clone().ok()?);
    let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let line = head.first()?.rsplit_once(' ')?.0.to_owned();
    let headers = head[1..].join("\n").to_lowercase();
    let length = headers.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let body = std::io::read_to_string((&mut reader).take(length.unwrap_or(0))).ok()?;
    let request = Received { line, headers, body };
    let earlier = {
        let mut requests = log.requests.lock().unwrap();
        requests.push(request.clone());
        requests.len() - 1
    };
    match answer(&request, earlier) {
        Answer::Reply(status, headers, body) => {
            let headers: String = headers.lines().flat_map(|line| [line, "\r\n"]).collect();
            let head =
                format!("HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n", body.len());
            stream.write_all((head + &body).as_bytes()).ok()
        }
        Answer::HangUp => None,
        Answer::Silence => reader.read_to_end(&mut Vec::new()).ok().map(drop),
    }
}
