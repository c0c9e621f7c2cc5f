//! A span for the run, for planning and applying each resource, and for each brokered call. They are
//! built from events alone, which hold no values and whose text is scrubbed.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use anyhow::bail;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span, SpanBuilder, SpanKind, Status, TraceContextExt, TracerProvider};
use opentelemetry::{Context, KeyValue, Value};
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{self as sdk, BatchConfigBuilder, BatchSpanProcessor, SdkTracer, SdkTracerProvider};

use super::settings::{self, variable};
use crate::model::{CallRecord, Event, Exit};

/// A large plan ends spans in bursts that would overflow the library's default queue.
const QUEUE: usize = 65_536;
/// The library allocates the whole queue at once.
const LARGEST_QUEUE: usize = 4 * QUEUE;

pub struct Spans {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
    run: Context,
    resources: Mutex<HashMap<String, Context>>,
    failed: Arc<AtomicBool>,
}

/// Notes a failed export, which the library's batching keeps to itself, and shortens values, which it cannot.
#[derive(Debug)]
struct CheckedExporter {
    exporter: SpanExporter,
    longest_value: Option<usize>,
    failed: Arc<AtomicBool>,
}

impl sdk::SpanExporter for CheckedExporter {
    async fn export(&self, mut batch: Vec<sdk::SpanData>) -> OTelSdkResult {
        if let Some(longest) = self.longest_value {
            batch.iter_mut().for_each(|span| shorten_values(span, longest));
        }
        self.exporter.export(batch).await.inspect_err(|_| self.failed.store(true, Ordering::Relaxed))
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}

fn shorten_values(span: &mut sdk::SpanData, longest: usize) {
    let of_events = span.events.events.iter_mut().flat_map(|event| &mut event.attributes);
    for attribute in span.attributes.iter_mut().chain(of_events) {
        if let Value::String(text) = &attribute.value {
            attribute.value = text.as_str().chars().take(longest).collect::<String>().into();
        }
    }
}

fn provider(failed: Arc<AtomicBool>) -> anyhow::Result<SdkTracerProvider> {
    let exporter =
        CheckedExporter { exporter: settings::exporter()?, longest_value: settings::longest_value(), failed };
    let queue = settings::number("OTEL_BSP_MAX_QUEUE_SIZE").filter(|size| *size > 0).unwrap_or(QUEUE);
    // The library reads these itself, but its warnings are not shown.
    for name in ["OTEL_BSP_SCHEDULE_DELAY", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE"] {
        settings::number::<u64>(name);
    }
    let batches = BatchConfigBuilder::default().with_max_queue_size(queue.min(LARGEST_QUEUE)).build();
    let provider = SdkTracerProvider::builder()
        .with_span_processor(BatchSpanProcessor::builder(exporter).with_batch_config(batches).build())
        .with_resource(settings::resource())
        .with_sampler(settings::sampler())
        .with_span_limits(settings::limits());
    Ok(provider.build())
}

impl Spans {
    /// None unless the standard variables ask for spans.
    pub fn start(command: &str) -> anyhow::Result<Option<Self>> {
        if !settings::is_wanted() {
            return Ok(None);
        }
        let failed = Arc::new(AtomicBool::new(false));
        let provider = provider(failed.clone())?;
        let tracer = provider.tracer("lectern");
        let carried = |name: &str| Some((name.to_lowercase(), variable(name)?));
        let carrier: HashMap<_, _> = ["TRACEPARENT", "TRACESTATE"].into_iter().filter_map(carried).collect();
        let parent =
            if settings::joins_parent() { TraceContextPropagator::new().extract(&carrier) } else { Context::new() };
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
