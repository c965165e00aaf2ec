//! What the two HTTP transports share.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use reqwest::header::{self, HeaderMap, HeaderValue};
use reqwest::{Client, Method, RequestBuilder, Response};
use serde_json::Value;
use sse_stream::{Sse, SseByteStream};
use url::Url;

use super::Error;
use super::switchboard::Switchboard;
use crate::outbound::{self, cause, quote};
use crate::settings::is_loopback;

pub const EVENT_STREAM: &str = "text/event-stream";

#[derive(Clone)]
pub struct Remote {
    pub url: Url,
    pub headers: HeaderMap,
}

impl Remote {
    pub fn new(url: Url, token: Option<&str>) -> Result<Self, String> {
        let mut headers = HeaderMap::new();
        if let Some(token) = token.map(str::trim).filter(|token| !token.is_empty()) {
            let value =
                HeaderValue::from_str(&format!("Bearer {}", token.trim_start_matches("Bearer ")));
            headers.insert(
                header::AUTHORIZATION,
                value.map_err(|_| "A token may hold only printable ASCII characters")?,
            );
        }
        Ok(Self { url, headers })
    }

    /// A request to `url`, with this server's headers.
    pub fn request(&self, method: Method, url: &Url) -> Result<RequestBuilder, Error> {
        // No proxy can reach our loopback, and plain HTTP needs no certificates loaded.
        static LOCAL: LazyLock<Option<Client>> = LazyLock::new(|| {
            outbound::builder()
                .no_proxy()
                .tls_certs_only([])
                .build()
                .ok()
        });
        let local = LOCAL
            .as_ref()
            .filter(|_| url.scheme() == "http" && url.host_str().is_some_and(is_loopback));
        let client = local
            .map_or_else(outbound::client, Ok)
            .map_err(Error::Unreachable)?;
        Ok(client
            .request(method, url.clone())
            .headers(self.headers.clone()))
    }

    /// Follows redirects within the origin, which alone may see the token.
    pub(super) async fn send(
        &self,
        method: Method,
        url: &Url,
        finish: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Error> {
        let mut url = url.clone();
        for _ in 0..5 {
            let response = finish(self.request(method.clone(), &url)?)
                .send()
                .await
                .map_err(|error| {
                    if error.is_connect() {
                        Error::Unreachable(format!("cannot connect: {}", cause(&error)))
                    } else {
                        lost(&error)
                    }
                })?;
            // After any other redirect a POST may have run.
            let may_repeat =
                method == Method::GET || matches!(response.status().as_u16(), 307 | 308);
            match outbound::redirect(&response) {
                Some(next) if may_repeat && next.origin() == url.origin() => url = next,
                _ => return Ok(response),
            }
        }
        Err(Error::NotMcp("it redirects in a loop".into()))
    }
}

/// A request that any live session takes.
pub fn session_probe() -> Value {
    serde_json::json!({ "jsonrpc": "2.0", "id": "session-probe", "method": "ping" })
}

pub fn lost(error: &(dyn std::error::Error + 'static)) -> Error {
    Error::Lost(format!("the connection broke: {}", cause(error)))
}

pub fn is_stream(response: &Response) -> bool {
    response
        .headers()
        .get(header::CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(EVENT_STREAM.as_bytes()))
}

/// A reply that is not a success, as an error and as JSON.
pub async fn refusal(response: Response) -> (Error, Value) {
    let (status, moved) = (response.status(), outbound::redirect(&response));
    let bytes = outbound::read_body(response, 64 << 10)
        .await
        .unwrap_or_default();
    let (json, text): (Value, _) = (
        serde_json::from_slice(&bytes).unwrap_or_default(),
        String::from_utf8_lossy(&bytes),
    );
    let moved = moved.map(|url| {
        format!(
            "it redirects to {}{}",
            url.origin().ascii_serialization(),
            url.path()
        )
    });
    let plain = Some(text.trim()).filter(|text| !text.is_empty() && !text.starts_with('<'));
    let said = moved
        .as_deref()
        .or(json["error"]["message"].as_str())
        .or(plain)
        .or(status.canonical_reason());
    (
        Error::Status {
            status: status.as_u16(),
            message: quote(said.unwrap_or_default(), 300),
        },
        json,
    )
}

pub type Events = BoxStream<'static, Result<Sse, Error>>;

/// The events of a stream, each within the switchboard's size limit.
pub fn events(response: Response, board: &Switchboard) -> Events {
    let size_limit = board.size_limit.clone();
    let is_too_large = {
        let size_limit = size_limit.clone();
        move |size: usize| size > size_limit.get().saturating_add(64 << 10)
    };
    let has_grown_too_large = is_too_large.clone();
    let unfinished = Arc::new(AtomicUsize::new(0));
    let counter = unfinished.clone();
    let bytes = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(std::io::Error::other)?;
        // A keep-alive comment is never part of an event.
        let size = if chunk.starts_with(b":") && chunk.len() < 100 && counter.load(Relaxed) == 0 {
            0
        } else {
            chunk.len()
        };
        if has_grown_too_large(counter.fetch_add(size, Relaxed)) {
            Err(std::io::Error::other("too large"))
        } else {
            Ok(chunk)
        }
    });
    let events = SseByteStream::new(bytes).map_err({
        let unfinished = unfinished.clone();
        move |error| {
            if is_too_large(unfinished.load(Relaxed)) {
                Error::TooLarge(size_limit.get())
            } else {
                lost(&error)
            }
        }
    });
    events
        .inspect_ok(move |_| unfinished.store(0, Relaxed))
        .boxed()
}

pub fn message(event: &Sse) -> Option<Value> {
    serde_json::from_str(
        event
            .data
            .as_ref()
            .filter(|_| event.event.as_ref().is_none_or(|name| name == "message"))?,
    )
    .ok()
}
