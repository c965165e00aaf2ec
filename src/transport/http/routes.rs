//! The paths of the service, and the order of its layers.

use std::sync::Arc;

use axum::body::Body;
use axum::http::{Method, Request};
use axum::middleware::from_fn;
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use hyper::body::Incoming;
use serde_json::json;

use super::middleware::{auth, logging, origin, panic, view};
use super::state::Peer;
use super::{App, Refusal, about, admin, console, mcp, sse};
use crate::auth::METADATA_PATH;

/// Answers one request of a connection. The log's layer is the outermost, and sees every answer.
pub fn answer(
    app: Arc<App>,
    routes: Router,
    peer: Peer,
    request: Request<Incoming>,
) -> impl Future<Output = Response> + Send {
    let request = request.map(Body::new);
    logging::log(app, peer, request, |request| panic::catch(routes, request))
}

/// From the outside in, a request meets Host and Origin, CORS, the token and the request limit.
/// Only then does a handler read the body.
pub fn routes() -> Router {
    let guarded = mcp_routes()
        .merge(admin::routes())
        .merge(console::routes())
        .route("/metrics", get(about::metrics))
        .method_not_allowed_fallback(wrong_method)
        .route_layer(from_fn(auth::admit));
    let open = console::open_routes()
        .route(METADATA_PATH, get(about::oauth_metadata))
        .route(
            &format!("{METADATA_PATH}/{{*resource}}"),
            get(about::oauth_metadata),
        )
        .method_not_allowed_fallback(wrong_method);
    let probes = Router::new()
        .route("/", get("MCP Server Running"))
        .route("/health", get(Json(json!({ "status": "ok" }))))
        .route("/ready", get(about::ready))
        .route_layer(from_fn(logging::mark_as_probe))
        .method_not_allowed_fallback(wrong_method);
    guarded
        .merge(open)
        .fallback(Refusal::no_route())
        .layer(from_fn(origin::guard))
        .merge(probes)
        .with_state(())
}

fn mcp_routes() -> Router {
    let mcp = post(mcp::post).get(mcp::get).delete(mcp::delete);
    Router::new()
        .route("/mcp/{view}", mcp.clone())
        .route("/mcp/{view}/", mcp.clone())
        .route("/sse/{view}", get(sse::open))
        .route_layer(from_fn(view::select))
        .route("/mcp", mcp.clone())
        .route("/mcp/", mcp)
        .route("/sse", get(sse::open))
        .route("/sse/", get(sse::open))
        .route("/messages", post(sse::post))
        .route("/messages/", post(sse::post))
        .route("/sse/messages", post(sse::post))
}

async fn wrong_method(method: Method) -> Refusal {
    Refusal::wrong_method(&method)
}
