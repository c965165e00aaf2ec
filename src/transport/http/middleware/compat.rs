//! Every client quirk that we tolerate, and that rmcp alone would refuse.

use axum::Extension;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde_json::{Value, json};

use super::body::Payload;
use crate::server::batch::gather;
use crate::server::{Visit, message};
use crate::telemetry::Outcome;
use crate::transport::http::{Current, Refusal};

const JSON: &str = "application/json";
const EVENT_STREAM: &str = "text/event-stream";
const VERSION: &str = "mcp-protocol-version";

/// PowerShell and .NET put a byte-order mark before their JSON.
pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// A body with no declared type is taken for JSON.
pub fn check_content_type(headers: &HeaderMap) -> Result<(), Refusal> {
    if !headers.contains_key(header::CONTENT_TYPE) || names(headers, header::CONTENT_TYPE, JSON) {
        return Ok(());
    }
    let message = "The body must be JSON. Send the header Content-Type: application/json";
    Err(Refusal::new(
        StatusCode::UNSUPPORTED_MEDIA_TYPE,
        "content_type",
        message,
    ))
}

/// Mends a message or a batch, on any transport. Returns whether it changed anything.
pub fn mend(json: &mut Value) -> bool {
    if let Value::Array(batch) = json {
        return batch
            .iter_mut()
            .map(mend)
            .fold(false, |any, changed| any | changed);
    }
    let (is_hello, Some(message)) = (json["method"] == "initialize", json.as_object_mut()) else {
        return false;
    };
    let Some(Value::Object(params)) = message.get_mut("params") else {
        let is_empty = message
            .get("params")
            .is_some_and(|params| params.is_null() || *params == json!([]));
        return is_empty && message.shift_remove("params").is_some();
    };
    let before = params.len();
    params.retain(|_, value| !value.is_null());
    let mut changed = params.len() != before;

    // A model API hands its client the arguments as JSON text, and some clients pass that on.
    if let Some(arguments) = params.get_mut("arguments")
        && let Some(text) = arguments.as_str()
        && let Ok(object @ Value::Object(_)) =
            serde_json::from_str(if text.is_empty() { "{}" } else { text })
    {
        (*arguments, changed) = (object, true);
    }
    if is_hello {
        params.entry("capabilities").or_insert(json!({}));
        if let Value::Object(client) = params.entry("clientInfo").or_insert(json!({})) {
            client.entry("name").or_insert(json!("unknown"));
            client.entry("version").or_insert(json!("unknown"));
        }
        changed = true;
    }
    changed
}

pub async fn message(mut request: Request, next: Next) -> Response {
    if let Some(payload) = request.extensions_mut().get_mut::<Payload>()
        && mend(&mut payload.json)
    {
        payload.bytes = None;
    }
    next.run(request).await
}

/// For `/mcp`: any Accept, a stale session, and batches.
pub(in crate::transport::http) async fn streamable(
    Extension(exchange): Current,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let (mut parts, _) = request.into_parts();
    let mut payload = parts
        .extensions
        .remove::<Payload>()
        .ok_or_else(Refusal::internal)?;
    let headers = &mut parts.headers;
    let reads_stream = names(headers, header::ACCEPT, EVENT_STREAM);
    let reads_json = !reads_stream
        || names(headers, header::ACCEPT, JSON)
        || names(headers, header::ACCEPT, "*/*");
    headers.insert(
        header::ACCEPT,
        HeaderValue::from_static("application/json, text/event-stream"),
    );
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(JSON));
    headers
        .entry(header::HOST)
        .or_insert(HeaderValue::from_static("localhost"));
    headers.remove("mcp-session-id");
    let names_version = payload.json["params"]["_meta"]
        .get("io.modelcontextprotocol/protocolVersion")
        .is_some();
    if payload.json["method"] == "initialize" && !names_version {
        // No version has been agreed yet, whatever the header says.
        headers.remove(VERSION);
    }

    let response = if let Value::Array(members) = payload.json {
        batch(
            parts,
            members,
            next,
            exchange.snapshot.settings.server.max_result_bytes,
        )
        .await?
    } else {
        if !reads_stream && drop_progress(&mut payload.json) {
            payload.bytes = None;
        }
        parts.extensions.insert(payload);
        next.run(Request::from_parts(parts, Body::empty())).await
    };
    if reads_json
        || response.status() != StatusCode::OK
        || !names(response.headers(), header::CONTENT_TYPE, JSON)
    {
        return Ok(response);
    }
    let event = [
        b"event: message\ndata: ",
        &*bytes_of(response).await,
        b"\n\n",
    ]
    .concat();
    Ok(([(header::CONTENT_TYPE, EVENT_STREAM)], event).into_response())
}

/// Progress would turn the reply into a stream.
fn drop_progress(message: &mut Value) -> bool {
    let meta = message
        .get_mut("params")
        .and_then(|params| params.get_mut("_meta")?.as_object_mut());
    meta.is_some_and(|meta| meta.shift_remove("progressToken").is_some())
}

/// Runs each member as a request of its own. Together their replies stay within `limit` bytes.
async fn batch(
    parts: Parts,
    members: Vec<Value>,
    next: Next,
    limit: usize,
) -> Result<Response, Refusal> {
    if parts
        .headers
        .get(VERSION)
        .is_some_and(|version| version.as_bytes() >= b"2026-07-28".as_slice())
    {
        return Err(Refusal::new(
            StatusCode::BAD_REQUEST,
            "malformed",
            "This revision has no batches",
        ));
    }
    let visit = parts
        .extensions
        .get::<Visit>()
        .ok_or_else(Refusal::internal)?;
    let run = |mut json: Value| {
        let (mut parts, next, visit) = (parts.clone(), next.clone(), visit.member(&json));
        (message::id(&json).clone(), async move {
            let record = visit.record.clone();
            let response = match message::check_one(&json) {
                Ok(()) => {
                    drop_progress(&mut json);
                    parts.extensions.insert(Payload { json, bytes: None });
                    parts.extensions.insert(visit);
                    next.run(Request::from_parts(parts, Body::empty())).await
                }
                Err(invalid) => Refusal::from(invalid).into_response(),
            };
            if let Some(outcome) = response.extensions().get::<Outcome>() {
                record.set_outcome(*outcome);
            }
            String::from_utf8_lossy(&bytes_of(response).await).into_owned()
        })
    };
    Ok(
        match gather(members.into_iter().map(run).collect(), limit).await {
            Some(replies) => ([(header::CONTENT_TYPE, JSON)], replies).into_response(),
            None => StatusCode::ACCEPTED.into_response(),
        },
    )
}

/// The body of one of our own replies. A stream has no place in a batch, and is dropped.
async fn bytes_of(response: Response) -> Bytes {
    if names(response.headers(), header::CONTENT_TYPE, EVENT_STREAM) {
        return Bytes::new();
    }
    to_bytes(response.into_body(), usize::MAX)
        .await
        .unwrap_or_default()
}

/// Whether a header lists a media type, with a weight above zero.
fn names(headers: &HeaderMap, name: header::HeaderName, media_type: &str) -> bool {
    let lines = headers
        .get_all(name)
        .into_iter()
        .filter_map(|line| line.to_str().ok());
    lines.flat_map(|line| line.split(',')).any(|entry| {
        let mut parts = entry.split(';').map(str::trim);
        parts
            .next()
            .is_some_and(|essence| essence.eq_ignore_ascii_case(media_type))
            && !parts.any(|parameter| {
                parameter
                    .strip_prefix("q=")
                    .is_some_and(|q| q.parse() == Ok(0.0))
            })
    })
}
