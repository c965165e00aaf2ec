//! The routes of the browser console.

use axum::extract::{Path, Request};
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Json};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::body::Received;
use super::refusal::json_response;
use super::{CurrentExchange, Exchange, Refusal};
use crate::auth::Caller;
use crate::console;
use crate::gateway::settings_warnings;
use crate::protocol::Object;
use crate::secrets::scrub;

/// Refuses every route of the console while that is off.
pub fn require_enabled(exchange: &Exchange) -> Result<(), Refusal> {
    let off = || {
        Refusal::new(
            StatusCode::NOT_FOUND,
            "no_route",
            "The console is off (console.enabled)",
        )
    };
    exchange
        .snapshot
        .settings
        .console
        .enabled
        .then_some(())
        .ok_or_else(off)
}

/// The JSON body of one of the console's calls.
pub async fn read<T: DeserializeOwned>(
    exchange: &Exchange,
    caller: &Caller,
    request: Request,
) -> Result<T, Refusal> {
    require_enabled(exchange)?;
    let (parts, body) = request.into_parts();
    let received = Received::read(exchange, caller, &parts.headers, body).await?;
    serde_json::from_slice(&received.bytes)
        .map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, "malformed", error.to_string()))
}

/// The redirect is relative, so that it keeps a proxy's path prefix.
pub async fn redirect(Extension(exchange): CurrentExchange) -> Result<Redirect, Refusal> {
    require_enabled(&exchange)?;
    Ok(Redirect::temporary("console/"))
}

/// One of the console's files.
pub async fn asset(Extension(exchange): CurrentExchange, uri: Uri) -> Result<Response, Refusal> {
    require_enabled(&exchange)?;
    let asset =
        console::asset(uri.path().trim_start_matches("/console/")).ok_or_else(Refusal::no_route)?;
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
pub async fn session(
    Extension(exchange): CurrentExchange,
    Extension(caller): Extension<Caller>,
) -> Result<Response, Refusal> {
    require_enabled(&exchange)?;
    Ok(Json(console::session(&exchange.snapshot, &caller)).into_response())
}

/// The upstreams' state, for an admin.
pub async fn upstreams(
    Extension(exchange): CurrentExchange,
    Extension(caller): Extension<Caller>,
) -> Result<Response, Refusal> {
    require_enabled(&exchange)?;
    Refusal::unless_admin(&caller)?;
    exchange.record.set_probe();
    Ok(Json(console::upstreams(&exchange.app.gateway)).into_response())
}

/// The warnings about the settings in force, for an admin.
pub async fn warnings(
    Extension(exchange): CurrentExchange,
    Extension(caller): Extension<Caller>,
) -> Result<Response, Refusal> {
    require_enabled(&exchange)?;
    Refusal::unless_admin(&caller)?;
    let gateway = &exchange.app.gateway;
    let mut warnings = Vec::from_iter(gateway.withheld());
    warnings.extend(settings_warnings(&exchange.snapshot.settings));
    warnings.extend(gateway.catalog_warnings());
    let scrubbed: Vec<_> = warnings.iter().map(|warning| scrub(warning)).collect();
    Ok(Json(scrubbed).into_response())
}

/// Restarts an upstream, for an admin.
pub async fn restart(
    Extension(exchange): CurrentExchange,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> Result<Response, Refusal> {
    #[derive(Deserialize)]
    struct Wish {
        upstream: String,
    }
    Refusal::unless_admin(&caller)?;
    let Wish { upstream } = read(&exchange, &caller, request).await?;
    if !exchange
        .app
        .gateway
        .restart(&upstream, &caller.name, &exchange.record)
    {
        let message = "No upstream of that name is running";
        return Err(Refusal::new(StatusCode::NOT_FOUND, "no_route", message));
    }
    Ok(Json(json!({})).into_response())
}

/// The tools that are known so far, which the page shows while upstreams are starting.
pub async fn known_tools(
    Extension(exchange): CurrentExchange,
    Extension(mut caller): Extension<Caller>,
    view: Option<Path<String>>,
) -> Result<Response, Refusal> {
    require_enabled(&exchange)?;
    caller.view = view.map(|Path(name)| name.into());
    let tools = exchange.app.gateway.known_tools(caller, &exchange.record);
    let body = Object::default().with("tools", tools);
    Ok(json_response(StatusCode::OK, &body.into()))
}

/// The arguments of a tool that rules set for an admin, who is loading a recorded call of it.
pub async fn pins(
    Extension(exchange): CurrentExchange,
    Extension(mut caller): Extension<Caller>,
    request: Request,
) -> Result<Response, Refusal> {
    #[derive(Deserialize)]
    struct Wish {
        tool: String,
        view: Option<String>,
    }
    Refusal::unless_admin(&caller)?;
    let Wish { tool, view } = read(&exchange, &caller, request).await?;
    caller.view = view.map(Into::into);
    let gateway = &exchange.app.gateway;
    Ok(Json(gateway.pins_of(&tool, caller, &exchange.record)).into_response())
}

/// Renders Markdown for the page.
pub async fn markdown(
    Extension(exchange): CurrentExchange,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> Result<Response, Refusal> {
    #[derive(Deserialize)]
    struct Source {
        text: String,
    }
    let Source { text } = read(&exchange, &caller, request).await?;
    Ok(Json(console::markdown::render(text, &caller.name).await).into_response())
}
