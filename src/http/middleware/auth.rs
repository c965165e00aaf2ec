//! Bearer authentication, which makes the request's `Caller`.

use std::num::NonZeroU32;

use axum::Extension;
use axum::extract::Request;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;

use super::rate_limit;
use crate::caller::{Caller, Grant, address_name};
use crate::http::{Current, Exchange, Refusal};

pub async fn layer(Extension(exchange): Current, mut request: Request, next: Next) -> Result<Response, Refusal> {
    let keys = &exchange.snapshot.keys;
    let token = bearer(request.headers());
    let Some(caller) = keys.anonymous(exchange.address).or_else(|| keys.find(token?)) else {
        return Err(refuse(&exchange, token.is_some()).await);
    };
    exchange.record.set_caller(&caller.name);
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await)
}

fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.as_bytes().split_at_checked("Bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"Bearer ").then_some(token.trim_ascii())
}

/// A failure spends its address's budget, which no valid token draws on.
async fn refuse(exchange: &Exchange, has_token: bool) -> Refusal {
    let stranger = Caller::new(address_name(exchange.address), Grant::default());
    exchange.record.set_caller(&stranger.name);
    if let Err(refusal) = rate_limit::spend(exchange, &stranger, NonZeroU32::MIN).await {
        return refusal;
    }
    let (cause, message, challenge) = if has_token {
        ("wrong_token", "The token is not valid. It must match ACCESS_TOKEN or a key", "Bearer error=\"invalid_token\"")
    } else {
        (
            "no_token",
            "No token was sent. Send the header Authorization: Bearer TOKEN, with ACCESS_TOKEN or a key",
            "Bearer",
        )
    };
    Refusal::new(StatusCode::UNAUTHORIZED, cause, message)
        .with_header(header::WWW_AUTHENTICATE, HeaderValue::from_static(challenge))
}
