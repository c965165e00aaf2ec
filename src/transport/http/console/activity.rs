//! The routes of the console's Activity page.

use axum::http::header;
use axum::response::{IntoResponse, Response};

use crate::audit::Archive;
use crate::transport::http::admin::audit::Search;
use crate::transport::http::extract::Admin;
use crate::transport::http::media::JSON;
use crate::transport::http::{Exchange, Refusal};

/// A page of records.
pub async fn page(Admin(exchange, _): Admin, search: Search) -> Result<Response, Refusal> {
    exchange.record.set_probe();
    let page = search.page(&archive(&exchange)).await?;
    let is_audited = exchange.snapshot.audit.is_some();
    let body = format!(r#"{{"audited":{is_audited},"page":{page}}}"#);
    Ok(([(header::CONTENT_TYPE, JSON)], body).into_response())
}

/// The totals.
pub async fn totals(Admin(exchange, _): Admin, search: Search) -> Result<Response, Refusal> {
    exchange.record.set_probe();
    search.totals(&archive(&exchange)).await
}

/// The audit if it is on, and else the latest calls.
fn archive(exchange: &Exchange) -> Archive {
    match exchange.snapshot.audit {
        Some(_) => Archive::Stored(exchange.app.gateway.control.store()),
        None => Archive::recent(),
    }
}
