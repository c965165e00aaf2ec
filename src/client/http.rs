//! What the two HTTP transports share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use reqwest::header::{self, HeaderMap, HeaderValue};
use reqwest::{Method, RequestBuilder, Response};
use sse_stream::{Sse, SseByteStream};
use url::Url;

use super::{Error, SizeLimit};
use crate::outbound::{self, cause};
use crate::protocol::{Json, Message};
use crate::settings::is_loopback;
use crate::text::quote;

pub const EVENT_STREAM: &str = "text/event-stream";
pub const JSON: &str = "application/json";
const MAX_REDIRECTS: usize = 5;
const MAX_REFUSAL_BYTES: usize = 64 << 10;

/// A server's URL, and the headers that every request to it carries.
#[derive(Clone)]
pub struct Remote {
    pub url: Url,
    pub headers: HeaderMap,
}

impl Remote {
    /// A server that may need a bearer token.
    pub fn new(url: Url, token: Option<&str>) -> Result<Self, String> {
        let mut headers = HeaderMap::new();
        if let Some(token) = token.map(str::trim).filter(|token| !token.is_empty()) {
            let value =
                HeaderValue::from_str(&format!("Bearer {}", token.trim_start_matches("Bearer ")))
                    .map_err(|_| "A token may hold only printable ASCII characters")?;
            headers.insert(header::AUTHORIZATION, value);
        }
        Ok(Self { url, headers })
    }

    /// A request to `url`, with this server's headers.
    pub fn request(&self, method: Method, url: &Url) -> Result<RequestBuilder, Error> {
        // No proxy can reach our loopback.
        let is_local = url.scheme() == "http" && url.host_str().is_some_and(is_loopback);
        let client = if is_local {
            outbound::plain_client()
        } else {
            outbound::client()
        };
        let client = client.map_err(Error::Unreachable)?;
        Ok(client
            .request(method, url.clone())
            .headers(self.headers.clone()))
    }

    /// Follows redirects within the origin, which alone may see the token.
    pub(super) async fn send(
        &self,
        method: Method,
        mut url: Url,
        finish: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Error> {
        for _ in 0..MAX_REDIRECTS {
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

/// The error for a connection that broke.
pub fn lost(error: &(dyn std::error::Error + 'static)) -> Error {
    Error::Lost(format!("the connection broke: {}", cause(error)))
}

/// Whether a response is a stream of events.
pub fn is_stream(response: &Response) -> bool {
    let media_type = response.headers().get(header::CONTENT_TYPE);
    media_type.is_some_and(|media_type| media_type.as_bytes().starts_with(EVENT_STREAM.as_bytes()))
}

/// Reads a response that is not a success. It also gives the message that the body holds, if any.
pub async fn refusal(response: Response) -> (Error, Option<Message>) {
    let status = response.status();
    let moved = outbound::redirect(&response).map(|url| {
        format!(
            "it redirects to {}{}",
            url.origin().ascii_serialization(),
            url.path()
        )
    });
    let body = outbound::read_body(response, MAX_REFUSAL_BYTES)
        .await
        .unwrap_or_default();
    let text = String::from_utf8_lossy(&body).trim().to_owned();
    let fields = Json::parse(body.into())
        .ok()
        .and_then(Json::into_object)
        .unwrap_or_default();

    let said = moved
        .or_else(|| fields.at(&["error", "message"])?.read().ok())
        .or(Some(text).filter(|text| !text.is_empty() && !text.starts_with('<')))
        .unwrap_or_else(|| status.canonical_reason().unwrap_or_default().into());
    let error = Error::Status {
        status: status.as_u16(),
        message: quote(&said, 300),
    };
    (error, Message::read(fields).ok())
}

/// The events of a stream, each within the size limit.
pub fn events(
    response: Response,
    size_limit: &SizeLimit,
) -> BoxStream<'static, Result<Sse, Error>> {
    let meter = Arc::new(EventMeter {
        size_limit: size_limit.clone(),
        unfinished: AtomicUsize::new(0),
    });
    let counting = meter.clone();
    let bytes = response.bytes_stream().map(move |chunk| {
        if counting.is_exceeded() {
            return Err(std::io::Error::other("too large"));
        }
        chunk
            .inspect(|chunk| counting.count(chunk))
            .map_err(std::io::Error::other)
    });
    let judge = move |event| match event {
        Ok(event) => {
            meter.unfinished.store(0, Relaxed);
            Ok(event)
        }
        Err(_) if meter.is_exceeded() => Err(meter.size_limit.exceeded()),
        Err(error) => Err(lost(&error)),
    };
    SseByteStream::new(bytes).map(judge).boxed()
}

/// Counts the bytes since the last complete event.
struct EventMeter {
    size_limit: SizeLimit,
    unfinished: AtomicUsize,
}

impl EventMeter {
    fn count(&self, chunk: &[u8]) {
        let is_keep_alive =
            chunk.starts_with(b":") && chunk.len() < 100 && self.unfinished.load(Relaxed) == 0;
        if !is_keep_alive {
            self.unfinished.fetch_add(chunk.len(), Relaxed);
        }
    }

    fn is_exceeded(&self) -> bool {
        self.unfinished.load(Relaxed) > self.size_limit.of_a_message()
    }
}

/// Takes the message out of an event.
pub fn take_message(event: &mut Sse) -> Option<Json> {
    let is_message = event.event.as_ref().is_none_or(|name| name == "message");
    Json::parse(event.data.take().filter(|_| is_message)?.into()).ok()
}
