//! Log lines on standard error.

use std::fmt::Write;
use std::time::Instant;

use tracing::Level;
use tracing::field::{Field, Visit};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::model::{Event, Redactor};
use crate::view;

pub fn install(verbosity: u8, redactor: Redactor) {
    let level = match verbosity {
        0 => Level::WARN,
        1 => Level::DEBUG,
        _ => Level::TRACE,
    };
    // Libraries stay silent: they log headers and frames in forms that no scrubbing would catch.
    let ours = Targets::new().with_target("lectern", level).with_target("lexicon", level);
    let lines = LogLayer { redactor, started: Instant::now() };
    // This fails only if a subscriber is installed already.
    _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(ours).with(lines));
}

pub fn observe(event: &Event) {
    match event {
        Event::Call(call) => {
            let verdict = super::verdict(call);
            let (address, lexicon, access) = (&call.address, &call.lexicon, super::access_name(call.access));
            tracing::info!(
                "{address}: {lexicon} {access} {verdict}: {} -> {} ({} ms)",
                call.call,
                call.result,
                call.milliseconds
            );
        }
        Event::Planning { address } => tracing::trace!("{address}: planning"),
        Event::Planned { address } => tracing::trace!("{address}: planned"),
        _ => {}
    }
}

struct LogLayer {
    redactor: Redactor,
    started: Instant,
}

impl<S: tracing::Subscriber> Layer<S> for LogLayer {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let mut text = Text::default();
        event.record(&mut text);
        let label = match *event.metadata().level() {
            Level::ERROR => "error:".into(),
            Level::WARN => "warning:".into(),
            _ => format!("[{:7.3}s]", self.started.elapsed().as_secs_f64()),
        };
        // Scrubbed first, since escaping would change a secret's spelling.
        let line = view::escape(&self.redactor.scrub(&(text.message + &text.fields)));
        view::print_stderr(&format!("{label} {line}\n"));
    }
}

#[derive(Default)]
struct Text {
    message: String,
    fields: String,
}

impl Visit for Text {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        _ = match field.name() {
            "message" => write!(self.message, "{value:?}"),
            name => write!(self.fields, " {name}={value:?}"),
        };
    }
}
