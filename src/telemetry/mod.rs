//! The log, the metrics and the traces.

mod exporter;
mod json;
pub mod metrics;
mod recent;
mod record;
mod span;
mod writer;

use std::io::IsTerminal;

pub use exporter::start as start_traces;
pub use recent::{RecentCall, recent_calls};
pub use record::{Outcome, Record};
pub use span::{Parent, add_trace_headers};
use tracing::Level;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, fmt};

use crate::settings::LogFormat;

/// Starts logging to stderr. `filter` is the value of `RUST_LOG`, and `default` applies where it is
/// silent.
pub fn start(format: LogFormat, filter: Option<&String>, default: Level) -> Result<(), String> {
    let targets = filter.map_or(Ok(Targets::new()), |filter| filter.trim().parse());
    let mut targets: Targets = targets.map_err(|error| format!("RUST_LOG: {error}"))?;
    if targets.default_level().is_none() {
        targets = targets.with_default(default);
    }
    let is_text = match format {
        LogFormat::Text => true,
        LogFormat::Json => false,
        LogFormat::Auto => std::io::stderr().is_terminal(),
    };
    let layer = if is_text {
        let text = fmt::layer().with_writer(|| writer::Writer);
        text.with_target(false).boxed()
    } else {
        json::JsonLines.boxed()
    };
    // Libraries log whole messages, arguments and all, so no filter can turn them on.
    let ours = filter_fn(|metadata| metadata.target().starts_with("toolgate"));
    tracing_subscriber::registry()
        .with(layer)
        .with(targets)
        .with(ours)
        .try_init()
        .map_err(|e| e.to_string())?;

    // A panic's message may quote its input.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(
            location = panic.location().map(tracing::field::display),
            "panic"
        );
    }));
    Ok(())
}

/// Waits a bounded time for the spans and the lines so far to be written.
pub fn flush() {
    exporter::flush();
    writer::flush();
}

/// Bounds the length of a text that a caller has chosen.
fn clip(text: &str) -> String {
    text[..text.floor_char_boundary(128)].to_owned()
}
