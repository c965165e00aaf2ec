//! What a session id adds to `/mcp`: the stream of unprompted messages, and an end.

use std::sync::Arc;

use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::Response;
use futures_util::{StreamExt, stream};

use super::checks;
use crate::auth::Caller;
use crate::gateway::ListChanges;
use crate::protocol::headers::SESSION;
use crate::server::{ClientSession, Outlet};
use crate::transport::http::extract::User;
use crate::transport::http::{Exchange, Refusal, events};

/// The session that a request names. An id that cannot be read counts as none.
pub(super) fn find(
    exchange: &Exchange,
    caller: &Caller,
    headers: &HeaderMap,
) -> Result<Option<Arc<ClientSession>>, Refusal> {
    let found = headers.get(SESSION).and_then(|id| {
        exchange
            .app
            .server
            .sessions
            .find(&caller.id(), id.as_bytes())
    });
    if found
        .as_ref()
        .is_some_and(|session| session.ended.is_cancelled())
    {
        return Err(Refusal::new(
            StatusCode::NOT_FOUND,
            "no_session",
            "This session has been ended. Send initialize again",
        ));
    }
    Ok(found)
}

fn require(
    exchange: &Exchange,
    caller: &Caller,
    headers: &HeaderMap,
    method: &Method,
) -> Result<Arc<ClientSession>, Refusal> {
    let found = find(exchange, caller, headers)?
        .filter(|_| !checks::names_modern(headers) && method != Method::HEAD);
    found.ok_or_else(|| only_post(Refusal::wrong_method(method)))
}

fn only_post(refusal: Refusal) -> Refusal {
    refusal.with_header(header::ALLOW, HeaderValue::from_static("POST"))
}

/// `GET /mcp`.
pub async fn get(
    User(exchange, caller): User,
    method: Method,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let session = require(&exchange, &caller, &headers, &method)?;
    let gateway = exchange.app.gateway.clone();
    let limit = exchange.snapshot.settings.server.max_streams;
    // Clients take a 405 calmly, and go on without the stream.
    let slot = gateway.streams.take(&caller.name, limit).ok_or_else(|| {
        let message = format!("No stream is offered now: {limit} are open (server.max_streams)");
        only_post(Refusal::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "streams",
            message,
        ))
    })?;
    let (outlet, outflow) = Outlet::channel(&caller.name);
    let replaced = session.open_stream(outlet);
    let changes = ListChanges::new(gateway.clone());
    let lifetime = async move {
        let _slot = slot;
        tokio::select! {
            () = session.announce_changes(changes, &caller) => {}
            () = replaced.cancelled() => {}
            () = caller.lapsed() => {}
            () = gateway.closing.cancelled() => {}
        }
    };
    // Some proxies hold the headers back until the body begins.
    let messages = outflow.take_until(lifetime).flat_map(events::message);
    Ok(events::respond(
        stream::iter([events::COMMENT]).chain(messages),
    ))
}

/// `DELETE /mcp`.
pub async fn delete(
    User(exchange, caller): User,
    headers: HeaderMap,
) -> Result<StatusCode, Refusal> {
    require(&exchange, &caller, &headers, &Method::DELETE)?.end();
    Ok(StatusCode::OK)
}
