//! Media types, as clients really name them.

use axum::http::{HeaderMap, HeaderName, header};

pub const JSON: &str = "application/json";
pub const EVENT_STREAM: &str = "text/event-stream";

/// What a client can read. One that names nothing that we know is taken to read JSON.
#[derive(Clone, Copy)]
pub struct Accepts {
    pub json: bool,
    pub stream: bool,
}

impl Accepts {
    /// Reads the `Accept` header.
    pub fn of(headers: &HeaderMap) -> Self {
        // Nearly every client sends this, as the specification asks.
        let mut lines = headers.get_all(header::ACCEPT).into_iter();
        if lines.any(|line| line == "application/json, text/event-stream") {
            return Self {
                json: true,
                stream: true,
            };
        }
        let accepts = |media_type| lists(headers, header::ACCEPT, media_type);
        let stream = accepts(EVENT_STREAM);
        Self {
            stream,
            json: !stream || accepts(JSON) || accepts("*/*"),
        }
    }
}

/// Whether a request's body is JSON. One with no declared type is taken to be.
pub fn is_json(headers: &HeaderMap) -> bool {
    let declared = headers.get(header::CONTENT_TYPE);
    declared.is_none_or(|declared| declared == JSON) || lists(headers, header::CONTENT_TYPE, JSON)
}

/// Whether a header lists a media type, with a weight above zero.
fn lists(headers: &HeaderMap, name: HeaderName, media_type: &str) -> bool {
    let lines = headers
        .get_all(name)
        .into_iter()
        .filter_map(|line| line.to_str().ok());
    lines.flat_map(|line| line.split(',')).any(|entry| {
        let mut parts = entry.split(';').map(str::trim);
        let has_no_weight = |parameter: &str| {
            parameter
                .strip_prefix("q=")
                .is_some_and(|weight| weight.parse() == Ok(0.0))
        };
        parts
            .next()
            .is_some_and(|essence| essence.eq_ignore_ascii_case(media_type))
            && !parts.any(has_no_weight)
    })
}
