//! Each caller's request limit.

use std::num::NonZeroU32;

use axum::Extension;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;

use crate::caller::Caller;
use crate::http::{Current, Exchange, Refusal};
use crate::limits::Bucket;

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
    let settings = &exchange.snapshot.settings.rate_limit;
    let per_minute = caller.grant.per_minute.unwrap_or(settings.per_minute);
    let Some(bucket) = Bucket::new("", per_minute, settings.burst) else { return Ok(()) };
    exchange.app.gateway.limits.check(&caller.name, bucket, cost).await.map_err(|exceeded| {
        let wait = exceeded.wait_secs();
        let setting = if caller.grant.per_minute.is_some() { "the key's per_minute" } else { "rate_limit.per_minute" };
        let message = format!(
            "Rate limit exceeded: {per_minute} requests a minute ({setting}), at most {} at once (rate_limit.burst). \
             Try again in {wait} seconds",
            bucket.burst
        );
        Refusal::new(StatusCode::TOO_MANY_REQUESTS, "request_limit", message)
            .with_header(header::RETRY_AFTER, wait.into())
    })
}
