//! Passes a request to the replica that holds its call, its cut result or its question.
//!
//! A 2026-07-28 client has no session that a balancer could route by. The replica's URL comes from
//! state that we have signed, so a caller cannot choose where its request and token go.

use std::net::IpAddr;
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use url::Url;

use super::{Exchange, Refusal};
use crate::control::Snapshot;
use crate::outbound::{self, cause};

/// It holds the client's address, signed, since an anonymous caller is known by that.
const FORWARDED: HeaderName = HeaderName::from_static("toolgate-forwarded");
const PURPOSE: &str = "forwarded";
const LIFETIME: Duration = Duration::from_secs(60);

/// Whether another replica has passed this request on, so that it must go no further.
pub fn was_forwarded(headers: &HeaderMap) -> bool {
    headers.contains_key(FORWARDED)
}

/// The address of the client behind a forwarded request.
pub fn client_address(headers: &HeaderMap, snapshot: &Snapshot) -> Option<IpAddr> {
    snapshot
        .signer
        .open(headers.get(FORWARDED)?.to_str().ok()?, &[PURPOSE])
        .ok()
}

/// Sends the request to a route of the replica at `holder`, and streams its response back.
pub async fn forward(
    exchange: &Exchange,
    mut holder: Url,
    route: &[&str],
    headers: &HeaderMap,
    body: Bytes,
) -> Result<Response, Refusal> {
    let base = holder
        .path()
        .trim_end_matches('/')
        .trim_end_matches("/mcp")
        .to_owned();
    holder.set_path(&base);
    if let Ok(mut segments) = holder.path_segments_mut() {
        segments.pop_if_empty().extend(route);
    }
    let is_passed_on = |name: &HeaderName| {
        name.as_str().starts_with("mcp-")
            || [header::HOST, header::AUTHORIZATION, header::ACCEPT].contains(name)
    };
    let kept = headers.iter().filter(|(name, _)| is_passed_on(name));
    let mut headers: HeaderMap = kept
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect();
    let address = exchange
        .snapshot
        .signer
        .seal(&exchange.address, &[PURPOSE], Some(LIFETIME));
    headers.insert(
        FORWARDED,
        HeaderValue::try_from(address).map_err(|_| Refusal::internal())?,
    );

    let unreachable = |why: String| {
        tracing::warn!(
            replica = holder.origin().ascii_serialization(),
            error = why,
            "a replica cannot be reached"
        );
        let message = "The replica that holds this call cannot be reached (server.replica_url). \
                       Send the request afresh";
        Refusal::new(StatusCode::BAD_GATEWAY, "replica", message)
    };
    let client = if holder.scheme() == "http" {
        outbound::plain_client()
    } else {
        outbound::client()
    };
    let request = client
        .map_err(|error| unreachable(error.to_string()))?
        .post(holder.clone())
        .headers(headers)
        .body(body);
    let response = request
        .send()
        .await
        .map_err(|error| unreachable(cause(&error)))?;

    let status = response.status();
    let mut headers = response.headers().clone();
    for name in [
        header::CONNECTION,
        header::TRANSFER_ENCODING,
        header::CONTENT_LENGTH,
    ] {
        headers.remove(name);
    }
    Ok((status, headers, Body::from_stream(response.bytes_stream())).into_response())
}
