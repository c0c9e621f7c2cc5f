use std::sync::{Arc, Mutex};

use serde_json::Value as Json;

use super::{Backend, SECRET, small};
use crate::support::{Project, free_port};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const PARENT: &str = "00f067aa0ba902b7";

/// A request's path and headers as text, and its body.
type Received = (String, Vec<u8>);

/// An OTLP/HTTP collector on loopback.
struct Collector {
    server: Arc<tiny_http::Server>,
    received: Arc<Mutex<Vec<Received>>>,
}

impl Collector {
    fn start() -> Self {
        let collector =
            Self { server: Arc::new(tiny_http::Server::http("127.0.0.1:0").unwrap()), received: Arc::default() };
        let (server, received) = (collector.server.clone(), collector.received.clone());
        std::thread::spawn(move || {
            for mut request in server.incoming_requests() {
                let mut body = Vec::new();
                request.as_reader().read_to_end(&mut body).unwrap();
                let headers: String = request.headers().iter().map(|header| format!("\n{header}")).collect();
                received.lock().unwrap().push((format!("{}{headers}", request.url()).to_lowercase(), body));
                _ = request.respond(tiny_http::Response::empty(200));
            }
        });
        collector
    }

    fn watch(&self, project: Project) -> Project {
        project.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", self.server.server_addr()))
    }

    fn take(&self) -> Vec<(String, Vec<u8>)> {
        std::mem::take(&mut self.received.lock().unwrap())
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

/// Its task fails, after printing the secret and an escape sequence.
fn leaky() -> Project {
    let project = small(&Backend::Sqlite);
    project.edit("lectern.yaml", "[conf]", "[conf, login]");
    project
        .edit("lectern.yaml", "cat out/conf >> reloads", "cat out/login noise >&2; exit 3")
        .write("noise", "\x1b[2J");
    project
}

#[test]
fn spans_nest_under_traceparent_and_hold_no_secret() {
    let collector = Collector::start();
    let project = collector.watch(leaky()).env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json");
    project.env("TRACEPARENT", format!("00-{TRACE}-{PARENT}-01")).run("apply --yes").exits(1);

    let mut spans = Vec::new();
    for (_, body) in collector.take() {
        assert!(!String::from_utf8_lossy(&body).contains(SECRET));
        let batch: Json = serde_json::from_slice(&body).unwrap();
        spans.extend(batch["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap().clone());
    }
    let child = |parent: &Json, name: &str| {
        let found = spans.iter().find(|span| span["parentSpanId"] == *parent && span["name"] == name);
        found.unwrap_or_else(|| panic!("no `{name}` under {parent} in {spans:#?}"))
    };
    assert!(spans.iter().all(|span| span["traceId"] == TRACE));
    let run = child(&PARENT.into(), "lectern apply");
    child(&child(&run["spanId"], "plan conf")["spanId"], "machine read");
    let conf = child(&run["spanId"], "apply conf");
    assert!(child(&conf["spanId"], "machine write")["attributes"].to_string().contains("allowed"));
    let reload = child(&run["spanId"], "apply reload");
    assert!(reload["status"]["message"].as_str().unwrap().contains("(sensitive)"), "{reload}");
    assert_eq!([run, reload, conf].map(|span| span["status"]["code"] == 2), [true, true, false]);
}

#[test]
fn the_standard_variables_are_honoured() {
    let collector = Collector::start();
    let project = collector.watch(small(&Backend::Sqlite)).env("OTEL_EXPORTER_OTLP_HEADERS", "x-team=blue");
    let project = project.env("OTEL_SERVICE_NAME", "shop-deploys");
    project.ok("plan");
    let (head, body) = collector.take().remove(0);
    for expected in ["/v1/traces\n", "x-team: blue", "application/x-protobuf"] {
        assert!(head.contains(expected), "{head}");
    }
    assert!(String::from_utf8_lossy(&body).contains("shop-deploys"));

    let project = project.env("OTEL_SDK_DISABLED", "true");
    project.ok("plan");
    let project = project.env("OTEL_SDK_DISABLED", "").env("OTEL_TRACES_EXPORTER", "none");
    project.ok("plan");
    let project = project.env("OTEL_TRACES_EXPORTER", "otlp").env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
    project.ok("plan").says("`grpc` is not supported");
    assert!(collector.take().is_empty());
}

#[test]
fn a_collector_that_is_down_only_warns() {
    let project =
        small(&Backend::Sqlite).env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://127.0.0.1:{}", free_port()));
    project.apply().says("cannot export spans");
}

#[test]
fn verbose_logs_calls_on_stderr_scrubbed_and_escaped() {
    let project = leaky();
    project.ok("plan").never_says("allowed");
    let run = project.run("apply --yes --json -vv").exits(1).never_says(SECRET).never_says("\x1b");
    assert!(run.stderr.contains("conf: machine read allowed") && run.stderr.contains("conf: machine write allowed"));
    assert_eq!(run.summary()["failed"], serde_json::json!(["reload"]));
}
