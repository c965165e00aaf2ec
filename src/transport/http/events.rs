//! Responses that are streams of server-sent events.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};

use super::media::EVENT_STREAM;
use crate::protocol::Json;

/// A comment, which clients pass over and proxies take for a sign of life.
pub const COMMENT: Bytes = Bytes::from_static(b":\n\n");
const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// The event that carries a message, in pieces that are all ready at once.
pub fn message(json: Json) -> impl Stream<Item = Bytes> {
    stream::iter(json.framed("event: message\ndata: ", "\n\n"))
}

/// A stream that proxies neither buffer nor take for idle.
pub fn respond(events: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    let kept_alive = stream::unfold(events.boxed(), async |mut events| {
        let next = tokio::time::timeout(KEEP_ALIVE, events.next())
            .await
            .unwrap_or(Some(COMMENT))?;
        Some((Ok::<_, Infallible>(next), events))
    });
    let headers = [
        (header::CONTENT_TYPE, EVENT_STREAM),
        (header::CACHE_CONTROL, "no-cache"),
        (header::HeaderName::from_static("x-accel-buffering"), "no"),
    ];
    (headers, Body::from_stream(kept_alive)).into_response()
}
