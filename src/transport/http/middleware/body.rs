//! Reads the body, once, within the limits on its time, its size and the memory of all bodies together.

use std::num::NonZeroU32;
use std::sync::Arc;

use axum::Extension;
use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use http_body_util::BodyExt;
use serde_json::Value;

use super::{compat, rate_limit};
use crate::auth::Caller;
use crate::limits::Held;
use crate::server::Visit;
use crate::server::message::{self, Invalid};
use crate::settings::secs;
use crate::transport::http::{Current, Exchange, Refusal};

/// About what a body costs while its call runs: its text is held twice, and each value is a node of a tree.
const COPIES: usize = 2;
const BYTES_PER_VALUE: usize = 200;

#[derive(Clone)]
pub struct Payload {
    pub json: Value,
    /// The text of `json`, unless a later layer has changed that.
    pub bytes: Option<Bytes>,
}

pub async fn layer(
    Extension(exchange): Current,
    Extension(caller): Extension<Caller>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let (mut parts, body) = request.into_parts();
    compat::check_content_type(&parts.headers)?;
    let (payload, memory) = read(&exchange, body).await?;
    message::describe(&payload.json, &exchange.record);
    message::check(&payload.json, &exchange.snapshot.settings.server)?;

    // The request itself has paid for one member of a batch.
    let members = payload.json.as_array().map_or(1, Vec::len);
    if let Some(more) = NonZeroU32::new(u32::try_from(members - 1).unwrap_or(u32::MAX)) {
        rate_limit::spend(&exchange, &caller, more).await?;
    }
    parts.extensions.insert(payload);
    parts.extensions.insert(Visit {
        caller,
        record: exchange.record.clone(),
        memory: Some(Arc::new(memory)),
    });
    Ok(next.run(Request::from_parts(parts, Body::empty())).await)
}

pub async fn read(exchange: &Exchange, mut body: Body) -> Result<(Payload, Held), Refusal> {
    let limits = &exchange.snapshot.settings.server;
    let too_large = || Refusal::from(Invalid::TooManyBytes(limits.max_body_bytes));
    if body.size_hint().lower() > limits.max_body_bytes as u64 {
        return Err(too_large());
    }
    // Memory is charged as bytes arrive, so a promised length reserves nothing. One body alone always fits.
    let budget = limits.max_body_memory_bytes;
    let full = || {
        Refusal::busy(
            "body_memory",
            "the memory for request bodies is in use (server.max_body_memory_bytes)",
        )
    };
    let mut memory = exchange
        .app
        .body_memory
        .take(0, usize::MAX)
        .ok_or_else(full)?;
    let mut charge = |cost: usize| {
        memory
            .grow_to(cost.min(budget), budget)
            .then_some(())
            .ok_or_else(full)
    };

    let mut bytes = Vec::new();
    let receive = async {
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|_| {
                Refusal::new(StatusCode::BAD_REQUEST, "malformed", "The body broke off")
            })?;
            let Some(chunk) = frame.data_ref() else {
                continue;
            };
            if bytes.len() + chunk.len() > limits.max_body_bytes {
                return Err(too_large());
            }
            charge((bytes.len() + chunk.len()) * COPIES)?;
            bytes.extend_from_slice(chunk);
        }
        Ok(())
    };
    let seconds = limits.read_timeout_secs;
    tokio::time::timeout(secs(seconds), receive)
        .await
        .map_err(|_| {
            let message = format!(
                "The body did not arrive within {seconds} seconds (server.read_timeout_secs)"
            );
            Refusal::new(StatusCode::REQUEST_TIMEOUT, "slow_body", message)
        })??;

    let values = message::count_values(&bytes, limits)?;
    charge(bytes.len() * COPIES + values * BYTES_PER_VALUE)?;
    let bytes = Bytes::from(bytes);
    let bytes = bytes.slice_ref(compat::without_bom(&bytes));
    let json = message::parse_json(&bytes)?;
    charge(
        bytes.len() * COPIES
            + message::count_with_text_arguments(&json, values, limits)? * BYTES_PER_VALUE,
    )?;
    Ok((
        Payload {
            json,
            bytes: Some(bytes),
        },
        memory,
    ))
}
