//! Each caller's request limit.

use std::num::NonZeroU32;

use axum::http::{StatusCode, header};

use crate::auth::{Caller, Grant, address_name};
use crate::gateway::spend_requests;
use crate::transport::http::{Exchange, Refusal};

/// Spends `cost` from the caller's limit, or refuses with 429.
pub async fn spend(exchange: &Exchange, caller: &Caller, cost: NonZeroU32) -> Result<(), Refusal> {
    let spending = spend_requests(&exchange.app.gateway, &exchange.snapshot, caller, cost);
    spending.await.map_err(|exceeded| {
        Refusal::new(
            StatusCode::TOO_MANY_REQUESTS,
            "request_limit",
            exceeded.to_string(),
        )
        .with_header(header::RETRY_AFTER, exceeded.wait_secs.into())
    })
}

/// Counts a request that has no caller against its address, and returns that address's caller.
pub async fn spend_as_stranger(exchange: &Exchange) -> Result<Caller, Refusal> {
    let stranger = Caller::new(address_name(exchange.address), Grant::default());
    exchange.record.set_caller(&stranger.name);
    spend(exchange, &stranger, NonZeroU32::MIN).await?;
    Ok(stranger)
}
