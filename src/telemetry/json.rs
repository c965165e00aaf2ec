//! Writes each event as one line of JSON.
//!
//! The JSON format of tracing-subscriber passes every token through a text adapter, which makes a
//! sixth of a call's whole cost.

use std::fmt::{self, Write as _};

use serde::Serialize;
use tracing::field::{Field, Visit};
use tracing::{Event, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::fmt::format;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::layer::Context;

use super::writer;

/// Room for a request's line, so that the buffer seldom grows.
const USUAL_BYTES: usize = 400;

/// The layer that logs `timestamp`, `level` and the event's own fields.
pub struct JsonLines;

impl<S: Subscriber> Layer<S> for JsonLines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut start = String::with_capacity(USUAL_BYTES);
        start.push_str("{\"timestamp\":\"");
        // Writing to a string cannot fail.
        let _ = SystemTime.format_time(&mut format::Writer::new(&mut start));
        let _ = write!(start, "\",\"level\":\"{}\"", event.metadata().level());

        let mut line = Line(start.into_bytes());
        event.record(&mut line);
        line.0.extend_from_slice(b"}\n");
        writer::queue(&line.0);
    }
}

struct Line(Vec<u8>);

impl Line {
    /// A field's name is a literal of ours, and needs no escape.
    fn add(&mut self, field: &Field, value: impl Serialize) {
        self.0.extend_from_slice(b",\"");
        self.0.extend_from_slice(field.name().as_bytes());
        self.0.extend_from_slice(b"\":");
        let _ = serde_json::to_writer(&mut self.0, &value);
    }
}

impl Visit for Line {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field, value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.add(field, value);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.add(field, format_args!("{value:?}"));
    }
}
