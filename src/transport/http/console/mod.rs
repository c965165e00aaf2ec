//! The routes of the browser console. They exist only while the console is on.

mod accounts;
mod activity;
mod chat;
mod sign_ins;

use std::sync::Arc;

use axum::extract::{self, Path};
use axum::http::{StatusCode, Uri, header};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Refusal;
use super::extract::{Admin, JsonBody, User, Visitor};
use super::refusal::json_response;
use crate::protocol::{self, Object, Request, Silent, method};
use crate::secrets::scrub;
use crate::sources::RequestContext;
use crate::{console, control, gateway, manage};

/// The routes that need no token.
pub fn open_routes() -> Router {
    let sign_in = get(accounts::sign_in_choices).post(accounts::sign_in);
    Router::new()
        .route("/console", get(redirect))
        .route("/console/", get(asset))
        .route("/console/api/sign-in", sign_in)
        .route("/console/{*path}", get(asset))
        .route_layer(from_fn(require_console))
}

/// The routes for a caller who has been let in.
pub fn routes() -> Router {
    Router::new()
        .route("/console/api/session", get(session))
        .route("/console/api/upstreams", get(upstreams))
        .route("/console/api/upstreams/restart", post(restart))
        .route("/console/api/warnings", get(warnings))
        .route("/console/api/activity", get(activity::page))
        .route("/console/api/activity/totals", get(activity::totals))
        .route("/console/api/tools", get(known_tools))
        .route("/console/api/tools/{view}", get(known_tools))
        .route("/console/api/tool", post(tool))
        .route("/console/api/quotas", get(quotas))
        .route("/console/api/markdown", post(markdown))
        .route("/console/api/chat", post(chat::turn))
        .route("/console/api/chat/reply", post(chat::reply))
        .route("/console/api/sign-ins", get(sign_ins::list))
        .route("/console/api/sign-ins/end", post(sign_ins::end))
        .route("/console/api/sign-ins/key", post(sign_ins::make_key))
        .route("/console/api/accounts", get(accounts::list))
        .route("/console/api/accounts/begin", post(accounts::begin))
        .route("/console/api/accounts/finish", post(accounts::finish))
        .route(
            "/console/api/accounts/disconnect",
            post(accounts::disconnect),
        )
        .route_layer(from_fn(require_console))
}

async fn require_console(
    Visitor(exchange): Visitor,
    request: extract::Request,
    next: Next,
) -> Response {
    if !exchange.snapshot.settings.console.enabled {
        return Refusal::not_found("The console is off (console.enabled)").into_response();
    }
    next.run(request).await
}

/// The redirect is relative, so that it keeps a proxy's path prefix.
async fn redirect() -> Redirect {
    Redirect::temporary("console/")
}

/// One of the console's files.
async fn asset(uri: Uri) -> Result<Response, Refusal> {
    let name = uri.path().trim_start_matches("/console/");
    let asset = console::asset(name).ok_or_else(Refusal::no_route)?;
    let headers = [
        (header::CONTENT_TYPE, asset.media_type.as_str()),
        (header::CONTENT_SECURITY_POLICY, console::POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    Ok((headers, asset.content).into_response())
}

/// Who the console's user is, and what they can do.
async fn session(User(exchange, caller): User) -> Json<Value> {
    exchange.record.set_probe();
    Json(console::session(&exchange.snapshot, &caller))
}

/// The upstreams' state.
async fn upstreams(Admin(exchange, _): Admin) -> Json<Vec<Value>> {
    exchange.record.set_probe();
    Json(console::upstreams(&exchange.snapshot))
}

/// The warnings about the settings in force.
async fn warnings(Admin(exchange, _): Admin) -> Response {
    exchange.record.set_probe();
    let snapshot = &exchange.snapshot;
    let mut warnings = Vec::from_iter(snapshot.withheld());
    warnings.extend(snapshot.policy.warnings.clone());
    warnings.extend(snapshot.list_warnings());
    warnings.extend(control::confinement_warnings(&snapshot.policy));
    for name in snapshot.settings.commands.keys() {
        warnings.extend(control::refused_hosts(
            &format!("commands.{name}"),
            &snapshot.policy,
        ));
    }
    let scrubbed: Vec<_> = warnings.iter().map(|warning| scrub(warning)).collect();
    Json(scrubbed).into_response()
}

#[derive(Deserialize)]
struct RestartRequest {
    upstream: String,
}

/// Restarts an upstream.
async fn restart(
    Admin(exchange, admin): Admin,
    JsonBody(request): JsonBody<RestartRequest>,
) -> Result<Json<Value>, Refusal> {
    let control = &exchange.app.gateway.control;
    if !control::restart(control, &request.upstream, &admin.name, &exchange.record) {
        return Err(Refusal::not_found("No upstream of that name is running"));
    }
    Ok(Json(json!({})))
}

/// The tools that are known so far, which the page shows while upstreams are starting.
async fn known_tools(
    User(exchange, mut caller): User,
    view: Option<Path<String>>,
) -> Result<Response, Refusal> {
    let gateway = &exchange.app.gateway;
    caller.view = view.map(|Path(name)| name.into());
    let mut context = RequestContext::local(caller, Arc::new(Silent), gateway.result_memory());
    context.skips_starting_upstreams = true;
    let request = Request::bare(method::LIST_TOOLS);
    match gateway::dispatch(gateway, request, &context, &exchange.record).await {
        Ok(list) => Ok(json_response(StatusCode::OK, &list)),
        Err(error) => Err(Refusal::of(StatusCode::BAD_REQUEST, "protocol", error)),
    }
}

#[derive(Deserialize)]
struct ToolRequest {
    tool: String,
    view: Option<String>,
}

/// One of the caller's tools, even if their view does not list it. An admin, who may be loading a
/// recorded call, is also told which arguments the rules set.
async fn tool(
    User(exchange, mut caller): User,
    JsonBody(request): JsonBody<ToolRequest>,
) -> Response {
    caller.view = request.view.map(Into::into);
    let is_admin = caller.grant.is_admin();
    let found = gateway::look_up(&exchange.app.gateway, &request.tool, caller).await;
    let reply = found.map_or(protocol::Json::NULL, |(definition, mut pins)| {
        pins.retain(|_| is_admin);
        let reply = Object::default().with("definition", definition);
        reply.with("pins", json!(pins)).into()
    });
    json_response(StatusCode::OK, &reply)
}

/// The callers who are near their quota.
async fn quotas(User(exchange, caller): User) -> Result<Response, Refusal> {
    exchange.record.set_probe();
    if !caller.grant.is_admin() && !caller.grant.manages_everything() {
        let why = "This needs an admin, or manage = true";
        return Err(Refusal::new(StatusCode::FORBIDDEN, "forbidden", why));
    }
    Ok(Json(manage::usage::near_quota(&exchange.app.gateway.control).await?).into_response())
}

#[derive(Deserialize)]
struct MarkdownRequest {
    text: String,
}

/// Renders Markdown for the page.
async fn markdown(User(_, caller): User, JsonBody(request): JsonBody<MarkdownRequest>) -> Response {
    Json(console::markdown::render(request.text, &caller.name).await).into_response()
}
