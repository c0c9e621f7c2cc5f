use std::process::Stdio;
use std::sync::{Arc, Mutex};

use serde_json::Value as Json;

use super::{Backend, SECRET, small};
use crate::support::{Project, Run, free_port, program, wait_until};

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

/// Runs `state list` with these `OTEL_` variables, and JSON unless they say otherwise.
fn list_with(collector: &Collector, variables: &[(&str, &str)]) -> (Run, Vec<Received>) {
    let project = collector.watch(Project::new("stack: shop\nresources: {}\n"));
    let project =
        project.env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json").env("TRACEPARENT", format!("00-{TRACE}-{PARENT}-01"));
    let project = variables.iter().fold(project, |project, (name, value)| project.env(&format!("OTEL_{name}"), value));
    (project.ok("state list"), collector.take())
}

fn attribute<'a>(owner: &'a Json, key: &str) -> &'a Json {
    let found = owner["attributes"].as_array().unwrap().iter().find(|attribute| attribute["key"] == key);
    found.map_or(&Json::Null, |attribute| &attribute["value"]["stringValue"])
}

#[test]
fn values_are_read_as_the_specification_says() {
    let collector = Collector::start();
    let sent = |variables: &[(&str, &str)]| {
        let (head, body) = list_with(&collector, variables).1.remove(0);
        let batch = serde_json::from_slice::<Json>(&body).unwrap()["resourceSpans"][0].take();
        (head, batch["resource"].clone(), batch["scopeSpans"][0]["spans"][0].clone())
    };
    let attributes = ("RESOURCE_ATTRIBUTES", "team=a%2Cb%20c, service.version=7,peer.service.name=db");
    let (_, resource, span) = sent(&[attributes, ("ATTRIBUTE_VALUE_LENGTH_LIMIT", "3")]);
    let values = ["team", "service.version", "service.name"].map(|key| attribute(&resource, key));
    assert_eq!(values, ["a,b c", "7", "lectern"]);
    assert_eq!([attribute(&span, "lectern.command"), &span["traceId"]], ["sta", TRACE]);

    let (head, resource, span) = sent(&[
        ("RESOURCE_ATTRIBUTES", "service.name=second"),
        ("SERVICE_NAME", "first"),
        ("PROPAGATORS", "NONE"),
        ("ATTRIBUTE_COUNT_LIMIT", "1"),
        ("EXPORTER_OTLP_TIMEOUT", "0"),
        ("EXPORTER_OTLP_TRACES_HEADERS", ""),
        ("EXPORTER_OTLP_HEADERS", "x-team=dark%20blue"),
        ("EXPORTER_OTLP_ENDPOINT", &format!("http://{}/base/?tenant=1", collector.server.server_addr())),
    ]);
    assert!(head.starts_with("/base/v1/traces?tenant=1\n") && head.contains("x-team: dark blue"), "{head}");
    assert_eq!(attribute(&resource, "service.name"), "first");
    assert_eq!(span["attributes"].as_array().unwrap().len(), 1);
    assert_ne!(span["traceId"], TRACE);

    assert!(list_with(&collector, &[("TRACES_SAMPLER", "ALWAYS_OFF")]).1.is_empty());
    for name in [
        "TRACES_SAMPLER",
        "SDK_DISABLED",
        "EXPORTER_OTLP_PROTOCOL",
        "EXPORTER_OTLP_TIMEOUT",
        "RESOURCE_ATTRIBUTES",
        "EXPORTER_OTLP_HEADERS",
        "BSP_SCHEDULE_DELAY",
    ] {
        let (run, received) = list_with(&collector, &[(name, "nonsense")]);
        run.says(&format!("OTEL_{name} is ignored"));
        assert_eq!(received.len(), 1, "{name}");
    }

    let (run, received) = list_with(&collector, &[("EXPORTER_OTLP_COMPRESSION", "brotli")]);
    run.says("OTEL_EXPORTER_OTLP_COMPRESSION is ignored");
    assert!(String::from_utf8_lossy(&received[0].1).contains(TRACE));

    // No allocation of this size is even tried, so without the cap the run would panic at once.
    assert_eq!(list_with(&collector, &[("BSP_MAX_QUEUE_SIZE", &usize::MAX.to_string())]).1.len(), 1);

    let Some(gzip) = program("gzip") else { return };
    let (head, body) = list_with(&collector, &[("EXPORTER_OTLP_COMPRESSION", "GZIP")]).1.remove(0);
    assert!(head.contains("content-encoding: gzip"), "{head}");
    let project = Project::empty();
    Run::from(project.write("spans.gz", body).command_of(&gzip, "-dc spans.gz").output().unwrap()).says(TRACE);
}

#[test]
fn a_private_collector_is_reached_with_the_named_certificates() {
    let Some(openssl) = program("openssl") else { return };
    let (project, port) = (Project::new("stack: shop\nresources: {}\n"), free_port());
    let signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
    for (name, rest) in [("ca", ""), ("server", signed), ("client", signed)] {
        let key = format!("-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key");
        let args = format!("req -x509 {key} -subj /CN={name} -out {name}.pem {rest}");
        Run::from(project.command_of(&openssl, &args).output().unwrap()).exits(0);
    }
    // It prints what it is sent and never answers.
    let args = format!("s_server -accept 127.0.0.1:{port} -cert server.pem -key server.key -CAfile ca.pem -Verify 1");
    let mut server = project.command_of(&openssl, &args);
    let log = std::fs::File::create(project.path("log")).unwrap();
    let mut server = server.stdin(Stdio::piped()).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
    let logged = |text: &str| String::from_utf8_lossy(&std::fs::read(project.path("log")).unwrap()).contains(text);
    wait_until("the server listens", || logged("ACCEPT"));

    let mut command = project.command("state list");
    command.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("https://127.0.0.1:{port}"));
    command
        .env("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", "client.pem")
        .env("OTEL_EXPORTER_OTLP_CLIENT_KEY", "client.key");
    let untrusting = Run::from(command.output().unwrap());
    let sent_unchecked = logged("POST");
    let mut client = command.env("OTEL_EXPORTER_OTLP_CERTIFICATE", "ca.pem").spawn().unwrap();
    wait_until("the spans arrive", || logged("POST /v1/traces") || client.try_wait().unwrap().is_some());
    _ = (client.kill(), client.wait(), server.kill(), server.wait());
    untrusting.exits(0).says("cannot export spans");
    assert!(!sent_unchecked && logged("POST /v1/traces"));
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
