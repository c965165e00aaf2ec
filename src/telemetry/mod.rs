//! The log, the metrics and the traces.

mod exporter;
mod json;
pub mod metrics;
mod outcome;
mod recent;
mod record;
mod span;
mod writer;

use std::io::IsTerminal;

pub use exporter::start as start_traces;
pub use outcome::Outcome;
pub use recent::{RecentCall, recent_calls};
pub use record::Record;
pub use span::{Parent, add_trace_headers};
use tracing::Level;
use tracing_subscriber::filter::{ParseError, Targets, filter_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::{SubscriberInitExt, TryInitError};
use tracing_subscriber::{Layer, fmt};

use crate::settings::LogFormat;

#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error("RUST_LOG: {0}")]
    Filter(#[from] ParseError),
    #[error(transparent)]
    Init(#[from] TryInitError),
}

/// Starts logging to stderr. `filter` is the value of `RUST_LOG`, and `default` applies where it is
/// silent.
pub fn start(format: LogFormat, filter: Option<&String>, default: Level) -> Result<(), LogError> {
    let mut targets = filter.map_or(Ok(Targets::new()), |filter| filter.trim().parse())?;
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
        .try_init()?;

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
