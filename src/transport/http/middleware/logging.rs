//! Finds the client's address, and opens the request's log line.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::Request;
use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use axum::response::Response;

use crate::server::envelope::MAX_CLIENT_NAME_LENGTH;
use crate::settings::Network;
use crate::telemetry::{Outcome, Parent, Record};
use crate::text::quote;
use crate::transport::http::state::Peer;
use crate::transport::http::{App, Exchange, replicas};

/// The reply's header that holds the id of its log line.
pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// The status that nginx made usual for a client that left before its answer.
const CLIENT_LEFT: u16 = 499;

/// Makes the request's `Exchange`, and notes how it was answered.
pub async fn log<F: Future<Output = Response>>(
    app: Arc<App>,
    peer: Peer,
    mut request: Request,
    answer: impl FnOnce(Arc<Exchange>, Request) -> F,
) -> Response {
    let snapshot = app.gateway.snapshot();
    let headers = request.headers();
    let address = replicas::client_address(headers, &snapshot).unwrap_or_else(|| {
        client_address(
            peer.address,
            headers,
            &snapshot.settings.server.trusted_proxies,
        )
    });
    // The query is left out: people put tokens there.
    let record = Record::new(
        &[request.method().as_str(), request.uri().path()].join(" "),
        Some(address),
    );
    record.set_status(CLIENT_LEFT);
    if let Some(parent) = Parent::in_headers(headers) {
        record.set_parent(parent);
    }
    // A client that names itself in MCP's own way replaces this.
    if snapshot.audit.is_some()
        && let Some(Ok(agent)) = headers.get(header::USER_AGENT).map(HeaderValue::to_str)
    {
        record.set_client_name(quote(agent, MAX_CLIENT_NAME_LENGTH).into());
    }
    let exchange = Arc::new(Exchange {
        app,
        snapshot,
        record,
        address,
        is_over_connection_limit: peer.is_over_connection_limit,
    });
    request.extensions_mut().insert(exchange.clone());

    let mut response = answer(exchange.clone(), request).await;
    exchange.record.set_status(response.status().as_u16());
    if let Some(outcome) = response.extensions().get::<Outcome>() {
        exchange.record.set_outcome(*outcome);
    }
    if let Ok(id) = HeaderValue::from_str(&exchange.record.id) {
        response.headers_mut().insert(REQUEST_ID, id);
    }
    // A proxy then holds no pooled connection that could be closed under its next request.
    if peer.is_over_connection_limit || exchange.app.draining.is_cancelled() {
        response
            .headers_mut()
            .insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

/// Walks `X-Forwarded-For` from the right, for as long as the hop that wrote it is a trusted proxy.
fn client_address(peer: IpAddr, headers: &HeaderMap, trusted: &[Network]) -> IpAddr {
    if trusted.is_empty() {
        return peer.to_canonical();
    }
    let lines = headers.get_all("x-forwarded-for").into_iter().rev();
    let mut hops = lines
        .flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b','))
        .map(|hop| {
            let hop = std::str::from_utf8(hop).ok()?.trim();
            hop.parse()
                .or_else(|_| hop.parse::<SocketAddr>().map(|socket| socket.ip()))
                .ok()
        });
    let mut address = peer;
    while Network::any_contains(trusted, address)
        && let Some(Some(hop)) = hops.next()
    {
        address = hop;
    }
    address.to_canonical()
}
