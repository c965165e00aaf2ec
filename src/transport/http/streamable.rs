//! `/mcp`: rmcp's Streamable HTTP service, stateless, so that a restart or a second replica loses nothing.

use std::sync::Arc;

use axum::Extension;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::response::Response;
use http_body_util::Full;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};

use super::middleware::body::Payload;
use super::{Current, Refusal, direct};
use crate::server::{Handler, Visit, message};
use crate::telemetry::Outcome;

pub type Service = StreamableHttpService<Handler, NeverSessionManager>;

pub fn service(handler: Handler) -> Service {
    // Our own layers have checked the Host and the body's size.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .disable_allowed_hosts()
        .with_max_request_body_bytes(usize::MAX);
    StreamableHttpService::new(move || Ok(handler.clone()), Arc::default(), config)
}

pub async fn post(Extension(exchange): Current, request: Request) -> Result<Response, Refusal> {
    let (mut parts, _) = request.into_parts();
    let Payload { mut json, bytes } = parts.extensions.remove().ok_or_else(Refusal::internal)?;
    let visit = parts
        .extensions
        .get::<Visit>()
        .ok_or_else(Refusal::internal)?;
    let (id, record) = (message::id(&json).clone(), visit.record.clone());

    let mut response = if let Some(plain) = direct::plain(&parts.headers, &mut json) {
        drop((json, bytes));
        direct::answer(exchange.app.gateway.clone(), visit.clone(), plain).await
    } else {
        let bytes = bytes.unwrap_or_else(|| json.to_string().into());
        drop(json);
        Box::pin(
            exchange
                .app
                .streamable
                .handle(Request::from_parts(parts, Full::new(bytes))),
        )
        .await
        .map(Body::new)
    };
    let status = response.status();
    if record.outcome() == Outcome::Overloaded {
        *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
        response.headers_mut().insert(header::RETRY_AFTER, 1.into());
    } else if status.is_server_error() {
        return Err(Refusal::internal().with_id(&id));
    } else if status.is_client_error() {
        if response
            .headers()
            .get(header::CONTENT_TYPE)
            .is_none_or(|kind| kind != "application/json")
        {
            let text = to_bytes(response.into_body(), usize::MAX)
                .await
                .unwrap_or_default();
            return Err(
                Refusal::new(status, "protocol", String::from_utf8_lossy(&text)).with_id(&id),
            );
        }
        response
            .extensions_mut()
            .insert(Outcome::Refused("protocol"));
    }
    Ok(response)
}
