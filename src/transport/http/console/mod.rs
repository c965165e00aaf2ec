//! The browser console: static files, and the few calls that MCP itself has no place for.

pub mod chat;

use axum::http::{HeaderName, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Json};
use serde_json::{Value, json};

use super::{Current, Exchange, Refusal};
use crate::auth::Caller;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! assets {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("assets/", $name)))),*] };
}

const ASSETS: &[(&str, &str)] = &assets![
    "index.html",
    "console.css",
    "icon.svg",
    "main.js",
    "api.js",
    "dom.js",
    "form.js",
    "tools.js",
    "connect.js",
    "chat.js",
    "upstreams.js"
];

fn enabled(exchange: &Exchange) -> Result<(), Refusal> {
    let off = || {
        Refusal::new(
            axum::http::StatusCode::NOT_FOUND,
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

/// Relative, so that it keeps a proxy's path prefix.
pub async fn redirect(Extension(exchange): Current) -> Result<Redirect, Refusal> {
    enabled(&exchange).map(|()| Redirect::temporary("console/"))
}

pub async fn asset(Extension(exchange): Current, uri: Uri) -> Result<Response, Refusal> {
    enabled(&exchange)?;
    let wanted = uri
        .path()
        .rsplit('/')
        .next()
        .filter(|name| !name.is_empty())
        .unwrap_or("index.html");
    let (name, content) = ASSETS
        .iter()
        .find(|(name, _)| *name == wanted)
        .ok_or_else(Refusal::no_route)?;
    let kind = format!(
        "{}; charset=utf-8",
        mime_guess::from_path(name).first_or_text_plain()
    );
    let headers: [(HeaderName, &str); 5] = [
        (header::CONTENT_TYPE, &kind),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    Ok((headers, *content).into_response())
}

pub async fn session(
    Extension(exchange): Current,
    Extension(caller): Extension<Caller>,
) -> Result<Json<Value>, Refusal> {
    enabled(&exchange)?;
    let settings = &exchange.snapshot.settings;
    Ok(Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "caller": caller.name,
        "admin": caller.grant.admin,
        "needs_token": settings.needs_token(),
        "chat_is_off": chat::agent(settings).err(),
    })))
}

pub async fn upstreams(
    Extension(exchange): Current,
    Extension(caller): Extension<Caller>,
) -> Result<Response, Refusal> {
    enabled(&exchange)?;
    Refusal::unless_admin(&caller)?;
    Ok(Json(exchange.app.gateway.upstreams.statuses()).into_response())
}
