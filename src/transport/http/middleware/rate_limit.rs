//! Each caller's request limit.

use std::num::NonZeroU32;

use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::response::Response;

use super::{Next, exchange_of};
use crate::auth::Caller;
use crate::transport::http::{Exchange, Refusal};

/// Counts the request against its caller.
pub async fn layer(request: Request, next: impl Next) -> Result<Response, Refusal> {
    let caller = request.extensions().get().ok_or_else(Refusal::internal)?;
    spend(exchange_of(&request)?, caller, NonZeroU32::MIN).await?;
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
