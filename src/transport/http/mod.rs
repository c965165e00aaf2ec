//! The HTTP service: its routes, and the order of its layers.

mod about;
mod accounts;
mod admin;
mod audit;
mod body;
mod chat;
mod connections;
mod console;
mod events;
mod listener;
mod mcp;
mod media;
mod middleware;
mod public_url;
mod refusal;
mod replicas;
mod sse;

use std::net::IpAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::http::{Method, Request};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use hyper::body::Incoming;
use listener::Peer;
pub use listener::{bind, serve};
use middleware::{around, auth, logging, origin, panic, rate_limit, view};
use refusal::Refusal;
use serde_json::json;
use tokio_util::sync::CancellationToken;
use tower::ServiceBuilder;
use tower::layer::layer_fn;

use crate::auth::METADATA_PATH;
use crate::console::OpenQuestions;
use crate::gateway::{Gateway, Reloader, Snapshot};
use crate::limits::Slots;
use crate::server::Server;
use crate::telemetry::Record;

/// Where `toolgate reload` sends its request.
pub const RELOAD_PATH: &str = "/admin/reload";

/// Answers one request of a connection. The log's layer is the outermost, and sees every answer.
fn answer(
    app: Arc<App>,
    routes: Router,
    peer: Peer,
    request: Request<Incoming>,
) -> impl Future<Output = Response> + Send {
    logging::layer(
        app,
        peer,
        request.map(Body::new),
        around(routes, panic::layer),
    )
}

fn routes() -> Router {
    let mcp = post(mcp::post).get(mcp::get).delete(mcp::delete);
    let views = Router::new()
        .route("/mcp/{view}", mcp.clone())
        .route("/mcp/{view}/", mcp.clone())
        .route("/sse/{view}", get(sse::open))
        .route_layer(layer_fn(|next| around(next, view::layer)));
    let guarded = Router::new()
        .merge(views)
        .route("/mcp", mcp.clone())
        .route("/mcp/", mcp)
        .route("/sse", get(sse::open))
        .route("/sse/", get(sse::open))
        .route("/messages", post(sse::post))
        .route("/messages/", post(sse::post))
        .route("/sse/messages", post(sse::post))
        .route("/metrics", get(about::metrics))
        .route(RELOAD_PATH, post(admin::reload))
        .route("/admin/audit", get(audit::records))
        .route("/admin/audit/totals", get(audit::totals))
        .route("/console/api/session", get(console::session))
        .route("/console/api/upstreams", get(console::upstreams))
        .route("/console/api/upstreams/restart", post(console::restart))
        .route("/console/api/warnings", get(console::warnings))
        .route("/console/api/activity", get(audit::activity))
        .route("/console/api/activity/totals", get(audit::activity_totals))
        .route("/console/api/tools", get(console::known_tools))
        .route("/console/api/tools/{view}", get(console::known_tools))
        .route("/console/api/pins", post(console::pins))
        .route("/console/api/markdown", post(console::markdown))
        .route("/console/api/chat", post(chat::turn))
        .route("/console/api/chat/reply", post(chat::reply))
        .route("/console/api/accounts", get(accounts::list))
        .route("/console/api/accounts/begin", post(accounts::begin))
        .route("/console/api/accounts/finish", post(accounts::finish))
        .route(
            "/console/api/accounts/disconnect",
            post(accounts::disconnect),
        )
        .method_not_allowed_fallback(wrong_method)
        .route_layer(
            ServiceBuilder::new()
                .layer(layer_fn(|next| around(next, auth::layer)))
                .layer(layer_fn(|next| around(next, rate_limit::layer))),
        );

    let open = Router::new()
        .route(METADATA_PATH, get(about::oauth_metadata))
        .route(
            &format!("{METADATA_PATH}/{{*resource}}"),
            get(about::oauth_metadata),
        )
        .route("/console", get(console::redirect))
        .route("/console/", get(console::asset))
        .route(
            "/console/api/sign-in",
            get(accounts::sign_in_choices).post(accounts::sign_in),
        )
        .route("/console/{*path}", get(console::asset))
        .method_not_allowed_fallback(wrong_method);

    let probes = Router::new()
        .route("/", get("MCP Server Running"))
        .route("/health", get(Json(json!({ "status": "ok" }))))
        .route("/ready", get(about::ready))
        .route_layer(layer_fn(|next| around(next, logging::probe)))
        .method_not_allowed_fallback(wrong_method);

    // From the outside in: the log, Host and Origin, CORS, the token, and the request limit. Only
    // then does a handler read the body.
    guarded
        .merge(open)
        .fallback(Refusal::no_route())
        .layer(layer_fn(|next| around(next, origin::layer)))
        .merge(probes)
        .with_state(())
}

/// What all requests share.
struct App {
    gateway: Arc<Gateway>,
    server: Arc<Server>,
    reloader: Arc<Reloader>,
    legacy_streams: sse::Streams,
    chat_questions: Arc<OpenQuestions>,
    body_memory: Slots,
    /// Fires when a shutdown has begun.
    draining: CancellationToken,
}

/// What every layer may know about its request. The logging layer makes it.
struct Exchange {
    app: Arc<App>,
    snapshot: Arc<Snapshot>,
    record: Arc<Record>,
    address: IpAddr,
    /// The connection is over `server.max_connections`, and was let in for a probe's sake.
    crowded: bool,
}

type CurrentExchange = Extension<Arc<Exchange>>;

async fn wrong_method(method: Method) -> Refusal {
    Refusal::wrong_method(&method)
}
