//! Each caller's request limit.

use std::num::NonZeroU32;

use axum::Extension;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;

use crate::auth::Caller;
use crate::transport::http::{Current, Exchange, Refusal};

pub async fn layer(
    Extension(exchange): Current,
    Extension(caller): Extension<Caller>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    spend(&exchange, &caller, NonZeroU32::MIN).await?;
    Ok(next.run(request).await)
}

pub async fn spend(exchange: &Exchange, caller: &Caller, cost: NonZeroU32) -> Result<(), Refusal> {
    exchange
        .app
        .gateway
        .spend(&exchange.snapshot, caller, cost)
        .await
        .map_err(|(wait, message)| {
            Refusal::new(StatusCode::TOO_MANY_REQUESTS, "request_limit", message)
                .with_header(header::RETRY_AFTER, wait.into())
        })
}
