//! Extractors that check who is asking, so that a handler cannot forget to.

use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{Extensions, StatusCode};
use serde::de::DeserializeOwned;

use super::body::Received;
use super::{Exchange, Refusal};
use crate::auth::Caller;

/// Anyone at all.
pub struct Visitor(pub Arc<Exchange>);

/// A caller whom the authentication layer has let in.
pub struct User(pub Arc<Exchange>, pub Caller);

/// A user with `admin = true`.
pub struct Admin(pub Arc<Exchange>, pub Caller);

/// A user's JSON body, which is read within the limits on bodies.
pub struct JsonBody<T>(pub T);

/// Returns what an outer layer has put into the request.
pub fn from_layer<T: Send + Sync + 'static>(extensions: &Extensions) -> Result<&T, Refusal> {
    extensions.get().ok_or_else(Refusal::internal)
}

impl FromRequestParts<()> for Visitor {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &()) -> Result<Self, Refusal> {
        from_layer(&parts.extensions).cloned().map(Self)
    }
}

impl FromRequestParts<()> for User {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &()) -> Result<Self, Refusal> {
        let exchange = from_layer(&parts.extensions).cloned()?;
        let caller = from_layer(&parts.extensions).cloned()?;
        Ok(Self(exchange, caller))
    }
}

impl FromRequestParts<()> for Admin {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &()) -> Result<Self, Refusal> {
        let User(exchange, caller) = User::from_request_parts(parts, state).await?;
        if !caller.grant.is_admin() {
            let message = "This needs ACCESS_TOKEN, or a key or scope with admin = true";
            return Err(Refusal::new(StatusCode::FORBIDDEN, "not_admin", message));
        }
        Ok(Self(exchange, caller))
    }
}

impl<T: DeserializeOwned> FromRequest<()> for JsonBody<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, state: &()) -> Result<Self, Refusal> {
        let (mut parts, body) = request.into_parts();
        let User(exchange, caller) = User::from_request_parts(&mut parts, state).await?;
        let received = Received::read(&exchange, &caller, &parts.headers, body).await?;
        received.parse().map(Self)
    }
}
