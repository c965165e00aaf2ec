//! Writes each event as one line of JSON.
//!
//! The JSON format of tracing-subscriber passes every token through a text adapter, which makes a
//! sixth of a call's whole cost.

use std::fmt;

use serde::Serialize;
use time::UtcDateTime;
use tracing::field::{Field, Visit};
use tracing::{Event, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;

use super::writer;

/// Room for a request's line, so that the buffer seldom grows.
const USUAL_BYTES: usize = 400;

/// The layer that logs `timestamp`, `level` and the event's own fields.
pub struct JsonLines;

impl<S: Subscriber> Layer<S> for JsonLines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut line = Line(Vec::with_capacity(USUAL_BYTES));
        line.0.extend_from_slice(b"{\"timestamp\":\"");
        line.add_time(UtcDateTime::now());
        line.0.extend_from_slice(b"\",\"level\":\"");
        line.0
            .extend_from_slice(event.metadata().level().as_str().as_bytes());
        line.0.push(b'"');
        event.record(&mut line);
        line.0.extend_from_slice(b"}\n");
        writer::queue(&line.0);
    }
}

struct Line(Vec<u8>);

impl Line {
    /// Adds a time such as `2026-01-31T09:05:00.000250Z`.
    fn add_time(&mut self, time: UtcDateTime) {
        let (year, month, day) = time.to_calendar_date();
        let (hour, minute, second, micros) = time.as_hms_micro();
        self.add_digits::<4>(year.unsigned_abs(), b'-');
        self.add_digits::<2>(u8::from(month).into(), b'-');
        self.add_digits::<2>(day.into(), b'T');
        self.add_digits::<2>(hour.into(), b':');
        self.add_digits::<2>(minute.into(), b':');
        self.add_digits::<2>(second.into(), b'.');
        self.add_digits::<6>(micros, b'Z');
    }

    fn add_digits<const WIDTH: usize>(&mut self, mut number: u32, mark: u8) {
        let mut digits = [b'0'; WIDTH];
        for digit in digits.iter_mut().rev() {
            *digit += (number % 10) as u8;
            number /= 10;
        }
        self.0.extend_from_slice(&digits);
        self.0.push(mark);
    }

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_written_as_rfc_3339_with_microseconds() {
        let mut line = Line(Vec::new());
        line.add_time(UtcDateTime::from_unix_timestamp_nanos(1_769_850_300_000_250_999).unwrap());
        assert_eq!(line.0, b"2026-01-31T09:05:00.000250Z");
    }
}
