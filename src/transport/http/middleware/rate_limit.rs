//! Each caller's request limit.

use std::num::NonZeroU32;

use axum::Extension;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;

use crate::auth::Caller;
use crate::transport::http::{CurrentExchange, Exchange, Refusal};

/// Counts the request against its caller.
pub async fn layer(
    Extension(exchange): CurrentExchange,
    Extension(caller): Extension<Caller>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    spend(&exchange, &caller, NonZeroU32::MIN).await?;
    Ok(next.run(request).await)
}

/// Spends `cost` from the caller's limit, or refuses with 429.
pub async fn spend(exchange: &Exchange, caller: &Caller, cost: NonZeroU32) -> Result<(), Refusal> {
    let spending = exchange.app.gateway.spend(&exchange.snapshot, caller, cost);
    spending.await.map_err(|exceeded| {
        Refusal::new(
            StatusCode::TOO_MANY_REQUESTS,
            "request_limit",
            exceeded.message,
        )
        .with_header(header::RETRY_AFTER, exceeded.wait_secs.into())
    })
}
