//! A span for the run, for planning and applying each resource, and for each brokered call. They are
//! built from events alone, which hold no values and whose text is scrubbed.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use anyhow::bail;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span, SpanBuilder, SpanKind, Status, TraceContextExt, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{self as sdk, BatchConfigBuilder, BatchSpanProcessor, SdkTracer, SdkTracerProvider};

use crate::model::{CallRecord, Event, Exit};

/// A large plan ends spans in bursts that would overflow the library's default queue.
const QUEUE: usize = 65_536;

pub struct Spans {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
    run: Context,
    resources: Mutex<HashMap<String, Context>>,
    failed: Arc<AtomicBool>,
}

/// Notes a failed export, which the library's batching keeps to itself.
#[derive(Debug)]
struct CheckedExporter {
    exporter: SpanExporter,
    failed: Arc<AtomicBool>,
}

impl sdk::SpanExporter for CheckedExporter {
    async fn export(&self, batch: Vec<sdk::SpanData>) -> OTelSdkResult {
        self.exporter.export(batch).await.inspect_err(|_| self.failed.store(true, Ordering::Relaxed))
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The exporter's setting for traces, else its general one.
fn exporter_setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn is_wanted() -> bool {
    let disabled = variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    !disabled
        && match variable("OTEL_TRACES_EXPORTER") {
            Some(exporters) => exporters.split(',').any(|exporter| exporter.trim().eq_ignore_ascii_case("otlp")),
            None => exporter_setting("ENDPOINT").is_some(),
        }
}

fn provider(failed: Arc<AtomicBool>) -> anyhow::Result<SdkTracerProvider> {
    let protocol = match exporter_setting("PROTOCOL").map(|name| name.to_lowercase()).as_deref() {
        None | Some("http/protobuf") => Protocol::HttpBinary,
        Some("http/json") => Protocol::HttpJson,
        Some(other) => bail!("the protocol `{other}` is not supported; use http/protobuf or http/json"),
    };
    // The library would fall back to its default endpoint, which nobody asked for.
    if exporter_setting("ENDPOINT").is_some_and(|url| !url.parse::<http::Uri>().is_ok_and(|url| url.scheme().is_some()))
    {
        bail!("the OTLP endpoint is not a URL");
    }
    let exporter = SpanExporter::builder().with_http().with_protocol(protocol).build()?;
    let mut batches = BatchConfigBuilder::default();
    if variable("OTEL_BSP_MAX_QUEUE_SIZE").is_none() {
        batches = batches.with_max_queue_size(QUEUE);
    }
    let mut resource = Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    let named = variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|attributes| attributes.contains("service.name="));
    if !named && variable("OTEL_SERVICE_NAME").is_none() {
        resource = resource.with_service_name("lectern");
    }
    let processor =
        BatchSpanProcessor::builder(CheckedExporter { exporter, failed }).with_batch_config(batches.build()).build();
    Ok(SdkTracerProvider::builder().with_span_processor(processor).with_resource(resource.build()).build())
}

impl Spans {
    /// None unless the standard variables ask for spans.
    pub fn start(command: &str) -> anyhow::Result<Option<Self>> {
        if !is_wanted() {
            return Ok(None);
        }
        let failed = Arc::new(AtomicBool::new(false));
        let provider = provider(failed.clone())?;
        let tracer = provider.tracer("lectern");
        let carried = |name: &str| Some((name.to_lowercase(), variable(name)?));
        let carrier: HashMap<_, _> = ["TRACEPARENT", "TRACESTATE"].into_iter().filter_map(carried).collect();
        let parent = TraceContextPropagator::new().extract(&carrier);
        let span = SpanBuilder::from_name(format!("lectern {command}"))
            .with_attributes([KeyValue::new("lectern.command", command.to_owned())])
            .start_with_context(&tracer, &parent);
        Ok(Some(Self { provider, tracer, run: parent.with_span(span), resources: Mutex::default(), failed }))
    }

    pub fn observe(&self, event: &Event) {
        match event {
            Event::Planning { address } => self.open("plan", address),
            Event::Started { address, action } => {
                self.open("apply", address);
                self.around(address).span().set_attribute(KeyValue::new("lectern.action", action.name()));
            }
            Event::Planned { address } | Event::Applied { address, .. } => self.close(address, Status::Unset),
            Event::Deferred { address, reason } | Event::NotAttempted { address, reason } => {
                let name = if matches!(event, Event::Deferred { .. }) { "deferred" } else { "not attempted" };
                self.annotate(name, address, reason);
                self.close(address, Status::Unset);
            }
            Event::Waiting { address, reason, .. } => self.annotate("waiting", address, reason),
            Event::Failed { address, problem } => {
                if !self.resources().contains_key(address) {
                    self.open("apply", address);
                }
                self.close(address, Status::error(problem.message.clone()));
            }
            Event::Call(call) => self.call(call),
            Event::Summary(summary) => self.run.span().set_attributes([
                KeyValue::new("lectern.applied", summary.applied.len() as i64),
                KeyValue::new("lectern.failed", summary.failed.len() as i64),
                KeyValue::new("lectern.not_attempted", summary.not_attempted.len() as i64),
            ]),
            _ => {}
        }
    }

    pub fn finish(&self, exit: Exit) -> anyhow::Result<()> {
        self.resources().drain().for_each(|(_, resource)| resource.span().end());
        let span = self.run.span();
        span.set_attribute(KeyValue::new("process.exit.code", i64::from(exit.code())));
        if exit > Exit::AwaitingApproval {
            span.set_status(Status::error(format!("exit code {}", exit.code())));
        }
        span.end();
        // The library's error may quote the endpoint, with a credential in it.
        if self.provider.shutdown().is_err() || self.failed.load(Ordering::Relaxed) {
            bail!("the collector did not take them");
        }
        Ok(())
    }

    fn resources(&self) -> MutexGuard<'_, HashMap<String, Context>> {
        self.resources.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The resource's open span, else the run's.
    fn around(&self, address: &str) -> Context {
        self.resources().get(address).unwrap_or(&self.run).clone()
    }

    fn open(&self, phase: &'static str, address: &str) {
        self.close(address, Status::Unset);
        let span = SpanBuilder::from_name(format!("{phase} {address}"))
            .with_attributes([KeyValue::new("lectern.phase", phase), address_attribute(address)])
            .start_with_context(&self.tracer, &self.run);
        self.resources().insert(address.into(), self.run.with_span(span));
    }

    fn close(&self, address: &str, status: Status) {
        let resource = self.resources().remove(address);
        if let Some(resource) = resource {
            resource.span().set_status(status);
            resource.span().end();
        }
    }

    fn annotate(&self, name: &'static str, address: &str, reason: &str) {
        let attributes = vec![address_attribute(address), KeyValue::new("lectern.reason", reason.to_owned())];
        self.around(address).span().add_event(name, attributes);
    }

    /// A call is reported once it has ended.
    fn call(&self, call: &CallRecord) {
        let (access, end) = (super::access_name(call.access), SystemTime::now());
        let mut span = SpanBuilder::from_name(format!("{} {access}", call.lexicon))
            .with_kind(SpanKind::Client)
            .with_start_time(end - Duration::from_millis(call.milliseconds))
            .with_attributes([
                address_attribute(&call.address),
                KeyValue::new("lectern.lexicon", call.lexicon.clone()),
                KeyValue::new("lectern.access", access),
                KeyValue::new("lectern.call", call.call.clone()),
                KeyValue::new("lectern.verdict", super::verdict(call)),
                KeyValue::new("lectern.result", call.result.clone()),
            ])
            .start_with_context(&self.tracer, &self.around(&call.address));
        if !call.allowed {
            span.set_status(Status::error("denied"));
        }
        span.end_with_timestamp(end);
    }
}

fn address_attribute(address: &str) -> KeyValue {
    KeyValue::new("lectern.address", address.to_owned())
}
