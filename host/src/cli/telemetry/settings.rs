//! The `OTEL_*` variables. As their specification says, an empty one is unset, words are read in any case, and a
//! value that makes no sense gives a warning and counts as unset.

use std::collections::HashMap;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, bail};
use opentelemetry::KeyValue;
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::TelemetryResourceDetector;
use opentelemetry_sdk::trace::{Sampler, SpanLimits};
use percent_encoding::percent_decode_str;
use reqwest::{Certificate, Identity};

const EXPORT_TIMEOUT: Duration = Duration::from_secs(10);
const NO_TIMEOUT: Duration = Duration::from_millis(i32::MAX as u64);

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The warning leaves the value out, which may hold a credential.
fn read<T>(name: &str, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    let parsed = parse(&variable(name)?);
    if parsed.is_none() {
        tracing::warn!("{name} is ignored, since it is not {expected}");
    }
    parsed
}

pub fn number<T: FromStr>(name: &str) -> Option<T> {
    read(name, "a whole number of 0 or more", |value| value.parse().ok())
}

fn word(name: &str, known: &[&'static str]) -> Option<&'static str> {
    read(name, &known.join(" or "), |value| known.iter().copied().find(|word| word.eq_ignore_ascii_case(value)))
}

/// Whether a list names `wanted`, which is the only one of its choices that Lectern has.
fn lists(name: &str, wanted: &str, harmless: &[&str]) -> Option<bool> {
    let items: Vec<_> = variable(name)?.split(',').map(|item| item.trim().to_lowercase()).collect();
    for item in items.iter().filter(|item| *item != wanted && !harmless.contains(&item.as_str())) {
        tracing::warn!("`{item}` in {name} is not supported; use {wanted}");
    }
    Some(items.iter().any(|item| item == wanted))
}

/// `key=value,…`, percent-encoded.
fn pairs(name: &str) -> Option<Vec<(String, String)>> {
    let decode = |text: &str| Some(percent_decode_str(text.trim()).decode_utf8().ok()?.into_owned());
    let pair = |item: &str| item.split_once('=').and_then(|(key, value)| decode(key).zip(decode(value)));
    read(name, "a list of key=value", |list| list.split(',').filter(|item| !item.trim().is_empty()).map(pair).collect())
}

/// The exporter's setting for traces, else its general one.
fn of_exporter<T>(name: &str, read: impl Fn(&str) -> Option<T>) -> Option<T> {
    read(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| read(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

pub fn is_wanted() -> bool {
    word("OTEL_SDK_DISABLED", &["true", "false"]) != Some("true")
        && lists("OTEL_TRACES_EXPORTER", "otlp", &["none", ""])
            .unwrap_or_else(|| of_exporter("ENDPOINT", variable).is_some())
}

pub fn joins_parent() -> bool {
    lists("OTEL_PROPAGATORS", "tracecontext", &["none", "baggage", ""]).unwrap_or(true)
}

pub fn exporter() -> anyhow::Result<SpanExporter> {
    let protocol = match of_exporter("PROTOCOL", |name| word(name, &["http/protobuf", "http/json", "grpc"])) {
        Some("grpc") => bail!("the protocol `grpc` is not supported; use http/protobuf or http/json"),
        Some("http/json") => Protocol::HttpJson,
        _ => Protocol::HttpBinary,
    };
    let timeout = match of_exporter("TIMEOUT", number) {
        None => EXPORT_TIMEOUT,
        Some(0) => NO_TIMEOUT,
        Some(milliseconds) => Duration::from_millis(milliseconds).min(NO_TIMEOUT),
    };
    // The library acts on it, but its warning is not shown.
    of_exporter("COMPRESSION", |name| word(name, &["gzip", "none"]));
    // The library reads the headers itself, but lets an empty variable hide the general one.
    let is_hidden = std::env::var("OTEL_EXPORTER_OTLP_TRACES_HEADERS").is_ok_and(|own| own.trim().is_empty());
    let headers = of_exporter("HEADERS", pairs).filter(|_| is_hidden);
    let exporter = SpanExporter::builder()
        .with_http()
        .with_endpoint(endpoint()?)
        .with_protocol(protocol)
        .with_timeout(timeout)
        .with_headers(HashMap::from_iter(headers.unwrap_or_default()))
        .with_http_client(client(timeout)?);
    Ok(exporter.build()?)
}

/// One that is wrong is an error, since nobody asked for the default in its place.
fn endpoint() -> anyhow::Result<String> {
    let own = variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT");
    let given = own.clone().or_else(|| variable("OTEL_EXPORTER_OTLP_ENDPOINT"));
    let url = url::Url::parse(given.as_deref().unwrap_or("http://localhost:4318")).ok();
    let mut url =
        url.filter(|url| ["http", "https"].contains(&url.scheme())).context("the OTLP endpoint is not a URL")?;
    if own.is_none() {
        url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/')));
    }
    Ok(url.into())
}

fn client(timeout: Duration) -> anyhow::Result<reqwest::blocking::Client> {
    let file = |name| {
        let read = |file: String| std::fs::read(&file).with_context(|| format!("cannot read {file}"));
        of_exporter(name, variable).map(read).transpose()
    };
    let mut client = reqwest::blocking::Client::builder().timeout(timeout);
    if let Some(authorities) = file("CERTIFICATE")? {
        let authorities = Certificate::from_pem_bundle(&authorities).ok().filter(|all| !all.is_empty());
        client = client.tls_certs_only(authorities.context("the OTLP certificate file holds no certificate")?);
    }
    match (file("CLIENT_CERTIFICATE")?, file("CLIENT_KEY")?) {
        (None, None) => {}
        (Some(certificate), Some(key)) => {
            let identity = Identity::from_pem(&[certificate, key].join(&b'\n'));
            client = client.identity(identity.context("the OTLP client certificate or its key is not PEM")?);
        }
        _ => bail!("only one of the OTLP client certificate and its key is set"),
    }
    client.build().context("cannot set up TLS with the OTLP certificates")
}

pub fn resource() -> Resource {
    let given = pairs("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
    Resource::builder_empty()
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_service_name("lectern")
        .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
        .with_attributes(given.into_iter().map(|(key, value)| KeyValue::new(key, value)))
        .with_attributes(variable("OTEL_SERVICE_NAME").map(|name| KeyValue::new("service.name", name)))
        .build()
}

pub fn sampler() -> Sampler {
    let known = [
        "always_on",
        "always_off",
        "traceidratio",
        "parentbased_always_on",
        "parentbased_always_off",
        "parentbased_traceidratio",
    ];
    let name = word("OTEL_TRACES_SAMPLER", &known).unwrap_or("parentbased_always_on");
    let ratio = |value: &str| value.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio));
    let root = match name.trim_start_matches("parentbased_") {
        "always_on" => Sampler::AlwaysOn,
        "always_off" => Sampler::AlwaysOff,
        _ => Sampler::TraceIdRatioBased(read("OTEL_TRACES_SAMPLER_ARG", "a number from 0 to 1", ratio).unwrap_or(1.0)),
    };
    if name.starts_with("parentbased_") { Sampler::ParentBased(Box::new(root)) } else { root }
}

pub fn limits() -> SpanLimits {
    let (default, general) = (SpanLimits::default(), number("OTEL_ATTRIBUTE_COUNT_LIMIT"));
    let attributes = |name| number(name).or(general).unwrap_or(default.max_attributes_per_span);
    SpanLimits {
        max_attributes_per_span: attributes("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"),
        max_attributes_per_event: attributes("OTEL_EVENT_ATTRIBUTE_COUNT_LIMIT"),
        max_events_per_span: number("OTEL_SPAN_EVENT_COUNT_LIMIT").unwrap_or(default.max_events_per_span),
        ..default
    }
}

/// In characters.
pub fn longest_value() -> Option<usize> {
    number("OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT").or_else(|| number("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"))
}
